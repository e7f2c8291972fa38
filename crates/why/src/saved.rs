//! Answers a question from saved objects: files, or what `oc adm must-gather` or `oc adm inspect` wrote.
//!
//! Those keep objects in `cluster-scoped-resources/GROUP/PLURAL` and `namespaces/NAME/GROUP/PLURAL`, as one list or a
//! directory, and each pod with its logs in `namespaces/NAME/pods/POD`.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use drover_manifest::{
    Diagnostic, Diagnostics, Manifest, Severity, is_subdomain, list_files, printable, read_paths,
};

use crate::snapshot::{Listing, Log};
use crate::{Error, Question, Report, Snapshot, Subsystems, explain, kinds};

const NAMESPACES: &str = "namespaces";
const CLUSTER: &str = "cluster-scoped-resources";

/// `must-gather.local.N/IMAGE/` is two levels, and people put that in a directory of their own.
const DEEPEST_ROOT: usize = 4;

/// Only the end of a log is read.
const LOG_BYTES: u64 = 256 << 10;

/// Objects that were read from a path.
pub struct Saved {
    snapshot: Snapshot,
    /// The directories that have a must-gather's layout.
    roots: Vec<PathBuf>,
}

impl Saved {
    /// Reads a file, a directory or standard input (`-`). In a must-gather, a broken file is a gap and not an error.
    pub fn read(path: &Path) -> Result<Self, Diagnostics> {
        let (mut saved, mut faults) =
            (Self { snapshot: Snapshot::default(), roots: Vec::new() }, Diagnostics::default());
        let shown = printable(&path.to_string_lossy());
        if path
            .extension()
            .is_some_and(|end| ["tar", "gz", "tgz", "xz", "zip", "bz2"].iter().any(|it| end == *it))
            && path.is_file()
        {
            faults.push(
                Diagnostic::error(format!("{shown} is an archive")).help("unpack it, and give the directory"),
            );
            return Err(faults);
        }
        find_roots(path, DEEPEST_ROOT, &mut saved.roots);
        let files = match saved.roots.is_empty() {
            true => list_files(&[path.to_owned()], &mut faults),
            false => saved.roots.iter().flat_map(|root| followed_files(root, &mut faults)).collect(),
        };
        // One at a time, since a file's positions take more memory than its objects.
        let mut broken = Vec::new();
        for file in files {
            let (before, listing) =
                (faults.error_count(), saved.roots.iter().find_map(|root| listing(root, &file)));
            let manifests = read_paths(std::slice::from_ref(&file), &mut faults);
            manifests.into_iter().map(Manifest::into_value).for_each(|it| saved.snapshot.add(it));
            // A command that failed leaves this behind. One that found nothing writes an empty list.
            let is_empty = fs::metadata(&file).is_ok_and(|found| found.is_file() && found.len() == 0);
            if is_empty {
                saved.snapshot.gaps.push(format!("{} is empty", printable(&file.to_string_lossy())));
            }
            match is_empty || faults.error_count() > before {
                true => broken.extend(listing),
                false => saved.snapshot.listed.extend(listing),
            }
        }
        saved.snapshot.listed.retain(|listing| !broken.contains(listing));
        if faults.error_count() == 0 && saved.snapshot.is_empty() {
            let help = "save them with `kubectl get KIND -A -o yaml`, or give a must-gather's directory";
            faults.push(
                Diagnostic::error(format!("{shown} has no object of a kind that why follows")).help(help),
            );
        }
        if faults.error_count() > 0 && (saved.roots.is_empty() || saved.snapshot.is_empty()) {
            return Err(faults);
        }
        let gap = |fault: &Diagnostic| match fault.location() {
            Some(place) => format!("{place}: {}", fault.message),
            None => fault.message.clone(),
        };
        saved.snapshot.gaps.extend(faults.iter().filter(|fault| fault.severity == Severity::Error).map(gap));
        Ok(saved)
    }

