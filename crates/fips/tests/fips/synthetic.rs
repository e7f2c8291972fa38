//! Synthetic ELF files, for tests with no compiler. They have the tables that a scan reads, and cannot be run.
#![allow(dead_code, reason = "two test programs share this file, and each uses a part")]

const BASE: u64 = 0x40_0000;

pub const FIRST_BACKEND: &str =
    "vendor/github.com/golang-fips/openssl/openssl._Cfunc__goboringcrypto_DLOPEN_OPENSSL";
pub const SECOND_BACKEND: &str = "vendor/github.com/golang-fips/openssl/v2.dlopen";
pub const NATIVE: &[&str] = &["CGO_ENABLED=0", "GOFIPS140=v1.0.0", "DefaultGODEBUG=fips140=on"];

/// A strict Go program that loads libcrypto.so.1.1, and ends itself in FIPS mode if its image lacks that.
pub fn bad_program() -> Vec<u8> {
    Elf::openssl_go("go1.21.9", FIRST_BACKEND).strings(&["libcrypto.so.1.1"]).strict().bytes()
}

/// A Go program with Go's own FIPS module, which needs no other file.
pub fn good_program() -> Vec<u8> {
    Elf::go("go1.26.3", NATIVE, &["crypto/sha256.New"]).statically().bytes()
}

/// OpenSSL 3's library, which also needs `ossl-modules/fips.so`.
pub fn libcrypto_3() -> Vec<u8> {
    Elf::library(&["EVP_default_properties_is_fips_enabled"]).bytes()
}

/// OpenSSL 1.1's library, with a FIPS module in it.
pub fn libcrypto_1_1() -> Vec<u8> {
    Elf::library(&["FIPS_mode", "FIPS_selftest"]).bytes()
}

