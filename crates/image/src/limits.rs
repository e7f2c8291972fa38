//! Bounds on an image, far above real use, that keep a hostile one from exhausting memory or the disk.

/// One manifest, index, configuration, token or credentials file. Registries refuse manifests above 4 MiB.
pub const DOCUMENT_BYTES: u64 = 16 << 20;

/// Indexes inside indexes. Real images have two at most.
pub const INDEX_DEPTH: usize = 8;

/// The layers of one image. Container runtimes stop at 500 or sooner.
pub const LAYERS: usize = 1000;

/// One layer or archive, packed or unpacked.
pub const LAYER_BYTES: u64 = 64 << 30;

/// The headers of one entry of an archive, which are held in memory.
pub const HEADER_BYTES: u64 = 1 << 20;

/// The memory that the names in all of an image's layers may take: enough for a million files.
pub const NAME_BYTES: u64 = 256 << 20;

/// The same for a directory, which may be a whole host's root, and is not a few compressed bytes from a stranger.
pub const DIRECTORY_NAME_BYTES: u64 = 1 << 30;

/// The names in one path.
pub const PATH_DEPTH: usize = 200;

/// What a symbolic link points to, as on Linux. It is read again for each path that goes through the link.
pub const TARGET_BYTES: u64 = 4095;

/// The links on the way to one file, as on Linux.
pub const LINKS: usize = 40;

/// The contents of an extracted directory.
pub const EXTRACTED_BYTES: u64 = 1 << 30;

/// The entries of an extracted directory.
pub const EXTRACTED_FILES: u64 = 100_000;
