//! Decides which of the objects that have left may be deleted, and which are held.

use std::collections::{BTreeMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_api::application::{HeldObject, Hold};
use drover_kubernetes::holds::{self, Leaving, Limits, Reason};

use crate::compare::{Row, State};
use crate::live::{Entry, Owned};
use crate::text::digest_of;

/// Held objects that a status names.
const MOST_NAMED: usize = 200;

/// Of a UID's digest. The chance that another object matches one of 30,000 is one in ten thousand million.
const TOKEN_BYTES: usize = 6;

/// What decides, besides the objects.
pub struct Terms<'a> {
    /// The option by which an object keeps itself: `Prune`, or `Delete` in a cascade.
    pub option: &'static str,
    pub options: &'a [String],
    pub limits: Limits,
    /// The Application's annotations.
    pub annotations: &'a BTreeMap<String, String>,
    /// What [`Pruning::approved`] was the last time.
    pub approved: &'a str,
    /// Differs for each hold, so that an approval does not cover the same objects if they return and leave again.
    pub occasion: &'a str,
}

#[derive(Debug, Default)]
pub struct Pruning {
    /// The rows that may be deleted now, in order.
    pub going: Vec<usize>,
    pub hold: Option<Hold>,
    /// The approved objects that are still there. The set that an approval names shrinks as they go, so this
    /// must be stored before the first is deleted.
    pub approved: String,
}

/// Only rows that are `selected` are deleted or held, though all count.
pub fn decide(rows: &[Row], terms: &Terms<'_>, selected: impl Fn(&Row) -> bool) -> Pruning {
    let option = |owned: &Owned| owned.marks.option(terms.options, terms.option).map(str::to_owned);
    let extras = rows.iter().enumerate().filter(|(_, row)| row.state == State::Extra);
    let extras = extras
        .filter_map(|(index, row)| Some((index, row.live.as_deref()?, row.live.as_ref()?.owned.as_deref()?)));
    let extras: Vec<_> = extras.filter(|(.., owned)| option(owned).as_deref() != Some("false")).collect();
    let leaving: Vec<_> = extras
        .iter()
        .map(|(index, _, owned)| Leaving {
            id: &rows[*index].id,
            source: owned.file.as_deref(),
            asks: option(owned).as_deref() == Some("confirm"),
        })
        .collect();
    let reasons = holds::decide(&leaving, rows.len() - leaving.len(), terms.limits);

    let earlier = BASE64_STANDARD.decode(terms.approved).unwrap_or_default();
    let earlier: HashSet<_> = earlier.chunks(TOKEN_BYTES).collect();
    let token = |live: &Entry| digest_of(&*live.uid)[..TOKEN_BYTES].to_vec();
    let (mut going, mut tokens, mut held) = (Vec::new(), Vec::new(), Vec::new());
    for ((index, live, _), reason) in extras
        .into_iter()
        .zip(reasons)
        .filter(|((index, live, _), _)| !live.is_terminating && selected(&rows[*index]))
    {
        match reason {
            _ if earlier.contains(&token(live)[..]) => tokens.extend(token(live)),
            Some(reason) => {
                held.push((reason, index, live));
                continue;
            }
            None => {}
        }
        going.push(index);
    }
    let digest = holds::digest(held.iter().map(|(.., live)| &*live.uid).chain([terms.occasion]));
    if holds::is_approved(terms.annotations, &digest) {
        for (_, index, live) in held.drain(..) {
            going.push(index);
            tokens.extend(token(live));
        }
    }
    going.sort_unstable();
    let held: Vec<_> = held.into_iter().map(|(reason, index, _)| (reason, &rows[index])).collect();
    Pruning {
        going,
        hold: (!held.is_empty()).then(|| shown(held, digest)),
        approved: BASE64_STANDARD.encode(tokens),
    }
}

fn shown(mut held: Vec<(Reason, &Row)>, digest: String) -> Hold {
    held.sort_by_key(|(reason, row)| (*reason, &row.id));
    let mut hold = Hold { digest, ..Hold::default() };
    for (reason, Row { id, .. }) in held {
        hold.total += 1;
        *hold.kinds.entry(id.kind.to_string()).or_default() += 1;
        if hold.objects.len() < MOST_NAMED {
            let [group, kind, namespace, name] =
                [&id.group, &id.kind, &id.namespace, &id.name].map(ToString::to_string);
            hold.objects.push(HeldObject { group, kind, namespace, name, reason: reason.to_string() });
        }
    }
    hold
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use drover_kubernetes::Id;

    use super::*;
    use crate::marks::Marks;

    fn extra(kind: &str, name: &str, uid: &str, options: &str) -> Row {
        let marks = Marks::of(|key| key.ends_with("sync-options").then_some(options), &mut Vec::new());
        let live = Entry {
            uid: uid.into(),
            owned: Some(Box::new(Owned { marks, ..Owned::default() })),
            ..Entry::default()
        };
        Row {
            id: Id::new("", kind, "", name),
            desired: None,
            live: Some(Arc::new(live)),
            state: State::Extra,
        }
    }

    fn decided(rows: &[Row], approval: &str, approved: &str) -> Pruning {
        let annotations = [(holds::APPROVAL.to_owned(), approval.to_owned())].into();
        decide(
            rows,
            &Terms {
                option: "Prune",
                options: &[],
                limits: Limits::default(),
                annotations: &annotations,
                approved,
                occasion: "1",
            },
            |_| true,
        )
    }

    #[test]
    fn the_rest_goes_while_part_is_held_and_what_keeps_itself_is_neither() {
        let rows = [
            extra("Namespace", "a", "1", ""),
            extra("Role", "b", "2", ""),
            extra("Role", "c", "3", "Prune=false"),
            extra("Role", "d", "4", "Prune=confirm"),
        ];
        let Pruning { going, hold, .. } = decided(&rows, "", "");
        let names: Vec<_> = hold.unwrap().objects.into_iter().map(|object| object.name).collect();
        assert_eq!((going, names), (vec![1], vec!["a".to_owned(), "d".to_owned()]));
    }

    #[test]
    fn an_approval_outlasts_its_first_deletion_and_covers_nothing_later() {
        let rows = [extra("Namespace", "a", "1", ""), extra("Namespace", "b", "2", "")];
        let digest = decided(&rows, "", "").hold.unwrap().digest;
        let released = decided(&rows, &digest, "");
        assert_eq!((&released.going, &released.hold), (&vec![0, 1], &None));

        let later = [rows[1].clone(), extra("Namespace", "a", "3", "")];
        let resumed = decided(&later, &digest, &released.approved);
        assert_eq!((resumed.going, resumed.hold.unwrap().total), (vec![0], 1));
        let grown = [rows[0].clone(), rows[1].clone(), extra("Namespace", "c", "4", "")];
        assert_eq!(decided(&grown, &digest, "").going, [0; 0]);
    }
}
