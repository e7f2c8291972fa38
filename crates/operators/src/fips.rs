//! The gate that keeps a program which would not start off a FIPS cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use drover_api::application::Hold;
pub use drover_bundle::Container;
use drover_image::Access;
use drover_kubernetes::{Cluster, Error, Id, holds};
use drover_manifest::{Diagnostics, Dialect, counted, listed, read_documents};
use drover_plan::{items, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::access;
use crate::controller::Context;
use crate::installer::removal::hold;
use crate::installer::sync::NAMED;
use crate::job::blocking;
use crate::obstacle::{Obstacle, Reason};
use crate::owner::Owner;
use crate::place::{Extent, Place};

/// On an owner, with `true`: scan its images even though nothing shows that the cluster is in FIPS mode.
pub const ANNOTATION: &str = "drover.dev/fips";

/// Reads images. The binary supplies one.
pub trait Scanner: Send + Sync {
    /// A verdict for each of the containers, which all run `image`. It blocks.
    fn judge(&self, image: &str, access: &Access, containers: &[Container]) -> Vec<Verdict>;
}

/// Whether a container's own program starts in FIPS mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It does.
    Starts,
    /// It does not, for this reason.
    WouldNotStart(String),
    /// The image was read, and does not show it.
    CannotTell(String),
    /// The image could not be read.
    Unread(String),
    /// The image is beyond loopback, which may not be dialled.
    Confined(String),
}

pub(crate) type Scan = Vec<(Container, Verdict)>;

/// What a scan found. It is stored with the revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Assurance {
    pub standing: Standing,
    pub message: String,
}

/// The names are the reasons of the condition `FIPSCompatible`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Starts,
    CannotTell,
    WouldNotStart,
}

pub(crate) enum Clearance {
    Granted(Assurance),
    Held(Obstacle, Hold, Assurance),
}

/// `None` if the cluster is not in FIPS mode.
pub(crate) async fn scan(
    context: Arc<Context>,
    owner: Owner,
    objects: Vec<Value>,
) -> Result<Option<Arc<Scan>>, Obstacle> {
    let cluster = &context.cluster;
    if !crate::owner::is_on(owner.annotation(ANNOTATION)) && !is_fips(cluster).await? {
        return Ok(None);
    }
    let mut access = access::of(cluster, context.settings.is_confined).await?;
    for (namespace, name) in pull_secrets(&objects) {
        access.pull_secrets.splice(..0, access::pull_secret(cluster, &namespace, &name).await?);
    }
    let mut images = BTreeMap::<_, Vec<_>>::new();
    for container in drover_bundle::containers(&objects) {
        images.entry(container.image.clone()).or_default().push(container);
    }
    let mut scan = Scan::new();
    for (image, containers) in images {
        let (scanner, access) = (context.settings.scanner.clone(), access.clone());
        let judge = move || Ok((scanner.judge(&image, &access, &containers), containers));
        let (verdicts, containers) = blocking(judge).await?;
        scan.extend(containers.into_iter().zip(verdicts));
    }
    Ok(Some(Arc::new(scan)))
}

/// For how long a scan stands while its revision waits. Another pulls every image again.
pub(crate) fn lifetime(scan: Option<&Scan>) -> Duration {
    let is_whole =
        scan.is_some_and(|scan| !scan.iter().any(|(_, verdict)| matches!(verdict, Verdict::Unread(_))));
    Duration::from_secs(if is_whole { 3600 } else { 60 })
}

async fn is_fips(cluster: &Cluster) -> Result<bool, Error> {
    let installed =
        Place::core("ConfigMap", "kube-system", "cluster-config-v1").read(cluster, Extent::Whole).await?;
    if installed.is_some_and(|map| asks_for_fips(text(&map["data"]["install-config"]))) {
        return Ok(true);
    }
    let configs = Place::all("machineconfiguration.openshift.io/v1", "MachineConfig", "machineconfigs");
    Ok(configs
        .list(cluster, Extent::Whole, "")
        .await?
        .iter()
        .flatten()
        .any(|config| config["spec"]["fips"] == true))
}

fn asks_for_fips(install_config: &str) -> bool {
    let (bytes, mut faults) = (install_config.as_bytes(), Diagnostics::default());
    let documents = read_documents("install-config", bytes, Dialect::Kubectl, &mut faults);
    documents.iter().any(|config| config.value()["fips"] == true)
}

/// Those that pods and service accounts name, each with its namespace.
fn pull_secrets(objects: &[Value]) -> BTreeSet<(String, String)> {
    let mut found = BTreeSet::new();
    for object in objects {
        for pod in ["", "/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"] {
            let named = object.pointer(pod).map_or(&[][..], |spec| items(&spec["imagePullSecrets"]));
            let namespace = text(&object["metadata"]["namespace"]);
            found.extend(named.iter().map(|each| (namespace.to_owned(), text(&each["name"]).to_owned())));
        }
    }
    found
}

