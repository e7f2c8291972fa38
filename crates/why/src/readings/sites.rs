//! A site's cluster, its installation and its hosts. They share a namespace, which has the cluster's name.

use serde_json::Value;

use super::{Reading, Scene, held};
use crate::json::{condition, name, namespace, text, words};
use crate::{Cause, Class, Subject};

fn follow_all(scene: &Scene<'_>, reading: &mut Reading, site: &str, kinds: &[&'static str]) {
    reading.follow(kinds.iter().flat_map(|kind| scene.snapshot.list(kind, Some(site))));
}

pub(crate) fn instance(scene: &Scene<'_>, instance: &Value) -> Reading {
    scene.verdict(instance).or_look("", |reading| {
        reading.causes.extend(held(instance));
        follow_all(scene, reading, namespace(instance), &["ClusterDeployment", "BareMetalHost"]);
    })
}

pub(crate) fn managed_cluster(scene: &Scene<'_>, cluster: &Value) -> Reading {
    let advice = match cluster["spec"]["hubAcceptsClient"] == true {
        true => {
            "Check that the hub reaches the cluster's API server, and that its credential is still valid."
        }
        false => "Set spec.hubAcceptsClient to true if it belongs to this hub.",
    };
    scene.verdict(cluster).or_look(advice, |reading| {
        follow_all(scene, reading, name(cluster), &["ClusterDeployment", "BareMetalHost"])
    })
}

pub(crate) fn deployment(scene: &Scene<'_>, deployment: &Value) -> Reading {
    let advice = "If the cluster is running already, `drover adopt` brings it in with no reinstall.";
    scene.verdict(deployment).or_look(advice, |reading| {
        let kinds = ["AgentClusterInstall", "ImageClusterInstall", "BareMetalHost"];
        follow_all(scene, reading, namespace(deployment), &kinds);
    })
}

pub(crate) fn installation(scene: &Scene<'_>, installation: &Value) -> Reading {
    // Its InfraEnv and its hosts would only repeat a refusal.
    if condition(installation, "SpecSynced", "False").is_some() {
        let advice = "Correct the site in git. If it is running already, `drover adopt` brings it in.";
        return scene.verdict(installation).or_look(advice, |_| {});
    }
    let is_on_hold = installation["spec"]["holdInstallation"] == true;
    let advice = match is_on_hold {
        true => {
            "Turn holdInstallation off to install it. If it is running already, `drover adopt` brings it in."
        }
        false => "If the cluster is running already, `drover adopt` brings it in with no reinstall.",
    };
    scene.verdict(installation).or_look(advice, |reading| {
        let waits_only_for_hold = is_on_hold
            && condition(installation, "Completed", "False")
                .is_some_and(|own| own["reason"] == "InstallationOnHold");
        if !waits_only_for_hold {
            follow_all(scene, reading, namespace(installation), &["InfraEnv", "Agent", "BareMetalHost"]);
        }
    })
}

pub(crate) fn agent(scene: &Scene<'_>, agent: &Value) -> Reading {
    scene.verdict(agent).or_look("The host's console shows what it last heard from the hub.", |reading| {
        if let Some(hold) = condition(agent, "InstallationHeld", "True") {
            let next = format!(
                "If that disk may be erased, run `drover approve {}`.",
                Subject::of(agent).arguments()
            );
            reading.causes.push(Cause::new(Class::Hold, "the disk of a host is held", words(hold), next));
        }
    })
}

pub(crate) fn boot_image(scene: &Scene<'_>, environment: &Value) -> Reading {
    // The installer words each missing object so.
    let lacks_object = condition(environment, "ImageCreated", "False")
        .is_some_and(|own| text(&own["message"]).starts_with("there is no "));
    let advice = if lacks_object { "Create it, or correct its name in the site." } else { "" };
    scene.verdict(environment).or_look(advice, |_| {})
}

pub(crate) fn host(scene: &Scene<'_>, host: &Value) -> Reading {
    let advice = match text(&host["status"]["errorType"]) {
        "" => "",
        _ if text(&host["status"]["errorMessage"]).starts_with("the BMC's Secret ") => {
            "Give the host's namespace that Secret, with the keys username and password."
        }
        "registration error" | "provisioned registration error" | "power management error" => {
            "Check the BMC's address and certificate, and the credentials in its Secret."
        }
        _ => "Check the host's console, and that its BMC can fetch the image.",
    };
    scene.verdict(host).or_look(advice, |reading| {
        if let Some(hold) = condition(host, "ProvisioningHeld", "True") {
            let next = format!(
                "If it is part of a running cluster, use `drover adopt`. If it may be erased, run `drover approve {}`.",
                Subject::of(host).arguments()
            );
            reading.causes.push(Cause::new(Class::Hold, "the provisioning of a host is held", words(hold), next));
        }
    })
}
