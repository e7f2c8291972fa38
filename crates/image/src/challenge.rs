//! Reads how a registry wants to be logged in to.

/// A `WWW-Authenticate` header.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Challenge {
    /// Send the login with each request.
    Basic,
    /// Get a token from the URL `realm` first.
    Bearer { realm: String, service: Option<String> },
}

impl Challenge {
    pub fn parse(header: &str) -> Option<Self> {
        let (scheme, parameters) = header.trim().split_once(' ').unwrap_or((header.trim(), ""));
        match scheme.to_ascii_lowercase().as_str() {
            "basic" => Some(Self::Basic),
            "bearer" => Some(Self::Bearer {
                realm: parameter(parameters, "realm")?,
                service: parameter(parameters, "service"),
            }),
            _ => None,
        }
    }
}

fn parameter(parameters: &str, name: &str) -> Option<String> {
    let mut is_quoted = false;
    let pairs = parameters.split(|character| {
        is_quoted ^= character == '"';
        character == ',' && !is_quoted
    });
    let (_, value) = pairs
        .filter_map(|pair| pair.split_once('='))
        .find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_and_equals_signs_in_quotes_belong_to_the_value() {
        assert_eq!(
            Challenge::parse(
                r#"bearer scope="a:pull,service=no", Realm="https://a.example/t?x=1",service=hub"#
            ),
            Some(Challenge::Bearer { realm: "https://a.example/t?x=1".into(), service: Some("hub".into()) })
        );
        assert_eq!(Challenge::parse("Basic realm=\"x\""), Some(Challenge::Basic));
        assert_eq!(Challenge::parse("Bearer service=hub"), None);
        assert_eq!(Challenge::parse("Negotiate"), None);
    }
}
