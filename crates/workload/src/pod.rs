//! What one pod's status says is wrong with it.

use serde_json::Value;

use crate::words::{essence, is_fips_refusal, one_line};
use crate::{Cause, Fault, condition, items, text};

/// The status of a process that SIGKILL or SIGTERM ended.
const KILLED: [i64; 2] = [137, 143];

/// What is known of a pod beyond its status.
#[derive(Clone, Debug, Default)]
pub struct Evidence<'a> {
    /// The end of the log of each container's last run, by the container's name.
    pub logs: Vec<(&'a str, &'a str)>,
    /// Its Warning events, the latest first.
    pub warnings: Vec<&'a Value>,
}

impl Evidence<'_> {
    fn warning(&self, container: &str, is_wanted: impl Fn(&str, &str) -> bool) -> Option<&str> {
        let is_about = |event: &&&Value| {
            let field = text(&event["involvedObject"]["fieldPath"]);
            field.is_empty() || field.ends_with(&format!("{{{container}}}"))
        };
        let said = self.warnings.iter().filter(is_about).map(|each| (&each["reason"], &each["message"]));
        let mut said = said.map(|(reason, message)| (text(reason), text(message)));
        said.find(|(reason, message)| is_wanted(reason, message)).map(|(_, message)| message)
    }
}

/// Why a pod does not run. It is empty for one that is ready, has succeeded, or is merely on its way.
pub fn of_pod(pod: &Value, evidence: &Evidence<'_>) -> Vec<Cause> {
    let status = &pod["status"];
    match (text(&status["phase"]), text(&status["reason"])) {
        ("Succeeded", _) => return Vec::new(),
        ("Failed", reason) if !reason.is_empty() => {
            let message = format!("{reason}: {}", text(&status["message"]));
            return vec![Cause::new(Fault::Failed, &one_line(message.trim_end_matches([':', ' '])))];
        }
        _ => {}
    }
    if let Some(unplaced) = condition(pod, "PodScheduled").filter(|each| each["reason"] == "Unschedulable") {
        let message = text(&unplaced["message"]);
        let message = message.split_once(" preemption: ").map_or(message, |(verdict, _)| verdict);
        return vec![Cause::new(Fault::Unschedulable, &one_line(message))];
    }
    let lists = [("initContainerStatuses", "initContainers"), ("containerStatuses", "containers")];
    let containers = lists.into_iter().flat_map(|(statuses, specs)| {
        items(&status[statuses]).iter().map(move |status| {
            let spec = items(&pod["spec"][specs]).iter().find(|spec| spec["name"] == status["name"]);
            Container { pod, status, spec: spec.unwrap_or(&Value::Null), is_init: specs != "containers" }
        })
    });
    let causes = Vec::from_iter(containers.filter_map(|container| container.cause(evidence)));
    let is_setup = |reason: &str, _: &str| {
        ["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "NetworkNotReady"].contains(&reason)
    };
    match evidence.warning("", is_setup).filter(|_| causes.is_empty() && status["phase"] == "Pending") {
        Some(message) => vec![Cause::new(Fault::Setup, &one_line(message))],
        None => causes,
    }
}

struct Container<'a> {
    pod: &'a Value,
    status: &'a Value,
    /// Null if the pod was saved without its spec.
    spec: &'a Value,
    is_init: bool,
}

