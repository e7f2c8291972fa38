//! Ties a child's life to this process's.
//!
//! Linux can kill a process when its parent dies, but the child must ask for that itself, and running code
//! between `fork` and `exec` needs `unsafe`. So the child starts as a second copy of drover, which asks and
//! then becomes the real program.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{self, Path, PathBuf};
use std::process::{self, Command};

use rustix::process::{Signal, set_parent_process_death_signal};

/// A command that passes the arguments appended to it to [`exec_tethered`].
#[derive(Clone, Debug)]
pub struct Launcher {
    program: PathBuf,
    args: Vec<OsString>,
}

impl Launcher {
    /// Names the command: usually the path of this executable, and a hidden subcommand.
    pub fn new(program: PathBuf, args: Vec<OsString>) -> Self {
        Self { program, args }
    }

    /// A command that runs `program` for no longer than the thread that spawns it lives.
    pub(super) fn command(&self, program: &Path) -> io::Result<Command> {
        // The child runs in another directory.
        let mut command = Command::new(path::absolute(&self.program)?);
        command.args(&self.args).arg(process::id().to_string()).arg(program);
        Ok(command)
    }
}

/// Replaces this process with a program that is killed when its parent dies. It returns only on failure.
///
/// `args` are those appended to a [`Launcher`]: the parent's pid, the program and the program's arguments.
/// Call it on the main thread, before starting any other.
pub fn exec_tethered(args: Vec<OsString>) -> io::Error {
    let Err(error) = exec(&args);
    error
}

fn exec(args: &[OsString]) -> io::Result<Infallible> {
    let usage = || io::Error::new(io::ErrorKind::InvalidInput, "expected a parent's pid and a program");
    let [parent, program, args @ ..] = args else { return Err(usage()) };
    let parent: u32 = parent.to_str().and_then(|text| text.parse().ok()).ok_or_else(usage)?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // A parent that died before that request will never cause the signal.
    if parent_id() != parent {
        return Err(io::Error::other(format!("the parent process {parent} has ended")));
    }
    let error = Command::new(program).args(args).exec();
    Err(io::Error::new(error.kind(), format!("cannot run {}: {error}", program.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_launchers_own_arguments_come_before_the_parent_and_the_program() {
        let launcher = Launcher::new("/bin/drover".into(), vec!["tether".into()]);
        let command = launcher.command(Path::new("/bin/etcd")).unwrap();
        let pid = process::id().to_string();
        assert_eq!(command.get_args().collect::<Vec<_>>(), ["tether", &pid, "/bin/etcd"]);
    }

    #[test]
    fn malformed_arguments_run_nothing() {
        for args in [&[][..], &["1"], &["etcd", "--version"]] {
            let error = exec_tethered(args.iter().map(OsString::from).collect());
            assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
        }
    }
}
