//! BundleDeployments: their sources, their provisioners and their status.

use std::sync::Arc;

use drover_api::operator::{BundleDeployment, BundleSource, ConfigMapSource, GitRef, NAMESPACE};
use drover_bundle::{Files, Format, Source, Target};
use drover_kubernetes::Key;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::conditions::{Conditions, INSTALLED};
use crate::controller::{Context, Installing};
use crate::installer::Wish;
use crate::installer::ledger::Ledger;
use crate::installer::offer::Request;
use crate::installer::report::{Progress, Report};
use crate::obstacle::{Obstacle, Reason, Stage};
use crate::owner::{Owner, digest};

const UNPACKED: &str = "Unpacked";
const VALID: &str = "HasValidBundle";

pub(crate) fn format_of(provisioner: &str) -> Option<Format> {
    match provisioner {
        "core-rukpak-io-plain" => Some(Format::Plain),
        "core-rukpak-io-registry" => Some(Format::Registry),
        "core-rukpak-io-helm" => Some(Format::Helm),
        _ => None,
    }
}

impl Installing for BundleDeployment {
    type Notes = ();

    fn is_ours(&self) -> bool {
        format_of(&self.spec.provisioner_class_name).is_some()
    }

    fn owner(&self) -> Owner {
        let spec = &self.spec;
        let asked = json!([spec.source, spec.config, spec.provisioner_class_name, spec.install_namespace]);
        let switch = spec.preflight.as_ref().and_then(|preflight| preflight.crd_upgrade_safety.as_ref());
        Owner {
            checks_crds: !switch.is_some_and(|switch| switch.disabled),
            ..Owner::new(self, &spec.install_namespace, &asked)
        }
    }

    fn wish(&self, context: &Context, _: &Ledger) -> (Wish, ()) {
        let find = |name: &str| {
            let key = Key { namespace: NAMESPACE.to_owned(), name: name.to_owned() };
            let missing = || Obstacle::retrying(format!("there is no ConfigMap {key}")).at(Stage::Source);
            context.config_maps.get(&key).ok_or_else(missing)
        };
        (Some(request(self, find)), ())
    }

    fn conditions(&mut self, now: Timestamp) -> Conditions<'_> {
        Conditions {
            all: &mut self.status.get_or_insert_default().conditions,
            generation: self.metadata.generation,
            now,
        }
    }

    fn report(&mut self, report: &Report, (): (), now: Timestamp) {
        let asked = self.owner().asked;
        let (status, generation) = (self.status.get_or_insert_default(), self.metadata.generation);
        let mut conditions = Conditions { all: &mut status.conditions, generation, now };
        let obstacle = match &report.progress {
            Progress::Stopped(obstacle) | Progress::CutOff(obstacle) | Progress::Held(obstacle, ..) => {
                Some(obstacle)
            }
            _ => None,
        };
        match (obstacle, &report.progress) {
            (Some(Obstacle { stage: Stage::Source, message, .. }), _) => {
                conditions.set(UNPACKED, Some(false), "UnpackFailed", message)
            }
            (_, Progress::Unknown | Progress::Working(_)) if conditions.current(UNPACKED).is_some() => {}
            (_, Progress::Unknown | Progress::Working(_)) => {
                conditions.set(UNPACKED, Some(false), "Unpacking", "it is being fetched")
            }
            _ => {
                conditions.set(UNPACKED, Some(true), "UnpackSuccessful", "it is unpacked");
                match obstacle.filter(|obstacle| obstacle.stage == Stage::Content) {
                    Some(obstacle) => {
                        conditions.set(VALID, Some(false), "BundleLoadFailed", &obstacle.message)
                    }
                    None => conditions.set(VALID, Some(true), "UnpackSuccessful", "it is rendered"),
                }
            }
        }
        match (&report.installed, obstacle) {
            (Some(revision), _) => {
                conditions.set(
                    INSTALLED,
                    Some(true),
                    "InstallationSucceeded",
                    &format!("{} is installed", revision.title()),
                );
            }
            (None, Some(obstacle)) => {
                conditions.set(INSTALLED, Some(false), "InstallFailed", &obstacle.message)
            }
            (None, None) => {
                conditions.set(INSTALLED, None, "InstallationStatusUnknown", "no bundle is installed")
            }
        }
        conditions.report(report, &mut status.hold);
        if let Some(revision) = report.installed.as_ref().filter(|revision| revision.asked == asked) {
            status.resolved_source = Some(pinned(self.spec.source.clone(), &revision.resolved));
        }
        status.observed_generation = generation;
    }
}

fn pinned(mut source: BundleSource, resolved: &str) -> BundleSource {
    source.image.iter_mut().for_each(|image| image.reference = resolved.to_owned());
    let commit = GitRef { commit: Some(resolved.to_owned()), ..GitRef::default() };
    source.git.iter_mut().for_each(|git| git.reference = commit.clone());
    source
}

