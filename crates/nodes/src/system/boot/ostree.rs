//! Hosts that boot an image: through rpm-ostree, bootc, or ostree alone.
//!
//! Each next deployment is made afresh from the booted one, so staging is safe to repeat and to interrupt.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::disruption::BootSettings;
use crate::system::arguments::words;
use crate::system::record::Record;
use crate::system::{Error, System};

const DEFAULT_KERNEL: [&str; 5] =
    ["kernel", "kernel-core", "kernel-modules", "kernel-modules-core", "kernel-modules-extra"];

/// What the boot loader and ostree add to a deployment's arguments.
const ADDED_AT_BOOT: [&str; 3] = ["BOOT_IMAGE=", "initrd=", "ostree="];

/// Without it, a switch ends bootc's checks of signatures.
const ENFORCE_SIGNATURES: &str = "--enforce-container-sigpolicy";

const REPOSITORY: &str = "--repo=/ostree/repo";

/// The packages of a kernel type and of extensions, as Red Hat Enterprise Linux names them.
pub(in crate::system) fn packages(settings: &BootSettings) -> BTreeSet<String> {
    let names = settings.extensions.iter().chain([&settings.kernel_type]);
    let lists = names.map(|name| match name.as_str() {
        "realtime" => "kernel-rt-core kernel-rt-modules kernel-rt-modules-extra",
        "64k-pages" => "kernel-64k-core kernel-64k-modules kernel-64k-modules-core kernel-64k-modules-extra",
        "ipsec" => "NetworkManager-libreswan libreswan",
        "kerberos" => "krb5-workstation libkadm5",
        "kernel-devel" => "kernel-devel kernel-headers",
        "sandboxed-containers" => "kata-containers",
        "two-node-ha" => "pacemaker pcs fence-agents-all",
        same => same,
    });
    lists.flat_map(str::split_whitespace).map(str::to_owned).collect()
}

pub(super) fn is_kernel(package: &str) -> bool {
    package.starts_with("kernel-rt-") || package.starts_with("kernel-64k-")
}

/// Where a deployment came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::system) struct Origin {
    /// As `osImageURL` would have it.
    pub image: String,
    /// As the host's program would be told it, with its transport and its checks of signatures.
    words: Vec<String>,
}

#[derive(Debug, Default)]
pub(super) struct Deployment {
    pub origin: Origin,
    pub packages: BTreeSet<String>,
    /// The name of ostree's state root.
    system: String,
    /// Whether another waits for the next boot.
    has_successor: bool,
}

impl Deployment {
    pub fn of_rpm_ostree(status: &str) -> Result<Self, Error> {
        let read = || {
            let status: Value = serde_json::from_str(status).ok()?;
            let all = status["deployments"].as_array()?;
            let booted = all.iter().find(|each| each["booted"] == true)?;
            let keys = ["container-image-reference", "origin", "checksum"];
            let reference = keys.into_iter().find_map(|key| booted[key].as_str())?;
            let image = reference.split_once("docker://").or(reference.split_once("registry:"));
            let image =
                image.filter(|_| reference.starts_with("ostree-")).map_or(reference, |(_, image)| image);
            let packages = booted["requested-packages"].as_array().into_iter().flatten();
            Some(Self {
                origin: Origin { image: image.to_owned(), words: vec![reference.to_owned()] },
                packages: packages.filter_map(|name| Some(name.as_str()?.to_owned())).collect(),
                has_successor: all.first() != Some(booted),
                ..Self::default()
            })
        };
        read().ok_or(Error::Output("rpm-ostree status"))
    }

    pub fn of_bootc(status: &str) -> Result<Self, Error> {
        let read = || {
            let status = serde_json::from_str::<Value>(status).ok()?["status"].take();
            let booted = &status["booted"]["image"]["image"];
            let image = booted["image"].as_str()?.to_owned();
            let mut words = vec![format!("--transport={}", booted["transport"].as_str()?), image.clone()];
            words.extend((booted["signature"] == "containerPolicy").then(|| ENFORCE_SIGNATURES.to_owned()));
            let has_successor = !status["staged"].is_null();
            Some(Self { origin: Origin { image, words }, has_successor, ..Self::default() })
        };
        read().ok_or(Error::Output("bootc status"))
    }

    pub fn of_ostree(status: &str) -> Result<Self, Error> {
        let read = || {
            let mut lines = status.lines().skip_while(|line| !line.starts_with("* "));
            let system = lines.next()?.split_whitespace().nth(1)?.to_owned();
            let mut details = lines.take_while(|line| line.starts_with("    "));
            let image = details.find_map(|line| line.trim().strip_prefix("origin refspec: "))?.to_owned();
            let (words, has_successor) = (vec![image.clone()], !status.starts_with("* "));
            Some(Self { origin: Origin { image, words }, system, has_successor, ..Self::default() })
        };
        read().ok_or(Error::Output("ostree admin status"))
    }
}

