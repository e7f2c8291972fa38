//! A report in SARIF 2.1.0, which code-scanning services take.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{Finding, Kind, Level, Report, Rule, Start, Target};

const WOULD_NOT_START: &str = "WouldNotStart";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

impl Report {
    /// The findings as a SARIF log. "Cannot tell" is an error there, so that no service takes it for a pass.
    pub fn to_sarif(&self) -> Value {
        let describe = |id, summary, fix| json!({"id": id, "shortDescription": {"text": summary}, "help": {"text": fix}});
        let mut rules: Vec<_> =
            Rule::ALL.iter().map(|rule| describe(rule.id(), rule.summary(), rule.fix())).collect();
        rules.push(describe(WOULD_NOT_START, "A container would not start in FIPS mode.", "see the message"));
        let results: Vec<_> = self.targets.iter().flat_map(results).collect();
        let driver = json!({"name": "drover", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
        json!({"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]})
    }
}

fn results(target: &Target) -> impl Iterator<Item = Value> {
    let findings = target.all_findings().map(|(program, finding)| {
        let Finding { rule, level, message, fix } = finding;
        let path = program.map_or(&target.name, |program| &program.path);
        let is_inside = program.is_some() && target.kind != Kind::Program;
        let place = if is_inside { format!(" in {}", target.name) } else { String::new() };
        let mut result = result(target, rule.id(), path, &format!("{path}{place} {message}. Fix: {fix}."));
        result["properties"]["level"] = json!(level);
        if rule.level() == Level::Warning {
            result["level"] = json!("warning");
        }
        if *level == Level::Excepted {
            result["suppressions"] = json!([{"kind": "external"}]);
        }
        result
    });
    findings.chain(target.containers.iter().filter_map(|container| {
        let Start::WouldNotStart { program, .. } = &container.start else { return None };
        Some(result(target, WOULD_NOT_START, program, &format!("{} {}.", container.name, container.start)))
    }))
}

fn result(target: &Target, rule: &str, path: &str, message: &str) -> Value {
    let path = if target.kind == Kind::Program { path } else { path.trim_start_matches('/') };
    let uri = utf8_percent_encode(path, ESCAPED).to_string();
    json!({
        "ruleId": rule,
        "level": "error",
        "message": {"text": message},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}}}],
        "properties": {"target": target.name},
    })
}
