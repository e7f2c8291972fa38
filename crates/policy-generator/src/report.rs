//! Collects one generator's faults.

use std::collections::HashSet;

use drover_manifest::{Diagnostic, Diagnostics, Finding, Manifest};
use rayon::prelude::*;

pub(crate) struct Report<'a> {
    generator: &'a Manifest,
    found: Diagnostics,
}

impl<'a> Report<'a> {
    pub fn new(generator: &'a Manifest) -> Self {
        Self { generator, found: Diagnostics::default() }
    }

    /// Adds a finding about a field of the generator.
    pub fn add(&mut self, finding: Finding) {
        self.found.push(self.generator.diagnose(finding));
    }

    /// Adds faults that have their own places.
    pub fn extend(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.found.extend(diagnostics);
    }

    /// Works on the items in parallel. Results and faults keep the items' order.
    pub fn each<T: Send, R: Send>(
        &mut self,
        items: Vec<T>,
        work: impl Fn(T, &mut Report<'a>) -> R + Sync,
    ) -> Vec<R> {
        let run = |item| {
            let mut report = Self::new(self.generator);
            (work(item, &mut report), report.found)
        };
        let (results, found): (Vec<_>, Vec<_>) = items.into_par_iter().map(run).unzip();
        self.extend(found.into_iter().flatten());
        results
    }

    /// Each fault once: many policies may inherit one bad default, or read one bad file.
    pub fn finish(self) -> Diagnostics {
        let mut seen = HashSet::new();
        let mut distinct = Diagnostics::default();
        distinct.extend(self.found.into_iter().filter(|each| seen.insert(each.to_string())));
        distinct
    }
}
