//! The programs' log files.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use drover_toolchain::Tool;

use crate::state::{self, failed, if_present};

/// Enough to hold a fatal error and what led to it, on one screen.
const TAIL_LINES: usize = 12;

/// Bounds the read, and the message, however long the log or its lines are.
const TAIL_BYTES: u64 = 8 * 1024;

/// One program's log. The current run's and the previous run's are kept.
#[derive(Debug)]
pub struct Log {
    directory: PathBuf,
    path: PathBuf,
}

impl Log {
    pub fn new(state: &Path, tool: Tool) -> Self {
        let directory = state.join("logs");
        Self { path: directory.join(format!("{tool}.log")), directory }
    }

    /// Sets the previous run's log aside and opens an empty one.
    pub fn rotate(&self) -> Result<File, state::Error> {
        fs::create_dir_all(&self.directory).map_err(failed("create the directory", &self.directory))?;
        let previous = self.path.with_extension("previous.log");
        if_present(fs::rename(&self.path, previous)).map_err(failed("rotate", &self.path))?;
        // Appending lets a user truncate the log of a long run.
        File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&self.path)
            .map_err(failed("create", &self.path))
    }

    /// The log's path and last lines, as the end of an error message.
    pub fn tail(&self) -> String {
        let path = self.path.display();
        match self.read_end() {
            Err(error) => format!("{path} cannot be read: {error}"),
            Ok(text) if text.trim().is_empty() => format!("{path} is empty"),
            Ok(text) => {
                let lines: Vec<_> = text.trim().lines().collect();
                format!("{path} ends:\n  {}", lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n  "))
            }
        }
    }

    fn read_end(&self) -> io::Result<String> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        let mut bytes = Vec::new();
        file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_the_last_two_runs_are_kept() {
        let state = tempfile::TempDir::new().unwrap();
        let log = Log::new(state.path(), Tool::Etcd);
        for run in 1..=3 {
            write!(log.rotate().unwrap(), "{run}").unwrap();
        }
        let read = |name| fs::read_to_string(log.directory.join(name)).unwrap();
        assert_eq!([read("etcd.previous.log"), read("etcd.log")], ["2", "3"]);
        assert_eq!(fs::read_dir(&log.directory).unwrap().count(), 2);
    }

    #[test]
    fn the_tail_of_a_long_log_is_its_path_and_last_lines() {
        let state = tempfile::TempDir::new().unwrap();
        let log = Log::new(state.path(), Tool::Etcd);
        let text: String = (1..=5000).map(|line| format!("é {line}\n")).collect();
        log.rotate().unwrap().write_all(text.as_bytes()).unwrap();
        let tail = log.tail();
        assert!(tail.contains("etcd.log ends:\n  é 4989\n") && tail.ends_with("é 5000"), "{tail}");
    }
}
