//! `drover bundle render`, and the sources that bundles are fetched from. None of it needs a cluster.

use drover_bundle::{Access, Fetcher, Login, Offer, Query, Source, resolve};
use serde_json::json;

use crate::mock_registry::{Image, MockRegistry};
use crate::sample_bundle::{Bundle, catalog};
use crate::support::server::{Request, Served, respond};
use crate::support::{Repository, Scratch, assert_has, only};

const CHART: &str = "apiVersion: v2\nname: greeter\nversion: 1.2.0\n";
const TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  annotations: {{ toJson .Values.annotations }}
data:
  greeting: {{ .Values.greeting }} in {{ .Release.Namespace }}
";

fn confined(login: Login) -> Access {
    Access { image: drover_image::Access { loopback_only: true, ..Default::default() }, login }
}

#[test]
fn a_directory_an_archive_and_an_image_render_alike() {
    let (scratch, registry) = (Scratch::new(), MockRegistry::start());
    let bundle = Bundle::new("widgets", "1.0.0").with_webhook();
    bundle.files().iter().for_each(|(path, text)| scratch.write(&format!("bundle/{path}"), text));
    scratch.write("bundle.tar", bundle.image().layer());
    let on_a_base = bundle.image().program("bin/sh", "").link("lib", "usr/lib").entrypoint(&["sh"]);
    registry.push("widgets:1", &on_a_base);

    let render = |source: &str| scratch.drover(&format!("bundle render {source} -n tools")).exited(0);
    let rendered = render("bundle");
    assert_has(&rendered.stdout, "kind: ValidatingWebhookConfiguration");
    assert_has(&rendered.stderr, "the Secret widgets-operator-service-cert");
    assert_eq!(render("bundle.tar").stdout, rendered.stdout);
    assert_eq!(render(&registry.reference("widgets:1")).stdout, rendered.stdout);

    let refusal = scratch.drover("bundle render bundle -n tools --watch-namespace a,b").refusal();
    assert_has(&refusal, "bundle/manifests/0.yaml:");
    assert_has(&refusal, "needs the install mode MultiNamespace");
    assert_has(&scratch.drover("bundle render bundel -n tools").refusal(), "bundel does not exist");
    std::os::unix::fs::symlink(scratch.path("bundle.tar"), scratch.path("bundle/manifests/out.yaml"))
        .unwrap();
    assert_has(&scratch.drover("bundle render bundle -n tools").refusal(), "a link that leaves the bundle");
}

#[test]
fn a_chart_is_rendered_by_helm_unless_it_has_hooks_or_lacks_a_dependency() {
    let scratch = Scratch::new();
    let chart =
        Image::default().file("greeter/Chart.yaml", CHART).file("greeter/templates/map.yaml", TEMPLATE);
    scratch.write("chart.tar", chart.layer());
    scratch.write("values.yaml", "greeting: hello");
    let objects = scratch
        .drover("bundle render chart.tar -n tools --values values.yaml --release hi -o json")
        .exited(0)
        .json();
    let map = only(objects["items"].as_array().unwrap(), "ConfigMap");
    assert_eq!([&map["metadata"]["name"], &map["data"]["greeting"]], ["hi", "hello in tools"]);

    scratch.write("values.yaml", "annotations: {helm.sh/hook: pre-delete}");
    let refusal = scratch.drover("bundle render chart.tar -n tools --values values.yaml").refusal();
    assert_has(&refusal, "has hooks, which are not run; turn them off in its values: ConfigMap greeter");

    let dependency = json!([{"name": "absent", "version": "1.0.0", "repository": "http://127.0.0.1:1"}]);
    scratch.write("chart/Chart.yaml", format!("{CHART}dependencies: {dependency}\n"));
    assert_has(
        &scratch.drover("bundle render chart -n tools").refusal(),
        "missing in charts/ directory: absent",
    );
}

