//! The line that matters in a program's last words.

use serde_json::Value;

/// A message goes into statuses, and a termination message may be four kilobytes of log.
const MOST_BYTES: usize = 600;

/// What Red Hat's and Microsoft's Go, and OpenSSL itself, say when they refuse to start.
const FIPS_REFUSALS: [&str; 5] = [
    "FIPS mode is enabled, but",
    "opensslcrypto: can't enable FIPS mode",
    "opensslcrypto: FIPS mode requested",
    "FATAL FIPS SELFTEST FAILURE",
    "FIPS mode requested, but",
];

pub(crate) fn is_fips_refusal(line: &str) -> bool {
    FIPS_REFUSALS.iter().any(|refusal| line.contains(refusal))
}

/// The line of a log that says why its program ended, without its time, so that each run gives the same.
pub fn essence(log: &str) -> String {
    let lines = || log.lines().rev().map(undated).filter(|line| !line.is_empty());
    // A stack trace follows these.
    let is_panic = |line: &&str| ["panic: ", "fatal error: "].iter().any(|start| line.starts_with(start));
    let line = lines().find(|line| is_fips_refusal(line)).or_else(|| lines().find(is_panic));
    let line = line.or_else(|| lines().next()).unwrap_or_default();
    let record = serde_json::from_str::<Value>(line).unwrap_or_default();
    let parts = ["msg", "message", "error", "err"].iter().filter_map(|key| record[key].as_str());
    match Vec::from_iter(parts) {
        parts if parts.is_empty() => one_line(line),
        parts => one_line(&parts.join(": ")),
    }
}

/// Without the time that the kubelet, klog, logrus or Go's `log` puts first.
fn undated(line: &str) -> &str {
    let is_time = |word: &str| {
        let word = word.strip_prefix("time=").unwrap_or(word).trim_matches(['"', '[', ']']);
        word.starts_with(|first: char| first.is_ascii_digit())
            && word.matches(['-', '/', ':']).count() >= 2
            && word.chars().all(|each| each.is_ascii_digit() || "-/:.,+TZ".contains(each))
    };
    let mut rest = line.trim();
    loop {
        let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        let day = word.strip_prefix(['I', 'W', 'E', 'F']);
        let is_klog = day.is_some_and(|day| day.len() == 4 && day.bytes().all(|each| each.is_ascii_digit()));
        rest = match after.split_once("] ").filter(|_| is_klog) {
            Some((_, message)) => return message.trim_start(),
            None if is_time(word) => after.trim_start(),
            None => return rest,
        };
    }
}

/// Text on one line of bounded length, with no control characters.
pub fn one_line(text: &str) -> String {
    let words = text.split(|each: char| each.is_whitespace() || each.is_control());
    let mut line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    if line.len() > MOST_BYTES {
        line.truncate(line.floor_char_boundary(MOST_BYTES));
        line.push_str("...");
    }
    line
}
