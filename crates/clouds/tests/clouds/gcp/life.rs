//! Creations and deletions that are slow, fail, or meet what is someone else's.

use std::time::Duration;

use drover_machines::ProviderError;
use drover_test_clouds::gcp::{REGION, ZONE, error};
use drover_test_clouds::server::Response;
use drover_test_clouds::{Forecast, TestCloud};
use serde_json::json;

use super::{Lab, assert_error, labelled};
use crate::suite;

const ROLE: &str = "cluster-api-machine-role";

/// Until it is called again with `false`, no operation ends.
fn hold(lab: &Lab, is_held: bool) {
    let lag = if is_held { Duration::MAX } else { Duration::ZERO };
    lab.cloud.weather().set(Forecast { lag, ..Forecast::default() });
}

fn fail_inserts(lab: &Lab, status: u16, code: &str) {
    lab.cloud.engine().insert_failure = Some((status, code.into(), "In its own words.".into()));
}

#[tokio::test]
async fn an_insert_that_fails_later_is_reported_after_a_restart_and_tried_until_it_works() {
    let lab = Lab::new();
    let machine = lab.machine(1, json!({}));
    let create = async || suite::provider(&lab.cloud).create(&machine).await.unwrap_err();
    fail_inserts(&lab, 503, "ZONE_RESOURCE_POOL_EXHAUSTED");
    assert_error(&create().await, "Pending", "creating the instance lab-worker-1");
    assert_error(&create().await, "Unavailable", "ZONE_RESOURCE_POOL_EXHAUSTED: In its own words.");
    assert_error(&create().await, "Unavailable", "ZONE_RESOURCE_POOL_EXHAUSTED");
    drop(lab.cloud.engine());
    fail_inserts(&lab, 403, "QUOTA_EXCEEDED");
    create().await;
    drop(lab.cloud.engine());

    hold(&lab, true);
    for _ in 0..2 {
        assert_error(&create().await, "Unavailable", "QUOTA_EXCEEDED");
    }
    lab.cloud.engine().insert_failure = None;
    hold(&lab, false);
    let machine = lab.create(machine.clone()).await;
    assert_eq!(lab.cloud.engine().inserts.len(), 5);
    lab.delete(&machine).await;
    assert_eq!(lab.cloud.inventory(), [""; 0]);
}

#[tokio::test]
async fn an_insert_that_no_listing_shows_yet_is_repeated_with_the_same_request_id() {
    let lab = Lab::new();
    let machine = lab.machine(1, json!({}));
    hold(&lab, true);
    lab.cloud.engine().overrides = vec![
        (format!("GET {ZONE}/operations"), Response::json(200, &json!({}))),
        (format!("GET {ZONE}/instances"), error(404, "notFound", "Not yet.")),
    ];
    let first = lab.provider.create(&machine).await.unwrap_err();
    assert_error(&first, "Pending", "operation-");
    assert_eq!(lab.provider.create(&machine).await.unwrap_err(), first);
    assert_eq!(lab.cloud.engine().inserts.len(), 1);
}

#[tokio::test]
async fn only_what_can_never_work_fails_a_machine() {
    let lab = Lab::new();
    let at_once = [
        (400, "invalid", "Invalid"),
        (400, "invalidResourceUsage", "Invalid"),
        (404, "notFound", "Invalid"),
        (413, "fieldSizeTooLarge", "Invalid"),
        (401, "required", "Unavailable"),
        (400, "resourceNotReady", "Pending"),
        (400, "kmsPermissionDenied", "Unavailable"),
        (403, "forbidden", "Unavailable"),
        (403, "quotaExceeded", "Unavailable"),
        (409, "alreadyExists", "Unavailable"),
        (500, "invalid", "Unavailable"),
        (403, "rateLimitExceeded", "Throttled"),
    ];
    let machine = lab.machine(1, json!({}));
    for (status, reason, class) in at_once {
        lab.cloud.engine().overrides = vec![("POST".into(), error(status, reason, "So\nit\u{1b} is."))];
        assert_error(
            &lab.provider.create(&machine).await.unwrap_err(),
            class,
            &format!("{reason}: So it is."),
        );
    }
    lab.cloud.engine().overrides =
        vec![("POST".into(), Response::json(429, &json!({})).with("Retry-After", "7"))];
    let throttled = lab.provider.create(&machine).await;
    assert!(matches!(throttled, Err(ProviderError::Throttled(_, Some(wait))) if wait.as_secs() == 7));
    lab.cloud.engine().overrides.clear();

    let later = [
        (400, "INVALID_FIELD_VALUE", "Invalid"),
        (400, "IP_SPACE_EXHAUSTED", "Unavailable"),
        (404, "RESOURCE_NOT_FOUND", "Unavailable"),
        (400, "SOMETHING_NEW", "Unavailable"),
        (403, "RESOURCE_OPERATION_RATE_EXCEEDED", "Throttled"),
    ];
    for (number, (status, code, class)) in (2..).zip(later) {
        fail_inserts(&lab, status, code);
        assert_error(&lab.failure(&lab.machine(number, json!({}))).await, class, code);
    }
}

