//! Logging in.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_clouds::Settings;
use drover_machines::Provider;
use drover_test_clouds::TestCloud;
use drover_test_clouds::gcp::SUBJECT_TOKEN;
use serde_json::{Value, json};

use super::{CLUSTER, Lab, assert_error, with};
use crate::suite;

fn provider(lab: &Lab, credentials: &Value, settings: Settings) -> Arc<dyn Provider> {
    let mut secrets = lab.cloud.secrets();
    secrets.insert("other".into(), [("service_account.json".into(), credentials.to_string())].into());
    suite::provider_with(&lab.cloud, CLUSTER, secrets, settings)
}

fn other() -> Value {
    json!({"credentialsSecret": {"name": "other"}})
}

#[tokio::test]
async fn a_token_is_kept_until_it_is_refused_and_serves_no_other_credentials() {
    let lab = Lab::new();
    let stranger = with(lab.cloud.key(), json!({"client_email": "stranger@example.com"}));
    let provider = provider(&lab, &stranger, suite::settings(&lab.cloud));
    let machine = lab.machine(1, json!({}));
    provider.leftovers(&machine).await.unwrap();
    assert_eq!(lab.cloud.login().requests, 1);
    assert_error(&provider.find(&lab.machine(1, other())).await.unwrap_err(), "Unavailable", "invalid_grant");
    lab.cloud.login().tokens.clear();
    assert_error(&provider.find(&machine).await.unwrap_err(), "Unavailable", "authError");
    assert_eq!(provider.find(&machine).await, Ok(None));
}

#[tokio::test]
async fn faulty_credentials_fail_no_machine_and_are_not_quoted() {
    let lab = Lab::new();
    let key = |fields| with(lab.cloud.key(), fields);
    let unfiled = with(
        lab.cloud.external_account(""),
        json!({"credential_source": {"executable": {"command": "hush"}}}),
    );
    let cases = [
        (json!("hush"), "with no type"),
        (key(json!({"type": "hush"})), "neither service_account nor external_account"),
        (key(json!({"private_key": "hush!"})), "not PEM"),
        (key(json!({"private_key": BASE64_STANDARD.encode("hush")})), "not an RSA key"),
        (key(json!({"universe_domain": "hush"})), "universe_domain"),
        (unfiled, "no credential_source.file"),
    ];
    for (credentials, words) in cases {
        let provider = provider(&lab, &credentials, suite::settings(&lab.cloud));
        let error = provider.create(&lab.machine(1, other())).await.unwrap_err();
        assert_error(&error, "Unavailable", words);
        assert!(!error.to_string().contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn workload_identity_sends_only_the_allowed_file_and_only_to_the_chosen_service() {
    let lab = Lab::new();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{SUBJECT_TOKEN}\n")).unwrap();
    let credentials = lab.cloud.external_account(file.path().to_str().unwrap());
    let machine = lab.machine(1, other());
    let allowed = Settings { token_file: Some(file.path().into()), ..suite::settings(&lab.cloud) };

    let unallowed = provider(&lab, &credentials, suite::settings(&lab.cloud));
    assert_error(&unallowed.find(&machine).await.unwrap_err(), "Unavailable", "--cloud-token-file");
    // The credentials name the mock, which is not Google.
    let unchosen = provider(
        &lab,
        &credentials,
        Settings { endpoints: allowed.endpoints[..1].to_vec(), ..allowed.clone() },
    );
    assert!(unchosen.declines(&machine).unwrap().contains("gcp-login"));
    assert_error(&unchosen.find(&machine).await.unwrap_err(), "Unavailable", "not Google's");
    assert_eq!(lab.cloud.login().requests, 0);

    assert!(provider(&lab, &credentials, allowed).leftovers(&machine).await.unwrap().is_empty());
    assert_eq!(lab.cloud.login().requests, 2);
}
