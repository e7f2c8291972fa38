//! Whether a container's own program would start on a host in FIPS mode.

use std::fmt;
use std::path::{Path, PathBuf};

use drover_manifest::printable;
use serde::Serialize;

use crate::file::{File, Language, Program};
use crate::go::Backend;
use crate::libcrypto::{Need, Supply};
use crate::root::{Environment, shown};
use crate::{Root, Rule};

/// What runtimes use where neither the image nor the container sets one.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Programs whose job is to start another.
const LAUNCHERS: &str = "ash bash busybox catatonit chroot dash dumb-init env go-runner gosu kube-log-runner nice \
    nohup nsenter setpriv sh su-exec timeout tini tini-static zsh";

/// A container's own fields. What is empty comes from its image.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Launch {
    /// Replaces the image's entrypoint, and drops its default arguments.
    pub command: Vec<String>,
    /// Replace the image's default arguments.
    pub args: Vec<String>,
    /// Names and values, over the image's.
    pub env: Vec<(String, String)>,
    /// Where a relative command starts from.
    pub working_dir: String,
}

/// What FIPS mode does to a container as it starts. All text is safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "start", rename_all = "camelCase")]
pub enum Start {
    /// Nothing about FIPS mode stops it. It may still use cryptography outside a module.
    Starts {
        /// Its path in the image.
        program: String,
    },
    /// It would end at once.
    WouldNotStart {
        /// Its path in the image.
        program: String,
        /// Why, beginning with that path.
        reason: String,
        /// What to do about it.
        fix: String,
    },
    /// Reading the image does not settle it.
    CannotTell {
        /// Why not.
        reason: String,
    },
}

/// A [`Start`], with what a scan needs to weigh it.
pub(crate) struct Attempt {
    pub start: Start,
    /// The program, or the command if the image lacks that.
    pub path: PathBuf,
    /// Whether the only doubt is what it goes on to run.
    pub is_indirect: bool,
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starts { program } => write!(f, "{program} starts in FIPS mode"),
            Self::WouldNotStart { reason, fix, .. } => {
                write!(f, "would not start in FIPS mode: {reason}; {fix}")
            }
            Self::CannotTell { reason } => write!(f, "cannot tell whether it starts in FIPS mode: {reason}"),
        }
    }
}

impl Root {
    /// Whether the image says what to run.
    pub fn has_command(&self) -> bool {
        !(self.config.entrypoint.is_empty() && self.config.cmd.is_empty())
    }

    /// Whether a container of this image would start on a host in FIPS mode.
    pub fn start(&self, launch: &Launch) -> Start {
        self.attempt(launch).start
    }

    pub(crate) fn attempt(&self, launch: &Launch) -> Attempt {
        let unknown =
            |path, reason, is_indirect| Attempt { start: Start::CannotTell { reason }, path, is_indirect };
        let lists = [&launch.command, &self.config.entrypoint, &launch.args, &self.config.cmd];
        let Some(name) = lists.into_iter().find_map(|list| list.first()) else {
            let reason = "neither the container nor its image has a command";
            return unknown(PathBuf::new(), reason.to_owned(), false);
        };
        let environment = self.environment(&launch.env);
        let Some((path, file)) = self.look_up(name, launch, &environment) else {
            let reason = format!("the image has no {}, which may come from a volume", printable(name));
            return unknown(PathBuf::from(name), reason, false);
        };
        let is_launcher = |path: &Path| LAUNCHERS.split(' ').any(|launcher| path.ends_with(launcher));
        let (doubt, is_indirect) = match file {
            File::Program(program) => {
                match (self.start_program(&path, program, &environment), self.misfit(program)) {
                    (Start::Starts { .. }, Some(misfit)) => (misfit, false),
                    (Start::Starts { .. }, None) if is_launcher(&path) || is_launcher(Path::new(name)) => {
                        ("starts another program".to_owned(), true)
                    }
                    (start, _) => return Attempt { start, path, is_indirect: false },
                }
            }
            File::Script => ("is a script".to_owned(), true),
            File::Unreadable(cause) => (format!("cannot be read: {cause}"), false),
            _ => ("is not an executable program".to_owned(), false),
        };
        let reason = format!("{} {doubt}", shown(&path));
        unknown(path, reason, is_indirect)
    }

