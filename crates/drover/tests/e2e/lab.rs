//! Checks against other people's programs, and what needs root. `lab/run` provides both.

mod adoption;
mod drop_ins;
mod fips;
mod full_disk;
mod hosts;
mod ignition;
mod isolation;
mod oc;
mod operators;
mod random_config;
mod systemd;
mod tree;
mod zero_touch;
