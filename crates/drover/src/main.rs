//! drover runs the life cycle of Kubernetes fleets from git.

mod bounded;
mod clouds;
mod cluster_operators;
mod commands;
mod config_server;
mod connection;
mod crypto;
mod gitops;
mod hollow;
mod input;
mod install_server;
mod operators;
mod screen;
mod service;
mod source;
mod subsystems;
mod summary;
mod terminal;
mod webhook;
mod working_tree;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::commands::{
    Outcome, app, approve, check, config, controller, init, install, kubectl, plugin, render, status, up,
};

/// The hidden command through which `up` starts each of its children.
const TETHER: &str = "tether";

/// Runs the life cycle of Kubernetes fleets from git.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 for success, 1 for a finding, 2 for bad input or a failure to run."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Log more
    #[arg(long, global = true)]
    verbose: bool,
    /// How each line of the log is written
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: commands::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Run a local control plane and every controller, and keep a directory or git repository synced
    Up(up::Arguments),
    /// Write the example fleet to a directory
    Init(init::Arguments),
    /// Show the fleet on one screen; exit with 1 if anything is degraded
    Status(status::Arguments),
    /// Follow what is unhealthy to its cause, in a cluster or a must-gather; exit with 1 if anything is
    Why(commands::why::Arguments),
    /// List, compare, sync and change Applications
    #[command(subcommand)]
    App(app::Command),
    /// Release deletions that are held, or a host or a disk that is held before it is erased
    Approve(approve::Arguments),
    /// Bring a running cluster into git and under the hub, with no reinstall
    Adopt(commands::adopt::Arguments),
    /// Run kubectl against the local control plane
    Kubectl(kubectl::Arguments),
    /// Print the objects of files, directories and kustomizations, with their generators run
    Render(render::Arguments),
    /// Find every fault in a repository, and print no objects
    Check(check::Arguments),
    /// Show what a change would do: objects, reboots, machines, hosts and clusters
    Plan(commands::plan::Arguments),
    /// Set drover up as kustomize's generator plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Render, apply or verify node configuration, with no cluster
    #[command(subcommand)]
    Config(config::Command),
    /// Render an operator's bundle, with no cluster
    #[command(subcommand)]
    Bundle(commands::bundle::Command),
    /// Say whether programs and images will run in FIPS mode
    #[command(subcommand)]
    Fips(commands::fips::Command),
    /// Show drover's version, and the module that its TLS runs in
    Version(commands::version::Arguments),
    /// Print a shell's completions
    Completions(commands::manual::Completions),
    #[command(hide = true)]
    ManPages(commands::manual::ManPages),
    /// Install drover in an existing cluster, or upgrade it there
    Install(install::Arguments),
    /// Take drover out of a cluster, and keep your objects
    Uninstall(commands::uninstall::Arguments),
    /// Run the controllers against an existing cluster
    Controller(controller::Arguments),
    /// Keep this node on its pool's config, and roll back an update that breaks it
    Agent(commands::agent::Arguments),
    /// What the host image runs: discover this server, write its disk, and make it a node
    #[command(subcommand)]
    Host(commands::host::Command),
    #[command(name = drover_nodes::system::GUARD_COMMAND, hide = true)]
    Guard(commands::agent::HostArguments),
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            terminal::print_error(&error);
            ExitCode::from(2)
        },
        |outcome| ExitCode::from(u8::from(outcome == Outcome::Finding)),
    )
}

fn run() -> anyhow::Result<Outcome> {
    crypto::install()?;
    let words: Vec<OsString> = std::env::args_os().collect();
    if let [_, command, rest @ ..] = words.as_slice()
        && command == TETHER
    {
        return Err(drover_local::control_plane::exec_tethered(rest.to_vec()).into());
    }
    if let [_, command, rest @ ..] = words.as_slice()
        && command == drover_nodes::system::IN_ROOT_COMMAND
    {
        return Err(drover_nodes::system::exec_in_root(rest).into());
    }
    if let [started_as, rest @ ..] = words.as_slice()
        && drover_render::plugin::is_plugin(started_as.as_ref())
    {
        return plugin::generate(started_as.as_ref(), rest);
    }
    let Arguments { command, verbose, log_format } = Arguments::parse_from(words);
    terminal::start_log(verbose, log_format == commands::Format::Json);
    match command {
        Command::Init(arguments) => init::run(&arguments),
        Command::Render(arguments) => render::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Plan(arguments) => commands::plan::run(&arguments),
        Command::Plugin(command) => plugin::run(command),
        Command::Config(command) => config::run(command),
        Command::Bundle(command) => commands::bundle::run(command),
        Command::Fips(command) => commands::fips::run(command),
        Command::Version(arguments) => commands::version::run(&arguments),
        Command::Completions(arguments) => commands::manual::completions(&arguments),
        Command::ManPages(arguments) => commands::manual::man_pages(&arguments),
        Command::Agent(arguments) => commands::agent::run(arguments),
        Command::Host(command) => commands::host::run(command),
        Command::Guard(arguments) => commands::agent::guard(&arguments),
        Command::Up(arguments) => block_on(up::run(arguments)),
        Command::Status(arguments) => block_on(status::run(arguments)),
        Command::Why(arguments) => block_on(commands::why::run(arguments)),
        Command::App(command) => block_on(app::run(command)),
        Command::Approve(arguments) => block_on(approve::run(arguments)),
        Command::Adopt(arguments) => block_on(commands::adopt::run(arguments)),
        Command::Kubectl(arguments) => block_on(kubectl::run(arguments)),
        Command::Install(arguments) => block_on(install::run(arguments)),
        Command::Uninstall(arguments) => block_on(commands::uninstall::run(arguments)),
        Command::Controller(arguments) => block_on(controller::run(arguments)),
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<Outcome>>) -> anyhow::Result<Outcome> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // Dropping it would wait for a git that is waiting for its server.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}
