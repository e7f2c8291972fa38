//! The containers and images that objects name.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::json::{items, name, text, texts};

/// Where kinds other than Pod keep a pod's spec: most workloads, a CronJob and a PodTemplate.
const TEMPLATES: [&str; 3] =
    ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec", "/template/spec"];

/// Operators learn their operands' images from variables whose names start so.
const RELATED_IMAGE: &str = "RELATED_IMAGE_";

/// One container of a workload. What it does not set is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Container {
    /// The workload's kind.
    pub kind: String,
    /// The workload's namespace.
    pub namespace: String,
    /// The workload's name.
    pub workload: String,
    /// Its own name.
    pub name: String,
    /// Its image, as written.
    pub image: String,
    /// What replaces the image's entrypoint.
    pub command: Vec<String>,
    /// What replaces the image's arguments.
    pub args: Vec<String>,
    /// The variables whose values are written out.
    pub env: Vec<(String, String)>,
    /// What replaces the image's working directory.
    pub working_dir: String,
    /// Whether it runs before the others.
    pub is_init: bool,
}

/// Those of every Pod, workload and ClusterServiceVersion, in order.
pub fn containers(objects: &[Value]) -> Vec<Container> {
    let mut found = Vec::new();
    for object in objects {
        let (kind, namespace) = (text(&object["kind"]), text(&object["metadata"]["namespace"]));
        let mut add = |kind: &str, workload: &str, pod: &Value| {
            for (list, is_init) in [("initContainers", true), ("containers", false)] {
                let owned = |list: &Value| texts(list).into_iter().map(str::to_owned).collect();
                found.extend(items(&pod[list]).iter().map(|container| Container {
                    kind: kind.to_owned(),
                    namespace: namespace.to_owned(),
                    workload: workload.to_owned(),
                    name: text(&container["name"]).to_owned(),
                    image: text(&container["image"]).to_owned(),
                    command: owned(&container["command"]),
                    args: owned(&container["args"]),
                    env: items(&container["env"]).iter().filter_map(variable).collect(),
                    working_dir: text(&container["workingDir"]).to_owned(),
                    is_init,
                }));
            }
        };
        match kind {
            "Pod" => add(kind, name(object), &object["spec"]),
            "ClusterServiceVersion" => {
                for entry in items(&object["spec"]["install"]["spec"]["deployments"]) {
                    add("Deployment", text(&entry["name"]), &entry["spec"]["template"]["spec"]);
                }
            }
            _ => TEMPLATES
                .iter()
                .filter_map(|place| object.pointer(place))
                .for_each(|pod| add(kind, name(object), pod)),
        }
    }
    found
}

fn variable(entry: &Value) -> Option<(String, String)> {
    entry["valueFrom"].is_null().then(|| (text(&entry["name"]).to_owned(), text(&entry["value"]).to_owned()))
}

/// The images that operators say they will run, each once.
pub fn related_images(objects: &[Value]) -> Vec<String> {
    let variables = containers(objects).into_iter().flat_map(|container| container.env);
    let named = variables.filter(|(name, _)| name.starts_with(RELATED_IMAGE)).map(|(_, image)| image);
    let versions = objects.iter().filter(|object| object["kind"] == "ClusterServiceVersion");
    let listed = versions
        .flat_map(|csv| items(&csv["spec"]["relatedImages"]))
        .map(|each| text(&each["image"]).to_owned());
    Vec::from_iter(BTreeSet::from_iter(named.chain(listed).filter(|image| !image.is_empty())))
}
