//! Repositories to fetch from, and a cache to fetch into.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use drover_api::application::Source;
use drover_render::Options;
use drover_repository::{Access, Output, Place, Repositories, Request};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct World {
    scratch: TempDir,
    pub repositories: Repositories,
}

#[derive(Debug)]
pub struct Object {
    pub value: Value,
    /// `file`, or `file:line`.
    pub place: String,
}

impl World {
    pub fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let repositories = Repositories::new(scratch.path().join("the: cache"), Options::default());
        Self { scratch, repositories }
    }

    pub fn path(&self) -> &Path {
        self.scratch.path()
    }

    /// A repository with one commit, of these files.
    pub fn origin(&self, name: &str, files: &[(&str, &str)]) -> Origin {
        let origin = Origin(self.path().join(name));
        fs::create_dir_all(&origin.0).unwrap();
        origin.git("init --initial-branch=main");
        origin.commit(files);
        origin
    }

    /// What the cache has of the only repository that is in it.
    pub fn cached(&self, path: &str) -> PathBuf {
        fs::read_dir(self.path().join("the: cache")).unwrap().next().unwrap().unwrap().path().join(path)
    }

    pub fn resolve(&self, source: &Value, access: &Access) -> Result<String, String> {
        self.repositories
            .resolve(&serde_json::from_value(source.clone()).unwrap(), access)
            .map_err(|error| error.to_string())
    }

    /// Also checks that nothing which is said names the cache.
    pub fn render_with(&self, sources: &[Value], access: &Access) -> Result<Output<Object>, String> {
        let revisions =
            sources.iter().map(|source| self.resolve(source, access)).collect::<Result<Vec<_>, _>>()?;
        let sources: Vec<Source> = serde_json::from_value(sources.into()).unwrap();
        let request = Request {
            sources: &sources,
            revisions: &revisions,
            access,
            application: "shop",
            namespace: "retail",
            kube_version: "v1.34.3-eks-1",
            api_versions: &["example.dev/v1".to_owned()],
        };
        let keep = |value, place: &Place<'_>| {
            let line = place.line.map(|line| format!(":{line}")).unwrap_or_default();
            Object { value, place: format!("{}{line}", place.file) }
        };
        let output = self.repositories.render(&request, &keep).map_err(|error| error.to_string());
        let said = format!("{output:?}");
        assert!(!said.contains("the: cache") && !said.contains("drover-source"), "{said}");
        output
    }

    pub fn render(&self, source: Value) -> Result<Output<Object>, String> {
        self.render_with(&[source], &Access::default())
    }

    pub fn names(&self, source: Value) -> String {
        names(&self.render(source).unwrap())
    }
}

pub struct Origin(pub PathBuf);

impl Origin {
    pub fn git(&self, words: &str) -> String {
        let mut git = Command::new("git");
        git.current_dir(&self.0).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        succeed(git.args(["-c", "user.name=test", "-c", "user.email=test@example"]).args(words.split(' ')))
    }

    /// Writes files and commits them. A text of `-> TARGET` makes a link.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (name, text) in files {
            write(&self.0.join(name), text);
            self.git(&format!("add -- {name}"));
        }
        self.git("commit --allow-empty --message=change");
        self.git("rev-parse HEAD")
    }

    /// A source in this repository, with some other fields.
    pub fn source(&self, mut fields: Value) -> Value {
        fields["repoURL"] = json!(self.0);
        fields
    }
}

pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    match text.strip_prefix("-> ") {
        Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
        None => fs::write(path, text).unwrap(),
    }
}

pub fn manifest(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

pub fn names(output: &Output<Object>) -> String {
    let names = output.objects.iter().map(|object| object.value["metadata"]["name"].as_str().unwrap());
    names.collect::<Vec<_>>().join(" ")
}

pub fn places(output: &Output<Object>) -> Vec<&str> {
    output.objects.iter().map(|object| &*object.place).collect()
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, String>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(words), "`{words}` is not in: {error}");
}

pub fn secret(fields: &[(&str, &str)]) -> Arc<Secret> {
    let data = fields.iter().map(|(key, value)| (key.to_string(), ByteString(value.as_bytes().into())));
    let mut secret = Secret { data: Some(data.collect()), ..Secret::default() };
    secret.metadata.name = Some("login".into());
    secret.metadata.labels = Some([("argocd.argoproj.io/secret-type".into(), "repository".into())].into());
    Arc::new(secret)
}

pub fn config_map(name: &str, key: &str, value: &str) -> Arc<ConfigMap> {
    Arc::new(serde_json::from_value(json!({"metadata": {"name": name}, "data": {key: value}})).unwrap())
}

pub fn login(url: &str, password: &str) -> Access {
    Access::new("", &[secret(&[("url", url), ("username", "me"), ("password", password)])], &[])
}