#[test]
fn a_catalogs_image_leads_to_a_bundles() {
    let (scratch, registry) = (Scratch::new(), MockRegistry::start());
    let (fetcher, access) = (Fetcher::new(scratch.path("cache")), confined(Login::default()));
    let bundle = registry.push("widgets:1", &Bundle::new("widgets", "1.0.0").image());
    let pinned =
        registry.push("catalog:latest", &catalog("widgets", &[("1.0.0", &bundle)]).file("else", "{"));
    assert_eq!(fetcher.resolve_image(&registry.reference("catalog"), &access).unwrap(), pinned);

    let index = fetcher.catalog(&pinned, &access).unwrap();
    let query = Query { package: "widgets", ..Query::default() };
    let chosen = resolve(&query, &[Offer { name: "own", priority: 0, catalog: &index }]).unwrap();
    let fetched = fetcher.fetch(&Source::Image(chosen.image), &access).unwrap();
    assert_eq!((&fetched.resolved, fetched.files.len()), (&bundle, 3));
    assert_has(&fetcher.catalog(&bundle, &access).unwrap_err().to_string(), "is not a file-based catalog");
}

#[test]
fn git_gives_one_directory_of_one_commit_to_whoever_has_the_login() {
    let (scratch, repository) = (Scratch::new(), Repository::new(Some(("reader", "open-sesame"))));
    repository.write("deploy/manifests/a.yaml", "first");
    let first = repository.commit();
    repository.write("deploy/manifests/a.yaml", "second");
    let second = repository.commit();
    let fetcher = Fetcher::new(scratch.path("cache"));
    let fetch = |repository: String, revision: &str, password: &str| {
        let source = Source::Git { repository, revision: revision.into(), directory: "./deploy".into() };
        let login = Login { username: "reader".into(), password: password.into(), ..Login::default() };
        let fetched = fetcher.fetch(&source, &confined(login)).map_err(|error| error.to_string())?;
        Ok::<_, String>((
            fetched.resolved,
            String::from_utf8(fetched.files["manifests/a.yaml"].clone()).unwrap(),
        ))
    };
    assert_eq!(fetch(repository.url(), "main", "open-sesame"), Ok((second, "second".into())));
    assert_eq!(fetch(repository.url(), &first, "open-sesame"), Ok((first.clone(), "first".into())));
    assert!(!fetch(repository.url(), &first, "wrong-word").unwrap_err().contains("wrong-word"));
    assert_has(&fetch(repository.path("").display().to_string(), "main", "").unwrap_err(), "must be a URL");
}

#[test]
fn an_archive_over_http_is_named_by_its_files_as_config_maps_are() {
    let archive = Image::default().file("manifests/a.yaml", "text").layer();
    let server = Served::with(move |stream| match Request::read(&stream)?.target.as_str() {
        "/moved" => respond(&stream, "302 Found", "Location: /bundle.tar\r\n", b""),
        "/bundle.tar" => respond(&stream, "200 OK", "", &archive),
        "/cut.tar" => respond(&stream, "200 OK", "", &archive[..514]),
        _ => respond(&stream, "404 Not Found", "", b""),
    });
    let (scratch, access) = (Scratch::new(), confined(Login::default()));
    let fetch =
        |source| Fetcher::new(scratch.path("cache")).fetch(&source, &access).map(|fetched| fetched.resolved);
    let download = |name| fetch(Source::Http { url: server.url(name) });
    let given = |name: &str| fetch(Source::Files([(name.to_owned(), b"text".to_vec())].into()));
    assert_eq!(download("moved").unwrap(), given("./manifests/a.yaml").unwrap());
    assert_ne!(download("moved").unwrap(), given("manifests/b.yaml").unwrap());
    assert_has(&given("../a.yaml").unwrap_err().to_string(), "could leave the bundle");
    assert_has(&download("cut.tar").unwrap_err().to_string(), "not a whole tar archive");
    let missing = download("absent?token=private").unwrap_err();
    assert!(
        missing.is_transient() && missing.to_string().ends_with("/absent: the server answers 404 Not Found")
    );
}
