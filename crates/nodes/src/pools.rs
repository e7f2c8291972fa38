//! The built-in pools, and which pool a node belongs to.

use std::collections::BTreeMap;

use drover_api::machine_config::{MachineConfigPool, MachineConfigPoolSpec, ROLE_LABEL};
use drover_kubernetes::node::ROLE_PREFIX;
use drover_kubernetes::selector::Selector;
use drover_manifest::printable;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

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

/// The rendered config that a new node starts with. A target that no node has survived yet is not risked.
pub fn config_for_new_nodes(pool: &MachineConfigPool) -> Option<&str> {
    let status = pool.status.as_ref();
    let is_untried =
        status.is_some_and(|status| status.machine_count > 0 && status.updated_machine_count == 0);
    reached(pool).filter(|_| is_untried).or(target(pool))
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
pub struct Memberships(Vec<(String, Selector)>);

impl Memberships {
    /// Reads the selectors of these pools.
    pub fn new<'a>(pools: impl IntoIterator<Item = &'a MachineConfigPool>) -> Self {
        Self(
            pools
                .into_iter()
                .filter_map(|pool| Some((pool.name_any(), selector(&pool.spec.node_selector)?)))
                .collect(),
        )
    }

    /// `master` beats a custom pool, which beats `worker`.
    pub fn of(&self, labels: &BTreeMap<String, String>) -> Membership {
        if labels.get("kubernetes.io/os").is_some_and(|system| system == "windows") {
            return Membership::None;
        }
        let picking =
            self.0.iter().filter(|(_, selector)| selector.picks(labels)).map(|(name, _)| name.as_str());
        let (built_in, custom): (Vec<_>, Vec<_>) = picking.partition(|name| [MASTER, WORKER].contains(name));
        match (custom.as_slice(), built_in.as_slice()) {
            ([_, _, ..], _) => Membership::Contested(custom.into_iter().map(str::to_owned).collect()),
            _ if built_in.contains(&MASTER) => Membership::Pool(MASTER.to_owned()),
            ([name], _) | (_, [name, ..]) => Membership::Pool((*name).to_owned()),
            _ => Membership::None,
        }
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
        assert_eq!(of(&[]), Membership::None);
        assert_eq!(of(&[WORKER]), Membership::Pool(WORKER.into()));
        assert_eq!(of(&[WORKER, "infra"]), Membership::Pool("infra".into()));
        assert_eq!(of(&[WORKER, "infra", MASTER]), Membership::Pool(MASTER.into()));
        assert_eq!(of(&[WORKER, "infra", "gpu"]), Membership::Contested(vec!["infra".into(), "gpu".into()]));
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
