//! Where a machine's resources are, what they are called, and which of them are its own.

use drover_api::machine::Machine;
use drover_machines::{CLUSTER_LABEL, ProviderError};
use drover_manifest::printable;
use kube::ResourceExt;
use serde_json::Value;

use super::arm::Arm;
use super::id::{self, Group, Id, is_plain_name};
use super::login::{self, Identity, Logins};
use super::monitors::Monitors;
use super::resource::{Resource, items};
use super::spec::{Spec, USUAL_CREDENTIALS, given};
use super::validation::{LONGEST_DISK_NAME, validate};
use crate::context::MACHINE_MARK;
use crate::{Context, Secret};

const LONGEST_VM_NAME: usize = 64;
const LONGEST_WINDOWS_NAME: usize = 15;

/// It is also a label in DNS.
const LONGEST_ADDRESS_NAME: usize = 63;

pub const NIC_SUFFIX: &str = "-nic";

/// A machine in its resource group. It reads only single fields of the spec, so that a machine is still found
/// and deleted when the rest has gone wrong.
pub struct Target<'a> {
    pub arm: Arm<'a>,
    pub machine: &'a Machine,
    pub secret: Secret,
    pub group: Group,
    /// Whether the machine has both the name and the ID of a VM, as one that was restored or taken over does.
    pub has_claim: bool,
}

impl<'a> Target<'a> {
    pub async fn open(
        context: &'a Context,
        logins: &'a Logins,
        monitors: &'a Monitors,
        machine: &'a Machine,
    ) -> Result<Self, ProviderError> {
        if let Some(fault) = foreign_secret(machine) {
            return Err(ProviderError::Unavailable(fault));
        }
        let secret = context.secret(machine, credentials_name(machine)).await?;
        // The recorded ID comes first: after an edit of the spec, the VM is still where it was made.
        let recorded = machine.spec.provider_id.as_deref().and_then(Id::of_provider_id);
        let recorded = recorded.filter(|vm| vm.name.eq_ignore_ascii_case(&machine.name_any()));
        let has_claim = recorded.is_some();
        let group = match recorded {
            Some(vm) => vm.group,
            None => {
                let name = text(machine, "/resourceGroup").or(secret.optional("azure_resourcegroup"));
                let name = name.ok_or_else(|| {
                    secret.fault("has no azure_resourcegroup, and the spec no resourceGroup")
                })?;
                Group { subscription: login::guid(&secret, "azure_subscription_id")?, name: name.to_owned() }
            }
        };
        let arm = Arm { context, logins, monitors, identity: Identity::read(&secret)? };
        Ok(Self { arm, machine, secret, group, has_claim })
    }

    /// Whether anything could have been made under these names.
    pub fn is_nameable(&self) -> bool {
        id::is_name(&self.group.name) && is_plain_name(&self.machine.name_any(), LONGEST_VM_NAME)
    }

    /// The region. It is a name, so it may go into a filter.
    pub fn location(&self) -> Result<&str, ProviderError> {
        match text(self.machine, "/location") {
            Some(name) if id::is_name(name) => Ok(name),
            Some(name) => Err(ProviderError::Invalid(format!("`{}` is no name in Azure", printable(name)))),
            None => {
                let name = self.secret.optional("azure_region").filter(|name| id::is_name(name));
                name.ok_or_else(|| self.secret.fault("has no azure_region, and the spec no location"))
            }
        }
    }

    pub fn vm(&self) -> Id {
        self.group.id(id::VM, &self.machine.name_any())
    }

    pub fn nic(&self) -> Id {
        self.group.id(id::NIC, &(self.machine.name_any() + NIC_SUFFIX))
    }

    /// `None` unless the spec asks for one.
    pub fn address(&self) -> Option<Id> {
        let name = address_name(self.machine).filter(|_| field(self.machine, "/publicIP") == true)?;
        Some(self.group.id(id::ADDRESS, &name))
    }

    pub fn os_disk(&self) -> Id {
        self.disk("OSDisk")
    }

    pub fn disk(&self, suffix: &str) -> Id {
        self.group.id(id::DISK, &format!("{}_{suffix}", self.machine.name_any()))
    }

    /// Those that the spec wants deleted with the machine.
    pub fn disposable_data_disks(&self) -> Vec<Id> {
        let disks = items(field(self.machine, "/dataDisks")).iter();
        let suffixes = disks
            .filter(|disk| disk["deletionPolicy"] == "Delete")
            .filter_map(|disk| disk["nameSuffix"].as_str());
        suffixes
            .map(|suffix| self.disk(suffix))
            .filter(|id| is_plain_name(&id.name, LONGEST_DISK_NAME))
            .collect()
    }

