//! Says whether programs will run in FIPS mode, by reading them and never by running them.
//!
//! Reading leaves a few facts about each file in a [`Root`]. Two functions without I/O decide from those:
//! [`Root::scan`], whether every program keeps to a FIPS module, and [`Root::start`], the narrower question of
//! whether one container would start on a host in FIPS mode.

mod container;
mod contents;
mod elf;
mod exceptions;
mod file;
mod go;
mod judge;
mod libcrypto;
pub mod limits;
mod report;
mod root;
mod rule;
mod rust;
mod sarif;
mod start;

use drover_image::{Access, Reference};

pub use crate::exceptions::{Exceptions, InvalidExceptions};
pub use crate::report::{Container, Finding, Kind, Level, Report, Scanned, Target, Verdict};
pub use crate::root::Root;
pub use crate::rule::Rule;
pub use crate::start::{Launch, Start};

/// Whether a container of this image would start on a host in FIPS mode. It blocks, and reads the whole image.
pub fn would_start(
    image: &Reference,
    access: &Access,
    launch: &Launch,
) -> Result<Start, drover_image::Error> {
    Ok(Root::pull(image, access)?.start(launch))
}