#[tokio::test]
async fn an_instance_that_failed_to_start_makes_way_for_another_attempt() {
    let lab = Lab::new();
    let machine = lab.machine(1, json!({}));
    lab.cloud.engine().keeps_failed_instances = true;
    fail_inserts(&lab, 400, "UNSUPPORTED_OPERATION");
    assert_error(&lab.failure(&machine).await, "Unavailable", "UNSUPPORTED_OPERATION");
    assert_eq!(lab.cloud.inventory(), [""; 0]);
    lab.cloud.engine().insert_failure = None;
    assert_error(&lab.failure(&machine).await, "Unavailable", "again, after a failure");
    let machine = lab.create(machine).await;
    assert_eq!(lab.provider.find(&machine).await.unwrap().unwrap().state, "RUNNING");
}

#[tokio::test]
async fn user_data_that_the_cloud_quotes_is_left_out() {
    let lab = Lab::new();
    for field in ["resource", "resource.metadata", "resource.metadata.items[0].value"] {
        let said =
            format!("Invalid value for field '{field}': '{{\"value\": \"a: 'hush'. hush\"}}'. Too odd.");
        lab.cloud.engine().overrides = vec![("POST".into(), error(400, "invalid", &said))];
        let refusal = lab.failure(&lab.machine(1, json!({}))).await;
        assert_error(&refusal, "Invalid", &format!("field '{field}'. Too odd."));
        assert!(!refusal.to_string().contains("hush"));
    }
}

#[tokio::test]
async fn a_denied_zone_is_taken_as_empty_only_if_the_project_has_no_such_zone() {
    let lab = Lab::new();
    let deny = |zone: &str| {
        let said = format!("Permission denied on 'locations/{zone}' (or it may not exist).");
        lab.cloud.engine().overrides = vec![(format!("/zones/{zone}/"), error(403, "forbidden", &said))];
        lab.machine(1, json!({"zone": zone}))
    };
    let mistyped = deny("us-central1-z");
    assert_error(&lab.failure(&mistyped).await, "Unavailable", "or it may not exist");
    lab.delete(&mistyped).await;
    let forbidden = deny("us-central1-a");
    assert_error(&lab.provider.find(&forbidden).await.unwrap_err(), "Unavailable", "Permission denied");
}

#[tokio::test]
async fn a_failure_to_look_is_not_absence() {
    let lab = Lab::new();
    let machine = lab.create(lab.machine(1, json!({}))).await;
    let answers = [
        Response { status: 404, body: b"<html>".to_vec(), ..Response::default() },
        Response::json(200, &json!({"unreachables": ["zones/us-central1-a"]})),
        error(404, "notFound", "The resource 'projects/lab-project' was not found"),
        error(403, "forbidden", "Required 'compute.instances.get' permission"),
    ];
    for answer in answers {
        lab.cloud.engine().overrides = vec![("/instances".into(), answer)];
        assert_error(&lab.provider.find(&machine).await.unwrap_err(), "Unavailable", "reading the instance");
        assert_error(&lab.provider.survey(&machine).await.unwrap_err(), "Unavailable", "listing instances");
    }
}

#[tokio::test]
async fn a_deletion_outlasts_a_running_insert_and_takes_its_disks_but_for_those_to_keep() {
    let lab = Lab::new();
    let disks = json!([{"boot": true, "image": "lab-rhcos", "autoDelete": true}, {"autoDelete": false}]);
    let machine = lab.machine(1, json!({"disks": disks}));
    fail_inserts(&lab, 403, "QUOTA_EXCEEDED");
    hold(&lab, true);
    lab.provider.create(&machine).await.unwrap_err();
    assert_error(&lab.provider.delete(&machine).await.unwrap_err(), "Pending", "still being made");
    assert!(lab.provider.leftovers(&machine).await.unwrap()[0].starts_with("the operation "));
    hold(&lab, false);
    assert!(matches!(&lab.provider.leftovers(&machine).await.unwrap()[..], [disk] if disk.ends_with("-0")));
    lab.delete(&machine).await;
    assert!(matches!(&lab.cloud.inventory()[..], [disk] if disk.ends_with("-1")));
}

#[tokio::test]
async fn a_disk_that_someone_chose_to_keep_outlives_its_machine() {
    let lab = Lab::new();
    let machine = lab.create(lab.machine(1, json!({}))).await;
    let path = format!("{ZONE}/instances/lab-worker-1");
    lab.cloud.engine().resources.get_mut(&path).unwrap()["disks"][1]["autoDelete"] = false.into();
    lab.delete(&machine).await;
    assert!(matches!(&lab.cloud.inventory()[..], [disk] if disk.ends_with("-1")));
}

