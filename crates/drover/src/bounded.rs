//! Reads the files that flags name, each up to a limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// `--exceptions`. check-payload's own configuration has some tens of KiB.
pub const EXCEPTIONS_MIB: u64 = 1;

/// `--values`. No object in a cluster could hold more.
pub const VALUES_MIB: u64 = 4;

/// A kubeconfig: enough for some thousands of clusters, with their certificates.
pub const KUBECONFIG_MIB: u64 = 64;

/// The file may be a pipe.
pub fn read(path: &Path, mebibytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take((mebibytes << 20) + 1).read_to_end(&mut bytes)?;
    check(bytes.len() as u64, mebibytes).map(|()| bytes)
}

pub fn check(bytes: u64, mebibytes: u64) -> io::Result<()> {
    match bytes > mebibytes << 20 {
        true => Err(io::Error::other(format!("it is larger than the limit of {mebibytes} MiB"))),
        false => Ok(()),
    }
}
