//! Leads from a reference to one image, wherever that is kept.

use std::io::Read;

use crate::archive::Archive;
use crate::manifest::{self, Config, Configuration, Descriptor, Document, Image, Layer, SavedImage};
use crate::registry::Registry;
use crate::stream::read_document;
use crate::{Access, Digest, Fault, Format, Local, Reference, Remote, limits, mirror};

/// Where an image's content comes from.
pub(crate) enum Source {
    Registry(Box<Registry>),
    Archive(Archive),
}

/// An image whose manifest has been read.
pub(crate) struct Opened {
    pub source: Source,
    pub image: Image,
    /// What a registry knows it by, which may be the digest of an index.
    pub published: Option<Digest>,
}

pub(crate) fn open(reference: &Reference, access: &Access) -> Result<Opened, Fault> {
    match reference {
        Reference::Remote(remote) => open_mirrored(remote, access),
        Reference::Local(Local { format, path, tag }) => match format {
            Format::Layout => open_layout(Archive::Directory(path.clone()), tag.as_deref()),
            Format::OciArchive => open_layout(Archive::tar(path)?, tag.as_deref()),
            Format::DockerArchive => open_saved(Archive::tar(path)?, tag.as_deref()),
        },
    }
}

/// Tries each mirror, and then the image's own registry.
fn open_mirrored(remote: &Remote, access: &Access) -> Result<Opened, Fault> {
    let mut faults = Vec::new();
    for place in mirror::places(&access.mirrors, remote)? {
        match open_remote(&place, access) {
            Ok(opened) => return Ok(opened),
            Err(fault) if faults.is_empty() && place == *remote => return Err(fault),
            Err(fault) => faults.push((place.name(), fault)),
        }
    }
    Err(Fault::Mirrors(faults))
}

fn open_remote(remote: &Remote, access: &Access) -> Result<Opened, Fault> {
    let mut registry = Registry::connect(remote, access)?;
    let bytes = registry.manifest(&remote.version())?;
    let digest = remote.digest.clone().unwrap_or_else(|| Digest::of(&bytes));
    let mut source = Source::Registry(Box::new(registry));
    let image = source.descend(digest.clone(), bytes, Vec::new())?;
    Ok(Opened { source, image, published: Some(digest) })
}

fn open_layout(mut archive: Archive, tag: Option<&str>) -> Result<Opened, Fault> {
    let index: Document = manifest::parse("index.json", &read_document(archive.open("index.json")?)?)?;
    let tagged = manifest::by_tag(index.manifests.unwrap_or_default(), tag, Descriptor::names)?;
    let digest = match tagged.as_slice() {
        [only] => only.digest.clone(),
        _ => manifest::for_platform(&tagged, manifest::architecture())?,
    };
    let mut source = Source::Archive(archive);
    let bytes = source.manifest(&digest)?;
    let others = manifest::other_platforms(&tagged, &digest);
    Ok(Opened { image: source.descend(digest, bytes, others)?, source, published: None })
}

fn open_saved(mut archive: Archive, tag: Option<&str>) -> Result<Opened, Fault> {
    let images: Vec<SavedImage> =
        manifest::parse("manifest.json", &read_document(archive.open("manifest.json")?)?)?;
    let tagged = manifest::by_tag(images, tag, |image| {
        image.repo_tags.iter().flatten().map(String::as_str).collect()
    })?;
    let saved =
        tagged.into_iter().next().ok_or_else(|| Fault::Missing("the archive holds no image".to_owned()))?;
    let bytes = read_document(archive.open(&saved.config)?)?;
    let digests = manifest::parse::<Configuration>("its configuration", &bytes)?.rootfs.diff_ids;
    if digests.len() != saved.layers.len() {
        return Err(Fault::Invalid("its configuration and manifest.json list different layers".to_owned()));
    }
    let layers = digests.into_iter().zip(saved.layers);
    let layers =
        layers.map(|(digest, file)| Layer { digest, bytes: None, is_digest_of_plain: true, file }).collect();
    let digest = Digest::of(&bytes);
    let image = Image {
        digest: digest.clone(),
        layers,
        config: Some((digest, saved.config)),
        config_type: None,
        other_platforms: Vec::new(),
    };
    Ok(Opened { source: Source::Archive(archive), image, published: None })
}

impl Opened {
    /// How the image is meant to be run.
    pub fn config(&mut self) -> Result<Config, Fault> {
        let Some(bytes) = self.raw_config()? else { return Ok(Config::default()) };
        Ok(Config { other_platforms: self.image.other_platforms.clone(), ..Config::parse(&bytes)? })
    }

    pub fn raw_config(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        let Some((digest, file)) = &self.image.config else { return Ok(None) };
        let bytes = match &mut self.source {
            Source::Registry(registry) => read_document(registry.blob(digest)?)?,
            Source::Archive(archive) => read_document(archive.open(file)?)?,
        };
        digest.check(&bytes)?;
        Ok(Some(bytes))
    }
}

impl Source {
    /// Follows indexes from the document `bytes` down to this machine's image.
    fn descend(
        &mut self,
        mut digest: Digest,
        mut bytes: Vec<u8>,
        mut other_platforms: Vec<String>,
    ) -> Result<Image, Fault> {
        for _ in 0..=limits::INDEX_DEPTH {
            digest.check(&bytes)?;
            match manifest::parse("its manifest", &bytes)? {
                Document { manifests: Some(manifests), layers: None, .. } => {
                    digest = manifest::for_platform(&manifests, manifest::architecture())?;
                    other_platforms.extend(manifest::other_platforms(&manifests, &digest));
                    bytes = self.manifest(&digest)?;
                }
                Document { manifests: None, layers: Some(layers), config } => {
                    let layer = |Descriptor { digest, size, .. }| Layer {
                        bytes: size.and_then(|size| size.try_into().ok()),
                        file: manifest::blob_file(&digest),
                        digest,
                        is_digest_of_plain: false,
                    };
                    let config_type = config.as_ref().and_then(|config| config.media_type.clone());
                    let config = config.and_then(|config| config.digest);
                    let config = config.map(|digest| (digest.clone(), manifest::blob_file(&digest)));
                    let layers = layers.into_iter().map(layer).collect();
                    return Ok(Image { digest, layers, config, config_type, other_platforms });
                }
                _ => {
                    return Err(Fault::Invalid(
                        "its manifest is neither OCI's nor Docker's schema 2".to_owned(),
                    ));
                }
            }
        }
        Err(Fault::TooLarge { limit: limits::INDEX_DEPTH as u64, unit: "nested indexes" })
    }

    fn manifest(&mut self, digest: &Digest) -> Result<Vec<u8>, Fault> {
        match self {
            Self::Registry(registry) => registry.manifest(&digest.to_string()),
            Self::Archive(archive) => read_document(archive.open(&manifest::blob_file(digest))?),
        }
    }

    /// A layer's bytes, not yet verified.
    pub fn layer(&mut self, layer: &Layer) -> Result<Box<dyn Read + '_>, Fault> {
        match self {
            Self::Registry(registry) => Ok(Box::new(registry.blob(&layer.digest)?)),
            Self::Archive(archive) => archive.open(&layer.file),
        }
    }
}
