//! `drover version`: this build, and its cryptographic module.

use serde_json::json;

use super::{Format, Outcome};
use crate::{crypto, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// How the result is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Outcome> {
    let (version, is_fips) = (env!("CARGO_PKG_VERSION"), crypto::is_tls_in_fips_mode());
    let (module, release) = (if is_fips { "AWS-LC FIPS" } else { "AWS-LC" }, aws_lc_rs::awslc_version());
    if arguments.output == Format::Json {
        terminal::print_json(
            &json!({"version": version, "tls": {"module": module, "version": release, "fips": is_fips}}),
        )?;
    } else {
        let mode = if is_fips { "in FIPS mode; no certification is claimed" } else { "not in FIPS mode" };
        terminal::print(&format!("drover {version}\nTLS: {module} {release}, {mode}\n"))?;
    }
    Ok(Outcome::Success)
}
