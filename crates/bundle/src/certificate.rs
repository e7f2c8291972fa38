//! The certificates that webhooks serve.
//!
//! Each is signed by an authority of its own, whose key is thrown away at once. A renewal keeps the previous
//! authority in the bundle, so a pod that still serves the old certificate is trusted until that expires.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_image::Digest;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Error;
use crate::json::text;

/// Holds `v1 TIME DIGEST`: when to renew, and a digest that shows whether the Secret is still as it was issued.
const ANNOTATION: &str = "drover.dev/certificate";
const FORMAT: &str = "v1";

const DAY: SignedDuration = SignedDuration::from_hours(24);
const LIFETIME: SignedDuration = SignedDuration::from_hours(24 * 730);

/// Half of the lifetime, which leaves a year for a pod that reads its certificate only when it starts.
const RENEWAL: SignedDuration = SignedDuration::from_hours(24 * 365);

const KEYS: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];
const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----\n";

/// A certificate that a bundle's webhooks need.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Serving {
    /// The Secret that the operator's pods mount.
    pub secret: String,
    /// The Service that the API server calls.
    pub service: String,
    /// The namespace of both.
    pub namespace: String,
}

/// A certificate and its key. It has no `Debug`, so that it cannot be printed.
#[derive(Clone)]
pub struct Issued {
    /// What to apply.
    pub secret: Value,
    /// The authorities to trust, as a `caBundle` holds them.
    pub ca_bundle: String,
    /// When [`Serving::issue`] will give another.
    pub renew_at: Timestamp,
}

impl Serving {
    /// The certificate in the `live` Secret, unless that is due, altered or missing: then a new one.
    pub fn issue(&self, live: Option<&Value>, now: Timestamp) -> Result<Issued, Error> {
        self.issue_with_alias(None, live, now)
    }

    /// Like [`Serving::issue`], and a new certificate also names `alias`, a host or an address.
    pub fn issue_with_alias(
        &self,
        alias: Option<&str>,
        live: Option<&Value>,
        now: Timestamp,
    ) -> Result<Issued, Error> {
        let intact = live.map(|live| self.intact(live)).transpose()?.flatten();
        // One that is due more than a period from now was issued by a clock that ran ahead, and is not valid yet.
        let is_current =
            |renew_at: Timestamp| now < renew_at && renew_at.duration_since(now) <= RENEWAL + DAY;
        match intact {
            Some((data, renew_at)) if is_current(renew_at) => Ok(self.packed(data, renew_at)),
            previous => {
                let failed = |error| {
                    Error::invalid(format!("cannot issue a certificate for {}: {error}", self.service))
                };
                let [certificate, key, mut authorities] = self.generate(alias, now).map_err(failed)?;
                if let Some(([.., trusted], _)) = previous {
                    let trusted = BASE64_STANDARD.decode(trusted).unwrap_or_default();
                    authorities
                        .extend(String::from_utf8_lossy(&trusted).split_inclusive(END_OF_CERTIFICATE).next());
                }
                let data = [certificate, key, authorities].map(|pem| BASE64_STANDARD.encode(pem));
                Ok(self.packed(data, later(now, RENEWAL)))
            }
        }
    }

    /// Makes each webhook configuration and CRD that calls the Service trust `issued`.
    pub fn inject(&self, issued: &Issued, objects: &mut [Value]) {
        for object in objects {
            let webhooks = match text(&object["kind"]) {
                "CustomResourceDefinition" => {
                    object.pointer_mut("/spec/conversion/webhook").map(std::slice::from_mut)
                }
                "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
                    object.get_mut("webhooks").and_then(Value::as_array_mut).map(Vec::as_mut_slice)
                }
                _ => None,
            };
            for webhook in webhooks.into_iter().flatten() {
                let service = &webhook["clientConfig"]["service"];
                if service["name"] == self.service && service["namespace"] == self.namespace {
                    webhook["clientConfig"]["caBundle"] = issued.ca_bundle.clone().into();
                }
            }
        }
    }

    fn intact(&self, live: &Value) -> Result<Option<([String; 3], Timestamp)>, Error> {
        let data = KEYS.map(|key| text(&live["data"][key]).to_owned());
        match Vec::from_iter(text(&live["metadata"]["annotations"][ANNOTATION]).split(' '))[..] {
            [FORMAT, time, digest] if digest == self.digest(&data, time) => {
                Ok(time.parse().ok().map(|time| (data, time)))
            }
            [format, ..]
                if format.strip_prefix('v').and_then(|number| number.parse::<u32>().ok()) > Some(1) =>
            {
                Err(Error::invalid(format!("the Secret {} was written by a newer drover", self.secret)))
            }
            _ => Ok(None),
        }
    }

    fn digest(&self, data: &[String; 3], time: &str) -> String {
        Digest::of(format!("{} {} {time} {}", self.service, self.namespace, data.join(" ")).as_bytes())
            .to_string()
    }

    fn packed(&self, data: [String; 3], renew_at: Timestamp) -> Issued {
        let mark = format!("{FORMAT} {renew_at} {}", self.digest(&data, &renew_at.to_string()));
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": self.secret, "namespace": self.namespace, "annotations": {ANNOTATION: mark}},
            "type": "kubernetes.io/tls",
            "data": KEYS.into_iter().zip(data.clone()).collect::<Value>(),
        });
        let [.., ca_bundle] = data;
        Issued { secret, ca_bundle, renew_at }
    }

    /// A certificate, its key and its authority, in PEM.
    fn generate(&self, alias: Option<&str>, now: Timestamp) -> Result<[String; 3], rcgen::Error> {
        let midnight = |time: Timestamp| {
            let day = Offset::UTC.to_datetime(time);
            rcgen::date_time_ymd(day.year().into(), day.month().unsigned_abs(), day.day().unsigned_abs())
        };
        let params = |name: String, hosts: Vec<String>| {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            // The API server's clock may be behind ours.
            (params.not_before, params.not_after) =
                (midnight(later(now, -DAY)), midnight(later(now, LIFETIME)));
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            Ok::<_, rcgen::Error>(params)
        };
        let (mut authority, signer) =
            (params(format!("drover-webhooks@{}", now.as_second()), Vec::new())?, KeyPair::generate()?);
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let root = authority.self_signed(&signer)?;

        let hosts =
            ["", ".svc", ".svc.cluster.local"].map(|end| format!("{}.{}{end}", self.service, self.namespace));
        let hosts = hosts.into_iter().chain(alias.map(str::to_owned)).collect();
        let (mut leaf, key) = (params(self.service.clone(), hosts)?, KeyPair::generate()?);
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        Ok([leaf.signed_by(&key, &Issuer::new(authority, signer))?.pem(), key.serialize_pem(), root.pem()])
    }
}

fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.saturating_add(by).unwrap_or(time)
}
