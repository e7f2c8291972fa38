//! Turns a PolicyGenTemplate into policies.
//!
//! Each entry of `sourceFiles` names a file of objects, lays its own values over them, and either puts them in a
//! Policy or leaves them bare. One PlacementRule and one PlacementBinding then bind all the policies to clusters.

mod bare;
mod objects;
mod overlay;
mod placement;
mod policy;
mod sources;
mod template;

use drover_generator::Context;
use drover_manifest::{Diagnostics, FieldPath, Finding, Manifest};
use serde_json::Value;

use crate::bare::BareObjects;
use crate::policy::Policies;
use crate::sources::Sources;
use crate::template::Template;

/// The objects of one PolicyGenTemplate, which are complete only if no diagnostic is an error.
pub fn generate(manifest: &Manifest, context: &Context<'_>, diagnostics: &mut Diagnostics) -> Vec<Value> {
    let mut findings = Vec::new();
    let document = template::normalized(manifest, &mut findings);
    let template = Template::read(&document, &mut findings);
    if template.entries.is_empty() && findings.is_empty() {
        let field = FieldPath::of(&["spec", "sourceFiles"]);
        findings.push(Finding::warning(field, "there are no `sourceFiles`, so nothing is generated"));
    }

    let mut sources = Sources::new(context);
    let mut policies = Policies::new(&template);
    let mut bare = BareObjects::default();
    for entry in &template.entries {
        let source = sources.read(entry, &mut findings, diagnostics);
        let objects = source.and_then(|source| objects::build(&source, entry, template.mcp, &mut findings));
        match objects {
            _ if template.wraps(entry) => policies.add(entry, objects, &mut findings),
            Some(objects) => bare.add(entry, objects, &mut findings),
            None => {}
        }
    }

    let placement = placement::bind(&template, &policies.names(), &mut findings);
    diagnostics.extend(findings.into_iter().map(|finding| manifest.diagnose(finding)));
    policies.into_objects().chain(placement).chain(bare.into_objects()).collect()
}
