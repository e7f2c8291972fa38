//! Runs the host's programs, with no shell.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use drover_manifest::printable;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::{Error, Machine};

/// Far more than a slow machine needs, and an end to a program that hangs on a dead disk.
const TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// More than kubeadm's own timeouts add up to, since those say more.
const KUBEADM_TIMEOUT: Duration = Duration::from_secs(3 * 60 * 60);

const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const LINES_SHOWN: usize = 6;
const COMPLAINT_BYTES: usize = 1000;

/// Longer than a word or a name, and shorter than a line of PEM.
const SHORTEST_KEY: usize = 40;

/// kubeadm would hand these on to the control plane, and they would all ask a proxy for their own cluster.
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];

pub(crate) struct Ended {
    command: String,
    pub status: ExitStatus,
    output: String,
    errors: String,
}

impl Ended {
    /// What it printed, if it succeeded.
    pub fn success(self) -> Result<String, Error> {
        if self.status.success() {
            return Ok(self.output);
        }
        let outcome = format!("failed ({}): {}", self.status, complaint(&self.errors));
        Err(Error::Program { command: self.command, outcome })
    }
}

impl Machine {
    pub(crate) fn call(&self, words: &[&str]) -> Result<String, Error> {
        self.attempt(words)?.success()
    }

    /// For what reaches beyond the root. It does nothing on a host that is not managed.
    pub(crate) fn manage(&self, words: &[&str]) -> Result<(), Error> {
        if self.is_managed { self.call(words).map(drop) } else { Ok(()) }
    }

    pub(crate) fn attempt(&self, words: &[&str]) -> Result<Ended, Error> {
        self.supervise(words, TIMEOUT, &|| {})
    }

    /// kubeadm syncs nothing. If a cut of power took a new etcd member's keys, its cluster would have no quorum.
    pub(crate) fn kubeadm(&self, arguments: &[&str]) -> Result<(), Error> {
        let root = self.root.to_string_lossy();
        let confinement = if self.is_managed { &[][..] } else { &["--rootfs", &root] };
        let words = [&["kubeadm"], arguments, confinement].concat();
        let sync = || {
            if self.is_managed {
                rustix::fs::sync();
            }
        };
        let ended = self.supervise(&words, KUBEADM_TIMEOUT, &sync);
        sync();
        ended?.success().map(drop)
    }

    fn supervise(&self, words: &[&str], limit: Duration, meanwhile: &dyn Fn()) -> Result<Ended, Error> {
        let shown = printable(&words[..words.len().min(2)].join(" "));
        let run = || {
            let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
            // Files, unlike pipes, need no reader, and end even if the program has left a child behind.
            let capture = || memfd_create("output", MemfdFlags::CLOEXEC).map(File::from);
            let (output, errors) = (capture()?, capture()?);
            let mut command = Command::new(program);
            command.args(arguments).env("PATH", &self.search_path).env("LC_ALL", "C");
            for name in PROXY_VARIABLES {
                command.env_remove(name);
            }
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(errors.try_clone()?);
            let status = wait(command.spawn()?, limit, meanwhile)?;
            Ok(Ended { command: shown.clone(), status, output: text_of(output)?, errors: text_of(errors)? })
        };
        run().map_err(|error: io::Error| Error::Program {
            command: shown.clone(),
            outcome: format!("could not be run: {error}"),
        })
    }
}

fn wait(mut child: Child, limit: Duration, meanwhile: &dyn Fn()) -> io::Result<ExitStatus> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        meanwhile();
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(2), LONGEST_PAUSE));
    }
    child.kill()?;
    // One that waits for a dead disk does not even die.
    std::thread::spawn(move || child.wait());
    Err(io::Error::other(format!("it did not finish in {} minutes", limit.as_secs() / 60)))
}

fn text_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The last lines that say something, without tokens or keys.
fn complaint(errors: &str) -> String {
    let is_noise = |line: &str| {
        let is_log = matches!(line.as_bytes(), [b'I' | b'W', b'0'..=b'9', ..]);
        let advice = ["[WARNING", "To see the stack trace", "[preflight] If you know what you are doing"];
        line.is_empty() || is_log || advice.iter().any(|start| line.starts_with(start))
    };
    let lines = Vec::from_iter(errors.lines().map(str::trim).filter(|line| !is_noise(line)));
    let text = without_secrets(&lines[lines.len().saturating_sub(LINES_SHOWN)..].join(" "));
    printable(text[text.ceil_char_boundary(text.len().saturating_sub(COMPLAINT_BYTES))..].trim_start())
}

fn without_secrets(text: &str) -> String {
    let is_inside = |character: char| character.is_ascii_alphanumeric() || "+/.".contains(character);
    let is_secret = |word: &str| {
        let has_token = word
            .split(['.', '/', '+'])
            .map(str::len)
            .collect::<Vec<_>>()
            .windows(2)
            .any(|pair| pair == [6, 16]);
        let is_mixed = word.contains(|it: char| it.is_ascii_uppercase())
            && word.contains(|it: char| it.is_ascii_digit());
        has_token || (word.len() >= SHORTEST_KEY && is_mixed && !word.contains('.'))
    };
    let mask = |piece: &str| {
        let word = piece.trim_end_matches(|character| !is_inside(character));
        if is_secret(word) { format!("***{}", &piece[word.len()..]) } else { piece.to_owned() }
    };
    text.split_inclusive(|character| !is_inside(character)).map(mask).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_keeps_the_cause_and_loses_noise_tokens_and_keys() {
        let errors = "W1226 11:00:00.1 1 checks.go:1] sandbox\n\t[WARNING Swap]: on\n\
            error: token \"abcdef.0123456789abcdef\" is bad for /etc/kubernetes/pki/apiserver-etcd-client.crt\n\
            MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg+/abcdefghijklmn\n\
            To see the stack trace of this error execute with --v=5 or higher\n";
        assert_eq!(
            complaint(errors),
            "error: token \"***\" is bad for /etc/kubernetes/pki/apiserver-etcd-client.crt ***"
        );
        assert_eq!(complaint(&"€".repeat(5000)), "€".repeat(COMPLAINT_BYTES / 3));
    }
}
