use super::merge::Extent::{AtLeast, Exactly};
use super::*;
use crate::testing::with;

fn yaml(text: &str) -> Value {
    from_yaml(text).unwrap()
}

fn thing(fields: &str) -> Value {
    with(yaml("{apiVersion: v1, kind: Thing, metadata: {name: a, namespace: shop}}"), &yaml(fields))
}

fn wish(kind: &str, fields: &str, is_enforced: bool) -> Wish {
    let template = ObjectTemplate { compliance_type: kind.into(), ..ObjectTemplate::default() };
    Wish::new(&template, Document { value: thing(fields), is_sensitive: false }, "things", is_enforced)
        .unwrap()
}

/// The step that follows, with an API server that stores what it is given.
fn outcome(wish: &Wish, live: Option<Value>) -> Step {
    match (wish.look(live.as_ref()), live) {
        (Step::Try(tried), Some(live)) => wish.after_trial(&live, &tried, Ok(tried.clone())),
        (step, _) => step,
    }
}

#[test]
fn lists_and_maps_merge_as_upstream_merges_them_and_a_second_merge_changes_nothing() {
    for (extent, wanted, live, expected) in [
        (AtLeast, "{a: 1}", "{a: 2, b: 3}", "{a: 1, b: 3}"),
        (Exactly, "{a: {b: 1}}", "{a: {b: 1, c: 2}, d: 3}", "{a: {b: 1}}"),
        (AtLeast, "[c, a]", "[a, b, c]", "[a, b, c]"),
        (AtLeast, "[c, d]", "[a, c]", "[c, d, a]"),
        (AtLeast, "[a, a]", "[a, b]", "[a, a, b]"),
        (AtLeast, "[]", "[a]", "[a]"),
        (Exactly, "[b, a]", "[a, b]", "[a, b]"),
        (Exactly, "[c, a]", "[a, b]", "[c, a]"),
        (AtLeast, "[{port: 1}]", "[{port: 2}, {port: 1, x: 1}]", "[{port: 2}, {port: 1, x: 1}]"),
        (AtLeast, "[{port: 1, x: 2}]", "[{port: 1, x: 1}]", "[{port: 1, x: 2}, {port: 1, x: 1}]"),
        (
            AtLeast,
            "[{name: a, x: 2}]",
            "[{name: b}, {name: a, x: 1, z: 1}]",
            "[{name: b}, {name: a, x: 2, z: 1}]",
        ),
        (Exactly, "[{name: a, x: 2}]", "[{name: b}, {name: a, x: 1, z: 1}]", "[{name: a, x: 2}]"),
        (
            AtLeast,
            "{a: 1024Mi, b: '0.5', c: 1, d: 1.0}",
            "{a: 1Gi, b: 500m, c: '1', d: 1}",
            "{a: 1Gi, b: 500m, c: '1', d: 1}",
        ),
        (
            AtLeast,
            "{a: '4.10', b: 1G, c: 9e99E}",
            "{a: '4.1', b: 1Gi, c: 1E}",
            "{a: '4.10', b: 1G, c: 9e99E}",
        ),
        (AtLeast, "{a: null, b: null}", "{a: {c: 1}}", "{a: {c: 1}}"),
        (AtLeast, "{a: [1]}", "{a: {b: 1}}", "{a: [1]}"),
    ] {
        let (wanted, live, expected) = (yaml(wanted), yaml(live), yaml(expected));
        assert_eq!(merge::value(&wanted, &live, extent), expected, "{wanted} over {live}");
        assert_eq!(merge::satisfies(&wanted, &live, extent), live == expected, "{wanted} over {live}");
        assert_eq!(merge::value(&wanted, &expected, extent), expected, "{wanted} again");
    }
}

#[test]
fn informing_names_the_field_that_differs_and_enforcing_writes_only_then() {
    let secret = "{kind: Secret, type: Opaque, data: {key: aHVudGVyMg==}}";
    let ready = "{status: {conditions: [{type: Ready, status: 'True', reason: x}], count: 1}}";
    let marked = "{metadata: {labels: {a: b, c: d}, annotations: {kubectl.kubernetes.io/last-applied-configuration: x}}}";
    for (kind, wanted, live, field) in [
        ("musthave", "{spec: {a: 1}}", "{spec: {a: 1, b: 2}, more: 1}", ""),
        ("MustHave", "{spec: {a: [{name: x, b: 1}]}}", "{spec: {a: [{name: x, b: 2}]}}", "spec.a[0].b"),
        ("mustonlyhave", "{spec: {a: 1}}", "{spec: {a: 1, b: 2}, more: 1, status: {}}", "spec.b, more"),
        ("musthave", "{metadata: {labels: {a: b}, finalizers: [x]}}", marked, ""),
        ("mustonlyhave", "{metadata: {annotations: {}}}", marked, ""),
        ("mustonlyhave", "{metadata: {labels: {a: b}}}", marked, "metadata.labels.c"),
        ("musthave", "{kind: Secret, stringData: {key: hunter2}}", secret, ""),
        ("musthave", "{kind: Secret, stringData: {key: other}}", secret, "data.key"),
        ("mustonlyhave", "{kind: ServiceAccount}", "{kind: ServiceAccount, secrets: [a]}", ""),
        ("musthave", "{status: {conditions: [{type: Ready, status: 'True'}], failed: 0}}", ready, ""),
        ("musthave", "{status: {count: 2, failed: 0}}", ready, "status.count"),
    ] {
        let finding = match field {
            "" => Ok("things [a] in namespace shop found as specified".to_owned()),
            _ => Err(format!("things [a] in namespace shop found but not as specified, at {field}")),
        };
        assert_eq!(outcome(&wish(kind, wanted, false), Some(thing(live))), Step::Found(finding.clone()));
        let enforced = wish(kind, wanted, true);
        match field {
            "" | "status.count" => assert_eq!(enforced.look(Some(&thing(live))), Step::Found(finding)),
            _ => assert_eq!(outcome(&enforced, Some(thing(live))), Step::Update(field.to_owned())),
        }
    }
}

