//! A BMC's address, as a BareMetalHost spells it.

use std::str::FromStr;

use percent_encoding::percent_decode_str;
use reqwest::Url;

/// How the fault ends where an address names no system, and its BMC has not exactly one.
pub const AMBIGUOUS: &str = "so the address must name one";

const PROTOCOLS: [&str; 3] = ["redfish", "redfish-virtualmedia", "idrac-virtualmedia"];

/// Where a BMC is, and which of its systems is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub(crate) origin: Url,
    pub(crate) system: Option<String>,
}

/// Why a text is not an [`Address`]. None repeats the text, which may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    /// It is for another protocol.
    #[error("the protocol {0} is not supported; use redfish, redfish-virtualmedia or idrac-virtualmedia")]
    Protocol(String),
    /// Something other than `http` or `https` follows the `+`.
    #[error("only +http or +https may follow the protocol")]
    Transport,
    /// It has a user or a password.
    #[error("it may not hold a user or a password, which belong in the Secret")]
    Credentials,
    /// Its host or port is not one.
    #[error("it has no valid host and port (an IPv6 address needs brackets)")]
    Host,
}

impl Address {
    /// Its scheme, host and port, as a URL.
    pub fn origin(&self) -> &str {
        self.origin.as_str()
    }

    /// Whether the two may mean one system. One that names none means the BMC's only one.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.endpoint() == other.endpoint()
            && self.system_id().zip(other.system_id()).is_none_or(|(own, theirs)| own == theirs)
    }

    /// A BMC answers on the usual ports of both HTTP and HTTPS, which have no number here.
    fn endpoint(&self) -> (&str, Option<u16>) {
        (self.origin.host_str().unwrap_or_default().trim_end_matches('.'), self.origin.port())
    }

    /// BMCs forgive slashes, escapes and case, so none of those makes another system.
    fn system_id(&self) -> Option<String> {
        let path = percent_decode_str(self.system.as_deref()?).decode_utf8_lossy().to_lowercase();
        path.rsplit('/').find(|word| !word.is_empty()).map(str::to_owned)
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let is_scheme = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        // Upstream takes a bare host for IPMI.
        let (scheme, rest) =
            text.trim().split_once("://").filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("ipmi", ""));
        let scheme = scheme.to_lowercase();
        let (protocol, transport) = scheme.split_once('+').unwrap_or((&scheme, "https"));
        if !PROTOCOLS.contains(&protocol) {
            return Err(AddressError::Protocol(protocol.to_owned()));
        }
        if !["http", "https"].contains(&transport) {
            return Err(AddressError::Transport);
        }
        // The parser would skip these, and take the path's first word for the host.
        if rest.starts_with(['/', '\\']) {
            return Err(AddressError::Host);
        }
        let url = Url::parse(&format!("{transport}://{rest}")).map_err(|_| AddressError::Host)?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(AddressError::Credentials);
        }
        let names_system = !["", "redfish/v1", "redfish/v1/Systems"].contains(&url.path().trim_matches('/'));
        let origin = url.join("/").map_err(|_| AddressError::Host)?;
        Ok(Self { origin, system: names_system.then(|| url.path().to_owned()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_an_origin_and_perhaps_a_system() {
        let one = Some("/redfish/v1/Systems/1");
        for (text, origin, system) in [
            ("redfish://bmc.example/redfish/v1/Systems/1", "https://bmc.example/", one),
            ("Redfish+HTTP://bmc.example:8000", "http://bmc.example:8000/", None),
            ("redfish-virtualmedia+http://[::1]:8000/redfish/v1/", "http://[::1]:8000/", None),
            ("idrac-virtualmedia+https://[2001:db8::1]/redfish/v1/Systems/1", "https://[2001:db8::1]/", one),
            (" idrac-virtualmedia://192.0.2.1/redfish/v1/Systems\n", "https://192.0.2.1/", None),
        ] {
            let address: Address = text.parse().unwrap();
            assert_eq!((address.origin(), address.system.as_deref()), (origin, system));
        }
    }

    #[test]
    fn another_protocol_is_refused_by_name_and_a_password_is_not_repeated() {
        let protocol = |name: &str| AddressError::Protocol(name.to_owned());
        for (text, error) in [
            ("ipmi://192.0.2.1", protocol("ipmi")),
            ("192.0.2.1:623", protocol("ipmi")),
            ("root:secret@bmc.example/x://", protocol("ipmi")),
            ("ilo5-virtualmedia+https://bmc.example", protocol("ilo5-virtualmedia")),
            ("https://bmc.example", protocol("https")),
            ("redfish+ftp://bmc.example", AddressError::Transport),
            ("redfish://root:secret@bmc.example", AddressError::Credentials),
            ("redfish://2001:db8::1/redfish/v1", AddressError::Host),
            ("redfish:///redfish/v1", AddressError::Host),
            ("redfish://bmc.example:99999", AddressError::Host),
            ("redfish://", AddressError::Host),
        ] {
            assert_eq!(text.parse::<Address>(), Err(error), "{text}");
        }
    }
}
