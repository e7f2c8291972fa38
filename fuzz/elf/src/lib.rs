//! The readers of ELF, Go's tables and Rust's symbols in `drover-fips`, compiled without its registry client.
#![allow(dead_code, reason = "only a part of each module is reached")]

/// A directory is named, so that `go` finds the modules inside it.
#[path = "../../../crates/fips/src"]
mod product {
    pub mod contents;
    pub mod elf;
    pub mod file;
    pub mod go;
    pub mod limits;
    pub mod rust;
}
#[path = "../../../crates/fips/tests/fips/synthetic.rs"]
mod synthetic;

use std::io::Cursor;

use crate::product::file::{File, Interest};
use crate::product::{contents, elf, go, limits, rust};
use crate::synthetic::Elf;

/// Reads the input as a program or a library. What is kept of it is bounded.
pub fn program(input: &[u8]) {
    if let File::Program(program) = File::read(Interest::Libcrypto, &mut Cursor::new(input)) {
        assert!(program.needed.len() <= limits::LIBRARIES);
    }
}

/// The synthetic programs of the tests.
pub fn seeds() -> Vec<Vec<u8>> {
    let go = Elf::go("go1.24.4", &["CGO_ENABLED=1", "-tags=no_openssl"], &["crypto/sha256.New"]);
    let rust = Elf::rust().symbols(&["_ZN4sha23newE", "_RNvCs1_4core3fmt", "aws_lc_0_1"]);
    let rust = rust.strings(&["/vendor/a-1.0/src/b.rs"]).section(".dep-v0", b"x\x9c\x03\0\0\0\0\x01");
    vec![
        synthetic::bad_program(),
        synthetic::good_program(),
        synthetic::libcrypto_3(),
        Elf { is_big_endian: true, before_table: Some(vec![0xff; 9]), ..go.clone() }.bytes(),
        Elf { lacks_section_headers: true, ..go }.bytes(),
        Elf { run_path: Some("$ORIGIN"), loader: Some("/ld.so"), ..rust.needing("libcrypto.so.3") }.bytes(),
    ]
}
