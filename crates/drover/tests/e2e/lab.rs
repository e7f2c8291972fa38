//! Checks against other people's programs, and what needs root. `lab/run` provides both.

mod adoption;
mod fips;
mod hosts;
mod ignition;
mod isolation;
mod oc;
mod operators;
mod systemd;
mod tree;
