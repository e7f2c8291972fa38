//! A host that this hub provisions.

use drover_kubernetes::Health;
use drover_redfish::{BootMode, Reset};
use serde_json::{Value, json};

use super::world::{IMAGE, World, annotation, both, deletion, image, spec};
use crate::host::decide::back_off;
use crate::host::protection::DETACHED;
use crate::host::step::Request::{self, BootFromMedia, Eject, Insert, Power};
use crate::host::{REBOOT, assess};

const ON: Request = Power(Reset::On);
const OFF: Request = Power(Reset::Off);
const SHUTDOWN: Request = Power(Reset::Shutdown);

fn boot(url: &str) -> Vec<Request> {
    vec![Insert(url.to_owned()), BootFromMedia(BootMode::Uefi), ON]
}

fn provisioned() -> World {
    World::of(false, &image(IMAGE))
}

#[test]
fn a_host_that_is_off_goes_through_upstreams_states_and_then_causes_no_write() {
    let mut world = provisioned();
    assert_eq!(world.server.requests, boot(IMAGE));
    let writes = world.api_writes;
    (0..5).for_each(|_| assert_eq!(world.change(&json!({})), []));
    assert_eq!((world.api_writes, &world.server.booted), (writes, &vec![IMAGE.to_owned()]));
    assert_eq!(world.change(&deletion()), [OFF, Eject]);
    let states = "registering, inspecting, available, provisioning, provisioned, deprovisioning, \
                  powering off before delete, deleting";
    assert_eq!((world.states.join(", "), world.host), (states.to_owned(), None));
}

#[test]
fn each_change_to_a_provisioned_host_makes_its_requests() {
    let other = "http://images.example/b.iso";
    let hard = r#"{"mode": "hard"}"#;
    let never_off = || spec(json!({"disablePowerOff": true}));
    let table = [
        (spec(json!({"online": false})), vec![SHUTDOWN], "provisioned"),
        (annotation(REBOOT, ""), vec![SHUTDOWN, ON], "provisioned"),
        (annotation(REBOOT, "not JSON"), vec![SHUTDOWN, ON], "provisioned"),
        (annotation(REBOOT, hard), vec![OFF, ON], "provisioned"),
        (annotation("reboot.metal3.io/fence", hard), vec![OFF], "provisioned"),
        (both(never_off(), &annotation(REBOOT, "")), vec![Power(Reset::Restart)], "provisioned"),
        (spec(json!({"bootMode": "legacy"})), vec![], "provisioned"),
        (spec(json!({"image": null})), vec![OFF, Eject, ON], "available"),
        (image(other), [vec![OFF, Eject], boot(other)].concat(), "provisioned"),
        (
            both(never_off(), &image(other)),
            [&[Eject], &boot(other)[..2], &[Power(Reset::Restart)]].concat(),
            "provisioned",
        ),
    ];
    for (change, requests, state) in table {
        let mut world = provisioned();
        assert_eq!((world.change(&change), world.state()), (requests, state), "{change}");
        assert_eq!(world.change(&json!({})), [], "{change}");
    }
}

#[test]
fn a_shutdown_that_is_ignored_ends_in_a_cut_and_a_start_that_is_ignored_in_an_error() {
    let mut world = provisioned();
    world.server.ignores = Some(Reset::Shutdown);
    assert_eq!(world.change(&spec(json!({"online": false}))), [SHUTDOWN, OFF]);
    world.server.ignores = Some(Reset::On);
    for count in 1..=3 {
        assert_eq!(world.change(&spec(json!({"online": true}))), [ON]);
        assert_eq!(
            (&*world.status().error_type, world.status().error_count),
            ("power management error", Some(count))
        );
    }
    world.server.ignores = None;
    world.run();
    assert_eq!((&*world.status().operational_status, world.status().error_count), ("OK", Some(0)));
}

#[test]
fn an_image_that_fails_is_tried_five_times_and_another_starts_afresh() {
    let mut world = World::of(false, &spec(json!({"online": false})));
    world.server.refuses_media = true;
    world.patch(&both(image(IMAGE), &spec(json!({"online": true}))));
    (0..9).for_each(|_| world.run());
    assert_eq!(world.states.iter().filter(|state| **state == "provisioning").count(), 5);
    let (health, message) = assess(world.host.as_ref().unwrap());
    assert!(health == Health::Degraded && message.contains("failed 5 times"), "{message}");
    world.server.refuses_media = false;
    assert_eq!(world.change(&image("http://images.example/b.iso")).len(), 3);
    assert_eq!((world.state(), world.status().provisioning_fail_count), ("provisioned", Some(0)));
}