#[tokio::test]
async fn a_namesake_inherits_no_failure_disk_or_instance() {
    let lab = Lab::new();
    let refused = suite::machine(1, lab.cloud.refused_spec().0);
    assert_error(&lab.failure(&refused).await, "Invalid", "INVALID_USAGE");
    let stranded = lab.cloud.inventory();
    let namesake = |uid: &str| {
        let mut machine = lab.machine(1, json!({}));
        machine.metadata.uid = Some(uid.to_owned());
        machine
    };
    let second = lab.create(namesake("second")).await;
    let both = lab.cloud.inventory();
    assert_error(&lab.failure(&namesake("third")).await, "Unavailable", "is taken");
    lab.delete(&namesake("third")).await;
    assert_eq!(lab.cloud.inventory(), both);
    lab.delete(&second).await;
    assert_eq!((stranded.len(), lab.cloud.inventory()), (2, stranded));
}

#[tokio::test]
async fn a_protected_instance_stays_in_service_until_its_protection_is_lifted() {
    let lab = Lab::new();
    let machine = lab.create(lab.machine(1, json!({"deletionProtection": true}))).await;
    let before = lab.cloud.inventory();
    assert_error(
        &lab.provider.delete(&machine).await.unwrap_err(),
        "Unavailable",
        "--no-deletion-protection",
    );
    assert_eq!(lab.cloud.inventory(), before);
    let path = format!("{ZONE}/instances/lab-worker-1");
    lab.cloud.engine().resources.get_mut(&path).unwrap()["deletionProtection"] = false.into();
    lab.delete(&machine).await;
    assert_eq!(lab.cloud.inventory(), [""; 0]);
}

#[tokio::test]
async fn an_unmarked_instance_is_taken_over_by_its_id_and_a_vanished_one_leaves_its_pool() {
    let lab = Lab::new();
    let taken_over = lab.create(lab.machine(1, json!({}))).await;
    let vanished = lab.create(lab.machine(2, json!({}))).await;
    {
        let resources = &mut lab.cloud.engine().resources;
        resources.get_mut(&format!("{ZONE}/instances/lab-worker-1")).unwrap()["labels"] = json!({});
        resources.retain(|path, _| !path.contains("/lab-worker-2"));
    }
    assert_eq!(lab.provider.leftovers(&vanished).await.unwrap(), ["the entry in the target pool lab-api"]);
    lab.delete(&vanished).await;
    lab.delete(&taken_over).await;
    assert_eq!(lab.cloud.inventory(), [""; 0]);
}

#[tokio::test]
async fn the_control_plane_joins_its_load_balancer_with_only_the_permissions_that_openshift_grants() {
    let lab = Lab::new();
    let denied = error(403, "forbidden", "A permission is required.");
    lab.cloud.engine().overrides =
        vec![(format!("{REGION}/operations"), denied.clone()), ("/disks".into(), denied)];
    let master = |number| labelled(lab.machine(number, json!({"zone": "us-central1-b"})), ROLE, "master");
    let group = || {
        lab.resource("projects/lab-project/zones/us-central1-b", "instanceGroups/lab-master-us-central1-b")
    };
    for number in 1..=3 {
        lab.create(master(number)).await;
    }
    assert_eq!(group()["instances"].as_array().unwrap().len(), 3);
    let backends = &lab.resource(REGION, "backendServices/lab-api-internal")["backends"];
    assert_eq!((backends.as_array().unwrap().len(), &backends[1]["group"]), (2, &group()["selfLink"]));

    let (changes, seen) = std::sync::mpsc::channel();
    lab.cloud
        .weather()
        .watch(move |_, change| drop(changes.send(change.rsplit('/').next().unwrap().to_owned())));
    lab.delete(&master(3)).await;
    let mut seen: Vec<_> = seen.try_iter().collect();
    seen.dedup();
    assert_eq!(seen, ["removeInstance", "removeInstances", "lab-worker-3"]);
}

#[tokio::test]
async fn a_missing_pool_is_waited_for_and_a_missing_control_plane_load_balancer_is_not() {
    let lab = Lab::new();
    lab.cloud
        .engine()
        .resources
        .retain(|path, _| !path.contains("/lab-api") && !path.contains("/lab-master"));
    let machine = labelled(lab.machine(1, json!({})), ROLE, "master");
    assert_error(&lab.failure(&machine).await, "Unavailable", "joining the target pool lab-api: notFound");
    lab.cloud.engine().put(&format!("{REGION}/targetPools/lab-api"), json!({}));
    lab.create(machine).await;
    assert!(lab.resource(ZONE, "instanceGroups/lab-master-us-central1-a").is_null());
}
