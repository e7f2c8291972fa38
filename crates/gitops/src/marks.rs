//! What an object's annotations ask of a sync.

use drover_kubernetes::tracking;

const WAVE: &str = "argocd.argoproj.io/sync-wave";
const HOOK: &str = "argocd.argoproj.io/hook";
const HOOK_DELETION: &str = "argocd.argoproj.io/hook-delete-policy";
const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";
const HELM_WAVE: &str = "helm.sh/hook-weight";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_HOOK_DELETION: &str = "helm.sh/hook-delete-policy";
const HELM_POLICY: &str = "helm.sh/resource-policy";

/// The API group whose changes reboot nodes.
pub const NODE_CONFIGURATION: &str = "machineconfiguration.openshift.io";

/// On a hook: which try of which sync made it.
pub const RUN: &str = "drover.dev/run";

/// The parts of a sync, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    PreSync,
    Sync,
    PostSync,
    SyncFail,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub wave: i64,
    pub hook: Option<Box<Hook>>,
    /// Its sync options, separated by commas.
    options: Box<str>,
    pub ignores_extraneous: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hook {
    /// Empty for one that is never run.
    pub stages: Vec<Stage>,
    pub is_deleted_before: bool,
    pub is_deleted_on_success: bool,
    pub is_deleted_on_failure: bool,
}

impl Marks {
    /// Adds to `warnings` what its author would not expect to be passed over.
    pub fn of<'a>(annotation: impl Fn(&str) -> Option<&'a str>, warnings: &mut Vec<String>) -> Self {
        let words = |key| annotation(key).into_iter().flat_map(|list| list.split(',')).map(str::trim);
        let wave = annotation(WAVE).or(annotation(HELM_WAVE)).map_or(0, |text| {
            text.trim().parse::<i32>().map(i64::from).unwrap_or_else(|_| {
                warnings.push("its wave is not a whole number, so it is in wave 0".into());
                0
            })
        });
        let named: Vec<_> = match annotation(HOOK) {
            Some(_) => words(HOOK).collect(),
            None => words(HELM_HOOK).filter(|word| *word != "crd-install").collect(),
        };
        let hook = (!named.is_empty()).then(|| {
            let mut stages: Vec<_> = named.iter().filter_map(|word| stage(word, warnings)).collect();
            stages.sort();
            stages.dedup();
            let policies: Vec<_> = words(HOOK_DELETION).chain(words(HELM_HOOK_DELETION)).collect();
            let has = |names: [&str; 2]| names.iter().any(|name| policies.contains(name));
            Box::new(Hook {
                stages,
                is_deleted_before: policies.is_empty() || has(["BeforeHookCreation", "before-hook-creation"]),
                is_deleted_on_success: has(["HookSucceeded", "hook-succeeded"]),
                is_deleted_on_failure: has(["HookFailed", "hook-failed"]),
            })
        });
        let kept = (annotation(HELM_POLICY) == Some("keep")).then_some("Delete=false");
        let options =
            kept.into_iter().chain(annotation(tracking::SYNC_OPTIONS)).collect::<Vec<_>>().join(",");
        let ignores_extraneous = words(COMPARE_OPTIONS).any(|word| word == "IgnoreExtraneous");
        Self { wave, hook, options: options.into(), ignores_extraneous }
    }

    /// An object's own option wins over its Application's.
    pub fn option<'a>(&'a self, of_application: &'a [String], key: &str) -> Option<&'a str> {
        tracking::option(of_application.iter().map(String::as_str).chain([&*self.options]), key)
    }

    pub fn is_on(&self, of_application: &[String], key: &str) -> bool {
        self.option(of_application, key) == Some("true")
    }
}

fn stage(word: &str, warnings: &mut Vec<String>) -> Option<Stage> {
    match word {
        "PreSync" | "pre-install" | "pre-upgrade" => Some(Stage::PreSync),
        "Sync" => Some(Stage::Sync),
        "PostSync" | "post-install" | "post-upgrade" => Some(Stage::PostSync),
        "SyncFail" => Some(Stage::SyncFail),
        "Skip" | "test" | "test-success" | "test-failure" | "pre-rollback" | "post-rollback" => None,
        other => {
            warnings.push(format!("drover runs no `{}` hook", drover_manifest::printable(other)));
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> (Marks, Vec<String>) {
        let mut warnings = Vec::new();
        (Marks::of(|key| pairs.iter().find(|pair| pair.0 == key).map(|pair| pair.1), &mut warnings), warnings)
    }

    #[test]
    fn helms_hooks_count_only_where_argo_cds_are_absent() {
        let helm =
            [(HELM_HOOK, "pre-install, pre-upgrade"), (HELM_WAVE, "-5"), (HELM_HOOK_DELETION, "hook-failed")];
        let (marks, _) = read(&helm);
        let expected = Hook { stages: vec![Stage::PreSync], is_deleted_on_failure: true, ..Hook::default() };
        assert_eq!((marks.wave, marks.hook), (-5, Some(Box::new(expected))));
        assert_eq!(read(&[helm[0], (HOOK, "PostSync")]).0.hook.unwrap().stages, [Stage::PostSync]);
        assert_eq!(read(&[(HELM_HOOK, "crd-install")]).0.hook, None);
    }

    #[test]
    fn a_hook_that_is_not_run_is_never_applied_as_a_plain_object() {
        let (marks, warnings) = read(&[(HOOK, "PostDelete"), (WAVE, "first")]);
        assert_eq!((marks.hook.unwrap().stages, warnings.len()), (vec![], 2));
    }

    #[test]
    fn an_objects_option_wins_over_its_applications() {
        let (marks, _) = read(&[(tracking::SYNC_OPTIONS, "Validate=false, Replace=false")]);
        let application = ["Replace=true".to_owned(), "PruneLast=true".to_owned()];
        assert!(!marks.is_on(&application, "Replace") && marks.is_on(&application, "PruneLast"));
    }
}
