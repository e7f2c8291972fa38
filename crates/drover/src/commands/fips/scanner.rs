//! Reads each kind of input, and follows manifests and bundles to their images.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use drover_bundle::{Container, containers, related_images};
use drover_fips::{Exceptions, Kind, Launch, Root, Target};
use drover_image::{Access, Fault, Format, Reference};
use drover_manifest::printable;
use serde_json::Value;

use super::input::{Input, local};
use super::{cannot_read, objects};
use crate::terminal::quoted;

pub struct Scanner {
    pub exceptions: Exceptions,
    pub access: Access,
}

impl Scanner {
    pub fn scan(&self, path: &Path, input: Input) -> anyhow::Result<Vec<Target>> {
        match input {
            Input::Program => {
                match Target::of_program(path, &self.exceptions).with_context(|| cannot_read(path))? {
                    Some(target) => Ok(vec![target]),
                    None => bail!("{} is a library or an object file, and not a program", quoted(path)),
                }
            }
            Input::Directory => {
                let root = Root::of_directory(path).with_context(|| cannot_read(path))?;
                if root.has_programs() {
                    return Ok(vec![root.scan(&path.to_string_lossy(), Kind::Directory, &self.exceptions)]);
                }
                let objects = objects::of_manifests(path);
                self.named(
                    path,
                    &objects.with_context(|| {
                        format!("{} has no program, so it was read as manifests", quoted(path))
                    })?,
                )
            }
            Input::Image(reference) => self.image(path, &reference, &Root::pull(&reference, &self.access)?),
            Input::Archive => self.archive(path),
            Input::Manifests => self.named(path, &objects::of_manifests(path)?),
            Input::Bundle => self.named(path, &objects::of_bundle(path)?),
        }
    }

    fn archive(&self, path: &Path) -> anyhow::Result<Vec<Target>> {
        let inside = drover_image::archive_paths(path).with_context(|| cannot_read(path))?;
        let has = |name: &str| inside.iter().any(|each| each == Path::new(name));
        // Docker writes both, and may leave out some of what its index lists.
        let mut lack = None;
        for (index, format) in [("index.json", Format::OciArchive), ("manifest.json", Format::DockerArchive)]
        {
            let reference = local(format, path);
            match has(index).then(|| Root::pull(&reference, &self.access)) {
                None => {}
                Some(Err(error)) if matches!(error.fault, Fault::Missing(_)) => lack = lack.or(Some(error)),
                Some(root) => return self.image(path, &reference, &root?),
            }
        }
        let mut top = inside.iter().flat_map(|each| each.iter().take(2));
        match lack {
            _ if top.any(|name| name == "manifests" || name == "Chart.yaml") => {
                self.named(path, &objects::of_bundle(path)?)
            }
            Some(error) => Err(error.into()),
            None => bail!(
                "{} is neither an image nor a bundle; if it is a root file system, unpack it and scan the directory",
                quoted(path)
            ),
        }
    }

    fn image(&self, path: &Path, reference: &Reference, root: &Root) -> anyhow::Result<Vec<Target>> {
        if !root.has_programs() && (root.has("manifests") || root.has("Chart.yaml")) {
            return self.named(path, &objects::of_bundle(Path::new(&reference.to_string()))?);
        }
        let mut target = root.scan(&path.to_string_lossy(), Kind::Image, &self.exceptions);
        if root.has_command() {
            target.add_container(root.container(
                "the image's own command",
                &Launch::default(),
                &self.exceptions,
            ));
        }
        Ok(vec![target])
    }

    /// Each image that the objects name, once, with the containers that run it.
    fn named(&self, path: &Path, objects: &[Value]) -> anyhow::Result<Vec<Target>> {
        let mut images: BTreeMap<_, Vec<_>> =
            related_images(objects).into_iter().map(|image| (image, Vec::new())).collect();
        // A patch may leave the image out.
        for container in containers(objects).into_iter().filter(|container| !container.image.is_empty()) {
            images.entry(container.image.clone()).or_default().push(container);
        }
        ensure!(
            !images.is_empty(),
            "{} has no program and names no image, so nothing was scanned",
            quoted(path)
        );
        let (skipped, wanted): (Vec<_>, Vec<_>) =
            images.into_iter().partition(|(image, _)| self.exceptions.skips_image(image));
        for (image, _) in skipped {
            tracing::info!("passing over {}, which is in filter_images", printable(&image));
        }
        Ok(wanted.into_iter().map(|(image, containers)| self.run_by(&image, containers)).collect())
    }

    fn run_by(&self, image: &str, containers: Vec<Container>) -> Target {
        let reference = match Reference::of_container(image) {
            Ok(reference) => reference,
            Err(invalid) => return Target::unread(&drover_bundle::shown_url(image), &invalid.to_string()),
        };
        tracing::info!("scanning {reference}");
        let root = match Root::pull(&reference, &self.access) {
            Ok(root) => root,
            Err(error) => return Target::unread(image, &error.fault.to_string()),
        };
        let mut target = root.scan(image, Kind::Image, &self.exceptions);
        for Container { kind, workload, name, command, args, env, working_dir, .. } in containers {
            let name = format!("container {name} of {kind}/{workload}");
            let launch = Launch { command, args, env, working_dir };
            target.add_container(root.container(&name, &launch, &self.exceptions));
        }
        target
    }
}
