//! Marks a site as running, in upstream's own terms, so that any hub leaves it alone.

use std::path::Path;

use anyhow::{Context, ensure};
use drover_manifest::{Diagnostic, Editor, FieldPath};
use drover_plan::text;
use drover_sites::clusters::instance::OWNED_BY;
use serde_json::{Value, json};

use super::draft::Draft;
use super::site::Site;
use super::{DEPLOYMENT, HOST, admin_secret, is, is_protected};
use crate::terminal;

const DETACHED: &str = "baremetalhost.metal3.io/detached";

/// What a SiteConfig makes, with placeholders. The fields that protect it are added.
const STANDARD_HOST: &str = include_str!("host.yaml");
const STANDARD_DEPLOYMENT: &str = include_str!("deployment.yaml");

/// Fields to set.
type Marks = Vec<(&'static [&'static str], Value)>;

/// One object that needs them.
struct Exposed<'a> {
    object: &'a Value,
    /// The cluster or node that it comes from.
    level: FieldPath,
    marks: Marks,
}

/// `objects` are the site's as it now is, and `record` is its `clusterMetadata`.
pub fn write(site: &mut Site, objects: &[Value], record: &Value, draft: &mut Draft) -> anyhow::Result<()> {
    let deployment = objects.iter().find(|each| is(each, DEPLOYMENT)).with_context(|| {
        format!("{} gives no ClusterDeployment in the namespace {}", draft.shown(&site.file), site.name)
    })?;
    let mut exposed = Vec::new();
    if admin_secret(deployment).is_none() {
        let mut marks: Marks =
            vec![(&["spec", "installed"], true.into()), (&["spec", "preserveOnDelete"], true.into())];
        marks.push((&["spec", "clusterMetadata"], record.clone()));
        exposed.push(Exposed { object: deployment, level: site.cluster.clone(), marks });
    }
    for (index, node) in site.nodes().iter().enumerate() {
        let name = node["hostRef"].get("name").unwrap_or(&node["hostName"]);
        let host = objects.iter().find(|each| is(each, HOST) && each["metadata"]["name"] == *name);
        let is_left_alone = |host: &&Value| is_protected(host) && host["spec"]["online"] == true;
        exposed.extend(host.filter(|host| !is_left_alone(host)).map(|object| Exposed {
            object,
            level: site.cluster.key("nodes").index(index),
            marks: vec![
                (&["metadata", "annotations", DETACHED], "adopted".into()),
                (&["spec", "automatedCleaningMode"], "disabled".into()),
                (&["spec", "online"], true.into()),
                (&["spec", "externallyProvisioned"], true.into()),
            ],
        }));
    }
    for each in exposed {
        if site.is_instance() { take_over(site, each) } else { add_override(site, each, draft) }?;
    }
    draft.write(&site.file, site.editor.contents())
}

fn refused(fault: Diagnostic) -> anyhow::Error {
    terminal::refused(fault.into())
}

/// The instance stops making the object, and its file has the object written out.
///
/// A second template would not do: upstream would apply the unprotected object first.
fn take_over(site: &mut Site, Exposed { object, level, marks }: Exposed<'_>) -> anyhow::Result<()> {
    let is_it = |each: &Value| {
        each["kind"] == object["kind"] && each["metadata"]["name"] == object["metadata"]["name"]
    };
    if let Some(written) = site.editor.documents().iter().position(|each| is_it(each.value())) {
        return mark(&mut site.editor, written, &marks);
    }
    let mut object = object.clone();
    for (keys, value) in marks {
        *keys.iter().fold(&mut object, |parent, key| &mut parent[key]) = value;
    }
    // Upstream finds the ClusterDeployment by this label. A host that had it would be the instance's to delete.
    if is(&object, HOST) {
        object["metadata"]["labels"].as_object_mut().map(|labels| labels.remove(OWNED_BY));
    }
    let kind = text(&object["kind"]);
    site.editor.push(site.document, &level.key("suppressedManifests"), kind).map_err(refused)?;
    site.editor
        .append("Adopted while it was running. This keeps it from being installed again.", &object)
        .map_err(refused)
}

/// An override replaces the whole object, so one that the site has already is copied, with all that it changes.
fn add_override(
    site: &mut Site,
    Exposed { object, level, marks }: Exposed<'_>,
    draft: &mut Draft,
) -> anyhow::Result<()> {
    let kind = text(&object["kind"]);
    let levels = [level.clone(), site.cluster.clone(), FieldPath::of(&["spec"])];
    let nearest = levels.iter().find_map(|level| level.find(site.value())["crTemplates"][kind].as_str());
    let own = nearest.and_then(|file| draft.resolve(&site.base.join(file)));
    let mut editor = match &own {
        Some(file) => draft.open(file)?,
        None => {
            let standard = if kind == HOST.1 { STANDARD_HOST } else { STANDARD_DEPLOYMENT };
            Editor::new(kind, standard.as_bytes()).map_err(terminal::refused)?
        }
    };
    mark(&mut editor, 0, &marks)?;

    let stem = own.as_deref().and_then(Path::file_stem).and_then(|stem| stem.to_str()).unwrap_or(kind);
    let file = site.file.with_file_name(format!("{}-adopted-{stem}.yaml", site.name));
    let is_free = !draft.exists(&file) || draft.read(&file)? == editor.contents().as_bytes();
    ensure!(is_free, "{} is in the way; move it, and run this again", draft.shown(&file));
    draft.write(&file, editor.contents())?;
    let entry = file.strip_prefix(&site.base)?.to_str().context("the site's path is not UTF-8")?;
    site.editor.set(site.document, &level.key("crTemplates").key(kind), &json!(entry)).map_err(refused)
}

fn mark(editor: &mut Editor, document: usize, marks: &Marks) -> anyhow::Result<()> {
    marks
        .iter()
        .try_for_each(|(keys, value)| editor.set(document, &FieldPath::of(keys), value))
        .map_err(refused)
}
