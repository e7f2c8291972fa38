//! A new cluster's authorities and tokens. The hub makes them, so that it can reach the cluster from its first moment.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_host_protocol::{API_PORT, ClusterPlan};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use serde_json::json;

/// The one file of the keys that a worker gets.
pub(crate) const AUTHORITY: &str = "ca.crt";

/// Certificates end with the tenth full year, about as kubeadm's authorities do.
const YEARS: i32 = 11;

/// Unlike `system:masters`, it has its rights from a binding that can be taken away.
const ADMINISTRATORS: &str = "kubeadm:cluster-admins";

pub(crate) fn random_hex(bytes: usize) -> Result<String, String> {
    let mut buffer = vec![0; bytes];
    aws_lc_rs::rand::fill(&mut buffer).map_err(|_| "the system gives no random numbers")?;
    Ok(hex::encode(buffer))
}

pub(crate) fn random_uuid() -> Result<String, String> {
    let hex = random_hex(15)?;
    Ok(format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..]))
}

/// On the curve that hosts give kubeadm for the other keys, which is not rcgen's default.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

/// The files for kubeadm's folder of certificates, and an administrator's kubeconfig.
pub(crate) fn generate(
    plan: &ClusterPlan,
    now: Timestamp,
) -> Result<(BTreeMap<String, String>, String), rcgen::Error> {
    let named = |name: &str| {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name = DistinguishedName::new();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.not_after =
            rcgen::date_time_ymd(i32::from(now.to_zoned(TimeZone::UTC).year()) + YEARS, 1, 1);
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters
    };
    let mut files = BTreeMap::new();
    let mut authority = |file: &str, name: &str| {
        let (mut parameters, key) = (named(name), new_key()?);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let certificate = parameters.self_signed(&key)?.pem();
        files.extend([
            (format!("{file}.crt"), certificate.clone()),
            (format!("{file}.key"), key.serialize_pem()),
        ]);
        Ok::<_, rcgen::Error>((certificate, Issuer::new(parameters, key)))
    };
    authority("front-proxy-ca", "front-proxy-ca")?;
    authority("etcd/ca", "etcd-ca")?;
    let (trusted, issuer) = authority("ca", "kubernetes")?;
    let accounts = new_key()?;
    files.extend([
        ("sa.key".to_owned(), accounts.serialize_pem()),
        ("sa.pub".to_owned(), accounts.public_key_pem()),
    ]);

    let (mut administrator, key) = (named("drover-admin"), new_key()?);
    administrator.distinguished_name.push(DnType::OrganizationName, ADMINISTRATORS);
    administrator.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    administrator.use_authority_key_identifier_extension = true;
    let certificate = administrator.signed_by(&key, &issuer)?.pem();
    let [trusted, certificate, key] =
        [trusted, certificate, key.serialize_pem()].map(|pem| BASE64_STANDARD.encode(pem));
    let server = match plan.endpoint.parse::<Ipv6Addr>() {
        Ok(address) => format!("https://[{address}]:{API_PORT}"),
        Err(_) => format!("https://{}:{API_PORT}", plan.endpoint),
    };
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "admin",
        "clusters": [{"name": plan.name, "cluster": {"server": server, "certificate-authority-data": trusted}}],
        "users": [{"name": "admin", "user": {"client-certificate-data": certificate, "client-key-data": key}}],
        "contexts": [{"name": "admin", "context": {"cluster": plan.name, "user": "admin"}}],
    });
    Ok((files, drover_manifest::to_yaml(&kubeconfig).unwrap_or_else(|_| kubeconfig.to_string())))
}
