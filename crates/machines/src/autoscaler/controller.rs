//! Asks each set's provider what its machines offer, and annotates the set with that.

use std::collections::HashMap;
use std::time::Duration;

use drover_api::machine::{Machine, MachineSet, ProviderSpec};
use drover_kubernetes::{Cluster, Error, Key, Next, Queue};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::capacity;
use crate::{Capacity, Provider, ProviderError, Providers};

const SETS_AT_ONCE: usize = 4;

/// Nothing but scaling from zero waits for the answer, and machines need the cloud's allowance of requests.
const ASK_AGAIN: Duration = Duration::from_secs(60);

/// What a provider said, or when it may be asked again.
type Answer = Result<Option<Capacity>, Instant>;

/// Each set's last answer, with the settings that it was for.
#[derive(Default)]
struct Answers(Mutex<HashMap<Key, (ProviderSpec, Answer)>>);

/// Keeps the annotations for scaling from zero on every MachineSet. It never returns.
pub async fn run(cluster: Cluster, providers: Providers) {
    let (queue, answers) = (Queue::default(), Answers::default());
    let changed = queue.clone();
    cluster.cache::<MachineSet>().on_change(move |set| changed.add(Key::of(set)));
    queue.run(SETS_AT_ONCE, |key| pass(&cluster, &providers, &answers, key)).await;
}

async fn pass(cluster: &Cluster, providers: &Providers, answers: &Answers, key: Key) -> Result<Next, Error> {
    let set = cluster.cache::<MachineSet>().get(&key);
    let Some(set) = set.filter(|set| set.metadata.deletion_timestamp.is_none()) else {
        answers.0.lock().remove(&key);
        return Ok(Next::OnChange);
    };
    let mut like = Machine::new(&key.name, set.spec.template.spec.clone());
    like.metadata.namespace = set.namespace();
    like.metadata.labels = Some(set.spec.template.metadata.labels.clone());
    let Ok(provider) = providers.of(&like) else { return Ok(Next::OnChange) };
    let complain = |error: &ProviderError| {
        cluster.warn(&*set, "CapacityUnknown", &format!("cannot learn what its machines offer: {error}"));
    };
    match answers.of(provider, &like, complain).await {
        Ok(capacity) => {
            if let Some(patch) = capacity::patch(&set, capacity.as_ref()) {
                cluster.update(&*set, patch).await?;
            }
            Ok(Next::OnChange)
        }
        Err(again) => Ok(Next::After(again.saturating_duration_since(Instant::now()))),
    }
}

impl Answers {
    /// A set changes with every machine that comes or goes, and none of that reaches the provider.
    async fn of(&self, provider: &dyn Provider, like: &Machine, complain: impl Fn(&ProviderError)) -> Answer {
        let (key, spec) = (Key::of(like), &like.spec.provider_spec);
        let known =
            self.0.lock().get(&key).filter(|(asked, _)| asked == spec).map(|(_, answer)| answer.clone());
        match known {
            Some(Err(again)) if again <= Instant::now() => {}
            Some(answer) => return answer,
            None => {}
        }
        let answer = provider.capacity(like).await.or_else(|error| {
            if known.is_none() && !matches!(error, ProviderError::Pending(_)) {
                complain(&error);
            }
            match error {
                ProviderError::Invalid(_) => Ok(None),
                ProviderError::Throttled(_, Some(wait)) => {
                    Err(Instant::now() + wait.clamp(ASK_AGAIN, 60 * ASK_AGAIN))
                }
                _ => Err(Instant::now() + ASK_AGAIN),
            }
        });
        self.0.lock().insert(key, (spec.clone(), answer.clone()));
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use async_trait::async_trait;
    use serde_json::json;

    use super::*;
    use crate::Instance;

    /// Counts the questions, and is down for the settings `down`.
    #[derive(Default)]
    struct MockProvider(AtomicU32);

    #[async_trait]
    impl Provider for MockProvider {
        fn kind(&self) -> &str {
            "Mock"
        }

        async fn find(&self, _: &Machine) -> Result<Option<Instance>, ProviderError> {
            Ok(None)
        }

        async fn create(&self, _: &Machine) -> Result<Instance, ProviderError> {
            Ok(Instance::default())
        }

        async fn delete(&self, _: &Machine) -> Result<(), ProviderError> {
            Ok(())
        }

        async fn capacity(&self, like: &Machine) -> Result<Option<Capacity>, ProviderError> {
            self.0.fetch_add(1, Ordering::Relaxed);
            let is_down = like.spec.provider_spec.value == Some(json!("down"));
            if is_down {
                Err(ProviderError::Unavailable("down".into()))
            } else {
                Ok(Some(Capacity::default()))
            }
        }
    }

    #[tokio::test]
    async fn the_provider_is_asked_once_for_each_change_of_settings_and_not_at_once_after_a_failure() {
        let (provider, answers, mut like) = (MockProvider::default(), Answers::default(), Machine::default());
        for (settings, questions) in [("small", 1), ("small", 1), ("down", 2), ("down", 2), ("large", 3)] {
            like.spec.provider_spec.value = Some(settings.into());
            assert_eq!(answers.of(&provider, &like, |_| {}).await.is_err(), settings == "down");
            assert_eq!(provider.0.load(Ordering::Relaxed), questions);
        }
    }
}
