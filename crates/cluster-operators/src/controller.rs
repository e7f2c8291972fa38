//! Keeps the ClusterOperators and the ClusterVersion written.

use std::sync::Arc;
use std::time::Duration;

use drover_api::config::{self, ClusterOperator, ClusterVersion, ClusterVersionSpec, OWN_LABEL};
use drover_kubernetes::{Cluster, Error, Key, Kind, Next, Queue, Step};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use crate::ledger::{Assessor, Ledger, Watched};
use crate::{VERSION, decide};

/// Each pass waits this long first, so a fleet in motion costs one write for all that changed meanwhile.
const GATHERING: Duration = Duration::from_secs(1);

/// A subsystem, and the kinds that its health is made from.
pub struct Operator {
    name: &'static str,
    cluster: Cluster,
    queue: Queue,
    ledgers: Vec<Box<dyn Ledger>>,
}

impl Operator {
    /// One that is reported under this name.
    pub fn new(cluster: &Cluster, name: &'static str) -> Self {
        Self { name, cluster: cluster.clone(), queue: Queue::default(), ledgers: Vec::new() }
    }

    /// Adds a kind. It shares the cache that the subsystem's controllers have.
    #[must_use]
    pub fn with<K: Kind>(mut self, assess: Assessor) -> Self {
        let wake = waker(&self.queue, self.name);
        self.ledgers.push(Box::new(Watched::new(self.cluster.cache::<K>(), assess, wake)));
        self
    }

    async fn run(&self) {
        wake_on_own_object::<ClusterOperator>(&self.cluster, &self.queue, self.name);
        self.queue.run(1, |_| self.pass()).await;
    }

    async fn pass(&self) -> Result<Next, Error> {
        tokio::time::sleep(GATHERING).await;
        let mut tallies = Vec::new();
        for ledger in &self.ledgers {
            tallies.push(ledger.tally().await);
        }
        let blank = async { Ok(ClusterOperator::new(self.name, Default::default())) };
        let Some(old) = own(&self.cluster, self.name, blank).await? else { return Ok(Next::OnChange) };
        let status = Some(decide::operator(&old, &tallies, VERSION, Timestamp::now()));
        if status != old.status {
            self.cluster.update_status(&ClusterOperator { status, ..(*old).clone() }).await?;
        }
        Ok(Next::OnChange)
    }
}

/// Runs for ever.
pub async fn run(cluster: Cluster, operators: Vec<Operator>) {
    let queue = Queue::default();
    wake_on_own_object::<ClusterVersion>(&cluster, &queue, config::VERSION);
    let wake = waker(&queue, config::VERSION);
    cluster.cache::<ClusterOperator>().on_change(move |_| wake());
    let operators = futures::future::join_all(operators.iter().map(Operator::run));
    tokio::join!(operators, queue.run(1, |_| state_version(&cluster)));
}

async fn state_version(cluster: &Cluster) -> Result<Next, Error> {
    tokio::time::sleep(GATHERING).await;
    let operators = cluster.cache::<ClusterOperator>();
    operators.listed().await;
    let blank = async {
        let home = cluster.all::<Namespace>().get_metadata("kube-system").await;
        let cluster_id = home.step(|| "read the cluster's ID".into())?.uid().unwrap_or_default();
        Ok(ClusterVersion::new(config::VERSION, ClusterVersionSpec { cluster_id, ..Default::default() }))
    };
    let Some(old) = own(cluster, config::VERSION, blank).await? else { return Ok(Next::OnChange) };
    let status =
        Some(decide::version(&old, operators.list().iter().map(Arc::as_ref), VERSION, Timestamp::now()));
    if status != old.status {
        cluster.update_status(&ClusterVersion { status, ..(*old).clone() }).await?;
    }
    Ok(Next::OnChange)
}

fn waker(queue: &Queue, name: &'static str) -> impl Fn() + Send + Sync + use<> {
    let queue = queue.clone();
    move || queue.add(Key::named(name))
}

/// Asks for a first pass, and for another whenever the object is edited or deleted.
fn wake_on_own_object<K: Kind>(cluster: &Cluster, queue: &Queue, name: &'static str) {
    let wake = waker(queue, name);
    wake();
    cluster.cache::<K>().on_change(move |object| {
        if object.name_any() == name {
            wake();
        }
    });
}

/// The object of this name, which is made if it is missing. One that someone else has made is left alone.
async fn own<K: Kind>(
    cluster: &Cluster,
    name: &str,
    blank: impl Future<Output = Result<K, Error>>,
) -> Result<Option<Arc<K>>, Error> {
    let (cache, (label, owner)) = (cluster.cache::<K>(), OWN_LABEL);
    cache.listed().await;
    if let Some(found) = cache.get(&Key::named(name)) {
        return Ok(Some(found).filter(|found| found.labels().get(label).is_some_and(|value| value == owner)));
    }
    let mut new = blank.await?;
    new.labels_mut().insert(label.to_owned(), owner.to_owned());
    Ok(cluster.create(&new).await?.map(Arc::new))
}
