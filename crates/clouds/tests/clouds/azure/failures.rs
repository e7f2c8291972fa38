//! Refusals, failed operations and odd answers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use drover_test_clouds::server::Server;

use super::*;

#[tokio::test]
async fn only_a_wrong_description_fails_a_machine_and_any_other_refusal_passes() {
    use ProviderError::{Invalid, Pending, Throttled, Unavailable};
    let lab = Lab::new();
    let machine = lab.machine(1, json!({}));
    lab.cloud.answer_next("PUT", "/virtualMachines/", refusal(500, "InternalServerError"));
    unavailable(lab.create(&machine).await);
    type Class = fn(String) -> ProviderError;
    let table: [(u16, &str, Class); 10] = [
        (400, "InvalidParameter", Invalid),
        (404, "PlatformImageNotFound", Invalid),
        (409, "OperationNotAllowed", Unavailable),
        (409, "SkuNotAvailable", Unavailable),
        (404, "NotFound", Unavailable),
        (403, "AuthorizationFailed", Unavailable),
        (400, "NeverHeardOf", Unavailable),
        (503, "InvalidParameter", Unavailable),
        (412, "PreconditionFailed", Pending),
        (429, "OperationNotAllowed", |words| Throttled(words, Some(Duration::from_secs(17)))),
    ];
    for (status, code, class) in table {
        lab.cloud.answer_next("PUT", "/virtualMachines/", refusal(status, code).with("Retry-After", "17"));
        let expected = class(format!("creating the VM lab-worker-1: {code}: Azure's words."));
        assert_eq!(lab.provider.create(&machine).await, Err(expected));
    }
    lab.create(&machine).await.unwrap();
}

#[tokio::test]
async fn only_azures_own_word_for_it_counts_as_absence() {
    let lab = Lab::new();
    let machine = lab.machine(1, json!({}));
    let answers = [
        Response { status: 404, body: b"<html>".to_vec(), ..Response::default() },
        refusal(404, "SubscriptionNotFound"),
        refusal(400, "InvalidParameter"),
        refusal(403, "AuthorizationFailed"),
        Response::json(200, &json!({})),
    ];
    for answer in answers {
        lab.cloud.answer_next("GET", "/virtualMachines/", answer);
        unavailable(lab.provider.find(&machine).await);
    }
    assert_eq!(lab.provider.find(&lab.machine(1, json!({"resourceGroup": "gone"}))).await, Ok(None));
}

#[tokio::test]
async fn what_was_made_for_a_vm_that_was_refused_is_surveyed_and_deleted() {
    let lab = Lab::new();
    let machine = lab.machine(1, json!({"vmSize": "Standard_B2s"}));
    let outcome = lab.create(&machine).await;
    assert!(
        matches!(&outcome, Err(ProviderError::Invalid(words)) if words.contains("AcceleratedNetworking"))
    );
    let leftovers = lab.provider.leftovers(&machine).await.unwrap();
    assert_eq!(leftovers, ["the network interface lab-worker-1-nic", "the public address lab-lab-worker-1"]);
    lab.cloud.answer_next("DELETE", "-nic", refusal(400, "NicReservedForAnotherVm"));
    assert!(matches!(lab.provider.delete(&machine).await, Err(ProviderError::Pending(_))));
    for left in [2, 1] {
        let surveyed = lab.provider.survey(&machine).await.unwrap();
        assert_eq!(
            surveyed.iter().map(|each| each.machine_name.as_str()).collect::<Vec<_>>(),
            ["lab-worker-1"]
        );
        assert_eq!(lab.cloud.inventory().len(), left);
        lab.provider.delete(&machine).await.unwrap();
    }
    assert_eq!(lab.cloud.inventory(), [""; 0]);
}

