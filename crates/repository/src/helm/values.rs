//! A chart's values, as helm's arguments.
//!
//! helm is given copies of the files, under names of our own: it would take a comma in a name for the start of
//! another, and a URL for something to fetch.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};

use drover_api::application::Helm;
use drover_manifest::printable;

use crate::glob::{self, Star};
use crate::rendering::Rendering;
use crate::scratch::Scratch;
use crate::tree::{Tree, files_in};
use crate::variables::Variables;
use crate::{Error, shown_url};

#[derive(Default)]
pub(super) struct Values {
    /// From the weakest to the strongest.
    pub arguments: Vec<String>,
    /// Each copy's name, and what the user calls it.
    copies: Vec<(String, String)>,
}

impl Values {
    fn copy(&mut self, flag: &str, name: String, contents: &[u8], home: &Scratch) -> Result<(), Error> {
        let copy = format!("drover-values-{}.yaml", self.copies.len());
        home.write(&copy, contents)?;
        self.arguments.push(format!("{flag}={copy}"));
        self.copies.push((copy, name));
        Ok(())
    }

    pub fn tidy(&self, text: &str) -> String {
        self.copies.iter().fold(text.to_owned(), |text, (copy, name)| text.replace(copy, name))
    }
}

/// Where a source's files of values may be.
struct Places<'a> {
    tree: &'a Tree,
    chart: &'a Path,
    variables: &'a Variables,
    /// Other sources, by `$NAME`.
    referenced: HashMap<&'a str, Tree>,
}

impl<T: Send> Rendering<'_, T> {
    pub(super) fn values(
        &self,
        settings: &Helm,
        tree: &Tree,
        chart: &Path,
        variables: &Variables,
        home: &Scratch,
    ) -> Result<Values, Error> {
        let places = Places { tree, chart, variables, referenced: self.referenced(settings)? };
        let mut values = Values::default();
        for (tree, file) in places.value_files(settings)? {
            values.copy("--values", tree.name(&file), &tree.read(&file)?, home)?;
        }
        match &settings.values_object {
            Some(object) => {
                values.copy("--values", "helm.valuesObject".into(), object.to_string().as_bytes(), home)?
            }
            None => values.copy("--values", "helm.values".into(), settings.values.as_bytes(), home)?,
        }
        let last_of_each: BTreeMap<_, _> =
            settings.parameters.iter().map(|each| ((each.force_string, &each.name), &each.value)).collect();
        for ((is_text, name), value) in last_of_each {
            let flag = if is_text { "--set-string" } else { "--set" };
            values.arguments.push(format!("{flag}={name}={}", escaped(&variables.expand(value))));
        }
        for parameter in &settings.file_parameters {
            if parameter.name.contains(['=', ',']) {
                let name = printable(&parameter.name);
                return Err(Error::Source(format!(
                    "the file parameter `{name}` may not have `=` or `,` in its name"
                )));
            }
            let (tree, file) = places.locate(&parameter.path)?;
            values.copy(
                &format!("--set-file={}", parameter.name),
                tree.name(&file),
                &tree.read(&file)?,
                home,
            )?;
        }
        Ok(values)
    }

    fn referenced<'a>(&self, settings: &'a Helm) -> Result<HashMap<&'a str, Tree>, Error> {
        let (request, mut trees) = (self.request, HashMap::new());
        let paths = settings.value_files.iter().chain(settings.file_parameters.iter().map(|each| &each.path));
        for start in paths.filter_map(|path| path.split('/').next()) {
            let Some(name) = start.strip_prefix('$').filter(|_| !trees.contains_key(start)) else { continue };
            let named =
                request.sources.iter().zip(request.revisions).filter(|(source, _)| source.reference == name);
            let refuse =
                |cause| Err(Error::Source(format!("a file of values is in `{}`, {cause}", printable(start))));
            match named.collect::<Vec<_>>()[..] {
                [] if name.trim_start_matches('{').starts_with("ARGOCD_") => {}
                [] => return refuse("and no source has that `ref`"),
                [(source, _)] if !source.chart.is_empty() => {
                    return refuse("which is a chart and not a git repository");
                }
                [(source, revision)] => {
                    trees.insert(
                        start,
                        self.repositories.git.checkout(&source.repo_url, revision, request.access)?,
                    );
                }
                _ => return refuse("and more than one source has that `ref`"),
            }
        }
        Ok(trees)
    }
}

impl Places<'_> {
    /// A path starts at the chart, or with `/` at the repository's root, or with `$NAME/` at another source's.
    fn locate(&self, written: &str) -> Result<(&Tree, PathBuf), Error> {
        let other =
            written.split_once('/').and_then(|(start, rest)| Some((self.referenced.get(start)?, rest)));
        let (tree, text) = other.unwrap_or((self.tree, written));
        let text = self.variables.expand(text);
        if text.contains("://") {
            return Err(Error::Source(format!(
                "values are not fetched from URLs, as {} is",
                shown_url(&text)
            )));
        }
        let mut path =
            if other.is_some() || text.starts_with('/') { &tree.root } else { self.chart }.to_owned();
        for part in Path::new(&text).components() {
            match part {
                Component::ParentDir if path == tree.root => {
                    return Err(Error::Path(format!("{} is outside the repository", printable(written))));
                }
                Component::ParentDir => drop(path.pop()),
                Component::Normal(name) => path.push(name),
                _ => {}
            }
        }
        Ok((tree, path))
    }

    /// Each file once. One that is named outright keeps its place, even if an earlier pattern matches it.
    fn value_files(&self, settings: &Helm) -> Result<Vec<(&Tree, PathBuf)>, Error> {
        let located =
            settings.value_files.iter().map(|written| self.locate(written)).collect::<Result<Vec<_>, _>>()?;
        let mut files: Vec<(&Tree, PathBuf)> = Vec::new();
        for (written, (tree, path)) in settings.value_files.iter().zip(&located) {
            let mut found = Vec::from_iter(tree.find(path)?.map(|_| path.clone()));
            if found.is_empty() && written.contains(['*', '?', '[']) {
                let pattern = glob::compile(&tree.name(path), Star::StopsAtSlashes)?;
                found = files_in(&tree.root, true)?;
                found.retain(|file| pattern.is_match(&tree.name(file)));
            }
            if found.is_empty() && !settings.ignore_missing_value_files {
                return Err(Error::Path(format!("the file of values {} does not exist", tree.name(path))));
            }
            for file in found {
                let is_named_elsewhere = file != *path && located.iter().any(|(_, other)| *other == file);
                if !is_named_elsewhere && files.iter().all(|(_, earlier)| *earlier != file) {
                    files.push((tree, file));
                }
            }
        }
        Ok(files)
    }
}

/// A comma would start another parameter, except in a list such as `{a,b}`.
fn escaped(value: &str) -> String {
    match value.starts_with('{') && value.ends_with('}') {
        true => value.to_owned(),
        false => value.replace("\\,", ",").replace(',', "\\,"),
    }
}
