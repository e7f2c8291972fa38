//! The functions that policies have beside sprig's.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_manifest::emit::{self, Layout};
use drover_plan::{items, labels};
use drover_template::limits::LONGEST_TEXT;
use drover_template::{Map, Options, Value as Go, go_json};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::fields::MARGIN;
use super::{Answers, Query, Side, Stop, from_yaml};

const ROLE: &str = "node-role.kubernetes.io/";

type Outcome<T = Go> = Result<T, String>;

/// A function's names with spaces between, and what it does.
type Entry = (&'static str, fn(&mut Session, &[Go]) -> Outcome);

const FUNCTIONS: &[Entry] = &[
    ("fromConfigMap", |session, arguments| session.entry("ConfigMap", arguments)),
    ("fromSecret", |session, arguments| session.entry("Secret", arguments)),
    ("copyConfigMapData", |session, arguments| {
        Ok(go_json(&session.data("ConfigMap", texts(arguments)?)?).into())
    }),
    ("copySecretData", |session, arguments| Ok(go_json(&session.data("Secret", texts(arguments)?)?).into())),
    ("lookup", lookup),
    ("getNodesWithExactRoles", |session, roles| Ok((&json!({"items": session.nodes(roles)?})).into())),
    ("hasNodesWithExactRoles", |session, roles| Ok((!session.nodes(roles)?.is_empty()).into())),
    ("protect", |session, arguments| {
        session.is_sensitive = true;
        texts(arguments).map(|[text]| text.into())
    }),
    ("base64enc", |_, arguments| texts(arguments).map(|[text]| BASE64_STANDARD.encode(text).into())),
    ("base64dec", |_, arguments| {
        let [text] = texts(arguments)?;
        let bytes =
            BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| "this is not base64")?;
        Ok(String::from_utf8_lossy(&bytes).as_ref().into())
    }),
    ("toInt", |_, arguments| to_int(only(arguments)?).map(Go::Int)),
    ("toBool", |_, arguments| match only(arguments)? {
        Go::Bool(truth) => Ok(Go::Bool(*truth)),
        _ => texts(arguments).map(|[text]| ["1", "t", "T", "true", "True", "TRUE"].contains(&text).into()),
    }),
    ("toLiteral", |_, arguments| match texts(arguments)? {
        [text] if text.contains('\n') => Err("the text has a line break".to_owned()),
        [text] => Ok(text.into()),
    }),
    ("indent", indent),
    (MARGIN, |session, arguments| {
        session.margin = to_int(only(arguments)?)?;
        Ok("".into())
    }),
    ("toJSON mustToJSON", |_, arguments| Ok(go_json(&only(arguments)?.to_json()).into())),
    ("toRawJSON mustToRawJSON", |_, arguments| Ok(only(arguments)?.to_json().to_string().into())),
    ("fromJSON", |_, arguments| Ok(from_json(texts(arguments)?).unwrap_or_default())),
    ("mustFromJSON", |_, arguments| from_json(texts(arguments)?)),
    ("toYAML", |_, arguments| {
        Ok(emit::to_string(&only(arguments)?.to_json(), Layout::Kubernetes).trim_end().into())
    }),
    ("fromYaml fromYAML", |_, arguments| texts(arguments).and_then(|[text]| Ok((&from_yaml(text)?).into()))),
];

/// The state of one run.
pub(super) struct Session {
    answers: Arc<Answers>,
    margin: i64,
    pub is_sensitive: bool,
    pub stop: Option<Stop>,
}

pub(super) fn options(side: &Side, session: &Arc<Mutex<Session>>) -> Options {
    let (left, right) = side.delimiters();
    let mut options = Options::sprig().delimiters(left, right);
    for (names, function) in FUNCTIONS {
        for name in names.split(' ') {
            let session = session.clone();
            options = options.function(name, move |arguments| function(&mut session.lock(), arguments));
        }
    }
    let Side::Cluster { claims, .. } = side else { return options };
    for (name, is_required) in [("fromClusterClaim", true), ("lookupClusterClaim", false)] {
        let claims = claims.clone();
        options = options.function(name, move |arguments| {
            match texts(arguments).map(|[claim]| (claim, claims.get(claim)))? {
                (claim, None) if is_required => {
                    Err(format!("the ManagedCluster's status has no claim {claim}"))
                }
                (_, found) => Ok(found.map_or("", String::as_str).into()),
            }
        });
    }
    let session = session.clone();
    options.function("skipObject", move |arguments| match arguments {
        [] | [Go::Bool(true)] => Err(session.lock().halt(Stop::Skipped)),
        [Go::Bool(false)] => Ok("".into()),
        _ => Err("it takes one boolean, or nothing".to_owned()),
    })
}

impl Session {
    pub fn new(answers: Arc<Answers>, is_sensitive: bool) -> Self {
        Self { answers, margin: 0, is_sensitive, stop: None }
    }

    /// Gives an error that ends the run. A template cannot catch it, and nobody reads it.
    fn halt(&mut self, stop: Stop) -> String {
        self.stop = Some(stop);
        String::new()
    }

