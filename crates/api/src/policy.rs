//! Policies, and the kinds that place them on clusters. They keep unknown fields as [sites](crate::site) do.

mod binding;
mod configuration;
mod governance;
mod placement;
mod upgrade;

pub use self::binding::*;
pub use self::configuration::*;
pub use self::governance::*;
pub use self::placement::*;
pub use self::upgrade::*;