    /// Why the kernel may refuse to run it, in FIPS mode or not.
    fn misfit(&self, program: &Program) -> Option<String> {
        let (Program { machine, loader, .. }, host) = (program, &self.config.architecture);
        if machine.is_foreign_to(host) {
            let own = machine.architecture().unwrap_or("another machine");
            return Some(format!("is built for {own}, and the image for {host}"));
        }
        (!loader.is_empty() && self.files.get(Path::new(loader)).is_none())
            .then(|| format!("needs the loader {}, which the image lacks", printable(loader)))
    }

    fn look_up(&self, name: &str, launch: &Launch, environment: &Environment) -> Option<(PathBuf, &File)> {
        let own = Some(&launch.working_dir).filter(|directory| !directory.is_empty());
        let here = Path::new(own.unwrap_or(&self.config.working_dir));
        if name.contains('/') {
            return self.files.get(&here.join(name));
        }
        let directories = environment.get("PATH").unwrap_or(&DEFAULT_PATH).split(':');
        let mut found = directories.filter_map(|directory| self.files.get(&here.join(directory).join(name)));
        found.find(|(_, file)| !matches!(file, File::Other))
    }

    fn start_program(&self, path: &Path, program: &Program, environment: &Environment) -> Start {
        let name = shown(path);
        let unknown = |reason: &str| Start::CannotTell { reason: format!("{name} {reason}") };
        let stopped = |reason: &str, rule: Rule| Start::WouldNotStart {
            program: name.clone(),
            reason: format!("{name} {reason}"),
            fix: rule.fix().to_owned(),
        };
        let go = match &program.language {
            Language::Go(go) => Some(go).filter(|go| !go.is_native()),
            _ if !program.has_sections => return unknown("has no section headers, and may be packed"),
            _ => None,
        };
        let (backend, is_strict) = go.map_or((None, false), |go| (go.backend.as_ref(), go.is_strict));
        if backend.is_none() && go.is_some_and(|go| go.refuses_fips_mode) {
            let reason = "is built to end itself in FIPS mode without OpenSSL, and has no OpenSSL backend";
            return stopped(reason, Rule::GoMissingSymbols);
        }
        let is_searching = backend == Some(&Backend::Searching);
        // What this does has changed from one release of the backend to the next.
        let opts_out = environment.get("GOLANG_FIPS").is_some_and(|value| *value != "1");
        let mut doubt = (is_strict && backend.is_none_or(|backend| *backend == Backend::Fixed(Vec::new())))
            .then(|| unknown("needs OpenSSL, and names no libcrypto"));
        for need in Need::of(program, environment) {
            let supply = self.supply(&need, path, program, environment);
            let shortfall = self.shortfall(&need, &supply).unwrap_or_default();
            let insists = !need.is_linked && (is_strict || is_searching);
            match supply {
                Supply::Module => {}
                // A variable from a ConfigMap, which is not seen, may lead the loader to it.
                Supply::Missing if self.has_somewhere(&need, program) && (need.is_linked || insists) => {
                    doubt = Some(unknown(&shortfall));
                }
                Supply::Missing if need.is_linked || (insists && !opts_out) => {
                    return stopped(&shortfall, Rule::LibcryptoSoMissing);
                }
                Supply::NoMode(_) | Supply::NoProvider(_) if insists && is_searching && !opts_out => {
                    return stopped(&shortfall, Rule::FipsArtifactMissing);
                }
                // The first backend then falls back on Go's own cryptography.
                Supply::Missing if !insists => {}
                Supply::Switch(_) if !insists => {}
                Supply::Switch(library) => {
                    doubt =
                        Some(unknown(&format!("loads {}, which may have no FIPS module", shown(&library))));
                }
                _ => doubt = Some(unknown(&shortfall)),
            }
        }
        doubt.unwrap_or(Start::Starts { program: name.clone() })
    }
}
