//! Bad and runaway templates end in an error with a place.
#![cfg(test)]

use drover_template::{Error, Struct, Template, Value};
use proptest::prelude::*;

fn run(text: &str) -> Result<String, Error> {
    let data = Struct::default()
        .field("NetConfig", "config", "hunter2")
        .field("Proxy", "proxy", Value::Pointer(None))
        .field("HostName", "hostName", "a");
    Template::parse(text)?.render(&data.into())
}

fn check(cases: &[(&str, &str, &str)]) {
    for (text, place, words) in cases {
        let error = run(text).unwrap_err();
        let said = format!("{error}; {}", error.help.as_deref().unwrap_or_default());
        assert_eq!(&text[error.range], *place, "{text}: {said}");
        assert!(said.contains(words) && !said.contains("hunter2"), "{text}: {said}");
    }
}

#[test]
fn a_syntax_error_points_at_its_cause() {
    check(&[
        ("é {{ if 1 }}a", "if", "has no `end`"),
        ("a{{ end }}b", "end", "belongs to no"),
        ("{{ .HostName ", "{{", "has no `}}`"),
        ("{{ qoute 1 }}", "qoute", "did you mean `quote`?"),
        ("{{ if 1 }}{{ $a := 1 }}{{ end }}{{ $a }}", "$a", "no variable"),
        ("{{ .a-b }}", "-", "`index`"),
        ("{{ print 'ab' }}", "'ab'", "double quotes"),
        ("{{ break }}", "break", "not inside a `range`"),
    ]);
}

#[test]
fn a_run_time_error_points_at_its_cause_and_quotes_no_data() {
    check(&[
        ("{{ $.HostNme }}", ".HostNme", "did you mean `HostName`?"),
        ("{{ .Config }}", ".Config", "did you mean `NetConfig`?"),
        ("{{ .Proxy.URL }}", ".URL", "not set"),
        ("{{ indent .NetConfig 2 }}", "indent", "argument 1 must be a whole number"),
        ("{{ eq .NetConfig 1 }}", "eq", "text cannot be compared with a whole number"),
        ("{{ upper }}", "upper", "takes 1 argument, but has 0"),
        ("{{ div 1 0 }}", "div", "zero"),
        (r#"{{ template "t" }}"#, r#""t""#, "no template `t`"),
    ]);
    assert_eq!(
        run("a\n\n{{ .B }}").unwrap_err().in_file("t.tmpl", "a\n\n{{ .B }}").location().unwrap(),
        "t.tmpl:3:4"
    );
}

#[test]
fn what_is_not_reproducible_is_refused_only_if_it_runs() {
    check(&[
        (r#"{{ env "HOME" }}"#, "env", "`env` is not available"),
        ("{{ now }}", "now", "same on every run"),
        ("{{ uuidv4 }}", "uuidv4", "random"),
    ]);
    assert_eq!(run("{{ if false }}{{ now }}{{ end }}ok").unwrap(), "ok");
}

#[test]
fn a_runaway_template_is_stopped() {
    let calls = format!(
        r#"{{{{define "t"}}}}{{{{{}1{}}}}}{{{{template "t"}}}}{{{{end}}}}"#,
        "print (".repeat(95),
        ")".repeat(95)
    );
    let cases = [
        (calls + r#"{{template "t"}}"#, "deep"),
        (r#"{{define "t"}}{{range 1}}{{template "t"}}{{end}}{{end}}{{template "t"}}"#.into(), "deep"),
        (format!("{{{{{}", "(".repeat(100_000)) + "}}", "nested"),
        ("{{if 1}}".repeat(100_000), "nested"),
        (r#"{{$a := repeat 9000000 "a"}}{{$a}}{{$a}}"#.into(), "16 MiB"),
        (r#"{{repeat 9000000000000 "a"}}"#.into(), "16 MiB"),
        ("{{until 9000000000000}}".into(), "16 MiB"),
        ("{{$a := 1}}{{range 99}}{{$a = list $a $a}}{{end}}".into(), "16 MiB"),
        ("{{$a := 1}}{{range 999}}{{$a = list $a}}{{end}}".into(), "nested"),
        (r#"{{$a := dict}}{{set $a "a" (list $a)}}"#.into(), "inside itself"),
        (
            r#"{{$a := dict}}{{$b := $a}}{{range 50000}}{{$b = (set $b "a" dict).a}}{{end}}{{$a}}"#.into(),
            "nested",
        ),
        (r#"{{$a := repeat 9000000 "a"}}{{range 999}}{{$_ := hasPrefix "b" $a}}{{end}}"#.into(), "steps"),
    ];
    for (text, words) in cases {
        let error = run(&text).unwrap_err();
        assert!(error.message.contains(words), "{text:.80}: {error}");
    }
}

/// Each of these once searched the rest of its text for every character in it.
#[test]
fn functions_go_through_a_long_text_once() {
    for (action, expected) in [
        (r#"trimAll (print (repeat 1000000 "b") "a") (repeat 1000000 "a") | len"#, "0"),
        (r#"printf (repeat 200000 "%[d") | len"#, "2600000"),
        (r#"regexMatch (print "[" (repeat 20000 "[:") "[:digit:]]") "7""#, "true"),
    ] {
        assert_eq!(run(&format!("{{{{ {action} }}}}")).unwrap(), expected, "{action}");
    }
}

proptest! {
    #[test]
    fn any_text_gives_output_or_an_error_inside_it(
        text in r#"(\{\{|\}\}| |-|if|else|end|range|printf|slice|wrap|\$|\.|:=|\(|\)|\||"|'|`|\\|%|/\*|\*/|0x|1|é){0,24}"#,
    ) {
        for text in [format!("{{{{{text}}}}}"), text] {
            if let Err(error) = run(&text) {
                prop_assert!(text.get(error.range).is_some());
            }
        }
    }
}
