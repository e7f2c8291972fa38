//! The old side from a cluster, and the new side as that cluster would store it. It takes only `get` and `list`.

mod application;
mod reader;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use drover_kubernetes::{Cluster, Id, holds, tracking};
use drover_nodes::consequences::built_in_pool;
use drover_plan::predict::{self, Defaults};
use drover_plan::{Consequence, Effect, Object, Store, labels, text};
use serde_json::{Value, json};

use self::application::Owner;
use self::reader::{Reader, Served};
use super::sync::{Sides, reset_note};
use super::{Arguments, source, subsystems};

type KindName = (String, String);

pub const NO_APPLICATION: &str =
    "Deletions are unknown: only the Application knows what has left the source. Name it with --app.";

pub async fn sides(arguments: &Arguments, store: &Store) -> anyhow::Result<Sides> {
    let repository = &arguments.repository;
    let (objects, _) = source::render(repository, &repository.renderer()?, &repository.paths, store)?;
    let cluster = arguments.target.open().await?;
    sides_of(objects, &cluster, arguments.app.as_deref(), arguments.namespace.as_deref(), store).await
}

pub async fn sides_of(
    objects: Vec<Object>,
    cluster: &Cluster,
    app: Option<&str>,
    namespace: Option<&str>,
    store: &Store,
) -> anyhow::Result<Sides> {
    let mut reader = Reader::new(cluster.client()).await?;
    let mut sides = Sides {
        against: "the live cluster".to_owned(),
        is_live: true,
        planned: objects.len(),
        ..Sides::default()
    };
    let owner = match app {
        Some(name) => Owner::read(cluster, name, &mut sides).await?,
        None => {
            sides.notes.push(NO_APPLICATION.to_owned());
            Owner::nobody(namespace)
        }
    };

    let mut kinds = BTreeMap::<KindName, Vec<Object>>::new();
    for object in objects {
        kinds.entry((object.id().group.to_string(), object.id().kind.to_string())).or_default().push(object);
    }
    for kind in owner.kinds() {
        kinds.entry(kind).or_default();
    }
    let needs = subsystems::NEEDS
        .iter()
        .filter(|needs| kinds.keys().any(|(group, _)| needs.groups.contains(&group.as_str())));
    let context: BTreeSet<KindName> = needs
        .flat_map(|needs| needs.kinds)
        .map(|(group, kind)| ((*group).to_owned(), (*kind).to_owned()))
        .collect();
    for kind in &context {
        kinds.entry(kind.clone()).or_default();
    }

    let defined: Vec<_> = kinds
        .iter()
        .filter(|((_, kind), _)| kind == "CustomResourceDefinition")
        .flat_map(|(_, crds)| crds)
        .map(Object::value)
        .collect();
    let mut forbidden = Vec::new();
    for (kind, objects) in kinds {
        let version = objects.first().map(|first| text(&first.value()["apiVersion"]).to_owned());
        let Some(served) = reader.find(&kind, version.as_deref()).await? else {
            let is_defined = defined
                .iter()
                .any(|crd| crd["spec"]["group"] == kind.0 && crd["spec"]["names"]["kind"] == kind.1);
            sides.notes.extend(version.filter(|_| !is_defined).map(|_| {
                format!("The cluster does not serve the kind {}, so a sync could not create these.", kind.1)
            }));
            objects.into_iter().for_each(|object| sides.new.insert(object));
            continue;
        };
        let defaults = if objects.is_empty() { Defaults::default() } else { reader.defaults(&served).await };
        let (mut desired, mut digests) = (HashMap::new(), HashMap::new());
        for object in objects {
            let digest = owner.keeps_live_edits.then(|| drover_gitops::digest(object.value())).flatten();
            let object = placed(object, &served, &owner.namespace, store);
            digests.extend(digest.map(|digest| (object.id().clone(), digest)));
            desired.insert(object.id().clone(), object);
        }
        let is_context = context.contains(&kind);
        let pass = Pass { sides: &mut sides, store, owner: &owner, defaults, desired, digests, is_context };
        if !pass.run(&reader, &served, &kind).await? {
            forbidden.push(kind.1.clone());
            sides.unlisted.insert(kind);
        }
    }
    if !forbidden.is_empty() {
        sides.notes.push(format!(
            "These kinds may not be listed in full, so the plan may miss what depends on them: {}.",
            forbidden.join(", ")
        ));
    }
    Ok(sides)
}