    /// Reads the logs that the question leads to, and explains it.
    pub fn answer(mut self, question: &Question, subsystems: &dyn Subsystems) -> Result<Report, Error> {
        loop {
            let report = explain(question, &self.snapshot, subsystems)?;
            let logs = self.snapshot.asked_logs.take();
            if logs.is_empty() || self.roots.is_empty() {
                return Ok(report);
            }
            for log in logs {
                let text = self.roots.iter().find_map(|root| read_log(root, &log));
                self.snapshot.logs.insert(log, text.unwrap_or_default());
            }
        }
    }
}

fn find_roots(directory: &Path, depth: usize, roots: &mut Vec<PathBuf>) {
    let children = |directory: &Path| {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
        paths.sort();
        paths
    };
    // People call a directory of their own `namespaces` too.
    let is_inspected = |namespace: &PathBuf| {
        children(namespace).iter().filter_map(|group| group.file_name()?.to_str()).any(|group| {
            ["core", "pods"].contains(&group) || kinds::ALL.iter().any(|kind| kind.group == group)
        })
    };
    if directory.join(CLUSTER).is_dir() || children(&directory.join(NAMESPACES)).iter().any(is_inspected) {
        roots.push(directory.to_owned());
    }
    let is_own = |child: &PathBuf| [NAMESPACES, CLUSTER].iter().any(|own| child.ends_with(own));
    if depth > 0 {
        children(directory)
            .iter()
            .filter(|child| !is_own(child))
            .for_each(|child| find_roots(child, depth - 1, roots));
    }
}

/// The files that can hold a kind that is followed. Secrets' files are not opened.
fn followed_files(root: &Path, faults: &mut Diagnostics) -> Vec<PathBuf> {
    let trees =
        Vec::from_iter([CLUSTER, NAMESPACES].iter().map(|tree| root.join(tree)).filter(|tree| tree.is_dir()));
    list_files(&trees, faults).into_iter().filter(|file| listing(root, file).is_some()).collect()
}

/// What a file of a must-gather holds, if that is a kind that is followed.
fn listing(root: &Path, file: &Path) -> Option<Listing> {
    let inside = file.strip_prefix(root).ok()?.with_extension("");
    let (within, group, plural) = match Vec::from_iter(inside.iter().filter_map(|part| part.to_str()))[..] {
        [NAMESPACES, within, "pods", pod, name] if pod == name => (Some(within), "core", "pods"),
        [NAMESPACES, within, group, plural, ..] => (Some(within), group, plural),
        [CLUSTER, group, plural, ..] => (None, group, plural),
        _ => return None,
    };
    let kind =
        kinds::ALL.iter().find(|kind| kind.plural() == plural && (kind.group == group || group == "core"))?;
    Some(Listing { kind: kind.name, namespace: within.map(str::to_owned) })
}

fn read_log(root: &Path, log: &Log) -> Option<String> {
    let Log { namespace, pod, container, is_previous } = log;
    // A must-gather is someone else's archive, so neither a name nor a link may lead out of it.
    if ![namespace, pod, container].iter().all(|name| is_subdomain(name)) {
        return None;
    }
    let logs = root.join(format!("{NAMESPACES}/{namespace}/pods/{pod}/{container}/{container}/logs"));
    // The kubelet gives a waiting container's last run as its current log too.
    let runs = if *is_previous {
        &["previous", "previous.insecure", "current"][..]
    } else {
        &["current", "current.insecure"]
    };
    let root = root.canonicalize().ok()?;
    let files = runs.iter().filter_map(|run| logs.join(format!("{run}.log")).canonicalize().ok());
    let mut texts =
        files.filter(|file| file.starts_with(&root) && file.is_file()).filter_map(|file| tail(&file).ok());
    texts.find(|text| !text.trim().is_empty())
}

fn tail(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_BYTES)))?;
    file.take(LOG_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