/// A dynamically linked program by default.
#[derive(Clone, Debug, Default)]
pub struct Elf {
    pub is_big_endian: bool,
    pub is_library: bool,
    pub is_static: bool,
    pub lacks_section_headers: bool,
    /// Otherwise a dynamic one has a loader with no name, which no image can lack.
    pub loader: Option<&'static str>,
    pub needed: Vec<&'static str>,
    pub run_path: Option<&'static str>,
    pub exports: Vec<&'static str>,
    pub sections: Vec<(&'static str, Vec<u8>)>,
    /// With these, it gets Go's function table.
    pub functions: Option<Vec<&'static str>>,
    /// What comes before that table in `.data.rel.ro`. Otherwise it has a section of its own.
    pub before_table: Option<Vec<u8>>,
}

fn joined(names: &[&str]) -> Vec<u8> {
    names.iter().flat_map(|name| name.bytes().chain([0])).collect()
}

impl Elf {
    pub fn library(exports: &[&'static str]) -> Self {
        Self { is_library: true, is_static: true, exports: exports.to_vec(), ..Self::default() }
    }

    pub fn go(version: &str, settings: &[&str], functions: &[&'static str]) -> Self {
        let mut build = b"\xff Go buildinf:\x08\x02".to_vec();
        build.resize(32, 0);
        let settings: String = settings.iter().map(|setting| format!("build\t{setting}\n")).collect();
        for text in [version, &settings] {
            build.extend([text.len() as u8 | 0x80, (text.len() >> 7) as u8]);
            build.extend(text.bytes());
        }
        let functions = Some([&["go:buildid", "runtime.main"], functions].concat());
        Self { functions, ..Self::default() }.section(".go.buildinfo", &build)
    }

    pub fn openssl_go(version: &str, backend: &'static str) -> Self {
        Self::go(version, &["CGO_ENABLED=1"], &["crypto/sha256.New", "_cgo_topofstack", backend])
    }

    pub fn rust() -> Self {
        Self::default().strings(&["/rustc/0123/library/core/src/fmt/mod.rs"])
    }

    pub fn strict(mut self) -> Self {
        self.functions.as_mut().unwrap().push("crypto/internal/backend.strictFIPSOpenSSLRuntimeCheck");
        self.strings(&["FIPS mode is enabled, but the required OpenSSL backend is unavailable"])
    }

    pub fn statically(self) -> Self {
        Self { is_static: true, ..self }
    }

    pub fn needing(self, library: &'static str) -> Self {
        Self { needed: vec!["libc.so.6", library], ..self }
    }

    pub fn strings(self, strings: &[&str]) -> Self {
        self.section(".rodata", &joined(strings))
    }

    pub fn symbols(self, names: &[&str]) -> Self {
        self.section(".strtab", &joined(&[&[""], names].concat()))
    }

    /// Adds to a section.
    pub fn section(mut self, name: &'static str, bytes: &[u8]) -> Self {
        match self.sections.iter_mut().find(|(each, _)| *each == name) {
            Some((_, contents)) => contents.extend(bytes),
            None => self.sections.push((name, bytes.to_vec())),
        }
        self
    }

    /// Numbers, each with its width in bytes.
    fn pack(&self, fields: &[(u64, usize)]) -> Vec<u8> {
        let field = |&(value, width): &(u64, usize)| match self.is_big_endian {
            true => value.to_be_bytes()[8 - width..].to_vec(),
            false => value.to_le_bytes()[..width].to_vec(),
        };
        fields.iter().flat_map(field).collect()
    }

    /// The header and names of Go's function table, and the name of a source file after them.
    pub fn table(&self, functions: &[&str]) -> Vec<u8> {
        let names = joined(functions);
        let end = 72 + names.len() as u64;
        let words = [functions.len() as u64, 1, 0, 72, end, end, end, end].map(|word| (word, 8));
        let start = self.pack(&[(0xffff_fff1, 4), (0, 2), (1, 1), (8, 1)]);
        [start, self.pack(&words), names, joined(&["/home/crypto/main.go"])].concat()
    }

    pub fn bytes(&self) -> Vec<u8> {
        const HEADERS: u64 = 64 + 3 * 56 + 8;
        let mut names = vec![0];
        let mut name = |text: &str| {
            names.extend(joined(&[text]));
            (names.len() - text.len() - 1) as u64
        };
        let mut dynamic: Vec<_> = self.needed.iter().map(|library| (1, name(library))).collect();
        dynamic.extend(self.run_path.map(|path| (29, name(path))));
        for export in &self.exports {
            name(export);
        }
        dynamic.extend([(5, BASE + HEADERS), (10, names.len() as u64), (0, 0)]);
        let dynamic: Vec<_> = dynamic.into_iter().flat_map(|(tag, value)| [(tag, 8), (value, 8)]).collect();

        let mut sections = vec![(".dynstr", names), (".dynamic", self.pack(&dynamic))];
        sections.extend(self.loader.map(|path| (".interp", joined(&[path]))));
        sections.extend(self.sections.clone());
        sections.extend(self.functions.as_ref().map(|functions| match &self.before_table {
            Some(before) => (".data.rel.ro", [before.clone(), self.table(functions)].concat()),
            None => (".gopclntab", self.table(functions)),
        }));
        let titles: Vec<_> = [""].into_iter().chain(sections.iter().map(|(title, _)| *title)).collect();
        sections.push(("", joined(&titles)));

        let (mut body, mut table, mut title_at, mut places) = (Vec::new(), vec![0; 64], 1, Vec::new());
        for (title, contents) in &sections {
            let (at, size) = (HEADERS + body.len() as u64, contents.len() as u64);
            let title_offset = if title.is_empty() { 0 } else { title_at };
            table.extend(self.pack(&[(title_offset, 4), (1, 4), (0, 8), (BASE + at, 8), (at, 8), (size, 8)]));
            table.extend([0; 24]);
            title_at += title.len() as u64 + 1;
            places.push((at, size));
            body.extend(contents);
            body.resize(body.len().next_multiple_of(16), 0);
        }
        let end = HEADERS + body.len() as u64;
        let count = sections.len() as u64;
        let (table_at, count, last) =
            if self.lacks_section_headers { (0, 0, 0) } else { (end, count + 1, count) };
        let mut file = vec![0x7f, b'E', b'L', b'F', 2, 1 + u8::from(self.is_big_endian), 1];
        file.resize(16, 0);
        let (kind, machine) = (2 + u64::from(self.is_library), if self.is_big_endian { 22 } else { 62 });
        file.extend(self.pack(&[(kind, 2), (machine, 2), (1, 4), (BASE, 8), (64, 8), (table_at, 8), (0, 4)]));
        file.extend(self.pack(&[64, 56, 3, 64, count, last].map(|field| (field, 2))));
        let loader = self.loader.map_or((0, 0), |_| places[2]);
        for (kind, (at, size)) in
            [(1, (0, end)), (2, places[1]), (if self.is_static { 0 } else { 3 }, loader)]
        {
            file.extend(self.pack(&[(kind, 4), (6, 4)]));
            file.extend(self.pack(&[at, BASE + at, BASE + at, size, size, 8].map(|field| (field, 8))));
        }
        file.resize(HEADERS as usize, 0);
        [file, body, table].concat()
    }
}
