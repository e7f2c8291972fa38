//! What a PKCS #10 request asks for.

use std::net::IpAddr;

use x509_parser::prelude::{
    FromDer, GeneralName, ParsedCriAttribute, ParsedExtension, X509CertificationRequest, parse_x509_pem,
};

/// A name that a certificate would be good for.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum AltName {
    Dns(String),
    Ip(IpAddr),
}

#[derive(Debug)]
pub(super) struct Request {
    pub common_name: String,
    pub alt_names: Vec<AltName>,
    /// What no kubelet's request would have, whoever it is for.
    pub oddity: Option<&'static str>,
}

impl Request {
    /// `None` if it is no request, or names nobody.
    pub fn parse(pem: &[u8]) -> Option<Self> {
        let (_, block) = parse_x509_pem(pem).ok()?;
        let (rest, request) = X509CertificationRequest::from_der(&block.contents).ok()?;
        let (info, mut oddity) = (&request.certification_request_info, None);
        let common_name = info.subject.iter_common_name().next()?.as_str().ok()?.to_owned();

        // The signer has another parser, which must not be able to find another request in the same text.
        let blocks = pem.windows(b"-----BEGIN".len()).filter(|window| window == b"-----BEGIN").count();
        if blocks != 1 || !rest.is_empty() {
            oddity = Some("it holds more than one request");
        }
        let organisations = info.subject.iter_organization().map(|each| each.as_str().ok());
        if !organisations.eq([Some("system:nodes")]) || info.subject.iter_attributes().count() != 2 {
            oddity = Some(
                "its subject must have the organisation system:nodes, one common name, and nothing else",
            );
        }
        let extensions = info.iter_attributes().flat_map(|attribute| match attribute.parsed_attribute() {
            ParsedCriAttribute::ExtensionRequest(wanted) => wanted.extensions.as_slice(),
            _ => &[],
        });
        let mut alt_names = Vec::new();
        for extension in extensions {
            match extension.parsed_extension() {
                ParsedExtension::SubjectAlternativeName(names) => {
                    match names.general_names.iter().map(alt_name).collect::<Option<Vec<_>>>() {
                        Some(names) => alt_names.extend(names),
                        None => {
                            oddity = Some("it asks for a name that is neither a DNS name nor an IP address")
                        }
                    }
                }
                // The signer takes these from `spec.usages`.
                ParsedExtension::KeyUsage(_) | ParsedExtension::ExtendedKeyUsage(_) => {}
                ParsedExtension::BasicConstraints(constraints) if !constraints.ca => {}
                _ => oddity = Some("it asks for an extension that a kubelet has no use for"),
            }
        }
        if request.verify_signature().is_err() {
            oddity = Some("its signature cannot be verified with its own key");
        }
        Some(Self { common_name, alt_names, oddity })
    }
}

fn alt_name(name: &GeneralName<'_>) -> Option<AltName> {
    match *name {
        GeneralName::DNSName(name) => Some(AltName::Dns(name.to_owned())),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok().map(AltName::Ip)
        }
        _ => None,
    }
}
