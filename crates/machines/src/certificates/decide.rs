//! Whether a certificate request is that of a Machine's kubelet.

use std::collections::BTreeSet;
use std::net::IpAddr;

use drover_api::machine::Machine;
use drover_manifest::{is_subdomain, printable, some_of};
use jiff::SignedDuration;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use kube::ResourceExt;

use super::request::{AltName, Request};
use crate::facts::{MOST_NAMED, failure, is_deleting, node_name};

const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";

const NODE_PREFIX: &str = "system:node:";
const BOOTSTRAPPER: &str = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";

/// A host may ask for its first certificate this long after its Machine was made.
const WINDOW: SignedDuration = SignedDuration::from_hours(2);

/// Between the clocks of two API servers.
const SKEW: SignedDuration = SignedDuration::from_secs(10);

/// The kinds of address that a kubelet takes its node's name from.
const OWN_NAMES: [&str; 2] = ["InternalDNS", "Hostname"];

#[derive(Debug, PartialEq)]
pub(super) enum Verdict<'a> {
    /// It is settled, or no Machine's business.
    Ignore,
    /// It is for this machine's node, and is left pending for this reason.
    Withhold(&'a Machine, String),
    /// It is from the kubelet of this machine, whose node has this name.
    Approve(&'a Machine, String),
}

/// Whether it is a kubelet's, and nobody has settled it. The controller manager renews client certificates.
pub(super) fn is_open(csr: &Csr) -> bool {
    let is_renewal = csr.spec.username.as_ref().is_some_and(|name| name.starts_with(NODE_PREFIX));
    let signer = csr.spec.signer_name.as_str();
    let mut conditions = csr.status.iter().flat_map(|status| status.conditions.iter().flatten());
    (signer == SERVING_SIGNER || (signer == CLIENT_SIGNER && !is_renewal))
        && !conditions.any(|each| ["Approved", "Denied", "Failed"].contains(&each.type_.as_str()))
}

pub(super) fn decide<'a>(
    csr: &Csr,
    machines: impl IntoIterator<Item = &'a Machine>,
    node_exists: impl Fn(&str) -> bool,
) -> Verdict<'a> {
    let Some(request) = is_open(csr).then(|| Request::parse(&csr.spec.request.0)).flatten() else {
        return Verdict::Ignore;
    };
    let Some(node) = request.common_name.strip_prefix(NODE_PREFIX).filter(|name| is_subdomain(name)) else {
        return Verdict::Ignore;
    };
    let is_serving = csr.spec.signer_name == SERVING_SIGNER;
    let is_linked = |machine: &Machine| node_name(machine) == Some(node);
    let is_named = |machine: &Machine| has_name(machine, &OWN_NAMES, node);
    let (matches, near): (Vec<_>, Vec<_>) = machines
        .into_iter()
        .filter(|each| is_linked(each) || is_named(each) || each.metadata.name.as_deref() == Some(node))
        // A cloud reuses the names of instances that are gone, while their Machines linger.
        .partition(|each| if is_serving { is_linked(each) } else { is_named(each) && !is_over(each) });
    let Some(machine) = matches.first().or(near.first()).copied() else { return Verdict::Ignore };
    let outcome = match matches.len() {
        _ if let Some(oddity) = request.oddity => Err(oddity.to_owned()),
        0 if is_serving => Err("the machine is not linked to that node".to_owned()),
        0 if is_over(machine) => Err("the machine has failed, or is being deleted".to_owned()),
        0 => Err("the machine has no InternalDNS or Hostname address of that name".to_owned()),
        1 if is_serving => serving(csr, &request, machine),
        1 => client(csr, &request, machine, node_exists(node)),
        _ => Err(format!(
            "several machines claim that node: {}",
            some_of(matches.iter().map(|each| each.name_any()), MOST_NAMED)
        )),
    };
    match outcome {
        Ok(()) => Verdict::Approve(machine, node.to_owned()),
        Err(why) => Verdict::Withhold(machine, format!("for the node {}, since {why}", printable(node))),
    }
}

fn client(csr: &Csr, request: &Request, machine: &Machine, node_exists: bool) -> Result<(), String> {
    let user = requester(csr);
    let is_token = user.starts_with("system:bootstrap:") && is_in(csr, "system:bootstrappers");
    let is_account = user == BOOTSTRAPPER && is_in(csr, "system:serviceaccounts");
    require(is_token || is_account, || {
        format!("{} is neither a bootstrap token nor the node-bootstrapper", printable(user))
    })?;
    usages(csr, "client auth")?;
    require(request.alt_names.is_empty(), || "a client certificate has no alternative names".into())?;
    require(!node_exists, || "that node exists already".into())?;
    require(node_name(machine).is_none(), || "the machine has had a node already".into())?;
    let times = csr.creation_timestamp().zip(machine.creation_timestamp());
    let is_timely =
        times.is_some_and(|(asked, made)| (-SKEW..=WINDOW).contains(&asked.0.duration_since(made.0)));
    require(is_timely, || format!("it was not made within {} hours after the machine", WINDOW.as_hours()))
}

