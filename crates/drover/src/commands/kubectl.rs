//! `drover kubectl`: the real kubectl, against the local control plane.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Context;
use drover_local::state::running_kubeconfig;
use drover_toolchain::{Tool, Toolchain};

use super::Outcome;
use crate::connection::DEFAULT_STATE;

#[derive(clap::Args)]
pub struct Arguments {
    /// The state directory of a running `up`; it must come before kubectl's own arguments
    #[arg(long, value_name = "DIR", env = "DROVER_STATE", default_value = DEFAULT_STATE)]
    state: PathBuf,
    /// Passed to kubectl as they are
    #[arg(value_name = "ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub async fn run(Arguments { state, arguments }: Arguments) -> anyhow::Result<Outcome> {
    let kubeconfig = running_kubeconfig(state)?;
    let kubectl = Toolchain::from_env()?.locate(Tool::Kubectl).await?;
    let mut command = Command::new(&kubectl);
    command.env("KUBECACHEDIR", kubeconfig.with_file_name("kubectl-cache")).env("KUBECONFIG", &kubeconfig);
    // The variable is a list, which a colon would split. The flag is no good otherwise: it breaks plugins.
    if kubeconfig.as_os_str().as_encoded_bytes().contains(&b':') {
        command.arg("--kubeconfig").arg(&kubeconfig);
    }
    Err(command.args(arguments).exec()).with_context(|| format!("cannot run {}", kubectl.display()))
}
