//! File modes, and the mistake of writing one without its leading zero.

use drover_manifest::{FieldPath, Finding};

/// Modes that people mean. A decimal number that spells one of these, and is not one itself, is suspect.
const COMMON_MODES: [u32; 30] = [
    0o100, 0o111, 0o200, 0o400, 0o404, 0o440, 0o444, 0o500, 0o510, 0o550, 0o555, 0o600, 0o640, 0o644, 0o660,
    0o664, 0o666, 0o700, 0o711, 0o744, 0o750, 0o755, 0o770, 0o775, 0o777, 0o1770, 0o1777, 0o2755, 0o2770,
    0o2775,
];

/// A mode as `ls` shows it, such as `rw-r--r-T`.
pub fn symbolic_mode(mode: u32) -> String {
    let triple = |shift: u32, special: u32, letter: char| {
        let bit = |mask: u32, letter| if mode >> shift & mask == 0 { '-' } else { letter };
        let execute = match (mode & special != 0, bit(1, 'x')) {
            (false, plain) => plain,
            (true, 'x') => letter,
            (true, _) => letter.to_ascii_uppercase(),
        };
        [bit(4, 'r'), bit(2, 'w'), execute]
    };
    [triple(6, 0o4000, 's'), triple(3, 0o2000, 's'), triple(0, 0o1000, 't')].as_flattened().iter().collect()
}

/// What is wrong or suspect about a mode that may be `highest` at most.
pub(crate) fn check(mode: i64, highest: u32, path: &str, field: FieldPath) -> Option<Finding> {
    let range = format!("a mode here is from 0 to 0{highest:o}");
    let Some(mode) = u32::try_from(mode).ok().filter(|mode| *mode <= 0o7777) else {
        return Some(Finding::error(field, format!("{path}: mode {mode} is out of range")).help(range));
    };
    let reading = format!("{path}: mode {mode} is decimal, and means 0{mode:o} ({})", symbolic_mode(mode));
    let spelled = u32::from_str_radix(&mode.to_string(), 8).ok();
    let suggest = |meant: u32| format!("for {}, write 0{meant:o} (in JSON, {meant})", symbolic_mode(meant));
    match spelled {
        Some(meant) if mode > 0o777 && meant <= 0o777 => {
            Some(Finding::error(field, reading).help(suggest(meant)))
        }
        _ if mode > highest => {
            let message = format!(
                "{path}: mode 0{mode:o} ({}) has a setuid, setgid or sticky bit",
                symbolic_mode(mode)
            );
            Some(Finding::error(field, message).help(range))
        }
        Some(meant) if COMMON_MODES.contains(&meant) && !COMMON_MODES.contains(&mode) => {
            Some(Finding::warning(field, reading).help(suggest(meant)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn verdict(mode: i64, highest: u32) -> Option<(bool, String)> {
        check(mode, highest, "/f", FieldPath::default()).map(|found| (found.is_error(), found.help.unwrap()))
    }

    #[test]
    fn no_two_modes_print_alike() {
        assert_eq!((0..=0o7777).map(symbolic_mode).collect::<HashSet<_>>().len(), 0o10000);
        assert_eq!(symbolic_mode(0o1644), "rw-r--r-T");
        assert_eq!(symbolic_mode(0o6745), "rwsr-Sr-x");
    }

    #[test]
    fn a_forgotten_zero_is_refused_or_questioned() {
        assert_eq!(verdict(644, 0o777), Some((true, "for rw-r--r--, write 0644 (in JSON, 420)".into())));
        assert_eq!(verdict(755, 0o7777), Some((true, "for rwxr-xr-x, write 0755 (in JSON, 493)".into())));
        assert_eq!(verdict(400, 0o777), Some((false, "for r--------, write 0400 (in JSON, 256)".into())));
        assert!(matches!(verdict(1777, 0o7777), Some((false, _))));
        for refused in [0o4755, -1, 99999] {
            assert!(matches!(verdict(refused, 0o777), Some((true, _))), "{refused}");
        }
    }

    #[test]
    fn common_modes_pass_in_silence() {
        for mode in COMMON_MODES.into_iter().chain([0]) {
            assert_eq!(verdict(mode.into(), 0o7777), None, "{mode:o}");
        }
    }
}
