//! Sprig's functions. The expected texts are what sprig gives.
#![cfg(test)]

use drover_template::{Template, Value};

fn check(cases: &[(&str, &str)]) {
    for (action, expected) in cases {
        let output = Template::parse(&format!("{{{{ {action} }}}}")).and_then(|it| it.render(&Value::Nil));
        assert_eq!(output.as_deref(), Ok(*expected), "{action}");
    }
}

#[test]
fn text_functions_take_their_subject_last() {
    check(&[
        (r#""a\nb" | nindent 2"#, "\n  a\n  b"),
        (r#"quote "a\"" nil 1"#, r#""a\"" "1""#),
        (r#""$a$" | trimAll "$" | repeat 3 | replace "aa" "b" | upper"#, "BA"),
        (r#"cat (trunc -2 "hello") (substr 1 3 "hello") (abbrev 5 "hello world")"#, "lo el he..."),
        (r#"cat (split "." "a.b")._1 (splitList "" "ab" | join "-")"#, "b a-b"),
        (r#"wrap 5 "one two elephant go""#, "one\ntwo\nelephant\ngo"),
        (
            r#"cat (snakecase "HTTPServer2x") (camelcase "one_two") (title "a b-c")"#,
            "http_server_2x oneTwo A B-C",
        ),
        (r#"cat (base "a/b.c/") (dir "a/b") (ext "a.b.c") (clean "/../a//b/..")"#, "b.c a .c /a"),
        (r#"urlParse "https://u@h.test:8/a%20b?q#f" | urlJoin"#, "https://u@h.test:8/a%20b?q#f"),
    ]);
}

#[test]
fn lists_are_copied_and_maps_change_in_place() {
    check(&[
        ("$a := list 1 1 }}{{ append $a 2 | uniq | reverse }}{{ $a", "[2 1][1 1]"),
        (r#"$m := dict }}{{ range 20000 }}{{ $_ := set $m (print .) . }}{{ end }}{{ len $m"#, "20000"),
        ("chunk 2 (without (until 5) 1)", "[[0 2] [3 4]]"),
        (
            r#"$m := dict "a" (dict "b" 1) }}{{ $_ := set $m.a "c" 2 }}{{ $_ := unset $m.a "b" }}{{ $m"#,
            "map[a:map[c:2]]",
        ),
        (
            r#"$m := dict "a" 1 "b" 0 }}{{ $_ := merge $m (dict "a" 2 "b" 2 "c" 2) }}{{ $m"#,
            "map[a:1 b:2 c:2]",
        ),
        (r#"mergeOverwrite (dict "a" (dict "b" 1 "c" 1)) (dict "a" (dict "b" 0))"#, "map[a:map[b:0 c:1]]"),
        (r#"cat (dig "a" "b" "none" dict) (omit (dict "a" 1 "b" 2) "a" | keys)"#, "none [b]"),
    ]);
}

#[test]
fn numbers_are_made_of_anything() {
    check(&[
        (r#"cat (add "2" 1.9 true) (div 7 2) (max 1 "x") (round 1.255 1) (0 | default 5)"#, "4 3 1 1.3 5"),
        (r#"cat (seq 5 -2 0) (toDecimal "0644") (duration "3725")"#, "5 3 1 420 1h2m5s"),
    ]);
}

#[test]
fn encodings_have_gos_bytes() {
    check(&[
        (r#"cat (b64enc "hi") (b64dec "aGk=") (b32enc "hi") (b32dec "NBUQ====")"#, "aGk= hi NBUQ==== hi"),
        (
            r#"cat (sha256sum "a" | trunc 8) (sha1sum "a" | trunc 8) (adler32sum "a")"#,
            "ca978112 86f7e437 6422626",
        ),
        (r#"dict "a" (list "<" 1.0) | toJson"#, r#"{"a":["\u003c",1]}"#),
        (r#"dict "a" (list 1) "b" dict | toPrettyJson"#, "{\n  \"a\": [\n    1\n  ],\n  \"b\": {}\n}"),
        (r#"dict "b" (list "yes" "10.0.0.1") "a" nil | toYaml"#, "a: null\nb:\n- \"yes\"\n- 10.0.0.1"),
        (r#"fromJson "[10000000]""#, "[1e+07]"),
    ]);
}

#[test]
fn patterns_and_version_ranges_have_gos_meaning() {
    check(&[
        (r#"regexReplaceAll `(\w+)` "aé{b}" "<$1>""#, "<a>é{<b>}"),
        (r#"cat (regexMatch "{a}" "{a}") (regexSplit ",+" "a,,b," -1 | toJson)"#, r#"true ["a","b",""]"#),
        (r#"cat (semverCompare ">=4.9, <5.0" "4.17.1") (semverCompare "~4.16" "4.17.1")"#, "true false"),
        (r#"cat (semverCompare ">4.0" "4.1.0-rc.1") (semver "v4.17").Minor"#, "false 17"),
    ]);
}
