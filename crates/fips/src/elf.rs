//! Where the parts of an ELF file are, and how it is linked.

use object::read::ReadCache;
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endian, Endianness, elf};

use crate::contents::{Contents, Extent, Unreadable, terminated, text};
use crate::limits;

pub(crate) const MAGIC: &[u8] = b"\x7fELF";

/// Where the header says whether addresses have 32 bits or 64.
const CLASS_OFFSET: usize = 4;
const CLASS_32: u8 = 1;

/// The loader passes over a library that is built for another of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Machine {
    number: u16,
    is_64_bit: bool,
    pub is_big_endian: bool,
}

/// Architectures as images spell them, with their ELF numbers and whether they are big-endian.
const ARCHITECTURES: [(&str, u16, bool); 9] = [
    ("386", 3, false),
    ("amd64", 62, false),
    ("arm", 40, false),
    ("arm64", 183, false),
    ("loong64", 258, false),
    ("ppc64", 21, true),
    ("ppc64le", 21, false),
    ("riscv64", 243, false),
    ("s390x", 22, true),
];

impl Machine {
    pub fn architecture(self) -> Option<&'static str> {
        let own = (self.number, self.is_big_endian);
        ARCHITECTURES.into_iter().find(|&(_, number, order)| (number, order) == own).map(|(name, ..)| name)
    }

    /// Whether it is known that a host of this architecture cannot run it.
    pub fn is_foreign_to(self, host: &str) -> bool {
        let own = self.architecture().unwrap_or_default();
        let is_native = own == host || matches!((own, host), ("386", "amd64") | ("arm", "arm64"));
        !is_native && ARCHITECTURES.iter().any(|(name, ..)| *name == host)
    }
}

struct Segment {
    address: u64,
    extent: Extent,
    is_writable: bool,
}

pub(crate) struct Elf {
    pub machine: Machine,
    /// Whether it is a program, and not a library.
    pub is_program: bool,
    /// Whether it names no loader.
    pub is_static: bool,
    /// The path of its loader, or empty.
    pub loader: String,
    /// The libraries of OpenSSL that the loader must find for it.
    pub needed: Vec<String>,
    /// Where it tells the loader to look first, with colons between.
    pub run_path: String,
    /// The names of what it imports and exports.
    pub dynamic_names: Extent,
    segments: Vec<Segment>,
    /// Each with the place of its name in `section_names`.
    sections: Vec<(usize, Extent)>,
    section_names: Vec<u8>,
}

impl Elf {
    /// `None` for what can be neither run nor loaded, such as an object file.
    pub fn read(contents: &mut Contents, header: &[u8]) -> Result<Option<Self>, Unreadable> {
        if header.get(CLASS_OFFSET) == Some(&CLASS_32) {
            Self::read_as::<elf::FileHeader32<Endianness>>(contents)
        } else {
            Self::read_as::<elf::FileHeader64<Endianness>>(contents)
        }
    }

    fn read_as<H: FileHeader<Endian = Endianness>>(
        contents: &mut Contents,
    ) -> Result<Option<Self>, Unreadable> {
        let cache = ReadCache::new(&mut *contents.source);
        let header = *H::parse(&cache)?;
        let endian = header.endian()?;
        let kind = header.e_type(endian);
        if kind != elf::ET_EXEC && kind != elf::ET_DYN {
            return Ok(None);
        }
        // Counts that overflow the header have no bound, and no linked program needs them.
        if header.e_phnum(endian) == u16::MAX {
            return Err(Unreadable::Malformed("it has too many segments"));
        }
        let programs = header.program_headers(endian, &cache)?.to_vec();
        let sections = if header.e_shnum(endian) == 0 {
            Vec::new()
        } else {
            header.section_headers(endian, &cache)?.to_vec()
        };
        drop(cache);

        let mut elf = Self {
            machine: Machine {
                number: header.e_machine(endian).0,
                is_64_bit: header.is_type_64(),
                is_big_endian: endian.is_big_endian(),
            },
            is_program: kind == elf::ET_EXEC,
            is_static: !programs.iter().any(|program| program.p_type(endian) == elf::PT_INTERP),
            loader: String::new(),
            needed: Vec::new(),
            run_path: String::new(),
            dynamic_names: 0..0,
            segments: Vec::new(),
            sections: Vec::new(),
            section_names: Vec::new(),
        };
        let mut dynamic = 0..0;
        for program in &programs {
            let (offset, size) = program.file_range(endian);
            if size > 0 && program.p_type(endian) == elf::PT_LOAD {
                elf.segments.push(Segment {
                    address: program.p_vaddr(endian).into(),
                    extent: contents.extent(offset, size)?,
                    is_writable: program.p_flags(endian).0 & elf::PF_W.0 != 0,
                });
            } else if size > 0 && program.p_type(endian) == elf::PT_DYNAMIC {
                dynamic = contents.extent(offset, size)?;
            } else if size > 0 && program.p_type(endian) == elf::PT_INTERP {
                let extent = contents.extent(offset, size)?;
                elf.loader = text(terminated(&contents.head(extent, limits::NAME_BYTES)?));
            }
        }
        elf.check_segments()?;
        // The first section means nothing, and patchelf has been known to leave rubbish in it.
        for (index, section) in sections.iter().enumerate().skip(1) {
            let Some((offset, size)) = section.file_range(endian) else { continue };
            let extent = contents.extent(offset, size)?;
            if index == usize::from(header.e_shstrndx(endian).0) {
                elf.section_names = contents.table(extent.clone())?;
            }
            elf.sections.push((section.sh_name(endian) as usize, extent));
        }
        let table = contents.table(dynamic)?;
        let entries = table.chunks_exact(size_of::<H::Dyn>());
        let entries = entries.filter_map(|bytes| object::pod::from_bytes::<H::Dyn>(bytes).ok());
        let entries = entries.map(|(entry, _)| (entry.d_tag(endian), entry.val(endian)));
        elf.link(contents, &entries.take_while(|(tag, _)| *tag != elf::DT_NULL).collect::<Vec<_>>())?;
        Ok(Some(elf))
    }

