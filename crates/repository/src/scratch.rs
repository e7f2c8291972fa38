//! A private directory for what one program is handed: keys, values and charts.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::Error;

pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Self, Error> {
        let private = Permissions::from_mode(0o700);
        Ok(Self(tempfile::Builder::new().prefix("drover-source-").permissions(private).tempdir()?))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf, Error> {
        let path = self.path().join(name);
        fs::write(&path, contents)?;
        // ssh refuses a key that others could read.
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(path)
    }

    /// Writes a key or a certificate, if there is one.
    pub fn write_pem(&self, name: &str, text: &str) -> Result<Option<PathBuf>, Error> {
        (!text.is_empty()).then(|| self.write(name, text.replace("\r\n", "\n") + "\n")).transpose()
    }

    /// Its name is random, and would make each message differ from the last.
    pub fn tidy(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.path().display()), "")
    }
}
