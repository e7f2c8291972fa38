//! Damaged programs.

use drover_fips::{Exceptions, Target, Verdict};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::synthetic::{Elf, bad_program};

fn scan(bytes: &[u8]) -> Option<Target> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Target::of_program(file.path(), &Exceptions::default()).unwrap()
}

fn samples() -> Vec<Vec<u8>> {
    let go = Elf::go("go1.24.4", &["CGO_ENABLED=1"], &["crypto/sha256.New"]);
    let rust =
        Elf::rust().symbols(&["_ZN4sha23newE", "_RNvCs1_4core3fmt"]).strings(&["/vendor/a-1.0/src/b.rs"]);
    vec![
        bad_program(),
        Elf { is_big_endian: true, before_table: Some(vec![0xff; 9]), ..go.clone() }.bytes(),
        Elf { lacks_section_headers: true, ..go }.bytes(),
        Elf { run_path: Some("$ORIGIN"), ..rust.needing("libcrypto.so.3") }.bytes(),
    ]
}

#[test]
fn a_program_that_is_cut_short_anywhere_cannot_be_told() {
    let whole = bad_program();
    for length in 4..whole.len() {
        assert_eq!(scan(&whole[..length]).unwrap().verdict, Verdict::CannotTell, "{length}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_damage_to_a_program_causes_a_panic_or_a_finding_that_could_steer_a_terminal(
        mut bytes in select(samples()),
        damage in prop::collection::vec((any::<Index>(), prop_oneof![Just(0), Just(1), Just(0xff), any::<u8>()], 1..9usize), 1..6),
    ) {
        for (at, byte, length) in damage {
            let at = at.index(bytes.len());
            bytes[at..].iter_mut().take(length).for_each(|each| *each = byte);
        }
        for (_, finding) in scan(&bytes).iter().flat_map(Target::all_findings) {
            prop_assert!(!finding.message.contains(char::is_control), "{:?}", finding.message);
        }
    }
}
