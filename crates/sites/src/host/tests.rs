//! The real decisions, run against a simulated server and API object.

mod adoption;
mod life;
mod world;
