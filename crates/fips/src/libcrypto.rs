//! Which libcrypto a program would get in its image, and whether that has a FIPS mode.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use drover_manifest::{printable, some_of};

use crate::file::{File, LOADER_CACHE, Language, Mode, Program};
use crate::go::Backend;
use crate::root::{Environment, Root, shown};

/// Where glibc's loader or musl's looks without being told.
const DIRECTORIES: [&str; 4] = ["lib64", "usr/lib64", "lib", "usr/lib"];

/// Those that Go's later backend tries, in its order.
const GO_VERSIONS: [&str; 7] = ["3", "1.1", "11", "111", "1.0.2", "1.0.0", "10"];

/// OpenSSL's own provider, and Azure Linux's.
const PROVIDERS: [&str; 2] = ["fips.so", "symcryptprovider.so"];

/// A library that a program loads.
pub(crate) struct Need {
    /// Any one of these will do.
    names: Vec<String>,
    /// Whether the loader asks for it, and not the program once it runs.
    pub is_linked: bool,
}

/// What an image has for a [`Need`], from the best to the worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Supply {
    Module,
    /// It has the switch of older OpenSSL, but no sign of a module behind it.
    Switch(PathBuf),
    Unreadable(PathBuf),
    NoProvider(PathBuf),
    NoMode(PathBuf),
    Missing,
}

impl Need {
    pub fn of(program: &Program, environment: &Environment) -> Vec<Self> {
        let linked = program.needed.iter().filter(|name| name.starts_with("libcrypto"));
        let linked = linked.map(|name| Self { names: vec![name.clone()], is_linked: true });
        let backend = match &program.language {
            Language::Go(go) if !go.is_native() => go.backend.as_ref(),
            _ => None,
        };
        let names = match (backend, environment.get("GO_OPENSSL_VERSION_OVERRIDE")) {
            (None, _) => Vec::new(),
            (Some(Backend::Fixed(names)), _) => names.clone(),
            (Some(Backend::Searching), Some(name)) if !name.is_empty() => vec![(*name).to_owned()],
            (Some(Backend::Searching), _) => {
                GO_VERSIONS.map(|version| format!("libcrypto.so.{version}")).into()
            }
        };
        let loaded = (!names.is_empty()).then_some(Self { names, is_linked: false });
        loaded.into_iter().chain(linked).collect()
    }

    pub fn name(&self) -> String {
        match self.names.as_slice() {
            [only] => printable(only),
            _ => "libcrypto".to_owned(),
        }
    }
}

impl Root {
    /// `path` is the program's, with its links followed.
    pub(crate) fn supply(
        &self,
        need: &Need,
        path: &Path,
        program: &Program,
        environment: &Environment,
    ) -> Supply {
        let origin = path.parent().unwrap_or(path).to_string_lossy();
        let told = environment.get("LD_LIBRARY_PATH").into_iter().flat_map(|list| list.split([':', ';']));
        let told = told.chain(program.run_path.split(':')).filter(|directory| !directory.is_empty());
        let told = told.map(|directory| directory.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin));
        let cached = self.lines(LOADER_CACHE).iter().filter_map(|path| Path::new(path).parent());
        let by_machine =
            self.libcryptos.iter().filter_map(|path| path.parent()).filter(|it| is_multiarch(it));
        // musl has no cache, and looks here too.
        let local = self.files.get(Path::new(LOADER_CACHE)).is_none().then_some(Path::new("usr/local/lib"));
        let usual = cached.chain(by_machine).chain(DIRECTORIES.map(Path::new)).chain(local);
        let directories: Vec<_> = told.map(PathBuf::from).chain(usual.map(Path::to_owned)).collect();
        let first = |name: &String| {
            directories.iter().find_map(|directory| match self.files.get(&directory.join(name))? {
                (_, File::Libcrypto(library)) if library.machine != program.machine => None,
                (path, File::Libcrypto(library)) => Some(match library.mode {
                    Mode::Never => Supply::NoMode(path),
                    Mode::Switch { has_self_tests: false } => Supply::Switch(path),
                    Mode::Provider if !self.has_provider(environment) => Supply::NoProvider(path),
                    Mode::Switch { .. } | Mode::Provider => Supply::Module,
                }),
                (path, _) => Some(Supply::Unreadable(path)),
            })
        };
        need.names.iter().filter_map(first).min().unwrap_or(Supply::Missing)
    }

    fn has_provider(&self, environment: &Environment) -> bool {
        let exists = |path: &Path| self.files.get(path).is_some();
        PROVIDERS.iter().any(|name| match environment.get("OPENSSL_MODULES") {
            Some(directory) => exists(&Path::new(directory).join(name)),
            None => self.providers.iter().any(|path| path.ends_with(name) && exists(path)),
        })
    }

    /// What is wrong with a supply, as words that follow the program's name. `None` if it has a FIPS mode.
    pub(crate) fn shortfall(&self, need: &Need, supply: &Supply) -> Option<String> {
        Some(match supply {
            Supply::Module | Supply::Switch(_) => return None,
            Supply::Unreadable(path) => format!("loads {}, which cannot be read as a library", shown(path)),
            Supply::NoProvider(path) => {
                format!("loads {}, but the image lacks its FIPS provider, ossl-modules/fips.so", shown(path))
            }
            Supply::NoMode(path) => format!("loads {}, which has no FIPS mode", shown(path)),
            Supply::Missing => format!("loads {}, which the image lacks{}", need.name(), self.instead(need)),
        })
    }

    fn instead(&self, need: &Need) -> String {
        let present = self
            .libcryptos
            .iter()
            .filter(|path| matches!(self.files.get(path), Some((_, File::Libcrypto(_)))));
        let names: BTreeSet<_> = present
            .map(|path| match path.file_name().map(|name| name.to_string_lossy()) {
                Some(name) if !need.names.iter().any(|wanted| *wanted == name) => printable(&name),
                _ => format!("{}, in a place or for a machine that the loader passes over", shown(path)),
            })
            .collect();
        if names.is_empty() { String::new() } else { format!(" (it has {})", some_of(names, 3)) }
    }
}

/// Whether it is like Debian's `/usr/lib/x86_64-linux-gnu`.
fn is_multiarch(directory: &Path) -> bool {
    directory.parent().is_some_and(|parent| DIRECTORIES.iter().any(|usual| parent == Path::new(usual)))
        && directory.file_name().is_some_and(|name| name.to_string_lossy().contains("-linux-"))
}
