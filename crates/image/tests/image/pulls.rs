//! Pulls with a cluster's secrets and mirrors, from the mock registry.

use std::collections::BTreeMap;

use drover_image::{Access, Mirror, Pull, PullSecret, inspect, resolve};
use serde_json::json;

use crate::build::{Content, tar};
use crate::mock_registry::{Access as Door, LOGIN, MockRegistry};

fn files(image: &str, access: &Access) -> Result<BTreeMap<String, String>, String> {
    let files = Pull::open(&image.parse().unwrap(), access).and_then(|mut pull| {
        pull.files(|path| path.starts_with("app"), |_, file| std::io::read_to_string(file))
    });
    let files = files.map_err(|error| error.to_string())?;
    Ok(files.into_iter().map(|(path, text)| (path.display().to_string(), text)).collect())
}

#[test]
fn each_pull_secret_is_tried_and_a_refused_one_is_named() {
    for door in [Door::Basic, Door::Token] {
        let mock = MockRegistry::start(Content::versioned("1"), door);
        let secret = |name: &str, login: &str| PullSecret {
            name: name.into(),
            json: json!({"auths": {&mock.host: {"auth": login}}}).to_string().into(),
        };
        let mut access = Access::default();
        assert!(files(&mock.image(":v1"), &access).unwrap_err().contains("that a pull secret has a login"));
        access.pull_secrets.push(secret("stale", "cmVhZGVyOndyb25nLXdvcmQ="));
        assert!(
            files(&mock.image(":v1"), &access).unwrap_err().contains("the login in the pull secret stale")
        );
        access.pull_secrets.push(secret("good", LOGIN));
        assert_eq!(files(&mock.image(":v1"), &access).unwrap()["app/version"], "1");
    }
}

#[test]
fn an_image_comes_from_the_first_mirror_that_has_it_and_keeps_its_own_name() {
    let [source, empty, full] =
        [Content::versioned("source"), Content::default(), Content::versioned("mirror")]
            .map(|content| MockRegistry::start(content, Door::Open));
    let mirrors = vec![empty.host.clone(), full.host.clone()];
    let rule = Mirror { source: source.host.clone(), mirrors, serves_tags: true, blocks_source: true };
    let access = Access { mirrors: vec![rule], ..Access::default() };
    let pinned = resolve(&source.image(":v1").parse().unwrap(), &access).unwrap().to_string();
    assert_eq!(pinned, source.image(&format!("@{}", full.state().content.tags["v1"])));
    assert_eq!(files(&pinned, &access).unwrap()["app/version"], "mirror");
    let refusal = files(&source.image(":v2"), &access).unwrap_err();
    assert!(refusal.contains(&empty.host) && refusal.contains(&full.host), "{refusal}");
    assert_eq!(source.state().requests, []);
}

#[test]
fn a_configuration_is_verified_and_may_have_nulls() {
    let mut content = Content::default();
    let settings = json!({"Labels": {"a": "b"}, "Entrypoint": ["/run"], "Cmd": null, "Env": ["A=1"]});
    let config = content.blob(json!({"architecture": "arm64", "config": settings}).to_string());
    let digest = content.blob(json!({"config": {"digest": config}, "layers": []}).to_string());
    let mock = MockRegistry::start(content, Door::Open);
    let image = mock.image(&format!("@{digest}")).parse().unwrap();
    let found = inspect(&image, &Access::default()).unwrap().config;
    assert_eq!([&found.labels["a"], &found.entrypoint[0], &found.env[0]], ["b", "/run", "A=1"]);
    mock.state().content.blobs.insert(config, b"{}".into());
    assert!(inspect(&image, &Access::default()).unwrap_err().to_string().contains("does not match"));
}

#[test]
fn files_are_those_of_the_top_layer_and_a_link_to_others_is_refused() {
    let mut content = Content::default();
    let layers = [
        tar(&["app/a=old", "app/gone=1", "else=2"]),
        tar(&["app/a=new", "app/.wh.gone=", "app/b -> a"]),
        tar(&["app/c -> ../else"]),
    ];
    let [good, bad] = [&layers[..2], &layers].map(|layers| format!("@{}", content.image(layers)));
    let mock = MockRegistry::start(content, Door::Open);
    let found = files(&mock.image(&good), &Access::default()).unwrap();
    assert_eq!(json!(found), json!({"app/a": "new", "app/b": "new"}));
    assert!(files(&mock.image(&bad), &Access::default()).unwrap_err().contains("/app/c is a link"));
}
