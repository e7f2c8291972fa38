//! Pulls from the mock registry.

use drover_image::Fault;
use serde_json::json;

use crate::build::{Content, Home};
use crate::mock_registry::{Access, LOGIN, MockRegistry};

fn start(access: Access) -> (Home, MockRegistry, String) {
    let mock = MockRegistry::start(Content::versioned("1"), access);
    let image = mock.image(":v1");
    (Home::new(), mock, image)
}

fn log_in(home: &Home, mock: &MockRegistry, login: &str) {
    home.write("auth.json", json!({"auths": {&mock.host: {"auth": login}}}).to_string());
}

#[test]
fn a_tag_is_resolved_each_time_and_extracted_once() {
    let (home, mock, image) = start(Access::Open);
    assert_eq!([home.extract(&image), home.extract(&image)], [["version=1"]; 2]);
    assert_eq!(mock.blob_requests(), 1);
    mock.state().content.publish("v1", "2");
    assert_eq!(home.extract(&image), ["version=2"]);
}

#[test]
fn callers_that_race_share_one_extraction() {
    let (home, mock, image) = start(Access::Open);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(home.extract(&image), ["version=1"]));
        }
    });
    assert_eq!(mock.blob_requests(), 1);
}

#[test]
fn a_cached_index_digest_needs_no_network() {
    let mut content = Content::versioned("amd64");
    content.publish("windows", "windows");
    let manifest =
        |tag: &str, os| json!({"digest": content.tags[tag], "platform": {"os": os, "architecture": "amd64"}});
    let index = json!({"manifests": [manifest("windows", "windows"), manifest("v1", "linux")]});
    let version = format!(":ignored@{}", content.blob(index.to_string()));
    let (home, mock) = (Home::new(), MockRegistry::start(content, Access::Open));
    assert_eq!(home.extract(&mock.image(&version)), ["version=amd64"]);
    mock.state().requests.clear();
    assert_eq!(home.extract(&mock.image(&version)), ["version=amd64"]);
    assert_eq!(mock.state().requests, []);
}

#[test]
fn the_last_resolution_is_used_only_when_the_registry_is_unreachable() {
    let (home, mock, image) = start(Access::Open);
    home.extract(&image);
    mock.state().status = Some(404);
    assert!(home.refusal(&image).ends_with("the registry has no `v1` in team/app"));
    mock.state().status = Some(401);
    assert!(matches!(home.directory(&image).unwrap_err().fault, Fault::LoginNeeded { .. }));
    mock.state().status = Some(503);
    assert_eq!(home.extract(&image), ["version=1"]);
    mock.state().is_down = true;
    assert_eq!(home.extract(&image), ["version=1"]);
    assert!(Home::new().refusal(&image).contains(&format!("{} is unreachable", mock.host)));
}

#[test]
fn another_image_under_a_digest_is_refused() {
    let (home, mock, _) = start(Access::Open);
    let digest = mock.state().content.tags["v1"].clone();
    mock.state().content.publish(&digest, "2");
    assert!(home.refusal(&mock.image(&format!("@{digest}"))).contains("does not match that digest"));
}

#[test]
fn a_login_is_asked_for_and_used_but_never_shown() {
    for access in [Access::Basic, Access::Token] {
        let (home, mock, image) = start(access);
        assert!(home.refusal(&image).contains(&format!("wants a login; run `podman login {}`", mock.host)));
        // reader:wrong-word
        log_in(&home, &mock, "cmVhZGVyOndyb25nLXdvcmQ=");
        let error = home.directory(&image).unwrap_err();
        assert!(
            error.to_string().contains(&format!("refused the login in {}", home.path("auth.json").display()))
        );
        assert!(
            !["wrong-word", "cmVhZGVy"].iter().any(|secret| format!("{error} {error:?}").contains(secret))
        );
        log_in(&home, &mock, LOGIN);
        assert_eq!(home.extract(&image), ["version=1"]);
    }
}

#[test]
fn a_public_image_gets_its_token_without_a_login() {
    let (home, _mock, image) = start(Access::AnonymousToken);
    assert_eq!(home.extract(&image), ["version=1"]);
}

#[test]
fn a_broken_credentials_file_is_named_but_not_quoted() {
    let (home, mock, image) = start(Access::Basic);
    let file = home.write("auth.json", r#"{"auths": "open-sesame"}"#);
    assert!(home.refusal(&image).ends_with(&format!("{file} is not valid, at line 1 column 23")));
    log_in(&home, &mock, "open-sesame");
    assert!(
        home.refusal(&image).ends_with(&format!("{} in {file} is not USER:PASSWORD in base64", mock.host))
    );
}

#[test]
fn storage_that_the_registry_redirects_to_never_sees_the_login() {
    let (home, mock, image) = start(Access::Basic);
    let storage = MockRegistry::start(Content::versioned("1"), Access::Token);
    mock.state().storage = Some(storage.host.clone());
    log_in(&home, &mock, LOGIN);
    assert!(matches!(home.directory(&image).unwrap_err().fault, Fault::LoginRefused { .. }));
    storage.state().is_down = true;
    let refusal = home.refusal(&image);
    assert!(refusal.contains("is unreachable") && !refusal.contains("signature"), "{refusal}");
    storage.state().is_down = false;
    storage.state().access = Access::Open;
    assert_eq!(home.extract(&image), ["version=1"]);
    let seen: Vec<_> =
        storage.state().requests.iter().map(|(_, authorization)| authorization.clone()).collect();
    assert_eq!(seen, [None, None]);
}
