//! A libvirt URI that only names a daemon.
//!
//! libvirt's own grammar can also run a program, read a file or start a hypervisor inside the client, all of which
//! would happen on the controller's host. So what is not known to be harmless is refused.

use std::str::FromStr;

use drover_manifest::printable;

const SCHEMES: [&str; 5] = ["qemu", "qemu+unix", "qemu+tcp", "qemu+tls", "qemu+ssh"];

/// Any other socket is some other program's.
const SOCKETS: [&str; 2] = ["libvirt-sock", "virtqemud-sock"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Uri(String);

/// No message repeats the whole URI, which may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum InvalidUri {
    #[error("the scheme must be one of {}", SCHEMES.join(", "))]
    Scheme,
    #[error("expected [USER@]HOST[:PORT] after the scheme, with no password, and no host for qemu+unix")]
    Authority,
    #[error("the path must be /system or /session")]
    Path,
    #[error("the parameter `{}` is refused: only socket, mode, no_tty and no_verify are allowed", printable(.0))]
    Parameter(String),
    #[error("the parameter socket must be a plain absolute path that ends in {}", SOCKETS.join(" or "))]
    Socket,
    #[error("the parameter {0} has a value that libvirt does not know")]
    Value(String),
}

impl FromStr for Uri {
    type Err = InvalidUri;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once("://").filter(|(scheme, _)| SCHEMES.contains(scheme));
        let (scheme, rest) = parts.ok_or(InvalidUri::Scheme)?;
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = address.split_once('/').ok_or(InvalidUri::Path)?;
        let has_fit_authority = match scheme {
            "qemu+unix" => authority.is_empty(),
            "qemu" => authority.is_empty() || is_authority(authority),
            _ => is_authority(authority),
        };
        if !has_fit_authority {
            return Err(InvalidUri::Authority);
        }
        if !["system", "session"].contains(&path) {
            return Err(InvalidUri::Path);
        }
        let mut parameters: Vec<_> = query.split('&').filter(|each| !each.is_empty()).collect();
        parameters.iter().copied().try_for_each(check_parameter)?;
        if scheme == "qemu+ssh" {
            // Nobody is there to answer ssh's questions.
            parameters.push("no_tty=1");
        }
        let mark = if parameters.is_empty() { "" } else { "?" };
        Ok(Self(format!("{scheme}://{address}{mark}{}", parameters.join("&"))))
    }
}

impl Uri {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn check_parameter(parameter: &str) -> Result<(), InvalidUri> {
    match parameter.split_once('=').unwrap_or((parameter, "")) {
        ("socket", path) if is_socket(path) => Ok(()),
        ("socket", _) => Err(InvalidUri::Socket),
        ("mode", "auto" | "direct" | "legacy") | ("no_tty" | "no_verify", "0" | "1") => Ok(()),
        (name @ ("mode" | "no_tty" | "no_verify"), _) => Err(InvalidUri::Value(name.to_owned())),
        (name, _) => Err(InvalidUri::Parameter(name.to_owned())),
    }
}

fn is_socket(path: &str) -> bool {
    path.starts_with('/')
        && path.split('/').all(|part| part.chars().all(is_plain))
        && path.rsplit('/').next().is_some_and(|name| SOCKETS.contains(&name))
}

fn is_authority(authority: &str) -> bool {
    // ssh would take a word that starts with a dash for an option.
    let is_word = |word: &str| !word.is_empty() && !word.starts_with('-') && word.chars().all(is_plain);
    let (user, place) =
        authority.split_once('@').map_or((None, authority), |(user, rest)| (Some(user), rest));
    let with_port = place.rsplit_once(':').filter(|(_, port)| is_word(port) && port.parse::<u16>().is_ok());
    let host = with_port.map_or(place, |(host, _)| host);
    let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    user.is_none_or(is_word)
        && bracketed.map_or(is_word(host), |address| address.parse::<std::net::Ipv6Addr>().is_ok())
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-._".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_that_only_names_a_daemon_is_kept() {
        for text in [
            "qemu:///system",
            "qemu://host.example/system",
            "qemu+tcp://192.0.2.1/system",
            "qemu+tls://[2001:db8::1]:16514/system?no_verify=1&mode=direct",
            "qemu+unix:///session?socket=/run/user/1000/libvirt/virtqemud-sock",
        ] {
            assert_eq!(text.parse::<Uri>().unwrap().as_str(), text);
        }
        let ssh: Uri = "qemu+ssh://core@host.example:22/system".parse().unwrap();
        assert_eq!(ssh.as_str(), "qemu+ssh://core@host.example:22/system?no_tty=1");
    }

    #[test]
    fn a_uri_that_could_run_a_program_or_read_a_file_is_refused() {
        let parameter = |name: &str| InvalidUri::Parameter(name.to_owned());
        for (text, fault) in [
            ("alias", InvalidUri::Scheme),
            ("qemu+ext:///system?command=/a", InvalidUri::Scheme),
            ("test:///a.xml", InvalidUri::Scheme),
            ("qemu:///embed?root=/a", InvalidUri::Path),
            ("qemu:///system#a", InvalidUri::Path),
            ("qemu+ssh://-oa/system", InvalidUri::Authority),
            ("qemu+ssh://-oa@h.example/system", InvalidUri::Authority),
            ("qemu+ssh://%2doa/system", InvalidUri::Authority),
            ("qemu+ssh://u:password@h.example/system", InvalidUri::Authority),
            ("qemu+tcp:///system", InvalidUri::Authority),
            ("qemu+ssh://h.example/system?command=/a", parameter("command")),
            ("qemu+ssh://h.example/system?no_tty=1&netcat=/a", parameter("netcat")),
            ("qemu+ssh://h.example/system?keyfile=/a", parameter("keyfile")),
            ("qemu+ssh://h.example/system?%63ommand=/a", parameter("%63ommand")),
            ("qemu+ssh://h.example/system?no_tty=1;command=/a", InvalidUri::Value("no_tty".into())),
            ("qemu+tls://h.example/system?pkipath=/a", parameter("pkipath")),
            ("qemu+tcp://h.example/system?authfile=/a", parameter("authfile")),
            ("qemu+tcp://h.example/system?name=test:///a", parameter("name")),
            ("qemu:///system?socket=/a/other.sock", InvalidUri::Socket),
            ("qemu:///system?socket=/a%00/libvirt-sock", InvalidUri::Socket),
        ] {
            assert_eq!(text.parse::<Uri>(), Err(fault), "{text}");
        }
    }
}
