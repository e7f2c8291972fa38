//! Deletes the objects of an Application that is being deleted.

use std::time::Duration;

use drover_api::application::{Application, CASCADE_FINALIZER, Phase, SyncRequest};
use futures::{StreamExt, stream};
use kube::ResourceExt;
use serde_json::json;

use super::act::remove;
use super::operation;
use super::record::Record;
use super::verdict::weigh;
use super::worker::{RETRY, Worker};
use crate::compare::compare;
use crate::context::Context;
use crate::live::Propagation;
use crate::order::{self, Next, Progress};
use crate::tasks::{Work, deletions};
use crate::text::listed;
use crate::{Error, REQUESTS_AT_ONCE, status};

/// How its objects are deleted, if it asks for that.
pub fn finalizer(application: &Application) -> Option<Propagation> {
    application.finalizers().iter().find_map(|name| propagation(name))
}

fn propagation(finalizer: &str) -> Option<Propagation> {
    match finalizer.strip_prefix(CASCADE_FINALIZER)? {
        "" | "/foreground" => Some(Propagation::Foreground),
        "/background" => Some(Propagation::Background),
        _ => None,
    }
}

impl Worker {
    /// While anything is held nothing is deleted, so that taking the finalizer away still leaves all as it was.
    pub(super) async fn cascade(
        &mut self,
        context: &Context,
        record: &mut Record,
    ) -> Result<Duration, Error> {
        record.takes_operation = false;
        operation::abandon(&mut record.status, Phase::Failed, "The Application is being deleted".into());
        let comparison = compare(context, None, &mut self.knowledge).await?;
        self.watches = comparison.served.values().cloned().collect();
        status::report(&mut record.status, &comparison, |id| context.is_itself(id));
        let pruning = weigh(context, record, &comparison, "Delete", &SyncRequest::default());
        if pruning.hold.is_some() {
            return Ok(Duration::MAX);
        }
        let is_going = |row: &crate::compare::Row| {
            row.live.as_ref().is_some_and(|live| live.is_terminating) && !context.is_itself(&row.id)
        };
        let rows = comparison
            .rows
            .iter()
            .enumerate()
            .filter(|(index, row)| is_going(row) || pruning.going.binary_search(index).is_ok());
        let tasks =
            deletions(&rows.map(|(_, row)| row).collect::<Vec<_>>(), &[], 0, |row| match is_going(row) {
                true => Progress::Running(row.id.to_string()),
                false => Progress::Pending,
            });
        match order::next(&tasks) {
            Next::Run(batch) => {
                record.save().await?;
                let propagation = finalizer(&context.application).unwrap_or(Propagation::Foreground);
                let rows = batch.iter().filter_map(|index| {
                    if let Work::Prune(row) = tasks[*index].work { Some(row) } else { None }
                });
                let removals: Vec<_> = rows
                    .filter_map(|row| {
                        Some(Box::pin(remove(context, comparison.watched(&row.id)?, row, propagation)))
                    })
                    .collect();
                let outcomes: Vec<_> = stream::iter(removals).buffered(REQUESTS_AT_ONCE).collect().await;
                let failures = listed(outcomes.into_iter().filter_map(Result::err));
                let wait = if failures.is_empty() { Duration::ZERO } else { RETRY };
                record.notice("DeletionError", failures);
                Ok(wait)
            }
            Next::Wait { causes, .. } => {
                record
                    .notice("DeletionWarning", format!("These are still being deleted: {}", listed(causes)));
                Ok(Duration::MAX)
            }
            Next::Finish(_) => {
                let others: Vec<_> = context
                    .application
                    .finalizers()
                    .iter()
                    .filter(|name| propagation(name).is_none())
                    .collect();
                record
                    .patch(vec![json!({"op": "add", "path": "/metadata/finalizers", "value": others})])
                    .await?;
                (record.status, record.takes_refresh) = (record.application.status.clone(), false);
                context.engine.cluster.announce(
                    &*context.application,
                    "ResourceDeleted",
                    "its objects have been deleted",
                );
                Ok(Duration::MAX)
            }
        }
    }
}
