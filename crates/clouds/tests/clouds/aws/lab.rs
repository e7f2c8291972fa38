//! The provider against moto.

use std::sync::Arc;
use std::time::Duration;

use drover_api::machine::Machine;
use drover_clouds::Settings;
use drover_machines::{Capacity, Provider, ProviderError, contract};
use drover_test_clouds::aws::{self, Api, Aws, texts};
use drover_test_clouds::{Forecast, TestCloud};
use serde_json::{Value, json};

use super::changed;
use crate::suite::{self, machine};

const CLUSTER: &str = "0c105e72-0000-4000-8000-000000000001";

/// Longer than any test.
const AGES: Duration = Duration::from_secs(3600);

/// moto takes seconds to start, so one serves them all.
#[tokio::test]
async fn moto_passes_the_suite_and_ec2s_own_cases() {
    let cloud = aws::start();
    suite::passes(&cloud).await;
    an_instance_is_described_as_upstream_does_and_joins_its_load_balancers(&cloud).await;
    a_launch_that_is_not_listed_is_not_repeated_even_with_other_user_data(&cloud).await;
    a_token_that_went_to_two_zones_ends_in_one_instance_or_in_none(&cloud).await;
    an_instance_that_dies_as_it_starts_is_replaced_unless_that_was_its_own_fault(&cloud).await;
    a_missing_load_balancer_holds_up_creation_but_not_deletion(&cloud).await;
    anothers_instance_of_the_same_name_is_left_alone_until_its_id_is_given(&cloud).await;
    the_address_of_an_instance_that_others_terminated_leaves_its_target_group(&cloud).await;
    a_role_is_assumed_once_and_a_wrong_key_is_refused(&cloud).await;
}

fn worker(cloud: &Aws, number: u32, fields: &Value) -> Machine {
    machine(number, changed(cloud.provider_spec(), fields))
}

fn count(cloud: &Aws, kind: &str) -> usize {
    cloud.inventory().iter().filter(|each| each.split(' ').next() == Some(kind)).count()
}

fn set_lag(cloud: &Aws, lag: Duration) {
    cloud.weather().set(Forecast { lag, ..Forecast::default() });
}

fn provider_with(cloud: &Aws, secret: &str, data: Value, settings: Settings) -> Arc<dyn Provider> {
    let mut secrets = cloud.secrets();
    secrets.insert(secret.into(), serde_json::from_value(data).unwrap());
    suite::provider_with(cloud, CLUSTER, secrets, settings)
}

async fn starts(provider: &dyn Provider, machine: &Machine) {
    let outcome = provider.create(machine).await;
    assert!(matches!(outcome, Err(ProviderError::Pending(_))), "{outcome:?}");
}

async fn is_held_up(provider: &dyn Provider, machine: &Machine, words: &str) {
    let outcome = provider.create(machine).await;
    assert!(matches!(&outcome, Err(ProviderError::Unavailable(said)) if said.contains(words)), "{outcome:?}");
}

async fn leaves_nothing(cloud: &Aws, machine: &Machine) {
    contract::delete(&*suite::provider(cloud), machine).await.unwrap();
    assert_eq!(cloud.inventory(), [""; 0]);
}

async fn an_instance_is_described_as_upstream_does_and_joins_its_load_balancers(cloud: &Aws) {
    let fields = json!({"spotMarketOptions": {}, "tags": [{"name": "<a> & é", "value": "</value>+%20"}]});
    let (provider, machine) = (suite::provider(cloud), worker(cloud, 20, &fields));
    let id = contract::create(&*provider, &machine).await.unwrap();
    assert_eq!(["disk", "nic", "member", "target"].map(|kind| count(cloud, kind)), [2, 1, 1, 2]);
    let found = provider.find(&machine).await.unwrap().unwrap();
    let instance_id = id.strip_prefix("aws:///us-east-1a/").unwrap();
    assert_eq!(found.provider_status, Some(json!({"instanceId": instance_id, "instanceState": "running"})));
    assert!(found.is_interruptible);
    let offered = Capacity { cpus: 4, memory_mib: 16384, gpus: 0, architecture: Some("amd64".into()) };
    assert_eq!(provider.capacity(&machine).await, Ok(Some(offered)));
    let other = provider.capacity(&worker(cloud, 20, &json!({"instanceType": "g5g.16xlarge"}))).await;
    assert_eq!(other.unwrap().map(|each| (each.gpus, each.architecture)), Some((2, Some("arm64".into()))));
    let kinds: Vec<_> = found.addresses.iter().map(|each| each.type_.as_str()).collect();
    assert_eq!(kinds, ["InternalIP", "ExternalIP", "InternalDNS", "Hostname", "InternalDNS", "ExternalDNS"]);
    let host = format!("ip-{}", found.addresses[0].address.replace('.', "-"));
    assert_eq!(found.addresses[4].address, format!("{host}.lab.example"));
    leaves_nothing(cloud, &machine).await;
}

