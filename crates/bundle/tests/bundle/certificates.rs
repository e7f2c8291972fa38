//! Webhooks' certificates, as a TLS client judges them.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_bundle::Issued;
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;
use serde_json::json;

use crate::registry::{only, rendered};

fn day(number: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + number * 86_400).unwrap()
}

fn trusts(client: &Issued, server: &Issued, now: Timestamp) -> bool {
    let decoded = |text: &str| BASE64_STANDARD.decode(text).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&decoded(&client.ca_bundle)).flatten());
    let leaf =
        CertificateDer::from_pem_slice(&decoded(server.secret["data"]["tls.crt"].as_str().unwrap())).unwrap();
    let leaf = ParsedCertificate::try_from(&leaf).unwrap();
    rustls::client::verify_server_name(&leaf, &"operator-service.tools.svc".try_into().unwrap()).unwrap();
    let now = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second().unsigned_abs()));
    let algorithms = rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms.all;
    verify_server_cert_signed_by_trust_anchor(&leaf, &roots, &[], now, algorithms).is_ok()
}

#[test]
fn a_certificate_is_kept_until_it_is_due_and_is_still_trusted_after_its_renewal() {
    let serving = rendered().certificates.remove(0);
    let first = serving.issue(None, day(0)).unwrap();
    assert!(trusts(&first, &first, day(-1)) && !trusts(&first, &first, day(731)));
    assert_eq!(first.renew_at, day(365));
    assert_eq!(serving.issue(Some(&first.secret), day(364)).unwrap().secret, first.secret);

    let second = serving.issue(Some(&first.secret), day(365)).unwrap();
    assert!(trusts(&second, &first, day(400)) && trusts(&second, &second, day(1000)));
    assert!(!trusts(&first, &second, day(400)));
    let third = serving.issue(Some(&second.secret), day(730)).unwrap();
    assert!(trusts(&third, &second, day(730)) && !trusts(&third, &first, day(700)));
}

#[test]
fn one_that_is_altered_or_from_the_future_is_replaced_and_a_newer_format_is_refused() {
    let serving = rendered().certificates.remove(0);
    let mut live = serving.issue(None, day(100)).unwrap();
    let replaced = serving.issue(Some(&live.secret), day(0)).unwrap();
    assert!(trusts(&replaced, &replaced, day(0)));
    live.secret["data"]["tls.key"] = "".into();
    assert!(!trusts(&serving.issue(Some(&live.secret), day(100)).unwrap(), &live, day(100)));
    live.secret["metadata"]["annotations"]["drover.dev/certificate"] = "v2 more".into();
    assert!(serving.issue(Some(&live.secret), day(100)).err().unwrap().to_string().contains("newer drover"));
}

#[test]
fn a_secret_of_the_first_format_is_still_read() {
    let mark =
        "v1 2027-06-01T00:00:00Z sha256:14e638b1088d7afacb45dc2501a953c1b3aaef633cc80218bfcec202ab54b49f";
    let data = json!({"tls.crt": "YQ==", "tls.key": "Yg==", "ca.crt": "Yw=="});
    let live = json!({"metadata": {"annotations": {"drover.dev/certificate": mark}}, "data": data});
    assert_eq!(rendered().certificates[0].issue(Some(&live), day(0)).unwrap().secret["data"], data);
}

#[test]
fn only_those_who_call_the_service_get_its_authority() {
    let mut rendered = rendered();
    let other = json!({"kind": "ValidatingWebhookConfiguration", "webhooks": [{"clientConfig": {"url": "https://a"}}]});
    rendered.objects.push(other.clone());
    let issued = rendered.certificates[0].issue(None, day(0)).unwrap();
    rendered.certificates[0].inject(&issued, &mut rendered.objects);
    let conversion = &only(&rendered, "CustomResourceDefinition")["spec"]["conversion"]["webhook"];
    for webhook in [conversion, &only(&rendered, "MutatingWebhookConfiguration")["webhooks"][0]] {
        assert_eq!(webhook["clientConfig"]["caBundle"], issued.ca_bundle);
    }
    assert_eq!(only(&rendered, "ValidatingWebhookConfiguration"), &other);
}
