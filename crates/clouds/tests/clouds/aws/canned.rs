//! The provider against canned answers.

use drover_clouds::Settings;
use drover_machines::{Capacity, ProviderError, contract};
use drover_test_clouds::TestCloud;
use drover_test_clouds::aws::Form;
use serde_json::{Value, json};

use super::mock::{Mock, UID, error, listing, ok};
use super::worker;
use crate::suite;

/// The launch's parameters, each as `NAME=VALUE`.
async fn launch(fields: &Value) -> Vec<String> {
    let mock = Mock::start(|_, _| None);
    let outcome = suite::provider(&mock).create(&worker(fields)).await;
    assert_eq!(outcome, Err(ProviderError::Pending("the instance i-1 is starting".into())));
    mock.requests("RunInstances")[0].iter().map(|(name, value)| format!("{name}={value}")).collect()
}

#[tokio::test]
async fn the_installers_spec_becomes_this_request() {
    let mut sent = launch(&json!({})).await;
    let tags = ["Name", "drover-cluster", "drover-machine", "kubernetes.io/cluster/lab"];
    let values = ["lab-worker-1", "0c105e72-0000-4000-8000-000000000001", UID, "owned"];
    for (number, kind) in (1..).zip(["instance", "volume", "network-interface"]) {
        assert!(sent.contains(&format!("TagSpecification.{number}.ResourceType={kind}")));
        for (position, (key, value)) in (1..).zip(tags.iter().zip(values)) {
            let at = format!("TagSpecification.{number}.Tag.{position}");
            assert!(
                sent.contains(&format!("{at}.Key={key}")) && sent.contains(&format!("{at}.Value={value}"))
            );
        }
    }
    sent.retain(|each| !each.starts_with("TagSpecification."));
    let expected = format!(
        "Action=RunInstances BlockDeviceMapping.1.DeviceName=/dev/xvda BlockDeviceMapping.1.Ebs.DeleteOnTermination=true
         BlockDeviceMapping.1.Ebs.Encrypted=true BlockDeviceMapping.1.Ebs.VolumeSize=120
         BlockDeviceMapping.1.Ebs.VolumeType=gp3 BlockDeviceMapping.2.DeviceName=/dev/xvdz
         BlockDeviceMapping.2.Ebs.DeleteOnTermination=true BlockDeviceMapping.2.Ebs.VolumeSize=9
         ClientToken=drover-{UID}-0 IamInstanceProfile.Name=lab-worker-profile ImageId=ami-1 InstanceType=m6i.xlarge
         MaxCount=1 MinCount=1 NetworkInterface.1.DeleteOnTermination=true NetworkInterface.1.DeviceIndex=0
         NetworkInterface.1.SecurityGroupId.1=sg-1 NetworkInterface.1.SubnetId=subnet-1
         Placement.AvailabilityZone=us-east-1a UserData=e30K Version=2016-11-15"
    );
    assert_eq!(sent, expected.split_whitespace().collect::<Vec<_>>());
}

