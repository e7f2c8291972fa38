//! A repository's URL, taken apart so that no credential or option travels in it.

use std::net::IpAddr;

use drover_manifest::printable;
use percent_encoding::percent_decode_str;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scheme {
    File,
    Http,
    Https,
    Ssh,
    Oci,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub scheme: Scheme,
    /// All that comes before the path, as a program is given it. Only for ssh does it have a user.
    pub origin: String,
    /// The host, with any port.
    pub authority: String,
    pub path: String,
    pub user: String,
    pub password: String,
}

/// Whether a `repoURL` names a directory of this machine.
pub fn is_local(url: &str) -> bool {
    let url = url.trim();
    url.starts_with(['/', '.', '~']) || url.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("file:"))
}

/// A `repoURL` without any user name or password in it.
pub fn shown_url(url: &str) -> String {
    let url = url.trim();
    let (start, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    // The last `@`, since a password that was not escaped may hold any character.
    let rest = if is_local(url) { rest } else { rest.rsplit('@').next().unwrap_or(rest) };
    printable(&format!("{start}{}", rest.split('?').next().unwrap_or(rest)))
}

impl Address {
    /// The address of a git repository.
    pub fn of_git(url: &str) -> Result<Self, Error> {
        let known = Self::parse(url).and_then(|address| match address.scheme {
            Scheme::Oci => Err("write a URL or an absolute path, or give `chart` if this is a registry"),
            _ => Ok(address),
        });
        known.map_err(|cause| Error::Url { url: shown_url(url), cause })
    }

    /// The address of a Helm repository or a registry.
    pub fn of_charts(url: &str) -> Result<Self, Error> {
        let known = Self::parse(url).and_then(|address| match address.scheme {
            Scheme::File | Scheme::Ssh => Err("a `chart` comes from http, https or a registry"),
            _ => Ok(address),
        });
        known.map_err(|cause| Error::Url { url: shown_url(url), cause })
    }

    pub fn parse(url: &str) -> Result<Self, &'static str> {
        let url = url.trim();
        if url.contains(char::is_control) {
            return Err("it has a control character");
        }
        let (scheme, start, rest) = match url.split_once("://") {
            _ if url.starts_with('/') => return Ok(Self::local("", url)),
            Some(("file", path)) if path.starts_with('/') => return Ok(Self::local("file://", path)),
            _ if is_local(url) => return Err("a local repository needs an absolute path"),
            Some(("http", rest)) => (Scheme::Http, "http://", rest),
            Some(("https", rest)) => (Scheme::Https, "https://", rest),
            Some(("ssh", rest)) => (Scheme::Ssh, "ssh://", rest),
            Some(("oci", rest)) => (Scheme::Oci, "oci://", rest),
            Some(_) => return Err("the schemes are https, http, ssh, file and, for charts, oci"),
            None if is_scp(url) => (Scheme::Ssh, "", url),
            None => (Scheme::Oci, "oci://", url),
        };
        let is_short = start.is_empty();
        let (front, path) = rest.split_at(rest.find(if is_short { ':' } else { '/' }).unwrap_or(rest.len()));
        let (login, authority) = front.rsplit_once('@').unwrap_or(("", front));
        let is_plain = |text: &str, marks: &str| {
            !text.starts_with('-') && text.chars().all(|each| each.is_alphanumeric() || marks.contains(each))
        };
        let port = authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).map(|(_, port)| port);
        if authority.is_empty()
            || !is_plain(authority, ".-_:[]")
            || port.is_some_and(|port| port.parse::<u16>().is_err())
        {
            return Err("it has no valid host and port");
        }
        if scheme == Scheme::Ssh && !is_plain(login, ".-_@+") {
            return Err("ssh takes a plain user name, and no password");
        }
        let (origin, path) = match scheme {
            Scheme::Ssh if is_short => (format!("{front}:"), &path[1..]),
            Scheme::Ssh => (format!("{start}{front}"), path),
            _ => (format!("{start}{authority}"), path),
        };
        // With `..`, credentials for one prefix would be sent to another.
        if path.starts_with(['-', ':'])
            || path.contains(['?', '#'])
            || decoded(path).split(['/', '\\']).any(|part| part == "..")
        {
            return Err("its path may not start with `-` or `:`, or have `..`, `?` or `#`");
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (user, password) = (decoded(user), decoded(password));
        if user.contains(char::is_control) || password.contains(char::is_control) {
            return Err("its login has a control character");
        }
        Ok(Self { scheme, origin, authority: authority.to_lowercase(), path: path.into(), user, password })
    }

    fn local(origin: &str, path: &str) -> Self {
        let (authority, user, password) = Default::default();
        Self { scheme: Scheme::File, origin: origin.into(), authority, path: path.into(), user, password }
    }

    /// What a program is given.
    pub fn url(&self) -> String {
        format!("{}{}", self.origin, self.path)
    }

    pub fn shown(&self) -> String {
        shown_url(&self.url())
    }

    pub fn host(&self) -> &str {
        let with_port = self.authority.rsplit_once(':').filter(|_| !self.authority.ends_with(']'));
        with_port.map_or(&self.authority, |(host, _)| host)
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// The path as Secrets are matched by it.
    pub fn normal_path(&self) -> String {
        let path = self.path.trim_start_matches('/').to_lowercase();
        path.trim_end_matches('/').strip_suffix(".git").map_or_else(|| path.clone(), str::to_owned)
    }

    /// The address of a submodule of this repository.
    pub fn submodule(&self, url: &str) -> Result<Self, Error> {
        let refuse = |cause| Error::Url { url: shown_url(url), cause };
        if !url.starts_with("./") && !url.starts_with("../") {
            let address = Self::of_git(url)?;
            return match address.scheme == Scheme::File && self.scheme != Scheme::File {
                true => Err(refuse("a remote repository's submodule may not be on this machine")),
                false => Ok(address),
            };
        }
        let mut parts: Vec<_> = self.path.split('/').filter(|part| !part.is_empty()).collect();
        for part in url.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop().ok_or_else(|| refuse("this submodule is above its server's root"))?),
                _ => parts.push(part),
            }
        }
        let slash = if self.origin.ends_with(':') && !self.path.starts_with('/') { "" } else { "/" };
        Self::of_git(&format!("{}{slash}{}", self.origin, parts.join("/")))
    }
}

