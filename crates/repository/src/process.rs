//! Runs git and helm, for a limited time.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use drover_manifest::printable;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::Error;

/// For all but downloads. It is Argo CD's limit too.
pub(crate) const BRIEF: Duration = Duration::from_secs(90);

/// For downloads: a first fetch brings a repository's whole history.
pub(crate) const LONG: Duration = Duration::from_secs(600);

/// What a program may print, which is read into memory.
const OUTPUT_BYTES: u64 = 256 << 20;

/// The end of its complaint that is kept, which goes into a status.
const COMPLAINT_BYTES: usize = 2000;

/// How the lines of helm's that tell a user nothing begin.
const CHATTER: [&str; 4] =
    ["Use --debug", "Hang tight", "...Unable to get an update", "Error: failed to update"];

/// What a program keeps of this process's environment to reach a server.
const NETWORK_VARIABLES: &str = "SSL_CERT_FILE SSL_CERT_DIR GIT_SSL_CAINFO GIT_SSL_CAPATH HTTP_PROXY HTTPS_PROXY \
                                 NO_PROXY ALL_PROXY http_proxy https_proxy no_proxy all_proxy";

pub(crate) fn pass_network_variables(command: &mut Command) {
    command.envs(NETWORK_VARIABLES.split(' ').filter_map(|name| Some((name, std::env::var_os(name)?))));
}

/// A command that reads nothing from the terminal, and starts in no repository.
pub(crate) fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).current_dir("/");
    command
}

/// Returns its output. `tidy` takes credentials and this machine's paths out of its complaint.
pub(crate) fn run(
    command: &mut Command,
    step: &str,
    limit: Duration,
    tidy: impl Fn(&str) -> String,
) -> Result<Vec<u8>, Error> {
    run_into([capture()?, capture()?], command, step, limit, tidy)
}

/// Not a pipe, which a daemon that git leaves behind, such as ssh's master, would hold open. And not on a disk, where
/// lack of room would lose a complaint, or cut short the objects of a program that does not check its writes.
fn capture() -> io::Result<File> {
    Ok(memfd_create("output", MemfdFlags::CLOEXEC)?.into())
}

/// Like [`run`], for a program that gives the cause of a failure on its standard output.
pub(crate) fn run_merged(
    command: &mut Command,
    step: &str,
    limit: Duration,
    tidy: impl Fn(&str) -> String,
) -> Result<Vec<u8>, Error> {
    let both = capture()?;
    run_into([both.try_clone()?, both], command, step, limit, tidy)
}

fn run_into(
    [stdout, stderr]: [File; 2],
    command: &mut Command,
    step: &str,
    limit: Duration,
    tidy: impl Fn(&str) -> String,
) -> Result<Vec<u8>, Error> {
    let failed = |said| Error::Program { step: step.to_owned(), said };
    let started = command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0).spawn();
    let mut child = started
        .map_err(|error| failed(format!("cannot run {}: {error}", command.get_program().display())))?;
    let is_late = is_killed_after(limit, &child);
    let status = child.wait()?;
    if is_late {
        return Err(Error::Timeout { step: step.to_owned(), seconds: limit.as_secs() });
    }
    if !status.success() {
        if status.signal() == Some(Signal::KILL.as_raw()) {
            return Err(failed("it was killed, as happens when memory runs out".to_owned()));
        }
        let said = tidy(&String::from_utf8_lossy(&contents(stderr)?));
        let said = one_line(&crash(&said).unwrap_or(said));
        return Err(failed(if said.is_empty() { format!("it ended with {status}") } else { said }));
    }
    if stdout.metadata()?.len() > OUTPUT_BYTES {
        return Err(failed(format!("its output is over the limit of {} MiB", OUTPUT_BYTES >> 20)));
    }
    Ok(contents(stdout)?)
}

/// Waits for the child without reaping it, so its id cannot have become another's when the signal is sent.
fn is_killed_after(limit: Duration, child: &Child) -> bool {
    let (id, (ended, has_ended)) = (Pid::from_child(child), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let _ = retry_on_intr(|| waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
            drop(ended);
        });
        has_ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout)
            && kill_process_group(id, Signal::KILL).is_ok()
    })
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Why a Go program crashed, if it did. Its stacks follow that, and would crowd it out.
fn crash(complaint: &str) -> Option<String> {
    let (before, _) = complaint.split_once("\ngoroutine ")?;
    if ["out of memory", "cannot allocate memory"].iter().any(|words| before.contains(words)) {
        return Some("it ran out of memory".to_owned());
    }
    let starts = ["fatal error: ", "panic: ", "runtime/cgo: "];
    let cause = before.lines().find_map(|line| starts.iter().find_map(|start| line.strip_prefix(start)))?;
    Some(format!("it crashed: {cause}"))
}

fn one_line(text: &str) -> String {
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !CHATTER.iter().any(|start| line.starts_with(start)));
    let lines = lines.map(|line| line.trim_start_matches("fatal: ").trim_start_matches("Error: "));
    let whole = lines.map(printable).collect::<Vec<_>>().join(" ");
    whole[whole.ceil_char_boundary(whole.len().saturating_sub(COMPLAINT_BYTES))..].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_is_told_by_its_cause_and_not_by_its_stacks() {
        let stacks = "\n\ngoroutine 1 [running]:\nmain.main()\n".repeat(100);
        for (complaint, end, expected) in [
            (format!("fatal error: runtime: out of memory{stacks}"), "exit 2", "it ran out of memory"),
            (
                format!("runtime: sp=0\nfatal error: stack overflow{stacks}"),
                "exit 2",
                "it crashed: stack overflow",
            ),
            ("Error: no chart\npanic: is text".to_owned(), "exit 1", "no chart panic: is text"),
            ("a warning".to_owned(), "kill -9 $$", "it was killed, as happens when memory runs out"),
        ] {
            let mut shell = command("sh");
            shell.args(["-c", &format!("printf %s \"$0\" >&2; {end}"), &complaint]);
            let error = run(&mut shell, "render", BRIEF, str::to_owned).unwrap_err();
            assert_eq!(error.to_string(), format!("cannot render: {expected}"));
        }
    }

    #[test]
    fn a_program_that_runs_too_long_is_killed_with_its_children() {
        // Both processes hold the pipe, so it ends only when both have.
        let (mut reader, writer) = io::pipe().unwrap();
        let mut shell = command("sh");
        shell.args(["-c", "exec 3<&0; tail -f /dev/null & wait"]).stdin(writer);
        let error = run(&mut shell, "wait", Duration::from_millis(200), str::to_owned).unwrap_err();
        assert!(matches!(error, Error::Timeout { .. }), "{error}");
        drop(shell);
        assert_eq!(reader.read(&mut [0]).unwrap(), 0);
    }
}