#[tokio::test]
async fn a_vm_that_found_no_capacity_is_made_again_with_the_disk_that_must_be_kept() {
    let lab = Lab::new();
    let disks = json!([{"nameSuffix": "data", "diskSizeGB": 4, "lun": 0, "deletionPolicy": "Detach"}]);
    let machine = lab.machine(1, json!({"dataDisks": disks}));
    lab.cloud.fail_next(&path(VM), "ZonalAllocationFailed");
    assert!(unavailable(lab.create(&machine).await).contains("ZonalAllocationFailed: The mock was told"));
    assert_eq!(lab.create(&machine).await.unwrap().state, "Running");
    assert_eq!(lab.sent(VM)["properties"]["storageProfile"]["dataDisks"][0]["createOption"], "Attach");

    // An orphan is deleted with another machine's spec, which may say Delete.
    lab.delete(&lab.machine(1, json!({}))).await;
    assert_eq!(lab.cloud.inventory(), ["disk lab-worker-1_data"]);
}

#[tokio::test]
async fn a_running_host_that_is_late_to_report_is_kept() {
    let lab = Lab::new();
    lab.cloud.fail_next(&path(VM), "OSProvisioningTimedOut");
    assert_eq!(lab.create(&lab.machine(1, json!({}))).await.unwrap().state, "Running");
    assert_eq!(lab.targets("DELETE"), [""; 0]);
}

#[tokio::test]
async fn a_vm_whose_id_was_recorded_is_not_replaced_when_a_later_operation_fails() {
    let lab = Lab::new();
    let mut machine = lab.machine(1, json!({}));
    machine.spec.provider_id = Some(lab.create(&machine).await.unwrap().provider_id);
    lab.cloud.edit(&path(VM), |vm| vm["properties"]["provisioningState"] = "Failed".into());
    assert_eq!(lab.provider.find(&machine).await.unwrap().unwrap().state, "Running");
    unavailable(lab.create(&machine).await);
    assert_eq!(lab.targets("DELETE"), [""; 0]);
}

#[tokio::test]
async fn failed_operations_are_started_again_and_give_their_reason() {
    let lab = Lab::new();
    let machine = lab.machine(1, json!({}));
    let fail_twice = || (0..2).for_each(|_| lab.cloud.fail_next(&path(NIC), "SubnetIsFull"));
    fail_twice();
    assert!(unavailable(lab.create(&machine).await).contains("SubnetIsFull"));
    assert!(unavailable(lab.create(&machine).await).contains("is trying again"));
    lab.create(&machine).await.unwrap();

    fail_twice();
    lab.cloud.fail_next(&path(VM), "InternalOperationError");
    lab.cloud.fail_next(&path(DATA_DISK), "InternalOperationError");
    let error = contract::delete(&*lab.provider, &machine).await.unwrap_err().to_string();
    assert!(error.starts_with("deleting the network interface lab-worker-1-nic: SubnetIsFull"), "{error}");
    lab.delete_all_with(&machine).await;
}

#[tokio::test]
async fn a_listing_is_whole_or_an_error_and_stays_on_its_host() {
    static WAS_CALLED: AtomicBool = AtomicBool::new(false);
    let elsewhere = Server::start(|_| {
        WAS_CALLED.store(true, Ordering::SeqCst);
        None
    });
    let lab = Lab::new();
    let like = lab.machine(0, json!({}));
    for number in 0..5 {
        lab.cloud.edit(&path(&format!("Compute/virtualMachines/vm-{number}")), |vm| {
            let cluster = format!("0c105e72-0000-4000-8000-00000000000{}", number % 2 + 1);
            vm["tags"] = json!({"Drover-Cluster": cluster, "drover-machine": number.to_string()});
        });
    }
    let surveyed = lab.provider.survey(&like).await.unwrap();
    assert_eq!(surveyed.iter().map(|each| each.machine_uid.as_str()).collect::<Vec<_>>(), ["0", "2", "4"]);

    let page = json!({"value": [], "nextLink": elsewhere.url()});
    lab.cloud.answer_next("GET", "/virtualMachines", Response::json(200, &page));
    assert!(unavailable(lab.provider.survey(&like).await).ends_with("the next page is on another host"));
    assert!(!WAS_CALLED.load(Ordering::SeqCst));
}
