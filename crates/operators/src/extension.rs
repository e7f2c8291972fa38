//! ClusterExtensions: choosing a bundle from the catalogs, and their status.

use drover_api::operator::{
    AvailabilityMode, BundleMetadata, CATALOG_NAME_LABEL, ClusterCatalog, ClusterExtension, Enforcement,
    InstallStatus, UpgradeConstraintPolicy,
};
use drover_bundle::{Installed, Offer, Query, Resolved, Source, Target};
use drover_kubernetes::selector::Selector;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;

use crate::conditions::{Conditions, INSTALLED, SUCCEEDED};
use crate::controller::{Context, Installing};
use crate::installer::Wish;
use crate::installer::ledger::Ledger;
use crate::installer::offer::Request;
use crate::installer::report::{Progress, Report};
use crate::obstacle::{Obstacle, Reason, Stage};
use crate::owner::{Owner, digest};

impl Installing for ClusterExtension {
    type Notes = Option<Resolved>;

    fn is_ours(&self) -> bool {
        true
    }

    fn owner(&self) -> Owner {
        let spec = &self.spec;
        let owner = Owner::new(self, &spec.namespace, &json!([spec.source, spec.config]));
        let enforcement =
            spec.install.as_ref().map(|install| install.preflight.crd_upgrade_safety.enforcement);
        Owner {
            account: spec.service_account.as_ref().map(|account| account.name.clone()),
            checks_crds: enforcement != Some(Enforcement::None),
            deadline: spec
                .progress_deadline_minutes
                .map_or(owner.deadline, |minutes| SignedDuration::from_mins(minutes.into())),
            ..owner
        }
    }

    fn wish(&self, context: &Context, ledger: &Ledger) -> (Wish, Self::Notes) {
        match resolve(self, context, ledger) {
            Ok(Some(resolved)) => (Some(request(self, &resolved)), Some(resolved)),
            Ok(None) => (None, None),
            Err(obstacle) => (Some(Err(obstacle.at(Stage::Source))), None),
        }
    }

    fn conditions(&mut self, now: Timestamp) -> Conditions<'_> {
        Conditions {
            all: &mut self.status.get_or_insert_default().conditions,
            generation: self.metadata.generation,
            now,
        }
    }

    fn report(&mut self, report: &Report, resolved: Self::Notes, now: Timestamp) {
        let status = self.status.get_or_insert_default();
        let mut conditions =
            Conditions { all: &mut status.conditions, generation: self.metadata.generation, now };
        match (&report.installed, &report.progress) {
            (Some(revision), _) => {
                let message = format!("{} is installed, from {}", revision.title(), revision.resolved);
                conditions.set(INSTALLED, Some(true), SUCCEEDED, &message);
            }
            (None, Progress::Stopped(_)) => {
                conditions.set(INSTALLED, Some(false), "Failed", "no bundle is installed")
            }
            (None, _) => conditions.set(INSTALLED, Some(false), "Absent", "no bundle is installed"),
        }
        conditions.report(report, &mut status.hold);
        let installed = report.installed.as_ref().map(|revision| &revision.bundle);
        if report.progress != Progress::Unknown {
            deprecations(&mut conditions, resolved.as_ref(), installed);
        }
        // What was last installed still decides the upgrade edges if the records have been lost.
        status.install =
            installed.map(|bundle| InstallStatus { bundle: bundle.clone() }).or(status.install.take());
    }
}

