//! Runs programs, and leaves none behind.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub const DROVER: &str = env!("CARGO_BIN_EXE_drover");

/// drover in `directory`, with no way to find the developer's own cluster. The words are split at spaces.
pub fn drover(directory: &Path, words: &str) -> Command {
    let mut command = Command::new(DROVER);
    command.current_dir(directory).args(words.split_whitespace()).stdin(Stdio::null());
    let settings = ["STATE", "SOURCE_CRS", "EXTRA_MANIFESTS", "REPO_ROOT", "ALLOW_REMOTE", "ENABLE_HELM"];
    for setting in settings {
        command.env_remove(format!("DROVER_{setting}"));
    }
    command.env("KUBECONFIG", directory.join(".drover/kubeconfig"));
    command
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Finished {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Finished {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// What it said of bad input, which must leave stdout empty.
    #[track_caller]
    pub fn refusal(self) -> String {
        let refused = self.exited(2);
        assert_eq!(refused.stdout, "");
        refused.stderr
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}

/// A program in the background. Dropping it kills it, and shows its output if the test is failing.
pub struct Running {
    child: Child,
    log: PathBuf,
    is_quiet: bool,
}

impl Running {
    pub fn start(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Self { child, log, is_quiet: false }
    }

    /// For output that is data, and would bury the cause of a failure.
    pub fn quiet(mut self) -> Self {
        self.is_quiet = true;
        self
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    #[track_caller]
    pub fn until_it_says(&mut self, text: &str) {
        super::eventually(|| {
            assert_eq!(self.child.try_wait().unwrap(), None, "it ended before it said `{text}`");
            if self.output().contains(text) { Ok(()) } else { Err(format!("it never said `{text}`")) }
        });
    }

    /// Asks it to stop, and gives its exit status.
    pub fn terminate(self) -> Option<i32> {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.ended().code
    }

    pub fn ended(mut self) -> Finished {
        let status = super::until(|| self.child.try_wait().unwrap(), Option::is_some).unwrap();
        Finished { code: status.code(), stdout: String::new(), stderr: self.output() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() && !self.is_quiet {
            eprintln!("--- {}\n{}", self.log.display(), self.output());
        }
    }
}
