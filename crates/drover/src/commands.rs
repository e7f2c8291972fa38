//! One module for each command.

pub mod adopt;
pub mod agent;
pub mod app;
pub mod approve;
pub mod bundle;
pub mod check;
pub mod config;
pub mod controller;
pub mod fips;
pub mod host;
pub mod init;
pub mod install;
pub mod kubectl;
pub mod manual;
pub mod plan;
pub mod plugin;
pub mod render;
pub mod status;
pub mod uninstall;
pub mod up;
pub mod version;
pub mod why;

use clap::ValueEnum;
use tokio::signal::unix::{SignalKind, signal};

/// How a command that ran to its end went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    /// It found drift, or something unhealthy.
    Finding,
}

impl Outcome {
    pub fn finding_if(found: bool) -> Self {
        if found { Self::Finding } else { Self::Success }
    }
}

/// How a report is printed.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// How objects are printed.
#[derive(Clone, Copy, ValueEnum)]
pub enum ObjectFormat {
    Yaml,
    Json,
}

/// Resolves when the user or a service manager asks this process to stop.
fn stop_request() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
