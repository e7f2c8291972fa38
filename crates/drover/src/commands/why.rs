//! `drover why`: from a symptom to its cause.

mod subsystems;
mod text;

use std::io;
use std::path::PathBuf;

use anyhow::bail;
use drover_kubernetes::Health;
use drover_why::saved::Saved;
use drover_why::{Question, live};

use self::subsystems::Verdicts;
use super::{Format, Outcome};
use crate::connection::Target;
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// An object, as in co/olm, mcp/worker or deploy/NAMESPACE/NAME, or a whole kind [default: all that is unhealthy]
    #[arg(value_name = "KIND/NAME")]
    object: Option<String>,
    /// The object's name, if the first word is only its kind
    #[arg(hide = true)]
    name: Option<String>,
    /// Read saved YAML or JSON, a must-gather's directory or standard input (-), and no cluster
    #[arg(long, value_name = "PATH", conflicts_with_all = ["kubeconfig", "context"])]
    from: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
    /// Start only from objects in this namespace [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// How the answer is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(
    Arguments { object, name, from, target, namespace, output }: Arguments,
) -> anyhow::Result<Outcome> {
    let words = object.map(|object| Vec::from_iter([object].into_iter().chain(name)).join("/"));
    let question = Question::parse(words.as_deref(), namespace.as_deref())?;
    let report = match from {
        Some(path) => Saved::read(&path).map_err(terminal::refused)?.answer(&question, &Verdicts)?,
        None => live::answer(&target.open().await?, &question, &Verdicts).await?,
    };
    match output {
        Format::Text => terminal::print(&text::render(
            &report,
            question.is_named(),
            terminal::takes_colour(&io::stdout()),
        )),
        Format::Json => terminal::print_json(&report),
    }?;
    match report.health {
        Some(health) => Ok(Outcome::finding_if(health != Health::Healthy)),
        None => bail!("not everything could be read, so its health is not known"),
    }
}
