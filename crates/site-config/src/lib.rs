//! Turns a SiteConfig into the objects that install its clusters.
//!
//! The objects are those of upstream's release-4.17. Where upstream would print nothing for a site, or drop an
//! override, this gives an error. Where it would drop some lesser thing, this drops it too, with a warning.

mod cluster;
mod extra;
mod go_view;
mod install_config;
mod model;
mod objects;
mod overrides;
mod validate;

use drover_generator::Context;
use drover_manifest::{Diagnostic, Diagnostics, FieldPath, Finding, Manifest};
use serde_json::{Map, Value};

use crate::model::Site;
use crate::overrides::Overrides;

/// The annotation that marks all that the ZTP generators make.
const GENERATED: &str = "ran.openshift.io/ztp-gitops-generated";

/// Renders SiteConfigs, from any number of threads. It reads each folder of extra manifests once.
#[derive(Default)]
pub struct Generator {
    extra: extra::Cache,
}

/// One SiteConfig's turn.
struct Job<'a> {
    manifest: &'a Manifest,
    context: &'a Context<'a>,
    diagnostics: &'a mut Diagnostics,
}

impl Generator {
    /// The objects of every cluster in a SiteConfig. They are whole only if no error was added to `diagnostics`.
    pub fn generate(
        &self,
        manifest: &Manifest,
        context: &Context<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Vec<Value> {
        let mut job = Job { manifest, context, diagnostics };
        let mut findings = Vec::new();
        let site = Site::read(manifest, &mut findings).map(|mut site| {
            validate::site(&site, &mut findings);
            site.complete(&mut findings);
            site
        });
        findings.into_iter().for_each(|finding| job.report(finding));
        let Some(site) = site else { return Vec::new() };

        let mut overrides = Overrides::load(&site, &mut job);
        let mut objects = Vec::new();
        for index in 0..site.spec.clusters.len() {
            let manifests = self.extra.manifests(&site.spec.clusters[index], &cluster_field(index), &mut job);
            objects.extend(cluster::objects(&site, index, manifests, &mut overrides, &mut job));
        }
        overrides.report_unused(&mut job);
        objects
    }
}

impl Job<'_> {
    fn report(&mut self, finding: Finding) {
        self.diagnostics.push(self.manifest.diagnose(finding));
    }

    fn error(&mut self, field: &FieldPath, cause: impl ToString) {
        self.report(Finding::error(field.clone(), cause.to_string()));
    }

    /// Passes on what was found in another file, and says whether that file can be used.
    fn pass_on<'d>(&mut self, found: impl Iterator<Item = &'d Diagnostic>) -> bool {
        let mut is_usable = true;
        for diagnostic in found {
            is_usable &= diagnostic.severity != drover_manifest::Severity::Error;
            self.diagnostics.push(diagnostic.clone());
        }
        is_usable
    }
}

fn cluster_field(index: usize) -> FieldPath {
    FieldPath::of(&["spec", "clusters"]).index(index)
}

/// An object's annotations, which are created if need be. `None` if something else is in their place.
fn annotations_of(object: &mut Value) -> Option<&mut Map<String, Value>> {
    ["metadata", "annotations"].into_iter().try_fold(object.as_object_mut()?, |fields, key| {
        let child = fields.entry(key).or_insert(Value::Null);
        if child.is_null() {
            *child = Map::new().into();
        }
        child.as_object_mut()
    })
}
