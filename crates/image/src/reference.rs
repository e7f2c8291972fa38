//! The ways to name an image.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::Digest;

/// The registry of a `docker://` reference that names none.
pub(crate) const DOCKER_HUB: &str = "docker.io";

const LONGEST_TAG: usize = 128;
const LONGEST_REPOSITORY: usize = 255;

/// An image, in the spellings of podman and skopeo.
///
/// Without `docker://`, a registry's image needs a host and a tag or digest, so that a mistyped directory is
/// never looked for on the network.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reference {
    /// `[docker://]HOST/REPOSITORY[:TAG][@DIGEST]`.
    Remote(Remote),
    /// `oci:DIR[:TAG]`, `oci-archive:FILE[:TAG]` or `docker-archive:FILE[:TAG]`.
    Local(Local),
}

/// An image in a registry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Remote {
    pub(crate) registry: String,
    pub(crate) repository: String,
    pub(crate) tag: Option<String>,
    pub(crate) digest: Option<Digest>,
}

/// An image on this machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Local {
    /// How it is stored.
    pub format: Format,
    /// Its directory or file.
    pub path: PathBuf,
    /// Which image is meant, where there are several.
    pub tag: Option<String>,
}

/// How an image is stored on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// A directory in OCI's layout.
    Layout,
    /// That directory as a tar file.
    OciArchive,
    /// What `docker save` writes.
    DockerArchive,
}

/// Why some text names no image. It does not repeat the text, which may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidReference {
    /// The host or the version is left out.
    #[error("an image is HOST/NAME:TAG, HOST/NAME@DIGEST, oci:DIR, oci-archive:FILE or docker-archive:FILE")]
    Incomplete,
    /// The host is malformed.
    #[error("an image's registry is a host with an optional port, and no scheme or login")]
    Registry,
    /// The repository is malformed.
    #[error("an image's name is lower-case letters and digits, joined by `/`, `-`, `_` or `.`")]
    Repository,
    /// The tag is malformed.
    #[error("an image's tag is up to 128 letters, digits, `_`, `-` and `.`")]
    Tag,
    /// The digest is malformed.
    #[error("an image's digest is `sha256:` and 64 lower-case hexadecimal digits")]
    Digest,
}

impl Format {
    fn prefix(self) -> &'static str {
        match self {
            Self::Layout => "oci:",
            Self::OciArchive => "oci-archive:",
            Self::DockerArchive => "docker-archive:",
        }
    }
}

impl Reference {
    /// The image that a container names, with a container runtime's defaults. It is never a local one.
    pub fn of_container(image: &str) -> Result<Self, InvalidReference> {
        Remote::parse(image, true).map(Self::Remote)
    }

    /// Whether reading it may use the network.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }

    /// The directory or file of a local image.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Local(local) => Some(&local.path),
            Self::Remote(_) => None,
        }
    }

    /// The same image, with a relative path taken from `directory`.
    #[must_use]
    pub fn relative_to(self, directory: &Path) -> Self {
        match self {
            Self::Local(local) => Self::Local(Local { path: directory.join(&local.path), ..local }),
            remote => remote,
        }
    }
}

impl Remote {
    /// The registry's host, and any port.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    /// Its path in the registry.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// `HOST/REPOSITORY`.
    pub(crate) fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }

    /// The same tag or digest under another `HOST/REPOSITORY`.
    pub(crate) fn renamed(&self, name: &str) -> Result<Self, InvalidReference> {
        let Self { registry, repository, .. } = Self::parse(&format!("{name}:tag"), false)?;
        Ok(Self { registry, repository, ..self.clone() })
    }

    /// What to ask the registry for. A digest beats a tag.
    pub(crate) fn version(&self) -> String {
        self.digest
            .as_ref()
            .map(Digest::to_string)
            .or(self.tag.clone())
            .unwrap_or_else(|| "latest".to_owned())
    }

    fn parse(text: &str, has_defaults: bool) -> Result<Self, InvalidReference> {
        let (registry, rest) = match text.split_once('/') {
            Some((host, rest)) if host == "localhost" || host.contains(['.', ':']) => (host, rest),
            _ if has_defaults => (DOCKER_HUB, text),
            _ => return Err(InvalidReference::Incomplete),
        };
        let (rest, digest) = split(rest, '@');
        let (repository, tag) = split(rest, ':');
        let checks = [
            (has_defaults || tag.is_some() || digest.is_some(), InvalidReference::Incomplete),
            (is_host(registry), InvalidReference::Registry),
            (is_repository(repository), InvalidReference::Repository),
            (tag.is_none_or(is_tag), InvalidReference::Tag),
        ];
        checks.into_iter().try_for_each(|(holds, fault)| holds.then_some(()).ok_or(fault))?;
        let registry = registry.to_ascii_lowercase();
        let namespace = if registry == DOCKER_HUB && !repository.contains('/') { "library/" } else { "" };
        Ok(Self {
            registry,
            repository: format!("{namespace}{repository}"),
            tag: tag.or(digest.is_none().then_some("latest")).map(str::to_owned),
            digest: digest.map(str::parse).transpose()?,
        })
    }
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// Letters and digits, with `joiners` allowed between them.
fn is_word(text: &str, joiners: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|character| is_plain(character) || joiners.contains(character))
}

fn is_host(text: &str) -> bool {
    let host = match text.rsplit_once(':') {
        Some((host, port)) if is_word(port, "") && port.parse::<u16>().is_ok() => host,
        _ => text,
    };
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.split('.').all(|label| is_word(label, "-")),
    }
}

fn is_repository(text: &str) -> bool {
    text.len() <= LONGEST_REPOSITORY
        && !text.contains(|character: char| character.is_ascii_uppercase())
        && text.split('/').all(|part| is_word(part, "-_."))
}

fn is_tag(text: &str) -> bool {
    (1..=LONGEST_TAG).contains(&text.len())
        && !text.starts_with(['-', '.'])
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "_-.".contains(character))
}

impl FromStr for Reference {
    type Err = InvalidReference;

    fn from_str(text: &str) -> Result<Self, InvalidReference> {
        for format in [Format::Layout, Format::OciArchive, Format::DockerArchive] {
            if let Some((path, tag)) = text.strip_prefix(format.prefix()).map(|rest| split(rest, ':')) {
                let tag = tag.filter(|tag| !tag.is_empty()).map(str::to_owned);
                let local = (!path.is_empty()).then(|| Local { format, path: path.into(), tag });
                return local.map(Self::Local).ok_or(InvalidReference::Incomplete);
            }
        }
        let explicit = text.strip_prefix("docker://");
        Remote::parse(explicit.unwrap_or(text), explicit.is_some()).map(Self::Remote)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Remote(Remote { registry, repository, tag, digest }) => {
                write!(f, "{registry}/{repository}")?;
                tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
                digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
            }
            Self::Local(Local { format, path, tag }) => {
                write!(f, "{}{}", format.prefix(), path.display())?;
                tag.iter().try_for_each(|tag| write!(f, ":{tag}"))
            }
        }
    }
}
