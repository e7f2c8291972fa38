use drover_kubernetes::{Health, holds};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::decide::Decision;
use super::*;

fn instance(hosts: &[&str]) -> ClusterInstance {
    let templates = |level| json!([{"name": format!("ai-{level}-templates-v1"), "namespace": "templates"}]);
    let node = |(index, host): (usize, &&str)| {
        json!({
            "hostName": host, "role": if index == 0 { "master" } else { "worker" },
            "bmcAddress": "redfish://127.0.0.1", "bmcCredentialsName": {"name": "bmc"},
            "bootMACAddress": "02:00:00:00:00:01", "templateRefs": templates("node"),
        })
    };
    let spec = json!({
        "clusterName": "east", "baseDomain": "example", "clusterImageSetNameRef": "4.17",
        "pullSecretRef": {"name": "pull"}, "templateRefs": templates("cluster"),
        "nodes": Vec::from_iter(hosts.iter().enumerate().map(node)),
    });
    let mut instance = ClusterInstance::new("east", serde_json::from_value(spec).unwrap());
    (instance.metadata.namespace, instance.metadata.uid) = (Some("east".into()), Some("instance".into()));
    instance
}

/// An instance, and the objects that carrying out its decisions has left.
struct Site {
    instance: ClusterInstance,
    existing: Vec<Existing>,
    deployment: Option<ClusterDeployment>,
}

impl Site {
    fn of(hosts: &[&str]) -> Self {
        let mut site = Self { instance: instance(hosts), existing: Vec::new(), deployment: None };
        site.pass();
        site
    }

    fn pass(&mut self) -> Decision {
        let seen = Observed {
            instance: &self.instance,
            rendered: render(&render::essence(&self.instance), &[], None),
            existing: self.existing.clone(),
            deployment: self.deployment.as_ref(),
            is_doomed: false,
        };
        let decision = decide(&seen, Timestamp::now());
        for object in &decision.apply {
            let (id, mut metadata) = (Id::of(object), object["metadata"].clone());
            metadata["uid"] = id.to_string().into();
            self.existing.retain(|each| each.id != id);
            let metadata = serde_json::from_value(metadata).unwrap();
            self.existing.push(Existing { id, api_version: String::new(), metadata });
        }
        self.existing.retain(|each| !decision.delete.iter().any(|gone| gone.uid == each.id.to_string()));
        self.instance.status = Some(decision.status.clone());
        decision
    }

    fn deleted(&mut self) -> Vec<String> {
        let mut names = Vec::from_iter(self.pass().delete.iter().map(ToString::to_string));
        names.sort();
        names
    }

    fn approve(&mut self, digest: String) {
        self.instance.annotations_mut().insert(holds::APPROVAL.into(), digest);
    }

    #[track_caller]
    fn assert_is(&self, health: Health, part: &str) {
        let found = crate::health::assess(&json!(self.instance)).unwrap();
        assert!(found.0 == health && found.1.contains(part), "{found:?}");
    }
}

#[test]
fn an_installed_site_is_provisioned_with_no_earlier_status_and_then_left_alone() {
    let mut site = Site::of(&["a"]);
    site.assert_is(Health::Progressing, "no ClusterDeployment has reported");
    site.deployment.insert(ClusterDeployment::default()).spec.installed = true;
    site.instance.status = None;
    site.instance.spec.cluster_image_set_name_ref = "4.18".into();
    let (first, second) = (site.pass(), site.pass());
    site.assert_is(Health::Healthy, "");
    assert!(first.apply.is_empty() && second.apply.is_empty() && second.delete.is_empty());
    assert_eq!(first.status, second.status);
}

#[test]
fn a_removed_node_is_held_and_one_approval_takes_its_host_and_then_the_rest() {
    let mut site = Site::of(&["a", "b", "c"]);
    site.instance.spec.nodes.pop();
    let hold = site.pass().status.hold.unwrap();
    site.assert_is(Health::Degraded, "BareMetalHost c (a host would be lost)");
    site.approve(hold.digest);

    let later = site.instance.spec.nodes.pop().unwrap();
    assert_eq!(site.deleted(), [""; 0]);
    site.instance.spec.nodes.push(later);
    site.instance.metadata.generation = Some(2);
    assert_eq!(site.deleted(), [""; 0]);
    site.instance.metadata.generation = None;
    assert_eq!([site.deleted(), site.deleted()], [["baremetalhost/c"], ["infraenv/c"]]);
    assert_eq!(site.pass().status.released, [""; 0]);
}

