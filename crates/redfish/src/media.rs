//! The virtual CD.

use std::time::Duration;

use serde_json::{Value, json};

use crate::session::link;
use crate::{Bmc, Error, System};

/// A BMC may accept an image and attach it later. It is looked for this often, this many times.
const INSERT_POLL: Duration = Duration::from_secs(1);
const INSERT_POLLS: u32 = 30;

impl Bmc {
    /// Whether the server's next boot would be from an image in a virtual CD.
    pub async fn would_boot_media(&mut self, system: &System) -> Result<bool, Error> {
        Ok(system.is_set_to_boot_cd() && self.has_media(system).await?)
    }

    /// Whether any virtual CD holds an image.
    pub async fn has_media(&mut self, system: &System) -> Result<bool, Error> {
        Ok(self.cds(system).await?.iter().any(is_loaded))
    }

    /// Makes this the only image in the virtual CDs. The BMC fetches it.
    pub async fn insert(&mut self, system: &System, image: &str) -> Result<(), Error> {
        let cds = self.cds(system).await?;
        let (cd, path) = (cds.iter().find_map(|cd| Some((cd, link(cd)?))))
            .ok_or_else(|| Error::Unusable("has no virtual CD, which may need a licence".to_owned()))?;
        self.empty(&cds).await?;
        match cd["Actions"]["#VirtualMedia.InsertMedia"]["target"].as_str() {
            None => self.patch(path, json!({"Image": image, "Inserted": true})).await?,
            Some(target) => match self.post(target, json!({"Image": image})).await {
                // Some BMCs need this parameter, and others refuse it.
                Err(Error::Refused { message, .. }) if message.contains("TransferProtocolType") => {
                    let protocol = image.split(':').next().unwrap_or_default().to_uppercase();
                    self.post(target, json!({"Image": image, "TransferProtocolType": protocol})).await?;
                }
                outcome => outcome?,
            },
        }
        for _ in 0..INSERT_POLLS {
            if is_loaded(&self.get(path).await?) {
                return Ok(());
            }
            tokio::time::sleep(INSERT_POLL).await;
        }
        Err(Error::Unusable("accepted the image, but has not attached it".to_owned()))
    }

    /// Empties every virtual CD.
    pub async fn eject(&mut self, system: &System) -> Result<(), Error> {
        let cds = self.cds(system).await?;
        self.empty(&cds).await
    }

    async fn empty(&mut self, cds: &[Value]) -> Result<(), Error> {
        for cd in cds.iter().filter(|cd| is_loaded(cd)) {
            if let Some(target) = cd["Actions"]["#VirtualMedia.EjectMedia"]["target"].as_str() {
                self.post(target, json!({})).await?;
            } else if let Some(path) = link(cd) {
                self.patch(path, json!({"Image": null, "Inserted": false})).await?;
            }
        }
        Ok(())
    }

    /// They are the system's in newer versions of Redfish, and its manager's in older ones.
    async fn cds(&mut self, system: &System) -> Result<Vec<Value>, Error> {
        let mut drives = self.members(&system.body["VirtualMedia"]).await?;
        if drives.is_empty() {
            for manager in self.each(&system.body["Links"]["ManagedBy"]).await? {
                drives.extend(self.members(&manager["VirtualMedia"]).await?);
            }
        }
        let is_optical = |kind: &Value| kind == "CD" || kind == "DVD";
        drives
            .retain(|drive| drive["MediaTypes"].as_array().is_some_and(|kinds| kinds.iter().any(is_optical)));
        Ok(drives)
    }
}

fn is_loaded(cd: &Value) -> bool {
    cd["Inserted"] == true
}
