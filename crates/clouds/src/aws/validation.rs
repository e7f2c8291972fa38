//! The faults in an `AWSMachineProviderConfig` that show without a cloud.

use drover_manifest::{FieldPath, Finding, is_subdomain, printable, schema};
use serde_json::{Map, Value, json};

use super::account::{region, region_of};
use super::config::{
    AFFINITIES, AUTHENTICATIONS, BlockDevice, CONFIDENTIALITIES, Config, INTERFACE_TYPES, Reference,
};
use super::request::{CLUSTER_TAG, is_reserved};
use crate::spec;

const API_VERSIONS: [&str; 2] = ["machine.openshift.io/v1beta1", "awsproviderconfig.openshift.io/v1beta1"];

/// EC2 allows 50, and four are the provider's own.
const MOST_TAGS: usize = 46;
const MOST_TAG_NAME: usize = 128;
const MOST_TAG_VALUE: usize = 256;
const MOST_BALANCER_NAME: usize = 32;
const MOST_PARTITIONS: u32 = 7;

pub(crate) fn validate(value: &Value, at: &FieldPath) -> Vec<Finding> {
    let mut report = Report { at, findings: schema::check(value, &shape(), at) };
    if report.findings.iter().any(Finding::is_error) {
        return report.findings;
    }
    match spec::parse::<Config>(value, at) {
        Ok(config) => {
            report.basics(&config);
            report.references(&config);
            report.placement(&config);
            report.market(&config);
            report.tags(&config);
            report.block_devices(&config.block_devices);
        }
        Err(finding) => report.findings.push(finding),
    }
    report.findings
}

fn shape() -> Value {
    let fields = |texts: &[&str], others: Value| {
        let mut all: Map<_, _> =
            texts.iter().map(|name| ((*name).into(), json!({"type": "string"}))).collect();
        all.extend(others.as_object().cloned().unwrap_or_default());
        json!({"type": "object", "properties": all})
    };
    let texts = |names: &[&str]| fields(names, Value::Null);
    let list = |items: &Value| json!({"type": "array", "items": items});
    let (flag, count) = (json!({"type": "boolean"}), json!({"type": "integer", "minimum": 0}));
    let filter = fields(&["name"], json!({"values": list(&json!({"type": "string"}))}));
    let reference = fields(&["id", "arn"], json!({"filters": list(&filter)}));
    let ebs = json!({
        "deleteOnTermination": flag, "encrypted": flag, "kmsKey": reference,
        "iops": count, "throughputMib": count, "volumeSize": count,
    });
    let device =
        fields(&["deviceName", "noDevice", "virtualName"], json!({"ebs": fields(&["volumeType"], ebs)}));
    let dedicated = fields(&["id", "allocationStrategy"], json!({"dynamicHostAllocation": {}}));
    let host = fields(&["affinity"], json!({"dedicatedHost": dedicated}));
    let others = json!({
        "metadata": {}, "ami": reference, "iamInstanceProfile": reference, "subnet": reference,
        "securityGroups": list(&reference), "blockDevices": list(&device),
        "userDataSecret": texts(&["name"]), "credentialsSecret": texts(&["name"]),
        "deviceIndex": count, "placementGroupPartition": count, "publicIp": flag,
        "placement": fields(&["region", "availabilityZone", "tenancy"], json!({"host": host})),
        "tags": list(&texts(&["name", "value"])), "loadBalancers": list(&texts(&["name", "type"])),
        "cpuOptions": texts(&["confidentialCompute"]), "spotMarketOptions": texts(&["maxPrice"]),
        "metadataServiceOptions": texts(&["authentication"]),
    });
    let plain = "apiVersion kind instanceType keyName networkInterfaceType placementGroupName \
        capacityReservationId marketType";
    fields(&plain.split_whitespace().collect::<Vec<_>>(), others)
}

struct Report<'a> {
    at: &'a FieldPath,
    findings: Vec<Finding>,
}