    pub fn has_marked(&self, resource: &Resource) -> bool {
        resource.tag(MACHINE_MARK).is_some_and(|uid| self.machine.metadata.uid.as_deref() == Some(uid))
    }

    /// For a resource under one of the machine's names. A claim does not cover what serves another VM.
    pub fn owns(&self, resource: &Resource) -> bool {
        let is_own = |holder: &str| self.vm().covers(holder) || self.nic().covers(holder);
        let is_free = self.vm().is(&resource.id) || resource.holder().is_none_or(is_own);
        self.has_marked(resource) || (self.has_claim && is_free)
    }

    /// The resource, if it exists and is the machine's.
    pub async fn own(&self, id: &Id) -> Result<Option<Resource>, ProviderError> {
        Ok(self.arm.get(id).await?.filter(|resource| self.owns(resource)))
    }

    /// The resource, or `None` if its name is free. Someone else's is an error, which passes once that is deleted.
    pub async fn own_or_free(&self, id: &Id) -> Result<Option<Resource>, ProviderError> {
        match self.arm.get(id).await? {
            Some(resource) if !self.owns(&resource) => Err(taken(id)),
            found => Ok(found),
        }
    }
}

pub fn taken(id: &Id) -> ProviderError {
    ProviderError::Unavailable(format!("{id} exists, and was not made for this machine"))
}

/// The spec of a machine that can be created, whose faults may also lie in its name or its labels.
pub fn valid_spec(machine: &Machine) -> Result<Spec, ProviderError> {
    crate::spec::require_valid(machine, validate)?;
    let (spec, name): (Spec, _) = (crate::spec::of(machine)?, machine.name_any());
    let longest = if spec.is_windows() { LONGEST_WINDOWS_NAME } else { LONGEST_VM_NAME };
    let mut suffixes = spec.data_disks.iter().map(|disk| &disk.name_suffix);
    let fault = if !is_plain_name(&name, longest) {
        format!("`{}` is no name for this VM, which may have {longest} characters", printable(&name))
    } else if let Some(suffix) = suffixes.find(|suffix| name.len() + 1 + suffix.len() > LONGEST_DISK_NAME) {
        format!("the disk's name {name}_{suffix} is over {LONGEST_DISK_NAME} characters")
    } else if (spec.public_ip || spec.vnet.is_empty()) && cluster_name(machine).is_none() {
        format!("the label {CLUSTER_LABEL} is needed to name the public address or the default vnet")
    } else if spec.public_ip && address_name(machine).is_none() {
        format!("the public address's name, CLUSTER-MACHINE, is over {LONGEST_ADDRESS_NAME} characters")
    } else if let Some(fault) = foreign_secret(machine) {
        fault
    } else {
        return Ok(spec);
    };
    Err(ProviderError::Invalid(fault))
}

/// What upstream takes from the Infrastructure object.
pub fn cluster_name(machine: &Machine) -> Option<&str> {
    machine.labels().get(CLUSTER_LABEL).map(String::as_str).filter(|name| is_plain_name(name, 63))
}

pub fn credentials_name(machine: &Machine) -> &str {
    text(machine, "/credentialsSecret/name").unwrap_or(USUAL_CREDENTIALS)
}

/// The text at a JSON pointer into the providerSpec.
pub fn text<'a>(machine: &'a Machine, pointer: &str) -> Option<&'a str> {
    field(machine, pointer).as_str().and_then(given)
}

fn field<'a>(machine: &'a Machine, pointer: &str) -> &'a Value {
    let spec = machine.spec.provider_spec.value.as_ref();
    spec.and_then(|spec| spec.pointer(pointer)).unwrap_or(&Value::Null)
}

fn address_name(machine: &Machine) -> Option<String> {
    let name = format!("{}-{}", cluster_name(machine)?, machine.name_any());
    is_plain_name(&name, LONGEST_ADDRESS_NAME).then_some(name)
}

/// A Secret of the same name in the machine's namespace might be for another subscription.
fn foreign_secret(machine: &Machine) -> Option<String> {
    let named = text(machine, "/credentialsSecret/namespace")?;
    (machine.metadata.namespace.as_deref() != Some(named)).then(|| {
        format!("credentialsSecret.namespace is {}, but it must be the machine's own", printable(named))
    })
}