async fn a_launch_that_is_not_listed_is_not_repeated_even_with_other_user_data(cloud: &Aws) {
    let machine = worker(cloud, 21, &json!({}));
    set_lag(cloud, AGES);
    for _ in 0..2 {
        starts(&*suite::provider(cloud), &machine).await;
    }
    let later = provider_with(cloud, "worker-user-data", json!({"userData": "new"}), suite::settings(cloud));
    is_held_up(&*later, &machine, "IdempotentParameterMismatch").await;
    set_lag(cloud, Duration::ZERO);
    contract::create(&*later, &machine).await.unwrap();
    assert_eq!(count(cloud, "instance"), 1);
    leaves_nothing(cloud, &machine).await;
}

async fn a_token_that_went_to_two_zones_ends_in_one_instance_or_in_none(cloud: &Aws) {
    let provider = suite::provider(cloud);
    for (number, is_finished) in [(22, true), (23, false)] {
        let in_zone = |zone| worker(cloud, number, &json!({"placement": {"availabilityZone": zone}}));
        let machine = in_zone("us-east-1a");
        set_lag(cloud, AGES);
        starts(&*provider, &machine).await;
        starts(&*provider, &in_zone("us-east-1b")).await;
        set_lag(cloud, Duration::ZERO);
        assert_eq!((count(cloud, "instance"), provider.leftovers(&machine).await.unwrap().len()), (2, 1));
        if is_finished {
            contract::create(&*provider, &machine).await.unwrap();
            assert_eq!(count(cloud, "instance"), 1);
        }
        leaves_nothing(cloud, &machine).await;
    }
}

async fn an_instance_that_dies_as_it_starts_is_replaced_unless_that_was_its_own_fault(cloud: &Aws) {
    let settings = Settings { lag: Some(Duration::ZERO), ..suite::settings(cloud) };
    let (patient, eager) =
        (suite::provider(cloud), suite::provider_with(cloud, CLUSTER, cloud.secrets(), settings));
    for (number, is_still_listed) in [(24, true), (25, false)] {
        let machine = worker(cloud, number, &json!({}));
        cloud.doom_next_launch("Server.InsufficientInstanceCapacity");
        starts(&*patient, &machine).await;
        is_held_up(&*patient, &machine, "Server.InsufficientInstanceCapacity").await;
        if !is_still_listed {
            cloud.forget_terminated();
        }
        contract::create(&*eager, &machine).await.unwrap();
        assert!(cloud.requests("RunInstances").last().unwrap()["ClientToken"].ends_with("-1"));
        assert_eq!(count(cloud, "instance"), 1);
        leaves_nothing(cloud, &machine).await;
    }
    let machine = worker(cloud, 26, &json!({}));
    cloud.doom_next_launch("Client.InvalidKMSKey.InvalidState");
    starts(&*eager, &machine).await;
    let outcome = eager.create(&machine).await;
    assert!(matches!(&outcome, Err(ProviderError::Invalid(said)) if said.contains("KMSKey")), "{outcome:?}");
    leaves_nothing(cloud, &machine).await;
}

async fn a_missing_load_balancer_holds_up_creation_but_not_deletion(cloud: &Aws) {
    for (number, kind) in [(27, "classic"), (28, "network")] {
        let balancers =
            json!([{"name": "lab-classic", "type": "classic"}, {"name": "missing", "type": kind}]);
        let (provider, machine) =
            (suite::provider(cloud), worker(cloud, number, &json!({"loadBalancers": balancers})));
        starts(&*provider, &machine).await;
        is_held_up(&*provider, &machine, "LoadBalancerNotFound").await;
        assert_eq!(count(cloud, "member"), 1);
        leaves_nothing(cloud, &machine).await;
    }
}

