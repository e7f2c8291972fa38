//! Hosts that may be in service.

use std::collections::BTreeMap;

use drover_kubernetes::{Health, Key};
use drover_redfish::Reset;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::world::{Cut, IMAGE, World, annotation, both, deletion, image, spec};
use crate::host::protection::{DETACHED, IN_SERVICE, Membership, PAUSED, Ties};
use crate::host::step::{Memory, Request};
use crate::host::{REBOOT, assess};

fn key(namespace: &str) -> Key {
    Key { namespace: namespace.to_owned(), name: "site".to_owned() }
}

fn external(is_external: bool) -> Value {
    spec(json!({"externallyProvisioned": is_external}))
}

#[test]
fn a_host_first_seen_on_is_held_even_once_it_is_off_and_an_approval_covers_one_image() {
    let mut world = World::of(true, &image(IMAGE));
    assert_eq!((world.held(), world.server.requests.len()), ("MayBeInService".to_owned(), 0));
    let (health, message) = assess(world.host.as_ref().unwrap());
    assert!(
        health == Health::Paused && message.contains("drover approve baremetalhost/a -n east"),
        "{message}"
    );
    world.server.is_on = false;
    for loss in [json!({"status": null}), annotation(IN_SERVICE, Value::Null)] {
        assert_eq!(world.change(&loss), []);
    }
    let stale = world.approval();
    assert_eq!(world.change(&both(image("http://images.example/b.iso"), &stale)), []);
    world.change(&world.approval());
    assert_eq!((world.state(), world.server.booted.len()), ("provisioned", 1));

    // It is adopted, and let go again. The approval that is still on it was for its earlier life.
    world.change(&external(true));
    world.change(&both(external(false), &image(IMAGE)));
    assert_eq!(world.change(&image("http://images.example/b.iso")), []);
    assert_eq!(world.held(), "MayBeInService");
}

#[test]
fn a_sites_host_waits_for_its_cluster_deployment_and_then_does_as_that_says() {
    for (membership, boots) in [(Membership::Free, 1), (Membership::Installed(key("east")), 0)] {
        let mut world = World::empty(false);
        world.membership = Membership::Unknown;
        world.create(&image(IMAGE));
        assert_eq!((world.change(&json!({})), world.held()), (vec![], "NoClusterDeployment".to_owned()));
        world.membership = membership;
        world.run();
        assert_eq!((world.state(), world.server.booted.len()), ("provisioned", boots));
    }
}

#[test]
fn an_external_host_has_its_power_managed_but_is_not_started_into_an_image_or_stopped_when_deleted() {
    let mut world = World::of(true, &both(image(IMAGE), &external(true)));
    assert_eq!(world.change(&annotation(REBOOT, "")), [Reset::Shutdown, Reset::On].map(Request::Power));
    (world.server.media, world.server.boots_media) = (Some(IMAGE.to_owned()), true);
    assert_eq!(world.change(&annotation(REBOOT, "")), []);
    world.server.is_on = false;
    assert_eq!(world.change(&json!({})), []);
    assert!(world.status().error_message.contains("virtual CD"));
    world.server.is_on = true;
    assert_eq!((world.change(&deletion()), world.host), (vec![], None));
}

