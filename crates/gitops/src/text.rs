//! Digests, and text that must fit in a status.

use aws_lc_rs::digest::{SHA256, digest};

/// Items that a message spells out.
const MOST_NAMED: usize = 10;

/// A server's refusal may quote a whole object.
const ITEM_BYTES: usize = 600;

/// The first half of a SHA-256.
pub type Digest = [u8; 16];

pub fn digest_of(bytes: impl AsRef<[u8]>) -> Digest {
    let whole = digest(&SHA256, bytes.as_ref());
    std::array::from_fn(|index| whole.as_ref()[index])
}

/// For comparisons inside one process.
pub fn hash_of(value: impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(
        &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(),
        value,
    )
}

pub fn clipped(text: &str) -> String {
    let end = text.floor_char_boundary(ITEM_BYTES);
    format!("{}{}", &text[..end], if end < text.len() { "..." } else { "" })
}

/// The first few, and how many more there are.
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    drover_manifest::listed(items.into_iter().map(|item| clipped(&item.to_string())), MOST_NAMED)
}

/// A commit as git abbreviates it. Any other revision stays whole.
pub fn short(revision: &str) -> &str {
    let is_commit = revision.len() >= 32 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_commit { &revision[..7] } else { revision }
}
