//! The layers of host images, in one directory.
//!
//! A layer is written under a temporary name, and gets its own only when it has been verified and is on the disk.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use drover_host_protocol::Medium;
use drover_image::{Access, Digest, Pull, Reference};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{Error, HostImage, inspect, refuse_by_name};

const BUFFER_BYTES: usize = 1 << 20;

/// The layers of host images, in a directory of their own. Clones share their downloads.
#[derive(Clone)]
pub struct Library {
    directory: PathBuf,
    takes_local_images: bool,
    downloads: Arc<Mutex<HashMap<Digest, Download>>>,
}

/// One that is under way.
#[derive(Clone)]
struct Download {
    image: Reference,
    outcome: watch::Receiver<Option<Result<(), Error>>>,
}

impl Download {
    /// False if its thread has died.
    fn is_running(&self) -> bool {
        self.outcome.has_changed().is_ok()
    }
}

fn file_name(digest: &Digest) -> String {
    format!("{}-{}", digest.algorithm(), digest.hex())
}

/// Remembers a failure of the disk, which the image would otherwise be blamed for.
struct Sink<W> {
    writer: W,
    failure: Option<io::Error>,
}

impl<W: Write> Write for Sink<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write_all(bytes).map_err(|error| self.failure.insert(error).kind())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Library {
    /// The directory is made when it is first needed.
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, takes_local_images: false, downloads: Arc::default() }
    }

    /// Also reads images from this machine's files, for a cluster that only this machine's user writes to.
    #[must_use]
    pub fn with_local_images(self) -> Self {
        Self { takes_local_images: true, ..self }
    }

    /// What the image holds, from its manifest and configuration alone.
    pub async fn inspect(&self, image: &str, access: Access) -> Result<HostImage, Error> {
        refuse_by_name(image)?;
        let reference = self.reference(image)?;
        let task = tokio::task::spawn_blocking(move || inspect::inspect(&reference, &access));
        task.await.map_err(|_| Error::Interrupted)?
    }

    /// Brings both layers to the disk, unless they are there. The downloads go on if this is dropped.
    pub async fn fetch(&self, image: &HostImage, access: Access) -> Result<(), Error> {
        let reference = self.reference(&image.pinned)?;
        let (iso, disk) = tokio::join!(
            self.fetch_layer(&reference, &image.release.iso, &access),
            self.fetch_layer(&reference, &image.release.disk, &access),
        );
        iso.and(disk)
    }

    /// The layer's file, if it has been fetched.
    pub fn file(&self, medium: &Medium) -> Option<PathBuf> {
        let file = self.directory.join(file_name(&medium.digest.parse().ok()?));
        fs::metadata(&file).is_ok_and(|found| found.len() == medium.stored_bytes).then_some(file)
    }

    /// Removes other layers, and what a crash has left half written. What cannot be removed stays for the next time.
    pub fn keep_only(&self, digests: &BTreeSet<String>) {
        // No download can start while this is held.
        let downloads = self.downloads.lock();
        for entry in fs::read_dir(&self.directory).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().replacen('-', ":", 1);
            let (digest, is_whole) =
                name.split_once('.').map_or((&*name, true), |(digest, _)| (digest, false));
            let is_idle = digest
                .parse()
                .is_ok_and(|it| !downloads.get::<Digest>(&it).is_some_and(Download::is_running));
            if is_idle && !(is_whole && digests.contains(digest)) {
                drop(fs::remove_file(entry.path()));
            }
        }
    }

    fn reference(&self, image: &str) -> Result<Reference, Error> {
        let reference: Reference = image.parse()?;
        (reference.is_remote() || self.takes_local_images).then_some(reference).ok_or(Error::Local)
    }

    async fn fetch_layer(&self, image: &Reference, medium: &Medium, access: &Access) -> Result<(), Error> {
        while let Some(mut download) = self.join_or_start(image, medium, access)? {
            let outcome = download.outcome.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
            // Another image with the same layer may fail where this one would not.
            if download.image == *image {
                return outcome.unwrap_or(Err(Error::Interrupted));
            }
        }
        Ok(())
    }

    /// `None` if the layer is there.
    fn join_or_start(
        &self,
        image: &Reference,
        medium: &Medium,
        access: &Access,
    ) -> Result<Option<Download>, Error> {
        let digest: Digest = medium.digest.parse()?;
        let mut downloads = self.downloads.lock();
        if self.file(medium).is_some() {
            return Ok(None);
        }
        if let Some(running) = downloads.get(&digest).filter(|download| download.is_running()) {
            return Ok(Some(running.clone()));
        }
        let (sender, outcome) = watch::channel(None);
        let download = Download { image: image.clone(), outcome };
        let (library, image, access) = (self.clone(), image.clone(), access.clone());
        let (layer, bytes) = (digest.clone(), medium.stored_bytes);
        // The runtime would wait for a blocking task of its own before it let the program end.
        let started = std::thread::Builder::new().spawn(move || {
            let outcome = library.download(&image, &layer, bytes, &access);
            library.downloads.lock().remove(&layer);
            sender.send_replace(Some(outcome));
        });
        started.map_err(|_| Error::Interrupted)?;
        downloads.insert(digest, download.clone());
        Ok(Some(download))
    }

    fn download(&self, image: &Reference, digest: &Digest, bytes: u64, access: &Access) -> Result<(), Error> {
        let unstored =
            |cause: io::Error| Error::Store { directory: self.directory.clone(), cause: cause.to_string() };
        let name = file_name(digest);
        fs::create_dir_all(&self.directory).map_err(unstored)?;
        let partial = tempfile::NamedTempFile::with_prefix_in(format!("{name}."), &self.directory);
        let mut sink = Sink {
            writer: BufWriter::with_capacity(BUFFER_BYTES, partial.map_err(unstored)?),
            failure: None,
        };
        let copied = Pull::open(image, access)?.copy_layer(digest, bytes, &mut sink);
        copied.map_err(|error| sink.failure.take().map_or_else(|| error.into(), unstored))?;
        let whole = sink.writer.into_inner().map_err(|error| unstored(error.into_error()))?;
        whole.as_file().sync_all().map_err(unstored)?;
        whole.persist(self.directory.join(name)).map(drop).map_err(|error| unstored(error.error))
    }
}
