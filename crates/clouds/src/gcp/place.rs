//! Where a machine's instance is. The spec is read field by field, so that a fault elsewhere in it hides no instance.

use drover_api::machine::Machine;
use drover_machines::{CLUSTER_LABEL, ProviderError};
use drover_manifest::printable;
use kube::ResourceExt;
use serde_json::Value;

use super::compute::{Compute, Path};
use super::refusal::Refusal;

const DEFAULT_CREDENTIALS: &str = "gcp-cloud-credentials";

/// Of a name, and of a label's key or value.
pub(super) const MOST_CHARACTERS: usize = 63;

pub(super) const NAME_RULE: &str =
    "at most 63 lower-case letters, digits and hyphens, with a letter first and no hyphen last";

/// The instance that a machine has or would have.
pub(super) struct Place {
    pub project: String,
    pub zone: String,
    pub name: String,
    /// The machine's UID.
    pub owner: String,
    /// Whether the machine's `spec.providerID` names this instance.
    pub is_recorded: bool,
}

impl Place {
    /// The provider ID counts for more than the spec, which may have been edited since.
    pub fn of(machine: &Machine, credentials_project: Option<&str>) -> Result<Self, ProviderError> {
        let name = instance_name(machine)?;
        let recorded = recorded_id(machine).and_then(parse_id).filter(|(_, _, named)| *named == name);
        let (project, zone) = match recorded {
            Some((project, zone, _)) => (project, zone),
            None => {
                let zone = spec_of(machine)["zone"].as_str().filter(|zone| is_name(zone));
                let zone = zone.ok_or_else(|| invalid("spec.providerSpec.value.zone names no zone"))?;
                (project(machine, credentials_project)?, zone)
            }
        };
        let owner = machine.uid().ok_or_else(|| invalid("the machine has no UID"))?;
        Ok(Self { project: project.into(), zone: zone.into(), name, owner, is_recorded: recorded.is_some() })
    }

    /// Whether a refusal means that the project or the zone does not exist, for a machine that never had an instance.
    pub async fn is_nowhere(&self, compute: &Compute<'_>, refusal: &Refusal) -> Result<bool, ProviderError> {
        if self.is_recorded {
            return Ok(false);
        }
        if !refusal.denies_location() {
            return Ok(refusal.is_nowhere(&self.project));
        }
        let path = Path::of(&["projects", &self.project, "zones"]);
        let zones = compute.list::<Value>(&path, ("name", &self.zone)).await;
        Ok(zones.map_err(|why| why.passing("listing zones"))?.is_empty())
    }

    pub fn region(&self) -> &str {
        region_of(&self.zone)
    }

    pub fn zonal(&self, rest: &[&str]) -> Path {
        Path::of(&["projects", &self.project, "zones", &self.zone]).join(rest)
    }

    pub fn regional(&self, rest: &[&str]) -> Path {
        Path::of(&["projects", &self.project, "regions", self.region()]).join(rest)
    }

    pub fn instance(&self) -> Path {
        self.zonal(&["instances", &self.name])
    }
}

pub(super) fn provider_id(project: &str, zone: &str, name: &str) -> String {
    format!("gce://{project}/{zone}/{name}")
}

fn parse_id(id: &str) -> Option<(&str, &str, &str)> {
    let (project, rest) = id.strip_prefix("gce://")?.split_once('/')?;
    let (zone, name) = rest.split_once('/')?;
    (is_project(project) && is_name(zone)).then_some((project, zone, name))
}

pub(super) fn recorded_id(machine: &Machine) -> Option<&str> {
    machine.spec.provider_id.as_deref().filter(|id| !id.is_empty())
}

pub(super) fn spec_of(machine: &Machine) -> &Value {
    machine.spec.provider_spec.value.as_ref().unwrap_or(&Value::Null)
}

pub(super) fn credentials_secret(machine: &Machine) -> &str {
    spec_of(machine)["credentialsSecret"]["name"].as_str().unwrap_or(DEFAULT_CREDENTIALS)
}

pub(super) fn named_project(machine: &Machine) -> Option<&str> {
    spec_of(machine)["projectID"].as_str().filter(|project| !project.is_empty())
}

pub(super) fn project<'a>(
    machine: &'a Machine,
    credentials_project: Option<&'a str>,
) -> Result<&'a str, ProviderError> {
    let project = named_project(machine).or(credentials_project).filter(|project| is_project(project));
    let missing = "neither spec.providerSpec.value.projectID nor the credentials name a valid project";
    project.ok_or_else(|| ProviderError::Unavailable(missing.into()))
}

pub(super) fn instance_name(machine: &Machine) -> Result<String, ProviderError> {
    let name = machine.name_any();
    if !is_name(&name) {
        return Err(invalid(format!("`{}` cannot name an instance: use {NAME_RULE}", printable(&name))));
    }
    Ok(name)
}

/// What OpenShift calls the infrastructure's name, with which the installer begins the names of what it makes.
pub(super) fn cluster_name(machine: &Machine) -> Result<&str, ProviderError> {
    let name = machine.labels().get(CLUSTER_LABEL).map(String::as_str).filter(|name| is_name(name));
    name.ok_or_else(|| invalid(format!("the machine needs the label {CLUSTER_LABEL}, with {NAME_RULE}")))
}

pub(super) fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}

/// See [`NAME_RULE`].
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_lowercase()) && is_word(text)
}

/// An ID or a number, which in old projects follows a domain and a colon.
pub(super) fn is_project(text: &str) -> bool {
    match text.split_once(':') {
        Some((domain, id)) => domain.split('.').all(is_word) && is_word(id),
        None => is_word(text),
    }
}

fn is_word(text: &str) -> bool {
    (1..=MOST_CHARACTERS).contains(&text.len())
        && !text.ends_with('-')
        && text.bytes().all(|each| matches!(each, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn invalid(words: impl Into<String>) -> ProviderError {
    ProviderError::Invalid(words.into())
}
