//! Joins the installer of operators to the FIPS scanner and to the health of workloads.

use std::path::PathBuf;
use std::sync::Arc;

use drover_fips::{Launch, Root, Start};
use drover_image::{Access, Reference};
use drover_kubernetes::chain;
use drover_operators::Settings;
use drover_operators::fips::{Container, Scanner, Verdict};

/// `cache` must be this process's alone.
pub fn settings(cache: PathBuf, is_confined: bool) -> Settings {
    Settings { cache, is_confined, rollout: drover_gitops::summary::assess_object, scanner: Arc::new(Fips) }
}

struct Fips;

impl Scanner for Fips {
    fn judge(&self, image: &str, access: &Access, containers: &[Container]) -> Vec<Verdict> {
        match pull(image, access) {
            Ok(root) => containers.iter().map(|container| verdict(&root, container)).collect(),
            Err(verdict) => vec![verdict; containers.len()],
        }
    }
}

fn pull(image: &str, access: &Access) -> Result<Root, Verdict> {
    let reference = Reference::of_container(image).map_err(|error| Verdict::Unread(chain(&error)))?;
    Root::pull(&reference, access).map_err(|error| match error.fault.is_confined() {
        true => Verdict::Confined(chain(&error)),
        false => Verdict::Unread(chain(&error)),
    })
}

fn verdict(root: &Root, container: &Container) -> Verdict {
    let Container { command, args, env, working_dir, .. } = container.clone();
    match root.start(&Launch { command, args, env, working_dir }) {
        Start::Starts { .. } => Verdict::Starts,
        Start::WouldNotStart { reason, fix, .. } => Verdict::WouldNotStart(format!("{reason}; {fix}")),
        Start::CannotTell { reason } => Verdict::CannotTell(reason),
    }
}
