//! What the tests of decisions share.

use drover_api::operator::{ClusterExtension, ClusterExtensionSpec};
use drover_kubernetes::Health;
use jiff::Timestamp;

use crate::controller::Installing;
use crate::installer::ledger::Revision;
use crate::installer::sync::Synced;
use crate::owner::Owner;

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn owner() -> Owner {
    ClusterExtension::new("widgets", ClusterExtensionSpec::default()).owner()
}

pub fn revision(key: &str) -> Revision {
    Revision { key: key.to_owned(), ..Revision::default() }
}

pub fn synced(health: Health) -> Synced {
    Synced {
        fault: None,
        health,
        message: String::new(),
        has_failed: false,
        repaired: Vec::new(),
        renew_at: None,
    }
}
