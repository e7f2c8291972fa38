//! systemd's unit files.

/// Where a config's units go.
pub const DIRECTORY: &str = "/etc/systemd/system";

/// A line that is neither a section, a setting nor a comment.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {0} of its contents is neither a `[Section]` nor a `Key=value`")]
pub struct SyntaxError(usize);

/// One `Key=value`.
#[derive(Debug, PartialEq, Eq)]
pub struct Setting<'a> {
    /// The section that it is in.
    pub section: &'a str,
    /// What is before the `=`.
    pub key: &'a str,
    /// What is after it, with continued lines joined.
    pub value: String,
}

/// The settings of a unit or drop-in, in order. Text before the first section is ignored, as systemd does.
pub fn parse(contents: &str) -> Result<Vec<Setting<'_>>, SyntaxError> {
    let mut settings: Vec<Setting<'_>> = Vec::new();
    let mut section = None;
    for (number, line) in (1..).zip(contents.lines().map(str::trim)) {
        if line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(continued) = settings.last_mut().filter(|setting| setting.value.ends_with('\\')) {
            continued.value.pop();
            continued.value.extend([" ", line]);
        } else if let Some(header) = line.strip_prefix('[') {
            section = Some(header.strip_suffix(']').ok_or(SyntaxError(number))?);
        } else if let Some(section) = section.filter(|_| !line.is_empty()) {
            let (key, value) = line.split_once('=').ok_or(SyntaxError(number))?;
            settings.push(Setting { section, key: key.trim(), value: value.trim().to_owned() });
        }
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn continued_lines_and_comments_are_not_taken_for_faults() {
        let settings =
            parse("stray\n[Service]\r\n; note\nExecStart = /bin/a \\\n# note\n  [b]\n\nUser=\n").unwrap();
        let pairs: Vec<_> =
            settings.iter().map(|each| (each.section, each.key, each.value.as_str())).collect();
        assert_eq!(pairs, [("Service", "ExecStart", "/bin/a  [b]"), ("Service", "User", "")]);
    }

    #[test]
    fn a_fault_has_its_line() {
        assert_eq!(parse("[Unit]\nDescription\n"), Err(SyntaxError(2)));
        assert_eq!(parse("[Unit\n"), Err(SyntaxError(1)));
    }
}
