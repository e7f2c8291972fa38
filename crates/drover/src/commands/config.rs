//! `drover config`: node configuration with no cluster.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::{Args, Subcommand};
use drover_api::machine_config::{MachineConfig, ROLE_LABEL};
use drover_manifest::{Diagnostic, Diagnostics, Severity, counted, is_subdomain, printable, to_yaml};
use drover_nodes::disk::{self, Disk};
use drover_nodes::disruption::{self, BootSettings, Disruption};
use drover_nodes::policy::Policy;
use drover_nodes::{pools, render};
use kube::ResourceExt;
use serde_json::json;

use super::{Format, ObjectFormat, Outcome};
use crate::input::Input;
use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Print a pool's rendered MachineConfig
    Render {
        /// The pool; if the input has none of this name, the role label picks the configs
        #[arg(long, value_name = "NAME")]
        pool: String,
        /// How the config is printed
        #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
        output: ObjectFormat,
        /// Files or directories of manifests, or - for standard input
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
    },
    /// Write the configs' files, units and keys under a root directory, and restore what earlier ones replaced
    Apply {
        #[command(flatten)]
        target: Target,
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// List every way in which a root directory differs from the configs; exit with 1 if it does
    Verify(Target),
}

#[derive(Args)]
pub struct Target {
    /// The root of a host or an image; nothing outside it is touched
    #[arg(long, value_name = "DIR")]
    root: PathBuf,
    /// Use this pool's configs [default: all of them, if they have one role]
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// How the result is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Files or directories of manifests, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

pub fn run(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::Render { pool, output, paths } => {
            let config = json!(rendered(&paths, Some(&pool))?.0);
            match output {
                ObjectFormat::Yaml => terminal::print(&to_yaml(&config)?)?,
                ObjectFormat::Json => terminal::print_json(&config)?,
            }
            Ok(Outcome::Success)
        }
        Command::Apply { target, dry_run } => apply(&target, dry_run),
        Command::Verify(target) => verify(&target),
    }
}

/// The merged config, and the input's disruption policy.
fn rendered(paths: &[PathBuf], pool: Option<&str>) -> anyhow::Result<(MachineConfig, Policy)> {
    if let Some(name) = pool.filter(|name| !is_subdomain(name)) {
        bail!("`{}` cannot be a pool's name", printable(name));
    }
    let mut input = Input::read(paths);
    let roles: BTreeSet<_> =
        input.configs.iter().filter_map(|config| config.labels().get(ROLE_LABEL).cloned()).collect();
    let known = printable(&roles.iter().cloned().collect::<Vec<_>>().join(", "));
    let name = pool.or(roles.first().map(String::as_str)).unwrap_or(pools::WORKER);
    input.generate(name, pool.is_none());
    let picker = pool.map(|name| input.pool(name));
    let is_declared = input.pools.iter().any(|declared| declared.metadata.name.as_deref() == pool);
    // A slip in a path or a name must not look like a wish to remove every config.
    let fault = match &picker {
        _ if input.diagnostics.error_count() > 0 => None,
        Some(picker) if !is_declared && render::sources(picker, &input.configs).is_empty() => {
            let help = if known.is_empty() {
                format!("no config has the label {ROLE_LABEL}")
            } else {
                format!("the roles are {known}")
            };
            Some(
                Diagnostic::error(format!(
                    "the input has no pool or MachineConfig for `{}`",
                    picker.name_any()
                ))
                .help(help),
            )
        }
        None if input.configs.is_empty() => Some(Diagnostic::error("the input has no MachineConfig")),
        None if roles.len() > 1 => Some(
            Diagnostic::error(format!("the input has configs for several roles: {known}"))
                .help("choose with --pool"),
        ),
        _ => None,
    };
    let is_clear = fault.is_none() && (picker.is_some() || roles.len() <= 1);
    let config = is_clear.then(|| input.render(name, picker.as_ref())).flatten();
    input.diagnostics.extend(fault);
    terminal::report(&input.diagnostics)?;
    Ok((config.context("the configs cannot be merged")?, input.policy))
}

