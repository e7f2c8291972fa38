//! Runs the real kustomize, with drover as its only plugins and nothing of the user's environment.

pub(crate) mod audit;

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use drover_generator::Folder;
use drover_manifest::{Diagnostic, Diagnostics, Dialect, Manifest, printable, read_documents};
use drover_toolchain::{DEAD_PROXY, Tool, Toolchain};
use rayon::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

use crate::folders::BOTH;
use crate::kustomization::Kustomization;
use crate::{Renderer, block_on, fault, plugin};

/// What git, ssh and helm need to reach a server, once the user has allowed that.
const NETWORK_VARIABLES: [&str; 11] = [
    "HOME",
    "SSH_AUTH_SOCK",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "GIT_SSL_CAINFO",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// Gives git the user's `PATH`, which its helpers need. kustomize must not have it, or it would find docker.
const GIT_PATH: &str = "DROVER_GIT_PATH";

pub(crate) struct Kustomize {
    /// Holds `bin/`, which is the whole of its `PATH`, and `plugins/`.
    home: TempDir,
    program: PathBuf,
}

impl Renderer {
    pub(crate) fn kustomize(&self) -> Result<&Kustomize, Diagnostic> {
        self.kustomize.get_or_init(|| Kustomize::set_up(self)).as_ref().map_err(Clone::clone)
    }
}

impl Kustomize {
    fn set_up(renderer: &Renderer) -> Result<Self, Diagnostic> {
        let toolchain = Toolchain::from_env().map_err(fault)?;
        let locate = |tool| block_on(async || toolchain.locate(tool).await.map_err(fault));
        let program = locate(Tool::Kustomize)?;
        let mut programs = vec![("kustomize", program.clone())];
        if renderer.options.enable_helm {
            programs.push(("helm", locate(Tool::Helm)?));
        }
        let prepare = || {
            let home = TempDir::with_prefix("drover-kustomize-")?;
            fs::create_dir(home.path().join("bin"))?;
            programs.iter().try_for_each(|(name, path)| symlink(path, home.path().join("bin").join(name)))?;
            if renderer.options.allow_remote {
                let mut git = fs::File::options()
                    .write(true)
                    .create_new(true)
                    .mode(0o700)
                    .open(home.path().join("bin/git"))?;
                writeln!(git, "#!/bin/sh\nPATH=${GIT_PATH} exec git \"$@\"")?;
            }
            plugin::link(&home.path().join("plugins"), &std::env::current_exe()?)?;
            std::io::Result::Ok(home)
        };
        let home = prepare().map_err(|error| {
            Diagnostic::error(format!("cannot make a temporary directory for kustomize: {error}"))
        })?;
        Ok(Self { home, program })
    }

    /// Builds a kustomization that has passed [`audit`]. The error is kustomize's own text.
    pub fn build(
        &self,
        root: &Kustomization,
        renderer: &Renderer,
        name: &str,
        sorts: bool,
    ) -> Result<Vec<Manifest>, String> {
        let (options, mut command) = (&renderer.options, self.command(&root.real));
        command.arg("--enable-alpha-plugins").env("KUSTOMIZE_PLUGIN_HOME", self.home.path().join("plugins"));
        let absolute = |path: &Path| std::path::absolute(path).ok().map(OsString::from);
        self.hand_over(root, renderer).map_err(|error| format!("cannot prepare its plugins: {error}"))?;
        // These serve remote bases, which are not known beforehand.
        let [source_crs, extra_manifests] = renderer.folders.at_hand(None, &renderer.files);
        let settings = [
            (plugin::REPO_ROOT, renderer.files.root().and_then(absolute)),
            (plugin::SOURCE_CRS, source_crs.map(OsString::from)),
            (plugin::EXTRA_MANIFESTS, extra_manifests.map(OsString::from)),
            (plugin::HANDED_OVER, Some(self.home.path().join("folders").into())),
            (plugin::ALLOW_REMOTE, options.allow_remote.then(|| "true".into())),
            (plugin::ENABLE_HELM, options.enable_helm.then(|| "true".into())),
        ];
        command.envs(settings.into_iter().filter_map(|(name, value)| Some((name, value?))));
        command
            .args(options.enable_helm.then_some("--enable-helm"))
            .args((!sorts).then_some("--reorder=none"));
        if options.enable_helm || options.allow_remote {
            command.env_remove("HTTP_PROXY").env_remove("HTTPS_PROXY");
            command.envs(NETWORK_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
            // A remote base must not lead back to this machine's files, beyond the fence.
            let protocols =
                if renderer.files.root().is_some() { "http:https:ssh" } else { "file:http:https:ssh" };
            command.env(
                GIT_PATH,
                std::env::var_os(GIT_PATH).or_else(|| std::env::var_os("PATH")).unwrap_or_default(),
            );
            command.env("GIT_ALLOW_PROTOCOL", protocols).env("GIT_TERMINAL_PROMPT", "0");
        }
        run(command, name)
    }

    fn hand_over(&self, kustomization: &Kustomization, renderer: &Renderer) -> std::io::Result<()> {
        if !kustomization.generators.is_empty() {
            let directory = plugin::handed_over(&self.home.path().join("folders"), &kustomization.real);
            fs::create_dir_all(&directory)?;
            let [source_crs, extra] = renderer.folders.at_hand(Some(&kustomization.real), &renderer.files);
            let extra = extra.or_else(|| Some(source_crs.as_ref()?.join(Folder::ExtraManifests.to_string())));
            for (folder, found) in BOTH.iter().zip([source_crs, extra]) {
                match found.map(|found| symlink(found, directory.join(folder.to_string()))) {
                    // Another build has this base too.
                    Some(Err(error)) if error.kind() != std::io::ErrorKind::AlreadyExists => {
                        return Err(error);
                    }
                    _ => {}
                }
            }
        }
        kustomization.bases().try_for_each(|base| self.hand_over(base, renderer))
    }

    /// Builds a kustomization of drover's own making, with no plugins.
    pub fn build_files(&self, files: &[(&str, &[u8])]) -> Result<Vec<Value>, String> {
        let write = || {
            let scratch = TempDir::new_in(self.home.path())?;
            for (name, bytes) in files {
                let path = scratch.path().join(name);
                fs::create_dir_all(crate::parent(&path)).and_then(|()| fs::write(&path, bytes))?;
            }
            std::io::Result::Ok(scratch)
        };
        let scratch = write().map_err(|error| format!("cannot write kustomize's input: {error}"))?;
        let objects = run(self.command(scratch.path()), "kustomize's output");
        Ok(objects
            .map_err(|text| text.replace(&*scratch.path().to_string_lossy(), "."))?
            .into_iter()
            .map(Manifest::into_value)
            .collect())
    }

    fn command(&self, directory: &Path) -> Command {
        let mut command = Command::new(&self.program);
        // As an argument, a directory's name could be read as a flag or a URL.
        command.current_dir(directory).args(["build", "."]).stdin(Stdio::null()).env_clear();
        command.env("PATH", self.home.path().join("bin")).env("TMPDIR", self.home.path());
        command.env("HTTP_PROXY", DEAD_PROXY).env("HTTPS_PROXY", DEAD_PROXY);
        command
    }
}

/// `name` is what diagnostics call the output.
fn run(mut command: Command, name: &str) -> Result<Vec<Manifest>, String> {
    let output = command.output().map_err(|error| format!("cannot run kustomize: {error}"))?;
    if !output.status.success() {
        let text = String::from_utf8_lossy(&output.stderr);
        let lines =
            text.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.starts_with("# Warning"));
        let said: Vec<_> =
            lines.map(|line| printable(line.strip_prefix("Error: ").unwrap_or(line).trim_start())).collect();
        return Err(if said.is_empty() {
            format!("it ended with {}", output.status)
        } else {
            said.join("\n")
        });
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let parse = |document: &str| {
        let mut diagnostics = Diagnostics::default();
        let found = read_documents(name, document.as_bytes(), Dialect::Kubectl, &mut diagnostics);
        diagnostics
            .into_iter()
            .find(|each| each.severity == drover_manifest::Severity::Error)
            .map_or(Ok(found), |fault| Err(fault.to_string()))
    };
    // Each part keeps its last line break, which a block of text may end with.
    let parts: Vec<_> = text
        .split_inclusive("\n---\n")
        .map(|part| part.strip_suffix("---\n").filter(|rest| rest.ends_with('\n')).unwrap_or(part))
        .collect();
    Ok(parts.into_par_iter().map(parse).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}
