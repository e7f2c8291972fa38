//! Checks against other people's programs, and what needs root. `lab/run` provides both.

mod ignition;
mod isolation;
mod oc;
mod systemd;
mod tree;