#[test]
fn the_api_server_settles_what_it_would_drop_or_refuse() {
    let (wish, live) = (wish("musthave", "{spec: {paused: false}}", true), thing("{spec: {}}"));
    let Step::Try(tried) = wish.look(Some(&live)) else { panic!() };
    assert!(matches!(wish.after_trial(&live, &tried, Ok(live.clone())), Step::Found(Ok(_))));
    assert_eq!(wish.after_trial(&live, &tried, Ok(tried.clone())), Step::Update("spec.paused".into()));
    let Step::Found(Err(refused)) = wish.after_trial(&live, &tried, Err("no".into())) else { panic!() };
    assert!(refused.ends_with("at spec.paused, and cannot be changed: no"), "{refused}");
}

#[test]
fn only_enforcing_creates_or_deletes_and_only_by_name() {
    let (there, going) = (|| Some(thing("{}")), Some(thing("{metadata: {deletionTimestamp: x}}")));
    assert_eq!(outcome(&wish("musthave", "{}", true), None), Step::Create);
    assert_eq!(outcome(&wish("mustnothave", "{}", true), there()), Step::Delete);
    for (kind, is_enforced, live, complies) in [
        ("musthave", false, None, false),
        ("mustnothave", false, there(), false),
        ("mustnothave", true, going, false),
        ("mustnothave", true, None, true),
    ] {
        assert!(
            matches!(outcome(&wish(kind, "{}", is_enforced), live), Step::Found(found) if found.is_ok() == complies)
        );
    }
    let all = [thing("{spec: {a: 1}}"), thing("{spec: {a: 2}}")];
    for (kind, number, complies) in
        [("musthave", 2, true), ("musthave", 3, false), ("mustnothave", 2, false), ("mustnothave", 3, true)]
    {
        let nameless = wish(kind, &format!("{{metadata: {{name: ''}}, spec: {{a: {number}}}}}"), true);
        assert_eq!(nameless.among(&all).is_ok(), complies, "{kind} {number}");
    }
}

#[test]
fn a_namespace_selector_combines_names_and_labels() {
    let all = ["{name: shop, labels: {a: b}}", "{name: shed}", "{name: kube-system, labels: {a: b}}"];
    let all = all.map(|metadata| json!({"metadata": yaml(metadata)}));
    for (selector, expected) in [
        ("{}", Some("")),
        ("{exclude: [shop]}", Some("")),
        ("{include: ['*'], exclude: [kube-*]}", Some("shop shed")),
        ("{include: ['sh[^o]?']}", Some("shed")),
        ("{matchLabels: {a: b}}", Some("shop kube-system")),
        ("{include: [sh*], matchExpressions: [{key: a, operator: Exists}]}", Some("shop")),
        ("{include: ['[']}", None),
    ] {
        let found = selected(&serde_json::from_value(yaml(selector)).unwrap(), &all);
        assert_eq!(found.ok().map(|names| names.join(" ")).as_deref(), expected, "{selector}");
    }
}

#[test]
fn a_rule_takes_its_policys_action_and_a_bad_one_is_refused_without_quoting_a_secret() {
    let read = |spec: &str, action, is_sensitive| {
        Rule::read(&Document { value: json!({"spec": yaml(spec)}), is_sensitive }, action)
    };
    for (own, action, expected) in [
        ("inform", "Enforce", true),
        ("enforce", "inform", false),
        ("enforce", "", true),
        ("InformOnly", "enforce", false),
    ] {
        assert_eq!(
            read(&format!("{{remediationAction: {own}}}"), action, false).unwrap().is_enforced,
            expected
        );
    }
    let timed = read("{evaluationInterval: {compliant: 1h30m, noncompliant: 0s}}", "", false).unwrap();
    assert_eq!([Some(Compliance::Compliant), None].map(|each| timed.interval(each).as_secs()), [5400, 1]);
    for (spec, expected) in [
        ("{evaluationInterval: {compliant: soon}}", "an evaluationInterval must"),
        ("{object-templates: hunter2}", "withheld"),
        ("{object-templates: [{objectDefinition: {}}]}", "missing field `complianceType`"),
        ("{object-templates: [{complianceType: a, objectDefinition: {}}], object-templates-raw: a}", "both"),
    ] {
        let fault = read(spec, "", true).unwrap_err();
        assert!(fault.contains(expected) && !fault.contains("hunter2"), "{fault}");
    }
    assert_eq!(
        notices(&yaml(
            "{spec: {pruneObjectBehavior: DeleteAll, object-templates: [{recreateOption: None}]}}"
        ))
        .len(),
        1
    );
}

#[test]
fn a_misspelled_list_of_objects_is_a_fault_and_no_empty_rule() {
    let definition = Document { value: json!({"spec": {"object-template": []}}), is_sensitive: false };
    assert!(Rule::read(&definition, "").unwrap_err().contains("no field object-template;"));
}
