//! Bundles and catalogs that the tests write. What needs a server is among drover's end-to-end tests.
#![cfg(test)]

mod catalogs;
mod certificates;
mod crds;
mod registry;

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is missing from:\n{text}");
}
