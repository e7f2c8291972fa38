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
async fn a_running_host_is_kept_whatever_failed() {
    for code in ["OSProvisioningTimedOut", "VMExtensionProvisioningError"] {
        let lab = Lab::new();
        lab.cloud.fail_next(&path(VM), code);
        assert_eq!(lab.create(&lab.machine(1, json!({}))).await.unwrap().state, "Running");
        assert_eq!(lab.targets("DELETE"), [""; 0]);
    }
}

#[tokio::test]
async fn a_vm_whose_id_was_recorded_is_not_replaced_when_a_later_operation_fails() {
    let lab = Lab::new();
    let mut machine = lab.machine(1, json!({}));
    machine.spec.provider_id = Some(lab.create(&machine).await.unwrap().provider_id);
    lab.cloud.edit(&path(VM), |vm| {
        vm["properties"]["provisioningState"] = "Failed".into();
        vm["properties"]["instanceView"]["statuses"] = json!([{"code": "PowerState/deallocated"}]);
    });
    assert_eq!(lab.provider.find(&machine).await.unwrap().unwrap().state, "Deallocated");
    unavailable(lab.create(&machine).await);
    assert_eq!(lab.targets("DELETE"), [""; 0]);
}

#[tokio::test]
async fn failed_operations_are_started_again_and_give_their_reason() {
    let lab = Lab::new();
    let machine = lab.machine(1, json!({}));
    let fail = |rest: &str| lab.cloud.fail_next(&path(rest), "InternalOperationError");
    let steps = [
        (ADDRESS, "creating the public address lab-lab-worker-1"),
        (NIC, "creating the network interface lab-worker-1-nic"),
        (OS_DISK, "tagging the disk lab-worker-1_OSDisk"),
    ];
    steps.iter().for_each(|(rest, _)| fail(rest));
    for (_, what) in steps {
        let error = unavailable(lab.create(&machine).await);
        assert!(error.starts_with(&format!("{what}: InternalOperationError: The mock was told")), "{error}");
    }
    lab.create(&machine).await.unwrap();

    [VM, DATA_DISK, NIC].into_iter().for_each(fail);
    for what in ["the VM lab-worker-1", "the network interface lab-worker-1-nic"] {
        let error = contract::delete(&*lab.provider, &machine).await.unwrap_err().to_string();
        assert!(error.starts_with(&format!("deleting {what}: InternalOperationError")), "{error}");
    }
    lab.delete_all_with(&machine).await;
}

#[tokio::test]
async fn a_failure_whose_reason_is_lost_or_barred_is_still_reported_and_repaired() {
    let mut lab = Lab::new();
    let machine = lab.machine(1, json!({"publicIP": false}));
    (0..3).for_each(|_| lab.cloud.fail_next(&path(NIC), "InternalServerError"));
    assert!(matches!(lab.provider.create(&machine).await, Err(ProviderError::Pending(_))));
    lab.provider = suite::provider(&lab.cloud);
    assert!(unavailable(lab.create(&machine).await).ends_with("is trying again"));
    assert!(unavailable(lab.create(&machine).await).contains("InternalServerError"));
    lab.cloud.answer_next("GET", "/operations/", refusal(403, "AuthorizationFailed"));
    assert!(unavailable(lab.create(&machine).await).ends_with("is trying again"));
    lab.create(&machine).await.unwrap();
}

#[tokio::test]
async fn a_vm_that_a_read_misses_is_not_overwritten() {
    let lab = Lab::new();
    let machine = lab.machine(1, json!({}));
    lab.cloud.edit(&path(VM), |_| {});
    let before = lab.resource(VM);
    // The address, the interface, and then the VM.
    let mut outcomes = Vec::new();
    for _ in 0..3 {
        lab.cloud.answer_next("GET", "/virtualMachines/", refusal(404, "ResourceNotFound"));
        outcomes.push(lab.provider.create(&machine).await);
    }
    assert!(matches!(&outcomes[2], Err(ProviderError::Pending(said)) if said.contains("PreconditionFailed")));
    assert_eq!(lab.resource(VM), before);
}

#[tokio::test]
async fn the_words_decide_where_a_code_covers_both_passing_and_lasting_faults() {
    let lab = Lab::new();
    let machine = lab.machine(1, json!({}));
    let table = [
        (400, "InvalidParameter", "The feature is not enabled for this subscription.", "Unavailable"),
        (400, "InvalidParameter", "Not in the cluster where the availability set is.", "Unavailable"),
        (400, "BadRequest", "The size cannot boot Hypervisor Generation '2'.", "Invalid"),
        (400, "BadRequest", "Something else.", "Unavailable"),
        (429, "RetryableError", "The subnet is being updated.", "Pending"),
    ];
    for (status, code, message, class) in table {
        let error = json!({"error": {"code": code, "message": message}});
        lab.cloud.answer_next("PUT", "/publicIPAddresses/", Response::json(status, &error));
        let outcome = format!("{:?}", lab.provider.create(&machine).await.unwrap_err());
        assert!(outcome.starts_with(class) && outcome.contains(code), "{outcome}");
    }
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
