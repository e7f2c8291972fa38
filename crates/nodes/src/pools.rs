//! The built-in pools, and which pool a node belongs to.

use std::collections::BTreeMap;

use drover_api::machine_config::{MachineConfigPool, MachineConfigPoolSpec, ROLE_LABEL};
use drover_kubernetes::node::ROLE_PREFIX;
use drover_kubernetes::selector::Selector;
use drover_manifest::printable;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use crate::pool_status;

/// The pool of the control plane.
pub const MASTER: &str = "master";

/// The pool of every other node that no custom pool picks.
pub const WORKER: &str = "worker";

/// A pool that picks the configs and the nodes of one role.
pub fn for_role(role: &str) -> MachineConfigPool {
    let matching = |key: String, value: &str| {
        Some(LabelSelector { match_labels: Some([(key, value.to_owned())].into()), match_expressions: None })
    };
    let spec = MachineConfigPoolSpec {
        machine_config_selector: matching(ROLE_LABEL.to_owned(), role),
        node_selector: matching(format!("{ROLE_PREFIX}{role}"), ""),
        paused: Some(false),
        ..MachineConfigPoolSpec::default()
    };
    MachineConfigPool::new(role, spec)
}

/// The `master` and `worker` pools, with the labels that other objects pick them by.
pub fn built_in() -> [MachineConfigPool; 2] {
    [MASTER, WORKER].map(|role| {
        let mut pool = for_role(role);
        let mut label = |key: &str| pool.labels_mut().insert(key.to_owned(), String::new());
        label("machineconfiguration.openshift.io/mco-built-in");
        label(&format!("pools.operator.machineconfiguration.openshift.io/{role}"));
        if role == MASTER {
            label("operator.machineconfiguration.openshift.io/required-for-upgrade");
        }
        pool
    })
}

/// An absent or invalid selector picks nothing. Validation reports the second.
pub(crate) fn selector(selector: &Option<LabelSelector>) -> Option<Selector> {
    Selector::new(selector.as_ref()?).ok()
}

/// The rendered config that a pool's nodes are moving to.
pub fn target(pool: &MachineConfigPool) -> Option<&str> {
    pool.spec.configuration.as_ref()?.rendered.name.as_deref().filter(|name| !name.is_empty())
}

/// The rendered config that last reached all of a pool's nodes.
pub fn reached(pool: &MachineConfigPool) -> Option<&str> {
    pool.status.as_ref()?.configuration.as_ref()?.rendered.name.as_deref().filter(|name| !name.is_empty())
}

/// Whether a pool has been rendered from no configs, so that it asks nothing of its nodes.
pub fn is_empty(pool: &MachineConfigPool) -> bool {
    target(pool).is_some()
        && pool.spec.configuration.iter().all(|configuration| configuration.source.is_empty())
}

/// The rendered config that a new node starts with. A target that no node has survived yet, or that one has
/// rolled back from, is not risked.
pub fn config_for_new_nodes(pool: &MachineConfigPool) -> Option<&str> {
    let status = pool.status.as_ref();
    let is_untried =
        status.is_some_and(|status| status.machine_count > 0 && status.updated_machine_count == 0);
    reached(pool).filter(|_| is_untried || pool_status::has_rolled_back(pool)).or(target(pool))
}

/// Where a node belongs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Membership {
    /// No pool picks it.
    None,
    /// In this pool.
    Pool(String),
    /// These custom pools all pick it, so it is in none and keeps the config that it has.
    Contested(Vec<String>),
}

/// The pools' node selectors, checked once.
pub struct Memberships {
    selectors: Vec<(String, Selector)>,
    /// The built-in pools whose selectors nobody has changed.
    unchanged: Vec<String>,
}

impl Memberships {
    /// Reads the selectors of these pools.
    pub fn new<'a>(pools: impl IntoIterator<Item = &'a MachineConfigPool>) -> Self {
        let (mut selectors, mut unchanged) = (Vec::new(), Vec::new());
        for pool in pools {
            let (name, own) = (pool.name_any(), &pool.spec.node_selector);
            if [MASTER, WORKER].contains(&&*name) && *own == for_role(&name).spec.node_selector {
                unchanged.push(name.clone());
            }
            selectors.extend(selector(own).map(|selector| (name, selector)));
        }
        Self { selectors, unchanged }
    }

    /// `master` beats a custom pool, which beats `worker`.
    pub fn of(&self, labels: &BTreeMap<String, String>) -> Membership {
        if labels.get("kubernetes.io/os").is_some_and(|system| system == "windows") {
            return Membership::None;
        }
        let picking = self
            .selectors
            .iter()
            .filter(|(_, selector)| selector.picks(labels))
            .map(|(name, _)| name.as_str());
        let (built_in, custom): (Vec<_>, Vec<_>) = picking.partition(|name| [MASTER, WORKER].contains(name));
        let pool = match (custom.as_slice(), built_in.as_slice()) {
            ([_, _, ..], _) => return Membership::Contested(custom.into_iter().map(str::to_owned).collect()),
            _ if built_in.contains(&MASTER) => Some(MASTER),
            ([name], _) => Some(*name),
            (_, [name, ..]) if !self.is_unchanged(name) => Some(*name),
            _ => self.implied(labels).or(built_in.first().copied()),
        };
        pool.map_or(Membership::None, |name| Membership::Pool(name.to_owned()))
    }

    /// kubeadm gives its nodes neither label that upstream's selectors ask for, and no one selector can say "or".
    fn implied(&self, labels: &BTreeMap<String, String>) -> Option<&'static str> {
        let roles: Vec<_> = labels.keys().filter_map(|key| key.strip_prefix(ROLE_PREFIX)).collect();
        let pool = if roles.contains(&"control-plane") || roles.contains(&MASTER) {
            Some(MASTER)
        } else {
            (roles.is_empty() || roles.contains(&WORKER)).then_some(WORKER)
        };
        pool.filter(|pool| self.is_unchanged(pool))
    }

    fn is_unchanged(&self, pool: &str) -> bool {
        self.unchanged.iter().any(|name| name == pool)
    }
}