/// The object in the namespace that a sync would put it in.
fn placed(object: Object, served: &Served, default: &str, store: &Store) -> Object {
    let id = object.id();
    if served.is_namespaced != id.namespace.is_empty() {
        return object;
    }
    let (mut value, namespace) = (object.value(), if served.is_namespaced { default } else { "" });
    if let Some(metadata) = value["metadata"].as_object_mut() {
        metadata.remove("namespace");
        metadata.extend(served.is_namespaced.then(|| ("namespace".to_owned(), namespace.into())));
    }
    store.pack(Id { namespace: namespace.into(), ..id.clone() }, object.source(), &value)
}

/// Adds the objects of one kind to both sides.
struct Pass<'a> {
    sides: &'a mut Sides,
    store: &'a Store,
    owner: &'a Owner,
    defaults: Defaults,
    /// Those of the source that have not been met yet.
    desired: HashMap<Id, Object>,
    /// An object that has its digest here already is not applied again.
    digests: HashMap<Id, String>,
    /// Whether a subsystem needs the objects that nobody plans, too.
    is_context: bool,
}

impl Pass<'_> {
    /// Says whether all that was needed could be read.
    async fn run(mut self, reader: &Reader, served: &Served, kind: &KindName) -> anyhow::Result<bool> {
        let known = self.owner.known(kind);
        let wanted: BTreeSet<_> = self.desired.keys().chain(known).cloned().collect();
        let searches = self.owner.searches(kind);
        let needs_all = self.is_context || searches;
        let reading = reader.read(served, &wanted, needs_all, &mut |live| self.meet(live)).await?;

        let mut is_at_risk = searches && !reading.is_whole;
        self.sides.deletions_known &= !is_at_risk;
        for id in &reading.forbidden {
            let stub = || json!({"kind": &*id.kind, "metadata": {"name": &*id.name}});
            match self.desired.remove(id) {
                Some(object) => {
                    is_at_risk |= !id.group.is_empty();
                    self.sides.unknown.insert(id.clone(), "it may not be read".to_owned());
                    self.sides.old.insert(object.clone());
                    self.sides.new.insert(object);
                }
                None => {
                    is_at_risk = true;
                    self.sides.old.insert(self.store.pack(id.clone(), None, &stub()));
                }
            }
        }
        self.desired.into_values().for_each(|object| self.sides.new.insert(object));
        if let Some(loss) = holds::loss(&Id::new(&kind.0, &kind.1, "", "")).filter(|_| is_at_risk) {
            let summary = format!("not all of these may be read, and with each one {loss} can be lost");
            self.sides.consequences.push(Consequence::new(Effect::MayDestroy, "kind", &kind.1, summary));
        }
        Ok(reading.forbidden.is_empty() && (reading.is_whole || !needs_all))
    }

    fn meet(&mut self, mut live: Value) {
        let (id, annotations) = (Id::of(&live), labels(&live["metadata"]["annotations"]));
        let desired = self.desired.remove(&id);
        let has_left = desired.is_none()
            && self.owner.has(&id, &annotations)
            && live["metadata"]["deletionTimestamp"].is_null();
        if desired.is_none() && !has_left && !self.is_context {
            return;
        }
        let reset = built_in_pool(&id).filter(|_| has_left);
        self.sides.notes.extend(reset.as_ref().map(|_| reset_note(&id)));
        let wanted = desired.as_ref().map(Object::value).or(reset.map(|pool| json!(pool)));
        let is_applied = wanted.is_some();
        let is_left_alone =
            self.digests.get(&id).is_some_and(|digest| annotations.get(tracking::DIGEST) == Some(digest))
                && desired
                    .as_ref()
                    .and_then(Object::source)
                    .zip(annotations.get(tracking::SOURCE))
                    .is_some_and(|(new, old)| new.ends_with(old));
        let after = wanted
            .filter(|_| !is_left_alone)
            .map(|wanted| self.applied(&id, &live, wanted))
            .filter(|after| *after != live);

        live["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
        let source = desired
            .as_ref()
            .and_then(Object::source)
            .or(annotations.get(tracking::SOURCE).map(String::as_str));
        let old = self.store.pack(id.clone(), source, &live);
        if is_applied || !has_left {
            self.sides
                .new
                .insert(after.map_or_else(|| old.clone(), |after| self.store.pack(id, source, &after)));
        }
        self.sides.old.insert(old);
    }

    /// An ignored difference starts no write. Unless it is also respected, another difference takes it along.
    fn applied(&self, id: &Id, live: &Value, wanted: Value) -> Value {
        if self.owner.ignored.cover(id) {
            let mut lenient = wanted.clone();
            self.owner.ignored.overlay(id, live, &mut lenient);
            let after = predict::applied(live, lenient, &self.defaults);
            if after == *live || self.owner.respects_ignored {
                return after;
            }
        }
        predict::applied(live, wanted, &self.defaults)
    }
}
