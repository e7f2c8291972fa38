//! Shows a fetch on stderr: bars on a terminal, a few plain lines elsewhere.

use std::io::{self, Write};

use indicatif::{DecimalBytes, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use crate::DownloadError;
use crate::catalog::Package;

const BAR_TEMPLATE: &str = "{prefix:18} [{bar:24}] {decimal_bytes}/{decimal_total_bytes} {msg}";

/// The display that concurrent fetches share.
#[derive(Clone)]
pub(crate) struct Progress {
    bars: MultiProgress,
}

impl Progress {
    pub fn new() -> Self {
        Self { bars: MultiProgress::new() }
    }

    /// Prints a line that stays. A closed stderr is no reason to fail a fetch.
    pub fn note(&self, line: &str) {
        let _ = self.bars.suspend(|| writeln!(io::stderr(), "{line}"));
    }

    pub fn begin(&self, package: &Package) -> Task {
        self.note(&format!("Fetching {} ({}), once", package.title, DecimalBytes(package.size)));
        let style =
            ProgressStyle::with_template(BAR_TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(package.size)
            .with_style(style.progress_chars("=> "))
            .with_prefix(package.title)
            .with_finish(ProgressFinish::AndClear);
        Task { progress: self.clone(), title: package.title, bar: self.bars.add(bar) }
    }
}

/// One package's bar, which indicatif draws only on a terminal. Dropping it clears it.
pub(crate) struct Task {
    progress: Progress,
    title: &'static str,
    bar: ProgressBar,
}

impl Task {
    pub fn received(&self, bytes: u64) {
        self.bar.set_position(bytes);
    }

    pub fn retrying(&self, error: &DownloadError) {
        self.bar.reset();
        self.progress.note(&format!("Retrying {}: {error}", self.title));
    }

    pub fn unpacking(&self) {
        self.bar.set_message("unpacking");
    }

    pub fn finish(self) {
        self.bar.finish_and_clear();
        self.progress.note(&format!("Fetched {}", self.title));
    }
}