#[test]
fn what_needs_an_agent_is_refused_once_and_with_no_request() {
    for (fields, part) in [
        (json!({"image": {"url": "http://images.example/a.qcow2"}}), "live-iso"),
        (json!({"image": {"url": IMAGE, "format": "raw"}}), "live-iso"),
        (json!({"image": {"url": "a.iso"}}), "must be a URL"),
        (json!({"customDeploy": {"method": "install"}}), "customDeploy"),
    ] {
        let mut world = World::of(false, &spec(fields));
        let status = world.status();
        world.run();
        assert!(status.error_message.contains(part) && status == world.status(), "{status:?}");
        assert_eq!(world.server.requests, []);
    }
}

#[test]
fn a_silent_bmc_is_an_error_that_changes_nothing_and_does_not_keep_a_deleted_host_for_ever() {
    let mut world = provisioned();
    world.server.is_down = true;
    assert_eq!(world.change(&deletion()), []);
    let status = world.status();
    assert_eq!(
        (&*status.error_type, status.powered_on, world.state()),
        ("power management error", Some(true), "provisioned")
    );
    (0..4).for_each(|_| world.run());
    assert_eq!(world.host, None);
}

#[test]
fn inspection_can_be_disabled_and_is_repeated_once_for_each_request() {
    let inspections = |world: &World| world.states.iter().filter(|state| **state == "inspecting").count();
    let mut world = World::of(false, &annotation("inspect.metal3.io", "disabled"));
    assert_eq!((inspections(&world), world.status().hardware), (0, None));
    for (value, count) in [(json!(""), 1), (json!(""), 1), (Value::Null, 1), (json!(""), 2)] {
        world.change(&annotation("inspect.metal3.io", value));
        assert_eq!((inspections(&world), world.state()), (count, "available"));
    }
}

#[test]
fn conditions_follow_the_state_and_name_the_fields_that_are_not_acted_on() {
    let holding = |world: &World| {
        let conditions = world.status().conditions.into_iter().filter(|each| each.status == "True");
        conditions.map(|each| format!("{} {}", each.kind, each.message).trim().to_owned()).collect::<Vec<_>>()
    };
    let mut world = World::of(false, &spec(json!({"raid": {"hardwareRAIDVolumes": []}, "userData": {}})));
    let ignored = "FieldsIgnored stored, and not acted on: spec.raid";
    assert_eq!(holding(&world), ["Manageable", "AvailableForProvisioning", ignored, "Inspected"]);
    world.patch(&spec(json!({"raid": null})));
    world.change(&image(IMAGE));
    assert_eq!(holding(&world), ["Manageable", "Provisioned", "Ready", "Inspected"]);
    world.change(&annotation(DETACHED, ""));
    assert_eq!(holding(&world), ["Provisioned", "Inspected", "Protected it is detached"]);
}

#[test]
fn a_host_with_no_bmc_is_discovered_and_unmanaged() {
    let world = World::of(true, &spec(json!({"bmc": null})));
    assert_eq!(
        (&*world.status().operational_status, world.state(), world.server.looks),
        ("discovered", "unmanaged", 0)
    );
}

#[test]
fn the_wait_after_errors_doubles_from_two_minutes_to_about_eight_hours() {
    let minutes = |errors, jitter| back_off(errors, jitter).as_secs() / 60;
    assert_eq!([-1, 1, 2, 9, i64::MAX].map(|errors| minutes(errors, 0.0)), [2, 2, 4, 512, 512]);
    assert_eq!(minutes(3, 1.0), 4);
}

#[test]
fn a_host_that_is_restored_while_off_with_an_image_in_its_cd_is_held() {
    let mut world = World::empty(false);
    world.server.media = Some(IMAGE.to_owned());
    world.create(&image(IMAGE));
    world.run();
    assert_eq!((world.held().as_str(), world.server.requests.len()), ("MayBeInService", 0));
}

#[test]
fn a_sites_new_host_is_not_started_before_its_first_image_but_is_after_it() {
    let mut world =
        World::of(false, &json!({"metadata": {"labels": {"infraenvs.agent-install.openshift.io": "a"}}}));
    assert_eq!((world.state(), &world.server.requests[..]), ("available", &[][..]));
    assert_eq!(world.change(&image(IMAGE)), boot(IMAGE));
    assert_eq!(world.change(&spec(json!({"image": null}))), [OFF, Eject, ON]);
}
