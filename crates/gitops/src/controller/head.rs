//! The latest revision of an Application's sources, rendered.

use std::sync::Arc;
use std::time::Duration;

use drover_api::application::{Destination, Source};
use tokio::time::Instant;

use crate::Error;
use crate::context::Context;
use crate::target::Target;

/// After a failure the next look comes this soon, and then half as often each time, down to the usual rate.
const FIRST_RETRY: Duration = Duration::from_secs(2);

/// How much is done again, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refresh {
    #[default]
    IfDue,
    Resolve,
    Render,
}

#[derive(Default)]
pub struct Head {
    /// What the rest is for.
    inputs: (Vec<Source>, Destination, String),
    target: Option<Arc<Target>>,
    /// Why the last look failed, and how many have in a row.
    failure: Option<(String, u32)>,
    due: Option<Instant>,
    wanted: Refresh,
}

impl Head {
    pub fn ask(&mut self, refresh: Refresh) {
        self.wanted = self.wanted.max(refresh);
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn until_due(&self) -> Duration {
        let due = self.due.filter(|_| self.wanted == Refresh::IfDue);
        due.map_or(Duration::ZERO, |due| due.saturating_duration_since(Instant::now()))
    }

    /// After a failed look there is no target, since an older one may delete what a newer commit has restored.
    pub async fn get(&mut self, context: &Context) -> Result<Arc<Target>, Error> {
        let spec = &context.application.spec;
        let inputs = (spec.all_sources().to_vec(), spec.destination.clone(), spec.project.clone());
        if inputs != self.inputs {
            *self = Self { inputs, ..Self::default() };
        }
        if self.until_due().is_zero() {
            let (outcome, poll) = (self.look(context).await, context.engine.settings.poll);
            let failures = self.failure.take().map_or(0, |(_, failures)| failures);
            let wait = if outcome.is_ok() {
                poll
            } else {
                FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(poll)
            };
            self.failure = outcome.err().map(|error| (error.to_string(), failures.saturating_add(1)));
            (self.due, self.wanted) = (Some(Instant::now() + wait), Refresh::IfDue);
        }
        match (&self.failure, &self.target) {
            (None, Some(target)) => Ok(target.clone()),
            (failure, _) => Err(Error::Source(failure.clone().unwrap_or_default().0)),
        }
    }

    async fn look(&mut self, context: &Context) -> Result<(), Error> {
        let revisions = context.resolve(&[]).await?;
        if self.wanted == Refresh::Render
            || self.target.as_ref().is_none_or(|target| target.revisions != revisions)
        {
            self.target = None;
            self.target = Some(context.render(revisions).await?);
        }
        Ok(())
    }
}
