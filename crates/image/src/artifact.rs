//! An image as an artifact: its configuration and its layers as they are stored.

use std::io::{self, Read, Write};

use crate::digest::Verifier;
use crate::{Digest, Error, Fault, Pull};

impl Pull {
    /// The media type of its configuration, which says what kind of artifact it is.
    pub fn config_type(&self) -> Option<&str> {
        self.opened.image.config_type.as_deref()
    }

    /// Its configuration, if it has one.
    pub fn raw_config(&mut self) -> Result<Option<Vec<u8>>, Error> {
        self.opened.raw_config().map_err(|fault| Error::new(&self.reference, fault))
    }

    /// Each layer's digest, with the size that the manifest gives it.
    pub fn layers(&self) -> impl Iterator<Item = (&Digest, Option<u64>)> {
        self.opened.image.layers.iter().map(|layer| (&layer.digest, layer.bytes))
    }

    /// Copies a layer that must have exactly this size. After a failure, what was written must be thrown away.
    pub fn copy_layer(&mut self, digest: &Digest, bytes: u64, into: &mut dyn Write) -> Result<(), Error> {
        let opened = &mut self.opened;
        let mut copy = || {
            let layer = opened.image.layers.iter().find(|layer| layer.digest == *digest);
            let layer = layer.ok_or_else(|| Fault::Missing(format!("it has no layer {digest}")))?;
            let mut content =
                Verifier::new(opened.source.layer(layer)?.take(bytes.saturating_add(1)), digest);
            match io::copy(&mut content, into)? == bytes {
                true => content.finish(),
                false => Err(Fault::Invalid(format!("its layer {digest} does not have {bytes} bytes"))),
            }
        };
        copy().map_err(|fault| Error::new(&self.reference, fault))
    }
}
