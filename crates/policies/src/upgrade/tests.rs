use std::collections::BTreeSet;

use super::first::{Action, Installer};
use super::*;
use crate::assignments::RULE;
use crate::placement::Clusters;
use crate::testing::{self, binding, cluster, fleet, minute, object, policy, with};

/// An upgrade of the policies `one` and `two` on four clusters, with an hour for it.
struct World {
    upgrade: ClusterGroupUpgrade,
    clusters: Clusters,
    /// More fields for `one` and `two`.
    policies: [Value; 2],
    /// Each as `CLUSTER:POLICY`.
    compliant: BTreeSet<String>,
    marks: Vec<String>,
}

impl World {
    fn new(more: Value) -> Self {
        let spec = json!({
            "clusters": ["a", "b", "c", "d"],
            "managedPolicies": ["one", "two"],
            "remediationStrategy": {"maxConcurrency": 2, "timeout": 60},
            "actions": {"beforeEnable": {"addClusterLabels": {"+": ""}}, "afterCompletion": {"addClusterLabels": {"=": ""}}},
        });
        Self {
            upgrade: Arc::unwrap_or_clone(object("u", json!({"spec": with(spec, &more)}))),
            clusters: fleet(&["a", "b", "c", "d"]),
            policies: [json!({}), json!({})],
            compliant: BTreeSet::new(),
            marks: Vec::new(),
        }
    }

    fn assignments(&self) -> Assignments {
        let available = self.clusters.iter().filter(|(_, each)| is_available(each));
        let choices =
            [((RULE, testing::key("all")), available.map(|(name, _)| name.clone()).collect())].into();
        let policies = [policy("one", self.policies[0].clone()), policy("two", self.policies[1].clone())];
        let bindings = ["one", "two"].map(|name| binding("all", name, json!({})));
        Assignments::new(self.clusters.clone(), &policies, &[], &bindings, &choices)
    }

    /// Decides once more policies are complied with, and gives what is then enforced.
    fn at(&mut self, minutes: i64, compliant: &str) -> String {
        self.compliant.extend(compliant.split_whitespace().map(str::to_owned));
        let observed = Observed {
            assignments: &self.assignments(),
            complies: &|cluster, own| self.compliant.contains(&format!("{cluster}:{}", own.root.name_any())),
            upgrade: &|key| (key.name == "u").then(|| Arc::new(self.upgrade.clone())),
            now: minute(minutes),
        };
        let Decision { status, marks, is_unmarked, .. } = decide(&self.upgrade, &observed);
        let uid = self.upgrade.uid().filter(|_| is_unmarked);
        let mut upgrade = ClusterGroupUpgrade { status: Some(status), ..self.upgrade.clone() };
        upgrade.annotations_mut().extend(uid.map(|uid| (STARTED.to_owned(), uid)));
        let again = decide(&upgrade, &observed);
        assert_eq!(
            (Some(again.status), again.marks),
            (upgrade.status.clone(), Vec::new()),
            "it is not at rest"
        );
        self.upgrade = upgrade;
        self.marks.extend(
            marks
                .iter()
                .flat_map(|(name, own)| own.add_cluster_labels.keys().map(move |key| format!("{key}{name}"))),
        );
        let latest = |name: &String| Some(format!("{name}:{}", enforced(&self.upgrade, name).pop()?.name));
        Vec::from_iter(active_clusters(&self.upgrade).filter_map(latest)).join(" ")
    }

    fn state(&self) -> String {
        let latest = self.upgrade.status.as_ref().unwrap().conditions.last().unwrap();
        format!("{} {} {}", latest.kind, latest.status, latest.reason)
    }
}

fn with_canary() -> World {
    World::new(json!({"remediationStrategy": {"canaries": ["c"]}}))
}

#[test]
fn the_canary_goes_first_and_then_batches_each_through_the_policies_in_order() {
    let mut world = with_canary();
    assert_eq!(world.at(0, ""), "c:one");
    assert_eq!(world.at(1, "c:two"), "c:one");
    assert_eq!(world.at(2, "c:one"), "a:one b:one");
    assert_eq!(world.at(3, "a:one"), "a:two b:one");
    assert_eq!(enforced(&world.upgrade, "a").len(), 2);
    assert_eq!(world.at(4, "a:two"), "b:one");
    assert_eq!(world.at(5, "b:one b:two"), "d:one");
    assert_eq!(world.at(6, "d:one d:two"), "");
    assert_eq!(
        (world.state().as_str(), world.marks.join(" ").as_str()),
        ("Succeeded True Completed", "+a +b +c +d =c =a =b =d")
    );
    world.compliant.clear();
    assert_eq!(world.at(7, ""), "");
}

