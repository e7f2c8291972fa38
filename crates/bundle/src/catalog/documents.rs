//! The documents of one file of a catalog, one at a time.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use drover_manifest::{Diagnostics, Dialect, Severity, read_documents};
use serde_json::Value;

use crate::limits::CATALOG_DOCUMENT_BYTES;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Takes a document, or says what is wrong with it.
type Take<'a> = dyn FnMut(Value) -> Result<(), String> + 'a;

/// Ends early once one document has taken more than its share.
struct Rationed<'a, R> {
    reader: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.by_ref().take(self.left.get()).read(buffer)?;
        self.left.set(self.left.get() - count as u64);
        Ok(count)
    }
}

/// The inner error is the file's own first fault, with its place. The outer one is a failure to read it.
pub(super) fn each(name: &str, file: &mut dyn Read, take: &mut Take<'_>) -> io::Result<Result<(), String>> {
    let left = Cell::new(CATALOG_DOCUMENT_BYTES);
    let mut file = BufReader::new(Rationed { reader: file, left: &left });
    if file.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        file.consume(BYTE_ORDER_MARK.len());
    }
    let too_large =
        || format!("{name}: a document is over the limit of {} MiB", CATALOG_DOCUMENT_BYTES >> 20);
    let mut take = |document| {
        if left.get() == 0 {
            return Err(too_large());
        }
        left.set(CATALOG_DOCUMENT_BYTES);
        take(document)
    };
    let outcome = match file.fill_buf()?.trim_ascii_start().starts_with(b"{") {
        true => json(name, file, &mut take)?,
        false => yaml(name, file, &mut take)?,
    };
    Ok(if left.get() == 0 { Err(too_large()) } else { outcome })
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
