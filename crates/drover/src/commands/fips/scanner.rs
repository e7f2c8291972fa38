//! Reads each kind of input, and follows manifests and bundles to their images.

use std::path::Path;

use anyhow::Context;
use drover_fips::{Exceptions, Kind, Launch, Root, Target};
use drover_image::{Access, Fault, Format, Reference};

use super::cannot_read;
use super::input::{Input, local};
use crate::terminal::quoted;

pub struct Scanner {
    pub exceptions: Exceptions,
    pub access: Access,
}

impl Scanner {
    pub fn scan(&self, path: &Path, input: Input) -> anyhow::Result<Vec<Target>> {
        let name = path.to_string_lossy();
        match input {
            Input::Program => {
                let target = Target::of_program(path, &self.exceptions).with_context(|| cannot_read(path))?;
                Ok(vec![target.with_context(|| format!("{} is a library or an object file, not a program", quoted(path)))?])
            }
            Input::Directory => {
                let root = Root::of_directory(path).with_context(|| cannot_read(path))?;
                Ok(vec![root.scan(&name, Kind::Directory, &self.exceptions)])
            }
            Input::Image(reference) => self.image(&name, &reference, &Root::pull(&reference, &self.access)?),
            Input::Archive => {
                let (reference, root) = self.archive(path)?;
                self.image(&name, &reference, &root)
            }
            _ => anyhow::bail!("LATER"),
        }
    }

    fn archive(&self, path: &Path) -> anyhow::Result<(Reference, Root)> {
        let pull = |format| {
            let reference = local(format, path);
            Root::pull(&reference, &self.access).map(|root| (reference, root))
        };
        match pull(Format::OciArchive) {
            Err(error) if matches!(error.fault, Fault::Missing(_)) => match pull(Format::DockerArchive) {
                Err(second) if matches!(second.fault, Fault::Missing(_)) => Err(error.into()),
                pulled => Ok(pulled?),
            },
            pulled => Ok(pulled?),
        }
    }

    fn image(&self, name: &str, _reference: &Reference, root: &Root) -> anyhow::Result<Vec<Target>> {
        let mut target = root.scan(name, Kind::Image, &self.exceptions);
        if root.has_command() {
            target.add_container("the image's own command", root.start(&Launch::default()));
        }
        Ok(vec![target])
    }
}
