//! Looks for suitable programs on `PATH`.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures::future::try_join_all;
use tokio::process::Command;

use crate::catalog::Package;
use crate::settings::Settings;
use crate::version::Version;

/// Version managers' shims need these to find the real program.
const INHERITED_VARIABLES: [&str; 2] = ["HOME", "PATH"];

/// Returns the first directory that holds suitable copies of all the package's tools, or else why each
/// directory that holds any of them was passed over.
pub(crate) async fn find(settings: &Settings, package: &Package) -> Result<PathBuf, Vec<String>> {
    let (mut seen, mut rejections) = (Vec::new(), Vec::new());
    for directory in &settings.path {
        if !package.tools.iter().any(|tool| directory.join(tool.name()).is_file()) {
            continue;
        }
        // `/bin` is often a link to `/usr/bin`, and one probe is enough.
        let real = directory.canonicalize().unwrap_or_else(|_| directory.clone());
        if seen.contains(&real) {
            continue;
        }
        seen.push(real);
        match assess(settings, package, directory).await {
            Ok(()) => return Ok(directory.clone()),
            Err(rejection) => rejections.push(rejection),
        }
    }
    Err(rejections)
}

async fn assess(settings: &Settings, package: &Package, directory: &Path) -> Result<(), String> {
    if let Some(absent) = package.tools.iter().find(|tool| !directory.join(tool.name()).is_file()) {
        return Err(format!("{} has no {absent}", directory.display()));
    }
    let versions = try_join_all(package.tools.iter().map(|tool| async move {
        let program = directory.join(tool.name());
        probe(settings, package, &program).await.map_err(|reason| format!("{} {reason}", program.display()))
    }))
    .await?;
    if versions.windows(2).any(|pair| pair[0] != pair[1]) {
        let each: Vec<_> =
            package.tools.iter().zip(versions).map(|(tool, v)| format!("{tool} {v}")).collect();
        return Err(format!("{} mixes versions: {}", directory.display(), each.join(", ")));
    }
    Ok(())
}

/// Returns the program's version if it is supported, or else the end of a sentence about the program.
async fn probe(settings: &Settings, package: &Package, program: &Path) -> Result<Version, String> {
    let output = Command::new(program)
        .args(package.version_args)
        .env_clear()
        .envs(INHERITED_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        // Some kubectl wrappers first ask the current cluster for its version, and given an empty
        // configuration they try a default address. One that cannot be read leaves them nothing to dial.
        .env("KUBECONFIG", "/")
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(settings.probe_timeout, output)
        .await
        .map_err(|_| format!("did not report its version within {:?}", settings.probe_timeout))?
        .map_err(|error| format!("does not run: {error}"))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let complaint = stderr.lines().next().map(|line| format!(": {line}")).unwrap_or_default();
        return Err(format!("failed to report its version ({}){complaint}", output.status));
    }
    match Version::find(&String::from_utf8_lossy(&output.stdout)) {
        Some(version) if package.supported.contains(version) => Ok(version),
        Some(version) => Err(format!("is version {version}, not {}", package.supported)),
        None => Err("reported no version".to_owned()),
    }
}
