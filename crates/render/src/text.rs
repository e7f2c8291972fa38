//! Keeps objects as the text that will be printed.
//!
//! Nothing may be printed until the whole input is known to be good. Most of a fleet's bytes are the same
//! extra manifests in every site, so each long string is laid out and stored once.

use std::io::{self, Write};
use std::sync::Arc;

use drover_manifest::Diagnostics;
use drover_manifest::emit::{self, Layout, Place, Sink};
use foldhash::HashMap;
use parking_lot::RwLock;
use serde_json::Value;

use crate::{Consumer, Origin};

/// How objects are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Documents, as kustomize prints them.
    Yaml,
    /// One `List`.
    Json,
}

/// A consumer that turns objects into text.
pub struct Printer {
    format: Format,
    long: RwLock<HashMap<Place, LaidOut>>,
}

/// Long strings, each with the text that it is printed as.
type LaidOut = HashMap<Box<str>, Arc<str>>;

/// One object's text.
#[derive(Default)]
pub struct Text {
    own: String,
    /// Each goes in at that offset of `own`.
    shared: Vec<(usize, Arc<str>)>,
}

struct Building<'a>(&'a Printer, Text);

impl Sink for Building<'_> {
    fn push(&mut self, text: &str) {
        self.1.own.push_str(text);
    }

    fn push_long(&mut self, text: &str, place: Place, write: &dyn Fn(&mut String)) {
        let known = self.0.long.read().get(&place).and_then(|texts| texts.get(text).cloned());
        let laid_out = known.unwrap_or_else(|| {
            let mut laid_out = String::new();
            write(&mut laid_out);
            self.0
                .long
                .write()
                .entry(place)
                .or_default()
                .entry(text.into())
                .or_insert(laid_out.into())
                .clone()
        });
        self.1.shared.push((self.1.own.len(), laid_out));
    }
}

impl Consumer for Printer {
    type Kept = Text;

    fn take(&self, object: Value, _: &Origin, _: &mut Diagnostics) -> Text {
        let mut building = Building(self, Text::default());
        match self.format {
            Format::Yaml => emit::write(&object, Layout::Kubernetes, &mut building),
            Format::Json => emit::write_json(&object, 4, &mut building),
        }
        building.1.own.shrink_to_fit();
        building.1
    }
}

impl Printer {
    /// A printer for one render.
    pub fn new(format: Format) -> Self {
        Self { format, long: RwLock::default() }
    }

    /// Writes all the objects.
    pub fn print(&self, objects: &[Text], out: &mut impl Write) -> io::Result<()> {
        let [start, first, between, end] = match self.format {
            Format::Yaml => ["", "", "---\n", ""],
            Format::Json => [
                "{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"List\",\n  \"items\": [",
                "\n    ",
                ",\n    ",
                "\n  ]\n}\n",
            ],
        };
        out.write_all(start.as_bytes())?;
        for (index, Text { own, shared }) in objects.iter().enumerate() {
            out.write_all(if index == 0 { first } else { between }.as_bytes())?;
            let mut done = 0;
            for (offset, text) in shared {
                out.write_all(&own.as_bytes()[done..*offset])?;
                out.write_all(text.as_bytes())?;
                done = *offset;
            }
            out.write_all(&own.as_bytes()[done..])?;
        }
        out.write_all(end.as_bytes())
    }
}
