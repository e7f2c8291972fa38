//! The documents of one file of a catalog, one at a time.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use drover_manifest::{Diagnostics, Dialect, Severity, read_documents};
use serde_json::Value;

use crate::limits::{CATALOG_DOCUMENT_BYTES, CATALOG_DOCUMENT_SEPARATORS};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Takes a document, or says what is wrong with it.
type Take<'a> = dyn FnMut(Value) -> Result<(), String> + 'a;

/// What the present document has taken.
#[derive(Clone, Copy, Default)]
struct Spent {
    bytes: u64,
    separators: usize,
}

impl Spent {
    fn excess(self) -> Option<String> {
        if self.bytes > CATALOG_DOCUMENT_BYTES {
            return Some(format!("{} MiB", CATALOG_DOCUMENT_BYTES >> 20));
        }
        (self.separators > CATALOG_DOCUMENT_SEPARATORS)
            .then(|| format!("{CATALOG_DOCUMENT_SEPARATORS} lines and separators"))
    }
}

/// Fails once one document has taken more than its share, so that no parser sees the rest.
struct Rationed<'a, R> {
    reader: R,
    spent: &'a Cell<Spent>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, mut spent) = (self.reader.read(buffer)?, self.spent.get());
        spent.bytes += count as u64;
        // Each value of JSON or YAML needs one of these. Only a parser knows which are in strings, so all count.
        for byte in &buffer[..count] {
            if matches!(byte, b',' | b':' | b'-' | b'?' | b'[' | b'{' | b'\n' | b'\r') {
                spent.separators += 1;
            }
        }
        self.spent.set(spent);
        spent.excess().map_or(Ok(count), |_| Err(io::ErrorKind::FileTooLarge.into()))
    }
}

/// The inner error is the file's own first fault, with its place. The outer one is a failure to read it.
pub(super) fn each(name: &str, file: &mut dyn Read, take: &mut Take<'_>) -> io::Result<Result<(), String>> {
    let spent = Cell::default();
    let mut file = BufReader::new(Rationed { reader: file, spent: &spent });
    if file.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        file.consume(BYTE_ORDER_MARK.len());
    }
    let mut take = |document| {
        spent.take();
        take(document)
    };
    let outcome = match file.fill_buf()?.trim_ascii_start().starts_with(b"{") {
        true => json(name, file, &mut take),
        false => yaml(name, file, &mut take),
    };
    match spent.get().excess() {
        Some(limit) => Ok(Err(format!("{name}: a document is over the limit of {limit}"))),
        None => outcome,
    }
}

fn json(name: &str, file: BufReader<impl Read>, take: &mut Take<'_>) -> io::Result<Result<(), String>> {
    for (index, document) in serde_json::Deserializer::from_reader(file).into_iter().enumerate() {
        let fault = match document.map(&mut *take) {
            Ok(Ok(())) => continue,
            Ok(Err(fault)) => format!("{name}, document {}: {fault}", index + 1),
            Err(error) if error.is_io() => return Err(error.into()),
            Err(error) => format!("{name}: {error}"),
        };
        return Ok(Err(fault));
    }
    Ok(Ok(()))
}

fn yaml(name: &str, mut file: impl BufRead, take: &mut Take<'_>) -> io::Result<Result<(), String>> {
    let (mut text, mut lines_before) = (Vec::new(), 0);
    loop {
        let start = text.len();
        let is_at_end = file.read_until(b'\n', &mut text)? == 0;
        let starts_another = text[start..]
            .strip_prefix(b"---")
            .is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace));
        if !is_at_end && !starts_another {
            continue;
        }
        let next = text.split_off(start);
        let outcome = yaml_document(name, &text, lines_before, take);
        if is_at_end || outcome.is_err() {
            return Ok(outcome);
        }
        lines_before += text.iter().filter(|byte| **byte == b'\n').count();
        text = next;
    }
}

fn yaml_document(name: &str, text: &[u8], lines_before: usize, take: &mut Take<'_>) -> Result<(), String> {
    let mut diagnostics = Diagnostics::default();
    let documents = read_documents(name, text, Dialect::Kubectl, &mut diagnostics);
    if let Some(fault) = diagnostics.iter().find(|each| each.severity == Severity::Error) {
        let (_, line, column) = fault.position().unwrap_or((name, 1, 1));
        return Err(format!("{name}:{}:{column}: {}", lines_before + line, fault.message));
    }
    let taken = documents.into_iter().try_for_each(|document| take(document.into_value()));
    taken.map_err(|fault| format!("{name}:{}:1: {fault}", lines_before + 1))
}