#[tokio::test]
async fn each_option_reaches_the_request() {
    let host = json!({"affinity": "DedicatedHost", "dedicatedHost": {"id": "h-1"}});
    let ebs = json!({
        "volumeType": "gp3", "iops": 4000, "throughputMib": 250, "kmsKey": {"arn": "arn:k"}, "deleteOnTermination": false,
    });
    let devices = json!([{"ebs": ebs}, {"deviceName": "b", "virtualName": "ephemeral0"}, {"deviceName": "c", "noDevice": ""}]);
    for (fields, expected) in [
        (json!({"instanceType": "", "userDataSecret": null, "credentialsSecret": null}), "InstanceType=m5.large"),
        (json!({"keyName": "k", "iamInstanceProfile": {"arn": "arn:p"}}), "KeyName=k IamInstanceProfile.Arn=arn:p"),
        (
            json!({"publicIp": true, "networkInterfaceType": "EFA"}),
            "NetworkInterface.1.AssociateCarrierIpAddress=true NetworkInterface.1.InterfaceType=efa",
        ),
        (json!({"metadataServiceOptions": {"authentication": "Required"}}), "MetadataOptions.HttpTokens=required"),
        (json!({"cpuOptions": {"confidentialCompute": "Disabled"}}), "CpuOptions.AmdSevSnp=disabled"),
        (
            json!({"placementGroupName": "g", "placementGroupPartition": 3}),
            "Placement.GroupName=g Placement.PartitionNumber=3",
        ),
        (
            json!({"placement": {"region": "us-east-1", "tenancy": "host", "host": host}}),
            "Placement.Tenancy=host Placement.Affinity=host Placement.HostId=h-1",
        ),
        (
            json!({"spotMarketOptions": {"maxPrice": "0.5"}}),
            "InstanceMarketOptions.MarketType=spot InstanceMarketOptions.SpotOptions.MaxPrice=0.5
             InstanceMarketOptions.SpotOptions.SpotInstanceType=one-time
             TagSpecification.4.ResourceType=spot-instances-request",
        ),
        (
            json!({"marketType": "CapacityBlock", "capacityReservationId": "cr-0123456789abcdef0"}),
            "InstanceMarketOptions.MarketType=capacity-block
             CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId=cr-0123456789abcdef0",
        ),
        (
            json!({"blockDevices": devices}),
            "BlockDeviceMapping.1.Ebs.Iops=4000 BlockDeviceMapping.1.Ebs.Throughput=250
             BlockDeviceMapping.1.Ebs.KmsKeyId=arn:k BlockDeviceMapping.1.Ebs.DeleteOnTermination=false
             BlockDeviceMapping.2.VirtualName=ephemeral0 BlockDeviceMapping.3.NoDevice=",
        ),
        (
            json!({"tags": [{"name": "Name", "value": "mine"}, {"name": "a", "value": "é+&MaxCount=9"}]}),
            "TagSpecification.1.Tag.1.Value=lab-worker-1 TagSpecification.1.Tag.2.Value=é+&MaxCount=9 MaxCount=1",
        ),
    ] {
        let sent = launch(&fields).await;
        for parameter in expected.split_whitespace() {
            assert!(sent.iter().any(|each| each == parameter), "no {parameter} in {sent:?}");
        }
    }
}

#[tokio::test]
async fn only_what_can_never_work_fails_a_machine() {
    for (status, code, message, class) in [
        (400, "InvalidParameterValue", "Invalid value 'x' for InstanceType.", "Invalid("),
        (400, "InvalidAMIID.Malformed", "Invalid id", "Invalid("),
        (
            400,
            "InvalidParameterValue",
            "Value (p) for parameter iamInstanceProfile.name is invalid.",
            "Unavailable(",
        ),
        (400, "InvalidParameterDependency", "KmsKeyId requires Encrypted", "Invalid("),
        (400, "InvalidParameterValue", "There aren't sufficient free Ipv4 addresses", "Unavailable("),
        (400, "InvalidAMIID.Unavailable", "No longer available", "Unavailable("),
        (400, "InvalidGroup.NotFound", "No such group", "Unavailable("),
        (400, "VcpuLimitExceeded", "Too many", "Unavailable("),
        (400, "IdempotentParameterMismatch", "Other arguments", "Unavailable("),
        (400, "NewerThanThisCode", "Who knows", "Unavailable("),
        (403, "UnauthorizedOperation", "Not allowed", "Unavailable("),
        (500, "InsufficientInstanceCapacity", "None left", "Unavailable("),
        (503, "RequestLimitExceeded", "Slow down", "Throttled("),
    ] {
        let mock =
            Mock::start(move |action, _| (action == "RunInstances").then(|| error(status, code, message)));
        let said = format!("{:?}", suite::provider(&mock).create(&worker(&json!({}))).await.unwrap_err());
        assert!(said.starts_with(class) && said.contains(&format!("{code}: {message}")), "{said}");
    }
}

#[tokio::test]
async fn an_answer_that_is_not_a_whole_listing_is_never_absence() {
    for answer in [
        (200, "<html>Welcome</html>".into()),
        (200, "<DescribeInstancesResponse><reservationSet>".into()),
        (502, "Bad gateway".into()),
        ok("DescribeInstances", ""),
        listing("i-1", ""),
        error(400, "InvalidParameterValue", "The filter is invalid"),
    ] {
        let mock = Mock::start(move |_, _| Some(answer.clone()));
        let found = suite::provider(&mock).find(&worker(&json!({}))).await;
        assert!(matches!(found, Err(ProviderError::Unavailable(_))), "{found:?}");
    }
}

#[tokio::test]
async fn a_listing_goes_on_after_an_empty_page() {
    let mock = Mock::start(|action, form| match form.get("NextToken").map(String::as_str) {
        Some("a+b&c") => Some(listing("i-1", "stopped")),
        _ => Some(ok(action, "<reservationSet/><nextToken>a+b&amp;c</nextToken>")),
    });
    let found = suite::provider(&mock).find(&worker(&json!({}))).await.unwrap().unwrap();
    assert_eq!((&*found.provider_id, &*found.state), ("aws:///us-east-1a/i-1", "stopped"));
}

