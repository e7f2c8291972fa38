//! Where bundles and catalogs come from.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use drover_api::application;
use drover_image::{Digest, Pull, Reference};
use drover_manifest::printable;
use drover_repository::{Repositories, is_local, shown_url};

use crate::files::{self, MANIFESTS, METADATA, Tally};
use crate::{Catalog, Error, Files, Login, http};

/// What an image that is not built from scratch has beside its bundle.
const SYSTEM_DIRECTORIES: [&str; 21] = [
    "afs", "bin", "boot", "dev", "etc", "home", "lib", "lib32", "lib64", "libx32", "media", "mnt", "opt",
    "proc", "root", "run", "sbin", "srv", "sys", "usr", "var",
];

const MEDIA_TYPE_LABEL: &str = "operators.operatorframework.io.bundle.mediatype.v1";

/// Where a bundle is.
#[derive(Clone, PartialEq, Eq)]
pub enum Source {
    /// An image in a registry, as a container would name it.
    Image(String),
    /// A directory of a git repository.
    Git {
        /// Its URL.
        repository: String,
        /// A branch, a tag or a commit.
        revision: String,
        /// The default is the root.
        directory: String,
    },
    /// A tar archive, which may be compressed with gzip.
    Http {
        /// Its URL.
        url: String,
    },
    /// The contents of ConfigMaps.
    Files(Files),
}

/// What a fetch may use.
#[derive(Clone, Default)]
pub struct Access {
    /// For images. Its authorities and its confinement hold for git and HTTP too.
    pub image: drover_image::Access,
    /// For git and HTTP.
    pub login: Login,
}

/// A bundle's files.
pub struct Fetched {
    /// All that belong to it.
    pub files: Files,
    /// What names just these: `NAME@DIGEST`, a commit, or a digest of the files.
    pub resolved: String,
}

/// Fetches and renders bundles. It blocks, and may be called from many threads at once.
pub struct Fetcher {
    pub(crate) repositories: Repositories,
}

impl Fetcher {
    /// Reads and writes nothing yet. `cache` is a directory of its own, for git's mirrors.
    pub fn new(cache: PathBuf) -> Self {
        Self { repositories: Repositories::new(cache, drover_render::Options::default()) }
    }

    /// The files that `source` has now.
    pub fn fetch(&self, source: &Source, access: &Access) -> Result<Fetched, Error> {
        match source {
            Source::Image(image) => Fetched::from_image(&reference(image)?, &access.image),
            Source::Git { repository, revision, directory } => {
                let source = application::Source {
                    repo_url: repository.clone(),
                    target_revision: revision.clone(),
                    path: directory.clone(),
                    ..Default::default()
                };
                self.check_out(&source, access)
            }
            Source::Http { url } => {
                let unreadable = |error| Error::invalid(format!("cannot read {}: {error}", shown_url(url)));
                Ok(Fetched::by_contents(
                    files::unpack(&http::download(url, access)?[..]).map_err(unreadable)?,
                ))
            }
            Source::Files(given) => {
                let files =
                    given.iter().map(|(name, bytes)| Ok((files::key(Path::new(name))?, bytes.clone())));
                let files =
                    files.collect::<io::Result<_>>().map_err(|error| Error::invalid(error.to_string()))?;
                Ok(Fetched::by_contents(files))
            }
        }
    }

    /// `NAME@DIGEST`, for the price of one manifest.
    pub fn resolve_image(&self, image: &str, access: &Access) -> Result<String, Error> {
        Ok(drover_image::resolve(&reference(image)?, &access.image)?.to_string())
    }

    /// The index of the file-based catalog in an image.
    pub fn catalog(&self, image: &str, access: &Access) -> Result<Catalog, Error> {
        Catalog::pull(&mut Pull::open(&reference(image)?, &access.image)?)
    }

    fn check_out(
        &self,
        source: &application::Source,
        Access { image, login }: &Access,
    ) -> Result<Fetched, Error> {
        let url = &source.repo_url;
        if is_local(url) {
            return Err(Error::invalid(
                "a bundle's repository must be a URL, and not a path of this machine",
            ));
        }
        let access = drover_repository::Access::to_one(
            url,
            login,
            &image.authorities.join("\n"),
            image.loopback_only,
        )?;
        let commit = self.repositories.resolve(source, &access)?;
        let files =
            self.repositories.visit(source, &commit, &access, files::read_directory)?.map_err(|error| {
                Error::invalid(format!(
                    "cannot read `{}` in commit {commit}: {error}",
                    printable(&source.path)
                ))
            })?;
        Ok(Fetched { files, resolved: commit })
    }
}

fn reference(image: &str) -> Result<Reference, Error> {
    Reference::of_container(image)
        .map_err(|cause| Error::invalid(format!("the image's name is not valid: {cause}")))
}

impl Fetched {
    /// The bundle in an image, which may be a local one.
    pub fn from_image(image: &Reference, access: &drover_image::Access) -> Result<Self, Error> {
        let mut pull = Pull::open(image, access)?;
        let is_registry =
            pull.config()?.labels.get(MEDIA_TYPE_LABEL).is_some_and(|kind| kind == "registry+v1");
        let wanted = |path: &Path| match is_registry {
            true => path.starts_with(MANIFESTS) || path.starts_with(METADATA),
            false => !SYSTEM_DIRECTORIES.iter().any(|directory| path.starts_with(directory)),
        };
        // Links multiply what the layers hold, so the copies are counted as well.
        let (mut read, mut copied) = (Tally::default(), Tally::default());
        let found = pull.files(wanted, |_, file| read.read(file).map(Rc::new))?;
        let files = found.into_iter().map(|(path, bytes)| {
            copied.spend(bytes.len())?;
            Ok((files::key(&path)?, Rc::unwrap_or_clone(bytes)))
        });
        let files = files.collect::<io::Result<_>>().map_err(|error| Error::invalid(error.to_string()))?;
        Ok(Self { files, resolved: pull.pinned().to_string() })
    }

    /// An archive that is packed again, with other times in it, is still the same bundle.
    fn by_contents(files: Files) -> Self {
        let lines =
            files.iter().map(|(name, bytes)| format!("{} {} {name}\n", Digest::of(bytes), name.len()));
        Self { resolved: Digest::of(lines.collect::<String>().as_bytes()).to_string(), files }
    }
}
