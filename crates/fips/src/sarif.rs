//! A report in SARIF 2.1.0, which code-scanning services take.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{Container, Finding, Kind, Level, Report, Rule, Start, Target};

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
        let notes = Vec::from_iter(self.targets.iter().filter_map(|target| {
            let text = format!("{}: {}.", target.name, target.platform_note()?);
            Some(json!({"level": "note", "message": {"text": text}}))
        }));
        let invocation = json!({"executionSuccessful": true, "toolExecutionNotifications": notes});
        let run = json!({"tool": {"driver": driver}, "invocations": [invocation], "results": results});
        json!({"version": "2.1.0", "runs": [run]})
    }
}

fn results(target: &Target) -> Vec<Value> {
    let mut results = Vec::from_iter(target.all_findings().map(|(program, finding)| {
        let path = program.map_or(&target.name, |program| &program.path);
        let is_inside = program.is_some() && target.kind != Kind::Program;
        let place = if is_inside { format!(" in {}", target.name) } else { String::new() };
        of_finding(target, path, &format!("{path}{place}"), finding)
    }));
    for Container { name, start, findings } in &target.containers {
        let subject = format!("{name} in {}:", target.name);
        results.extend(findings.iter().map(|finding| of_finding(target, &target.name, &subject, finding)));
        if let Start::WouldNotStart { program, .. } = start {
            results.push(result(target, WOULD_NOT_START, program, &format!("{name} {start}.")));
        }
    }
    results
}

fn of_finding(target: &Target, path: &str, subject: &str, finding: &Finding) -> Value {
    let Finding { rule, level, message, fix } = finding;
    let mut result = result(target, rule.id(), path, &format!("{subject} {message}. Fix: {fix}."));
    result["properties"]["level"] = json!(level);
    if rule.level() == Level::Warning {
        result["level"] = json!("warning");
    }
    if *level == Level::Excepted {
        result["suppressions"] = json!([{"kind": "external"}]);
    }
    result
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