#[tokio::test]
async fn a_copy_of_an_instance_is_left_alone_though_it_has_the_tags() {
    let copy = listing("i-2", "running").1.replace("<clientToken>drover-", "<clientToken>console-");
    let mock = Mock::start(move |action, _| (action == "DescribeInstances").then(|| (200, copy.clone())));
    let (provider, machine) = (suite::provider(&mock), worker(&json!({})));
    provider.delete(&machine).await.unwrap();
    assert_eq!(provider.find(&machine).await.unwrap(), None);
    assert!(mock.requests("TerminateInstances").is_empty());
}

#[tokio::test]
async fn a_token_that_is_refused_as_spent_gives_way_to_the_next() {
    let is_first = |form: &Form| form.get("ClientToken").is_some_and(|token| token.ends_with("-0"));
    let mock =
        Mock::start(move |_, form| is_first(form).then(|| error(400, "IdempotentInstanceTerminated", "")));
    let outcome = suite::provider(&mock).create(&worker(&json!({}))).await;
    assert!(matches!(outcome, Err(ProviderError::Pending(_))), "{outcome:?}");
    assert_eq!(mock.requests("RunInstances")[1]["ClientToken"], format!("drover-{UID}-1"));
}

#[tokio::test]
async fn deletion_gets_past_a_missing_load_balancer_and_a_permission_that_openshift_does_not_grant() {
    let mock = Mock::start(|action, _| match action {
        "DescribeInstances" => Some(listing("i-1", "running")),
        "DescribeLoadBalancers" => Some(error(400, "LoadBalancerNotFound", "")),
        "DeregisterInstancesFromLoadBalancer" => Some(error(403, "AccessDenied", "")),
        "TerminateInstances" => Some(error(400, "InvalidInstanceID.NotFound", "")),
        _ => None,
    });
    let balancers = json!([{"name": "a", "type": "classic"}, {"name": "b", "type": "network"}]);
    suite::provider(&mock).delete(&worker(&json!({"loadBalancers": balancers}))).await.unwrap();
    assert_eq!(mock.requests("TerminateInstances")[0]["InstanceId.1"], "i-1");
}

#[tokio::test]
async fn a_machine_with_a_faulty_spec_fails_and_can_be_deleted() {
    let mock = Mock::start(|_, _| None);
    let provider = suite::provider(&mock);
    for fields in [
        json!({"placement": "here"}),
        json!({"tags": 1}),
        json!({"ami": {}, "credentialsSecret": {"name": "no"}}),
    ] {
        let machine = worker(&fields);
        assert!(matches!(provider.create(&machine).await, Err(ProviderError::Invalid(_))));
        contract::delete(&*provider, &machine).await.unwrap();
    }
    assert_eq!(mock.inventory(), [""; 0]);
    assert!(provider.find(&worker(&json!({"credentialsSecret": {"name": "no"}}))).await.is_err());
}

#[tokio::test]
async fn a_recorded_instance_is_sought_in_its_own_region_whatever_the_spec_says() {
    let mock = Mock::start(|_, _| None);
    let mut machine = worker(&json!({"ami": 5}));
    machine.spec.provider_id = Some("aws:///eu-west-3b/i-1".into());
    assert_eq!(suite::provider(&mock).find(&machine).await, Ok(None));
    assert!(mock.requests.lock()[0].1.header("authorization").contains("/eu-west-3/ec2/"));
}

#[tokio::test]
async fn the_default_profile_signs_and_its_token_stays_out_of_errors() {
    let mock = Mock::start(|_, _| Some(error(403, "SignatureDoesNotMatch", "x-amz-security-token:session")));
    let file = "[other]\naws_access_key_id=NO\n[default]\r\n# a\naws_access_key_id = FILE ; b\n\
        aws_secret_access_key=s\naws_session_token=session\n";
    let provider = mock.provider_with(&json!({"credentials": file, "aws_access_key_id": "NO"}));
    let said = provider.find(&worker(&json!({}))).await.unwrap_err().to_string();
    assert_eq!(said, "DescribeInstances: SignatureDoesNotMatch: x-amz-security-token:***");
    assert!(mock.requests.lock()[0].1.header("authorization").contains("Credential=FILE/"));
}

