//! Where a machine's instance is, and whose. It is read apart from the other settings, which may be faulty.

use drover_api::machine::Machine;
use drover_manifest::is_subdomain;
use serde_json::Value;

const DEFAULT_SECRET: &str = "aws-cloud-credentials";

/// The partitions that are not under `amazonaws.com`, by how their regions' names begin.
const DOMAINS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-isof-", "csp.hci.ic.gov"),
];

pub struct Account {
    pub region: String,
    pub secret: String,
}

impl Account {
    /// A recorded instance stays where it is, whatever the spec says later.
    pub fn of(machine: &Machine) -> Option<Self> {
        let value = machine.spec.provider_spec.value.as_ref()?;
        let text = |pointer| value.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let recorded = super::recorded(machine).and_then(|(zone, _)| region_of(zone));
        let region = recorded.or(region(text("/placement/region"), text("/placement/availabilityZone")))?;
        let secret = Some(text("/credentialsSecret/name")).filter(|name| !name.is_empty());
        let secret = secret.unwrap_or(DEFAULT_SECRET);
        is_subdomain(secret).then(|| Self { region: region.to_owned(), secret: secret.to_owned() })
    }
}

/// The region that is named, or else that of the zone. It is safe in a host name.
pub fn region<'a>(named: &'a str, zone: &'a str) -> Option<&'a str> {
    if named.is_empty() { region_of(zone) } else { region_of(named).filter(|region| *region == named) }
}

/// A zone's name begins with its region's, which is words and then a number.
pub fn region_of(zone: &str) -> Option<&str> {
    let (words, rest) = zone.split_at(zone.find(|each: char| each.is_ascii_digit())?);
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|each| each.is_ascii_lowercase());
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    words.strip_suffix('-')?.split('-').all(is_word).then(|| &zone[..words.len() + digits])
}

pub fn domain(region: &str) -> &'static str {
    DOMAINS.iter().find(|(start, _)| region.starts_with(start)).map_or("amazonaws.com", |(_, domain)| domain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_is_named_or_follows_from_the_zone_and_cannot_lead_to_another_host() {
        assert_eq!(region("us-gov-west-1", "eu-west-1a"), Some("us-gov-west-1"));
        for zone in ["us-east-1a", "us-east-1-bos-1a", "us-east-1-wl1-bos-wlz-1"] {
            assert_eq!(region("", zone), Some("us-east-1"));
        }
        for named in ["", "1", "-1", "us-east-1a", "us-east-1.example/", "a.example/x-1", "é-1"] {
            assert_eq!(region(named, ""), None, "{named}");
        }
    }

    #[test]
    fn each_partition_has_its_domain() {
        let domains = ["us-gov-west-1", "cn-north-1", "us-isob-east-1"].map(domain);
        assert_eq!(domains, ["amazonaws.com", "amazonaws.com.cn", "sc2s.sgov.gov"]);
    }
}
