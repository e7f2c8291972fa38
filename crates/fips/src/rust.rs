//! Which cryptography a Rust program carries, from its list of crates, its symbols and its source paths.

use std::collections::BTreeSet;
use std::io::Read;

use serde::Deserialize;

use crate::contents::{Contents, Hit, Unreadable};
use crate::elf::Elf;
use crate::limits;

const RING: &str = "ring";
const AWS_LC: &str = "aws-lc-rs";
const AWS_LC_FIPS: &str = "aws-lc-fips-sys";
const OPENSSL: &str = "openssl";

/// Crates that implement cryptography or bind a copy of it. rustls is not one: it takes a provider.
const CRATES: &str = "ring aws-lc-rs aws-lc-sys aws-lc-fips-sys boring boring-sys graviola libsodium-sys mbedtls \
    orion openssl openssl-sys aes aes-gcm aes-gcm-siv argon2 bcrypt blake2 blake3 blowfish chacha20poly1305 \
    curve25519-dalek des dsa ecdsa ed25519-dalek hkdf hmac k256 md-5 md5 ml-kem p256 p384 p521 pbkdf2 poly1305 rsa \
    salsa20 scrypt secp256k1 sha1 sha2 sha3 x25519-dalek";

/// The prefixes that crates give to the symbols of their C code.
const PREFIXES: [(&[u8], &str); 3] =
    [(b"ring_core_", RING), (b"aws_lc_fips_", AWS_LC_FIPS), (b"aws_lc_0_", AWS_LC)];

#[derive(Clone, Debug)]
pub(crate) struct Rust {
    /// The crates with cryptography outside any FIPS module.
    pub own: Vec<&'static str>,
    /// Whether it carries AWS-LC's FIPS module.
    pub has_module: bool,
    /// Whether it has a list of crates or its symbols, so that finding nothing means something.
    pub is_legible: bool,
}

/// What `cargo auditable` records.
#[derive(Deserialize)]
struct Dependencies {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    kind: Option<String>,
}

impl Rust {
    /// `None` if it has no Rust in it.
    pub fn read(contents: &mut Contents, elf: &Elf) -> Result<Option<Self>, Unreadable> {
        let list = elf.section(".dep-v0");
        let is_rust = list.is_some()
            || contents.has(elf.section(".comment").as_slice(), [b"rustc version"])?[0]
            || contents.has(&elf.constants(), [b"library/core/src/", b"src/libcore/"])?.contains(&true);
        if !is_rust {
            return Ok(None);
        }
        let (mut found, mut is_legible) = (BTreeSet::new(), false);
        if let Some(packages) =
            list.map(|list| contents.table(list)).transpose()?.and_then(|list| packages(&list))
        {
            let linked = packages.iter().filter(|package| package.kind.as_deref() != Some("build"));
            found.extend(linked.filter_map(|package| known(package.name.as_bytes())));
            is_legible = true;
        }
        for extent in elf.symbol_names() {
            let needles = [b"_ZN", b"Cs".as_slice(), PREFIXES[0].0, PREFIXES[1].0, PREFIXES[2].0];
            contents.search(&extent, &needles, |hit| {
                let name = crate_of_symbol(&hit);
                is_legible |= name == Some(b"core") && extent != elf.dynamic_names;
                found.extend(name.and_then(known));
                let is_whole = hit.before.last() == Some(&0);
                found.extend(
                    PREFIXES
                        .iter()
                        .filter(|(prefix, _)| is_whole && *prefix == hit.needle)
                        .map(|each| each.1),
                );
            })?;
        }
        for extent in elf.constants() {
            contents.search(&extent, &[b"/src/"], |hit| {
                found.extend(crate_of_path(hit.before).and_then(known))
            })?;
        }
        if found.contains(AWS_LC) && has_integrity_test(contents, elf)? {
            found.insert(AWS_LC_FIPS);
        }
        Ok(Some(Self::conclude(found, is_legible, !elf.needed.is_empty())))
    }

    fn conclude(mut found: BTreeSet<&'static str>, is_legible: bool, links_openssl: bool) -> Self {
        // BoringSSL has that test too, and stays a finding under its own name.
        let is_boring = found.iter().any(|name| name.starts_with("boring"));
        let has_module = found.remove(AWS_LC_FIPS) && !is_boring;
        let has_aws_lc = found.remove(AWS_LC) | found.remove("aws-lc-sys");
        let has_openssl = found.remove(OPENSSL) | found.remove("openssl-sys");
        found.extend((has_aws_lc && !has_module).then_some(AWS_LC));
        found.extend((has_openssl && !links_openssl).then_some("a copy of OpenSSL"));
        Self { own: found.into_iter().collect(), has_module, is_legible }
    }
}

/// The module's own test, which only a FIPS build has. The module keeps its constants among its code, to hash them.
fn has_integrity_test(contents: &mut Contents, elf: &Elf) -> Result<bool, Unreadable> {
    let mut has = false;
    for extent in elf.constants().into_iter().chain(elf.section(".text")) {
        // It is looked for in parts, since drover must not find the needle in itself.
        contents.search(&extent, &[b"IPS integrity test"], |hit| {
            has |= hit.before.last() == Some(&b'F') && hit.after.first() == Some(&0);
        })?;
    }
    Ok(has)
}

fn packages(compressed: &[u8]) -> Option<Vec<Package>> {
    let mut json = Vec::new();
    flate2::read::ZlibDecoder::new(compressed).take(limits::TABLE_BYTES).read_to_end(&mut json).ok()?;
    Some(serde_json::from_slice::<Dependencies>(&json).ok()?.packages)
}

/// Symbols spell a crate's hyphens as underscores.
fn known(name: &[u8]) -> Option<&'static str> {
    static NAMES: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| CRATES.split(' ').collect());
    let spelled = || name.iter().map(|byte| if *byte == b'_' { b'-' } else { *byte });
    NAMES.iter().copied().find(|known| known.len() == name.len() && known.bytes().eq(spelled()))
}

/// The crate in `_ZN4sha2…`, or in the newer `…Cs1a2B_4sha2…`.
fn crate_of_symbol<'a>(hit: &Hit<'a>) -> Option<&'a [u8]> {
    let counted = match hit.needle {
        b"_ZN" => hit.after,
        b"Cs" => hit.after[hit.after.iter().position(|byte| !byte.is_ascii_alphanumeric())?..]
            .strip_prefix(b"_")?,
        _ => return None,
    };
    let (digits, rest) = counted.split_at(counted.iter().position(|byte| !byte.is_ascii_digit())?);
    rest.get(..str::from_utf8(digits).ok()?.parse().ok()?)
}

/// The crate in `…/sha2-0.10.8` or `…vendor/sha2`, which panics' messages name.
fn crate_of_path(path: &[u8]) -> Option<&[u8]> {
    let (parent, directory) = path.split_at(memchr::memrchr(b'/', path)? + 1);
    let is_version = |rest: &[u8]| {
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        digits > 0 && rest.get(digits) == Some(&b'.')
    };
    match memchr::memchr_iter(b'-', directory).find(|at| is_version(&directory[at + 1..])) {
        Some(at) => Some(&directory[..at]),
        None => parent.ends_with(b"vendor/").then_some(directory),
    }
}