/// Prints each reason for a refusal on a line of its own.
fn explained(error: disk::Error) -> anyhow::Error {
    let disk::Error::Refused(reasons) = error else { return error.into() };
    tell_all(Severity::Error, reasons.iter().cloned());
    anyhow::anyhow!("the config does not fit this root, so nothing was done")
}

fn tell_all(severity: Severity, messages: impl Iterator<Item = String>) {
    let mut diagnostics = Diagnostics::default();
    diagnostics.extend(messages.map(|message| Diagnostic::new(severity, message)));
    terminal::print_diagnostics(&diagnostics);
}

fn apply(target: &Target, is_dry_run: bool) -> anyhow::Result<Outcome> {
    let (config, policy) = rendered(&target.paths, target.pool.as_deref())?;
    let (name, disk) = (config.name_any(), Disk::open(&target.root)?);
    let mut notes = Vec::new();
    if !is_dry_run && disk.recover()? {
        notes.push("an earlier update was cut off, and has been undone".to_owned());
    }
    let before = disk.installed()?.map(|installed| BootSettings::of(&installed.spec)).unwrap_or_default();
    let plan = disk.plan(&name, &config.spec).map_err(explained)?;
    if !is_dry_run {
        disk.apply(&plan, None)?;
    }

    let boot = BootSettings::of(&config.spec);
    let mut skipped: BTreeSet<_> =
        disruption::first_boot_only(&Default::default(), &config.spec).into_iter().collect();
    skipped.extend(boot.differences(&BootSettings::default()).into_iter().map(str::to_owned));
    let users = config.spec.config.iter().filter_map(|config| config["passwd"]["users"].as_array()).flatten();
    skipped.extend(users.filter(|user| user["passwordHash"].is_string()).map(|_| "passwordHash".to_owned()));
    notes.extend(skipped.iter().map(|field| format!("`{field}` is not applied, since it is not a file")));
    notes.extend(plan.notes().map(str::to_owned));
    if !disk.sets_owners() && !plan.changes.is_empty() {
        notes.push("without root's rights, everything written belongs to you".to_owned());
    }
    tell_all(Severity::Warning, notes.iter().cloned());

    let cost = Disruption::under(&policy, &before, &boot, &plan.changes);
    if target.output == Format::Json {
        let report = json!({"config": name, "dryRun": is_dry_run, "changes": plan.changes, "disruption": cost, "warnings": notes});
        return terminal::print_json(&report).map(|()| Outcome::Success);
    }
    let line = |change: &disk::Change| format!("{:8}{}\n", change.kind.as_str(), printable(&change.path));
    let verb = if is_dry_run { "Would apply" } else { "Applied" };
    let ending = match plan.changes.len() {
        0 => format!("{verb} {name}: nothing to change.\n"),
        count => format!("{verb} {name}: {}. A running host needs {cost}.\n", counted(count, "change")),
    };
    terminal::print(&plan.changes.iter().map(line).chain([ending]).collect::<String>())
        .map(|()| Outcome::Success)
}

fn verify(target: &Target) -> anyhow::Result<Outcome> {
    let (config, _) = rendered(&target.paths, target.pool.as_deref())?;
    let (name, verdict) =
        (config.name_any(), Disk::open(&target.root)?.verify(&config.spec).map_err(explained)?);
    let differences = verdict.differences;
    if target.output == Format::Json {
        terminal::print_json(&json!({"config": name, "paths": verdict.paths, "differences": differences}))?;
    } else {
        let found = if differences.is_empty() {
            "no difference".to_owned()
        } else {
            counted(differences.len(), "difference")
        };
        let ending = format!("Checked {} of {name}: {found}.\n", counted(verdict.paths, "path"));
        terminal::print(
            &differences.iter().map(|each| format!("{each}\n")).chain([ending]).collect::<String>(),
        )?;
    }
    Ok(Outcome::finding_if(!differences.is_empty()))
}
