//! Applies the rules to programs and to their image.

use std::path::Path;

use drover_manifest::{printable, some_of};

use crate::exceptions::Applicable;
use crate::file::{File, Interest, Language, Program};
use crate::go::{Backend, Go};
use crate::libcrypto::{Need, Supply};
use crate::root::{Environment, shown, turns_go_module_off};
use crate::rust::Rust;
use crate::{Exceptions, Finding, Kind, Level, Root, Rule, Scanned, Target};

const RELEASE_FILE: &str = "etc/redhat-release";
const CATALOG_LABEL: &str = "operators.operatorframework.io.index.configs.v1";

/// A broken rule, with words that follow the program's name.
type Breach = (Rule, String);

impl Root {
    /// Judges every program, and the libraries that they would get.
    pub fn scan(&self, name: &str, kind: Kind, exceptions: &Exceptions) -> Target {
        let exceptions = self.applicable(exceptions);
        let environment = self.environment(&[]);
        let programs = self.files.iter().filter_map(|(path, file)| {
            let surroundings = |program: &Program| {
                let mut breaches = self.library_breaches(path, program, &environment);
                if program.uses_go_module() && turns_go_module_off(&environment) {
                    let message = "has Go's FIPS module turned off by GODEBUG in the image's environment";
                    breaches.push((Rule::GoFIPSTurnedOff, message.to_owned()));
                }
                breaches
            };
            let is_candidate = matches!(file, File::Program(_) | File::Unreadable(_));
            (is_candidate && !exceptions.skips(path))
                .then(|| judge(shown(path), file, surroundings, |rule| exceptions.excuses(path, rule)))?
        });
        let programs = Vec::from_iter(programs);
        let mut findings = self.omissions(&programs, &exceptions);
        findings.extend(self.distribution(&exceptions));
        Target {
            architecture: Some(printable(&self.config.architecture)).filter(|name| !name.is_empty()),
            other_platforms: self.config.other_platforms.iter().map(|name| printable(name)).collect(),
            ..Target::new(name, kind, programs, findings)
        }
    }

    /// What a verdict on these programs leaves unsaid.
    fn omissions(&self, programs: &[Scanned], exceptions: &Applicable) -> Vec<Finding> {
        let is_catalog = self.config.labels.contains_key(CATALOG_LABEL);
        let all = [
            (programs.is_empty(), Rule::NothingScanned, "has no program to scan"),
            (is_catalog, Rule::BundlesUnchecked, "is a catalog, whose bundles must be scanned themselves"),
        ];
        let mut findings = Vec::new();
        for (_, rule, message) in all.into_iter().filter(|(applies, ..)| *applies) {
            findings.push(Finding::new(rule, message.to_owned(), exceptions.excuses(Path::new("/"), rule)));
        }
        findings
    }

    fn library_breaches(&self, path: &Path, program: &Program, environment: &Environment) -> Vec<Breach> {
        let breach = |need: &Need| {
            let supply = self.supply(need, path, program, environment);
            let rule = match supply {
                Supply::Missing => Rule::LibcryptoSoMissing,
                Supply::Unreadable(_) => Rule::Unreadable,
                _ => Rule::FipsArtifactMissing,
            };
            Some((rule, self.shortfall(need, &supply)?))
        };
        Need::of(program, environment).iter().filter_map(breach).collect()
    }

    fn distribution(&self, exceptions: &Applicable) -> Option<Finding> {
        let accepted = Some(exceptions.distributions()).filter(|accepted| !accepted.is_empty())?;
        let (rule, message) = match self.lines(RELEASE_FILE).first() {
            None => (Rule::DistributionFileMissing, format!("has no /{RELEASE_FILE}")),
            Some(release) if accepted.iter().any(|name| release.starts_with(name)) => return None,
            Some(release) => (Rule::OSNotCertified, format!("is based on {}", printable(release.trim_end()))),
        };
        Some(Finding::new(rule, message, exceptions.excuses_distribution()))
    }
}

impl Target {
    /// Judges one file, without an image around it. `None` if it is not a program.
    pub fn of_program(path: &Path, exceptions: &Exceptions) -> std::io::Result<Option<Self>> {
        let file = File::read(Interest::Executable, &mut std::fs::File::open(path)?);
        let unchecked = |program: &Program| {
            let message =
                |need: &Need| format!("loads {}, which only a scan of its image can check", need.name());
            let needs = Need::of(program, &Environment::new());
            needs.iter().map(|need| (Rule::LibcryptoUnchecked, message(need))).collect()
        };
        let (name, exceptions) = (path.to_string_lossy(), exceptions.applicable(None));
        let scanned = judge(printable(&name), &file, unchecked, |rule| exceptions.excuses(path, rule));
        Ok(scanned.map(|scanned| Self::new(&name, Kind::Program, vec![scanned], Vec::new())))
    }
}

