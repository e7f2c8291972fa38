//! Results go to stdout and all else to stderr, with colour only on a terminal.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use drover_manifest::{Diagnostics, counted};
use jiff::{Timestamp, Zoned};
use serde::Serialize;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{FormatEvent, FormatFields, Writer};
use tracing_subscriber::fmt::{FmtContext, layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// The size of a pipe, so that a fleet's manifests take few system calls.
const OUTPUT_BUFFER: usize = 64 << 10;

static IS_LOG_STOPPED: AtomicBool = AtomicBool::new(false);
static IS_LOG_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub enum Style {
    Good = 32,
    Busy = 33,
    Bad = 31,
    Heading = 1,
    Quiet = 2,
}

impl Style {
    pub fn paint(self, text: &str, colour: bool) -> String {
        if colour { format!("\x1b[{}m{text}\x1b[0m", self as u8) } else { text.to_owned() }
    }
}

pub fn takes_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Text from a cluster, on one line and unable to steer a terminal.
pub fn tamed(text: &str) -> String {
    text.chars()
        .flat_map(|each| if each.is_control() { each.escape_debug().collect() } else { vec![each] })
        .collect()
}

/// A path as a shell takes it.
pub fn quoted(path: &Path) -> String {
    let text = tamed(&path.to_string_lossy());
    let is_plain = text.chars().all(|each| each.is_ascii_alphanumeric() || "/._-@+".contains(each));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub fn print(text: &str) -> anyhow::Result<()> {
    print_with(|out| out.write_all(text.as_bytes()))
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = io::BufWriter::with_capacity(OUTPUT_BUFFER, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write the output"),
    }
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// With stderr gone there is nowhere left to complain, and no reason to stop.
pub fn tell(text: &str) {
    drop(io::stderr().write_all(text.as_bytes()));
}

pub fn print_diagnostics(diagnostics: &Diagnostics) {
    tell(&diagnostics.render(takes_colour(&io::stderr())));
}

/// Prints all that was found, and fails if any of it is an error.
pub fn report(diagnostics: &Diagnostics) -> anyhow::Result<()> {
    if diagnostics.error_count() > 0 {
        return Err(refused(diagnostics.clone()));
    }
    print_diagnostics(diagnostics);
    Ok(())
}

/// Prints the faults for which some input is refused, and gives the error that sums them up.
pub fn refused(diagnostics: Diagnostics) -> anyhow::Error {
    print_diagnostics(&diagnostics);
    anyhow::anyhow!("the input has {}, so nothing was done", counted(diagnostics.error_count(), "error"))
}

pub fn print_error(error: &anyhow::Error) {
    if IS_LOG_JSON.load(Ordering::Relaxed) {
        return tell(&json_line(Level::ERROR, "drover", &drover_kubernetes::chain(&**error)));
    }
    tell(&format!(
        "{}: {}\n",
        Style::Bad.paint("error", takes_colour(&io::stderr())),
        drover_kubernetes::chain(&**error)
    ));
}

fn json_line(level: Level, target: &str, message: &str) -> String {
    let (time, level) = (format!("{:.3}", Timestamp::now()), level.as_str().to_lowercase());
    format!("{}\n", serde_json::json!({"time": time, "level": level, "target": target, "message": message}))
}

pub fn start_log(is_verbose: bool, is_json: bool) {
    IS_LOG_JSON.store(is_json, Ordering::Relaxed);
    let own = Targets::new().with_target("drover", if is_verbose { Level::DEBUG } else { Level::INFO });
    let line = Line { colour: takes_colour(&io::stderr()) };
    let output = layer().log_internal_errors(false).with_writer(io::stderr).event_format(line);
    tracing_subscriber::registry().with(output).with(own).init();
}

/// While a control plane stops, every watch of it fails, and none of that is news.
pub fn stop_log() {
    IS_LOG_STOPPED.store(true, Ordering::Relaxed);
}

struct Line {
    colour: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Line
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        if IS_LOG_STOPPED.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        if IS_LOG_JSON.load(Ordering::Relaxed) {
            return out.write_str(&json_line(*event.metadata().level(), event.metadata().target(), &message));
        }
        let time = Style::Quiet.paint(&Zoned::now().strftime("%H:%M:%S").to_string(), self.colour);
        let is_warning = *event.metadata().level() <= Level::WARN;
        let label = if is_warning { Style::Busy.paint("warning: ", self.colour) } else { String::new() };
        writeln!(out, "{time} {label}{}", tamed(&message))
    }
}