    /// Segments are searched, so many that cover the same bytes would make that endless.
    fn check_segments(&self) -> Result<(), Unreadable> {
        let extents = || self.segments.iter().map(|segment| &segment.extent);
        let end =
            extents().map(|extent| extent.end).max().ok_or(Unreadable::Malformed("it loads nothing"))?;
        let total = extents().fold(0u64, |total, extent| total.saturating_add(extent.end - extent.start));
        (total / 4 <= end).then_some(()).ok_or(Unreadable::Malformed("its segments overlap"))
    }

    fn link(
        &mut self,
        contents: &mut Contents,
        entries: &[(elf::DynamicTag, u64)],
    ) -> Result<(), Unreadable> {
        let value = |wanted| entries.iter().find(|(tag, _)| *tag == wanted).map(|(_, value)| *value);
        // Older linkers set no flag, but only a library has a name of its own.
        self.is_program |= value(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0)
            || (!self.is_static && value(elf::DT_SONAME).is_none());
        let Some(address) = value(elf::DT_STRTAB) else { return Ok(()) };
        let misplaced = Unreadable::Malformed("the names of its libraries are outside it");
        let names = self.at(address, value(elf::DT_STRSZ).unwrap_or(0)).ok_or(misplaced)?;
        let mut name = |offset: u64| {
            let bytes = contents.head(names.start.saturating_add(offset)..names.end, limits::NAME_BYTES);
            bytes.map(|bytes| text(terminated(&bytes)))
        };
        for (_, offset) in entries.iter().filter(|(tag, _)| *tag == elf::DT_NEEDED) {
            let library = name(*offset)?;
            let is_openssl = library.starts_with("libcrypto.so") || library.starts_with("libssl.so");
            if is_openssl && self.needed.len() < limits::LIBRARIES {
                self.needed.push(library);
            }
        }
        if let Some(offset) = value(elf::DT_RUNPATH).or(value(elf::DT_RPATH)) {
            self.run_path = name(offset)?;
        }
        self.dynamic_names = names;
        Ok(())
    }

    /// Where the file has the `size` bytes that are loaded at `address`.
    pub fn at(&self, address: u64, size: u64) -> Option<Extent> {
        self.segments.iter().find_map(|segment| {
            let start = segment.extent.start.checked_add(address.checked_sub(segment.address)?)?;
            Some(start..start.checked_add(size).filter(|end| *end <= segment.extent.end)?)
        })
    }

    pub fn has_sections(&self) -> bool {
        !self.section_names.is_empty()
    }

    pub fn section(&self, name: &str) -> Option<Extent> {
        let is_named = |at: usize| {
            let rest = self.section_names.get(at..).and_then(|names| names.strip_prefix(name.as_bytes()));
            rest.is_some_and(|rest| rest.first() == Some(&0))
        };
        self.sections.iter().find(|(at, _)| is_named(*at)).map(|(_, extent)| extent.clone())
    }

    /// All that is loaded.
    pub fn loaded(&self) -> Vec<Extent> {
        self.segments.iter().map(|segment| segment.extent.clone()).collect()
    }

    /// What is loaded and may be written.
    pub fn variables(&self) -> Vec<Extent> {
        self.segments.iter().filter(|each| each.is_writable).map(|segment| segment.extent.clone()).collect()
    }

    /// Where its strings are.
    pub fn constants(&self) -> Vec<Extent> {
        self.section(".rodata").map_or_else(|| self.loaded(), |section| vec![section])
    }

    /// The names of its symbols, of which a stripped file has only the dynamic ones.
    pub fn symbol_names(&self) -> Vec<Extent> {
        self.section(".strtab").into_iter().chain([self.dynamic_names.clone()]).collect()
    }
}
