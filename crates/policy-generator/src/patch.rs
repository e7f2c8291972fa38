//! Applies a manifest's `patches`, which are kustomize's strategic merge patches.

mod kustomize;
mod plain;
mod schemas;

use drover_generator::Context;
use drover_manifest::schema::wrong_type;
use drover_manifest::{FieldPath, Finding, printable};
use serde_json::Value;

use self::schemas::Schemas;
use crate::report::Report;
use crate::sources::{Form, Group, Object};
use crate::{identity, rewrite, text_at};

/// The fields by which a patch finds its object. The first three are required.
const TARGET_FIELDS: [&[&str]; 4] =
    [&["apiVersion"], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];

/// Objects that a message lists as the ones that a patch could have meant.
const MOST_LISTED: usize = 5;

/// The groups, patched. `None` where a fault has been reported.
pub(crate) fn apply_all<'a>(
    groups: Vec<Option<Group<'a>>>,
    context: &Context<'_>,
    report: &mut Report<'_>,
) -> Vec<Option<Group<'a>>> {
    let mut schemas = Schemas::default();
    let with_schemas = |group: Option<Group<'a>>| {
        let group = group?;
        schemas.advance(&group, context, report)?;
        Some((group, schemas.clone()))
    };
    let jobs = groups.into_iter().map(with_schemas).collect();
    report.each(jobs, |job, report| {
        let (group, schemas) = job?;
        if group.entry.patches.is_empty() { Some(group) } else { apply(group, &schemas, context, report) }
    })
}

fn apply<'a>(
    mut group: Group<'a>,
    schemas: &Schemas,
    context: &Context<'_>,
    report: &mut Report<'_>,
) -> Option<Group<'a>> {
    let entry = group.entry;
    if let (Form::File, [object], [(_, patch)]) = (group.form, &mut *group.objects, &*entry.patches) {
        rename(&mut object.value, patch);
    }
    let mut patches = targeted_patches(&group, report)?;
    let mut objects: Vec<_> = group.objects.into_iter().map(|object| object.value).collect();
    objects.iter_mut().chain(&mut patches).for_each(rewrite::drop_leading_breaks);
    if entry.openapi.is_none() {
        for ((at, _), patch) in entry.patches.iter().zip(&patches) {
            schemas.check_lists(patch, at, report);
        }
    }
    // Only kustomize can judge a schema, so one that is named here always goes to it.
    let in_process = entry.openapi.is_none().then(|| plain::apply(&objects, &patches, schemas)).flatten();
    match in_process.map_or_else(|| kustomize::apply(&objects, &patches, schemas, context.services), Ok) {
        Ok(patched) => Some(Group { objects: patched.into_iter().map(Object::from).collect(), ..group }),
        Err(cause) => {
            let placed = entry.patches.iter().zip(&patches);
            let mut faults: Vec<_> =
                placed.filter_map(|((at, _), patch)| unmatched(patch, at, &objects)).collect();
            if faults.is_empty() {
                let message = format!("kustomize cannot apply these patches: {}", kustomize::summary(&cause));
                let help =
                    "a patch needs its object's namespace, and a list or mapping wherever the object has one";
                faults.push(Finding::error(entry.at.key("patches"), message).help(help));
            }
            faults.into_iter().for_each(|fault| report.add(fault));
            None
        }
    }
}

/// The only patch of a file's only object may give it another name and namespace.
fn rename(object: &mut Value, patch: &Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    for key in ["name", "namespace"] {
        if let Some(text) = patch["metadata"][key].as_str().filter(|text| !text.is_empty()) {
            metadata.insert(key.to_owned(), text.into());
        }
    }
}

/// The required target fields that an object or a patch lacks.
fn lacking(value: &Value) -> impl Iterator<Item = &'static [&'static str]> {
    identity(value).into_iter().zip(TARGET_FIELDS).filter(|(text, _)| text.is_empty()).map(|(_, keys)| keys)
}

fn below(at: &FieldPath, keys: &[&str]) -> FieldPath {
    keys.iter().fold(at.clone(), |at, key| at.key(key))
}

/// The patches, each of which names its object. Where there is only one object, they need not have done so.
fn targeted_patches(group: &Group<'_>, report: &mut Report<'_>) -> Option<Vec<Value>> {
    let entry = group.entry;
    let mut is_sound = true;
    for object in &group.objects {
        for at in lacking(&object.value).map(FieldPath::of) {
            let finding = Finding::error(at.clone(), format!("an object needs `{at}` to be patched"));
            object.report(finding.help("add it, or remove the patches"), &entry.path, report);
            is_sound = false;
        }
    }
    let mut faults = Vec::new();
    let mut patches = Vec::new();
    for (at, patch) in &entry.patches {
        let mut patch = patch.clone();
        match group.objects.as_slice() {
            [] => faults.push(Finding::error(entry.at.key("patches"), "there is no object to patch")),
            [only] => faults.extend(aim(&mut patch, at, &only.value).err()),
            several => faults.extend(lacking(&patch).map(|keys| {
                let message =
                    format!("this patch needs `{}` to pick one of {} objects", keys.join("."), several.len());
                Finding::error(below(at, keys), message)
            })),
        }
        patches.push(patch);
    }
    is_sound &= faults.is_empty();
    faults.into_iter().for_each(|fault| report.add(fault));
    is_sound.then_some(patches)
}

/// Fills a patch's missing target fields from `object`.
fn aim(patch: &mut Value, at: &FieldPath, object: &Value) -> Result<(), Finding> {
    if let Some(metadata) = patch.get("metadata").filter(|metadata| !metadata.is_object()) {
        return Err(wrong_type(&at.key("metadata"), "object", metadata));
    }
    for keys in TARGET_FIELDS {
        let pointer = format!("/{}", keys.join("/"));
        match patch.pointer(&pointer) {
            Some(Value::String(text)) if !text.is_empty() => {}
            Some(Value::String(_)) | None => {
                *keys.iter().fold(&mut *patch, |value, key| &mut value[key]) =
                    text_at(object, &pointer).into();
            }
            Some(other) => return Err(wrong_type(&below(at, keys), "string", other)),
        }
    }
    Ok(())
}

/// The error for a patch whose object is not there.
fn unmatched(patch: &Value, at: &FieldPath, objects: &[Value]) -> Option<Finding> {
    if objects.iter().any(|object| identity(object) == identity(patch)) {
        return None;
    }
    let describe = |value| format!("`{}`", printable(&identity(value).join(" ")));
    let listed: Vec<_> = objects.iter().take(MOST_LISTED).map(describe).collect();
    let more = if objects.len() > MOST_LISTED { " and more" } else { "" };
    let finding =
        Finding::error(at.clone(), format!("this patch is for {}, which is not there", describe(patch)));
    Some(finding.help(format!(
        "the path holds {}{more}; only the one patch of a file's one object can rename it",
        listed.join(", ")
    )))
}
