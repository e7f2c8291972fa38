//! Sprig's encodings and checksums.

use aws_lc_rs::digest;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Arguments, Entry, Outcome};
use crate::Value;

const BASE32_DIGITS: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

const ADLER_MODULUS: u32 = 65521;

pub(super) const FUNCTIONS: &[Entry] = &[
    ("b64enc", 1..=1, |args| Ok(STANDARD.encode(args.text(0)?).into())),
    ("b64dec", 1..=1, |args| decode(args, "base64", |text| STANDARD.decode(text).ok())),
    ("b32enc", 1..=1, |args| Ok(to_base32(args.text(0)?.as_bytes()).into())),
    ("b32dec", 1..=1, |args| decode(args, "base32", from_base32)),
    ("sha1sum", 1..=1, |args| hash(args, &digest::SHA1_FOR_LEGACY_USE_ONLY)),
    ("sha256sum", 1..=1, |args| hash(args, &digest::SHA256)),
    ("adler32sum", 1..=1, |args| {
        let (low, high) = args.text(0)?.bytes().fold((1, 0), |(low, high), byte| {
            let low = (low + u32::from(byte)) % ADLER_MODULUS;
            (low, (high + low) % ADLER_MODULUS)
        });
        Ok((high << 16 | low).to_string().into())
    }),
];

fn hash(args: Arguments, algorithm: &'static digest::Algorithm) -> Outcome {
    Ok(hex::encode(digest::digest(algorithm, args.text(0)?.as_bytes())).into())
}

fn decode(args: Arguments, encoding: &str, decode: fn(&str) -> Option<Vec<u8>>) -> Outcome {
    let bytes =
        decode(&args.text(0)?.replace(['\r', '\n'], "")).ok_or_else(|| format!("this is not {encoding}"))?;
    String::from_utf8(bytes).map(Value::from).map_err(|_| "the result is not UTF-8 text".into())
}

fn to_base32(bytes: &[u8]) -> String {
    let groups = bytes.chunks(5).flat_map(|group| {
        let bits = group.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)) << (8 * (5 - group.len()));
        let digit = move |at: usize| char::from(BASE32_DIGITS[(bits >> (35 - 5 * at)) as usize % 32]);
        (0..8).map(move |at| if 5 * at < 8 * group.len() { digit(at) } else { '=' })
    });
    groups.collect()
}

fn from_base32(text: &str) -> Option<Vec<u8>> {
    let (mut bytes, mut bits, mut count) = (Vec::new(), 0, 0);
    for digit in text.trim_end_matches('=').bytes() {
        bits = (bits << 5 | BASE32_DIGITS.iter().position(|known| *known == digit)?) & 0xffff;
        count += 5;
        if count >= 8 {
            count -= 8;
            bytes.push((bits >> count) as u8);
        }
    }
    (text.len() == bytes.len().div_ceil(5) * 8).then_some(bytes)
}
