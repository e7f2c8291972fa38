//! Bounds on what is held in memory of one file, far above real use. Those on an image are `drover_image`'s.

/// A table that is read whole: section names, dynamic entries, or a list of dependencies.
pub const TABLE_BYTES: u64 = 8 << 20;

/// A text file that is kept, or the loader's cache.
pub const TEXT_BYTES: u64 = 4 << 20;

/// One name or search path, as on Linux.
pub const NAME_BYTES: u64 = 4096;

/// The libraries of OpenSSL that one program names, and the entries kept of the loader's cache.
pub const LIBRARIES: usize = 64;

/// One program in a layer, which is copied to a temporary file because it is read out of order.
pub const PROGRAM_BYTES: u64 = 8 << 30;

/// The files of one image about which something is kept. A whole desktop system has some thousands.
pub const PROGRAMS: usize = 100_000;
