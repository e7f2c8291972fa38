//! Runs `virsh`.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::process::Stdio;
use std::time::Duration;

use drover_machines::ProviderError;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::uri::Uri;
use crate::http::quoted;

/// Starting a domain is the slowest step, and takes seconds.
pub(super) const TIMEOUT: Duration = Duration::from_secs(45);

/// A domain's description is a few kilobytes.
const MOST_BYTES: u64 = 32 << 20;

/// What virsh and ssh need to find the administrator's own credentials.
const INHERITED: [&str; 6] =
    ["PATH", "HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK", "LIBVIRT_AUTH_FILE"];

/// As a command's file, so that no Secret is written to the controller's disk.
pub(super) const INPUT: &str = "/dev/stdin";

/// One command, in virsh's own language.
#[derive(Clone, Debug)]
pub(super) struct Command(String);

impl Command {
    /// Its name and flags.
    pub fn new(words: &'static str) -> Self {
        Self(words.to_owned())
    }

    /// With an option, whose value stays one word whatever it holds.
    pub fn with(self, option: &'static str, value: &str) -> Self {
        Self(format!("{} --{option} '{}'", self.0, value.replace('\'', r"'\''")))
    }

    /// For one domain. A name would not do, since virsh takes one made of digits for an ID.
    pub fn on(words: &'static str, uuid: &str) -> Self {
        Self::new(words).with("domain", uuid)
    }
}

pub(super) struct Virsh(pub Uri);

impl Virsh {
    /// What each command printed. virsh goes on after a failure, so no change may rely on another in the same run.
    pub async fn all(&self, commands: &[Command]) -> Result<Vec<String>, ProviderError> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        // Others' descriptions are in the output, and must not be able to hold this.
        let end = format!("end-{:016x}", RandomState::new().hash_one(()));
        let script: Vec<_> = commands.iter().map(|command| format!("{}; echo {end}", command.0)).collect();
        let output = self.run(&script.join("; "), &[]).await?;
        let answers: Vec<_> = output.split(&end).map(|answer| answer.trim().to_owned()).collect();
        match answers.split_last() {
            Some((_, answers)) if answers.len() == commands.len() => Ok(answers.to_vec()),
            _ => Err(unreadable("it is cut short")),
        }
    }

    /// Like [`Virsh::all`], for a fixed number of commands.
    pub async fn each<const N: usize>(&self, commands: [Command; N]) -> Result<[String; N], ProviderError> {
        self.all(&commands).await?.try_into().map_err(|_| unreadable("it is cut short"))
    }

    /// Runs one command, which finds `input` in the file [`INPUT`].
    pub async fn change(&self, command: Command, input: &[u8]) -> Result<(), ProviderError> {
        self.run(&command.0, input).await.map(drop)
    }

    async fn run(&self, script: &str, input: &[u8]) -> Result<String, ProviderError> {
        let failed = |cause: String| ProviderError::Unavailable(format!("{}: {cause}", self.0.as_str()));
        let outcome = tokio::time::timeout(TIMEOUT, self.exchange(script, input)).await;
        let outcome = outcome.map_err(|_| failed(format!("no answer in {} seconds", TIMEOUT.as_secs())))?;
        let (has_succeeded, output, errors) =
            outcome.map_err(|cause| failed(format!("cannot run virsh: {cause}")))?;
        // The exit status is only the last command's.
        if has_succeeded && !errors.lines().any(|line| line.starts_with("error:")) {
            return Ok(output);
        }
        let lines = errors.lines().filter(|line| !line.is_empty());
        let words: Vec<_> = lines.map(|line| line.trim_start_matches("error: ")).collect();
        Err(failed(if words.is_empty() { "virsh failed".to_owned() } else { quoted(&words.join(": ")) }))
    }

    async fn exchange(&self, script: &str, input: &[u8]) -> io::Result<(bool, String, String)> {
        let mut child = tokio::process::Command::new("virsh")
            .args(["--quiet", "--connect", self.0.as_str(), script])
            .env_clear()
            .envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            // In plain `C`, tables garble a path that is not ASCII.
            .env("LC_ALL", "C.UTF-8")
            // Or a session's URI would start a daemon here.
            .env("LIBVIRT_AUTOSTART", "0")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let stdin = child.stdin.take();
        let feed = async {
            // If virsh ends without reading it, its own complaint says why.
            if let Some(mut stdin) = stdin {
                drop(stdin.write_all(input).await);
            }
            Ok(())
        };
        let ((), output, errors) =
            tokio::try_join!(feed, text_of(child.stdout.take()), text_of(child.stderr.take()))?;
        Ok((child.wait().await?.success(), output, errors))
    }
}

async fn text_of(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    let mut limited = pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(MOST_BYTES);
    limited.read_to_end(&mut bytes).await?;
    if limited.limit() == 0 {
        return Err(io::Error::other(format!("it printed over {MOST_BYTES} bytes")));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// One of libvirt's descriptions.
pub(super) fn from_xml<T: serde::de::DeserializeOwned>(xml: &str) -> Result<T, ProviderError> {
    quick_xml::de::from_str(xml).map_err(|cause| unreadable(&cause.to_string()))
}

/// Whether a listing with `--name` has this name.
pub(super) fn lists(listing: &str, name: &str) -> bool {
    listing.lines().any(|line| line.trim() == name)
}

pub(super) fn unreadable(cause: &str) -> ProviderError {
    ProviderError::Unavailable(format!("cannot read virsh's answer: {}", quoted(cause)))
}
