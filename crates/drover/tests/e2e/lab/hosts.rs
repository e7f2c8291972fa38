//! A rendered site, against sushy-tools.

use serde_json::{Value, json};

use crate::hosts::Hub;
use crate::support::objects::site;
use crate::support::{Scratch, Sushy, until};

const HOST_OVERRIDE: &str = r#"apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: "{{ .Node.HostName }}"
  namespace: "{{ .Cluster.ClusterName }}"
  annotations:
    argocd.argoproj.io/sync-wave: "3"
spec:
  externallyProvisioned: true
  online: true
  bmc:
    address: "{{ .Node.BmcAddress }}"
    credentialsName: "{{ .Node.BmcCredentialsName.Name }}"
"#;

/// Creates a site whose host has this image, and gives the words that name the host.
fn create(hub: &Hub, name: &str, bmc: &Sushy, image: &str, is_adopted: bool) -> String {
    let (scratch, mut config) = (Scratch::repository(), site(name, 1));
    let cluster = &mut config["spec"]["clusters"][0];
    cluster["nodes"][0]["bmcAddress"] = bmc.address().into();
    if is_adopted {
        scratch.write("host.yaml", HOST_OVERRIDE);
        cluster["crTemplates"] = json!({"BareMetalHost": "host.yaml"});
    }
    scratch.save("site.yaml", &config);
    let mut objects = scratch.objects("site.yaml");
    let host = objects.iter_mut().find(|object| object["kind"] == "BareMetalHost").unwrap();
    host["spec"]["image"] = json!({"url": bmc.image(image), "format": "live-iso"});
    host["metadata"]["annotations"]["inspect.metal3.io"] = "".into();
    objects.retain(|object| object["kind"] != "Namespace");
    hub.site(name, &objects);
    format!("-n {name} bmh/{name}.example")
}

#[test]
fn a_site_that_is_off_boots_its_image_and_the_same_site_adopted_or_running_gets_no_write() {
    let hub = Hub::start();
    let [fresh, adopted, running, broken] = [false, true, true, false].map(Sushy::powered);
    let fresh_host = create(&hub, "fresh", &fresh, "boot.iso", false);
    let adopted_host = create(&hub, "adopted", &adopted, "boot.iso", true);
    let running_host = create(&hub, "running", &running, "boot.iso", false);
    let broken_host = create(&hub, "broken", &broken, "missing.iso", false);

    let status = hub.until_state(&fresh_host, "provisioned");
    assert_eq!(status["hardware"]["nics"][0]["mac"], Sushy::MAC);
    assert_eq!(
        status["hardware"].get("storage"),
        None,
        "it refuses to list disks, which is not to have none"
    );
    let (insert, reset) =
        ("POST /VirtualMedia/Cd/Actions/VirtualMedia.InsertMedia", "POST /Actions/ComputerSystem.Reset");
    assert_eq!(fresh.writes(), [insert, "PATCH", reset]);
    let seen = |bmc: &Sushy| -> Value {
        let system = bmc.get("");
        json!([
            system["PowerState"],
            system["Boot"]["BootSourceOverrideTarget"],
            bmc.get("/VirtualMedia/Cd")["Image"]
        ])
    };
    assert_eq!(seen(&fresh), json!(["On", "Cd", fresh.image("boot.iso")]));

    hub.until_error(&broken_host, "provisioning error", "answered 400 to POST");
    hub.until_state(&adopted_host, "externally provisioned");
    hub.kubectl().until_condition(&running_host, "ProvisioningHeld", "True", "may be in service");
    for name in ["fresh", "adopted", "running"] {
        hub.kubectl().run(&format!("-n {name} delete bmh --all --timeout=180s"));
    }
    until(|| seen(&fresh), |seen| *seen == json!(["Off", "Hdd", ""]));
    for bmc in [adopted, running] {
        assert_eq!((bmc.requests().is_empty(), bmc.writes()), (false, vec![]));
    }
}
