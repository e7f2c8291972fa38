//! Remembers what each source has applied, so that what leaves it can be deleted.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use drover_api::machine_config::MachineConfigPool;
use drover_kubernetes::apply::{Applied, Applier};
use drover_local::state::{read_json, write_json};
use drover_nodes::pools;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

const FILE: &str = "source.json";
const VERSION: u64 = 1;

/// Deleting one of these destroys machines or data, so it is left to a person.
const HELD_KINDS: [&str; 7] = [
    "CustomResourceDefinition",
    "Machine",
    "MachineSet",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PersistentVolumeClaim",
];

/// More deletions than this, if they are also over a third of the source, look like an accident.
const MOST_DELETIONS: usize = 20;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    /// By absolute path, so that trying another source deletes nothing of the first.
    sources: BTreeMap<String, Vec<Applied>>,
}

pub(super) struct Inventory {
    file: PathBuf,
    source: String,
    stored: Stored,
}

impl Inventory {
    pub fn open(state: &Path, source: &Path) -> anyhow::Result<Self> {
        let file = state.join(FILE);
        let stored = match file.try_exists()? {
            true => read_json(&file, VERSION)?,
            false => Stored { version: VERSION, sources: BTreeMap::new() },
        };
        Ok(Self { file, source: source.canonicalize()?.to_string_lossy().into_owned(), stored })
    }

    pub fn add(&mut self, applied: &[Applied]) -> anyhow::Result<()> {
        self.save([self.leaving(applied), applied.to_vec()].concat())
    }

    /// Deletes what is no longer `wanted`, and names what it has held back.
    pub async fn prune(&mut self, applier: &mut Applier, wanted: &[Applied]) -> anyhow::Result<Vec<String>> {
        let mut leaving = Vec::new();
        for object in self.leaving(wanted) {
            if applier.exists(&object).await? {
                leaving.push(object);
            }
        }
        let is_accident = looks_like_an_accident(leaving.len(), wanted.len());
        let (held, going): (Vec<_>, Vec<_>) =
            leaving.into_iter().partition(|each| is_accident || HELD_KINDS.contains(&&*each.kind));
        for object in going {
            // Deleting a built-in pool would take its rendered configs with it.
            let is_it = |pool: &MachineConfigPool| {
                object.kind == "MachineConfigPool" && pool.name_any() == object.name
            };
            if let Some(plain) = pools::built_in().into_iter().find(is_it) {
                applier.apply(&serde_json::json!(plain)).await?;
                tracing::info!("{object}: back to its defaults, since it has left the source");
                continue;
            }
            applier.delete(&object).await?;
            tracing::info!("{object}: deleted, since it has left the source");
        }
        self.save([&held, wanted].concat())?;
        Ok(held.iter().map(ToString::to_string).collect())
    }

    fn leaving(&self, wanted: &[Applied]) -> Vec<Applied> {
        let wanted: HashSet<_> = wanted.iter().map(|object| &object.uid).collect();
        let known = self.stored.sources.get(&self.source).into_iter().flatten();
        known.filter(|object| !wanted.contains(&object.uid)).cloned().collect()
    }

    fn save(&mut self, mut objects: Vec<Applied>) -> anyhow::Result<()> {
        objects.sort_by_cached_key(|object| (object.to_string(), object.uid.clone()));
        if self.stored.sources.insert(self.source.clone(), objects.clone()) != Some(objects) {
            write_json(&self.file, &self.stored)?;
        }
        Ok(())
    }
}

fn looks_like_an_accident(leaving: usize, staying: usize) -> bool {
    staying == 0 || (leaving > MOST_DELETIONS && 3 * leaving > leaving + staying)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emptying_a_source_or_losing_much_of_a_large_one_is_held() {
        for (leaving, staying, is_held) in [(1, 0, true), (20, 1, false), (21, 41, true), (21, 42, false)] {
            assert_eq!(
                looks_like_an_accident(leaving, staying),
                is_held,
                "{leaving} of {}",
                leaving + staying
            );
        }
    }
}
