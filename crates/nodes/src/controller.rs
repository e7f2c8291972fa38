//! The cluster's side of node configuration.
//!
//! Every write names the version of the object that it was decided on, so a pass is safe to repeat and to
//! interrupt, and a stale view costs only a retry.

mod collect;
mod drains;
mod pools;
mod publish;
mod settings;

use drover_kubernetes::Cluster;

pub use self::pools::is_caught_up;

/// Renders each pool's config, rolls it out, and drains nodes when their agents ask. It never returns.
pub async fn run(cluster: Cluster) {
    tokio::join!(
        pools::run(&cluster),
        drains::run(&cluster),
        collect::run(&cluster),
        settings::run(&cluster)
    );
}
