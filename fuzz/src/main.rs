//! Every fuzz target. `FUZZ_TARGET` picks one, and its seeds are written to the directory `FUZZ_SEEDS`.
#![no_main]

mod ignition;
mod manifest;
#[allow(dead_code, reason = "only a part of the module is reached")]
#[path = "../../crates/repository/src/range.rs"]
mod range;
mod seeds;
mod template;

use std::sync::LazyLock;
use std::{env, fs, io};

struct Target {
    name: &'static str,
    run: fn(&[u8]),
    seeds: fn() -> io::Result<Vec<Vec<u8>>>,
}

static TARGETS: [Target; 9] = [
    Target { name: "manifest", run: manifest::read_and_write, seeds: seeds::manifests },
    Target { name: "editor", run: manifest::edit, seeds: seeds::manifests },
    Target { name: "ignition", run: ignition::configs, seeds: seeds::configs },
    Target { name: "data-url", run: ignition::data_url, seeds: seeds::data_urls },
    Target { name: "template", run: template::text, seeds: seeds::templates },
    Target { name: "functions", run: template::functions, seeds: || Ok(vec![vec![0; 8]]) },
    Target { name: "elf", run: drover_fuzz_elf::program, seeds: || Ok(drover_fuzz_elf::seeds()) },
    Target { name: "layer", run: drover_fuzz_image::layers, seeds: drover_fuzz_image::seeds },
    Target { name: "range", run: version_range, seeds: seeds::ranges },
];

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names no target")
});

libfuzzer_sys::fuzz_target!(init: write_seeds().expect("cannot write the seeds"), |input: &[u8]| {
    (TARGET.run)(input)
});

fn write_seeds() -> io::Result<()> {
    let Ok(directory) = env::var("FUZZ_SEEDS") else { return Ok(()) };
    let mut seeds = (TARGET.seeds)()?.into_iter().enumerate();
    seeds.try_for_each(|(number, seed)| fs::write(format!("{directory}/seed-{number}"), seed))
}

/// The input is a range, and a version on the next line. A version is inside the range that is itself.
fn version_range(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (text, written) = input.split_once('\n').unwrap_or((&input, "1.2.3"));
    let ranges = [range::Range::parse(text), range::Range::parse_strict(text)];
    let Some(version) = range::version(written) else { return };
    let [usual, strict] = ranges.map(|range| range.map(|range| range.allows(&version)));
    if version.pre.is_empty() && usual.is_some() && strict.is_some() {
        assert_eq!(usual, strict, "the dialects disagree");
    }
    assert!(range::Range::parse(&version.to_string()).is_some_and(|itself| itself.allows(&version)));
}
