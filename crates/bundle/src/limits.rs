//! Bounds on bundles and catalogs, far above real use, that keep a hostile one from exhausting memory.

/// The files of one bundle, which are held in memory. The largest real ones have some tens of MiB.
pub const BUNDLE_BYTES: u64 = 256 << 20;

/// The files and directories of one bundle.
pub const BUNDLE_FILES: usize = 20_000;

/// One document of a catalog. Older catalogs hold a bundle's every object in one.
pub const CATALOG_DOCUMENT_BYTES: u64 = 64 << 20;

/// The memory that one catalog's index may take: enough for some hundred thousand bundles.
pub const INDEX_BYTES: usize = 512 << 20;

/// A condition's message, by the API's own rule.
pub const MESSAGE_BYTES: usize = 32_768;
