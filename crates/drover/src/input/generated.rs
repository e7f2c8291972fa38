//! Adds the MachineConfigs that an input's KubeletConfigs and the like stand for.

use drover_api::machine_config::{MachineConfigPool, ROLE_LABEL};
use drover_manifest::Severity;
use drover_nodes::generated::{self, Outcome};
use drover_nodes::pools;
use kube::ResourceExt;

use super::Input;

impl Input {
    /// Generates the configs of every pool, or only those with the role `name`.
    pub fn generate(&mut self, name: &str, only_that_role: bool) {
        let pools = self.labelled_pools(name);
        let Outcome { configs, stale, verdicts } =
            generated::decide(&self.sources, &Vec::from_iter(&pools), &Vec::from_iter(&self.configs));
        for (source, verdict) in self.sources.iter().zip(verdicts) {
            let mut objects = self.objects.iter();
            let Some(object) = objects.find(|each| {
                (each.manifest.kind(), each.manifest.name()) == (source.kind(), Some(source.name()))
            }) else {
                continue;
            };
            let findings = verdict.findings.into_iter().chain(verdict.on_containerd);
            for mut finding in findings.filter(|finding| !object.reported.contains(finding)) {
                // Its pool may be defined elsewhere.
                if verdict.picks_no_pool {
                    finding.severity = Severity::Warning;
                }
                self.diagnostics.push(object.manifest.diagnose(finding));
            }
        }
        // An input with no source may be a cluster's MachineConfigs, saved as they are.
        self.configs.retain(|config| self.sources.is_empty() || !stale.contains(&config.name_any()));
        for (config, _) in configs {
            self.configs.retain(|other| other.metadata.name != config.metadata.name);
            let is_wanted =
                !only_that_role || config.labels().get(ROLE_LABEL).is_some_and(|role| role == name);
            self.configs.extend(is_wanted.then_some(config));
        }
    }

    /// The input's pools, the built-in ones, and `name`, which gets the customary label if it is neither.
    fn labelled_pools(&self, name: &str) -> Vec<MachineConfigPool> {
        let mut all = Vec::from(pools::built_in());
        for declared in &self.pools {
            match all.iter_mut().find(|pool| pool.metadata.name == declared.metadata.name) {
                Some(built_in) => built_in.labels_mut().extend(declared.labels().clone()),
                None => all.push(declared.clone()),
            }
        }
        if !all.iter().any(|pool| pool.name_any() == name) {
            let mut pool = pools::for_role(name);
            pool.labels_mut()
                .insert(format!("pools.operator.machineconfiguration.openshift.io/{name}"), String::new());
            all.push(pool);
        }
        all
    }
}
