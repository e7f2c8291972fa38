//! Lays a source's `kustomize` over a kustomization, as `kustomize edit` would.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use drover_api::application::Kustomize;
use drover_manifest::emit::{self, Layout};
use drover_manifest::printable;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Map, Value, json};

use crate::Error;
use crate::source::is_on;
use crate::tree::Tree;
use crate::variables::Variables;

/// Rewrites the file, unless nothing changes. No other render has this tree, and the next to take it resets it.
pub(crate) fn edit(
    settings: &Kustomize,
    tree: &Tree,
    file: &Path,
    variables: &Variables,
) -> Result<(), Error> {
    if *settings == Kustomize::default() {
        return Ok(());
    }
    // The renderer says what is wrong with anything else.
    let Value::Object(original) = tree.document(file)? else { return Ok(()) };
    let mut components = Vec::new();
    for component in &settings.components {
        if !settings.ignore_missing_components || tree.find(&file.with_file_name(component))?.is_some() {
            components.push(Value::from(&**component));
        }
    }
    let mut edited = Fields(original.clone());
    edited
        .apply(settings, components, variables)
        .map_err(|cause| Error::Source(format!("cannot change {}: {cause}", tree.name(file))))?;
    if edited.0 != original {
        // It may be a link to another's.
        fs::remove_file(file)?;
        fs::write(file, emit::to_string(&edited.0.into(), Layout::Kubernetes))?;
    }
    Ok(())
}

struct Fields(Map<String, Value>);

impl Fields {
    fn apply(
        &mut self,
        settings: &Kustomize,
        components: Vec<Value>,
        variables: &Variables,
    ) -> Result<(), String> {
        let Kustomize { name_prefix, name_suffix, namespace, others, .. } = settings;
        for (key, text) in
            [("namePrefix", name_prefix), ("nameSuffix", name_suffix), ("namespace", namespace)]
        {
            if !text.is_empty() {
                *self.field(key, Value::Null) = text.as_str().into();
            }
        }
        for image in &settings.images {
            self.set_named("images", parse_image(&variables.expand(image))?)?;
        }
        for replicas in &settings.replicas {
            let count = match &replicas.count {
                IntOrString::Int(count) => *count,
                IntOrString::String(text) => {
                    text.parse().map_err(|_| format!("`{}` is no count", printable(text)))?
                }
            };
            self.set_named("replicas", json!({"name": replicas.name, "count": count}))?;
        }

        let expanded = |pairs: &BTreeMap<String, String>| -> BTreeMap<_, _> {
            pairs.iter().map(|(key, value)| (key.clone(), variables.expand(value))).collect()
        };
        let labels = expanded(&settings.common_labels);
        if settings.label_without_selector && !labels.is_empty() {
            self.list("labels")?
                .push(json!({"pairs": labels, "includeTemplates": settings.label_include_templates}));
        } else {
            self.add_pairs("commonLabels", labels, "forceCommonLabels", settings)?;
        }
        let annotations = match is_on(others, "commonAnnotationsEnvsubst") {
            true => expanded(&settings.common_annotations),
            false => settings.common_annotations.clone(),
        };
        self.add_pairs("commonAnnotations", annotations, "forceCommonAnnotations", settings)?;

        for patch in &settings.patches {
            self.list("patches")?.push(patch.clone());
        }
        for component in components {
            let listed = self.list("components")?;
            listed.extend((!listed.contains(&component)).then_some(component));
        }
        Ok(())
    }

    /// kustomize reads keys in any case.
    fn field(&mut self, key: &str, empty: Value) -> &mut Value {
        let written = self.0.keys().find(|each| each.eq_ignore_ascii_case(key)).cloned();
        let value = self.0.entry(written.unwrap_or_else(|| key.to_owned())).or_insert(Value::Null);
        if value.is_null() {
            *value = empty;
        }
        value
    }

    fn list(&mut self, key: &str) -> Result<&mut Vec<Value>, String> {
        self.field(key, json!([])).as_array_mut().ok_or_else(|| format!("its `{key}` is not a list"))
    }

    /// Replaces the item of the same name, of which a `*` keeps that field.
    fn set_named(&mut self, key: &str, mut item: Value) -> Result<(), String> {
        let list = self.list(key)?;
        let old = list.iter().position(|each| each["name"] == item["name"]).map(|index| list.remove(index));
        if let Some(fields) = item.as_object_mut() {
            fields.retain(|field, value| {
                if value == "*" && field != "name" {
                    *value = old.as_ref().map_or(Value::Null, |old| old[field].clone());
                }
                !value.is_null()
            });
        }
        list.push(item);
        list.sort_by(|left, right| left["name"].as_str().cmp(&right["name"].as_str()));
        Ok(())
    }

    fn add_pairs(
        &mut self,
        key: &str,
        pairs: BTreeMap<String, String>,
        force: &str,
        settings: &Kustomize,
    ) -> Result<(), String> {
        for (name, value) in pairs {
            let known = self.field(key, json!({})).as_object_mut();
            let known = known.ok_or_else(|| format!("its `{key}` is not a mapping"))?;
            if known.insert(name.clone(), value.into()).is_some() && !is_on(&settings.others, force) {
                return Err(format!(
                    "its `{key}` already has `{}`, which `{force}` would replace",
                    printable(&name)
                ));
            }
        }
        Ok(())
    }
}

/// `[NAME=]IMAGE[:TAG][@DIGEST]`.
fn parse_image(text: &str) -> Result<Value, String> {
    let (old, new) = text.split_once('=').map_or((None, text), |(old, new)| (Some(old), new));
    let (new, digest) = new.split_once('@').map_or((new, None), |(new, digest)| (new, Some(digest)));
    let tagged = new.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (new, tag) = tagged.map_or((new, None), |(new, tag)| (new, Some(tag)));
    if new.is_empty() || old.or(tag).or(digest).is_none() {
        return Err(format!("the image `{}` needs a new name, a tag or a digest", printable(text)));
    }
    Ok(json!({"name": old.unwrap_or(new), "newName": old.map(|_| new), "newTag": tag, "digest": digest}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_replaces_the_kustomizations_own_but_for_its_stars() {
        for (text, expected) in [
            ("a:2", json!({"name": "a", "newTag": "2"})),
            ("a=h:5000/b", json!({"name": "a", "newName": "h:5000/b"})),
            ("a=*:2", json!({"name": "a", "newName": "old", "newTag": "2"})),
            ("a=b:*@sha256:f", json!({"name": "a", "newName": "b", "newTag": "1", "digest": "sha256:f"})),
        ] {
            let images = json!([{"name": "a", "newName": "old", "newTag": "1"}]);
            let mut fields = Fields(Map::from_iter([("images".to_owned(), images)]));
            fields.set_named("images", parse_image(text).unwrap()).unwrap();
            assert_eq!(fields.0["images"], json!([expected]), "{text}");
        }
        assert!(parse_image("h:5000/a").is_err());
    }
}
