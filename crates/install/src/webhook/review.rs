//! Decides whether a write is let through.

use std::collections::HashSet;

use drover_manifest::{Diagnostics, Severity, read_bytes};
use drover_render::Validator;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

const CLUSTER_INSTANCE: &str = "ClusterInstance";

/// Of errors, and of warnings. `drover check` shows the rest.
const MOST_SHOWN: usize = 20;

/// Finds the faults of one object.
pub struct Validation(Box<dyn Validator + Send>);

#[derive(Default)]
struct Faults {
    errors: Vec<String>,
    warnings: Vec<String>,
}

impl Faults {
    fn add(&mut self, severity: Severity, text: String) {
        if severity == Severity::Error { &mut self.errors } else { &mut self.warnings }.push(text);
    }
}

impl Validation {
    /// As `check` does, it validates ClusterInstances itself, and asks `validator` about the rest.
    pub fn new(validator: impl Validator + Send + 'static) -> Self {
        Self(Box::new(validator))
    }

    /// Those of these kinds that it has anything to say about.
    pub fn among(&self, mut crds: Vec<CustomResourceDefinition>) -> Vec<CustomResourceDefinition> {
        let kinds = [self.0.kinds(), vec![CLUSTER_INSTANCE]].concat();
        crds.retain(|crd| kinds.contains(&crd.spec.names.kind.as_str()));
        crds
    }

    /// The answer to an AdmissionReview, if this is one.
    ///
    /// Only an error that the write brings refuses it. So an object that is bad already can still be paused,
    /// labelled, corrected step by step and freed of its finalizers.
    pub(super) fn review(&self, review: &Value) -> Option<Value> {
        let request = &review["request"];
        let (uid, new, old) = (request["uid"].as_str()?, &request["object"], &request["oldObject"]);
        let is_judged = request["subResource"].as_str().is_none_or(str::is_empty)
            && new["metadata"]["deletionTimestamp"].is_null();
        let Faults { errors, warnings } = if is_judged { self.faults(new) } else { Faults::default() };
        let earlier: HashSet<_> =
            if errors.is_empty() { Vec::new() } else { self.faults(old).errors }.into_iter().collect();
        let (kept, brought): (Vec<_>, Vec<_>) = errors.into_iter().partition(|error| earlier.contains(error));

        let warnings = shortened([kept, warnings].concat());
        let mut response = json!({"uid": uid, "allowed": brought.is_empty(), "warnings": warnings});
        if !brought.is_empty() {
            response["status"] =
                json!({"code": 400, "reason": "BadRequest", "message": shortened(brought).join("; ")});
        }
        Some(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    }

    fn faults(&self, object: &Value) -> Faults {
        let mut faults = Faults::default();
        if object["kind"] != CLUSTER_INSTANCE {
            self.0
                .validate(object)
                .iter()
                .for_each(|finding| faults.add(finding.severity, finding.to_string()));
            return faults;
        }
        let mut found = Diagnostics::default();
        for instance in read_bytes("", object.to_string().as_bytes(), &mut found) {
            drover_cluster_instance::validate(&instance, &mut found);
        }
        for diagnostic in found.iter() {
            let help = diagnostic.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
            faults.add(diagnostic.severity, format!("{}{help}", diagnostic.message));
        }
        faults
    }
}

fn shortened(mut texts: Vec<String>) -> Vec<String> {
    if texts.len() > MOST_SHOWN {
        let more = texts.split_off(MOST_SHOWN).len();
        texts.push(format!("and {more} more, which `drover check` shows"));
    }
    texts
}

#[cfg(test)]
mod tests {
    use drover_manifest::{FieldPath, Finding};

    use super::*;

    /// Takes each item of `spec` for an error.
    struct MockValidator;

    impl Validator for MockValidator {
        fn kinds(&self) -> Vec<&str> {
            Vec::new()
        }

        fn validate(&self, object: &Value) -> Vec<Finding> {
            let items = object["spec"].as_array().into_iter().flatten();
            items.map(|item| Finding::error(FieldPath::of(&["spec"]), item.to_string())).collect()
        }
    }

    fn answer(mut request: Value) -> Value {
        request["uid"] = "1".into();
        Validation::new(MockValidator).review(&json!({"request": request})).unwrap()["response"].take()
    }

    #[test]
    fn only_an_error_that_a_write_brings_refuses_it() {
        let going = json!({"deletionTimestamp": "2030-01-01T00:00:00Z"});
        for (request, refusal, warnings) in [
            (json!({"object": {"spec": []}}), None, 0),
            (json!({"object": {"spec": [1, 2]}}), Some("spec: 1; spec: 2"), 0),
            (json!({"object": {"spec": [1]}, "oldObject": {"spec": [1, 2]}}), None, 1),
            (json!({"object": {"spec": [1, 2]}, "oldObject": {"spec": [1]}}), Some("spec: 2"), 1),
            (json!({"object": {"spec": [1], "metadata": going}, "oldObject": {"spec": []}}), None, 0),
            (json!({"object": {"spec": [1]}, "subResource": "status"}), None, 0),
            (json!({"oldObject": {"spec": [1]}}), None, 0),
        ] {
            let answer = answer(request.clone());
            let verdict =
                (answer["status"]["message"].as_str(), answer["warnings"].as_array().unwrap().len());
            assert_eq!(
                (answer["allowed"] == true, verdict),
                (refusal.is_none(), (refusal, warnings)),
                "{request}"
            );
        }
    }

    #[test]
    fn a_long_list_of_errors_is_cut() {
        let message = answer(json!({"object": {"spec": Vec::from_iter(0..100)}}))["status"]["message"].take();
        assert!(message.as_str().unwrap().ends_with("spec: 19; and 80 more, which `drover check` shows"));
    }

    #[test]
    fn what_is_no_review_gets_no_answer() {
        for body in [json!(null), json!([1]), json!({"request": "a"}), json!({"request": {"uid": 1}})] {
            assert_eq!(Validation::new(MockValidator).review(&body), None);
        }
    }
}
