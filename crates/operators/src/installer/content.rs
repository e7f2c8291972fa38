//! A rendered bundle, with the place of each object, in the order in which they are applied.

use std::collections::{HashMap, HashSet};

use drover_bundle::Serving;
use drover_kubernetes::Id;
use drover_plan::text;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::obstacle::Obstacle;
use crate::place::Place;

/// What others rely on comes first. Kinds that are not here go between the two lists.
const FIRST: [&str; 15] = [
    "Namespace",
    "CustomResourceDefinition",
    "PriorityClass",
    "NetworkPolicy",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "ClusterRole",
    "Role",
    "ClusterRoleBinding",
    "RoleBinding",
    "Service",
];

/// These send requests to pods that cannot be running yet.
const LAST: [&str; 3] = ["APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// What an object that was saved from a cluster carries, and a new one may not.
const SERVERS_OWN: [&str; 6] =
    ["resourceVersion", "uid", "managedFields", "creationTimestamp", "generation", "ownerReferences"];

/// A revision's objects. This is a stored format.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Content {
    pub parts: Vec<Part>,
    /// The webhooks' certificates. Their keys are only in their own Secrets.
    pub certificates: Vec<Serving>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub place: Place,
    pub object: Value,
}

/// How a kind is served.
#[derive(Clone)]
pub(crate) struct Served {
    pub plural: String,
    pub is_namespaced: bool,
}

/// By API version and kind.
pub(crate) type Kinds = HashMap<(String, String), Served>;

impl Content {
    /// `kinds` are the cluster's. Those that the bundle defines need not be among them.
    pub fn new(
        objects: Vec<Value>,
        certificates: Vec<Serving>,
        namespace: &str,
        kinds: &Kinds,
    ) -> Result<Self, Obstacle> {
        let defined: HashMap<_, _> = objects.iter().filter_map(definition).collect();
        let (mut parts, mut seen) = (Vec::new(), HashSet::new());
        for mut object in objects {
            let (id, api_version) = (Id::of(&object), text(&object["apiVersion"]).to_owned());
            let own = defined.get(&(id.group.to_string(), id.kind.to_string()));
            let served = own.or(kinds.get(&(api_version.clone(), id.kind.to_string()))).ok_or_else(|| {
                Obstacle::retrying(format!(
                    "the bundle has {id}, but the cluster has no such kind in {api_version}"
                ))
            })?;
            let namespace = match (served.is_namespaced, &*id.namespace) {
                (false, _) => "",
                (true, "") => namespace,
                (true, own) => own,
            };
            let place = Place::all(&api_version, &id.kind, &served.plural).at(namespace, &id.name);
            if id.name.is_empty()
                || [&place.name, &place.namespace].iter().any(|part| [".", ".."].contains(&part.as_str()))
            {
                return Err(Obstacle::blocked(format!("the bundle has a {} with no usable name", id.kind)));
            }
            if !seen.insert(place.id()) {
                return Err(Obstacle::blocked(format!("the bundle has {place} twice")));
            }
            tidy(&mut object, &place);
            parts.push(Part { place, object });
        }
        parts.sort_by_key(|part| rank(&part.place));
        Ok(Self { parts, certificates })
    }

    /// Every object that it puts in the cluster.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.certificates.iter().map(secret_of).chain(self.parts.iter().map(|part| part.place.clone()))
    }

    /// Whether the CRD of this object's kind is among these.
    pub fn defines(&self, place: &Place) -> bool {
        let name = format!("{}.{}", place.plural, place.group_version().0);
        self.parts.iter().any(|part| part.place.is_crd() && part.place.name == name)
    }
}

pub(crate) fn secret_of(certificate: &Serving) -> Place {
    Place::core("Secret", &certificate.namespace, &certificate.secret)
}

fn definition(object: &Value) -> Option<((String, String), Served)> {
    let spec = &object["spec"];
    let [group, kind, plural] = [&spec["group"], &spec["names"]["kind"], &spec["names"]["plural"]]
        .map(|value| text(value).to_owned());
    (Id::of(object).is("apiextensions.k8s.io", "CustomResourceDefinition"))
        .then(|| ((group, kind), Served { plural, is_namespaced: spec["scope"] == "Namespaced" }))
}

fn tidy(object: &mut Value, place: &Place) {
    let Some(fields) = object.as_object_mut() else { return };
    fields.remove("status");
    // Kubernetes fills these rules in, and would be fought for them.
    if place.kind == "ClusterRole" && fields.get("aggregationRule").is_some_and(Value::is_object) {
        fields.remove("rules");
    }
    if let Some(metadata) = fields.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| key != "namespace" && !SERVERS_OWN.contains(&key.as_str()));
        if !place.namespace.is_empty() {
            metadata.insert("namespace".to_owned(), json!(place.namespace));
        }
    }
}

fn rank(place: &Place) -> usize {
    let among = |kinds: &[&str]| kinds.iter().position(|kind| *kind == place.kind);
    among(&FIRST).or(among(&LAST).map(|at| FIRST.len() + 1 + at)).unwrap_or(FIRST.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(api_version: &str, kind: &str, metadata: Value) -> Value {
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    }

    fn content(objects: Vec<Value>) -> Result<Content, Obstacle> {
        let kinds =
            [("v1", "ConfigMap", true), ("apiextensions.k8s.io/v1", "CustomResourceDefinition", false)];
        let kinds = kinds.map(|(version, kind, is_namespaced)| {
            (
                (version.to_owned(), kind.to_owned()),
                Served { plural: kind.to_lowercase() + "s", is_namespaced },
            )
        });
        Content::new(objects, Vec::new(), "home", &kinds.into())
    }

    #[test]
    fn objects_get_their_scope_and_order_and_lose_any_owner_reference() {
        let metadata = json!({"name": "ws.x.dev", "namespace": "stray", "ownerReferences": [{"uid": "1"}]});
        let mut crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", metadata);
        crd["spec"] =
            json!({"group": "x.dev", "scope": "Namespaced", "names": {"kind": "W", "plural": "ws"}});
        let map = object("v1", "ConfigMap", json!({"name": "a", "namespace": "away"}));
        let content = content(vec![object("x.dev/v1", "W", json!({"name": "a"})), map, crd]).unwrap();
        let places: Vec<_> = content.places().map(|place| place.to_string()).collect();
        assert_eq!(places, ["CustomResourceDefinition ws.x.dev", "ConfigMap away/a", "W home/a"]);
        assert_eq!(content.parts[0].object["metadata"], json!({"name": "ws.x.dev"}));
        assert!(content.defines(&content.parts[2].place) && !content.defines(&content.parts[1].place));
    }

    #[test]
    fn a_repeated_object_an_unusable_name_and_an_unknown_kind_are_refused() {
        let map = |metadata| object("v1", "ConfigMap", metadata);
        for (objects, complaint) in [
            (vec![map(json!({"name": "a"})), map(json!({"name": "a", "namespace": "home"}))], "home/a twice"),
            (vec![map(json!({"name": ".."}))], "no usable name"),
            (vec![map(json!(7))], "no usable name"),
            (vec![object("x.dev/v1", "W", json!({"name": "a"}))], "no such kind in x.dev/v1"),
        ] {
            assert!(content(objects).unwrap_err().message.contains(complaint), "{complaint}");
        }
    }
}
