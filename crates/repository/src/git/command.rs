//! The two ways that git is run: on the cache with no configuration at all, and against a server.

use std::process::Command;
use std::time::Duration;

use crate::access::Remote;
use crate::address::Scheme;
use crate::scratch::Scratch;
use crate::{Error, process};

/// These hold whatever the user's configuration says.
const SETTINGS: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "credential.interactive=false",
    // Housekeeping must end while its lock is held.
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    // A git that outlives this process has no other timeout.
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=300",
];

/// What git sets for a hook or an alias, which would point ours at the user's own repository; and tracing, which
/// would put headers in errors.
const UNWANTED_VARIABLES: &str = "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY \
    GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_NAMESPACE GIT_SHALLOW_FILE GIT_GRAFT_FILE GIT_QUARANTINE_PATH GIT_TRACE \
    GIT_TRACE_CURL GIT_CURL_VERBOSE";

/// Answers from the environment, which other users cannot read as they can arguments.
const HELPER: &str = r#"!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "$DROVER_USERNAME" "$DROVER_PASSWORD"; }; f"#;

fn git(is_isolated: bool) -> Command {
    let mut command = process::command("git");
    if is_isolated {
        command
            .env_clear()
            .envs(["PATH", "GIT_EXEC_PATH"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_ATTR_NOSYSTEM", "1"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ]);
    }
    for name in UNWANTED_VARIABLES.split(' ') {
        command.env_remove(name);
    }
    command.env("LC_ALL", "C").env("GIT_NO_REPLACE_OBJECTS", "1");
    command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    command
}

/// With no configuration there is no filter to run, and a commit gives the same files to everyone.
pub(super) fn offline() -> Command {
    let mut command = git(true);
    command.env("GIT_ALLOW_PROTOCOL", "");
    command
}

/// A git that can reach one repository: with its credentials alone, or else with the user's own configuration.
pub(super) struct Online<'a> {
    pub command: Command,
    remote: &'a Remote,
    scratch: Scratch,
}

impl<'a> Online<'a> {
    pub fn new(remote: &'a Remote) -> Result<Self, Error> {
        let mut command = git(remote.has_credentials());
        process::pass_network_variables(&mut command);
        command.envs([
            ("GIT_ALLOW_PROTOCOL", "file:http:https:ssh"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_ASKPASS", ""),
            ("GCM_INTERACTIVE", "never"),
            // ssh puts its questions to this program, whatever command the user has for it.
            ("SSH_ASKPASS", "false"),
            ("SSH_ASKPASS_REQUIRE", "force"),
        ]);
        let mut online = Self { command, remote, scratch: Scratch::new()? };
        match remote.address.scheme {
            Scheme::Ssh => online.set_up_ssh()?,
            Scheme::Http | Scheme::Https => online.set_up_http()?,
            Scheme::File | Scheme::Oci => {}
        }
        Ok(online)
    }

    fn set_up_http(&mut self) -> Result<(), Error> {
        let (remote, origin) = (self.remote, &self.remote.address.origin);
        let authorization = match () {
            () if !remote.bearer_token.is_empty() => Some(format!("Bearer {}", remote.bearer_token)),
            () if remote.forces_basic && !remote.password.is_empty() => {
                Some(format!("Basic {}", remote.basic()))
            }
            () => None,
        };
        let mut settings = Vec::new();
        if let Some(authorization) = authorization {
            settings.push(("http.extraHeader".to_owned(), format!("Authorization: {authorization}")));
            // git would send the header on to wherever it is sent.
            settings.push(("http.followRedirects".to_owned(), "false".to_owned()));
        } else if !remote.username.is_empty() {
            settings.push((format!("credential.{origin}.username"), remote.username.clone()));
            settings.push((format!("credential.{origin}.helper"), HELPER.to_owned()));
            self.command.env("DROVER_USERNAME", &remote.username).env("DROVER_PASSWORD", &remote.password);
        }
        if remote.is_confined {
            // Where git is sent cannot be checked from here.
            settings.push(("http.followRedirects".to_owned(), "false".to_owned()));
        }
        let inherited = std::env::var("GIT_CONFIG_COUNT").ok().filter(|_| !remote.has_credentials());
        let mut count: usize = inherited.and_then(|count| count.parse().ok()).unwrap_or(0);
        for (key, value) in settings {
            self.command
                .env(format!("GIT_CONFIG_KEY_{count}"), key)
                .env(format!("GIT_CONFIG_VALUE_{count}"), value);
            count += 1;
        }
        self.command.env("GIT_CONFIG_COUNT", count.to_string()).envs(remote.proxy_variables());
        self.command.envs(remote.is_insecure.then_some(("GIT_SSL_NO_VERIFY", "true")));
        for (variable, name, text) in [
            ("GIT_SSL_CAINFO", "ca.pem", &remote.authority),
            ("GIT_SSL_CERT", "certificate.pem", &remote.client_certificate),
            ("GIT_SSL_KEY", "key.pem", &remote.client_key),
        ] {
            self.command.envs(self.scratch.write_pem(name, text)?.map(|file| (variable, file)));
        }
        Ok(())
    }

    fn set_up_ssh(&mut self) -> Result<(), Error> {
        let (remote, mut options) = (self.remote, String::new());
        if self.scratch.write_pem("key", &remote.ssh_key)?.is_some() {
            options += r#" -F /dev/null -i "$DROVER_SSH/key" -o IdentitiesOnly=yes -o IdentityAgent=none"#;
        }
        if remote.is_insecure {
            options += " -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o GlobalKnownHostsFile=/dev/null";
        } else if self.scratch.write_pem("known_hosts", &remote.known_hosts)?.is_some() {
            options += r#" -o "GlobalKnownHostsFile=\"$DROVER_SSH/known_hosts\" /etc/ssh/ssh_known_hosts""#;
        }
        if !options.is_empty() {
            let own = std::env::var("GIT_SSH_COMMAND").ok().filter(|_| !remote.has_credentials());
            // ssh takes the first value that it is given for an option.
            let rest = "-o StrictHostKeyChecking=yes -o UpdateHostKeys=no -o BatchMode=yes -o ServerAliveInterval=60";
            let ssh = format!("{}{options} {rest}", own.as_deref().unwrap_or("ssh"));
            self.command.env("GIT_SSH_COMMAND", ssh).env("DROVER_SSH", self.scratch.path());
        }
        Ok(())
    }

    /// `verb` is what it does to the repository.
    pub fn run(
        mut self,
        verb: &str,
        limit: Duration,
        tidy: impl Fn(&str) -> String,
    ) -> Result<Vec<u8>, Error> {
        let step = format!("{verb} {}", self.remote.address.shown());
        process::run(&mut self.command, &step, limit, |text| {
            let wants_login =
                text.contains("could not read Username") || text.contains("unable to get password");
            match wants_login {
                true => "the server asks for a login, and no repository Secret or credential helper has one"
                    .into(),
                false => tidy(&self.scratch.tidy(&self.remote.censored(text))),
            }
        })
    }
}