/// `None` while a catalog that might have the package is being unpacked.
fn resolve(
    extension: &ClusterExtension,
    context: &Context,
    ledger: &Ledger,
) -> Result<Option<Resolved>, Obstacle> {
    let filter = &extension.spec.source.catalog;
    let selector = Selector::new(&filter.selector.clone().unwrap_or_default()).map_err(Obstacle::blocked)?;
    let mut catalogs = Vec::new();
    for catalog in context.cluster.cache::<ClusterCatalog>().list() {
        let (name, mut labels) = (catalog.name_any(), catalog.labels().clone());
        labels.insert(CATALOG_NAME_LABEL.to_owned(), name.clone());
        if catalog.spec.availability_mode == AvailabilityMode::Available
            && (selector.is_empty() || selector.picks(&labels))
        {
            let Some(unpacked) = context.shelf.get(&catalog) else { return Ok(None) };
            // Going on without it could install a namesake from a catalog of lower priority.
            let unpacked = unpacked.map_err(|fault| Obstacle {
                message: format!("the catalog {name} is not serving: {}", fault.message),
                ..fault
            })?;
            catalogs.push((name, catalog.spec.priority, unpacked.index));
        }
    }
    let recorded = ledger.installed.as_ref().filter(|revision| revision.package == filter.package_name);
    let shown = || Some(&extension.status.as_ref()?.install.as_ref()?.bundle);
    let installed = recorded.map(|revision| &revision.bundle).or_else(shown);
    let installed = installed.cloned().map(|BundleMetadata { name, version }| Installed { name, version });
    let query = Query {
        package: &filter.package_name,
        channels: &filter.channels,
        version: filter.version.as_deref().unwrap_or_default(),
        installed: installed.as_ref(),
        is_self_certified: filter.upgrade_constraint_policy == UpgradeConstraintPolicy::SelfCertified,
    };
    let offers: Vec<_> = catalogs
        .iter()
        .map(|(name, priority, catalog)| Offer { name, priority: *priority, catalog })
        .collect();
    drover_bundle::resolve(&query, &offers).map(Some).map_err(Obstacle::retrying)
}

fn request(extension: &ClusterExtension, resolved: &Resolved) -> Result<Request, Obstacle> {
    let spec = &extension.spec;
    let mut target =
        Target { name: extension.name_any(), namespace: spec.namespace.clone(), ..Target::default() };
    let inline = spec.config.as_ref().map(|config| &config.inline);
    if let Some(inline) = inline {
        let invalid = |error| Obstacle { reason: Reason::InvalidConfiguration, ..Obstacle::blocked(error) };
        target.configure(inline).map_err(invalid)?;
    }
    Ok(Request {
        digest: digest(&json!([resolved.name, resolved.image, spec.namespace, inline])),
        is_fixed: true,
        source: Source::Image(resolved.image.clone()),
        format: None,
        target,
        package: spec.source.catalog.package_name.clone(),
        bundle: Some(BundleMetadata { name: resolved.name.clone(), version: resolved.version.clone() }),
        image: None,
        auth: None,
    })
}

fn deprecations(
    conditions: &mut Conditions<'_>,
    resolved: Option<&Resolved>,
    installed: Option<&BundleMetadata>,
) {
    let found = resolved.map(|resolved| &resolved.deprecations);
    let is_installed =
        resolved.zip(installed).is_some_and(|(resolved, installed)| resolved.name == installed.name);
    let package = found.map(|found| Vec::from_iter(found.package.clone()));
    let channels = found.map(|found| found.channels.clone());
    let bundle = found.filter(|_| is_installed).map(|found| Vec::from_iter(found.bundle.clone()));
    let all =
        found.map(|_| [&package, &channels, &bundle].into_iter().flatten().flatten().cloned().collect());
    for (of, messages) in [("", all), ("Package", package), ("Channel", channels), ("Bundle", bundle)] {
        let (holds, reason, message) = match messages {
            None if of == "Bundle" && installed.is_none() => {
                (None, "Absent", "no bundle is installed".to_owned())
            }
            None => (None, "DeprecationStatusUnknown", "no catalog says".to_owned()),
            Some(messages) if messages.is_empty() => (Some(false), "NotDeprecated", String::new()),
            Some(messages) => (Some(true), "Deprecated", messages.join("\n")),
        };
        conditions.set(&format!("{of}Deprecated"), holds, reason, &message);
    }
}
