//! What a Go program says of its cryptography.

mod build;
mod functions;

use std::collections::BTreeSet;

pub(crate) use self::build::Build;
use crate::contents::{Contents, Unreadable, terminated, text};
use crate::elf::Elf;
use crate::limits;

/// The packages through which the first backend was built, over its life.
const FIRST_LOADERS: [&[u8]; 3] = [
    b"vendor/github.com/golang-fips/openssl-fips/openssl.",
    b"vendor/github.com/golang-fips/openssl/openssl.",
    b"crypto/internal/boring.",
];
const FIRST_LOADER: &[u8] = b"_Cfunc__goboringcrypto_DLOPEN_OPENSSL\0";
const SECOND_LOADER: &[u8] = b"vendor/github.com/golang-fips/openssl/v2.dlopen\0";
const LIBCRYPTO: &str = "libcrypto.so";

/// How a toolchain with the golang-fips patches reaches OpenSSL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Backend {
    /// Up to Go 1.21, it loads the one library that it was compiled against. These are the ones that it names.
    Fixed(Vec<String>),
    /// Later, it tries each version that it knows.
    Searching,
}

#[derive(Clone, Debug)]
pub(crate) struct Go {
    pub build: Build,
    pub uses_crypto: bool,
    pub has_cgo_runtime: bool,
    pub backend: Option<Backend>,
    /// Whether it ends itself on a host in FIPS mode, unless it has loaded OpenSSL.
    pub is_strict: bool,
    /// Whether it always does, since its toolchain left the backend out.
    pub refuses_fips_mode: bool,
}

impl Go {
    /// `None` if it is not a Go program.
    pub fn read(contents: &mut Contents, elf: &Elf) -> Result<Option<Self>, Unreadable> {
        let Some(build) = Build::read(contents, elf)? else { return Ok(None) };
        let names = functions::names(contents, elf)?;
        let [uses_crypto, has_first, has_second, has_cgo_stack, has_strict_check] = contents.has(
            std::slice::from_ref(&names),
            [b"crypto", FIRST_LOADER, SECOND_LOADER, b"_cgo_topofstack", b".strictFIPS"],
        )?;
        let mut is_fixed = false;
        if has_first {
            contents.search(&names, &[FIRST_LOADER], |hit| {
                is_fixed |= FIRST_LOADERS.iter().any(|package| hit.before.ends_with(package));
            })?;
        }
        let backend = match (has_second, is_fixed) {
            (true, _) => Some(Backend::Searching),
            (false, true) => Some(Backend::Fixed(libraries(contents, elf)?)),
            (false, false) => None,
        };
        let has_cgo_runtime = has_cgo_stack
            || contents.has(&elf.symbol_names(), [b"cgo_init", b"_cgo_topofstack"])?.contains(&true);
        // The linker keeps only the message of a check that is called and is not empty.
        let constants = if has_strict_check { elf.constants() } else { Vec::new() };
        let [is_strict, refuses_fips_mode] = contents.has(
            &constants,
            [b"but the required OpenSSL backend is", b"but this binary is not compiled with FIPS"],
        )?;
        Ok(Some(Self { build, uses_crypto, has_cgo_runtime, backend, is_strict, refuses_fips_mode }))
    }

    /// Whether it is meant to use Go's own module, and not OpenSSL. From 1.27 there is no other way.
    pub fn is_native(&self) -> bool {
        match self.build.minor {
            ..24 => false,
            24 | 25 => self.build.enables_module && self.backend.is_none(),
            26 => self.build.enables_module,
            27.. => true,
        }
    }
}

/// The versions of libcrypto that its C code names.
fn libraries(contents: &mut Contents, elf: &Elf) -> Result<Vec<String>, Unreadable> {
    let mut found = BTreeSet::new();
    for extent in elf.constants() {
        contents.search(&extent, &[LIBCRYPTO.as_bytes()], |hit| {
            let version = terminated(hit.after);
            let is_version = version.iter().all(|byte| matches!(byte, b'.' | b'0'..=b'9'));
            if is_version && found.len() < limits::LIBRARIES {
                found.insert(format!("{LIBCRYPTO}{}", text(version)));
            }
        })?;
    }
    Ok(found.into_iter().collect())
}

/// A number of `size` bytes at `offset`.
fn number(bytes: &[u8], offset: usize, size: usize, is_big_endian: bool) -> Option<u64> {
    let bytes = bytes.get(offset..offset.checked_add(size)?)?.iter();
    let push = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
    Some(if is_big_endian { bytes.fold(0, push) } else { bytes.rev().fold(0, push) })
}
