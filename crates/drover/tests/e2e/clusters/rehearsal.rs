//! What a hub that reaches only its own machine says of sites that are not yet merged.

use std::net::TcpListener;

use serde_json::json;

use super::{MockSilence, instance, namespace, secret};
use crate::support::{Fleet, assert_has, until};

#[test]
fn a_rehearsal_names_a_refusal_with_no_credential_and_accepts_a_sound_site_without_its_image() {
    let (mut fleet, bmc) = (Fleet::prepare(), MockSilence::new());
    let image_set = json!({
        "apiVersion": "hive.openshift.io/v1", "kind": "ClusterImageSet",
        "metadata": {"name": "host", "annotations": {"drover.dev/own-network-for": "OVNKubernetes"}},
        "spec": {"releaseImage": "registry.invalid/host-image:1"},
    });
    fleet.save("image.json", &[image_set]);
    let socket = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    fleet.follow(&format!("source --install-server {socket}"));
    let hub = &fleet.kubectl;
    for (name, services) in [("sound", "172.30.0.0/16"), ("wide", "172.0.0.0/8")] {
        let mut site = instance(name, &[name], &bmc.bmc());
        site["spec"]["clusterImageSetNameRef"] = "host".into();
        site["spec"]["pullSecretRef"] = json!({"name": "pull"});
        site["spec"]["serviceNetwork"] = json!([{"cidr": services}]);
        hub.create(&[namespace(name), site]);
    }

    hub.until_condition("-n wide aci/wide", "SpecSynced", "False", "must have a prefix from /12");
    assert_has(&fleet.drover("why aci/wide -n wide").stdout, "Correct the site in git");

    hub.until_condition("-n sound aci/sound", "Completed", "False", "there is no pull secret pull");
    until(
        || fleet.drover("why aci/sound -n sound").stdout,
        |said| said.contains("Create it") && said.contains("that Secret"),
    );
    hub.create(&[secret("sound", "pull", json!({".dockerconfigjson": r#"{"auths": {}}"#}))]);
    hub.until_condition("-n sound aci/sound", "Completed", "False", "its settings are accepted");
    hub.until_condition("-n sound aci/sound", "SpecSynced", "True", "");
    // It has no BMC's Secret, which is a fault of its host and not of its cluster.
    let status =
        until(|| fleet.drover("status").stdout, |said| said.contains("2 clusters (1 not ready yet)"));
    assert_eq!(status.matches("must have a prefix").count(), 1, "{status}");

    let mut site = instance("lost", &["lost"], &bmc.bmc());
    site["spec"]["clusterImageSetNameRef"] = "misspelt".into();
    site["spec"]["installConfigOverrides"] = r#"{"fips": true}"#.into();
    hub.create(&[namespace("lost"), site]);
    let refusal = hub.until_condition("-n lost aci/lost", "SpecSynced", "False", "`fips`");
    assert_has(&refusal, "there is no ClusterImageSet misspelt");
}
