//! The parameters that the proxy lets through, each of which is in the API's description. moto would ignore one
//! that is misspelt.

use super::{Api, Form};

const LISTING: &str = "Filter.N.Name Filter.N.Value.N MaxResults NextToken";

const LAUNCH: &str = "
    ClientToken ImageId InstanceType KeyName MaxCount MinCount UserData
    BlockDeviceMapping.N.DeviceName BlockDeviceMapping.N.NoDevice BlockDeviceMapping.N.VirtualName
    BlockDeviceMapping.N.Ebs.DeleteOnTermination BlockDeviceMapping.N.Ebs.Encrypted BlockDeviceMapping.N.Ebs.Iops
    BlockDeviceMapping.N.Ebs.KmsKeyId BlockDeviceMapping.N.Ebs.Throughput BlockDeviceMapping.N.Ebs.VolumeSize
    BlockDeviceMapping.N.Ebs.VolumeType
    CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId
    CpuOptions.AmdSevSnp IamInstanceProfile.Arn IamInstanceProfile.Name MetadataOptions.HttpTokens
    InstanceMarketOptions.MarketType InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior
    InstanceMarketOptions.SpotOptions.MaxPrice InstanceMarketOptions.SpotOptions.SpotInstanceType
    NetworkInterface.N.AssociateCarrierIpAddress NetworkInterface.N.AssociatePublicIpAddress
    NetworkInterface.N.DeleteOnTermination NetworkInterface.N.DeviceIndex NetworkInterface.N.InterfaceType
    NetworkInterface.N.SecurityGroupId.N NetworkInterface.N.SubnetId
    Placement.Affinity Placement.AvailabilityZone Placement.GroupName Placement.HostId Placement.PartitionNumber
    Placement.Tenancy TagSpecification.N.ResourceType TagSpecification.N.Tag.N.Key TagSpecification.N.Tag.N.Value";

const MEMBERS: &str = "LoadBalancerName Instances.member.N.InstanceId";
const TARGETS: &str = "TargetGroupArn Targets.member.N.Id";

const ACTIONS: [(Api, &str, [&str; 2]); 18] = [
    (Api::Ec2, "DescribeAvailabilityZones", ["ZoneName.N", ""]),
    (Api::Ec2, "DescribeDhcpOptions", ["DhcpOptionsId.N", LISTING]),
    (Api::Ec2, "DescribeImages", ["ImageId.N", LISTING]),
    (Api::Ec2, "DescribeInstanceTypes", ["InstanceType.N", LISTING]),
    (Api::Ec2, "DescribeInstances", ["InstanceId.N", LISTING]),
    (Api::Ec2, "DescribeSecurityGroups", ["GroupId.N", LISTING]),
    (Api::Ec2, "DescribeSubnets", ["SubnetId.N", LISTING]),
    (Api::Ec2, "DescribeVpcs", ["VpcId.N", LISTING]),
    (Api::Ec2, "RunInstances", [LAUNCH, ""]),
    (Api::Ec2, "TerminateInstances", ["InstanceId.N", ""]),
    (Api::Elb, "DeregisterInstancesFromLoadBalancer", [MEMBERS, ""]),
    (Api::Elb, "RegisterInstancesWithLoadBalancer", [MEMBERS, ""]),
    (Api::ElbV2, "DeregisterTargets", [TARGETS, ""]),
    (Api::ElbV2, "DescribeLoadBalancers", ["Names.member.N", "Marker PageSize"]),
    (Api::ElbV2, "DescribeTargetGroups", ["LoadBalancerArn", "Marker PageSize"]),
    (Api::ElbV2, "DescribeTargetHealth", ["TargetGroupArn", ""]),
    (Api::ElbV2, "RegisterTargets", [TARGETS, ""]),
    (Api::Sts, "AssumeRoleWithWebIdentity", ["RoleArn RoleSessionName WebIdentityToken", ""]),
];

/// The action or parameter that is not known, if there is one.
pub fn unknown(api: Api, form: &Form) -> Option<&String> {
    let action = &form["Action"];
    let Some((.., lists)) = ACTIONS.iter().find(|(each, name, _)| *each == api && name == action) else {
        return Some(action);
    };
    let known: Vec<_> =
        lists.iter().flat_map(|list| list.split_whitespace()).chain(["Action", "Version"]).collect();
    form.keys().find(|name| {
        let parts =
            name.split('.').map(|part| if part.parse::<u8>().is_ok_and(|n| n > 0) { "N" } else { part });
        !known.contains(&parts.collect::<Vec<_>>().join(".").as_str())
    })
}
