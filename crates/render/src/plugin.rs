//! drover as kustomize's generator plugins.
//!
//! kustomize runs `HOME/GROUP/VERSION/kind/Kind FILE` in the kustomization's directory, and reads objects from
//! its output. drover goes by the name that it was started under.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use drover_generator::{Files, Folder, shown};
use drover_manifest::{Diagnostic, Diagnostics, FieldPath, Finding};

use crate::generators::{GENERATORS, Generator};
use crate::walk::{Built, Walk};
use crate::{Consumer, Options, Rendered, Renderer, fault, parent};

/// The variable that stands for `--source-crs`.
pub const SOURCE_CRS: &str = "DROVER_SOURCE_CRS";
/// The variable that stands for `--extra-manifests`.
pub const EXTRA_MANIFESTS: &str = "DROVER_EXTRA_MANIFESTS";
/// The variable that stands for `--repo-root`.
pub const REPO_ROOT: &str = "DROVER_REPO_ROOT";
/// The variable that stands for `--allow-remote`.
pub const ALLOW_REMOTE: &str = "DROVER_ALLOW_REMOTE";
/// The variable that stands for `--enable-helm`.
pub const ENABLE_HELM: &str = "DROVER_ENABLE_HELM";

/// Where the drover that started kustomize has left the folders it found, since a plugin cannot pull an image.
pub(crate) const HANDED_OVER: &str = "DROVER_FOLDERS";

/// The directory in `home` that has the folders for the generators of one resolved directory.
pub(crate) fn handed_over(home: &Path, directory: &Path) -> PathBuf {
    home.join(directory.strip_prefix("/").unwrap_or(directory)).join(".folders")
}

/// The one copy of the program in a plugin home.
const PROGRAM: &str = "drover";

/// From a plugin's directory to the plugin home.
const UP_TO_HOME: &str = "../../..";

/// Levels of directories in a folder that is copied, which also ends a loop of links.
const DEEPEST_FOLDER: usize = 32;

/// Whether a program that was started under this name is a plugin.
pub fn is_plugin(started_as: &Path) -> bool {
    started_as.file_name().is_some_and(|name| GENERATORS.iter().any(|(.., kind)| name == *kind))
}

/// Runs the generators in `manifest`, which is kustomize's temporary copy.
pub fn run<C: Consumer>(
    started_as: &Path,
    manifest: &Path,
    consumer: &C,
) -> Result<Rendered<C::Kept>, Diagnostics> {
    let here = Path::new(".");
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    // A remote base is a checkout of its own, outside the one that named it.
    let holds_us = |root: &PathBuf| {
        variable(ALLOW_REMOTE).is_none() || here.canonicalize().is_ok_and(|here| here.starts_with(root))
    };
    let options = Options {
        source_crs: variable(SOURCE_CRS),
        extra_manifests: variable(EXTRA_MANIFESTS),
        expand: false,
        repo_root: std::env::var_os(REPO_ROOT)
            .filter(|root| !root.is_empty())
            .map(PathBuf::from)
            .filter(holds_us),
        allow_remote: variable(ALLOW_REMOTE).is_some_and(|value| value == "true"),
        enable_helm: variable(ENABLE_HELM).is_some_and(|value| value == "true"),
    };
    let mut renderer = Renderer::new(here, options)?;
    renderer.folders.fall_back_on(parent(started_as));
    if let Some(home) = std::env::var_os(HANDED_OVER) {
        renderer.folders.prefer_those_in(&handed_over(home.as_ref(), &here.canonicalize().map_err(fault)?));
    }
    let parsed = Files::default().parse(manifest, drover_manifest::Dialect::Kustomize).map_err(fault)?;
    let (walk, mut built) =
        (Walk::new(&renderer, consumer), Built { diagnostics: parsed.diagnostics, ..Built::default() });
    for document in parsed.documents {
        match Generator::of(&document) {
            Some(generator) => walk.generate(generator, document, here, &mut built),
            None => built.diagnostics.push(
                document
                    .diagnose(Finding::error(FieldPath::of(&["kind"]), "drover has no generator for this")),
            ),
        }
    }
    Ok(Rendered {
        objects: built.objects.into_iter().map(|object| object.kept).collect(),
        diagnostics: built.diagnostics,
    })
}

fn paths(home: &Path) -> impl Iterator<Item = (Generator, PathBuf)> {
    GENERATORS.into_iter().map(move |(generator, version, kind)| {
        (generator, home.join(version).join(kind.to_lowercase()).join(kind))
    })
}

/// Makes each plugin in `home` a link to `program`, in place of any that is there.
pub(crate) fn link(home: &Path, program: &Path) -> io::Result<()> {
    for (_, path) in paths(home) {
        fs::create_dir_all(parent(&path))?;
        let link =
            tempfile::Builder::new().make_in(parent(&path), |temporary| symlink(program, temporary))?;
        link.into_temp_path().persist(path)?;
    }
    Ok(())
}

/// Copies this program into a plugin home, so that the home works wherever it is mounted. Gives the plugins' paths.
///
/// The folders that `options` names go beside the plugins that use them, as in upstream's image.
pub fn install(home: &Path, options: &Options) -> Result<Vec<PathBuf>, Diagnostics> {
    let failed =
        |error: io::Error| Diagnostic::error(format!("cannot install into {}: {error}", shown(home)));
    let files = Files::default();
    let folders = crate::folders::Folders::new(None, options, &files)?;
    let (source_crs, extra) =
        (folders.get(Folder::SourceCrs, None, &files)?, folders.get(Folder::ExtraManifests, None, &files)?);
    let put_program = || {
        fs::create_dir_all(home)?;
        let mut copy = tempfile::NamedTempFile::new_in(home)?;
        io::copy(&mut fs::File::open(std::env::current_exe()?)?, &mut copy)?;
        copy.as_file().set_permissions(Permissions::from_mode(0o755))?;
        copy.persist(home.join(PROGRAM))?;
        link(home, &Path::new(UP_TO_HOME).join(PROGRAM))
    };
    put_program().map_err(failed)?;
    for (generator, path) in paths(home) {
        let (folder, from) = if generator == Generator::SiteConfig {
            (Folder::ExtraManifests, &extra)
        } else {
            (Folder::SourceCrs, &source_crs)
        };
        from.iter()
            .try_for_each(|from| replace_folder(from, &path.with_file_name(folder.to_string())))
            .map_err(failed)?;
    }
    Ok(paths(home).map(|(_, path)| path).collect())
}

/// The copy is whole before the old folder goes, which may be the very one that is copied.
fn replace_folder(from: &Path, to: &Path) -> io::Result<()> {
    let scratch = tempfile::TempDir::new_in(parent(to))?;
    copy_folder(from, &scratch.path().join("new"), 0)?;
    if to.symlink_metadata().is_ok() {
        fs::rename(to, scratch.path().join("old"))?;
    }
    fs::rename(scratch.path().join("new"), to)
}

fn copy_folder(from: &Path, to: &Path, depth: usize) -> io::Result<()> {
    if depth > DEEPEST_FOLDER {
        return Err(io::Error::other(format!("{} is nested too deeply", shown(from))));
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_folder(&from, &to, depth + 1)?;
        } else if from.is_file() {
            fs::write(to, fs::read(from)?)?;
        }
    }
    Ok(())
}
