//! The objects of manifests and bundles, which name images.

use std::path::Path;

use drover_bundle::{Format, Target};
use drover_manifest::{Diagnostics, Manifest, has_manifest_extension, printable, read_bytes};
use drover_render::{Consumer, Options, Origin, Renderer};
use serde_json::Value;

use crate::commands::bundle;
use crate::terminal;

/// A fleet's objects are large, and few of them name an image.
struct Workloads;

impl Consumer for Workloads {
    type Kept = Option<Value>;

    fn take(&self, object: Value, _: &Origin, _: &mut Diagnostics) -> Option<Value> {
        let is_workload = !drover_bundle::containers(std::slice::from_ref(&object)).is_empty();
        (is_workload || object["kind"] == "ClusterServiceVersion").then_some(object)
    }
}

/// Those that `drover render` would print.
pub fn of_manifests(path: &Path) -> anyhow::Result<Vec<Value>> {
    let renderer = Renderer::new(path, Options::default()).map_err(terminal::refused)?;
    let rendered = renderer.render(&[path.to_owned()], &Workloads);
    terminal::report(&rendered.diagnostics)?;
    Ok(rendered.objects.into_iter().flatten().collect())
}

/// A chart is rendered with its default values. Other bundles are taken as they are written, since only the
/// ClusterServiceVersion lists the images that an operator will start.
pub fn of_bundle(path: &Path) -> anyhow::Result<Vec<Value>> {
    let files = bundle::read(path)?;
    if Format::of(&files) == Format::Helm {
        return Ok(
            bundle::render(path, &Target { namespace: "default".to_owned(), ..Target::default() })?.objects
        );
    }
    let (mut objects, mut diagnostics) = (Vec::new(), Diagnostics::default());
    for (name, bytes) in &files {
        if name.starts_with("manifests/") && has_manifest_extension(Path::new(name)) {
            objects.extend(
                read_bytes(&printable(name), bytes, &mut diagnostics).into_iter().map(Manifest::into_value),
            );
        }
    }
    terminal::report(&diagnostics)?;
    Ok(objects)
}
