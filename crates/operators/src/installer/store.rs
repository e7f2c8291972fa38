//! Keeps an owner's ledger and revisions in Secrets, since a bundle may have Secrets of its own.

use std::io::{Read, Write as _};

use drover_kubernetes::{Cluster, Step, holds};
use drover_plan::{items, text};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use serde_json::{Value, json};

use super::Error;
use super::content::Content;
use super::ledger::{Ledger, Revision};
use crate::access::secret;
use crate::obstacle::Obstacle;
use crate::owner::Owner;
use crate::place::{Extent, Place, Write};

pub(crate) const NAMESPACE: &str = "drover-operators";

/// Of the ledger, and so of the content that it names.
const VERSION: u64 = 1;

/// A Secret holds 1 MiB.
const CHUNK_BYTES: usize = 768 << 10;

/// The largest published bundles are some tens of megabytes.
const CONTENT_BYTES: usize = 256 << 20;

/// On a chunk: whose it is.
const LABEL: &str = "drover.dev/revision-of";
const LEDGER: &str = "ledger.json";
const CHUNK: &str = "chunk";

/// Leaves room for a digest and a number in a Secret's name.
const NAME_LENGTH: usize = 180;

/// A revision's content, as it is stored.
pub(crate) struct Packed {
    pub digest: String,
    pub chunks: Vec<Vec<u8>>,
}

pub(crate) fn pack(content: &Content) -> Result<Packed, Obstacle> {
    let json = serde_json::to_string(content).map_err(Obstacle::blocked)?;
    if json.len() > CONTENT_BYTES {
        return Err(Obstacle::blocked(format!("the bundle's objects are over {} MiB", CONTENT_BYTES >> 20)));
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let bytes =
        encoder.write_all(json.as_bytes()).and_then(|()| encoder.finish()).map_err(Obstacle::blocked)?;
    Ok(Packed {
        digest: holds::digest([json.as_str()]),
        chunks: bytes.chunks(CHUNK_BYTES).map(Vec::from).collect(),
    })
}

/// `None` if it is damaged.
fn unpack(bytes: &[u8], digest: &str) -> Option<Content> {
    let mut json = String::new();
    GzDecoder::new(bytes).take(CONTENT_BYTES as u64).read_to_string(&mut json).ok()?;
    serde_json::from_str(&json).ok().filter(|_| holds::digest([json.as_str()]) == digest)
}

fn parse(json: &[u8], name: &str) -> Result<Ledger, Error> {
    let damaged = || Error::Damaged(name.to_owned());
    let record: Value = serde_json::from_slice(json).map_err(|_| damaged())?;
    match record["version"].as_u64().ok_or_else(damaged)? {
        VERSION => serde_json::from_value(record).map_err(|_| damaged()),
        version => Err(Error::Newer(name.to_owned(), version)),
    }
}

/// One owner's records. They go by its name and not its UID, so that they hold for one restored from a backup.
pub(crate) struct Store<'a> {
    cluster: &'a Cluster,
    owner: &'a Owner,
    name: String,
    /// The resource version that was read, if there is a ledger.
    version: Option<String>,
    saved: Ledger,
}

impl<'a> Store<'a> {
    pub async fn open(cluster: &'a Cluster, owner: &'a Owner) -> Result<(Self, Ledger), Error> {
        let name = match owner.name.len() {
            ..=NAME_LENGTH => owner.title().replace('/', "."),
            _ => holds::digest([owner.mark().as_str()]),
        };
        let (version, saved) = match secret(cluster, NAMESPACE, &name).await? {
            Some(found) => (found.metadata.resource_version.clone(), parse(&value(found, LEDGER), &name)?),
            None => (None, Ledger::default()),
        };
        Ok((Self { cluster, owner, name, version, saved: saved.clone() }, saved))
    }

    /// Writes the ledger if it has changed, unless another has written it since it was read.
    pub async fn save(&mut self, ledger: &Ledger) -> Result<(), Error> {
        if *ledger == self.saved {
            return Ok(());
        }
        let mut record = json!(ledger);
        record["version"] = json!(VERSION);
        let mut secret = self.secret(self.name.clone(), LEDGER, record.to_string().into_bytes());
        secret.metadata.resource_version.clone_from(&self.version);
        let api = Api::<Secret>::namespaced(self.cluster.client(), NAMESPACE);
        let written = match self.version {
            Some(_) => api.replace(&self.name, &PostParams::default(), &secret).await,
            None => api.create(&PostParams::default(), &secret).await,
        };
        self.version =
            written.step(|| format!("write Secret {NAMESPACE}/{}", self.name))?.metadata.resource_version;
        let before = std::mem::replace(&mut self.saved, ledger.clone());
        let is_dropped = |old: &Revision| ledger.revisions().all(|kept| kept.content != old.content);
        if before.revisions().any(is_dropped) { self.sweep().await } else { Ok(()) }
    }

    pub async fn put(&self, packed: &Packed) -> Result<(), Error> {
        for (number, bytes) in packed.chunks.iter().enumerate() {
            let mut chunk = self.secret(self.chunk_name(&packed.digest, number), CHUNK, bytes.clone());
            chunk.metadata.labels = Some([(LABEL.to_owned(), self.label())].into());
            chunk.immutable = Some(true);
            self.cluster.create(&chunk).await?;
        }
        Ok(())
    }

