//! Sets a host up from its seed, before its network starts.
//!
//! A file that is already there is left as it is. Ignition has run, so it is a MachineConfig's or an override's, or
//! this has written it at an earlier boot.

use std::os::unix::fs::{PermissionsExt, chown};

use drover_host_protocol::{Network, Proxy, Seed};
use drover_manifest::{is_subdomain, printable};

use crate::error::failed;
use crate::inventory::interfaces;
use crate::machine::{PRIVATE, PUBLIC};
use crate::{Error, Machine};

const USER: &str = "core";
const HOSTNAME_FILE: &str = "/etc/hostname";
const PROXY_FILE: &str = "/etc/drover/proxy.env";

/// Gives what could not be set up. One fault stops nothing else, so that the host can still be reached.
pub fn prepare(machine: &Machine) -> Result<Vec<Error>, Error> {
    let Some(seed) = machine.seed()? else { return Ok(Vec::new()) };
    let steps = [network, hostname, ssh_keys, time_servers, proxy, trust_bundle, pull_secret];
    Ok(steps.iter().filter_map(|step| step(machine, &seed).err()).collect())
}

fn network(machine: &Machine, seed: &Seed) -> Result<(), Error> {
    if seed.networks.is_empty() {
        return Ok(());
    }
    // Cards whose drivers are still loading would be missed. One stuck device must not cost the host its address.
    drop(machine.manage(&["udevadm", "settle"]).inspect_err(|error| tracing::warn!("{error}")));
    let own = Vec::from_iter(interfaces::read(machine)?.into_iter().map(|interface| interface.mac_address));
    let is_own = |network: &&Network| network.mac_addresses.iter().any(|address| own.contains(address));
    let Some(Network { files, .. }) = seed.networks.iter().find(is_own) else {
        tracing::info!("no static network names any of {}, so DHCP is used", own.join(", "));
        return Ok(());
    };
    if let Some(name) =
        files.keys().find(|name| name.is_empty() || name.starts_with('.') || name.contains('/'))
    {
        return Err(Error::Invalid(format!("`{}` cannot be the name of a network's file", printable(name))));
    }
    let mut has_new_links = false;
    for (name, contents) in files {
        has_new_links |= machine.offer(&format!("/etc/systemd/network/{name}"), PUBLIC, contents)?
            && name.ends_with(".link");
    }
    if has_new_links {
        // udev applies these when a card appears, and they all have.
        machine.manage(&["udevadm", "control", "--reload"])?;
        machine.manage(&["udevadm", "trigger", "--action=add", "--subsystem-match=net", "--settle"])?;
    }
    Ok(())
}

fn hostname(machine: &Machine, seed: &Seed) -> Result<(), Error> {
    let Some(name) = seed.installed.as_ref().map(|installed| &installed.hostname) else { return Ok(()) };
    if !["", "localhost"].contains(&machine.read(HOSTNAME_FILE)?.unwrap_or_default().trim()) {
        return Ok(());
    }
    if !is_subdomain(name) {
        return Err(Error::Invalid(format!("`{}` cannot be a host's name", printable(name))));
    }
    machine.put(HOSTNAME_FILE, PUBLIC, &format!("{name}\n"))?;
    // systemd has already read the file.
    let running = "/proc/sys/kernel/hostname";
    if machine.is_managed { std::fs::write(running, name).map_err(failed("write", running)) } else { Ok(()) }
}

/// Not in `authorized_keys.d/ignition`, which is the MachineConfigs'.
fn ssh_keys(machine: &Machine, seed: &Seed) -> Result<(), Error> {
    if seed.ssh_keys.is_empty() {
        return Ok(());
    }
    let account = |line: &str| match Vec::from_iter(line.split(':'))[..] {
        [USER, _, user, group, _, home, ..] => {
            Some((user.parse().ok()?, group.parse().ok()?, format!("{home}/.ssh")))
        }
        _ => None,
    };
    let found = machine.read("/etc/passwd")?.unwrap_or_default().lines().find_map(account);
    let (user, group, directory) =
        found.ok_or_else(|| Error::Invalid(format!("there is no user {USER} to give SSH keys to")))?;
    let file = format!("{directory}/authorized_keys");
    let lines: String = seed.ssh_keys.iter().flat_map(|key| [key.trim(), "\n"]).collect();
    machine.offer(&file, PRIVATE, &lines)?;
    if machine.read(&file)? != Some(lines) {
        return Ok(());
    }
    for (path, mode) in [(&directory, 0o700), (&file, PRIVATE)] {
        let hand_over = |place| {
            chown(&place, Some(user), Some(group))?;
            std::fs::set_permissions(&place, PermissionsExt::from_mode(mode))
        };
        machine.locate(path).and_then(hand_over).map_err(failed("set the owner of", path))?;
    }
    Ok(())
}

fn time_servers(machine: &Machine, Seed { time_servers, .. }: &Seed) -> Result<(), Error> {
    let is_host =
        |name: &&String| is_subdomain(&name.to_ascii_lowercase()) || name.parse::<std::net::IpAddr>().is_ok();
    if let Some(name) = time_servers.iter().find(|name| !is_host(name)) {
        return Err(Error::Invalid(format!("`{}` cannot be a time server", printable(name))));
    }
    let settings = format!("[Time]\nNTP={}\n", time_servers.join(" "));
    if !time_servers.is_empty()
        && machine.offer("/etc/systemd/timesyncd.conf.d/10-drover.conf", PUBLIC, &settings)?
    {
        // It may be ordered after this, so it is not waited for.
        machine.manage(&["systemctl", "try-restart", "--no-block", "systemd-timesyncd.service"])?;
    }
    Ok(())
}