fn serving(csr: &Csr, request: &Request, machine: &Machine) -> Result<(), String> {
    let user = requester(csr);
    let is_itself = user == request.common_name && is_in(csr, "system:nodes");
    require(is_itself, || format!("it comes from {}, and not from that node", printable(user)))?;
    usages(csr, "server auth")?;
    require(!request.alt_names.is_empty(), || "it names no address".into())?;
    request.alt_names.iter().try_for_each(|name| {
        let (is_own, shown) = match name {
            AltName::Dns(name) => {
                (has_name(machine, &["InternalDNS", "ExternalDNS", "Hostname"], name), printable(name))
            }
            AltName::Ip(ip) => {
                let mut own = addresses(machine, &["InternalIP", "ExternalIP"]);
                (own.any(|own| own.parse::<IpAddr>().is_ok_and(|own| own == *ip)), ip.to_string())
            }
        };
        require(is_own, || format!("{shown} is not among the machine's addresses"))
    })
}

/// Only a kubelet with an RSA key asks for key encipherment.
fn usages(csr: &Csr, purpose: &str) -> Result<(), String> {
    let asked =
        csr.spec.usages.iter().flatten().map(String::as_str).filter(|each| *each != "key encipherment");
    let is_exact = BTreeSet::from_iter(asked) == BTreeSet::from(["digital signature", purpose]);
    require(is_exact, || format!("its usages must be digital signature and {purpose}"))
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

fn requester(csr: &Csr) -> &str {
    csr.spec.username.as_deref().unwrap_or_default()
}

fn is_in(csr: &Csr, group: &str) -> bool {
    csr.spec.groups.iter().flatten().any(|each| each == group)
}

fn is_over(machine: &Machine) -> bool {
    is_deleting(machine) || failure(machine).is_some()
}

fn addresses<'a>(machine: &'a Machine, kinds: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let all = machine.status.iter().flat_map(|status| &status.addresses);
    all.filter(|each| kinds.contains(&each.type_.as_str())).map(|each| each.address.as_str())
}