/// The words that name the next origin, or `None` if it is the booted one.
fn destination(record: &Record, booted: &Deployment, prefix: &str) -> Option<Vec<String>> {
    let image = record.image_for(&record.staged).filter(|image| *image != booted.origin.image)?;
    let own = record.own_origin.as_ref().filter(|own| own.image == image);
    Some(own.map_or_else(|| vec![format!("{prefix}{image}")], |own| own.words.clone()))
}

fn options<'a>(option: &'a str, values: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    values.into_iter().map(|value| format!("{option}={value}")).collect()
}

impl System {
    pub(super) async fn stage_with_rpm_ostree(
        &self,
        record: &Record,
        booted: &Deployment,
        arguments: &[String],
    ) -> Result<(), Error> {
        if booted.has_successor {
            self.call(&["rpm-ostree", "cleanup", "--pending"]).await?;
        }
        let (leaving, coming) = record.package_changes(&record.staged, booted);
        let [(old_kernel, leaving), (new_kernel, coming)]: [(Vec<_>, Vec<_>); 2] =
            [leaving, coming].map(|all| all.into_iter().partition(|package| is_kernel(package)));
        let (_, added) = record.arguments.part(&words(&[self.call(&["rpm-ostree", "kargs"]).await?]));
        let edits = [options("--delete-if-present", &added), options("--append", arguments)].concat();
        let overriding = |verb| [&["override", verb][..], &DEFAULT_KERNEL].concat();
        // What leaves goes first, since it may not fit the new image.
        let steps = [
            (overriding("reset"), options("--uninstall", &old_kernel)),
            (vec!["uninstall"], leaving),
            // Another updater, such as Zincati, may have registered itself.
            (
                vec!["rebase", "--bypass-driver"],
                destination(record, booted, "ostree-unverified-registry:").unwrap_or_default(),
            ),
            (overriding("remove"), options("--install", &new_kernel)),
            (vec!["install", "--allow-inactive"], coming),
            (vec!["kargs"], if added == arguments { Vec::new() } else { edits }),
        ];
        for (command, rest) in steps.into_iter().filter(|(_, rest)| !rest.is_empty()) {
            self.call_with(&[&["rpm-ostree"][..], &command].concat(), &rest).await?;
        }
        Ok(())
    }

    pub(super) async fn stage_with_bootc(&self, record: &Record, booted: &Deployment) -> Result<(), Error> {
        let back = booted.has_successor.then(|| booted.origin.words.clone());
        let Some(mut words) = destination(record, booted, "").or(back) else { return Ok(()) };
        let enforces = |words: &[String]| words.iter().any(|word| word == ENFORCE_SIGNATURES);
        if enforces(&booted.origin.words) && !enforces(&words) {
            words.push(ENFORCE_SIGNATURES.to_owned());
        }
        self.call_with(&["bootc", "switch"], &words).await.map(drop)
    }

    /// Every argument is given, because a deployment otherwise inherits those of the one before.
    pub(super) async fn stage_with_ostree(
        &self,
        record: &Record,
        booted: &Deployment,
        arguments: &[String],
    ) -> Result<(), Error> {
        let (mut own, added) = record.arguments.part(&self.command_line()?);
        own.retain(|word| !ADDED_AT_BOOT.iter().any(|prefix| word.starts_with(prefix)));
        let next = destination(record, booted, "");
        if next.is_none() && added == arguments && !booted.has_successor {
            return Ok(());
        }
        // The way back must not need a network.
        if let Some(next) = &next
            && self.call_with(&["ostree", "rev-parse", REPOSITORY], next).await.is_err()
        {
            self.call_with(&["ostree", "pull", REPOSITORY], next).await?;
        }
        let mut rest = vec![format!("--os={}", booted.system), "--karg-none".to_owned()];
        rest.extend(options("--karg-append", own.iter().chain(arguments)));
        rest.extend(next.unwrap_or_else(|| booted.origin.words.clone()));
        self.call_with(&["ostree", "admin", "deploy", "--stage"], &rest).await.map(drop)
    }

    pub(super) async fn ostree_knows(&self, reference: &str) -> Result<bool, Error> {
        let remotes = self.call(&["ostree", "remote", "list", REPOSITORY]).await?;
        let is_remote =
            reference.split_once(':').is_some_and(|(name, _)| remotes.lines().any(|each| each == name));
        Ok(is_remote || self.call(&["ostree", "rev-parse", REPOSITORY, reference]).await.is_ok())
    }
}
