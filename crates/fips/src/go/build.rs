//! The version and settings that Go's linker records in a program.

use super::number;
use crate::contents::{Contents, Extent, Unreadable, text};
use crate::elf::Elf;
use crate::limits;

const MAGIC: &[u8] = b"\xff Go buildinf:";
const HEADER_BYTES: usize = 32;
const ALIGNMENT: u64 = 16;

/// The flag that says that the strings follow the header. Before Go 1.18 it holds their addresses.
const INLINE: u8 = 2;

/// Only Go's linker makes these.
const SECTIONS: [&str; 3] = [".gopclntab", ".data.rel.ro.gopclntab", ".note.go.buildid"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Build {
    /// Such as `go1.22.5`.
    pub version: String,
    /// The 22 in that.
    pub minor: u32,
    pub has_cgo: bool,
    pub tags: Option<Tags>,
    /// Whether GOEXPERIMENT is set, but not to `strictfipsruntime`.
    pub has_lax_experiment: bool,
    /// GOFIPS140, unless it is off.
    pub module: Option<String>,
    /// Whether its default GODEBUG turns Go's own module on.
    pub enables_module: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tags {
    pub is_strict: bool,
    pub bars_openssl: bool,
}

impl Build {
    pub fn read(contents: &mut Contents, elf: &Elf) -> Result<Option<Self>, Unreadable> {
        let has_go_sections = SECTIONS.iter().any(|name| elf.section(name).is_some());
        let extent = match elf.section(".go.buildinfo") {
            Some(section) => Some(section),
            None if has_go_sections || !elf.has_sections() => search(contents, elf)?,
            None => None,
        };
        if extent.is_none() && !has_go_sections {
            return Ok(None);
        }
        let bytes = contents.head(extent.unwrap_or_default(), limits::TABLE_BYTES)?;
        let build =
            strings(contents, elf, &bytes).and_then(|[version, details]| Self::parse(&version, &details));
        build
            .map(Some)
            .ok_or(Unreadable::Malformed("it is a Go program whose build information is missing or damaged"))
    }

    fn parse(version: &str, details: &str) -> Option<Self> {
        let version = version.split(' ').find(|word| word.starts_with("go1."))?;
        let minor =
            version.get("go1.".len()..)?.split(|each: char| !each.is_ascii_digit()).next()?.parse().ok()?;
        let short = |text: &str| text.chars().take(40).collect::<String>();
        let mut build = Self { version: short(version), minor, ..Self::default() };
        for (key, value) in details.lines().filter_map(|line| line.strip_prefix("build\t")?.split_once('=')) {
            let value = value.trim_matches('"');
            let has = |wanted: &str| value.split(',').any(|item| item.trim() == wanted);
            match key {
                "CGO_ENABLED" => build.has_cgo = value == "1",
                "-tags" => {
                    build.tags =
                        Some(Tags { is_strict: has("strictfipsruntime"), bars_openssl: has("no_openssl") });
                }
                "GOEXPERIMENT" => build.has_lax_experiment = !has("strictfipsruntime"),
                "GOFIPS140" if !matches!(value, "" | "off") => build.module = Some(short(value)),
                "DefaultGODEBUG" | "GODEBUG" => {
                    build.enables_module |=
                        ["fips140=on", "fips140=only", "fips140=auto"].into_iter().any(has);
                }
                _ => {}
            }
        }
        Some(build)
    }
}

fn search(contents: &mut Contents, elf: &Elf) -> Result<Option<Extent>, Unreadable> {
    let mut found = None;
    for extent in elf.variables() {
        contents.search(&extent, &[MAGIC], |hit| {
            if hit.offset % ALIGNMENT == 0 {
                found.get_or_insert(hit.offset..extent.end);
            }
        })?;
    }
    Ok(found)
}

/// Go's version, and the lines that describe the modules and settings.
fn strings(contents: &mut Contents, elf: &Elf, bytes: &[u8]) -> Option<[String; 2]> {
    let &[width, flags, ..] = bytes.strip_prefix(MAGIC)? else { return None };
    if flags & INLINE != 0 {
        let (version, rest) = counted(bytes.get(HEADER_BYTES..)?)?;
        return Some([text(version), text(counted(rest)?.0)]);
    }
    let width = Some(usize::from(width)).filter(|width| matches!(width, 4 | 8))?;
    let word = |bytes: &[u8], offset| number(bytes, offset, width, elf.machine.is_big_endian);
    let mut load = |address, size| contents.head(elf.at(address, size)?, limits::NAME_BYTES).ok();
    let string = load(word(bytes, MAGIC.len() + 2)?, 2 * width as u64)?;
    // Those versions record no settings.
    Some([text(&load(word(&string, 0)?, word(&string, width)?)?), String::new()])
}

/// A string that follows its length, which has seven bits in each byte; and what follows it.
fn counted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().take(4).position(|byte| byte & 0x80 == 0)? + 1);
    rest.split_at_checked(digits.iter().rev().fold(0, |length, byte| length << 7 | usize::from(byte & 0x7f)))
}
