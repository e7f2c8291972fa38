//! The generators that drover has, and what it gives them.

use std::path::{Path, PathBuf};

use drover_generator::{Context, Folder, Services};
use drover_manifest::{Diagnostics, FieldPath, Finding, Manifest, printable};
use serde_json::Value;

use crate::walk::Walk;
use crate::{Consumer, Origin, Renderer, kustomization};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Generator {
    SiteConfig,
    PolicyTemplate,
    Policies,
}

/// Each with the API version and kind that call for it.
pub(crate) const GENERATORS: [(Generator, &str, &str); 4] = [
    (Generator::SiteConfig, "ran.openshift.io/v1", "SiteConfig"),
    (Generator::SiteConfig, "ran.openshift.io/v2", "SiteConfig"),
    (Generator::PolicyTemplate, "ran.openshift.io/v1", "PolicyGenTemplate"),
    (Generator::Policies, "policy.open-cluster-management.io/v1", "PolicyGenerator"),
];

impl Generator {
    pub fn of(manifest: &Manifest) -> Option<Self> {
        let is_it = |(_, version, kind): &&(_, &str, &str)| {
            *kind == manifest.kind() && *version == manifest.api_version()
        };
        GENERATORS.iter().find(is_it).map(|(generator, ..)| *generator)
    }

    /// The fault of a manifest that has a generator's kind and another's version.
    pub fn near_miss(manifest: &Manifest) -> Option<Finding> {
        let (_, version, kind) =
            GENERATORS.iter().find(|(.., kind)| kind.eq_ignore_ascii_case(manifest.kind()))?;
        let message =
            format!("there is no {} in `{}`", printable(manifest.kind()), printable(manifest.api_version()));
        Some(
            Finding::error(FieldPath::of(&["apiVersion"]), message)
                .help(format!("write `apiVersion: {version}` and `kind: {kind}`")),
        )
    }
}

/// A generator's way back to the renderer.
pub(crate) struct Surroundings<'a> {
    pub renderer: &'a Renderer,
    /// Where the generator's paths start.
    pub directory: &'a Path,
    /// The kustomizations that are being built, outermost first, so that a generator cannot start one again.
    pub within: &'a [PathBuf],
}

impl Surroundings<'_> {
    pub fn generate(
        &self,
        generator: Generator,
        manifest: &Manifest,
        diagnostics: &mut Diagnostics,
    ) -> Vec<Value> {
        let Renderer { files, site_files, .. } = self.renderer;
        let files = if generator == Generator::SiteConfig { site_files } else { files };
        let context = Context { directory: self.directory, files, services: self };
        diagnostics.extend(respelt_numbers(manifest).into_iter().map(|finding| manifest.diagnose(finding)));
        match generator {
            Generator::SiteConfig => self.renderer.site_configs.generate(manifest, &context, diagnostics),
            Generator::PolicyTemplate => drover_policy_template::generate(manifest, &context, diagnostics),
            Generator::Policies => drover_policy_generator::generate(manifest, &context, diagnostics),
        }
    }
}

/// A version such as `4.10` is a number to YAML, and reaches a generator as 4.1.
fn respelt_numbers(manifest: &Manifest) -> Vec<Finding> {
    let mut findings = Vec::new();
    FieldPath::default().walk(manifest.value(), &mut |field, value| {
        let typed = if value.is_f64() { manifest.typed(field) } else { None };
        if typed.is_some_and(|typed| typed.ends_with('0') && !typed.contains(['e', 'E'])) {
            findings.push(
                Finding::warning(field.clone(), format!("this is read as the number {value}"))
                    .help("if it is text, put it in quotes"),
            );
        }
    });
    findings
}

/// Keeps objects whole.
pub(crate) struct Values;

impl Consumer for Values {
    type Kept = Value;

    fn take(&self, object: Value, _: &Origin, _: &mut Diagnostics) -> Value {
        object
    }
}

impl Services for Surroundings<'_> {
    fn folder(&self, folder: Folder) -> Result<Option<PathBuf>, Diagnostics> {
        self.renderer.folders.get(folder, Some(self.directory), &self.renderer.files)
    }

    fn names_other_extra_manifests(&self, own: &Path) -> bool {
        self.renderer.folders.names_other_extra_manifests(self.directory, own, &self.renderer.files)
    }

    fn build(&self, directory: &Path) -> Result<Vec<Value>, Diagnostics> {
        let real = self.renderer.files.resolve(directory).map_err(crate::fault)?;
        if self.within.contains(&real) || kustomization::files_in(directory).is_empty() {
            let message = format!(
                "{} is not a kustomization that can be built from inside itself",
                drover_generator::shown(directory)
            );
            return Err(drover_manifest::Diagnostic::error(message).into());
        }
        let walk = Walk::inner(self.renderer, self.within);
        let built = walk.finish(walk.kustomization(directory));
        match built.diagnostics.error_count() {
            0 => Ok(built.objects.into_iter().map(|object| object.kept).collect()),
            _ => Err(built.diagnostics),
        }
    }

    fn kustomize(&self, files: &[(&str, &[u8])]) -> Result<Vec<Value>, String> {
        self.renderer.kustomize().map_err(|fault| fault.to_string())?.build_files(files)
    }
}