#[tokio::test]
async fn credentials_that_cannot_or_may_not_be_used_lead_to_no_request() {
    let mock = Mock::start(|_, _| None);
    let file = |lines: &str| json!({"credentials": format!("[default]\n{lines}")});
    for (credentials, words) in [
        (json!({"aws_access_key_id": "a"}), "has no aws_secret_access_key"),
        (json!({"aws_access_key_id": "a\nb", "aws_secret_access_key": "s"}), "has a key with a space"),
        (file("credential_process = true"), "sets credential_process"),
        (file("role_arn = r"), "without web_identity_token_file"),
        (file("role_arn = r\nweb_identity_token_file = unlisted"), "--cloud-token-file does not"),
    ] {
        let found = mock.provider_with(&credentials).find(&worker(&json!({}))).await;
        assert!(matches!(&found, Err(ProviderError::Unavailable(said)) if said.contains(words)), "{found:?}");
    }
    assert!(mock.requests.lock().is_empty());
}

#[test]
fn a_confined_process_declines_a_machine_unless_all_that_it_needs_is_on_loopback() {
    let mock = Mock::start(|_, _| None);
    let settings =
        Settings { endpoints: vec![mock.endpoints()[0].parse().unwrap()], ..suite::settings(&mock) };
    let provider = suite::provider_with(&mock, "cluster", mock.secrets(), settings);
    assert_eq!(provider.declines(&worker(&json!({}))), None);
    let balanced = worker(&json!({"loadBalancers": [{"name": "a", "type": "classic"}]}));
    assert!(provider.declines(&balanced).unwrap().contains("endpoint elb"));
}

#[tokio::test]
async fn a_faulty_spec_does_not_turn_a_failure_to_sign_in_into_absence() {
    let (mock, file) =
        (Mock::start(|_, _| Some(error(400, "Throttling", ""))), tempfile::NamedTempFile::new().unwrap());
    let profile = format!("[default]\nrole_arn = r\nweb_identity_token_file = {}", file.path().display());
    let mut secrets = mock.secrets();
    secrets.insert("aws-cloud-credentials".into(), [("credentials".into(), profile)].into());
    let settings = Settings { token_file: Some(file.path().into()), ..suite::settings(&mock) };
    let provider = suite::provider_with(&mock, "cluster", secrets, settings);
    let found = provider.find(&worker(&json!({"ami": {}}))).await;
    assert!(matches!(found, Err(ProviderError::Throttled(..))), "{found:?}");
}

#[tokio::test]
async fn only_a_known_ending_at_the_start_fails_a_machine() {
    for (code, is_final) in [
        ("Client.InternalError", true),
        ("Client.InvalidKMSKey.InvalidState", true),
        ("Client.UserInitiatedShutdown", true),
        ("Client.InvalidSnapshot.NotFound", false),
        ("Client.VolumeLimitExceeded", false),
        ("Client.NewerThanThisCode", false),
        ("Server.SpotInstanceTermination", false),
    ] {
        let ending = format!("<stateReason><code>{code}</code></stateReason><tagSet>");
        let listed = listing("i-0", "terminated").1.replace("<tagSet>", &ending);
        let mock =
            Mock::start(move |action, _| (action == "DescribeInstances").then(|| (200, listed.clone())));
        let outcome = suite::provider(&mock).create(&worker(&json!({}))).await;
        assert_eq!(matches!(outcome, Err(ProviderError::Invalid(_))), is_final, "{code}: {outcome:?}");
        assert_eq!(mock.inventory().is_empty(), is_final, "{code}");
    }
}

#[tokio::test]
async fn capacity_is_that_of_the_named_or_the_default_type() {
    let offer = "<instanceTypeSet><item><vCpuInfo><defaultVCpus>4</defaultVCpus></vCpuInfo>
        <memoryInfo><sizeInMiB>16384</sizeInMiB></memoryInfo>
        <gpuInfo><gpus><item><count>2</count></item><item><count>1</count></item></gpus></gpuInfo>
        <processorInfo><supportedArchitectures><item>i386</item><item>x86_64</item></supportedArchitectures>
        </processorInfo></item></instanceTypeSet>";
    let mock = Mock::start(move |action, form| match form.get("InstanceType.1")?.as_str() {
        "m5.large" => Some(ok(action, offer)),
        "unlisted" => Some(ok(action, "<instanceTypeSet/>")),
        _ => Some(error(400, "InvalidInstanceType", "No such type")),
    });
    let capacity =
        async |name| suite::provider(&mock).capacity(&worker(&json!({"instanceType": name}))).await;
    let offered = Capacity { cpus: 4, memory_mib: 16384, gpus: 3, architecture: Some("amd64".into()) };
    for name in ["m5.large", ""] {
        assert_eq!(capacity(name).await, Ok(Some(offered.clone())));
    }
    assert!(matches!(capacity("unlisted").await, Err(ProviderError::Unavailable(_))));
    assert!(matches!(capacity("m0.imaginary").await, Err(ProviderError::Invalid(_))));
}