fn judge(
    path: String,
    file: &File,
    surroundings: impl Fn(&Program) -> Vec<Breach>,
    is_excused: impl Fn(Rule) -> bool,
) -> Option<Scanned> {
    let (language, breaches) = match file {
        File::Unreadable(cause) => (None, vec![(Rule::Unreadable, format!("cannot be read: {cause}"))]),
        File::Program(program) => {
            let linkage = program.is_static.then(|| (Rule::NotDynLinked, STATIC.to_owned()));
            let linkage = linkage.into_iter().chain(surroundings(program)).collect();
            match &program.language {
                Language::Go(go) => (Some(printable(&go.build.version)), go_breaches(go, linkage)),
                Language::Rust(rust) => (Some("rust".to_owned()), rust_breaches(rust, linkage)),
                Language::Other => (None, linkage),
            }
        }
        _ => return None,
    };
    // Each later rule would only repeat the first failure in other words.
    let mut findings: Vec<_> =
        breaches.into_iter().map(|(rule, message)| Finding::new(rule, message, is_excused(rule))).collect();
    if let Some(first) = findings.iter().position(|finding| finding.level == Level::Failure) {
        findings.truncate(first + 1);
    }
    Some(Scanned::new(path, language, findings))
}

const STATIC: &str = "is linked statically, so it cannot use the system's FIPS module";

fn go_breaches(go: &Go, mut linkage: Vec<Breach>) -> Vec<Breach> {
    let (build, mut breaches) = (&go.build, Vec::new());
    let mut require = |is_kept: bool, rule, message: &str| {
        breaches.extend((!is_kept).then(|| (rule, message.to_owned())));
    };
    let (is_native, records_settings) = (go.uses_crypto && go.is_native(), build.minor >= 18);
    if is_native {
        require(build.enables_module, Rule::GoFIPSNotEnabled, "does not turn Go's FIPS module on");
        let module = build.module.as_deref().unwrap_or("off");
        let message = format!("is built with GOFIPS140={}, which is no frozen module", printable(module));
        require(is_frozen(module), Rule::GoFIPSNotCertified, &message);
    } else if go.uses_crypto {
        let message = "uses Go's cryptography outside FIPS mode, and is built without cgo";
        require(build.has_cgo || !records_settings, Rule::GoNotCgoEnabled, message);
        let message = "uses Go's cryptography outside FIPS mode, and has no C code to reach OpenSSL with";
        require(go.has_cgo_runtime, Rule::GoNoCgoInit, message);
        let message = "uses Go's cryptography outside FIPS mode, and has no OpenSSL backend";
        require(go.backend.is_some() || !records_settings, Rule::GoMissingSymbols, message);
        let named = if let Some(Backend::Fixed(names)) = &go.backend { Some(names) } else { None };
        let is_blind = named.map_or(!records_settings && go.backend.is_none(), Vec::is_empty);
        let is_static = linkage.iter().any(|(rule, _)| *rule == Rule::NotDynLinked);
        require(!is_static, Rule::NotDynLinked, STATIC);
        require(!is_blind, Rule::LibcryptoMissing, "uses cryptography, and names no libcrypto");
        let message = format!("names {}", some_of(named.into_iter().flatten(), 3));
        require(named.is_none_or(|names| names.len() < 2), Rule::LibcryptoMany, &message);
    }
    linkage.retain(|(rule, _)| *rule != Rule::NotDynLinked);
    breaches.extend(linkage);
    // Either the tag or the experiment makes it strict, and a toolchain may have the experiment by default.
    if !is_native && records_settings && build.has_lax_experiment {
        let lax = "would fall back on Go's cryptography without a word if OpenSSL failed to load";
        breaches.extend(match build.tags {
            None => Some((Rule::GoNoTags, lax.to_owned())),
            Some(tags) if tags.bars_openssl => {
                Some((Rule::GoInvalidTag, "is built with no_openssl".to_owned()))
            }
            Some(tags) => (!tags.is_strict).then(|| (Rule::GoMissingTag, lax.to_owned())),
        });
    }
    breaches
}

/// Whether GOFIPS140 is a version from `v1.0.0` on, and not `latest`.
fn is_frozen(module: &str) -> bool {
    let major = module.strip_prefix('v').and_then(|version| version.split_once('.')?.0.parse::<u32>().ok());
    major.is_some_and(|major| major >= 1)
}

fn rust_breaches(rust: &Rust, mut linkage: Vec<Breach>) -> Vec<Breach> {
    let mut breaches = Vec::new();
    if rust.has_module {
        // It needs nothing of the system's.
        linkage.retain(|(rule, _)| *rule != Rule::NotDynLinked);
        let message =
            "carries AWS-LC's FIPS module, and the file cannot show that this build is a validated one";
        breaches.push((Rule::RustOwnModule, message.to_owned()));
    }
    if !rust.own.is_empty() {
        let message = format!("carries cryptography outside any FIPS module: {}", some_of(&rust.own, 8));
        breaches.push((Rule::RustOwnCrypto, message));
    }
    breaches.extend(linkage);
    if !rust.is_legible && rust.own.is_empty() {
        let message = "is stripped and lists no crates, so cryptography in pure Rust could go unseen";
        breaches.push((Rule::RustUnknownCrypto, message.to_owned()));
    }
    breaches
}