#[test]
fn a_deleted_instance_loses_its_hosts_before_its_deployment_and_keeps_what_is_suppressed() {
    let mut site = Site::of(&["a"]);
    site.instance.spec.suppressed_manifests = vec!["InfraEnv".into()];
    site.instance.metadata.deletion_timestamp = Some(Time(Timestamp::now()));
    assert_eq!(site.pass().status.hold.unwrap().total, 5);
    site.approve(holds::digest(["instance"]));
    assert_eq!(site.deleted(), ["baremetalhost/a", "managedcluster/east"]);
    assert_eq!(
        site.deleted(),
        ["agentclusterinstall/east", "clusterdeployment/east", "klusterletaddonconfig/east"]
    );
    assert!(site.pass().is_finished);
    assert_eq!(site.existing.len(), 1);
}

#[test]
fn a_failed_render_a_pause_and_anothers_objects_change_nothing() {
    let edits: [(fn(&mut ClusterInstance), _, _); 4] = [
        (|it| it.spec.template_refs[0].name = "gone".into(), Health::Degraded, "no ConfigMap `gone`"),
        (|it| it.spec.cluster_name = "west".into(), Health::Degraded, "namespace of its cluster's name"),
        (|it| it.metadata.name = Some("twin".into()), Health::Degraded, "another ClusterInstance, east/east"),
        (
            |it| drop(it.annotations_mut().insert(FINALIZER.replace("finalizer", "paused"), String::new())),
            Health::Paused,
            "annotation",
        ),
    ];
    for (edit, health, part) in edits {
        let mut site = Site::of(&["a", "b"]);
        site.instance.spec.nodes[1].host_name = "c".into();
        edit(&mut site.instance);
        let decision = site.pass();
        assert!(decision.apply.is_empty() && decision.delete.is_empty() && decision.status.hold.is_none());
        site.assert_is(health, part);
    }
}

#[test]
fn a_template_makes_only_a_sites_kinds_for_its_own_cluster() {
    let managed = "cluster.open-cluster-management.io/v1, kind: ManagedCluster";
    let cases = [
        ("v1, kind: ConfigMap, metadata: {name: a}".to_owned(), ""),
        (format!("{managed}, metadata: {{name: east, namespace: any}}"), ""),
        (format!("{managed}, metadata: {{name: west}}"), "does not belong"),
        ("v1, kind: Secret, metadata: {name: a, namespace: west}".to_owned(), "does not belong"),
        ("v1, kind: Pod, metadata: {name: a}".to_owned(), "not one of a site's kinds"),
        ("v1, kind: Secret, metadata: {name: ../a}".to_owned(), "whose name"),
        ("v1, kind: Secret, metadata: {name: a, ownerReferences: []}".to_owned(), "no hold"),
        (
            "v1, kind: Secret, metadata: {name: a}, type: kubernetes.io/service-account-token".to_owned(),
            "token",
        ),
    ];
    for (fields, cause) in cases {
        let metadata = json!({"name": "ai-cluster-templates-v1", "namespace": "templates"});
        let data = json!({"one": format!("{{apiVersion: {fields} }}")});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        match render(&render::essence(&instance(&["a"])), &[map], None) {
            Err(fault) => assert!(!cause.is_empty() && fault.message.contains(cause), "{fields}: {fault}"),
            Ok(objects) => {
                let is_placed = |id: Id| &*id.namespace == if &*id.kind == MANAGED.1 { "" } else { "east" };
                assert!(cause.is_empty() && objects.iter().map(Id::of).all(is_placed), "{fields}");
            }
        }
    }
}

#[test]
fn a_site_that_names_no_network_gives_no_null_for_an_api_server_to_refuse() {
    let applied = Site { instance: instance(&["a"]), existing: Vec::new(), deployment: None }.pass().apply;
    let install = applied.iter().find(|object| object["kind"] == "AgentClusterInstall").unwrap();
    assert!(install["spec"]["networking"].is_object());
}
