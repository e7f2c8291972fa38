//! Reads a `printf` format. Like Go, it writes a format's mistakes into the result.

use super::{Verb, typed};
use crate::{Value, limits};

/// Go's limit on a width or a precision.
const WIDEST: usize = 1_000_000;

pub(crate) fn printf(format: &str, values: &[Value]) -> Result<String, String> {
    let mut printer = Printer {
        rest: format,
        values,
        next: 0,
        is_reordered: false,
        has_bad_index: false,
        after_last_bracket: format.rsplit(']').next().map_or(0, str::len),
        out: String::new(),
    };
    while let Some((before, after)) = printer.rest.split_once('%') {
        printer.out += before;
        printer.rest = after;
        printer.directive();
        limits::fits(printer.out.len())?;
    }
    printer.out += printer.rest;
    let unused = values.get(printer.next..).filter(|unused| !unused.is_empty() && !printer.is_reordered);
    if let Some(unused) = unused {
        let shown: Vec<_> = unused.iter().map(|value| typed(value, &value.to_string())).collect();
        printer.out += &format!("%!(EXTRA {})", shown.join(", "));
    }
    Ok(printer.out)
}

struct Printer<'a> {
    rest: &'a str,
    values: &'a [Value],
    next: usize,
    is_reordered: bool,
    has_bad_index: bool,
    /// The length of the end of the format that has no `]`, and need not be searched again for each `[`.
    after_last_bracket: usize,
    out: String,
}

impl Printer<'_> {
    fn take(&mut self, mark: char) -> bool {
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn directive(&mut self) {
        let mut verb = self.flags();
        self.index();
        let mut characters = self.rest.chars();
        let letter = characters.next();
        self.rest = characters.as_str();
        match (letter, std::mem::take(&mut self.has_bad_index), self.values.get(self.next)) {
            (None, ..) => self.out += "%!(NOVERB)",
            (Some('%'), ..) => self.out.push('%'),
            (Some(letter), true, _) => self.out += &format!("%!{letter}(BADINDEX)"),
            (Some(letter), false, None) => self.out += &format!("%!{letter}(MISSING)"),
            (Some(letter), false, Some(value)) => {
                verb.letter = letter;
                verb.names_fields = letter == 'v' && std::mem::take(&mut verb.plus);
                verb.write(value, &mut self.out);
                self.next += 1;
            }
        }
    }

    fn flags(&mut self) -> Verb {
        let after = self.rest.trim_start_matches(['+', '-', '#', ' ', '0']);
        let flags = &self.rest[..self.rest.len() - after.len()];
        self.rest = after;
        let [plus, minus, sharp, space, zero] = ['+', '-', '#', ' ', '0'].map(|flag| flags.contains(flag));
        let width = self.size("%!(BADWIDTH)").unwrap_or_default();
        let precision = if self.take('.') { self.size("%!(BADPREC)") } else { None };
        Verb {
            letter: 'v',
            plus,
            names_fields: false,
            minus: minus || width < 0,
            sharp,
            space,
            zero,
            width: width.unsigned_abs() as usize,
            precision: precision.and_then(|precision| precision.try_into().ok()),
        }
    }

    /// A width or a precision: digits, or `*` for the next value.
    fn size(&mut self, complaint: &str) -> Option<i64> {
        self.index();
        let size = if self.take('*') {
            let value = self.values.get(self.next).inspect(|_| self.next += 1);
            if let Some(Value::Int(size)) = value { Some(*size) } else { None }
        } else {
            let after = self.rest.trim_start_matches(|character: char| character.is_ascii_digit());
            let digits = &self.rest[..self.rest.len() - after.len()];
            self.rest = after;
            if digits.is_empty() { Some(0) } else { digits.parse().ok() }
        };
        let size = size.filter(|size| size.unsigned_abs() <= WIDEST as u64);
        if size.is_none() {
            self.out += complaint;
        }
        size
    }

    /// An `[n]`, which picks the value to use next.
    fn index(&mut self) {
        if !self.take('[') {
            return;
        }
        self.is_reordered = true;
        let closed = (self.rest.len() > self.after_last_bracket).then(|| self.rest.split_once(']'));
        let (inside, after) = closed.flatten().unwrap_or(("", self.rest));
        self.rest = after;
        match inside.parse().ok().filter(|position| (1..=self.values.len()).contains(position)) {
            Some(position) => self.next = position - 1,
            None => self.has_bad_index = true,
        }
    }
}
