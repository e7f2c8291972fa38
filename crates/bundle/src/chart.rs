//! Helm charts, through the real helm.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::application::Helm;
use drover_manifest::{Diagnostics, Dialect, printable, read_documents, some_of};
use drover_repository::Repositories;
use serde_json::{Value, json};

use crate::files::CHART;
use crate::json::{identity, name, text};
use crate::render::Folder;
use crate::{Error, Files, Rendered, Target};

/// What starts the names of the chart's files: nothing, or one directory as in a packaged chart.
pub(crate) fn root(files: &Files) -> Option<&str> {
    let roots = files.keys().filter_map(|name| name.strip_suffix(CHART));
    let roots = Vec::from_iter(roots.filter(|root| root.find('/').map_or(0, |at| at + 1) == root.len()));
    match roots[..] {
        [only] => Some(only),
        _ => roots.into_iter().find(|root| root.is_empty()),
    }
}

pub(crate) fn render(
    repositories: &Repositories,
    folder: Folder<'_>,
    target: &Target,
) -> Result<Rendered, Error> {
    let missing = || {
        Error::invalid(format!(
            "the bundle is not a chart: it needs one {CHART}, at its root or a level below"
        ))
    };
    let root = root(folder.files).ok_or_else(missing)?;
    let files = folder.files.iter().filter_map(|(name, bytes)| Some((name.strip_prefix(root)?, &bytes[..])));
    let files = BTreeMap::from_iter(files);

    let mut diagnostics = Diagnostics::default();
    let about = files.get(CHART).ok_or_else(missing)?;
    let about =
        read_documents(&folder.shown(&format!("{root}{CHART}")), about, Dialect::Kubectl, &mut diagnostics);
    let shape = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let about = about.first().map(|about| about.coerced(&shape)).unwrap_or_default();
    let warnings = Error::unless_sound(diagnostics)?;

    let settings = Helm {
        release_name: if target.name.is_empty() { text(&about["name"]) } else { &target.name }.to_owned(),
        namespace: target.namespace.clone(),
        values: target.values.clone(),
        kube_version: target.kube_version.clone(),
        api_versions: target.api_versions.clone(),
        skip_tests: true,
        ..Helm::default()
    };
    let objects = repositories.render_chart(&files, &settings)?;
    check(&objects)?;
    let [name, version] = ["name", "version"].map(|field| text(&about[field]).to_owned());
    Ok(Rendered { objects, certificates: Vec::new(), name, version, warnings })
}

fn check(objects: &[Value]) -> Result<(), Error> {
    let mut seen = BTreeSet::new();
    let refuse_any = |is_faulty: &mut dyn FnMut(&Value) -> bool, fault: &str| {
        let faulty = objects.iter().filter(|object| is_faulty(object));
        let names = some_of(
            faulty.map(|object| printable(format!("{} {}", text(&object["kind"]), name(object)).trim())),
            5,
        );
        if names.is_empty() { Ok(()) } else { Err(Error::invalid(format!("the chart {fault}: {names}"))) }
    };
    // As an ordinary object, a hook that cleans up before a deletion would run at once.
    let mut is_hook = |object: &Value| !object["metadata"]["annotations"]["helm.sh/hook"].is_null();
    refuse_any(&mut is_hook, "has hooks, which are not run; turn them off in its values")?;
    refuse_any(&mut |object| name(object).is_empty(), "makes objects with no name")?;
    refuse_any(&mut |object| !seen.insert(identity(object)), "makes the same object twice")?;
    if objects.is_empty() { Err(Error::invalid("the chart makes no objects")) } else { Ok(()) }
}
