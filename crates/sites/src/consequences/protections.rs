//! What protects the hosts on one side of a change, by the controller's own rules.

use std::cell::OnceCell;
use std::collections::HashMap;

use drover_kubernetes::{Id, Key};
use drover_plan::{State, text};

use super::hosts::Host;
use super::{DEPLOYMENT, INFRA_ENV};
use crate::host::protection::{Protection, Ties};

pub(super) struct Protections<'a> {
    state: &'a State,
    /// Each namespace's ClusterDeployments, with whether they are installed. Most changes never need them.
    deployments: OnceCell<HashMap<String, Vec<(Key, bool)>>>,
}

impl<'a> Protections<'a> {
    pub fn on(state: &'a State) -> Self {
        Self { state, deployments: OnceCell::new() }
    }

    /// All but a pause, which only puts off what would happen.
    pub fn of(&self, host: &Host) -> Vec<Protection> {
        let infra_env = Ties::infra_env(&host.cluster, &host.labels)
            .and_then(|key| self.state.get(&Id::new(INFRA_ENV.0, INFRA_ENV.1, &key.namespace, &key.name)));
        let named = infra_env.map(|infra_env| {
            let cluster = &infra_env.value()["spec"]["clusterRef"];
            Key { namespace: text(&cluster["namespace"]).to_owned(), name: text(&cluster["name"]).to_owned() }
        });
        let ties = Ties::new(&host.cluster, &host.labels, named);
        let near = ties.namespaces().into_iter().filter_map(|namespace| self.deployments().get(namespace));
        let membership = ties.membership(near.flatten().cloned());
        let mut all = Protection::all(&host.annotations, host.is_external(), &membership);
        all.retain(|protection| *protection != Protection::Paused);
        all
    }

    fn deployments(&self) -> &HashMap<String, Vec<(Key, bool)>> {
        self.deployments.get_or_init(|| {
            let mut found = HashMap::<_, Vec<_>>::new();
            for object in self.state.of_kind(DEPLOYMENT) {
                let key =
                    Key { namespace: object.id().namespace.to_string(), name: object.id().name.to_string() };
                found
                    .entry(key.namespace.clone())
                    .or_default()
                    .push((key, object.value()["spec"]["installed"] == true));
            }
            found
        })
    }
}
