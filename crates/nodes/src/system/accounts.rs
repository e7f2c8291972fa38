//! Password hashes, and having sshd read the keys that a config writes.

use std::collections::BTreeMap;

use drover_api::machine_config::MachineConfigSpec;
use drover_manifest::printable;

use super::{Error, System};
use crate::disk::{KEYS_FILE, password_hashes, users};
use crate::disruption::ServiceAction;

const SSHD_CONFIG: &str = "/etc/ssh/sshd_config";
const SSHD_DIRECTORY: &str = "/etc/ssh/sshd_config.d";

/// sshd takes the first value that it reads.
const SSHD_DROP_IN: &str = "00-drover.conf";

const DEFAULT_KEY_FILES: &str = ".ssh/authorized_keys .ssh/authorized_keys2";

/// What sshd needs before it reads a config's keys.
enum Sshd {
    Nothing,
    DropIn(String),
    Impossible,
}

/// The first value of a keyword that holds for every connection.
fn setting<'a>(files: &'a [String], keyword: &str) -> Option<&'a str> {
    let pair = |line: &'a str| line.trim().split_once([' ', '\t', '=']);
    let general = |text: &'a String| {
        text.lines().filter_map(pair).take_while(|(key, _)| !key.eq_ignore_ascii_case("Match"))
    };
    let found = files.iter().flat_map(general).find(|(key, _)| key.eq_ignore_ascii_case(keyword));
    found.map(|(_, value)| value.trim_start_matches([' ', '\t', '=']))
}

impl System {
    fn shadow(&self) -> Result<BTreeMap<String, String>, Error> {
        let entry = |line: &str| {
            let mut fields = line.split(':').map(str::to_owned);
            fields.next().zip(fields.next())
        };
        Ok(self.disk.text("/etc/shadow")?.unwrap_or_default().lines().filter_map(entry).collect())
    }

    fn sshd(&self, spec: &MachineConfigSpec) -> Result<Sshd, Error> {
        let has_keys = users(spec).iter().any(|user| !user.ssh_authorized_keys.is_empty());
        let Some(main) = self.disk.text(SSHD_CONFIG)?.filter(|_| has_keys) else { return Ok(Sshd::Nothing) };
        let includes =
            main.lines().any(|line| line.starts_with("Include") && line.contains("sshd_config.d/"));
        let mut files = Vec::new();
        for name in self.disk.names_in(SSHD_DIRECTORY)? {
            if includes && name.ends_with(".conf") && name != SSHD_DROP_IN {
                files.extend(self.disk.text(&format!("{SSHD_DIRECTORY}/{name}"))?);
            }
        }
        files.push(main);
        let paths = setting(&files, "AuthorizedKeysFile").unwrap_or(DEFAULT_KEY_FILES);
        let has_helper =
            setting(&files, "AuthorizedKeysCommand").is_some_and(|it| it.contains("ssh-key-dir"));
        Ok(match includes {
            _ if has_helper || paths.contains("authorized_keys.d/") => Sshd::Nothing,
            true => {
                let own = if paths == "none" { "" } else { paths };
                Sshd::DropIn(format!("# Written by drover.\nAuthorizedKeysFile {own} {KEYS_FILE}\n"))
            }
            false => Sshd::Impossible,
        })
    }

    pub(super) fn account_refusals(&self, spec: &MachineConfigSpec) -> Result<Vec<String>, Error> {
        let (shadow, mut refusals) = (self.shadow()?, Vec::new());
        for (user, hash) in password_hashes(spec) {
            let name = printable(&user);
            if !shadow.contains_key(&user) {
                refusals.push(format!("the host has no user `{name}` to give a password to"));
            } else if hash.contains(|letter: char| letter == ':' || letter.is_control()) {
                refusals.push(format!("the `passwordHash` of `{name}` has a colon or a control character"));
            } else if !self.has_program("chpasswd") {
                refusals.push(format!("the host has no chpasswd to set the password of `{name}` with"));
            }
        }
        if matches!(self.sshd(spec)?, Sshd::Impossible) {
            refusals.push(format!(
                "sshd would not read the keys: {SSHD_CONFIG} must include {SSHD_DIRECTORY}/*.conf, \
                 or list {KEYS_FILE} in AuthorizedKeysFile"
            ));
        }
        Ok(refusals)
    }

    /// The hashes go through a pipe, since anyone can read a command line.
    pub(super) async fn set_passwords(&self, spec: &MachineConfigSpec) -> Result<(), Error> {
        let (wanted, shadow, mut record) = (password_hashes(spec), self.shadow()?, self.record()?);
        if wanted.is_empty() && record.own_passwords.is_empty() {
            return Ok(());
        }
        for (user, own) in shadow.iter().filter(|(user, _)| wanted.contains_key(*user)) {
            record.own_passwords.entry(user.clone()).or_insert_with(|| own.clone());
        }
        self.save(&record)?;
        let line = |(user, own): (&String, &String)| {
            let hash = wanted.get(user).unwrap_or(own);
            (shadow.get(user)? != hash).then(|| format!("{user}:{hash}\n"))
        };
        let lines: String = record.own_passwords.iter().filter_map(line).collect();
        if !lines.is_empty() {
            self.programs.run(&["chpasswd", "--encrypted"], lines.as_bytes()).await?;
        }
        record.own_passwords.retain(|user, _| wanted.contains_key(user));
        self.save(&record)
    }

    /// Only the CoreOS family looks where Ignition puts keys.
    pub(super) async fn show_keys_to_sshd(&self, spec: &MachineConfigSpec) -> Result<(), Error> {
        let path = format!("{SSHD_DIRECTORY}/{SSHD_DROP_IN}");
        match self.sshd(spec)? {
            Sshd::DropIn(text) => self.disk.keep(&path, 0o644, &mut text.as_bytes())?,
            _ if self.disk.has(&path) => self.disk.discard(&path)?,
            _ => return Ok(()),
        }
        self.relabel(&[path]).await?;
        let name = if self.unit("ssh.service").await?.exists() { "ssh.service" } else { "sshd.service" };
        self.act(&ServiceAction::Reload(name.to_owned())).await
    }
}
