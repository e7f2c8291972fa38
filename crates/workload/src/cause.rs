//! One reason for which pods do not run, in words.

use std::collections::BTreeSet;
use std::fmt;

use drover_manifest::some_of;
use serde::Serialize;

/// Containers that a cause names. The rest are counted.
const MOST_NAMED: usize = 5;

/// What is wrong, from the gravest to the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Fault {
    /// A program will not start in FIPS mode.
    Fips,
    /// A container is killed for its use of memory.
    OutOfMemory,
    /// A container exits, and is started again.
    CrashLoop,
    /// An image cannot be pulled.
    Pull,
    /// A container cannot be made or started as its spec describes it.
    Config,
    /// The API server refuses the pods.
    Refused,
    /// No node can take a pod.
    Unschedulable,
    /// A pod has ended in failure, or was evicted.
    Failed,
    /// A pod's volumes or network cannot be set up.
    Setup,
    /// A container runs, and fails a probe.
    Probe,
}

impl Fault {
    /// Whether it needs help. The others are also what a healthy pod goes through as it starts.
    pub fn is_stuck(self) -> bool {
        self < Self::Setup
    }
}

/// A fault, and the containers that have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// What is wrong.
    pub fault: Fault,
    /// The containers' names. A fault of a whole pod has none.
    pub containers: BTreeSet<String>,
    /// Their one image, or empty.
    pub image: String,
    /// What the program, the kubelet or the scheduler said, on one line of bounded length. It may be empty.
    pub message: String,
}

impl Cause {
    pub(crate) fn new(fault: Fault, message: &str) -> Self {
        Self { fault, containers: BTreeSet::new(), image: String::new(), message: message.to_owned() }
    }

    /// What causes share if they are one.
    pub fn key(&self) -> (Fault, &str, &str) {
        (self.fault, &self.image, &self.message)
    }

    /// What is wrong, without the image and the message.
    pub fn headline(&self) -> String {
        let (one, several) = match self.fault {
            Fault::Fips => ("cannot start in FIPS mode", "cannot start in FIPS mode"),
            Fault::OutOfMemory => ("runs out of memory", "run out of memory"),
            Fault::CrashLoop => ("keeps crashing", "keep crashing"),
            Fault::Pull => ("cannot get its image", "cannot get their image"),
            Fault::Config => ("cannot be started", "cannot be started"),
            Fault::Probe => ("fails a probe", "fail a probe"),
            Fault::Failed if self.containers.is_empty() => return "a pod has failed".to_owned(),
            Fault::Failed => ("has failed", "have failed"),
            Fault::Refused => return "the API server refuses its pods".to_owned(),
            Fault::Unschedulable => return "no node can take a pod".to_owned(),
            Fault::Setup => return "a pod cannot be set up".to_owned(),
        };
        let names = some_of(&self.containers, MOST_NAMED);
        match self.containers.len() {
            1 => format!("container {names} {one}"),
            _ => format!("containers {names} {several}"),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        if !self.image.is_empty() {
            write!(f, " (image {})", self.image)?;
        }
        if self.message.is_empty() { Ok(()) } else { write!(f, ": {}", self.message) }
    }
}