impl Report<'_> {
    /// From a path such as `tags.0.name`.
    fn field(&self, path: &str) -> FieldPath {
        path.split('.').fold(self.at.clone(), |at, step| step.parse().map_or(at.key(step), |n| at.index(n)))
    }

    fn refuse(&mut self, is_faulty: bool, path: &str, complaint: &str) {
        self.add(is_faulty, path, complaint, Finding::error);
    }

    fn warn(&mut self, is_odd: bool, path: &str, complaint: &str) {
        self.add(is_odd, path, complaint, Finding::warning);
    }

    fn add(&mut self, applies: bool, path: &str, complaint: &str, finding: fn(FieldPath, String) -> Finding) {
        if applies {
            let field = self.field(path);
            let message = format!("`{}` {complaint}", field.last_key().unwrap_or(path));
            self.findings.push(finding(field, message));
        }
    }

    fn choice(&mut self, path: &str, value: &str, allowed: &[&str]) {
        if !value.is_empty() && !allowed.contains(&value) {
            let what = path.rsplit('.').next().unwrap_or(path);
            self.findings.push(Finding::not_one_of(self.field(path), what, value, allowed));
        }
    }

    fn basics(&mut self, config: &Config) {
        let version = config.api_version.as_str();
        let is_strange = !version.is_empty() && !API_VERSIONS.contains(&version);
        self.warn(is_strange, "apiVersion", &format!("is read as {}", API_VERSIONS[0]));
        for (path, secret) in [
            ("userDataSecret.name", &config.user_data_secret),
            ("credentialsSecret.name", &config.credentials_secret),
        ] {
            self.refuse(!secret.name.is_empty() && !is_subdomain(&secret.name), path, "cannot name a Secret");
        }
        for (path, value, choices) in [
            ("networkInterfaceType", &config.network_interface_type, INTERFACE_TYPES),
            ("cpuOptions.confidentialCompute", &config.cpu_options.confidential_compute, CONFIDENTIALITIES),
            (
                "metadataServiceOptions.authentication",
                &config.metadata_service_options.authentication,
                AUTHENTICATIONS,
            ),
            ("placement.host.affinity", &config.placement.host.affinity, AFFINITIES),
        ] {
            self.choice(path, value, &choices.map(|(choice, _)| choice));
        }
        for (index, balancer) in config.load_balancers.iter().enumerate() {
            let is_plain = balancer.name.bytes().all(|each| each.is_ascii_alphanumeric() || each == b'-');
            let is_name = is_plain && (1..=MOST_BALANCER_NAME).contains(&balancer.name.len());
            let rule = format!("must be 1 to {MOST_BALANCER_NAME} letters, digits and hyphens");
            self.refuse(!is_name, &format!("loadBalancers.{index}.name"), &rule);
            let path = format!("loadBalancers.{index}.type");
            self.refuse(balancer.kind.is_empty(), &path, "is required");
            self.choice(&path, &balancer.kind, &["classic", "network"]);
        }
    }

    fn references(&mut self, config: &Config) {
        self.refuse(config.ami.is_empty(), "ami", "needs an id or filters");
        self.by_id_or_filters("ami", &config.ami);
        let names_owner = config.ami.filters.iter().any(|each| each.name.starts_with("owner-"));
        let is_open = config.ami.id.is_empty() && !config.ami.filters.is_empty() && !names_owner;
        self.warn(is_open, "ami.filters", "has no owner-id, so anyone's public image may match");
        self.warn(config.subnet.is_empty(), "subnet", "is not set, so any subnet may be taken");
        self.by_id_or_filters("subnet", &config.subnet);
        self.refuse(config.security_groups.iter().all(Reference::is_empty), "securityGroups", "is required");
        for (index, group) in config.security_groups.iter().enumerate() {
            self.by_id_or_filters(&format!("securityGroups.{index}"), group);
        }
        self.by_id_or_arn("iamInstanceProfile", &config.iam_instance_profile);
    }

    fn by_id_or_filters(&mut self, path: &str, reference: &Reference) {
        let (has_arn, has_other) =
            (!reference.arn.is_empty(), !reference.id.is_empty() || !reference.filters.is_empty());
        self.refuse(has_arn && !has_other, &format!("{path}.arn"), "is not supported: use id or filters");
        self.warn(has_arn && has_other, &format!("{path}.arn"), "is ignored beside an id or filters");
        let has_both = !reference.id.is_empty() && !reference.filters.is_empty();
        self.warn(has_both, &format!("{path}.filters"), "is ignored beside an id");
        for (index, filter) in reference.filters.iter().enumerate() {
            self.refuse(filter.name.is_empty(), &format!("{path}.filters.{index}.name"), "is required");
            self.refuse(filter.values.is_empty(), &format!("{path}.filters.{index}.values"), "is required");
        }
    }

    fn by_id_or_arn(&mut self, path: &str, reference: &Reference) {
        self.refuse(
            !reference.filters.is_empty(),
            &format!("{path}.filters"),
            "is not supported: use id or arn",
        );
        let has_both = !reference.id.is_empty() && !reference.arn.is_empty();
        self.warn(has_both, &format!("{path}.arn"), "is ignored beside an id");
    }

    fn placement(&mut self, config: &Config) {
        let (placement, zone) = (&config.placement, &config.placement.availability_zone);
        let region = region(&placement.region, zone);
        self.refuse(region.is_none(), "placement.region", "must name a region, such as us-east-1");
        let is_elsewhere = region.is_some() && !zone.is_empty() && region_of(zone) != region;
        self.refuse(is_elsewhere, "placement.availabilityZone", "is not in the region");
        self.choice("placement.tenancy", &placement.tenancy, &["default", "dedicated", "host"]);

        let (partition, path) = (config.placement_group_partition, "placementGroupPartition");
        self.refuse(partition > MOST_PARTITIONS, path, &format!("must be from 1 to {MOST_PARTITIONS}"));
        self.refuse(
            partition > 0 && config.placement_group_name.is_empty(),
            path,
            "needs a placementGroupName",
        );

        let (affinity, host) = (&placement.host.affinity, &placement.host.dedicated_host);
        let path = |name| format!("placement.host.dedicatedHost.{name}");
        let (is_dynamic, instead) =
            (host.allocation_strategy == "Dynamic", "allocate a host, and give its id");
        self.choice(&path("allocationStrategy"), &host.allocation_strategy, &["UserProvided", "Dynamic"]);
        self.refuse(is_dynamic, &path("allocationStrategy"), &format!("cannot be Dynamic: {instead}"));
        let is_asked = host.dynamic_host_allocation.is_some();
        self.refuse(is_asked, &path("dynamicHostAllocation"), &format!("is not supported: {instead}"));
        self.refuse(
            affinity == "DedicatedHost" && host.id.is_empty() && !is_dynamic,
            &path("id"),
            "is required",
        );
        let is_hosted = !affinity.is_empty() || !host.id.is_empty();
        self.refuse(is_hosted && placement.tenancy != "host", "placement.host", "needs the tenancy `host`");
    }

    fn market(&mut self, config: &Config) {
        let (market, reservation) = (config.market_type.as_str(), &config.capacity_reservation_id);
        self.choice("marketType", market, &["OnDemand", "Spot", "CapacityBlock"]);
        let is_at_odds =
            config.spot_market_options.is_some() && ["OnDemand", "CapacityBlock"].contains(&market);
        self.refuse(is_at_odds, "spotMarketOptions", &format!("cannot go with the marketType {market}"));
        let price = config.spot_market_options.as_ref().map_or("", |options| &options.max_price);
        let is_price = price.parse::<f64>().is_ok_and(|price| price.is_finite() && price > 0.0);
        self.refuse(
            !price.is_empty() && !is_price,
            "spotMarketOptions.maxPrice",
            "must be a number of dollars",
        );

        let path = "capacityReservationId";
        if reservation.is_empty() {
            return self.refuse(market == "CapacityBlock", path, "is required for a CapacityBlock");
        }
        let digits = reservation.strip_prefix("cr-").unwrap_or_default();
        let is_id =
            digits.len() == 17 && digits.bytes().all(|each| matches!(each, b'0'..=b'9' | b'a'..=b'f'));
        self.refuse(!is_id, path, "must be cr- and 17 hexadecimal digits");
        self.refuse(config.is_spot(), path, "cannot go with a spot instance");
    }

    fn tags(&mut self, config: &Config) {
        let own = config.tags.iter().filter(|tag| !is_reserved(&tag.name)).count();
        self.refuse(own > MOST_TAGS, "tags", &format!("may have at most {MOST_TAGS} items"));
        for (index, tag) in config.tags.iter().enumerate() {
            let path = format!("tags.{index}.name");
            let fits = (1..=MOST_TAG_NAME).contains(&tag.name.chars().count());
            self.refuse(!fits, &path, &format!("must have 1 to {MOST_TAG_NAME} characters"));
            self.refuse(tag.name.starts_with("aws:"), &path, "cannot begin with aws:");
            let rule = format!("may have at most {MOST_TAG_VALUE} characters");
            self.refuse(tag.value.chars().count() > MOST_TAG_VALUE, &format!("tags.{index}.value"), &rule);
            // The installer writes the cluster's tag, which is set in any case.
            let is_usual = tag.name.starts_with(CLUSTER_TAG) && tag.value == "owned";
            let is_repeated = config.tags[..index].iter().any(|earlier| earlier.name == tag.name);
            let complaint = format!("is ignored, since the tag {} is already set", printable(&tag.name));
            self.warn(is_repeated || is_reserved(&tag.name) && !is_usual, &path, &complaint);
        }
    }

    fn block_devices(&mut self, devices: &[BlockDevice]) {
        for (index, device) in devices.iter().enumerate() {
            let path = |name| format!("blockDevices.{index}.{name}");
            let kinds = [device.ebs.is_some(), device.no_device.is_some(), !device.virtual_name.is_empty()];
            let is_one = kinds.into_iter().filter(|is_set| *is_set).count() == 1;
            self.refuse(
                !is_one,
                &path("ebs"),
                "or virtualName or noDevice must be set, and only one of them",
            );
            let is_repeated =
                devices[..index].iter().any(|earlier| earlier.device_name == device.device_name);
            if device.device_name.is_empty() {
                let is_root = !is_repeated && device.ebs.is_some();
                self.refuse(!is_root, &path("deviceName"), "is required for all but the root volume");
            } else {
                self.refuse(is_repeated, &path("deviceName"), "is that of an earlier device");
            }
            let Some(ebs) = &device.ebs else { continue };
            self.by_id_or_arn(&path("ebs.kmsKey"), &ebs.kms_key);
            let unused = "is ignored for this volumeType";
            self.warn(ebs.iops > 0 && !ebs.takes_iops(), &path("ebs.iops"), unused);
            self.warn(ebs.throughput_mib > 0 && !ebs.takes_throughput(), &path("ebs.throughputMib"), unused);
            let kept = "keeps the volume after its Machine is deleted, which OpenShift does not";
            self.warn(ebs.delete_on_termination == Some(false), &path("ebs.deleteOnTermination"), kept);
        }
    }
}
