//! The state directory, through its public interface.
#![cfg(test)]

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::thread;

use drover_local::state::{Error, StateDir, running_kubeconfig, write_atomically};
use tempfile::TempDir;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

#[test]
fn a_new_directory_is_private_marked_and_ignored_by_git() {
    let root = TempDir::new().unwrap();
    let state = StateDir::open(root.path().join("a, b/état")).unwrap();
    assert_eq!(mode(state.path()), 0o700);
    assert_eq!(fs::read_to_string(state.path().join(".gitignore")).unwrap(), "*\n");
    let marker = fs::read(state.path().join("state.json")).unwrap();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&marker).unwrap()["version"], 1);
}

#[test]
fn a_directory_left_by_an_interrupted_first_start_counts_as_empty() {
    let root = TempDir::new().unwrap();
    fs::write(root.path().join(".drover-tmpAbC123"), "{").unwrap();
    StateDir::open(root.path()).unwrap();
}

#[test]
fn somebody_elses_directory_is_refused_untouched() {
    for (name, contents) in [("notes.txt", "mine"), ("state.json", r#"{"version":1}"#), ("state.json", "")] {
        let root = TempDir::new().unwrap();
        fs::set_permissions(root.path(), Permissions::from_mode(0o755)).unwrap();
        fs::write(root.path().join(name), contents).unwrap();
        assert!(matches!(StateDir::open(root.path()), Err(Error::Foreign { .. })));
        assert!(matches!(running_kubeconfig(root.path()), Err(Error::NoState { .. })));
        assert_eq!((mode(root.path()), fs::read_dir(root.path()).unwrap().count()), (0o755, 1));
    }
}

#[test]
fn state_from_a_newer_drover_is_refused() {
    let root = TempDir::new().unwrap();
    fs::write(root.path().join("state.json"), r#"{"version":2,"kind":"drover-state","more":1}"#).unwrap();
    assert!(matches!(StateDir::open(root.path()), Err(Error::Newer { version: 2, .. })));
}

#[test]
fn a_second_holder_is_told_the_directory_and_the_first_ones_pid() {
    let root = TempDir::new().unwrap();
    let first = StateDir::open(root.path()).unwrap();
    write_atomically(first.kubeconfig(), "{}").unwrap();
    let message = StateDir::open(root.path()).unwrap_err().to_string();
    let expected = format!("(pid {}) is using {}", std::process::id(), first.path().display());
    assert!(message.contains(&expected), "{message}");
    assert!(first.kubeconfig().exists());
}

#[test]
fn of_several_simultaneous_first_starts_exactly_one_wins() {
    let root = TempDir::new().unwrap();
    let barrier = Barrier::new(8);
    let open = || {
        barrier.wait();
        StateDir::open(root.path())
    };
    let outcomes = thread::scope(|scope| [(); 8].map(|()| scope.spawn(open)).map(|t| t.join().unwrap()));
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(outcomes.iter().filter(|outcome| matches!(outcome, Err(Error::InUse { .. }))).count(), 7);
}

#[test]
fn a_child_does_not_inherit_the_lock() {
    let root = TempDir::new().unwrap();
    let state = StateDir::open(root.path()).unwrap();
    let listing = Command::new("ls").args(["-l", "/proc/self/fd"]).stdin(Stdio::null()).output().unwrap();
    assert!(listing.status.success());
    assert!(!String::from_utf8_lossy(&listing.stdout).contains(state.path().to_str().unwrap()));
}

#[test]
fn other_commands_can_tell_each_stage_of_a_directorys_life() {
    let root = TempDir::new().unwrap();
    let path = root.path().join("state");
    assert!(matches!(running_kubeconfig(&path), Err(Error::NoState { .. })));

    // The second turn resumes, and must not offer the first one's kubeconfig.
    for _ in 0..2 {
        let state = StateDir::open(&path).unwrap();
        assert!(matches!(running_kubeconfig(&path), Err(Error::Starting { .. })));
        write_atomically(state.kubeconfig(), "{}").unwrap();
        assert_eq!(running_kubeconfig(&path).unwrap(), path.join("kubeconfig"));
        drop(state);
        assert!(matches!(running_kubeconfig(&path), Err(Error::NotRunning { .. })));
    }
}

#[test]
fn asking_whether_it_runs_never_makes_a_start_fail() {
    let root = TempDir::new().unwrap();
    thread::scope(|scope| {
        let starts = scope.spawn(|| (0..100).try_for_each(|_| StateDir::open(root.path()).map(drop)));
        while !starts.is_finished() {
            running_kubeconfig(root.path()).unwrap_err();
        }
        starts.join().unwrap().unwrap();
    });
}

#[test]
fn an_atomic_write_leaves_one_private_file() {
    let root = TempDir::new().unwrap();
    let path = root.path().join("file");
    fs::write(&path, "old and public").unwrap();
    write_atomically(&path, "new").unwrap();
    assert_eq!((fs::read_to_string(&path).unwrap().as_str(), mode(&path)), ("new", 0o600));
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
}
