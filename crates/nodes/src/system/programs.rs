//! Runs the host's own programs, with no shell.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use async_trait::async_trait;
use drover_manifest::printable;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::Error;

/// The hidden command through which an agent in a pod starts a program of the host's.
pub const IN_ROOT_COMMAND: &str = "in-root";

pub(super) const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// No rollback starts while a program runs, so a unit that never finishes starting must not be waited for.
const SERVICE_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// An operating system's image may have to come down a thin line.
const TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);

/// What kills a program is usually stopping the agent too, and that must not pass for a failure of the update.
const OWN_END: Duration = Duration::from_secs(5);

/// Enough to recognise a command by. The rest may be a long list.
const WORDS_SHOWN: usize = 3;

const COMPLAINT_BYTES: usize = 500;

#[async_trait]
pub(super) trait Programs: Send + Sync {
    /// Gives what the program printed, if it succeeded.
    async fn run(&self, words: &[&str], input: &[u8]) -> Result<String, Error>;
}

pub(super) struct InRoot(pub PathBuf);

impl InRoot {
    async fn output(&self, words: &[&str], input: &[u8]) -> io::Result<Output> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let is_inside = self.0 == Path::new("/");
        let mut command = Command::new(if is_inside { program } else { "/proc/self/exe" });
        if !is_inside {
            command.arg(IN_ROOT_COMMAND).arg(&self.0).arg(program);
        }
        command.args(arguments).env_clear().env("PATH", PATH).env("LC_ALL", "C").kill_on_drop(true);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipe = child.stdin.take();
        // A program that stops reading says why in its exit status.
        let feed = async move { pipe?.write_all(input).await.ok() };
        tokio::join!(feed, child.wait_with_output()).1
    }
}

#[async_trait]
impl Programs for InRoot {
    async fn run(&self, words: &[&str], input: &[u8]) -> Result<String, Error> {
        let limit = if words.first() == Some(&"systemctl") { SERVICE_TIMEOUT } else { TIMEOUT };
        let outcome = match tokio::time::timeout(limit, self.output(words, input)).await {
            Ok(Ok(output)) if output.status.success() => {
                return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
            }
            Ok(Ok(output)) => {
                if output.status.signal().is_some() {
                    tokio::time::sleep(OWN_END).await;
                }
                let said = String::from_utf8_lossy(&output.stderr).trim().replace('\n', " ");
                let last = &said[said.ceil_char_boundary(said.len().saturating_sub(COMPLAINT_BYTES))..];
                format!("failed ({}): {}", output.status, printable(last))
            }
            Ok(Err(error)) => format!("could not be started: {error}"),
            Err(_) => format!("did not finish in {} minutes", limit.as_secs() / 60),
        };
        let shown: Vec<_> = words.iter().copied().filter(|word| *word != "--").take(WORDS_SHOWN).collect();
        Err(Error::Program { command: printable(&shown.join(" ")), outcome })
    }
}

/// Takes `ROOT PROGRAM ARGUMENTS`, and becomes that program inside that root. It returns only if it cannot.
pub fn exec_in_root(words: &[OsString]) -> io::Error {
    let [root, program, arguments @ ..] = words else {
        return io::Error::new(io::ErrorKind::InvalidInput, "a root and a program are needed");
    };
    match rustix::process::chroot(Path::new(root)) {
        Ok(()) => std::process::Command::new(program).args(arguments).current_dir("/").exec(),
        Err(error) => error.into(),
    }
}
