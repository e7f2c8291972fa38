//! Copies the fields that a path picks from one object to another.
//!
//! The path is run on each object, since `select` may find an item at another place in each list.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::jq::{Filter, Step};

/// The fields that a path picks in one value, as a tree.
#[derive(Default)]
pub(super) struct Marks {
    is_whole: bool,
    below: BTreeMap<Step, Marks>,
}

static UNMARKED: Marks = Marks { is_whole: false, below: BTreeMap::new() };

impl Marks {
    pub(super) fn of(path: &Filter, value: &Value) -> Self {
        let mut root = Self::default();
        for (way, _) in path.run(value) {
            way.into_iter().fold(&mut root, |marks, step| marks.below.entry(step).or_default()).is_whole =
                true;
        }
        root
    }

    fn at(&self, step: &Step) -> &Self {
        self.below.get(step).unwrap_or(&UNMARKED)
    }

    /// The marked items of a list, either those marked whole or the others.
    fn items(&self, is_whole: bool) -> impl DoubleEndedIterator<Item = (usize, &Self)> {
        self.below.iter().filter_map(move |(step, marks)| match step {
            Step::Index(at) if marks.is_whole == is_whole => Some((*at, marks)),
            _ => None,
        })
    }
}

pub(super) fn overlay(live: &Value, live_marks: &Marks, onto: &mut Value, marks: &Marks) {
    match onto {
        Value::Object(fields) => overlay_fields(live, live_marks, fields, marks),
        Value::Array(items) => {
            overlay_items(live.as_array().map_or(&[], Vec::as_slice), live_marks, items, marks)
        }
        _ => {}
    }
}

fn overlay_fields(live: &Value, live_marks: &Marks, fields: &mut Map<String, Value>, marks: &Marks) {
    for step in live_marks.below.keys().chain(marks.below.keys()).collect::<BTreeSet<_>>() {
        let Step::Key(key) = step else { continue };
        let (live, live_marks, marks) = (live.get(key), live_marks.at(step), marks.at(step));
        // A value that `select` picks on one side only is a difference.
        let is_ignored =
            (live_marks.is_whole || live.is_none()) && (marks.is_whole || !fields.contains_key(key));
        match (live, fields.get_mut(key)) {
            (Some(live), _) if is_ignored => drop(fields.insert(key.clone(), live.clone())),
            (None, _) if is_ignored => drop(fields.remove(key)),
            (Some(live), Some(onto)) if !onto.is_null() => overlay(live, live_marks, onto, marks),
            // A parent comes and goes with the only fields that it has.
            (Some(live), _) => {
                let mut parent =
                    if live.is_array() { Value::Array(Vec::new()) } else { Value::Object(Map::new()) };
                overlay(live, live_marks, &mut parent, marks);
                if !is_empty(&parent) {
                    fields.insert(key.clone(), parent);
                }
            }
            (None, Some(onto)) if !is_empty(onto) => {
                overlay(&Value::Null, live_marks, onto, marks);
                if is_empty(onto) {
                    fields.remove(key);
                }
            }
            (None, _) => {}
        }
    }
}

fn overlay_items(live: &[Value], live_marks: &Marks, items: &mut Vec<Value>, marks: &Marks) {
    // Items are paired by name where they have one, so that an injected container does not lend its image.
    let name = Step::Key("name".to_owned());
    let mut unpaired: Vec<_> =
        live_marks.items(false).filter_map(|(at, marks)| Some((live.get(at)?, marks))).collect();
    for (at, marks) in marks.items(false) {
        let Some(item) = items.get_mut(at) else { continue };
        let pair =
            unpaired.iter().position(|(live, _)| marks.at(&name).is_whole || live["name"] == item["name"]);
        if let Some((live, live_marks)) = pair.map(|pair| unpaired.remove(pair)) {
            overlay(live, live_marks, item, marks);
        }
    }
    for (at, _) in marks.items(true).rev() {
        items.remove(at);
    }
    for (at, item) in live_marks.items(true).filter_map(|(at, _)| Some((at, live.get(at)?))) {
        items.insert(at.min(items.len()), item.clone());
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}