    fn ask(
        &mut self,
        [api_version, kind, namespace, name]: [&str; 4],
        selector: String,
    ) -> Outcome<Option<Value>> {
        let [api_version, kind, namespace, name] = [api_version, kind, namespace, name].map(str::to_owned);
        let query = Query { api_version, kind, namespace, name, selector };
        let Some(answer) = self.answers.get(&query).cloned() else {
            return Err(self.halt(Stop::Needs(query)));
        };
        self.is_sensitive |= query.kind == "Secret" && matches!(answer, Ok(Some(_)));
        answer
    }

    fn data(&mut self, kind: &str, [namespace, name]: [&str; 2]) -> Outcome<Value> {
        if name.is_empty() {
            return Err(format!("the {kind}'s name is empty"));
        }
        let found = self.ask(["v1", kind, namespace, name], String::new())?;
        Ok(found.ok_or_else(|| format!("there is no {kind} {name}"))?["data"].take())
    }

    /// A key that the object lacks is empty.
    fn entry(&mut self, kind: &str, arguments: &[Go]) -> Outcome {
        let [namespace, name, key] = texts(arguments)?;
        Ok(drover_plan::text(&self.data(kind, [namespace, name])?[key]).into())
    }

    /// The nodes that have these roles and no other, though any may be a worker too.
    fn nodes(&mut self, roles: &[Go]) -> Outcome<Vec<Value>> {
        let roles: Vec<_> = all_texts(roles)?.into_iter().filter(|role| !role.trim().is_empty()).collect();
        if roles.is_empty() {
            return Err("it needs a role".to_owned());
        }
        let selector = Vec::from_iter(roles.iter().map(|role| format!("{ROLE}{role}"))).join(",");
        let found = self.ask(["v1", "Node", "", ""], selector)?.unwrap_or_default();
        let has_no_other = |node: &&Value| {
            let labels = labels(&node["metadata"]["labels"]);
            labels
                .keys()
                .filter_map(|key| key.strip_prefix(ROLE))
                .all(|role| role == "worker" || roles.contains(&role))
        };
        Ok(items(&found["items"]).iter().filter(has_no_other).cloned().collect())
    }
}

fn lookup(session: &mut Session, arguments: &[Go]) -> Outcome {
    let (place, selectors) = arguments.split_at(arguments.len().min(4));
    let mut found = session.ask(texts(place)?, all_texts(selectors)?.join(","))?;
    // Upstream's import annotates every ManagedCluster, so templates index the annotations without a check.
    let cluster = found.as_mut().filter(|object| object["kind"] == "ManagedCluster");
    if let Some(metadata) = cluster.and_then(|cluster| cluster["metadata"].as_object_mut()) {
        metadata.entry("annotations").or_insert_with(|| json!({}));
    }
    Ok(found.as_ref().map_or(Go::Map(Map::nil()), Go::from))
}

/// Unlike sprig's, it leaves the first line where the call is.
fn indent(session: &mut Session, arguments: &[Go]) -> Outcome {
    let [Go::Int(spaces), Go::String(text)] = arguments else {
        return Err("it takes a number and text".to_owned());
    };
    let spaces = usize::try_from(spaces.saturating_add(session.margin)).unwrap_or(0);
    if spaces.saturating_mul(text.lines().count().max(1)) > LONGEST_TEXT {
        return Err("the result is too large".to_owned());
    }
    Ok(text.replace('\n', &format!("\n{}", " ".repeat(spaces))).trim().into())
}

/// As upstream, text that is no number is 0.
fn to_int(value: &Go) -> Outcome<i64> {
    Ok(match value {
        Go::Int(number) => *number,
        Go::Float(number) => *number as i64,
        Go::Bool(truth) => (*truth).into(),
        Go::String(text) => text.strip_suffix(".0").unwrap_or(text).parse().unwrap_or(0),
        Go::Nil => 0,
        _ => return Err("it takes text or a number".to_owned()),
    })
}

fn from_json([text]: [&str; 1]) -> Outcome {
    serde_json::from_str::<Value>(text).map(|json| (&json).into()).map_err(|_| "this is not JSON".to_owned())
}

fn only(arguments: &[Go]) -> Outcome<&Go> {
    match arguments {
        [only] => Ok(only),
        _ => Err(format!("it takes 1 argument, but has {}", arguments.len())),
    }
}

fn all_texts(arguments: &[Go]) -> Outcome<Vec<&str>> {
    let texts = arguments.iter().enumerate();
    texts.map(|(at, each)| each.as_str().ok_or_else(|| format!("argument {} must be text", at + 1))).collect()
}

fn texts<const COUNT: usize>(arguments: &[Go]) -> Outcome<[&str; COUNT]> {
    let wrong =
        |_| format!("it takes {}, but has {}", drover_manifest::counted(COUNT, "argument"), arguments.len());
    all_texts(arguments)?.try_into().map_err(wrong)
}