fn has_name(machine: &Machine, kinds: &[&str], name: &str) -> bool {
    !name.is_empty()
        && addresses(machine, kinds).any(|own| own.trim_end_matches('.').eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use rcgen::{CertificateParams, CustomExtension, DistinguishedName, DnType, KeyPair, SanType};
    use serde_json::{Value, json};

    use super::*;
    use crate::facts::overlay;

    const NODE: &str = "system:node:a.internal";

    fn pem(common_name: &str, names: &[&str], edit: impl FnOnce(&mut CertificateParams)) -> String {
        let mut params =
            CertificateParams::new(Vec::from_iter(names.iter().map(|name| name.to_string()))).unwrap();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
        params.distinguished_name.push(DnType::CommonName, common_name);
        edit(&mut params);
        params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap()
    }

    fn csr(pem: &str, edits: &[&Value]) -> Csr {
        let spec = json!({
            "request": "", "signerName": CLIENT_SIGNER, "usages": ["digital signature", "client auth"],
            "username": "system:bootstrap:abcdef", "groups": ["system:bootstrappers"],
        });
        let mut csr = json!({"metadata": {"creationTimestamp": "2030-01-01T10:05:00Z"}, "spec": spec});
        edits.iter().for_each(|edit| overlay(&mut csr, edit));
        let mut csr: Csr = serde_json::from_value(csr).unwrap();
        csr.spec.request = ByteString(pem.into());
        csr
    }

    fn machine(edit: &Value) -> Machine {
        let addresses =
            [("InternalDNS", "A.internal."), ("InternalIP", "192.0.2.1"), ("ExternalIP", "2001:db8:0::1")];
        let addresses = addresses.map(|(kind, address)| json!({"type": kind, "address": address}));
        let metadata = json!({"name": "m", "creationTimestamp": "2030-01-01T10:00:00Z"});
        let mut machine = json!({"metadata": metadata, "spec": {}, "status": {"addresses": addresses}});
        overlay(&mut machine, edit);
        serde_json::from_value(machine).unwrap()
    }

    #[track_caller]
    fn assert_verdict(csr: &Csr, machines: &[Machine], node_exists: bool, expected: &str) {
        let found = match decide(csr, machines, |_| node_exists) {
            Verdict::Ignore => "ignored".to_owned(),
            Verdict::Approve(..) => "approved".to_owned(),
            Verdict::Withhold(_, why) => why,
        };
        assert!(found.contains(expected), "expected `{expected}`, and found `{found}`");
    }

    #[test]
    fn a_first_certificate_goes_only_to_a_bootstrapper_for_a_new_machine() {
        let (plain, machines) = (pem(NODE, &[], |_| {}), [machine(&json!({}))]);
        let created = |time: &str| json!({"metadata": {"creationTimestamp": format!("2030-01-01T{time}Z")}});
        for (edit, expected) in [
            (json!({}), "approved"),
            (json!({"spec": {"username": BOOTSTRAPPER, "groups": ["system:serviceaccounts"]}}), "approved"),
            (
                json!({"spec": {"usages": ["key encipherment", "client auth", "digital signature"]}}),
                "approved",
            ),
            (json!({"spec": {"username": "alice"}}), "alice is neither"),
            (json!({"spec": {"groups": []}}), "is neither"),
            (json!({"spec": {"usages": ["digital signature", "client auth", "server auth"]}}), "usages"),
            (created("09:59:00"), "within 2 hours"),
            (created("12:00:01"), "within 2 hours"),
            (json!({"spec": {"username": NODE}}), "ignored"),
            (json!({"spec": {"signerName": "kubernetes.io/kube-apiserver-client"}}), "ignored"),
            (json!({"status": {"conditions": [{"type": "Denied", "status": "True"}]}}), "ignored"),
        ] {
            assert_verdict(&csr(&plain, &[&edit]), &machines, false, expected);
        }
        let (csr, failed) = (csr(&plain, &[]), machine(&json!({"status": {"phase": "Failed"}})));
        assert_verdict(&csr, &machines, true, "exists already");
        for (machines, expected) in [
            (vec![machine(&json!({"status": {"nodeRef": {"name": "b"}}}))], "has had a node"),
            (vec![failed.clone()], "has failed"),
            (vec![failed, machines[0].clone()], "approved"),
            (vec![machines[0].clone(); 2], "several machines"),
            (vec![machine(&json!({"metadata": {"name": "a.internal"}, "status": null}))], "no InternalDNS"),
        ] {
            assert_verdict(&csr, &machines, false, expected);
        }
    }

    #[test]
    fn a_request_for_more_than_a_kubelet_needs_is_withheld_and_a_strangers_is_ignored() {
        let with = |kind, value: &str| pem(NODE, &[], |params| params.distinguished_name.push(kind, value));
        let extension = CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0]);
        let mut altered = pem(NODE, &[], |_| {}).into_bytes();
        let in_signature = altered.len() - 55;
        let letter = altered[..in_signature].iter_mut().rfind(|byte| byte.is_ascii_alphabetic()).unwrap();
        *letter ^= 0x20;
        for (pem, expected) in [
            (with(DnType::OrganizationName, "system:masters"), "its subject"),
            (with(DnType::OrganizationalUnitName, "more"), "its subject"),
            (pem(NODE, &["a.internal"], |_| {}), "no alternative names"),
            (pem(NODE, &[], |params| params.custom_extensions.push(extension)), "extension"),
            (pem(NODE, &[], |_| {}).repeat(2), "more than one"),
            (String::from_utf8(altered).unwrap(), "signature"),
            (pem("system:node:b.internal", &[], |_| {}), "ignored"),
            (pem("system:node:A.internal", &[], |_| {}), "ignored"),
            (pem("a.internal", &[], |_| {}), "ignored"),
            ("no request".to_owned(), "ignored"),
        ] {
            assert_verdict(&csr(&pem, &[]), &[machine(&json!({}))], false, expected);
        }
    }

    #[test]
    fn a_serving_certificate_goes_only_to_the_linked_node_for_its_machines_addresses() {
        let serving = json!({"spec": {
            "signerName": SERVING_SIGNER, "usages": ["digital signature", "server auth"],
            "username": NODE, "groups": ["system:nodes"],
        }});
        let linked = [machine(&json!({"status": {"nodeRef": {"name": "a.internal"}}}))];
        let named = |names: &[&str]| pem(NODE, names, |_| {});
        let good = named(&["a.internal", "192.0.2.1", "2001:db8::1"]);
        let uri = SanType::URI("spiffe://a.internal".try_into().unwrap());
        for (pem, edit, expected) in [
            (&good, json!({}), "approved"),
            (&good, json!({"spec": {"username": "system:node:b"}}), "comes from system:node:b"),
            (&good, json!({"spec": {"groups": []}}), "comes from"),
            (&good, json!({"spec": {"usages": ["digital signature", "client auth"]}}), "usages"),
            (&named(&["a.internal", "192.0.2.2"]), json!({}), "192.0.2.2 is not among"),
            (&named(&["*.internal"]), json!({}), "*.internal is not among"),
            (&named(&[]), json!({}), "names no address"),
            (
                &pem(NODE, &["a.internal"], |params| params.subject_alt_names.push(uri)),
                json!({}),
                "neither a DNS",
            ),
        ] {
            assert_verdict(&csr(pem, &[&serving, &edit]), &linked, true, expected);
        }
        assert_verdict(&csr(&good, &[&serving]), &[machine(&json!({}))], true, "not linked");
        assert_verdict(&csr(&good, &[&serving]), &[], true, "ignored");
    }
}
