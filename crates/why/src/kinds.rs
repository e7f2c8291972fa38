//! The kinds that are followed. No other is ever read, and Secrets are not among them.

use serde_json::Value;

use crate::json::text;
use crate::readings::{
    Reading, Scene, applications, classic, machines, nodes, operators, policies, sites, workloads,
};

type Reader = fn(&Scene<'_>, &Value) -> Reading;

pub(crate) struct Kind {
    pub group: &'static str,
    /// No two kinds here share a name.
    pub name: &'static str,
    /// The plural, and then the short names.
    spellings: &'static [&'static str],
    pub is_namespaced: bool,
    /// `None` for a kind that is only evidence.
    pub read: Option<Reader>,
}

type Spellings = &'static [&'static str];

const fn local(group: &'static str, name: &'static str, spellings: Spellings, read: Reader) -> Kind {
    Kind { group, name, spellings, is_namespaced: true, read: Some(read) }
}

const fn global(group: &'static str, name: &'static str, spellings: Spellings, read: Reader) -> Kind {
    Kind { group, name, spellings, is_namespaced: false, read: Some(read) }
}

const fn evidence(group: &'static str, name: &'static str, spellings: Spellings) -> Kind {
    Kind { group, name, spellings, is_namespaced: true, read: None }
}

const CONFIG: &str = "config.openshift.io";
const CLASSIC: &str = "operators.coreos.com";
const OLM: &str = "olm.operatorframework.io";
const CLUSTERS: &str = "cluster.open-cluster-management.io";
const INSTALLS: &str = "extensions.hive.openshift.io";
const MACHINES: &str = "machine.openshift.io";

/// From the most general to the most particular, which is the order that symptoms are listed in.
pub(crate) static ALL: [Kind; 36] = [
    global(CONFIG, "ClusterVersion", &["clusterversions"], operators::version),
    global(CONFIG, "ClusterOperator", &["clusteroperators", "co"], operators::operator),
    local("argoproj.io", "Application", &["applications", "app", "apps"], applications::application),
    local("ran.openshift.io", "ClusterGroupUpgrade", &["clustergroupupgrades", "cgu"], policies::upgrade),
    local("policy.open-cluster-management.io", "Policy", &["policies", "plc"], policies::policy),
    local(CLUSTERS, "Placement", &["placements"], policies::placement),
    local("siteconfig.open-cluster-management.io", "ClusterInstance", &["clusterinstances"], sites::instance),
    global(CLUSTERS, "ManagedCluster", &["managedclusters", "mcl", "mcls"], sites::managed_cluster),
    local("hive.openshift.io", "ClusterDeployment", &["clusterdeployments", "cd"], sites::deployment),
    local(INSTALLS, "AgentClusterInstall", &["agentclusterinstalls", "aci"], sites::installation),
    local(INSTALLS, "ImageClusterInstall", &["imageclusterinstalls", "ici"], sites::installation),
    local("agent-install.openshift.io", "Agent", &["agents"], sites::agent),
    local("agent-install.openshift.io", "InfraEnv", &["infraenvs"], sites::boot_image),
    global(
        "machineconfiguration.openshift.io",
        "MachineConfigPool",
        &["machineconfigpools", "mcp"],
        nodes::pool,
    ),
    local(MACHINES, "MachineHealthCheck", &["machinehealthchecks", "mhc", "mhcs"], machines::health_check),
    local(MACHINES, "MachineSet", &["machinesets"], machines::set),
    local(MACHINES, "Machine", &["machines"], machines::machine),
    local("drover.dev", "OrphanedInstance", &["orphanedinstances", "orphan"], machines::orphan),
    local("metal3.io", "BareMetalHost", &["baremetalhosts", "bmh", "bmhost"], sites::host),
    global("", "Node", &["nodes", "no"], nodes::node),
    global(OLM, "ClusterExtension", &["clusterextensions"], operators::extension),
    global("core.rukpak.io", "BundleDeployment", &["bundledeployments", "bd", "bds"], operators::extension),
    global(OLM, "ClusterCatalog", &["clustercatalogs"], operators::catalog),
    local(CLASSIC, "Subscription", &["subscriptions", "sub", "subs"], classic::subscription),
    local(CLASSIC, "InstallPlan", &["installplans", "ip"], classic::plan),
    local(CLASSIC, "ClusterServiceVersion", &["clusterserviceversions", "csv", "csvs"], classic::version),
    local(CLASSIC, "CatalogSource", &["catalogsources", "catsrc"], classic::catalog),
    local("apps", "Deployment", &["deployments", "deploy"], workloads::workload),
    local("apps", "StatefulSet", &["statefulsets", "sts"], workloads::workload),
    local("apps", "DaemonSet", &["daemonsets", "ds"], workloads::workload),
    local("apps", "ReplicaSet", &["replicasets", "rs"], workloads::workload),
    local("batch", "Job", &["jobs"], workloads::workload),
    local("", "Pod", &["pods", "po"], workloads::pod),
    local("", "PersistentVolumeClaim", &["persistentvolumeclaims", "pvc"], workloads::claim),
    evidence("policy", "PodDisruptionBudget", &["poddisruptionbudgets", "pdb"]),
    evidence("", "Event", &["events", "ev"]),
];

impl Kind {
    pub fn plural(&self) -> &'static str {
        self.spellings[0]
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|kind| kind.name == name)
    }

    /// `group` may have a version after it.
    pub fn find(group: &str, name: &str) -> Option<&'static Self> {
        let group = group.split('/').next().filter(|group| *group != "v1").unwrap_or_default();
        Self::named(name).filter(|kind| kind.group == group)
    }

    pub fn of(object: &Value) -> Option<&'static Self> {
        Self::find(text(&object["apiVersion"]), text(&object["kind"]))
    }

    /// As kubectl takes it: in any case, singular, plural or short, and with or without its group.
    pub fn spelled(word: &str) -> Option<&'static Self> {
        let word = word.to_lowercase();
        let (word, group) = word.split_once('.').unwrap_or((&word, ""));
        let is_it = |kind: &&Self| kind.name.eq_ignore_ascii_case(word) || kind.spellings.contains(&word);
        ALL.iter().find(is_it).filter(|kind| kind.group.starts_with(group) || group.ends_with(kind.group))
    }

    /// Its place in [`ALL`].
    pub fn rank(name: &str) -> Option<usize> {
        ALL.iter().position(|kind| kind.name == name)
    }
}
