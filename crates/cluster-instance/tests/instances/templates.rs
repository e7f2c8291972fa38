use serde_json::json;

use crate::{Expanded, WAVE, expand, instance, read};

const HEAD: &str = "apiVersion: v1\nkind: Note\nmetadata:\n  name: {{ .SpecialVars.CurrentNode.HostName }}\n";

/// Expands with one template, which starts on line 23, in place of the built-in ones for nodes.
fn with_template(template: &str) -> Expanded {
    let site = instance(&["clusterNetwork: [{cidr: 10.0.0.0/14}]"], &[]);
    let head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ai-node-templates-v1, namespace: hub}";
    expand(&format!("{site}---\n{head}\ndata:\n  Note: |\n    {}\n", template.replace('\n', "\n    ")))
}

#[test]
fn a_config_map_wins_over_the_built_in_set_and_sees_gos_names() {
    let site = with_template(&format!(
        "{HEAD}first: {{{{ (index .Spec.ClusterNetwork 0).CIDR }}}}\nall: {{{{ .Spec.ClusterNetwork | toYaml | nindent 2 }}}}"
    ));
    assert_eq!(
        site.kinds(),
        "Note AgentClusterInstall ClusterDeployment KlusterletAddonConfig ManagedCluster"
    );
    let note = site.get("Note");
    assert_eq!(
        json!([note["metadata"]["name"], note["first"], note["all"]]),
        json!(["one", "10.0.0.0/14", [{"cidr": "10.0.0.0/14"}]])
    );
}

#[test]
fn a_template_that_prints_nothing_generates_nothing() {
    let site = with_template("{{ if .Spec.Proxy }}a{{ end }}");
    site.says(&[]);
    assert_eq!(site.objects.len(), 4);
}

#[test]
fn an_error_has_its_place_in_the_file_and_its_line_in_the_template() {
    let site = with_template(&format!("{HEAD}a: {{{{ .Spec.baseDomain }}}}"));
    site.says(&[
        "site.yaml:27:16: ConfigMap ai-node-templates-v1: line 5 of template `Note`, for node one of cluster \
                 edge: there is no field `baseDomain` (did you mean `BaseDomain`?)",
    ]);
    assert_eq!(site.kinds(), "");
    with_template("a\n{{ if 1 }}").says(&["site.yaml:24:8: ConfigMap ai-node-templates-v1: line 2"]);
    with_template("{{ .SpecialVars.ReleaseImage }}").says(&["put the ClusterImageSet"]);
}

#[test]
fn output_that_is_not_one_object_is_reported() {
    with_template("a: 1\nb: c: d").says(&["has a fault on its line 2"]);
    with_template("kind: Note").says(&["no text for `apiVersion`", "no text for `metadata.name`"]);
    with_template(&format!("{HEAD}---\na: 1")).says(&["only the first is used"]);
    with_template(&format!("{HEAD}  labels: [a]")).says(&["not a mapping"]);
    with_template(&format!("{HEAD}  annotations: {{{WAVE}: soon}}")).says(&["not a whole number"]);
}

#[test]
fn an_object_that_is_generated_twice_appears_once() {
    let site = with_template(
        "apiVersion: hive.openshift.io/v1\nkind: ClusterDeployment\nmetadata: {name: edge, namespace: edge}",
    );
    site.says(&["ClusterDeployment edge is generated twice"]);
    assert_eq!(site.objects.len(), 4);
}

#[test]
fn a_missing_config_map_is_an_error_with_the_fix() {
    let yaml = instance(&[], &[]).replace("node-templates", "node-template");
    expand(&yaml)
        .says(&["add that ConfigMap of templates to the input, or use the built-in `ai-node-templates-v1`"]);
    let references = drover_cluster_instance::template_refs(&read(&yaml)[0]);
    assert_eq!(
        json!(references),
        json!([["hub", "ai-cluster-templates-v1"], ["hub", "ai-node-template-v1"]])
    );
}
