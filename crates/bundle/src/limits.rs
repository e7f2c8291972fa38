//! Bounds on bundles and catalogs, far above real use, that keep a hostile one from exhausting memory.

/// The files of one bundle, which are held in memory. The largest real ones have some tens of MiB.
pub const BUNDLE_BYTES: u64 = 256 << 20;

/// The files and directories of one bundle.
pub const BUNDLE_FILES: usize = 20_000;

/// One document of a catalog. Older catalogs hold a bundle's every object in one.
pub const CATALOG_DOCUMENT_BYTES: u64 = 64 << 20;

/// The line breaks and punctuation of one such document, which bound its values. Each value takes up to some hundred
/// bytes, however short its text.
pub const CATALOG_DOCUMENT_SEPARATORS: usize = 500_000;

/// All the `.indexignore` files of one catalog. A real one has a few lines.
pub const IGNORE_BYTES: usize = 1 << 20;

/// The memory that one catalog's index may take: enough for about 100,000 bundles. Public catalogs have some thousands.
pub const INDEX_BYTES: usize = 128 << 20;

/// A condition's message, by the API's own rule.
pub const MESSAGE_BYTES: usize = 32_768;
