//! What a sync would change, object by object, for a command line.

use std::sync::Arc;

use drover_api::application::Application;
use drover_api::project::AppProject;
use drover_kubernetes::{Cluster, Id, Step};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::api::ListParams;
use serde_json::Value;

use crate::compare::{Comparison, Knowledge, Row, State, compare, predict};
use crate::context::{Context, Engine, Surroundings};
use crate::destination::SECRET_TYPE;
use crate::target::Target;
use crate::{Error, REQUESTS_AT_ONCE, Settings};

/// One object that is out of sync.
pub struct Difference {
    /// Which one.
    pub id: Id,
    /// As it is, unless it is missing.
    pub live: Option<Value>,
    /// As a sync would leave it, unless it has left the repository.
    pub synced: Option<Value>,
    /// Why the API server would refuse it. `synced` is then only what the repository gives.
    pub refusal: Option<String>,
}

/// How an Application's cluster differs from its repository.
pub struct Preview {
    /// The objects that are out of sync.
    pub differences: Vec<Difference>,
    /// The faults of site files that were left out, and of objects that the project forbids.
    pub errors: Vec<String>,
}

/// Fetches and renders an Application's sources here, and asks its destination what applying them would give.
///
/// `revisions` names others than the spec's, where it is not empty. Nothing is changed.
pub async fn preview(
    cluster: &Cluster,
    settings: Settings,
    application: Application,
    revisions: &[String],
) -> Result<Preview, Error> {
    let (client, namespace) = (cluster.client(), &settings.namespace);
    let project = Api::<AppProject>::namespaced(client.clone(), namespace)
        .get_opt(application.spec.project_name())
        .await;
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace)
        .list(&ListParams::default().labels(SECRET_TYPE))
        .await;
    let config_maps = Api::<ConfigMap>::namespaced(client, namespace).list(&ListParams::default()).await;
    let around = Surroundings {
        project: project.step(|| "read the project".into())?.map(Arc::new),
        secrets: readable(secrets.step(|| "list the repository Secrets".into()).map(|list| list.items))?,
        config_maps: readable(config_maps.step(|| "list the known hosts".into()).map(|list| list.items))?,
    };
    let context = Engine::new(cluster.clone(), settings).admit(Arc::new(application), around).await?;
    let target = context.render(context.resolve(revisions).await?).await?;
    let comparison = compare(&context, Some(&target), &mut Knowledge::default()).await?;
    let rows = comparison.rows.iter().filter(|row| {
        (row.needs_applying() || row.state == State::Extra) && !crate::status::is_tolerated(row)
    });
    let asked: Vec<_> = rows.map(|row| Box::pin(difference(&context, &target, &comparison, row))).collect();
    let mut differences: Vec<Difference> =
        stream::iter(asked).buffered(REQUESTS_AT_ONCE).try_collect().await?;
    differences.retain(|difference| difference.live != difference.synced);
    Ok(Preview { differences, errors: [&target.errors[..], &comparison.refusals].concat() })
}

/// A user who may not read these has credentials of their own, or needs none.
fn readable<K>(listed: Result<Vec<K>, drover_kubernetes::Error>) -> Result<Vec<Arc<K>>, Error> {
    match listed {
        Err(error) if error.is_refusal() => Ok(Vec::new()),
        listed => Ok(listed?.into_iter().map(Arc::new).collect()),
    }
}

async fn difference(
    context: &Context,
    target: &Target,
    comparison: &Comparison,
    row: &Row,
) -> Result<Difference, Error> {
    let mut difference = Difference { id: row.id.clone(), live: None, synced: None, refusal: None };
    difference.synced =
        row.desired.as_ref().map(|desired| context.body(target, desired, &row.id)).transpose()?;
    let Some(watched) = comparison.watched(&row.id).filter(|_| row.live.is_some()) else {
        return Ok(difference);
    };
    if let Some(desired) = &row.desired {
        match predict(context, target, watched, &row.id, desired).await {
            Ok(None) => return Ok(difference),
            Ok(Some(prediction)) => {
                return Ok(Difference {
                    live: Some(prediction.live),
                    synced: Some(prediction.applied),
                    ..difference
                });
            }
            Err(Error::Request(error)) if error.status().is_some() => {
                difference.refusal = Some(error.cause())
            }
            Err(error) => return Err(error),
        }
    }
    difference.live = watched.read(&row.id, watched.version()).await?;
    Ok(difference)
}
