//! Sprig's functions on paths and URLs. They work on the text alone.

use super::go::percent_encoded;
use super::{Arguments, Entry, Outcome};
use crate::Value;

pub(super) const FUNCTIONS: &[Entry] = &[
    ("clean osClean", 1..=1, |args| Ok(clean(args.text(0)?).into())),
    ("isAbs osIsAbs", 1..=1, |args| Ok(args.text(0)?.starts_with('/').into())),
    ("dir osDir", 1..=1, |args| Ok(clean(args.text(0)?.trim_end_matches(|mark| mark != '/')).into())),
    ("base osBase", 1..=1, |args| {
        let path = args.text(0)?;
        let nameless = if path.is_empty() { "." } else { "/" };
        Ok(path.rsplit('/').find(|name| !name.is_empty()).unwrap_or(nameless).into())
    }),
    ("ext osExt", 1..=1, |args| {
        let name = args.text(0)?.rsplit('/').next().unwrap_or_default();
        Ok(name.rfind('.').map_or("", |dot| &name[dot..]).into())
    }),
    ("urlParse", 1..=1, parse_url),
    ("urlJoin", 1..=1, join_url),
];

fn clean(path: &str) -> String {
    let (is_absolute, mut names) = (path.starts_with('/'), Vec::new());
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." if is_absolute || names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
            _ => names.push(name),
        }
    }
    match names.join("/") {
        joined if is_absolute => format!("/{joined}"),
        joined if joined.is_empty() => ".".into(),
        joined => joined,
    }
}

fn percent_decoded(text: &str) -> Outcome<String> {
    let fault = || "the URL has a bad `%` escape".to_owned();
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2).ok_or_else(fault)?;
        bytes.extend(hex::decode(code).map_err(|_| fault())?.into_iter().chain(rest.bytes()));
    }
    String::from_utf8(bytes).map_err(|_| fault())
}

fn parse_url(args: Arguments) -> Outcome {
    let url = args.text(0)?;
    let (url, fragment) = url.split_once('#').unwrap_or((url, ""));
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (scheme, rest) = url.split_once(':').filter(|(scheme, _)| !scheme.contains('/')).unwrap_or(("", url));
    let (opaque, authority, path) = match rest.strip_prefix("//") {
        Some(rest) => {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            ("", authority, path)
        }
        None if !scheme.is_empty() && !rest.starts_with('/') => (rest, "", ""),
        None => ("", "", rest),
    };
    let (userinfo, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let hostname =
        host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(host, |(name, _)| name);
    let parts = [
        ("scheme", &*scheme.to_ascii_lowercase()),
        ("userinfo", userinfo),
        ("host", host),
        ("hostname", hostname.trim_matches(['[', ']'])),
        ("path", &percent_decoded(path)?),
        ("opaque", opaque),
        ("query", query),
        ("fragment", &percent_decoded(fragment)?),
    ];
    Ok(Value::map(parts.map(|(name, part)| (name, part.into()))))
}

fn join_url(args: Arguments) -> Outcome {
    let parts = args.map(0)?;
    let part = |name| parts.get(name).as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
    let marked = |before: &str, part: String, after: &str| {
        if part.is_empty() { part } else { format!("{before}{part}{after}") }
    };
    let encoded =
        |name, allowed| part(name).chars().map(|letter| percent_encoded(letter, allowed)).collect::<String>();
    let (scheme, path) = (marked("", part("scheme"), ":"), encoded("path", "$&+,/:;=@"));
    let authority = marked("", part("userinfo"), "@") + &part("host");
    let middle = match part("opaque") {
        opaque if !opaque.is_empty() => opaque,
        _ if authority.is_empty() => marked(if scheme.is_empty() { "" } else { "//" }, path, ""),
        _ => format!("//{authority}{}", if path.starts_with('/') { path } else { marked("/", path, "") }),
    };
    let fragment = marked("#", encoded("fragment", "$&+,/:;=@?!()*"), "");
    Ok([scheme, middle, marked("?", part("query"), ""), fragment].concat().into())
}
