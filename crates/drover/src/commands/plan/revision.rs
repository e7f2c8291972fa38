//! A git revision's files, in a temporary directory.
//!
//! They are read from the object store and written here, so no hook or filter runs and the user's index and work tree
//! are not touched.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use drover_manifest::printable;
use drover_render::{checkout_of, shown};
use tempfile::TempDir;

/// git sets these for its hooks, and they would lead away from PATH's own repository.
const REDIRECTIONS: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

const LINK: &str = "120000";
const SUBMODULE: &str = "160000";

pub struct Revision {
    /// The root of the user's work tree.
    pub checkout: PathBuf,
    name: String,
    commit: String,
    home: TempDir,
}

/// One line of a tree's listing.
struct Entry<'a> {
    mode: &'a str,
    object: &'a str,
    path: &'a Path,
}

/// The absolute path, with links resolved as far as it exists.
pub fn resolved(path: &Path) -> anyhow::Result<PathBuf> {
    let absolute = std::path::absolute(path).with_context(|| format!("cannot find {}", shown(path)))?;
    let real = absolute
        .ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(absolute.strip_prefix(above).ok()?)));
    Ok(real.unwrap_or(absolute).components().collect())
}

impl Revision {
    /// Looks `name` up in the repository that `path` is in, or would be in.
    pub fn find(path: &Path, name: &Path) -> anyhow::Result<Self> {
        let text = printable(&name.to_string_lossy());
        let checkout = path.ancestors().find(|above| above.exists()).and_then(checkout_of);
        let checkout = checkout.with_context(|| {
            format!(
                "{text} does not exist, and cannot be a revision, since {} is in no git repository",
                shown(path)
            )
        })?;
        let mut wanted = name.as_os_str().to_owned();
        wanted.push("^{commit}");
        let commit = output(git(&checkout).args(["rev-parse", "--verify", "--end-of-options"]).arg(wanted));
        let commit = commit.with_context(|| {
            format!(
                "{text} is neither a directory nor a commit of {} (in a shallow clone, fetch it first)",
                shown(&checkout)
            )
        })?;
        let home = TempDir::with_prefix("drover-plan-").context("cannot make a temporary directory")?;
        Ok(Self { checkout, name: text, commit: String::from_utf8_lossy(&commit).trim().to_owned(), home })
    }

    pub fn directory(&self) -> &Path {
        self.home.path()
    }

    pub fn short(&self) -> &str {
        self.commit.get(..7).unwrap_or(&self.commit)
    }

    pub fn export(&self) -> anyhow::Result<()> {
        let mut links = Vec::new();
        let written = export(&self.checkout, &self.commit, self.directory(), &mut links);
        // Last of all, so that nothing is written through one.
        let linked =
            || Ok(links.iter().try_for_each(|(target, path)| symlink(OsStr::from_bytes(target), path))?);
        written.and_then(|()| linked()).with_context(|| format!("cannot read {self}"))
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.commit.starts_with(&self.name) {
            f.write_str(self.short())
        } else {
            write!(f, "{} ({})", self.name, self.short())
        }
    }
}

fn git(checkout: &Path) -> Command {
    let mut command = Command::new("git");
    command
        .args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"])
        .current_dir(checkout)
        .stdin(Stdio::null());
    for name in REDIRECTIONS {
        command.env_remove(name);
    }
    command
}

fn output(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let output = command.output().context("cannot run git")?;
    ensure!(output.status.success(), "git says: {}", first_line(&output.stderr));
    Ok(output.stdout)
}

fn first_line(bytes: &[u8]) -> String {
    printable(String::from_utf8_lossy(bytes).lines().next().unwrap_or_default())
}

fn entry(line: &[u8]) -> Option<Entry<'_>> {
    let (facts, path) = line.split_at(line.iter().position(|byte| *byte == b'\t')?);
    let (facts, path) = (str::from_utf8(facts).ok()?, Path::new(OsStr::from_bytes(&path[1..])));
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(name) if name != ".git"));
    is_plain.then_some(Entry { mode: facts.split(' ').next()?, object: facts.rsplit(' ').next()?, path })
}

fn export(
    checkout: &Path,
    commit: &str,
    into: &Path,
    links: &mut Vec<(Vec<u8>, PathBuf)>,
) -> anyhow::Result<()> {
    let listing = output(git(checkout).args(["ls-tree", "-r", "-z", "--full-tree", commit]))?;
    let entries: Option<Vec<_>> =
        listing.split(|byte| *byte == 0).filter(|line| !line.is_empty()).map(entry).collect();
    let (submodules, files): (Vec<_>, Vec<_>) = entries
        .context("it has a path that leads out of it")?
        .into_iter()
        .partition(|each| each.mode == SUBMODULE);
    let mut directories: Vec<_> = files
        .iter()
        .filter_map(|file| file.path.parent())
        .chain(submodules.iter().map(|each| each.path))
        .collect();
    directories.dedup();
    directories.iter().try_for_each(|directory| fs::create_dir_all(into.join(directory)))?;

    let mut reader = git(checkout)
        .args(["cat-file", "--batch", "--buffer"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut requests, answers) =
        reader.stdin.take().zip(reader.stdout.take()).context("git has no pipes")?;
    let names: String = files.iter().flat_map(|file| [file.object, "\n"]).collect();
    let written = std::thread::scope(|scope| {
        // If git stops reading, its answers stop too, and that is reported.
        scope.spawn(move || drop(requests.write_all(names.as_bytes())));
        let mut answers = BufReader::with_capacity(64 << 10, answers);
        files.iter().try_for_each(|file| write(file, &mut answers, into, links))
    });
    reader.wait()?;
    written?;
    // One that is not checked out is empty on both sides.
    for submodule in submodules.iter().filter(|each| checkout.join(each.path).join(".git").exists()) {
        export(&checkout.join(submodule.path), submodule.object, &into.join(submodule.path), links)
            .with_context(|| format!("in the submodule {}", shown(submodule.path)))?;
    }
    Ok(())
}

fn write(
    file: &Entry<'_>,
    answers: &mut impl BufRead,
    into: &Path,
    links: &mut Vec<(Vec<u8>, PathBuf)>,
) -> anyhow::Result<()> {
    let mut header = String::new();
    answers.read_line(&mut header)?;
    let Some(size) = header.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok()) else {
        bail!("git does not have the contents of {}", shown(file.path));
    };
    let (mut contents, path) = (answers.by_ref().take(size), into.join(file.path));
    if file.mode == LINK {
        let mut target = Vec::new();
        contents.read_to_end(&mut target)?;
        links.push((target, path));
    } else {
        let mut out = File::create_new(path)?;
        while let part @ [_, ..] = contents.fill_buf()? {
            out.write_all(part)?;
            let length = part.len();
            contents.consume(length);
        }
    }
    ensure!(contents.limit() == 0, io::Error::from(io::ErrorKind::UnexpectedEof));
    Ok(answers.read_exact(&mut [0])?)
}
