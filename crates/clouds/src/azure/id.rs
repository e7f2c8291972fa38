//! The IDs of Azure's resources.

use std::fmt;

/// No name of a group or of a resource is longer.
const LONGEST_NAME: usize = 90;

/// A type of resource, with the version of the API that is spoken to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub noun: &'static str,
    pub namespace: &'static str,
    pub collection: &'static str,
    pub version: &'static str,
}

pub const VM: Kind = compute("VM", "virtualMachines", "2024-03-01");
pub const AVAILABILITY_SET: Kind = compute("availability set", "availabilitySets", "2024-03-01");
pub const DISK: Kind = compute("disk", "disks", "2023-10-02");
pub const SKU: Kind = compute("VM size", "skus", "2021-07-01");
pub const NIC: Kind = network("network interface", "networkInterfaces");
pub const ADDRESS: Kind = network("public address", "publicIPAddresses");
pub const VNET: Kind = network("virtual network", "virtualNetworks");
pub const BALANCER: Kind = network("load balancer", "loadBalancers");
pub const SECURITY_GROUP: Kind = network("security group", "networkSecurityGroups");
pub const APPLICATION_GROUP: Kind = network("application security group", "applicationSecurityGroups");
pub const IDENTITY: Kind = Kind {
    noun: "managed identity",
    namespace: "Microsoft.ManagedIdentity",
    collection: "userAssignedIdentities",
    version: "2023-01-31",
};

const fn compute(noun: &'static str, collection: &'static str, version: &'static str) -> Kind {
    Kind { noun, namespace: "Microsoft.Compute", collection, version }
}

const fn network(noun: &'static str, collection: &'static str) -> Kind {
    Kind { noun, namespace: "Microsoft.Network", collection, version: "2024-03-01" }
}

/// A resource group.
#[derive(Clone, Debug)]
pub struct Group {
    pub subscription: String,
    pub name: String,
}

/// A resource, which may not exist. It is displayed as in `the disk a_OSDisk`.
#[derive(Clone, Debug)]
pub struct Id {
    pub group: Group,
    pub kind: Kind,
    pub name: String,
}

impl Group {
    pub fn id(&self, kind: Kind, name: &str) -> Id {
        Id { group: self.clone(), kind, name: name.to_owned() }
    }

    /// The path of all its resources of a kind, in segments.
    pub fn collection(&self, kind: Kind) -> Vec<&str> {
        let Kind { namespace, collection, .. } = kind;
        let Self { subscription, name } = self;
        vec!["subscriptions", subscription, "resourceGroups", name, "providers", namespace, collection]
    }
}

impl Id {
    /// `None` unless the path is that of a resource of this kind.
    pub fn parse(path: &str, kind: Kind) -> Option<Self> {
        let ["", _, subscription, _, group, _, _, _, name] = path.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let id = Group { subscription: subscription.to_owned(), name: group.to_owned() }.id(kind, name);
        (id.is(path) && id.segments().into_iter().all(is_name)).then_some(id)
    }

    pub fn of_provider_id(provider_id: &str) -> Option<Self> {
        Self::parse(provider_id.strip_prefix("azure://")?, VM)
    }

    pub fn provider_id(&self) -> String {
        format!("azure://{}", self.canonical_path())
    }

    /// The subscription and the group are in lower case, as Azure's cloud provider writes them on a node.
    pub fn canonical_path(&self) -> String {
        let Group { subscription, name } = &self.group;
        let group = Group { subscription: subscription.to_lowercase(), name: name.to_lowercase() };
        group.id(self.kind, &self.name).path()
    }

    pub fn segments(&self) -> Vec<&str> {
        [self.group.collection(self.kind), vec![&self.name]].concat()
    }

    pub fn path(&self) -> String {
        format!("/{}", self.segments().join("/"))
    }

    /// Azure keeps the case of no part of a path.
    pub fn is(&self, path: &str) -> bool {
        self.path().to_lowercase() == path.to_lowercase()
    }

    /// Whether a path is its own, or that of one of its parts.
    pub fn covers(&self, path: &str) -> bool {
        format!("{path}/").to_lowercase().starts_with(&format!("{}/", self.path().to_lowercase()))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {}", self.kind.noun, drover_manifest::printable(&self.name))
    }
}

/// Whether a text could name a group or a resource. One that could is a single segment of a path, and not `..`.
pub fn is_name(text: &str) -> bool {
    (1..=LONGEST_NAME).contains(&text.chars().count())
        && text.chars().all(|each| each.is_alphanumeric() || "-_.()".contains(each))
        && !text.ends_with('.')
}

/// The narrower rule for what a machine makes.
pub fn is_plain_name(text: &str, longest: usize) -> bool {
    let is_edge = |each: char| each.is_ascii_alphanumeric();
    text.len() <= longest
        && text.chars().all(|each| is_edge(each) || "-_.".contains(each))
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
}
