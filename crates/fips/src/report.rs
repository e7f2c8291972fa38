//! What a scan found. All text in it is safe for a terminal.

use drover_manifest::printable;
use serde::Serialize;

use crate::{Rule, Start};

/// How something came out, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// It keeps every rule, or has an exception.
    Pass,
    /// Reading it does not settle the matter. This is not a pass.
    CannotTell,
    /// It breaks a rule.
    Fail,
}

/// How much a finding counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Level {
    /// An exception covers it.
    Excepted,
    /// It leaves the verdict alone.
    Warning,
    /// It makes the verdict "cannot tell".
    CannotTell,
    /// It fails the scan.
    Failure,
}

/// A rule that is broken.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Which.
    pub rule: Rule,
    /// How much it counts.
    pub level: Level,
    /// What is wrong, in words that follow the name of the program or image.
    pub message: String,
    /// What to do about it.
    pub fix: &'static str,
}

/// One program, or something unreadable that may be one.
#[derive(Clone, Debug, Serialize)]
pub struct Scanned {
    /// Its path.
    pub path: String,
    /// `rust`, or Go with its version.
    pub language: Option<String>,
    /// How it came out.
    pub verdict: Verdict,
    /// Up to its first failure.
    pub findings: Vec<Finding>,
}

/// What was scanned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// One file.
    Program,
    /// A root directory.
    Directory,
    /// An image, on disk or in a registry.
    Image,
}

/// One way in which an image is run.
#[derive(Clone, Debug, Serialize)]
pub struct Container {
    /// Its workload and name, or that it is the image's own command.
    pub name: String,
    /// What FIPS mode does to it.
    #[serde(flatten)]
    pub start: Start,
    /// Those about its command and its own environment. Their messages stand alone.
    pub findings: Vec<Finding>,
}

/// One file, directory or image.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// As it was given.
    pub name: String,
    /// What it is.
    pub kind: Kind,
    /// That of the image which was scanned, if it names one.
    pub architecture: Option<String>,
    /// Those of a multi-architecture image that were not scanned.
    pub other_platforms: Vec<String>,
    /// The worst of its parts.
    pub verdict: Verdict,
    /// Those about it as a whole.
    pub findings: Vec<Finding>,
    /// Its programs, by path.
    pub programs: Vec<Scanned>,
    /// The containers that run it.
    pub containers: Vec<Container>,
}

/// A whole scan.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The worst of its targets.
    pub verdict: Verdict,
    /// What was scanned.
    pub targets: Vec<Target>,
}

impl Finding {
    pub(crate) fn new(rule: Rule, message: String, is_excused: bool) -> Self {
        Self {
            rule,
            level: if is_excused { Level::Excepted } else { rule.level() },
            message,
            fix: rule.fix(),
        }
    }

    fn verdict(&self) -> Verdict {
        match self.level {
            Level::Excepted | Level::Warning => Verdict::Pass,
            Level::CannotTell => Verdict::CannotTell,
            Level::Failure => Verdict::Fail,
        }
    }
}

fn worst(verdicts: impl Iterator<Item = Verdict>) -> Verdict {
    verdicts.max().unwrap_or(Verdict::Pass)
}

impl Scanned {
    pub(crate) fn new(path: String, language: Option<String>, findings: Vec<Finding>) -> Self {
        Self { path, language, verdict: worst(findings.iter().map(Finding::verdict)), findings }
    }
}

impl Target {
    pub(crate) fn new(name: &str, kind: Kind, programs: Vec<Scanned>, findings: Vec<Finding>) -> Self {
        let verdicts = programs.iter().map(|program| program.verdict);
        let verdict = worst(verdicts.chain(findings.iter().map(Finding::verdict)));
        Self {
            name: printable(name),
            kind,
            architecture: None,
            other_platforms: Vec::new(),
            verdict,
            findings,
            programs,
            containers: Vec::new(),
        }
    }

    /// An image that could not be read. `cause` is already safe for a terminal.
    pub fn unread(image: &str, cause: &str) -> Self {
        let mut finding = Finding::new(Rule::Unreadable, format!("cannot be read: {cause}"), false);
        finding.fix = "check the image's name, and the login and mirrors for its registry";
        Self::new(image, Kind::Image, Vec::new(), vec![finding])
    }

    /// Records a container. One that would not start fails the image, whatever the exceptions say.
    pub fn add_container(&mut self, container: Container) {
        self.verdict = match container.start {
            Start::WouldNotStart { .. } => Verdict::Fail,
            _ => worst(container.findings.iter().map(Finding::verdict)).max(self.verdict),
        };
        self.containers.push(container);
    }

    /// Says which part of a multi-architecture image the verdict is for.
    pub fn platform_note(&self) -> Option<String> {
        let scanned = self.architecture.as_deref().unwrap_or("one architecture");
        (!self.other_platforms.is_empty())
            .then(|| format!("only {scanned} was scanned, and not {}", self.other_platforms.join(", ")))
    }

    /// Each finding but those of containers, with the program that it is about.
    pub fn all_findings(&self) -> impl Iterator<Item = (Option<&Scanned>, &Finding)> {
        let programs = self.programs.iter();
        let of_programs =
            programs.flat_map(|program| program.findings.iter().map(move |it| (Some(program), it)));
        self.findings.iter().map(|finding| (None, finding)).chain(of_programs)
    }
}

impl Report {
    /// The report of these targets.
    pub fn new(targets: Vec<Target>) -> Self {
        Self { verdict: worst(targets.iter().map(|target| target.verdict)), targets }
    }

    /// How many findings there are at a level.
    pub fn count(&self, level: Level) -> usize {
        let of_files = self.targets.iter().flat_map(Target::all_findings).map(|(_, finding)| finding);
        let containers = self.targets.iter().flat_map(|target| &target.containers);
        let all = of_files.chain(containers.flat_map(|container| &container.findings));
        all.filter(|finding| finding.level == level).count()
    }
}
