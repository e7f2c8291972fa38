//! A request in AWS's query protocol.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Service;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Ec2,
    ClassicBalancing,
    NetworkBalancing,
    Sts,
}

/// It has no `Debug`, since it may hold user data or a token.
#[derive(Clone)]
pub struct Query {
    pub api: Api,
    pub action: &'static str,
    parameters: Vec<(String, String)>,
    filters: usize,
}

impl Api {
    pub fn service(self) -> Service {
        match self {
            Self::Ec2 => Service::Ec2,
            Self::ClassicBalancing | Self::NetworkBalancing => Service::Elb,
            Self::Sts => Service::Sts,
        }
    }

    /// Its name in host names and signatures.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ec2 => "ec2",
            Self::ClassicBalancing | Self::NetworkBalancing => "elasticloadbalancing",
            Self::Sts => "sts",
        }
    }

    fn version(self) -> &'static str {
        match self {
            Self::Ec2 => "2016-11-15",
            Self::ClassicBalancing => "2012-06-01",
            Self::NetworkBalancing => "2015-12-01",
            Self::Sts => "2011-06-15",
        }
    }
}

impl Query {
    pub fn new(api: Api, action: &'static str) -> Self {
        Self { api, action, parameters: Vec::new(), filters: 0 }
    }

    pub fn ec2(action: &'static str) -> Self {
        Self::new(Api::Ec2, action)
    }

    pub fn with(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.parameters.push((name.into(), value.to_string()));
        self
    }

    pub fn with_some(self, name: impl Into<String>, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    /// Empty text is a setting that was left out.
    pub fn with_text(self, name: impl Into<String>, value: &str) -> Self {
        self.with_some(name, Some(value).filter(|value| !value.is_empty()))
    }

    pub fn with_list(self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        (1..).zip(values).fold(self, |query, (number, value)| query.with(format!("{name}.{number}"), value))
    }

    pub fn with_filter(mut self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        self.filters += 1;
        let filter = format!("Filter.{}", self.filters);
        self.with(format!("{filter}.Name"), name).with_list(&format!("{filter}.Value"), values)
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(each, _)| each == name).map(|(_, value)| value.as_str())
    }

    pub fn body(&self) -> String {
        let head = format!("Action={}&Version={}", self.action, self.api.version());
        let pair =
            |(name, value): &(String, String)| format!("&{name}={}", utf8_percent_encode(value, RESERVED));
        std::iter::once(head).chain(self.parameters.iter().map(pair)).collect()
    }
}
