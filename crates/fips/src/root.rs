//! An image or a directory, reduced to what the rules need.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use drover_image::{Access, Config, Fault, Files, Reference};

use crate::exceptions::Applicable;
use crate::file::{File, Interest};
use crate::{Exceptions, limits};

/// The kernel's own, which a container's runtime mounts over whatever is there.
const NOT_FILES: [&str; 3] = ["dev", "proc", "sys"];

/// The files of an image or of a root directory.
pub struct Root {
    pub(crate) files: Files<File>,
    pub(crate) config: Config,
    /// Every file or link that is named like a libcrypto.
    pub(crate) libcryptos: Vec<PathBuf>,
    /// Every file or link in a directory of OpenSSL's providers.
    pub(crate) providers: Vec<PathBuf>,
}

impl Root {
    /// Streams an image's layers. This blocks.
    pub fn pull(image: &Reference, access: &Access) -> Result<Self, drover_image::Error> {
        let mut kept = 0;
        let (files, config) = Files::of_image(image, access, &mut |path, mode, stream| {
            let Some(interest) = Interest::in_file(path, mode) else { return Ok(File::Other) };
            let file = File::read_stream(interest, stream)?;
            kept += usize::from(!matches!(file, File::Other | File::Script));
            let too_many = Fault::TooLarge { limit: limits::PROGRAMS as u64, unit: "programs" };
            (kept <= limits::PROGRAMS).then_some(file).ok_or(too_many)
        })?;
        Ok(Self::new(files, config))
    }

    /// Walks a directory as if it were a container's root, so that no link leads out of it.
    pub fn of_directory(directory: &Path) -> Result<Self, Fault> {
        let is_skipped = |path: &Path| NOT_FILES.iter().any(|name| path.as_os_str() == *name);
        let files = Files::of_directory(directory, is_skipped, |path, entry| {
            entry.and_then(|entry| read_entry(path, entry)).unwrap_or_else(|cause| File::unreadable(&cause))
        })?;
        Ok(Self::new(files, Config::default()))
    }

    fn new(files: Files<File>, config: Config) -> Self {
        let named = |is_wanted: fn(&Path) -> Option<bool>| {
            files.paths().filter(|path| is_wanted(path) == Some(true)).map(Path::to_owned).collect()
        };
        let libcryptos =
            named(|path| Some(path.file_name()?.as_encoded_bytes().starts_with(b"libcrypto.so")));
        let providers = named(|path| Some(path.parent()?.file_name()? == "ossl-modules"));
        Self { files, config, libcryptos, providers }
    }

    /// Whether it has a program, or something unreadable that may be one.
    pub fn has_programs(&self) -> bool {
        self.files.iter().any(|(_, file)| matches!(file, File::Program(_) | File::Unreadable(_)))
    }

    /// Whether it has a file, link or directory at a path from its root.
    pub fn has(&self, path: &str) -> bool {
        self.files.paths().any(|each| each == Path::new(path))
    }

    pub(crate) fn applicable<'a>(&'a self, exceptions: &'a Exceptions) -> Applicable<'a> {
        exceptions.applicable(self.config.labels.get("com.redhat.component").map(String::as_str))
    }

    /// The image's environment, with a container's own over it.
    pub(crate) fn environment<'a>(&'a self, own: &'a [(String, String)]) -> Environment<'a> {
        let own = own.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        self.config.env.iter().filter_map(|entry| entry.split_once('=')).chain(own).collect()
    }

    pub(crate) fn lines(&self, path: &str) -> &[String] {
        match self.files.get(Path::new(path)) {
            Some((_, File::Lines(lines))) => lines,
            _ => &[],
        }
    }
}

pub(crate) type Environment<'a> = BTreeMap<&'a str, &'a str>;

/// Whether GODEBUG overrides a program's own default. Go takes the last setting, and an empty one for `off`.
pub(crate) fn turns_go_module_off(environment: &Environment) -> bool {
    let mut settings = environment.get("GODEBUG").copied().unwrap_or_default().rsplit(',');
    matches!(settings.find_map(|setting| setting.strip_prefix("fips140=")), Some("off" | ""))
}

fn read_entry(path: &Path, entry: &DirEntry) -> io::Result<File> {
    match Interest::in_file(path, entry.metadata()?.mode()) {
        Some(interest) => Ok(File::read(interest, &mut fs::File::open(entry.path())?)),
        None => Ok(File::Other),
    }
}

/// A path of a root as its container sees it, safe for a terminal.
pub(crate) fn shown(path: &Path) -> String {
    drover_manifest::printable(&Path::new("/").join(path).to_string_lossy())
}