/// A `maxUnavailable` that is neither a count nor a percentage.
#[derive(Debug, thiserror::Error)]
#[error("maxUnavailable cannot be `{0}`")]
pub struct InvalidLimit(String);

/// How many of a pool's `size` nodes may be out of service. A percentage rounds down, but never to none.
pub fn max_unavailable(pool: &MachineConfigPool, size: usize) -> Result<usize, InvalidLimit> {
    let limit = match &pool.spec.max_unavailable {
        None => 1,
        Some(IntOrString::Int(count)) => {
            usize::try_from(*count).map_err(|_| InvalidLimit(count.to_string()))?
        }
        Some(IntOrString::String(text)) => {
            let percent = text.strip_suffix('%').and_then(|number| number.parse::<usize>().ok());
            size * percent.ok_or_else(|| InvalidLimit(printable(text)))?.min(100) / 100
        }
    };
    Ok(limit.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn master_beats_a_custom_pool_which_beats_worker_and_two_custom_pools_clash() {
        let pools = ["infra", "gpu", MASTER, WORKER].map(for_role);
        let of = |roles: &[&str]| {
            let labels = roles.iter().map(|role| (format!("{ROLE_PREFIX}{role}"), String::new())).collect();
            Memberships::new(&pools).of(&labels)
        };
        assert_eq!(of(&["other"]), Membership::None);
        assert_eq!(of(&[WORKER]), Membership::Pool(WORKER.into()));
        assert_eq!(of(&[WORKER, "infra"]), Membership::Pool("infra".into()));
        assert_eq!(of(&[WORKER, "infra", MASTER]), Membership::Pool(MASTER.into()));
        assert_eq!(of(&[WORKER, "infra", "gpu"]), Membership::Contested(vec!["infra".into(), "gpu".into()]));
    }

    #[test]
    fn the_default_pools_cover_kubeadms_nodes_unless_someone_has_chosen_otherwise() {
        let picking = |name, role| MachineConfigPool::new(name, for_role(role).spec);
        let [master, worker] = built_in();
        let table: [(&[_], &[(&str, &str)], _); 10] = [
            (&[&master, &worker], &[], Some(WORKER)),
            (&[&master, &worker], &[(WORKER, WORKER)], Some(WORKER)),
            (&[&master, &worker], &[("control-plane", "")], Some(MASTER)),
            (&[&master, &worker], &[("control-plane", "true"), (WORKER, "")], Some(MASTER)),
            (&[&master, &worker], &[("etcd", "")], None),
            (&[&master, &picking(WORKER, "app")], &[], None),
            (&[&picking(MASTER, "etcd"), &worker], &[("control-plane", "")], None),
            (&[&picking(MASTER, "etcd"), &worker], &[("control-plane", ""), (WORKER, "")], Some(WORKER)),
            (&[&master, &picking(WORKER, "control-plane")], &[("control-plane", "")], Some(WORKER)),
            (&[&master, &picking("own", "control-plane")], &[("control-plane", "")], Some("own")),
        ];
        for (pools, roles, expected) in table {
            let labels =
                roles.iter().map(|(role, value)| (format!("{ROLE_PREFIX}{role}"), (*value).to_owned()));
            let expected = expected.map_or(Membership::None, |name| Membership::Pool(name.into()));
            assert_eq!(Memberships::new(pools.iter().copied()).of(&labels.collect()), expected, "{roles:?}");
        }
    }

    #[test]
    fn a_percentage_rounds_down_but_never_to_none() {
        let limit = |value: IntOrString| {
            let mut pool = for_role(WORKER);
            pool.spec.max_unavailable = Some(value);
            max_unavailable(&pool, 19).ok()
        };
        for (text, expected) in
            [("10%", Some(1)), ("1%", Some(1)), ("50%", Some(9)), ("2", None), ("-1%", None)]
        {
            assert_eq!(limit(IntOrString::String(text.into())), expected, "{text}");
        }
        assert_eq!([3, 0, -1].map(IntOrString::Int).map(limit), [Some(3), Some(1), None]);
    }
}