async fn anothers_instance_of_the_same_name_is_left_alone_until_its_id_is_given(cloud: &Aws) {
    let (provider, mut machine) = (suite::provider(cloud), worker(cloud, 29, &json!({})));
    let earlier = cloud.requests("RunInstances").remove(0);
    let kept = earlier.iter().filter(|(name, _)| name.starts_with("NetworkInterface") || *name == "ImageId");
    let kept: Vec<_> = kept.map(|(name, value)| format!("{name}={value}")).collect();
    let tag =
        ["ResourceType=instance", "Tag.1.Key=Name", "Tag.1.Value=lab-worker-29"].join("&TagSpecification.1.");
    let launch = format!("{}&MinCount=1&MaxCount=1&TagSpecification.1.{tag}", kept.join("&"));
    let id = texts(&cloud.call(Api::Ec2, "RunInstances", &launch), "instanceId").remove(0);

    assert!(!contract::create(&*provider, &machine).await.unwrap().ends_with(&id));
    let mut wildcard = machine.clone();
    wildcard.metadata.uid = Some("*".into());
    assert_eq!(provider.find(&wildcard).await, Ok(None));
    contract::delete(&*provider, &machine).await.unwrap();
    assert_eq!(count(cloud, "instance"), 1);
    machine.spec.provider_id = Some(format!("aws:///us-east-1a/{id}"));
    leaves_nothing(cloud, &machine).await;
}

async fn the_address_of_an_instance_that_others_terminated_leaves_its_target_group(cloud: &Aws) {
    let (provider, mut machine) = (suite::provider(cloud), worker(cloud, 30, &json!({})));
    let id = contract::create(&*provider, &machine).await.unwrap();
    let addresses = provider.find(&machine).await.unwrap().unwrap().addresses;
    let target = format!("target {}", addresses[0].address);
    machine.status.get_or_insert_default().addresses = addresses;

    let former_holder = Machine { status: machine.status.clone(), ..worker(cloud, 31, &json!({})) };
    provider.delete(&former_holder).await.unwrap();
    assert!(cloud.inventory().contains(&target));

    // AWS itself drops a terminated instance where it is known by its ID, and moto does not.
    let id = id.rsplit('/').next().unwrap();
    let member = format!("LoadBalancerName=lab-classic&Instances.member.1.InstanceId={id}");
    cloud.call(Api::Elb, "DeregisterInstancesFromLoadBalancer", &member);
    let group = &texts(
        &cloud.call(Api::ElbV2, "DescribeTargetGroups", "Names.member.1=lab-instance"),
        "TargetGroupArn",
    )[0];
    cloud.call(Api::ElbV2, "DeregisterTargets", &format!("TargetGroupArn={group}&Targets.member.1.Id={id}"));
    cloud.call(Api::Ec2, "TerminateInstances", &format!("InstanceId.1={id}"));
    assert_eq!(provider.leftovers(&machine).await.unwrap(), [format!("the {target} in lab-ip")]);
    assert_eq!(cloud.inventory(), [target]);
    leaves_nothing(cloud, &machine).await;
}

async fn a_role_is_assumed_once_and_a_wrong_key_is_refused(cloud: &Aws) {
    let (machine, file) = (worker(cloud, 32, &json!({})), tempfile::NamedTempFile::new().unwrap());
    let profile = format!(
        "[default]\nsts_regional_endpoints = regional\nrole_arn = arn:aws:iam::123456789012:role/machines\n\
         web_identity_token_file = {}",
        file.path().display()
    );
    let settings = Settings { token_file: Some(file.path().into()), ..suite::settings(cloud) };
    let provider = provider_with(cloud, "aws-cloud-credentials", json!({"credentials": profile}), settings);
    std::fs::write(&file, "expired").unwrap();
    is_held_up(&*provider, &machine, "InvalidIdentityToken").await;
    std::fs::write(&file, aws::WEB_IDENTITY_TOKEN).unwrap();
    contract::create(&*provider, &machine).await.unwrap();
    assert_eq!(cloud.requests("AssumeRoleWithWebIdentity").len(), 2);

    let mut keys = json!(cloud.secrets()["aws-cloud-credentials"]);
    keys["aws_secret_access_key"] = "wrong".into();
    let provider = provider_with(cloud, "aws-cloud-credentials", keys, suite::settings(cloud));
    is_held_up(&*provider, &machine, "AuthFailure").await;
    leaves_nothing(cloud, &machine).await;
}