impl Container<'_> {
    fn name(&self) -> &str {
        text(&self.status["name"])
    }

    fn cause(&self, evidence: &Evidence<'_>) -> Option<Cause> {
        let (fault, message) = self.fault(evidence)?;
        // A runtime may report an image by another of its names, or by its ID.
        let image = one_line(self.spec["image"].as_str().unwrap_or(text(&self.status["image"])));
        Some(Cause { fault, containers: [one_line(self.name())].into(), image, message: one_line(&message) })
    }

    fn fault(&self, evidence: &Evidence<'_>) -> Option<(Fault, String)> {
        let (state, last) = (&self.status["state"], &self.status["lastState"]["terminated"]);
        let (reason, message) = (text(&state["waiting"]["reason"]), text(&state["waiting"]["message"]));
        let is_ended = state["terminated"].is_object();
        let end = if is_ended { &state["terminated"] } else { last };
        let runs_once = self.is_init && self.spec["restartPolicy"] != "Always";
        let may_end = runs_once || matches!(text(&self.pod["spec"]["restartPolicy"]), "Never" | "OnFailure");
        match reason {
            _ if self.status["ready"] == true => None,
            "CrashLoopBackOff" => Some(self.ending(end, evidence)),
            _ if reason.contains("Image")
                || matches!(reason, "RegistryUnavailable" | "SignatureValidationFailed") =>
            {
                Some((Fault::Pull, self.pull_failure(message, evidence)))
            }
            "RunContainerError" if end["reason"] == "StartError" => Some(self.ending(end, evidence)),
            _ if reason.ends_with("Error") => Some((Fault::Config, message.to_owned())),
            _ if is_ended && may_end && end["exitCode"] == 0 => None,
            _ if is_ended => Some(self.ending(end, evidence)),
            _ if !state["running"].is_object() => None,
            // Between two crashes. One restart may be long past, and a failing probe the present trouble.
            _ if last.is_object() && self.status["restartCount"].as_i64() > Some(1) => {
                Some(self.ending(last, evidence))
            }
            _ if runs_once => None,
            _ => {
                let probe = if self.status["started"] == false { "startup" } else { "readiness" };
                let said = evidence.warning(self.name(), |reason, _| reason == "Unhealthy");
                Some((Fault::Probe, said.map_or(format!("its {probe} probe has not passed"), str::to_owned)))
            }
        }
    }

    fn ending(&self, end: &Value, evidence: &Evidence<'_>) -> (Fault, String) {
        let log = evidence.logs.iter().find(|(name, _)| *name == self.name()).map_or("", |(_, log)| log);
        let said = [text(&end["message"]), log].map(essence);
        if let Some(refusal) = said.iter().find(|words| is_fips_refusal(words)) {
            return (Fault::Fips, refusal.clone());
        }
        let words = said.into_iter().find(|words| !words.is_empty());
        let is_final =
            self.pod["spec"]["restartPolicy"] == "Never" || self.pod["status"]["phase"] == "Failed";
        let fault = if is_final { Fault::Failed } else { Fault::CrashLoop };
        let is_liveness =
            |reason: &str, message: &str| reason == "Unhealthy" && message.starts_with("Liveness");
        match (text(&end["reason"]), end["exitCode"].as_i64()) {
            ("OOMKilled", _) => {
                let limit = self.spec["resources"]["limits"]["memory"].as_str();
                (Fault::OutOfMemory, limit.map(|limit| format!("its limit is {limit}")).unwrap_or_default())
            }
            ("StartError" | "ContainerCannotRun", _) => (Fault::Config, words.unwrap_or_default()),
            // A crashing program fails its probe too, and then its own words say more.
            (_, Some(code))
                if (code == 0 || KILLED.contains(&code) || words.is_none())
                    && let Some(probe) = evidence.warning(self.name(), is_liveness) =>
            {
                (fault, probe.to_owned())
            }
            (_, Some(code)) if KILLED.contains(&code) && self.spec["livenessProbe"].is_object() => {
                (fault, format!("it is killed (status {code}), as when its liveness probe fails"))
            }
            (_, Some(code)) => {
                let words = words.map(|words| format!(": {words}")).unwrap_or_default();
                (fault, format!("it exits with status {code}{words}"))
            }
            (_, None) => (fault, words.unwrap_or_default()),
        }
    }

    /// While it backs off, a kubelet wraps the failure in other words, or before 1.32 leaves it out.
    fn pull_failure(&self, message: &str, evidence: &Evidence<'_>) -> String {
        let Some(backing_off) = message.strip_prefix("Back-off pulling image ") else {
            return message.to_owned();
        };
        let event = evidence.warning(self.name(), |_, message| message.starts_with("Failed to pull image"));
        let failure =
            backing_off.split_once(": ErrImagePull: ").or(event.and_then(|said| said.split_once("\": ")));
        failure.map(|(_, failure)| failure.to_owned()).unwrap_or_default()
    }
}
