//! What is kept of each file.

use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use crate::contents::{Contents, Source, Unreadable, text};
use crate::elf::{self, Elf, Machine};
use crate::go::Go;
use crate::limits;
use crate::rust::Rust;

pub(crate) const LOADER_CACHE: &str = "etc/ld.so.cache";

/// Enough for a line of the file that names the distribution.
const RELEASE_BYTES: u64 = 200;

/// A smaller program in a layer never touches the disk.
const IN_MEMORY_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
pub(crate) enum File {
    Other,
    Script,
    Program(Arc<Program>),
    Libcrypto(Libcrypto),
    /// The lines that matter of a file that describes the system.
    Lines(Arc<[String]>),
    /// It may be a program, or a directory of them.
    Unreadable(Arc<str>),
}

#[derive(Debug)]
pub(crate) struct Program {
    pub machine: Machine,
    pub is_static: bool,
    pub loader: String,
    /// Without section headers, it may be packed, and then what it runs cannot be seen.
    pub has_sections: bool,
    pub needed: Vec<String>,
    pub run_path: String,
    pub language: Language,
}

impl Program {
    /// Whether its cryptography is in Go's own module, which its environment can turn off.
    pub fn uses_go_module(&self) -> bool {
        matches!(&self.language, Language::Go(go) if go.uses_crypto && go.is_native())
    }
}

#[derive(Debug)]
pub(crate) enum Language {
    Go(Go),
    Rust(Rust),
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Libcrypto {
    pub machine: Machine,
    pub mode: Mode,
}

/// How a libcrypto enters FIPS mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Never,
    /// Before OpenSSL 3. Every build has the switch, and only one with the module has self-tests.
    Switch {
        has_self_tests: bool,
    },
    /// From OpenSSL 3, through a provider in a file of its own.
    Provider,
}

/// Why a file is read at all.
#[derive(Clone, Copy)]
pub(crate) enum Interest {
    Executable,
    Libcrypto,
    LoaderCache,
    Release,
}

impl Interest {
    /// `path` is from the root, and `mode` has its permissions.
    pub fn in_file(path: &Path, mode: u32) -> Option<Self> {
        let name = path.file_name()?.as_bytes();
        if name.starts_with(b"libcrypto") && memchr::memmem::find(name, b".so").is_some() {
            Some(Self::Libcrypto)
        } else if path == Path::new(LOADER_CACHE) {
            Some(Self::LoaderCache)
        } else if mode & 0o111 != 0 {
            Some(Self::Executable)
        } else {
            name.ends_with(b"-release").then_some(Self::Release)
        }
    }
}

impl File {
    pub fn unreadable(cause: &dyn std::fmt::Display) -> Self {
        Self::Unreadable(cause.to_string().into())
    }

    pub fn read(interest: Interest, source: &mut dyn Source) -> Self {
        read(interest, source).unwrap_or_else(|cause| Self::unreadable(&cause))
    }

    /// For a file in a layer. An error is the stream's, and not the file's.
    pub fn read_stream(interest: Interest, stream: &mut dyn Read) -> io::Result<Self> {
        let mut start = Vec::new();
        stream.take(elf::MAGIC.len() as u64).read_to_end(&mut start)?;
        let most = match interest {
            Interest::LoaderCache | Interest::Release => limits::TEXT_BYTES,
            _ if start == elf::MAGIC => limits::PROGRAM_BYTES,
            _ => 0,
        };
        let mut copy = tempfile::spooled_tempfile(IN_MEMORY_BYTES);
        if io::copy(&mut start.as_slice().chain(stream.take(most)), &mut copy)? > limits::PROGRAM_BYTES {
            return Ok(Self::unreadable(&format_args!(
                "it is over the limit of {} bytes",
                limits::PROGRAM_BYTES
            )));
        }
        Ok(Self::read(interest, &mut copy))
    }
}

fn read(interest: Interest, mut source: &mut dyn Source) -> Result<File, Unreadable> {
    let mut start = Vec::new();
    let most = match interest {
        Interest::LoaderCache => limits::TEXT_BYTES,
        Interest::Release => RELEASE_BYTES,
        Interest::Executable | Interest::Libcrypto => 16,
    };
    Seek::rewind(&mut source)?;
    (&mut source).take(most).read_to_end(&mut start)?;
    match interest {
        Interest::Release => return Ok(File::Lines([text(&start)].into())),
        Interest::LoaderCache => {
            let paths = start.split(|byte| *byte == 0).filter(|path| path.starts_with(b"/"));
            let paths = paths.filter(|path| memchr::memmem::find(path, b"/libcrypto.so").is_some());
            return Ok(File::Lines(paths.take(limits::LIBRARIES).map(text).collect()));
        }
        _ if start.starts_with(b"#!") => return Ok(File::Script),
        _ if !start.starts_with(elf::MAGIC) => return Ok(File::Other),
        Interest::Executable | Interest::Libcrypto => {}
    }
    let contents = &mut Contents::new(source)?;
    match (Elf::read(contents, &start)?, interest) {
        (Some(elf), _) if elf.is_program => Ok(File::Program(Arc::new(program(contents, elf)?))),
        (Some(elf), Interest::Libcrypto) => {
            let symbols: [&[u8]; 4] =
                [b"EVP_default_properties_is_fips_enabled", b"FIPS_mode", b"fips_mode", b"FIPS_selftest"];
            let mode = match contents.has(&[elf.dynamic_names], symbols)? {
                [true, ..] => Mode::Provider,
                [_, false, false, _] => Mode::Never,
                [.., has_self_tests] => Mode::Switch { has_self_tests },
            };
            Ok(File::Libcrypto(Libcrypto { machine: elf.machine, mode }))
        }
        _ => Ok(File::Other),
    }
}

fn program(contents: &mut Contents, elf: Elf) -> Result<Program, Unreadable> {
    let language = match Go::read(contents, &elf)? {
        Some(go) => Language::Go(go),
        None => Rust::read(contents, &elf)?.map_or(Language::Other, Language::Rust),
    };
    let has_sections = elf.has_sections();
    let Elf { machine, is_static, loader, needed, run_path, .. } = elf;
    Ok(Program { machine, is_static, loader, has_sections, needed, run_path, language })
}