#[test]
fn a_pause_and_a_detachment_that_asks_for_it_put_off_deletion() {
    for (key, value) in [(PAUSED, ""), (DETACHED, r#"{"deleteAction": "delay"}"#)] {
        let mut world = World::of(false, &image(IMAGE));
        let looks = world.server.looks;
        world.change(&both(annotation(key, value), &deletion()));
        assert_eq!((world.state(), world.server.looks), ("provisioned", looks));
        world.change(&annotation(key, Value::Null));
        assert_eq!(world.host, None);
    }
}

/// What git says of a host whose server is in service.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Declared {
    External,
    Detached,
    Paused,
    /// Nothing but its label, which leads to an installed ClusterDeployment in this namespace.
    Member(&'static str),
    /// The override was forgotten, or comes and goes. Only its power speaks for it, so it stays on.
    Nothing,
}

#[derive(Clone, Debug)]
enum Event {
    Pass(Cut),
    Rest,
    CreateHost,
    /// With a status from another hub, in this state.
    RestoreHost(&'static str),
    DeleteHost,
    Deployment(bool),
    InfraEnv(bool),
    Secret(bool),
    LoseStatus,
    LoseAnnotations,
    NewHub,
    Image(Option<u8>),
    Override(bool),
    Power(bool),
    BmcDown(bool),
}

fn cut() -> impl Strategy<Value = Cut> {
    prop::sample::select(
        &[Cut::Nowhere, Cut::Nowhere, Cut::Nowhere, Cut::BeforeAction, Cut::AfterRequest][..],
    )
}

fn event() -> impl Strategy<Value = Event> {
    let states =
        &["available", "provisioning", "provisioned", "deprovisioning", "externally provisioned"][..];
    let rare = vec![Event::DeleteHost, Event::LoseStatus, Event::LoseAnnotations, Event::NewHub];
    let switches: [fn(bool) -> Event; 6] =
        [Event::Deployment, Event::InfraEnv, Event::Secret, Event::Override, Event::Power, |is_up| {
            Event::BmcDown(!is_up)
        }];
    prop_oneof![
        8 => cut().prop_map(Event::Pass),
        2 => Just(Event::Rest),
        2 => Just(Event::CreateHost),
        1 => prop::sample::select(states).prop_map(Event::RestoreHost),
        2 => prop::sample::select(rare),
        1 => prop::option::of(0..2u8).prop_map(Event::Image),
        6 => (0..switches.len(), prop::bool::weighted(0.7)).prop_map(move |(at, is)| switches[at](is)),
    ]
}

struct Site {
    world: World,
    declared: Declared,
    has_deployment: bool,
    has_infra_env: bool,
    has_been_off: bool,
}

impl Site {
    fn manifest(&self) -> Value {
        let protection = match self.declared {
            Declared::External => external(true),
            Declared::Detached => annotation(DETACHED, ""),
            Declared::Paused => annotation(PAUSED, ""),
            Declared::Member(_) | Declared::Nothing => json!({}),
        };
        both(image(IMAGE), &protection)
    }

    fn apply(&mut self, event: &Event) {
        let (manifest, world) = (self.manifest(), &mut self.world);
        match *event {
            Event::Pass(cut) => drop(world.pass(cut)),
            Event::Rest => world.run(),
            Event::CreateHost if world.host.is_none() => world.create(&manifest),
            Event::RestoreHost(state) if world.host.is_none() => {
                let provisioning = json!({"state": state, "ID": "another hub's"});
                let status = json!({"poweredOn": false, "provisioning": provisioning, "lastAttemptedImage": {"url": IMAGE}});
                world.create(&both(manifest, &json!({"status": status})));
            }
            Event::DeleteHost => world.patch(&deletion()),
            Event::Deployment(exists) => self.has_deployment = exists,
            Event::InfraEnv(exists) => self.has_infra_env = exists,
            Event::Secret(exists) => world.has_secret = exists,
            Event::LoseStatus => world.patch(&json!({"status": null})),
            Event::LoseAnnotations => world.patch(&annotation(IN_SERVICE, Value::Null)),
            Event::NewHub => {
                (world.host, world.memory, world.has_secret) = (None, Memory::default(), false);
                (self.has_deployment, self.has_infra_env) = (false, false);
            }
            Event::Image(Some(number)) => world.patch(&image(&format!("http://images.example/{number}.iso"))),
            Event::Image(None) => world.patch(&spec(json!({"image": null}))),
            Event::Override(is_there) if self.declared == Declared::Nothing => {
                world.patch(&external(is_there))
            }
            Event::Power(is_on) if self.declared != Declared::Nothing => {
                (world.server.is_on, self.has_been_off) = (is_on, self.has_been_off || !is_on);
            }
            Event::BmcDown(is_down) => world.server.is_down = is_down,
            _ => {}
        }
        if let Declared::Member(namespace) = self.declared {
            let labels =
                BTreeMap::from([("infraenvs.agent-install.openshift.io".to_owned(), "site".to_owned())]);
            let ties = Ties::new("east", &labels, self.has_infra_env.then(|| key(namespace)));
            self.world.membership = ties.membership(self.has_deployment.then(|| (key(namespace), true)));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_order_of_creation_restart_or_loss_provisions_an_adopted_host(
        declared in prop::sample::select(&[
            Declared::External, Declared::Detached, Declared::Paused,
            Declared::Member("east"), Declared::Member("west"), Declared::Nothing,
        ][..]),
        events in prop::collection::vec(event(), 0..80),
    ) {
        let world = World::empty(true);
        let mut site = Site { world, declared, has_deployment: false, has_infra_env: false, has_been_off: false };
        let calm = [
            Event::InfraEnv(true), Event::Deployment(true), Event::Secret(true), Event::BmcDown(false),
            Event::Rest, Event::CreateHost, Event::Rest,
        ];
        // The first only works out the membership.
        [Event::Deployment(false)].iter().chain(&events).chain(&calm).for_each(|event| site.apply(event));

        let server = &site.world.server;
        let is_harmless = |request: &Request| site.has_been_off && *request == Request::Power(Reset::On);
        prop_assert!(server.requests.iter().all(is_harmless), "{:?}", server.requests);
        match declared {
            Declared::Detached | Declared::Paused => prop_assert_eq!(server.looks, 0),
            Declared::External => prop_assert_eq!(site.world.state(), "externally provisioned"),
            Declared::Member(_) => prop_assert_eq!(site.world.state(), "provisioned"),
            Declared::Nothing => prop_assert!(server.is_on),
        }
    }

    #[test]
    fn a_host_that_is_not_adopted_boots_its_image_once_wherever_the_controller_dies(
        cuts in prop::collection::vec(cut(), 0..40),
    ) {
        let mut world = World::empty(false);
        world.create(&image(IMAGE));
        cuts.into_iter().for_each(|cut| drop(world.pass(cut)));
        world.run();
        prop_assert_eq!((world.state(), world.server.booted), ("provisioned", vec![IMAGE.to_owned()]));
    }
}