#[test]
fn an_upgrade_that_has_run_and_is_restored_waits_to_be_told_to_run_again() {
    let mut world = with_canary();
    world.upgrade.metadata.uid = Some("first".into());
    assert_eq!(world.at(0, ""), "c:one");
    (world.upgrade.metadata.uid, world.upgrade.status) = (Some("second".into()), None);
    assert_eq!((world.at(1, ""), world.state()), (String::new(), "Progressing False NotStarted".into()));
    world.upgrade.annotations_mut().remove(STARTED);
    assert_eq!(world.at(2, ""), "c:one");
    assert_eq!(world.upgrade.annotations()[STARTED], "second");
}

#[test]
fn a_canary_that_runs_out_of_its_share_of_the_time_stops_everything() {
    let mut world = with_canary();
    assert_eq!([0, 19, 20, 21].map(|time| world.at(time, "c:one")), ["c:two", "c:two", "", ""]);
    assert_eq!(world.state(), "Succeeded False TimedOut");
    let outcome =
        json!([{"name": "c", "state": "timedout", "currentPolicy": {"name": "two", "namespace": "ztp"}}]);
    assert_eq!(json!(world.upgrade.status.unwrap().clusters), outcome);
}

#[test]
fn a_canary_that_is_lost_does_not_pass_by_dropping_out_of_its_placements() {
    for is_deleted in [false, true] {
        let mut world = with_canary();
        world.at(0, "");
        world.clusters.insert("c".into(), cluster("c", json!({"status": {"conditions": []}})));
        world.clusters.retain(|name, _| name != "c" || !is_deleted);
        assert_eq!([1, 20].map(|time| world.at(time, "")), ["c:one", ""]);
        assert_eq!(world.state(), "Succeeded False TimedOut");
    }
}

#[test]
fn a_late_batch_is_left_behind_unless_the_upgrade_aborts() {
    let rest = "b:one b:two c:one c:two d:one d:two";
    for (action, second, later, state) in [
        ("", "c:one d:one", "", "Succeeded False TimedOut"),
        ("Continue", "c:one d:one", "a:one a:two", "Succeeded True Completed"),
        ("Abort", "", "a:one a:two", "Succeeded False TimedOut"),
    ] {
        let mut world = World::new(json!({"batchTimeoutAction": action}));
        assert_eq!(world.at(0, ""), "a:one b:one");
        assert_eq!([29, 30].map(|time| world.at(time, "b:one b:two")), ["a:one", second]);
        assert_eq!((world.at(31, &format!("{rest} {later}")).as_str(), world.state().as_str()), ("", state));
    }
    let mut world = World::new(json!({}));
    assert_eq!([0, 500].map(|time| world.at(time, "")), ["a:one b:one", ""]);
}

#[test]
fn a_soak_starts_again_when_compliance_is_lost() {
    let mut world = World::new(json!({"clusters": ["a"]}));
    world.policies[0] = json!({"metadata": {"annotations": {SOAK: "120"}}});
    assert_eq!(world.at(0, "a:one"), "a:one");
    assert_eq!(world.at(1, ""), "a:one");
    world.compliant.clear();
    assert_eq!(world.at(2, ""), "a:one");
    assert_eq!([3, 4, 5].map(|time| world.at(time, "a:one")), ["a:one", "a:one", "a:two"]);
}