/// For containerd alone: the kubelet and the control plane talk only within the cluster.
fn proxy(machine: &Machine, seed: &Seed) -> Result<(), Error> {
    if seed.proxy.http.is_empty() && seed.proxy.https.is_empty() {
        return Ok(());
    }
    // A proxy's URL may have a password, and any user can read a unit's own environment.
    machine.offer(PROXY_FILE, PRIVATE, &proxy_variables(&seed.proxy)?)?;
    let unit = format!("[Service]\nEnvironmentFile={PROXY_FILE}\n");
    if machine.offer("/etc/systemd/system/containerd.service.d/10-drover-proxy.conf", PUBLIC, &unit)? {
        machine.manage(&["systemctl", "daemon-reload"])?;
        machine.manage(&["systemctl", "try-restart", "--no-block", "containerd.service"])?;
    }
    Ok(())
}

fn proxy_variables(Proxy { http, https, bypass }: &Proxy) -> Result<String, Error> {
    let line = |(name, value): (&str, &String)| {
        if value.contains(char::is_control) {
            return Err(Error::Invalid(format!("the proxy's {name} has a control character")));
        }
        let escaped = ['\\', '"', '$', '`']
            .iter()
            .fold(value.clone(), |text, it| text.replace(*it, &format!("\\{it}")));
        Ok(format!("{name}=\"{escaped}\"\n"))
    };
    [("HTTP_PROXY", http), ("HTTPS_PROXY", https), ("NO_PROXY", bypass)].into_iter().map(line).collect()
}

fn trust_bundle(machine: &Machine, seed: &Seed) -> Result<(), Error> {
    let bundle = seed.trust_bundle.trim();
    if bundle.is_empty() {
        return Ok(());
    }
    machine.offer("/usr/local/share/ca-certificates/drover.crt", PUBLIC, &format!("{bundle}\n"))?;
    if machine.value("/etc/ssl/certs/ca-certificates.crt").contains(bundle) {
        return Ok(());
    }
    machine.manage(&["update-ca-certificates"])
}

fn pull_secret(machine: &Machine, seed: &Seed) -> Result<(), Error> {
    match seed.installed.as_ref().filter(|installed| !installed.pull_secret.is_empty()) {
        Some(installed) => {
            machine.offer("/var/lib/kubelet/config.json", PRIVATE, &installed.pull_secret).map(drop)
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use drover_host_protocol::SEED_FILE;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::Scratch;

    const FILES: [(&str, &str, u32); 7] = [
        ("/etc/systemd/network/10-a.network", "own", 0o644),
        ("/etc/hostname", "one.example.com", 0o644),
        ("/home/core/.ssh/authorized_keys", "ssh-ed25519 A\nssh-ed25519 B", 0o600),
        ("/etc/systemd/timesyncd.conf.d/10-drover.conf", "[Time]\nNTP=ntp.example.com 2001:db8::1", 0o644),
        (
            PROXY_FILE,
            "HTTP_PROXY=\"\"\nHTTPS_PROXY=\"http://u:\\$a\\\"%40\\\\@proxy\"\nNO_PROXY=\".example.com\"",
            0o600,
        ),
        ("/usr/local/share/ca-certificates/drover.crt", "PEM", 0o644),
        ("/var/lib/kubelet/config.json", "{}", 0o600),
    ];

    fn host(change: impl Fn(&mut Value)) -> Scratch {
        let network = |mac: &str, text: &str| json!({"macAddresses": [mac], "files": {"10-a.network": text}});
        let mut seed = json!({
            "version": 1,
            "installed": {"hostname": "one.example.com", "pullSecret": "{}"},
            "sshKeys": ["ssh-ed25519 A\n", "ssh-ed25519 B"],
            "timeServers": ["ntp.example.com", "2001:db8::1"],
            "proxy": {"https": "http://u:$a\"%40\\@proxy", "bypass": ".example.com"},
            "trustBundle": "PEM",
            "networks": [network("52:54:00:00:00:01", "other"), network("52:54:00:00:00:02", "own")],
        });
        change(&mut seed);
        let host = Scratch::new();
        let owner = host.root.metadata().unwrap();
        host.file(SEED_FILE, seed.to_string());
        host.file("/etc/passwd", format!("core:x:{}:{}::/home/core:/bin/sh\n", owner.uid(), owner.gid()));
        host.stand_in("ip", r#"echo '[{"ifname": "eno1", "address": "52:54:00:00:00:02"}]'"#);
        host
    }

    #[test]
    fn a_host_gets_its_own_settings_and_credentials_stay_private() {
        let host = host(|_| {});
        assert!(prepare(&host).unwrap().is_empty());
        for (path, contents, mode) in FILES {
            let found = host.locate(path).unwrap().metadata().unwrap().mode() & 0o777;
            assert_eq!((host.value(path).as_str(), found), (contents, mode), "{path}");
        }
    }

    #[test]
    fn what_ignition_has_written_wins() {
        let host = host(|_| {});
        FILES.iter().for_each(|(path, ..)| host.file(path, "theirs"));
        assert!(prepare(&host).unwrap().is_empty());
        assert_eq!(FILES.map(|(path, ..)| host.value(path)), ["theirs"; 7]);
    }

    #[test]
    fn text_that_would_be_more_than_a_value_is_refused_and_the_rest_is_done() {
        let host = host(|seed| {
            seed["networks"][1]["files"] = json!({"../x": ""});
            seed["installed"]["hostname"] = json!("a\nb");
            seed["timeServers"][0] = json!("a\n[Other]");
            seed["proxy"]["bypass"] = json!("a\nB=c");
        });
        assert_eq!(prepare(&host).unwrap().len(), 4);
        assert_eq!(FILES.map(|(path, ..)| host.has(path)), [false, false, true, false, false, true, true]);
    }
}
