//! Go's syntax and built-in functions. The expected texts are what Go prints.
#![cfg(test)]

use drover_template::{List, Map, Options, Struct, Template, Value};
use serde_json::json;

fn data() -> Value {
    let json =
        json!({"name": "edge", "zero": 0, "null": null, "ports": [80, 443], "labels": {"b": 2, "a": null}});
    Value::from(&json)
}

fn check(data: &Value, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(Template::parse(text).and_then(|it| it.render(data)).as_deref(), Ok(*expected), "{text}");
    }
}

#[test]
fn markers_trim_space_and_comments_vanish() {
    check(
        &data(),
        &[("a \n{{- 1 -}}\r\n b", "a1b"), ("a {{-3}} b", "a -3 b"), ("a {{- /* }} */ -}} b", "ab")],
    );
}

#[test]
fn literals_have_gos_spellings() {
    check(
        &data(),
        &[
            (
                "{{0x1F}} {{017}} {{1_000}} {{'a'}} {{.5}} {{1e6}} {{100000.0}}",
                "31 15 1000 97 0.5 1e+06 100000",
            ),
            (r#"{{"\x41\101\u00e9\""}} {{`\n}}`}}"#, r#"AAé" \n}}"#),
        ],
    );
}

#[test]
fn the_first_true_branch_is_taken() {
    check(
        &data(),
        &[
            ("{{if .zero}}a{{else if .name}}b{{else}}c{{end}}", "b"),
            ("{{with .zero}}a{{else with .name}}{{.}}{{end}}", "edge"),
            ("{{with $z := .zero}}a{{else}}{{$z}}{{.name}}{{end}}", "0edge"),
            (r#"{{and 0 (fail "no")}} {{or .null .name (fail "no")}}"#, "0 edge"),
        ],
    );
}

#[test]
fn range_goes_through_lists_maps_and_numbers() {
    check(
        &data(),
        &[
            ("{{range $i, $p := .ports}}{{$i}}:{{$p}} {{end}}", "0:80 1:443 "),
            ("{{range $k, $v := .labels}}{{$k}}{{end}}", "ab"),
            ("{{range 9}}{{if eq . 1}}{{continue}}{{else if eq . 4}}{{break}}{{end}}{{.}}{{end}}", "023"),
            ("{{range .missing}}a{{else}}none{{end}}", "none"),
            ("{{$p := 0}}{{range $p = .ports}}{{end}}{{$p}}", "443"),
        ],
    );
}

#[test]
fn variables_and_templates_have_their_own_scopes() {
    check(
        &data(),
        &[
            ("{{$x := 1}}{{if true}}{{$x = 2}}{{$x := 3}}{{$x}}{{end}}{{$x}}", "32"),
            (r#"{{template "t" .name}}{{define "t"}}<{{$}}>{{end}}"#, "<edge>"),
            (r#"{{block "t" 1}}<{{.}}>{{end}}{{template "t"}}"#, "<1><<no value>>"),
        ],
    );
}

#[test]
fn values_print_and_compare_as_in_go() {
    check(
        &data(),
        &[
            (
                "{{.labels}} {{.ports}} {{.null}} {{.missing.deeper}}",
                "map[a:<nil> b:2] [80 443] <no value> <no value>",
            ),
            (
                r#"{{print 1 2 "a" 3 nil}} {{index .ports 1}} {{slice .name 1 3}} {{len .labels}}"#,
                "1 2a3 <nil> 443 dg 2",
            ),
            (r#"{{eq 2 1 2}} {{eq .missing "a"}} {{lt "a" "b"}} {{ge 1 2}}"#, "true false true false"),
            (r#"{{html "<'"}} {{js "'<"}} {{urlquery "a b/é"}}"#, r"&lt;&#39; \'\u003C a+b%2F%C3%A9"),
        ],
    );
}

#[test]
fn printf_has_gos_verbs_and_shows_its_mistakes() {
    check(
        &data(),
        &[
            (
                r#"{{printf "%03d|%-4s|%#x|%q|%+.2f|%e" 7 "a" 255 "é\n" 1.005 1500.0}}"#,
                r#"007|a   |0xff|"é\n"|+1.00|1.500000e+03"#,
            ),
            (r#"{{printf "%[2]s %[1]T" 1 "a"}} {{printf "%*d %02x" 3 1 .ports}}"#, "a int   1 [50 1bb]"),
            (r#"{{printf "%d %s" "a"}} {{printf "" 1}}"#, "%!d(string=a) %!s(MISSING) %!(EXTRA int=1)"),
        ],
    );
}

#[test]
fn a_struct_has_go_names_in_templates_and_json_names_in_output() {
    let network = Struct::default()
        .field("CIDR", "cidr", "10.0.0.0/8")
        .field("Prefix", "prefix,omitempty", 0)
        .field("Active", "active,omitempty", Value::Pointer(Some(Value::Bool(false).into())))
        .field("Hosts", "hosts", Value::List(List::nil()))
        .field("Tags", "tags,omitempty", Value::Map(Map::nil().with_zero("".into())));
    check(
        &network.into(),
        &[
            (
                r#"{{.CIDR}} {{.Prefix}} {{if .Active}}{{.Active}}{{end}} <{{index .Tags "a"}}>"#,
                "10.0.0.0/8 0 false <>",
            ),
            ("{{toJson .}}", r#"{"cidr":"10.0.0.0/8","active":false,"hosts":null}"#),
            ("{{toYaml .}}", "active: false\ncidr: 10.0.0.0/8\nhosts: null"),
        ],
    );
}

#[test]
fn a_caller_chooses_delimiters_and_functions_and_shares_the_result_between_threads() {
    let suffix = String::from(".test");
    let options = Options::go()
        .delimiters("{{hub", "hub}}")
        .function("qualify", move |values| Ok(format!("{}{suffix}", values[0]).into()));
    let template = Template::parse_with("{{ .kept }} {{hub- .name | qualify hub}}", &options).unwrap();
    let output = std::thread::scope(|scope| scope.spawn(|| template.render(&data())).join().unwrap());
    assert_eq!(output.unwrap(), "{{ .kept }}edge.test");
    let error = Template::parse_with("{{hub upper 1 hub}}", &options).unwrap_err();
    assert_eq!(error.message, "there is no function `upper`");
}