    pub async fn get(&self, revision: &Revision) -> Result<Content, Error> {
        let (mut bytes, digest) = (Vec::new(), revision.content.clone());
        let damaged = || Error::Damaged(self.name.clone());
        for number in 0..revision.chunks {
            let chunk = secret(self.cluster, NAMESPACE, &self.chunk_name(&digest, number)).await?;
            bytes.extend(value(chunk.ok_or_else(damaged)?, CHUNK));
        }
        tokio::task::spawn_blocking(move || unpack(&bytes, &digest)).await.ok().flatten().ok_or_else(damaged)
    }

    /// Deletes all records, the ledger first, so that it never names chunks that are gone.
    pub async fn remove(&mut self) -> Result<(), Error> {
        if let Some(ledger) = secret(self.cluster, NAMESPACE, &self.name).await? {
            self.cluster.delete(&ledger).await?;
        }
        self.saved = Ledger::default();
        self.sweep().await
    }

    /// Makes the namespace, and gives the owner one dependent, which shows whether it is deleted with
    /// `--cascade=orphan`. The finalizer that says so may be gone before the controller looks.
    pub async fn prepare(&self) -> Result<(), Error> {
        let metadata = ObjectMeta { name: Some(NAMESPACE.to_owned()), ..ObjectMeta::default() };
        self.cluster.create(&Namespace { metadata, ..Namespace::default() }).await?;
        let Owner { api_version, kind, name, uid, .. } = self.owner;
        let reference = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid});
        let dependent = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": self.name, "ownerReferences": [reference]},
            "data": {"uid": uid},
        });
        let controller = Owner { account: None, ..self.owner.clone() };
        self.dependent().apply(self.cluster, &controller, &dependent, Write::Force).await?;
        Ok(())
    }

    pub async fn is_orphaned(&self) -> Result<bool, Error> {
        let dependent = self.dependent().read(self.cluster, Extent::Whole).await?;
        Ok(self.owner.is_orphaning
            || dependent.is_some_and(|found| {
                found["data"]["uid"] == *self.owner.uid
                    && items(&found["metadata"]["ownerReferences"]).is_empty()
            }))
    }

    fn dependent(&self) -> Place {
        Place::core("ConfigMap", NAMESPACE, &self.name)
    }

    /// Deletes the chunks that the ledger does not name.
    async fn sweep(&self) -> Result<(), Error> {
        let (all, own) = (Place::core("Secret", NAMESPACE, ""), format!("{LABEL}={}", self.label()));
        for chunk in all.list(self.cluster, Extent::Metadata, &own).await?.unwrap_or_default() {
            let [name, uid] = ["name", "uid"].map(|field| text(&chunk["metadata"][field]));
            if !self.saved.revisions().any(|revision| name.contains(&revision.content)) {
                all.at(NAMESPACE, name).delete(self.cluster, uid).await?;
            }
        }
        Ok(())
    }

    fn label(&self) -> String {
        holds::digest([self.name.as_str()])
    }

    fn chunk_name(&self, digest: &str, number: usize) -> String {
        format!("{}.{digest}.{number}", self.name)
    }

    fn secret(&self, name: String, key: &str, bytes: Vec<u8>) -> Secret {
        Secret {
            metadata: ObjectMeta {
                name: Some(name),
                namespace: Some(NAMESPACE.to_owned()),
                ..ObjectMeta::default()
            },
            type_: Some(format!("drover.dev/{}", key.trim_end_matches(".json"))),
            data: Some([(key.to_owned(), ByteString(bytes))].into()),
            ..Secret::default()
        }
    }
}

fn value(secret: Secret, key: &str) -> Vec<u8> {
    secret.data.and_then(|mut data| data.remove(key)).unwrap_or_default().0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installer::content::Part;

    #[test]
    fn content_too_large_for_one_secret_is_split_and_damage_is_noticed() {
        let mut random = fastrand::Rng::with_seed(1);
        let noise: String = (0..1_500_000).map(|_| random.alphanumeric()).collect();
        let part = Part { place: Place::core("ConfigMap", "a", "b"), object: json!(noise) };
        let content = Content { parts: vec![part], certificates: Vec::new() };
        let Packed { digest, chunks } = pack(&content).unwrap();
        assert!(chunks.concat().len() > 1 << 20 && chunks.iter().all(|chunk| chunk.len() < 1 << 20));
        assert!(unpack(&chunks.concat(), &digest) == Some(content));
        assert!(unpack(&chunks[0], &digest).is_none());
    }

    #[test]
    fn the_first_version_of_the_format_opens_whole_and_a_newer_one_is_refused() {
        let mut sample: Value = serde_json::from_str(include_str!("../../samples/revisions-1.json")).unwrap();
        let mut ledger = json!(parse(sample["ledger"].to_string().as_bytes(), "a").unwrap());
        ledger["version"] = json!(1);
        assert_eq!(ledger, sample["ledger"]);
        let content: Content = serde_json::from_value(sample["content"].clone()).unwrap();
        assert_eq!(json!(content), sample["content"]);
        assert_eq!(crate::owner::digest(&json!({"b": 1, "a": [null]})), "e2342bd23115cb912daa79ff");
        sample["ledger"]["version"] = json!(2);
        assert!(matches!(parse(sample["ledger"].to_string().as_bytes(), "a"), Err(Error::Newer(_, 2))));
    }
}
