//! Bounds on input, far above real use, that keep a hostile file from exhausting memory or the stack.

/// The size of one file. The API server refuses an object above 3 MiB, and a file may hold many.
pub const FILE_BYTES: u64 = 64 << 20;

/// Levels of nesting in one document. The deepest CRDs in common use have about 40.
pub const DEPTH: usize = 100;

/// The memory that the anchors and aliases of one file may expand to.
pub const ALIAS_BYTES: usize = 128 << 20;

pub(crate) fn too_deep() -> String {
    format!("nesting is deeper than the limit of {DEPTH} levels")
}

/// The parsers look ahead, so their own limits, which are higher, can be reached first.
pub(crate) fn syntax_fault(language: &str, cause: &str) -> String {
    if cause == "recursion limit exceeded" { too_deep() } else { format!("invalid {language}: {cause}") }
}
