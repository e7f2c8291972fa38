//! The manifests that go into a cluster at its install.

mod folder;
mod merge;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_generator::{FileKind, Folder, ReadError};
use drover_manifest::{Diagnostic, FieldPath, Finding, Severity, nearest, printable};
use parking_lot::RwLock;

pub(crate) use self::folder::Extra;
use self::folder::{Listing, Use};
use crate::Job;
use crate::model::{Cluster, Filter};

/// Beside a kustomization, this takes the place of the image's folder.
const OWN_FOLDER: &str = "extra-manifest";

/// By file name.
pub(crate) type Manifests = BTreeMap<String, Arc<Extra>>;

/// What clusters share. Thousands of them name the same few folders.
#[derive(Default)]
pub(crate) struct Cache {
    listings: RwLock<HashMap<(PathBuf, Use), Arc<Listing>>>,
    merges: merge::Cache,
}

impl Cache {
    pub fn manifests(&self, cluster: &Cluster, at: &FieldPath, job: &mut Job<'_>) -> Manifests {
        let (settings, directory) = (&cluster.extra_manifests, job.context.directory);
        let filter = settings.filter.as_ref().map(|filter| (filter, at.key("extraManifests").key("filter")));
        let (mut manifests, mut own, mut is_whole) = (Manifests::new(), Manifests::new(), true);
        let mut folders = Vec::new();
        if let Some(paths) = &settings.search_paths {
            let field = at.key("extraManifests").key("searchPaths");
            folders.extend(
                paths.iter().enumerate().map(|(index, path)| (directory.join(path), field.index(index))),
            );
        } else {
            if !cluster.extra_manifest_path.is_empty() {
                let (path, field) =
                    (directory.join(&cluster.extra_manifest_path), at.key("extraManifestPath"));
                is_whole &= self
                    .listing(&path, Use::Additions, &field, job)
                    .is_some_and(|found| found.add_to(&mut own, cluster, job));
            }
            let takes_only_its_own = |(filter, _): &(&Filter, _)| {
                excludes_by_default(filter) && filter.include.iter().all(|name| own.contains_key(name))
            };
            if !filter.as_ref().is_some_and(takes_only_its_own) {
                let found = default_folder(at, job);
                is_whole &= found.is_some();
                folders.extend(found.map(|folder| (folder, at.key("clusterName"))));
            }
        }
        let listings: Vec<_> =
            folders.iter().map(|(path, field)| self.listing(path, Use::Defaults, field, job)).collect();
        for listing in &listings {
            is_whole &= listing.as_ref().is_some_and(|listing| listing.add_to(&mut manifests, cluster, job));
        }
        let listings: Vec<_> = listings.into_iter().flatten().collect();
        folder::add_workload_partitioning(&listings, &mut manifests, cluster, is_whole.then_some(at), job);
        for (name, manifest) in own {
            if manifests.insert(name.clone(), manifest).is_some() {
                let finding = Finding::error(
                    at.key("extraManifestPath"),
                    format!("its {} has the name of a default manifest", printable(&name)),
                );
                job.report(
                    finding.help("rename it, or replace the default through `extraManifests.searchPaths`"),
                );
            }
        }
        // With a folder or a file missing, the filter's names would be blamed for it.
        if let Some((filter, at)) = filter.filter(|_| is_whole) {
            apply_filter(&mut manifests, filter, &at, job);
        }
        if cluster.merge_default_machine_configs {
            self.merges.merge(&mut manifests, job);
        }
        manifests
    }

    fn listing(&self, path: &Path, usage: Use, field: &FieldPath, job: &mut Job<'_>) -> Option<Arc<Listing>> {
        let key = (path.to_owned(), usage);
        if let Some(known) = self.listings.read().get(&key) {
            return Some(known.clone());
        }
        let listing = Listing::read(path, usage, job.context.files).map_err(|error| match error {
            ReadError::Missing(_) if path.is_file() => job.error(field, "this must be a directory"),
            _ => job.error(field, error),
        });
        let listing = Arc::new(listing.ok()?);
        Some(self.listings.write().entry(key).or_insert(listing).clone())
    }
}

fn default_folder(at: &FieldPath, job: &mut Job<'_>) -> Option<PathBuf> {
    let (own, field) = (job.context.directory.join(OWN_FOLDER), at.key("clusterName"));
    if job.context.files.kind(&own).map_err(|error| job.error(&field, error)).ok()?
        == Some(FileKind::Directory)
    {
        if job.context.services.names_other_extra_manifests(&own) {
            let message = format!(
                "{} is installed in place of the extra manifests that were named",
                drover_generator::shown(&own)
            );
            job.diagnostics.push(
                Diagnostic::new(Severity::Warning, message)
                    .help("to add to those, rename it and give it as `extraManifestPath`"),
            );
        }
        return Some(own);
    }
    let named = job
        .context
        .services
        .folder(Folder::ExtraManifests)
        .map_err(|faults| job.diagnostics.extend(faults))
        .ok()?;
    if named.is_none() {
        job.report(
            Folder::ExtraManifests.missing(field, "this cluster installs the default extra manifests"),
        );
    }
    named
}

fn excludes_by_default(filter: &Filter) -> bool {
    filter.inclusion_default.as_ref().is_some_and(|mode| mode.eq_ignore_ascii_case("exclude"))
}

fn apply_filter(manifests: &mut Manifests, filter: &Filter, at: &FieldPath, job: &mut Job<'_>) {
    let excludes = excludes_by_default(filter);
    if let Some(mode) =
        filter.inclusion_default.as_ref().filter(|mode| !excludes && !mode.eq_ignore_ascii_case("include"))
    {
        return job.report(Finding::not_one_of(
            at.key("inclusionDefault"),
            "inclusionDefault",
            mode,
            &["include", "exclude"],
        ));
    }
    let lists = [("exclude", &filter.exclude), ("include", &filter.include)];
    let ((key, names), (other_key, others)) = (lists[usize::from(excludes)], lists[usize::from(!excludes)]);
    if !others.is_empty() {
        let finding = Finding::error(
            at.key(other_key),
            format!("`{other_key}` is the default here, so it takes no list"),
        );
        job.report(finding.help(format!("remove it, or set `inclusionDefault: {key}`")));
    }
    for (index, name) in names.iter().enumerate().filter(|(_, name)| !manifests.contains_key(*name)) {
        let known = || manifests.keys().map(String::as_str);
        let help = match nearest(name, known()) {
            Some(meant) => format!("did you mean {}?", printable(meant)),
            None => format!("there are: {}", printable(&known().collect::<Vec<_>>().join(", "))),
        };
        let message = format!("there is no extra manifest {} to {key}", printable(name));
        job.report(Finding::error(at.key(key).index(index), message).help(help));
    }
    let named: BTreeSet<_> = names.iter().collect();
    manifests.retain(|name, _| named.contains(name) == excludes);
}
