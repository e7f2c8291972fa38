//! What is asked about.

use drover_manifest::{nearest, printable, some_of};
use serde_json::Value;

use crate::json::{name, namespace};
use crate::kinds::{self, Kind};
use crate::{Snapshot, Subject};

/// Namespaces that an error names.
const MOST_NAMED: usize = 5;

/// A question that has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The kind is not one that is followed.
    #[error("`{}` is not a kind that why follows; {hint}", printable(.word))]
    UnknownKind {
        /// What was typed.
        word: String,
        /// The nearest kind, or all of them.
        hint: String,
    },
    /// The words do not name one thing.
    #[error("`{}` names nothing; write KIND/NAME, KIND/NAMESPACE/NAME or KIND", printable(.0))]
    Malformed(String),
    /// There is no such object.
    #[error("there is no {0}")]
    Absent(String),
    /// Several namespaces have one of that name.
    #[error("there is a {0} in each of {1}; choose with -n")]
    Ambiguous(String, String),
    /// Its kind could not be read.
    #[error("cannot look for {0}: {1}")]
    Unknown(String, String),
    /// The cluster does not answer at all.
    #[error(transparent)]
    Unreachable(#[from] drover_kubernetes::Error),
}

/// One object, all of a kind, or everything.
#[derive(Clone, Default)]
pub struct Question {
    kind: Option<&'static Kind>,
    name: Option<String>,
    namespace: Option<String>,
}

impl Question {
    /// `words` is `KIND`, `KIND/NAME` or `KIND/NAMESPACE/NAME`.
    pub fn parse(words: Option<&str>, namespace: Option<&str>) -> Result<Self, Error> {
        let Some(words) = words else {
            return Ok(Self { namespace: namespace.map(str::to_owned), ..Self::default() });
        };
        let (word, namespace, name) = match Vec::from_iter(words.split('/'))[..] {
            ref parts if parts.contains(&"") => return Err(Error::Malformed(words.to_owned())),
            [word] => (word, namespace, None),
            [word, name] => (word, namespace, Some(name)),
            [word, own, name] if namespace.is_none_or(|flag| flag == own) => (word, Some(own), Some(name)),
            _ => return Err(Error::Malformed(words.to_owned())),
        };
        let kind = Kind::spelled(word).filter(|kind| kind.read.is_some()).ok_or_else(|| unknown(word))?;
        let namespace = namespace.filter(|_| kind.is_namespaced).map(str::to_owned);
        Ok(Self { kind: Some(kind), name: name.map(str::to_owned), namespace })
    }

    /// Whether it is about one object.
    pub fn is_named(&self) -> bool {
        self.name.is_some()
    }

    pub(crate) fn is_general(&self) -> bool {
        self.kind.is_none()
    }

    /// The objects that it is about.
    pub(crate) fn subjects(&self, snapshot: &Snapshot) -> Result<Vec<Subject>, Error> {
        let within = self.namespace.as_deref();
        let is_asked = |kind: &&Kind| match self.kind {
            Some(asked) => asked.name == kind.name,
            // A ReplicaSet only repeats its Deployment.
            None => {
                kind.read.is_some() && kind.name != "ReplicaSet" && (kind.is_namespaced || within.is_none())
            }
        };
        let all = kinds::ALL.iter().filter(is_asked).flat_map(|kind| snapshot.list(kind.name, within));
        let all: Vec<&Value> = all.collect();
        let Some((kind, wanted)) = self.kind.zip(self.name.as_deref()) else {
            return Ok(all.into_iter().map(Subject::of).collect());
        };
        let title = format!("{}/{}", kind.name.to_lowercase(), printable(wanted));
        match Vec::from_iter(all.iter().copied().filter(|object| name(object) == wanted))[..] {
            [object] => Ok(vec![Subject::of(object)]),
            [] if let Some(gap) = snapshot.gaps.first() => {
                let is_wide = kind.is_namespaced && within.is_none();
                Err(Error::Unknown(
                    title,
                    format!("{gap}{}", if is_wide { "; -n asks one namespace only" } else { "" }),
                ))
            }
            [] => {
                let place = within.map(|within| format!(" in {}", printable(within))).unwrap_or_default();
                let near = nearest(wanted, all.iter().map(|object| name(object)));
                let hint =
                    near.map(|near| format!("; did you mean {}?", printable(near))).unwrap_or_default();
                Err(Error::Absent(format!("{title}{place}{hint}")))
            }
            ref several => {
                let places = several.iter().map(|object| printable(namespace(object)));
                Err(Error::Ambiguous(title, some_of(places, MOST_NAMED)))
            }
        }
    }
}

fn unknown(word: &str) -> Error {
    let known = kinds::ALL.iter().filter(|kind| kind.read.is_some()).map(|kind| kind.name);
    let hint = match nearest(word, known.clone()) {
        Some(near) => format!("did you mean {}?", near.to_lowercase()),
        None => format!("write KIND/NAME, with one of {}", Vec::from_iter(known).join(", ")),
    };
    Error::UnknownKind { word: word.to_owned(), hint }
}
