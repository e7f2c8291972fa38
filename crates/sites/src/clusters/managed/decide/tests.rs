use drover_kubernetes::Health::{self, Degraded, Healthy, Paused, Progressing};
use k8s_openapi::ByteString;

use super::*;

fn accepted() -> ManagedCluster {
    ManagedCluster::new("east", serde_json::from_value(json!({"hubAcceptsClient": true})).unwrap())
}

fn answered() -> Contact {
    Contact::Answered("v1.34.0".into(), [].into())
}

fn secret(retry: &str, annotations: &[(&str, &str)]) -> Secret {
    let mut secret =
        Secret { data: Some([(RETRY.into(), ByteString(retry.into()))].into()), ..Secret::default() };
    secret.annotations_mut().extend(annotations.iter().map(|(key, value)| ((*key).into(), (*value).into())));
    secret
}

#[test]
fn an_offered_secret_is_used_once_and_a_deployment_only_when_the_hub_has_no_way_in() {
    let (offer, kept, other) = (secret("2", &[]), secret("2", &[(KEEP, "")]), secret("3", &[]));
    let twice = format!("{}:2", fingerprint(&offer));
    let (spent, edited) = (secret("2", &[(FAILURES, &twice)]), secret("1", &[(FAILURES, &twice)]));
    let stored = secret("", &[(IMPORTED_FROM, &fingerprint(&offer))]);
    let (good, rejected, silent) = (answered(), Contact::Rejected("".into()), Contact::Silent("".into()));
    let cases = [
        (None, None, Source::Deployment),
        (None, Some(&offer), Source::AutoImport),
        (None, Some(&spent), Source::Spent),
        (None, Some(&edited), Source::AutoImport),
        (Some(&good), None, Source::Nothing),
        (Some(&silent), None, Source::Nothing),
        (Some(&rejected), None, Source::Deployment),
        (Some(&good), Some(&offer), Source::Used),
        (Some(&good), Some(&kept), Source::Nothing),
        (Some(&rejected), Some(&kept), Source::AutoImport),
        (Some(&good), Some(&other), Source::AutoImport),
    ];
    for (index, (contact, offered, expected)) in cases.into_iter().enumerate() {
        assert_eq!(source(&accepted(), contact.map(|it| (&stored, it)), offered), expected, "{index}");
    }
    let mut disabled = accepted();
    disabled.annotations_mut().insert(DISABLED.into(), String::new());
    assert_eq!(source(&disabled, None, Some(&offer)), Source::Disabled);
    assert!(attempts(&secret("many", &[])).unwrap_err().contains(RETRY));
}

#[test]
fn an_openshift_cluster_is_labelled_with_what_fits_in_a_label() {
    let claims = [("version.openshift.io", "4.17.3".into()), ("id.openshift.io", "not one".into())];
    let found =
        Findings { contact: Some(Contact::Answered(String::new(), claims.into())), ..Findings::default() };
    let labels = json!(updated(&accepted(), &found, Timestamp::UNIX_EPOCH).labels());
    let expected = json!({
        "name": "east", "openshiftVersion": "4.17.3", "openshiftVersion-major": "4", "openshiftVersion-major-minor": "4.17",
    });
    assert_eq!(labels, expected);
}

#[test]
fn a_cluster_is_tainted_only_after_five_silent_leases_and_no_finding_is_written_twice() {
    let silent = || Some(Contact::Silent("no route".into()));
    let steps: [(_, _, _, _, Health, _, &[&str]); 9] = [
        (true, Import::Lacking("no Secret".into()), None, 0, Progressing, "no Secret", &[]),
        (true, Import::Failed("gave up".into()), None, 0, Degraded, "gave up", &[]),
        (true, Import::Lacking("no Secret".into()), None, 0, Degraded, "gave up", &[]),
        (true, Import::Done, Some(answered()), 0, Healthy, "", &[]),
        (true, Import::Done, silent(), 299, Healthy, "", &[]),
        (true, Import::Done, silent(), 300, Degraded, "no route", &[UNREACHABLE]),
        (true, Import::Done, Some(Contact::Unwell("etcd".into())), 0, Degraded, "etcd", &[UNAVAILABLE]),
        (true, Import::Done, Some(answered()), 0, Healthy, "", &[]),
        (false, Import::AsBefore, None, 0, Paused, "", &[UNREACHABLE]),
    ];
    let mut managed = accepted();
    for (is_accepted, import, contact, seconds, health, part, taints) in steps {
        managed.spec.hub_accepts_client = is_accepted;
        let found =
            Findings { import, contact, silence: Duration::from_secs(seconds), ..Findings::default() };
        managed = updated(&managed, &found, Timestamp::UNIX_EPOCH);
        let verdict = crate::health::assess(&json!(managed)).unwrap();
        assert!(verdict.0 == health && verdict.1.contains(part), "{verdict:?}");
        assert_eq!(Vec::from_iter(managed.spec.taints.iter().map(|each| &*each.key)), taints);
        assert_eq!(updated(&managed, &found, Timestamp::MAX), managed);
    }
}
