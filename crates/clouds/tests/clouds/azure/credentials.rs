//! Secrets and tokens.

use std::collections::BTreeMap;

use async_trait::async_trait;
use drover_clouds::{Hub, Settings};
use drover_test_clouds::azure::{ASSERTION, CLIENT_SECRET};
use parking_lot::Mutex;

use super::*;

/// A cluster with one Secret, which goes by every name.
struct OneSecret(Mutex<BTreeMap<String, String>>);

#[async_trait]
impl Hub for OneSecret {
    async fn secret(&self, _: &str, _: &str) -> Result<Option<BTreeMap<String, Vec<u8>>>, ProviderError> {
        Ok(Some(self.0.lock().iter().map(|(key, value)| (key.clone(), value.clone().into())).collect()))
    }

    async fn id(&self) -> Result<String, ProviderError> {
        Ok("cluster".to_owned())
    }
}

impl OneSecret {
    fn install(lab: &mut Lab, settings: Settings) -> Arc<Self> {
        let secret = Arc::new(Self(Mutex::new(lab.cloud.secrets()["azure-cloud-credentials"].clone())));
        let mut providers = drover_clouds::providers(secret.clone(), settings).into_iter();
        lab.provider = providers.find(|provider| provider.kind() == drover_clouds::azure::KIND).unwrap();
        secret
    }

    fn set(&self, key: &str, value: &str) {
        self.0.lock().insert(key.to_owned(), value.to_owned());
    }
}

#[tokio::test]
async fn a_token_is_kept_until_it_is_turned_down_or_the_secret_changes() {
    let mut lab = Lab::new();
    let (settings, machine) = (suite::settings(&lab.cloud), lab.machine(1, json!({})));
    let secret = OneSecret::install(&mut lab, settings);
    let find = async || lab.provider.find(&machine).await;
    assert_eq!((find().await, find().await, lab.targets("POST").len()), (Ok(None), Ok(None), 1));
    lab.cloud.revoke_tokens();
    assert!(unavailable(find().await).contains("InvalidAuthenticationToken"));
    assert_eq!(find().await, Ok(None));

    secret.set("azure_client_secret", "rotated");
    assert_eq!(unavailable(find().await), "signing in to Azure: AADSTS7000215: The proof is wrong.");
    lab.cloud.answer_next("POST", "/token", Response::json(429, &Value::Null));
    assert!(matches!(find().await, Err(ProviderError::Throttled(..))));
    let endless = json!({"access_token": "a", "expires_in": i64::MAX});
    lab.cloud.answer_next("POST", "/token", Response::json(200, &endless));
    assert_eq!(unavailable(find().await), "signing in to Azure: HTTP 200 with no token");

    secret.set("azure_client_secret", CLIENT_SECRET);
    assert!(unavailable(lab.create(&machine).await).ends_with("has no key userData"));
    secret.set("userData", &"a".repeat(65536));
    assert!(unavailable(lab.create(&machine).await).ends_with("65535 bytes"));
    assert_eq!(lab.cloud.inventory(), [""; 0]);
    secret.set("azure_tenant_id", "../other");
    assert!(unavailable(find().await).ends_with("has no ID in its key azure_tenant_id"));
}

#[tokio::test]
async fn a_federated_token_is_read_only_from_the_file_that_the_administrator_named() {
    let folder = tempfile::tempdir().unwrap();
    let [allowed, other] = ["token", "other"].map(|name| folder.path().join(name));
    for file in [&allowed, &other] {
        std::fs::write(file, format!("{ASSERTION}\n")).unwrap();
    }
    let mut lab = Lab::new();
    let settings = Settings { token_file: Some(allowed.clone()), ..suite::settings(&lab.cloud) };
    let (secret, machine) = (OneSecret::install(&mut lab, settings), lab.machine(1, json!({})));
    secret.set("azure_client_secret", "");
    secret.set("azure_federated_token_file", other.to_str().unwrap());
    assert!(unavailable(lab.provider.find(&machine).await).ends_with("but --cloud-token-file does not"));
    assert!(lab.cloud.requests().is_empty());
    secret.set("azure_federated_token_file", allowed.to_str().unwrap());
    assert_eq!(lab.provider.find(&machine).await, Ok(None));
}

#[tokio::test]
async fn a_confined_process_declines_unless_both_endpoints_are_on_loopback() {
    let mut lab = Lab::new();
    let (mut settings, machine) = (suite::settings(&lab.cloud), lab.machine(1, json!({})));
    assert_eq!(lab.provider.declines(&machine), None);
    settings.endpoints.pop();
    OneSecret::install(&mut lab, settings);
    assert!(lab.provider.declines(&machine).unwrap().contains("azure-login"));
}