#[test]
fn an_upgrade_says_why_it_does_not_start() {
    for (spec, state) in [
        (json!({"clusters": ["a", "absent"]}), "ClustersSelected False ClusterNotFound"),
        (json!({"clusters": []}), "ClustersSelected False ClusterNotFound"),
        (json!({"remediationStrategy": {"canaries": ["absent"]}}), "ClustersSelected False ClusterNotFound"),
        (json!({"managedPolicies": ["absent"]}), "Validated False NotAllManagedPoliciesExist"),
        (json!({"managedPolicies": ["two", "one"]}), "Validated False UnresolvableDenpendency"),
        (json!({"preCaching": true}), "Validated False NotSupported"),
        (json!({"enable": false}), "Progressing False NotEnabled"),
        (json!({"blockingCRs": [{"name": "absent"}]}), "Progressing False MissingBlockingCR"),
        (json!({"blockingCRs": [{"name": "u"}]}), "Progressing False IncompleteBlockingCR"),
    ] {
        let mut world = World::new(spec);
        world.policies[1] = json!({"spec": {"dependencies": [{"apiVersion": "", "kind": "Policy", "name": "one", "compliance": "Compliant"}]}});
        assert_eq!((world.at(0, "").as_str(), world.state().as_str(), world.marks.len()), ("", state, 0));
    }
}

#[test]
fn named_clusters_come_before_selected_ones_and_compliant_ones_are_in_no_batch() {
    let selector =
        json!({"matchExpressions": [{"key": "name", "operator": "In", "values": ["b", "c", "d"]}]});
    let mut world = World::new(
        json!({"clusters": ["d"], "clusterSelector": ["name=a"], "clusterLabelSelectors": [selector]}),
    );
    world.at(0, "b:one b:two");
    assert_eq!(world.upgrade.status.unwrap().remediation_plan, [vec!["d", "a"], vec!["c"]]);
    assert!(world.marks.contains(&"=b".to_owned()) && !world.marks.contains(&"+b".to_owned()));
}

fn installer(uid: &str, status: &str, reason: &str, is_installed: bool) -> Installer {
    let conditions =
        serde_json::from_value(json!([{"type": "Completed", "status": status, "reason": reason}])).unwrap();
    Installer { uid: uid.to_owned(), conditions, is_installed }
}

/// Shows the hub each state of a site's installer in turn, and gives the upgrade that it makes.
fn first_upgrade(world: &mut World, states: &[Installer]) -> Option<ClusterGroupUpgrade> {
    states.iter().find_map(|state| match first::decide(&world.clusters["a"], state, &world.assignments())? {
        Action::Mark(marks) => {
            let marked =
                with(json!(world.clusters["a"].as_ref()), &patch(&world.clusters["a"], &marks).unwrap());
            world.clusters.insert("a".into(), object("a", marked));
            None
        }
        Action::Create(upgrade) => Some(*upgrade),
        Action::Complain(fault) => panic!("{fault}"),
    })
}

#[test]
fn only_a_site_that_this_hub_saw_being_installed_gets_an_upgrade_by_itself() {
    let working = |is_installed| installer("1", "False", "InstallationInProgress", is_installed);
    let done = |uid| installer(uid, "True", "InstallationCompleted", true);
    for (story, states, starts) in [
        ("installed", vec![working(false), done("1")], true),
        ("still installing", vec![working(false), working(true)], false),
        ("adopted", vec![done("1")], false),
        (
            "adopted after a slip",
            vec![installer("1", "False", "InstallationNotStarted", false), done("1")],
            false,
        ),
        ("adopted with an old status", vec![working(true), done("1")], false),
        ("restored", vec![working(false), done("2")], false),
    ] {
        assert_eq!(first_upgrade(&mut World::new(json!({})), &states).is_some(), starts, "{story}");
    }

    let mut world = World::new(json!({}));
    world.policies = ["100", "20"]
        .map(|wave| json!({"metadata": {"annotations": {"ran.openshift.io/ztp-deploy-wave": wave}}}));
    let made = first_upgrade(&mut world, &[working(false), done("1")]).unwrap();
    assert_eq!(made.spec.managed_policies, ["two", "one"]);
    world.upgrade = made.clone();
    assert_eq!(world.at(0, ""), "a:two");
    assert_eq!(
        (world.at(1, "a:one a:two").as_str(), world.marks.join(" ").as_str()),
        ("", "ztp-runninga ztp-donea")
    );

    let restored = with(json!(world.clusters["a"].as_ref()), &json!({"metadata": {"uid": "other"}}));
    world.clusters.insert("a".into(), object("a", restored));
    assert!(first_upgrade(&mut world, &[done("1")]).is_none());
    (world.upgrade, world.compliant) = (made, BTreeSet::new());
    assert_eq!((world.at(2, "").as_str(), world.state().as_str()), ("", "Progressing False NotStarted"));
}
