//! Network load balancers, against canned answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use drover_api::machine::Machine;
use drover_test_clouds::aws::Form;
use serde_json::json;

use super::mock::{Mock, listing, ok};
use super::worker;
use crate::suite;

fn balanced() -> Machine {
    worker(&json!({"loadBalancers": [{"name": "int", "type": "network"}]}))
}

/// A load balancer with a target group for IPv4 on one page, and one for IPv6 on the next.
fn balancer(action: &str, form: &Form) -> Option<(u16, String)> {
    let group = |family| {
        format!(
            "<TargetGroups><member><TargetGroupArn>{family}</TargetGroupArn><TargetType>ip</TargetType>
             <IpAddressType>{family}</IpAddressType><Port>6443</Port><VpcId>vpc-1</VpcId></member></TargetGroups>"
        )
    };
    let result = match (action, form.get("Marker").map(String::as_str)) {
        ("DescribeLoadBalancers", _) => {
            "<LoadBalancers><member><LoadBalancerArn>int</LoadBalancerArn></member></LoadBalancers>".into()
        }
        ("DescribeTargetGroups", Some("a/b=")) => group("ipv6"),
        ("DescribeTargetGroups", _) => group("ipv4") + "<NextMarker>a/b=</NextMarker>",
        _ => return None,
    };
    Some(ok(action, &format!("<{action}Result>{result}</{action}Result>")))
}

fn targets(mock: &Mock, action: &str) -> Vec<String> {
    let target = |form: &Form| format!("{} {}", form["TargetGroupArn"], form["Targets.member.1.Id"]);
    mock.requests(action).iter().map(target).collect()
}

#[tokio::test]
async fn each_page_of_target_groups_gets_the_first_interfaces_address_of_its_family() {
    let interface = |index, host| {
        format!(
            "<item><status>in-use</status><attachment><deviceIndex>{index}</deviceIndex></attachment>
             <ipv6AddressesSet><item><ipv6Address>2001:db8::{host}</ipv6Address></item></ipv6AddressesSet>
             <privateIpAddressesSet><item><privateIpAddress>192.0.2.{host}</privateIpAddress>
             <primary>true</primary></item></privateIpAddressesSet></item>"
        )
    };
    let network = format!(
        "<privateIpAddress>192.0.2.9</privateIpAddress><networkInterfaceSet>{}{}</networkInterfaceSet><tagSet>",
        interface(1, 1),
        interface(0, 9)
    );
    let mock = Mock::start(move |action, form| match action {
        "DescribeInstances" => Some((200, listing("i-1", "running").1.replace("<tagSet>", &network))),
        _ => balancer(action, form),
    });
    let provider = suite::provider(&mock);
    let instance = provider.create(&balanced()).await.unwrap();
    let addresses: Vec<_> = instance.addresses.iter().map(|each| each.address.as_str()).collect();
    assert_eq!(addresses, ["2001:db8::9", "2001:db8::1", "192.0.2.9", "192.0.2.1"]);
    provider.delete(&balanced()).await.unwrap();
    for action in ["RegisterTargets", "DeregisterTargets"] {
        assert_eq!(targets(&mock, action), ["ipv4 192.0.2.9", "ipv6 2001:db8::9"]);
    }
}

#[tokio::test]
async fn a_lost_instances_addresses_are_leftovers_until_they_drain() {
    let is_draining = Arc::new(AtomicBool::new(false));
    let seen = is_draining.clone();
    let mock = Mock::start(move |action, form| {
        let state = if seen.load(Ordering::SeqCst) { "draining" } else { "unhealthy" };
        // The second is written in another way, the third has another's port, and the fourth is another's address.
        let members = [
            ("192.0.2.9", 6443, state),
            ("2001:db8:0:0:0:0:0:9", 6443, state),
            ("192.0.2.9", 80, "unhealthy"),
            ("192.0.2.7", 6443, "unhealthy"),
        ];
        let is_ipv6 = form.get("TargetGroupArn").is_some_and(|group| group == "ipv6");
        let members =
            members.iter().filter(|(id, ..)| id.contains(':') == is_ipv6).map(|(id, port, state)| {
                let health = format!("<TargetHealth><State>{state}</State></TargetHealth>");
                format!("<member><Target><Id>{id}</Id><Port>{port}</Port></Target>{health}</member>")
            });
        let list = format!(
            "<TargetHealthDescriptions>{}</TargetHealthDescriptions>",
            members.collect::<Vec<_>>().concat()
        );
        match action {
            "DescribeTargetHealth" => Some(ok(action, &format!("<{action}Result>{list}</{action}Result>"))),
            _ => balancer(action, form),
        }
    });
    let (provider, mut machine) = (suite::provider(&mock), balanced());
    let addresses = ["2001:db8::9", "192.0.2.9"].map(|each| json!({"type": "InternalIP", "address": each}));
    machine.status.get_or_insert_default().addresses = serde_json::from_value(json!(addresses)).unwrap();
    assert_eq!(provider.leftovers(&machine).await.unwrap().len(), 2);
    provider.delete(&machine).await.unwrap();
    assert_eq!(targets(&mock, "DeregisterTargets"), ["ipv4 192.0.2.9", "ipv6 2001:db8::9"]);
    is_draining.store(true, Ordering::SeqCst);
    assert_eq!(provider.leftovers(&machine).await.unwrap(), [""; 0]);
}
