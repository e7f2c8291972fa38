//! Label selectors, checked once.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::SelectorExt;

/// A selector whose expression number `index` makes no sense.
#[derive(Debug, thiserror::Error)]
#[error(
    "`In` and `NotIn` need values, `Exists` and `DoesNotExist` take none, and there is no other operator"
)]
pub struct InvalidSelector {
    /// The place in `matchExpressions`.
    pub index: usize,
}

/// A valid label selector.
#[derive(Clone, Debug)]
pub struct Selector(kube::core::Selector);

impl Selector {
    /// Checks a selector as the API server checks its own.
    pub fn new(selector: &LabelSelector) -> Result<Self, InvalidSelector> {
        for (index, expression) in selector.match_expressions.iter().flatten().enumerate() {
            let has_values = expression.values.as_ref().is_some_and(|values| !values.is_empty());
            match (expression.operator.as_str(), has_values) {
                ("In" | "NotIn", true) | ("Exists" | "DoesNotExist", false) => {}
                _ => return Err(InvalidSelector { index }),
            }
        }
        selector.clone().try_into().map(Self).map_err(|_| InvalidSelector { index: 0 })
    }

    /// Whether it has no terms.
    pub fn is_empty(&self) -> bool {
        self.0.selects_all()
    }

    /// Whether it picks these labels. An empty selector picks nothing, as it does for pools.
    pub fn picks(&self, labels: &BTreeMap<String, String>) -> bool {
        !self.is_empty() && self.0.matches(labels)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