/// Tells `user@host:path` from a registry's `host:5000/path`.
fn is_scp(url: &str) -> bool {
    let front = url.split('/').next().unwrap_or(url);
    front.split_once(':').is_some_and(|(host, rest)| host.contains('@') || rest.parse::<u16>().is_err())
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_neither_shown_nor_given_to_a_program() {
        let address = Address::of_git("https://me:p%40ss@git.example:8443/a/b.git").unwrap();
        assert_eq!(address.url(), "https://git.example:8443/a/b.git");
        assert_eq!((&*address.user, &*address.password, address.host()), ("me", "p@ss", "git.example"));
        assert_eq!(shown_url("https://me:p/s@s@git.example/a?token=t"), "https://git.example/a");
        assert_eq!(shown_url("git@git.example:a/b"), "git.example:a/b");
        assert_eq!(shown_url("/srv/a@b"), "/srv/a@b");
    }

    #[test]
    fn a_url_that_git_could_take_for_an_option_or_a_helper_is_refused() {
        let urls = "--upload-pack=x ext::true fd::3 ssh://-oX=y/a -oX=y:a git@-host:a host:-a git://h/a ../a a/b \
                    file://host/a FILE:///a https://h/a/../b https://h/a/%2e%2e/b ssh://u:p@h/a https:///a \
                    https://u:pass/word@h/a https://u:a%0ab@h/a";
        for url in urls.split(' ').chain([""]) {
            assert!(Address::of_git(url).is_err(), "{url}");
        }
    }

    #[test]
    fn whatever_is_read_from_this_machine_is_called_local() {
        for url in ["/a", " /a", "file:///a", "https://h/a", "h:a", "u@h:/a", "ssh://u@h:22/a"] {
            assert_eq!(is_local(url), Address::of_git(url).unwrap().scheme == Scheme::File, "{url}");
        }
    }

    #[test]
    fn a_relative_submodule_stays_on_its_parents_server() {
        let of = |parent, url| Address::of_git(parent).unwrap().submodule(url).ok().map(|found| found.url());
        assert_eq!(of("https://h/org/a.git", "../b.git").unwrap(), "https://h/org/b.git");
        assert_eq!(of("git@h:org/a", "../../x/b").unwrap(), "git@h:x/b");
        assert_eq!(of("/srv/a", "./b").unwrap(), "/srv/a/b");
        assert_eq!(of("https://h/a", "../../other/b"), None);
        assert_eq!(of("https://h/a", "file:///srv/b"), None);
    }
}