fn request(
    deployment: &BundleDeployment,
    find: impl Fn(&str) -> Result<Arc<ConfigMap>, Obstacle>,
) -> Result<Request, Obstacle> {
    let (spec, written) = (&deployment.spec, &deployment.spec.source);
    let provisioner = &spec.provisioner_class_name;
    let format = format_of(provisioner)
        .ok_or_else(|| Obstacle::blocked(format!("drover has no provisioner {provisioner}")))?;
    let (source, identity, is_fixed) = match (&written.image, &written.git, &written.http) {
        (Some(image), ..) => {
            (Source::Image(image.reference.clone()), json!(image.reference), image.reference.contains('@'))
        }
        (_, Some(git), _) => {
            let GitRef { branch, tag, commit } = git.reference.clone();
            let (is_fixed, revision) = (commit.is_some(), commit.or(tag).or(branch).unwrap_or_default());
            let identity = json!([git.repository, revision, git.directory]);
            (
                Source::Git {
                    repository: git.repository.clone(),
                    revision,
                    directory: git.directory.clone(),
                },
                identity,
                is_fixed,
            )
        }
        (.., Some(http)) => (Source::Http { url: http.url.clone() }, json!(http.url), false),
        _ => {
            let maps: Vec<_> = written
                .config_maps
                .iter()
                .map(|each| find(&each.config_map.name))
                .collect::<Result<_, _>>()?;
            let contents: Vec<_> = maps.iter().map(|map| (&map.data, &map.binary_data)).collect();
            (Source::Files(files(&written.config_maps, &maps)?), json!([written.config_maps, contents]), true)
        }
    };
    let values = match &spec.config["values"] {
        Value::String(values) if format == Format::Helm => values.clone(),
        other if other.is_null() || format != Format::Helm => String::new(),
        _ => {
            let obstacle = Obstacle::blocked("config.values must be a string of YAML; write `values: |`");
            return Err(Obstacle { reason: Reason::InvalidConfiguration, ..obstacle.at(Stage::Content) });
        }
    };
    let auth = written.git.as_ref().map(|git| &git.auth).or(written.http.as_ref().map(|http| &http.auth));
    Ok(Request {
        digest: digest(&json!([identity, provisioner, spec.install_namespace, values])),
        is_fixed,
        source,
        format: Some(format),
        target: Target {
            name: deployment.name_any(),
            namespace: spec.install_namespace.clone(),
            values,
            ..Target::default()
        },
        package: String::new(),
        bundle: None,
        image: written.image.clone(),
        auth: auth.cloned().flatten(),
    })
}

fn files(sources: &[ConfigMapSource], maps: &[Arc<ConfigMap>]) -> Result<Files, Obstacle> {
    let mut files = Files::new();
    for (source, map) in sources.iter().zip(maps) {
        let texts = map.data.iter().flatten().map(|(key, text)| (key, text.as_bytes()));
        for (key, bytes) in
            texts.chain(map.binary_data.iter().flatten().map(|(key, bytes)| (key, &bytes.0[..])))
        {
            let parts: Vec<_> = source
                .path
                .split('/')
                .filter(|part| !["", "."].contains(part))
                .chain([key.as_str()])
                .collect();
            let refused =
                |why| Obstacle::blocked(format!("the file {} {why}", parts.join("/"))).at(Stage::Content);
            if parts.contains(&"..") {
                return Err(refused("would be outside the bundle"));
            }
            if files.insert(parts.join("/"), bytes.to_vec()).is_some() {
                return Err(refused("is in two ConfigMaps"));
            }
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requested(source: Value, config: Value) -> Result<Request, Obstacle> {
        let spec = json!({"installNamespace": "a", "provisionerClassName": "core-rukpak-io-helm", "source": source, "config": config});
        let map = |_: &str| Ok(Arc::new(serde_json::from_value(json!({"data": {"a.yaml": "x"}})).unwrap()));
        request(&BundleDeployment::new("a", serde_json::from_value(spec).unwrap()), map)
    }

    fn maps(paths: &[&str]) -> Value {
        json!({"type": "configMaps", "configMaps": Vec::from_iter(paths.iter().map(|path| json!({"configMap": {"name": "m"}, "path": path})))})
    }

    #[test]
    fn config_maps_become_files_inside_the_bundle() {
        let Source::Files(files) = requested(maps(&["", "./manifests/"]), Value::Null).ok().unwrap().source
        else {
            unreachable!()
        };
        assert_eq!(Vec::from_iter(files.keys()), ["a.yaml", "manifests/a.yaml"]);
        for (source, config, complaint) in [
            (maps(&["a/../.."]), Value::Null, "outside the bundle"),
            (maps(&["a", "a/"]), Value::Null, "a/a.yaml is in two"),
            (maps(&["a"]), json!({"values": {"a": 1}}), "must be a string"),
        ] {
            assert!(requested(source, config).err().unwrap().message.contains(complaint), "{complaint}");
        }
    }

    #[test]
    fn new_credentials_are_not_a_new_revision_and_new_values_are() {
        let git = |secret: &str| json!({"type": "git", "git": {"repository": "r", "ref": {"tag": "v1"}, "auth": {"secret": {"name": secret}}}});
        let [first, renewed, changed] = [("a", ""), ("b", ""), ("a", "x: 1")]
            .map(|(secret, values)| requested(git(secret), json!({"values": values})).ok().unwrap().digest);
        assert!(first == renewed && first != changed);
    }
}
