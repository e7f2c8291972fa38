//! What is let off, in the format of check-payload's configuration.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use drover_manifest::{nearest, printable};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Rule;

/// These hold code for the kernel, boot loaders and devices, which is linked statically.
const NOT_PROGRAMS: [&str; 5] =
    ["lib/firmware", "lib/modules", "usr/lib/firmware", "usr/lib/grub", "usr/lib/modules"];

/// glibc's tools, which must work while the loader does not. Nearly every image has one.
const STATIC_TOOLS: [&str; 4] =
    ["sbin/ldconfig", "usr/bin/ldconfig", "usr/sbin/ldconfig", "usr/sbin/build-locale-archive"];

/// check-payload's errors that no rule here gives. Its files name them.
const UNUSED: [&str; 4] = [
    "ErrCertifiedDistributionsEmpty",
    "ErrFipsArtifactVersionHigh",
    "ErrFipsArtifactVersionLow",
    "ErrGoNotGoExperiment",
];

/// Files that are not scanned, and rules that some files may break.
#[derive(Debug, Default)]
pub struct Exceptions {
    documents: Vec<Document>,
    /// Whose `payload` and `tag` sections apply, in place of the one in an image's label.
    pub component: Option<String>,
}

/// Why a file of exceptions is refused.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct InvalidExceptions {
    /// What is wrong.
    pub message: String,
    /// Where, in bytes.
    pub place: Range<usize>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    filter_files: Vec<PathBuf>,
    filter_dirs: Vec<PathBuf>,
    filter_images: Vec<String>,
    ignore: Vec<Ignore>,
    certified_distributions: Vec<String>,
    payload: BTreeMap<String, Section>,
    tag: BTreeMap<String, Section>,
    rpm: BTreeMap<String, Section>,
    #[serde(rename = "fips_certified_modules")]
    modules: Option<IgnoredAny>,
    #[serde(rename = "java_fips_disabled_algorithms")]
    java: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    filter_files: Vec<PathBuf>,
    filter_dirs: Vec<PathBuf>,
    ignore: Vec<Ignore>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Ignore {
    error: Named,
    #[serde(default)]
    files: Vec<PathBuf>,
    #[serde(default)]
    dirs: Vec<PathBuf>,
    #[serde(default)]
    tags: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Named(Option<Rule>);

impl TryFrom<String> for Named {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let rule = Rule::ALL.iter().copied().find(|rule| rule.id() == name);
        if rule.is_some() || UNUSED.contains(&name.as_str()) {
            return Ok(Self(rule));
        }
        let likely = nearest(&name, Rule::ALL.iter().map(|rule| rule.id()));
        let hint = likely.map(|id| format!("; did you mean `{id}`?")).unwrap_or_default();
        Err(format!("there is no rule `{name}`{hint}"))
    }
}

impl Exceptions {
    /// Adds those of a TOML file, and gives the keys in it that have no effect here.
    pub fn add(&mut self, text: &str) -> Result<Vec<&'static str>, InvalidExceptions> {
        let document: Document = toml::from_str(text).map_err(|error| InvalidExceptions {
            message: printable(error.message()),
            place: error.span().unwrap_or_default(),
        })?;
        let idle =
            [("fips_certified_modules", document.modules), ("java_fips_disabled_algorithms", document.java)];
        self.documents.push(document);
        Ok(idle.into_iter().filter_map(|(key, value)| value.map(|_| key)).collect())
    }

    /// Whether an image is not to be scanned at all.
    pub fn skips_image(&self, image: &str) -> bool {
        self.documents.iter().flat_map(|document| &document.filter_images).any(|skipped| skipped == image)
    }

    pub(crate) fn applicable<'a>(&'a self, label: Option<&'a str>) -> Applicable<'a> {
        let mut all = Applicable { component: self.component.as_deref().or(label), ..Applicable::default() };
        for document in &self.documents {
            all.distributions.extend(document.certified_distributions.iter().map(String::as_str));
            all.add(&document.filter_files, &document.filter_dirs, &document.ignore);
            let own = [&document.payload, &document.tag].map(|sections| sections.get(all.component?));
            for section in own.into_iter().flatten().chain(document.rpm.values()) {
                all.add(&section.filter_files, &section.filter_dirs, &section.ignore);
            }
        }
        all
    }
}

/// The exceptions for one image.
#[derive(Default)]
pub(crate) struct Applicable<'a> {
    component: Option<&'a str>,
    files: Vec<&'a PathBuf>,
    directories: Vec<&'a PathBuf>,
    ignores: Vec<&'a Ignore>,
    distributions: Vec<&'a str>,
}

impl<'a> Applicable<'a> {
    fn add(&mut self, files: &'a [PathBuf], directories: &'a [PathBuf], ignores: &'a [Ignore]) {
        self.files.extend(files);
        self.directories.extend(directories);
        self.ignores.extend(ignores);
    }

    pub fn skips(&self, path: &Path) -> bool {
        NOT_PROGRAMS.iter().any(|directory| path.starts_with(directory))
            || covers(self.files.iter().copied(), self.directories.iter().copied(), path)
    }

    pub fn excuses(&self, path: &Path, rule: Rule) -> bool {
        (rule == Rule::NotDynLinked && STATIC_TOOLS.iter().any(|tool| path == Path::new(tool)))
            || self.of(rule).any(|ignore| covers(&ignore.files, &ignore.dirs, path))
    }

    pub fn excuses_distribution(&self) -> bool {
        self.of(Rule::OSNotCertified)
            .flat_map(|ignore| &ignore.tags)
            .any(|tag| Some(tag.as_str()) == self.component)
    }

    pub fn distributions(&self) -> &[&'a str] {
        &self.distributions
    }

    fn of(&self, rule: Rule) -> impl Iterator<Item = &&'a Ignore> {
        self.ignores.iter().filter(move |ignore| ignore.error.0 == Some(rule))
    }
}

fn covers<'a>(
    files: impl IntoIterator<Item = &'a PathBuf>,
    directories: impl IntoIterator<Item = &'a PathBuf>,
    path: &Path,
) -> bool {
    let path = Path::new("/").join(path);
    // An empty name is a slip, and must not stand for the root.
    let rooted = |name: &PathBuf| (!name.as_os_str().is_empty()).then(|| Path::new("/").join(name));
    files.into_iter().filter_map(rooted).any(|file| file == path)
        || directories.into_iter().filter_map(rooted).any(|directory| path.starts_with(directory))
}
