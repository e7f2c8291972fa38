//! Whose resources are changed and deleted.

use super::*;

#[tokio::test]
async fn a_name_that_someone_else_has_is_never_overwritten_or_deleted() {
    for rest in EVERYTHING {
        let lab = Lab::new();
        let machine = lab.machine(1, json!({}));
        lab.cloud.edit(&path(rest), |theirs| theirs["tags"] = json!({"drover-machine": "another"}));
        let before = lab.resource(rest);
        assert!(
            unavailable(lab.create(&machine).await).ends_with("exists, and was not made for this machine")
        );
        assert_eq!(lab.provider.find(&machine).await, Ok(None));
        lab.delete(&machine).await;
        assert_eq!((lab.resource(rest), lab.cloud.inventory().len()), (before, 1));
    }
}

#[tokio::test]
async fn what_upstream_made_is_deleted_in_order_whether_or_not_the_role_may_read_disks() {
    for barred in [&[][..], &["PATCH"], &["GET", "PATCH"]] {
        let lab = Lab::new();
        lab.cloud.bar_on_disks(barred);
        let mut machine = lab.machine(1, json!({}));
        let provider_id = lab.create(&machine).await.unwrap().provider_id;
        for rest in EVERYTHING {
            lab.cloud.edit(&path(rest), |body| body["tags"] = json!({"kubernetes.io_cluster.lab": "owned"}));
        }
        lab.cloud.edit(&path(VM), |vm| {
            vm["properties"]["storageProfile"]["osDisk"]["deleteOption"] = "Detach".into()
        });
        assert_eq!(lab.provider.find(&machine).await, Ok(None));

        machine.spec.provider_id = Some(provider_id);
        lab.delete_all_with(&machine).await;
        let mut order = lab.targets("DELETE");
        order.dedup();
        assert_eq!(order[..3], ["lab-worker-1", "lab-worker-1_OSDisk", "lab-worker-1-nic"]);
        assert_eq!(order.last().unwrap(), "lab-lab-worker-1");
    }
}

#[tokio::test]
async fn a_claim_does_not_cover_a_disk_that_another_vm_uses() {
    let lab = Lab::new();
    let mut machine = lab.machine(1, json!({}));
    machine.spec.provider_id = Some(format!("azure://{}", path(VM)));
    lab.cloud.edit(&path(OS_DISK), |_| {});
    lab.cloud.edit(&path("Compute/virtualMachines/rescue"), |vm| {
        vm["properties"]["storageProfile"] = json!({"dataDisks": [{"managedDisk": {"id": path(OS_DISK)}}]});
    });
    lab.delete(&machine).await;
    assert_eq!(lab.targets("DELETE"), [""; 0]);
}

#[tokio::test]
async fn a_machine_is_deleted_whole_after_its_spec_and_labels_have_changed() {
    let lab = Lab::new();
    let provider_id = lab.create(&lab.machine(1, json!({}))).await.unwrap().provider_id;
    let changes = json!({"resourceGroup": "another", "publicIP": false, "dataDisks": "none", "osDisk": 3});
    let mut edited = lab.machine(1, changes);
    (edited.spec.provider_id, edited.metadata.labels) = (Some(provider_id), None);
    lab.delete_all_with(&edited).await;

    lab.create(&lab.machine(1, json!({}))).await.unwrap();
    lab.delete_all_with(&lab.machine(1, json!({"osDisk": 3}))).await;
}

#[tokio::test]
async fn a_machine_that_can_never_be_made_fails_and_goes_with_nothing_changed() {
    let lab = Lab::new();
    let named = |name: &str| {
        let mut machine = lab.machine(1, json!({}));
        machine.metadata.name = Some(name.to_owned());
        machine
    };
    let table = [
        (
            lab.machine(1, json!({"osDisk": [], "credentialsSecret": {"name": "absent"}, "zone": 1})),
            "invalid type",
        ),
        (lab.machine(1, json!({"resourceGroup": ".."})), "no name in Azure"),
        (lab.machine(1, json!({"subnet": "a/../b?c#d"})), "no name in Azure"),
        (lab.machine(1, json!({"location": "x' or 'y"})), "no name in Azure"),
        (lab.machine(1, json!({"credentialsSecret": {"namespace": "other"}})), "the machine's own"),
        (named("../disks/a"), "no name for this VM"),
        (named(&"a".repeat(65)), "no name for this VM"),
        (named(&"a".repeat(60)), "the public address's name"),
    ];
    for (machine, words) in table {
        assert_eq!(lab.provider.find(&machine).await, Ok(None));
        let outcome = lab.create(&machine).await;
        assert!(matches!(&outcome, Err(ProviderError::Invalid(said)) if said.contains(words)), "{outcome:?}");
        lab.delete(&machine).await;
    }
    assert_eq!([lab.targets("PUT"), lab.targets("DELETE")].concat(), [""; 0]);
}

#[tokio::test]
async fn a_leftover_is_no_orphan_while_someone_else_has_its_machines_name() {
    for theirs in [VM, NIC] {
        let lab = Lab::new();
        let machine = lab.machine(1, json!({}));
        assert!(matches!(lab.provider.create(&machine).await, Err(ProviderError::Pending(_))));
        assert_eq!(lab.provider.survey(&machine).await.unwrap().len(), 1);
        lab.cloud.edit(&path(theirs), |_| {});
        assert_eq!(lab.provider.survey(&machine).await.unwrap(), []);
    }
}