/// An image that could not be read is held too, or a registry's bad minute would let anything in.
pub(crate) fn decide(owner: &Owner, revision: &str, scan: &Scan) -> Clearance {
    let mut findings: Vec<_> =
        scan.iter().filter_map(|(container, verdict)| Finding::of(container, verdict)).collect();
    findings
        .sort_by_key(|each| std::cmp::Reverse((each.holds == Some(Reason::Blocked), each.holds.is_some())));
    let Some(gravest) = findings.first() else {
        let message =
            format!("the programs of {} would start in FIPS mode", counted(scan.len(), "container"));
        return Clearance::Granted(Assurance { standing: Standing::Starts, message });
    };
    let standing =
        if gravest.holds == Some(Reason::Blocked) { Standing::WouldNotStart } else { Standing::CannotTell };
    let assurance = Assurance { standing, message: listed(findings.iter().map(|each| &each.message), NAMED) };
    let held = findings.iter().filter(|each| each.holds.is_some());
    let names: Vec<_> =
        held.clone().map(|each| format!("{} {} {:?}", each.id, each.container, each.holds)).collect();
    let digest = holds::digest(names.iter().map(String::as_str).chain([owner.uid.as_str(), revision]));
    let is_approved = owner.approves(&digest);
    match gravest.holds.zip(hold(digest, held.map(|each| (each.id.clone(), each.message.clone())))) {
        Some((reason, hold)) if !is_approved => {
            let message = format!(
                "{}; to go on all the same, run `drover approve {}`",
                assurance.message,
                owner.title()
            );
            Clearance::Held(Obstacle { reason, ..Obstacle::retrying(message) }, hold, assurance)
        }
        _ => Clearance::Granted(assurance),
    }
}

struct Finding {
    id: Id,
    container: String,
    message: String,
    holds: Option<Reason>,
}

impl Finding {
    fn of(container: &Container, verdict: &Verdict) -> Option<Self> {
        let (holds, what, cause) = match verdict {
            Verdict::Starts => return None,
            Verdict::WouldNotStart(cause) => (Some(Reason::Blocked), "would not start in FIPS mode", cause),
            Verdict::CannotTell(cause) => (None, "may or may not start in FIPS mode", cause),
            Verdict::Unread(cause) => (Some(Reason::Retrying), "cannot be scanned for FIPS mode", cause),
            Verdict::Confined(cause) => (Some(Reason::Confined), "cannot be scanned for FIPS mode", cause),
        };
        let Container { kind, namespace, workload, name, image, .. } = container;
        let id = Id::new("", kind, namespace, workload);
        let message = format!("container {name} of {id} {what} (image {image}): {cause}");
        Some(Self { id, container: format!("{name} {image}"), message, holds })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::owner;

    fn scan(verdicts: &[Verdict]) -> Scan {
        let spec = json!({"containers": [{"name": "proxy", "image": "r.example/p:1"}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec});
        verdicts
            .iter()
            .map(|verdict| (drover_bundle::containers(std::slice::from_ref(&pod)).remove(0), verdict.clone()))
            .collect()
    }

    fn outcome(owner: &Owner, revision: &str, verdicts: &[Verdict]) -> (Standing, Option<Reason>) {
        match decide(owner, revision, &scan(verdicts)) {
            Clearance::Granted(assurance) => (assurance.standing, None),
            Clearance::Held(obstacle, _, assurance) => (assurance.standing, Some(obstacle.reason)),
        }
    }

    #[test]
    fn what_would_not_start_or_was_not_read_is_held_and_cannot_tell_is_never_a_pass() {
        let [bad, unclear, unread] =
            [Verdict::WouldNotStart, Verdict::CannotTell, Verdict::Unread].map(|make| make("x".into()));
        for (verdicts, expected) in [
            (vec![Verdict::Starts], (Standing::Starts, None)),
            (vec![Verdict::Starts, unclear.clone()], (Standing::CannotTell, None)),
            (vec![unclear.clone(), unread.clone()], (Standing::CannotTell, Some(Reason::Retrying))),
            (vec![unclear, unread, bad], (Standing::WouldNotStart, Some(Reason::Blocked))),
        ] {
            assert_eq!(outcome(&owner(), "a", &verdicts), expected);
        }
    }

    #[test]
    fn an_approval_covers_one_revision_with_one_verdict_and_does_not_make_it_a_pass() {
        let (mut owner, unread) = (owner(), [Verdict::Unread("x".into())]);
        let Clearance::Held(_, hold, _) = decide(&owner, "a", &scan(&unread)) else { unreachable!() };
        owner.annotations.insert(holds::APPROVAL.into(), hold.digest);
        assert_eq!(outcome(&owner, "a", &unread), (Standing::CannotTell, None));
        assert_eq!(outcome(&owner, "b", &unread).1, Some(Reason::Retrying));
        assert_eq!(outcome(&owner, "a", &[Verdict::WouldNotStart("x".into())]).1, Some(Reason::Blocked));
    }

    #[test]
    fn only_the_top_of_an_install_config_turns_fips_on() {
        let configs =
            ["apiVersion: v1\nfips: true\n", r#"{"fips": true}"#, "fips: false", "a:\n  fips: true", "", "{"];
        assert_eq!(configs.map(asks_for_fips), [true, true, false, false, false, false]);
    }
}
