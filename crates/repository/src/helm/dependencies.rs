//! Supplies the dependencies that a chart does not carry.
//!
//! `helm dependency build` would follow `file://` anywhere, and has one set of TLS settings for every registry.

use std::fs;
use std::path::Path;

use drover_manifest::printable;
use serde_json::Value;

use super::pull::Repository;
use super::{Helm, check_links};
use crate::range::{self, Range};
use crate::scratch::Scratch;
use crate::tree::Tree;
use crate::{Access, Error, process};

/// The names that helm has complained of, if that is why it failed.
pub(super) fn missing(error: &Error) -> Option<Vec<String>> {
    let Error::Program { said, .. } = error else { return None };
    let (_, names) = said.split_once("missing in charts/ directory: ")?;
    Some(names.split([',', ' ']).map(str::to_owned).collect())
}

/// The dependencies in the first of these files that has any. Charts of the first API version use the second.
fn listed(tree: &Tree, chart: &Path, files: [&str; 2]) -> Result<Vec<Value>, Error> {
    for file in files {
        if let Some(found) = tree.document(&chart.join(file))?["dependencies"].as_array() {
            return Ok(found.clone());
        }
    }
    Ok(Vec::new())
}

fn text(dependency: &Value, key: &str) -> String {
    match &dependency[key] {
        Value::Number(number) => number.to_string(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

impl Helm {
    pub(super) fn supply(
        &self,
        missing: &[String],
        tree: &Tree,
        chart: &Path,
        access: &Access,
        passes_credentials: bool,
    ) -> Result<(), Error> {
        let (charts, locked) =
            (chart.join("charts"), listed(tree, chart, ["Chart.lock", "requirements.lock"])?);
        fs::create_dir_all(&charts)?;
        for dependency in listed(tree, chart, ["Chart.yaml", "requirements.yaml"])? {
            let [name, url, wanted] = ["name", "repository", "version"].map(|key| text(&dependency, key));
            if !missing.contains(&name) {
                continue;
            }
            let refuse = |cause: &str| {
                Error::Source(format!(
                    "the dependency `{}` of `{}` {cause}",
                    printable(&name),
                    tree.name(chart)
                ))
            };
            if let Some(path) = url.strip_prefix("file://") {
                let directory = tree.find(&chart.join(path))?.ok_or_else(|| refuse("does not exist"))?;
                self.package(tree, &directory, &charts)?;
                continue;
            }
            let url = match url.strip_prefix('@').or(url.strip_prefix("alias:")) {
                Some(alias) => access.url_named(alias).ok_or_else(|| refuse("names no repository Secret"))?,
                None if url.is_empty() => return Err(refuse("has no repository, and is not in charts/")),
                None => url,
            };
            let is_wanted = |version: &String| {
                let both = Range::parse(&wanted).zip(range::version(version));
                both.is_none_or(|(range, version)| range.allows(&version))
            };
            let mut pinned =
                locked.iter().filter(|each| each["name"] == *name).map(|each| text(each, "version"));
            let version = match locked.is_empty() {
                true => wanted.clone(),
                false => pinned.find(is_wanted).ok_or_else(|| refuse("is not as its lock file has it"))?,
            };
            Repository::open(self, &url, access, passes_credentials)?.save(&name, &version, &charts)?;
        }
        Ok(())
    }

    fn package(&self, tree: &Tree, directory: &Path, charts: &Path) -> Result<(), Error> {
        check_links(tree, directory)?;
        let (home, step) = (Scratch::new()?, format!("package the chart in `{}`", tree.name(directory)));
        let mut command = self.offline(&home)?;
        command.args(["package", "--destination"]).args([charts, directory]);
        process::run(&mut command, &step, process::BRIEF, |text| home.tidy(&tree.tidy(text))).map(drop)
    }
}
