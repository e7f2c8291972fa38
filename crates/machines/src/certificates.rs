//! Approves kubelets' certificate requests where they match a Machine. It denies none.

mod controller;
mod decide;
mod request;

pub use self::controller::run;
