//! Keys and certificates.
//!
//! The two authorities and the service-account key persist, so that a copied kubeconfig and issued tokens
//! survive a restart. Everything else is issued again at each start. etcd has its own authority because it
//! gives full access to any certificate that it can verify.
//!
//! Certificates keep rcgen's unlimited lifetime. They open only loopback ports and lie beside the key that
//! signs them, so an expiry would protect nothing, and would break a long run or one with a stepped clock.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};

use super::Error;
use crate::state::{failed, if_present, write_atomically};

const DIRECTORY: &str = "pki";

pub const CLUSTER_CA: &str = "ca";
pub const ETCD_CA: &str = "etcd-ca";
pub const API_SERVER: &str = "apiserver";
pub const ETCD_SERVER: &str = "etcd";
pub const ETCD_CLIENT: &str = "apiserver-etcd-client";
pub const SERVICE_ACCOUNT: &str = "service-account";

/// The path of a certificate, relative to the state directory.
pub fn certificate(name: &str) -> String {
    format!("{DIRECTORY}/{name}.crt")
}

/// The path of a private key, relative to the state directory.
pub fn key(name: &str) -> String {
    format!("{DIRECTORY}/{name}.key")
}

/// The path of a public key, relative to the state directory.
pub fn public_key(name: &str) -> String {
    format!("{DIRECTORY}/{name}.pub")
}

/// A certificate, its key and its authority's certificate, in PEM. Not `Debug`, to keep it out of logs.
pub struct Identity {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Identity {
    fn save(&self, state: &Path, name: &str) -> Result<(), Error> {
        write_atomically(state.join(key(name)), &self.key)?;
        Ok(write_atomically(state.join(certificate(name)), &self.certificate)?)
    }
}

/// The clients' credentials for one run.
pub struct Pki {
    pub admin: Identity,
    pub controller_manager: Identity,
    pub scheduler: Identity,
    pub etcd_client: Identity,
}

impl Pki {
    /// Writes every file that the programs' flags name. If it is interrupted, the next call completes it.
    pub fn issue(state: &Path) -> Result<Self, Error> {
        let directory = state.join(DIRECTORY);
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&directory);
        created.map_err(failed("create the directory", &directory))?;

        let signing_key = persistent_key(state, SERVICE_ACCOUNT)?;
        write_atomically(state.join(public_key(SERVICE_ACCOUNT)), signing_key.public_key_pem())?;

        let etcd = Authority::open(state, ETCD_CA)?;
        // etcd presents its server certificate when it dials itself.
        etcd.issue("etcd", None, &[ServerAuth, ClientAuth])?.save(state, ETCD_SERVER)?;
        let etcd_client = etcd.issue("kube-apiserver", None, &[ClientAuth])?;
        etcd_client.save(state, ETCD_CLIENT)?;

        let cluster = Authority::open(state, CLUSTER_CA)?;
        cluster.issue("kube-apiserver", None, &[ServerAuth])?.save(state, API_SERVER)?;
        Ok(Self {
            admin: cluster.issue("drover-admin", Some("system:masters"), &[ClientAuth])?,
            controller_manager: cluster.issue("system:kube-controller-manager", None, &[ClientAuth])?,
            scheduler: cluster.issue("system:kube-scheduler", None, &[ClientAuth])?,
            etcd_client,
        })
    }
}

struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    fn open(state: &Path, name: &'static str) -> Result<Self, Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name = subject(&format!("drover-{name}"), None);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];

        let path = state.join(certificate(name));
        if !state.join(key(name)).exists() {
            // A certificate that has lost its key must not be paired with a new one.
            if_present(fs::remove_file(&path)).map_err(failed("remove", &path))?;
        }
        let key = persistent_key(state, name)?;
        let certificate = match if_present(fs::read_to_string(&path)).map_err(failed("read", &path))? {
            Some(certificate) => certificate,
            None => {
                let certificate =
                    params.self_signed(&key).map_err(|source| Error::Issue { name, source })?.pem();
                write_atomically(&path, &certificate)?;
                certificate
            }
        };
        Ok(Self { issuer: Issuer::new(params, key), certificate })
    }

    fn issue(
        &self,
        name: &'static str,
        group: Option<&str>,
        purposes: &[ExtendedKeyUsagePurpose],
    ) -> Result<Identity, Error> {
        let failed = |source| Error::Issue { name, source };
        let hosts: &[&str] = if purposes.contains(&ServerAuth) { &["127.0.0.1", "localhost"] } else { &[] };
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(hosts).map_err(failed)?;
        params.distinguished_name = subject(name, group);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = purposes.to_vec();
        params.use_authority_key_identifier_extension = true;
        let key = new_key().map_err(failed)?;
        Ok(Identity {
            authority: self.certificate.clone(),
            certificate: params.signed_by(&key, &self.issuer).map_err(failed)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

/// Kubernetes reads the common name as the user, and the organisation as the group.
fn subject(user: &str, group: Option<&str>) -> DistinguishedName {
    let mut subject = DistinguishedName::new();
    if let Some(group) = group {
        subject.push(DnType::OrganizationName, group);
    }
    subject.push(DnType::CommonName, user);
    subject
}

/// The API server dials etcd once for each resource, and etcd 3.4 is very slow on rcgen's default curve, P-384.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

fn persistent_key(state: &Path, name: &'static str) -> Result<KeyPair, Error> {
    let path = state.join(key(name));
    if let Some(pem) = if_present(fs::read_to_string(&path)).map_err(failed("read", &path))? {
        return KeyPair::from_pem(&pem).map_err(|source| Error::ReadKey { path, source });
    }
    let key = new_key().map_err(|source| Error::Issue { name, source })?;
    write_atomically(&path, key.serialize_pem())?;
    Ok(key)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use tempfile::TempDir;

    use super::*;

    #[test]
    fn authorities_and_the_token_key_persist_while_leaves_are_reissued() {
        let state = TempDir::new().unwrap();
        let issue = || {
            Pki::issue(state.path()).unwrap();
            [
                key(CLUSTER_CA),
                certificate(CLUSTER_CA),
                certificate(ETCD_CA),
                key(SERVICE_ACCOUNT),
                key(API_SERVER),
            ]
            .map(|path| fs::read(state.path().join(path)).unwrap())
        };
        let ([first @ .., first_leaf], [second @ .., second_leaf]) = (issue(), issue());
        assert_eq!(first, second);
        assert_ne!(first_leaf, second_leaf);
    }

    #[test]
    fn new_keys_are_on_the_fast_curve_and_an_authority_on_another_is_kept() {
        let state = TempDir::new().unwrap();
        let older = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap().serialize_pem();
        fs::create_dir(state.path().join(DIRECTORY)).unwrap();
        fs::write(state.path().join(key(ETCD_CA)), &older).unwrap();

        let leaf = Pki::issue(state.path()).unwrap().etcd_client.key;
        assert_eq!(KeyPair::from_pem(&leaf).unwrap().algorithm(), &PKCS_ECDSA_P256_SHA256);
        assert_eq!(fs::read_to_string(state.path().join(key(ETCD_CA))).unwrap(), older);
    }

    #[test]
    fn etcd_and_the_cluster_have_different_authorities() {
        let state = TempDir::new().unwrap();
        let pki = Pki::issue(state.path()).unwrap();
        assert_ne!(pki.admin.authority, pki.etcd_client.authority);
    }

    #[test]
    fn nothing_is_readable_by_other_users() {
        let state = TempDir::new().unwrap();
        Pki::issue(state.path()).unwrap();
        for entry in fs::read_dir(state.path().join(DIRECTORY)).unwrap().map(Result::unwrap) {
            assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
        }
    }

    #[test]
    fn a_damaged_key_is_reported_and_deleting_it_replaces_the_authority() {
        let state = TempDir::new().unwrap();
        let before = Pki::issue(state.path()).unwrap();
        let damaged = state.path().join(key(CLUSTER_CA));
        fs::write(&damaged, "not a key").unwrap();
        assert!(matches!(Pki::issue(state.path()), Err(Error::ReadKey { path, .. }) if path == damaged));

        fs::remove_file(damaged).unwrap();
        assert_ne!(Pki::issue(state.path()).unwrap().admin.authority, before.admin.authority);
    }
}
