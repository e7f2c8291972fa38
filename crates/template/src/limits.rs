//! Bounds on a template, so that a runaway one ends in an error.

/// Levels of blocks and parentheses in a template's text, and of lists and maps in a value.
pub const DEEPEST_NESTING: usize = 100;

/// Blocks, parentheses and `template` calls that are under way at once. This fits a 2 MiB stack.
pub const DEEPEST_RECURSION: usize = 300;

/// Steps in one run. An action, an operand, a turn of a loop, an item that a function takes or returns,
/// and [`BYTES_PER_STEP`] of text are each one.
pub const MOST_STEPS: usize = 50_000_000;

/// Bytes of text that cost one step to handle.
pub const BYTES_PER_STEP: usize = 16;

/// Bytes in the output, and in any one value. Kubernetes stores no object of a tenth this size.
pub const LONGEST_TEXT: usize = 16 << 20;

/// Items in any one value, at all its levels.
pub const MOST_ITEMS: usize = LONGEST_TEXT / BYTES_PER_STEP;

/// Refuses text of `length` bytes before it is made.
pub(crate) fn fits(length: usize) -> Result<(), String> {
    if length > LONGEST_TEXT { Err(too_large()) } else { Ok(()) }
}

pub(crate) fn too_large() -> String {
    format!("the result is larger than {} MiB", LONGEST_TEXT >> 20)
}

pub(crate) fn too_deep() -> String {
    format!("this is nested more than {DEEPEST_NESTING} levels deep")
}
