//! One host's connection to its BMC.

use std::time::Duration;

use drover_api::site::BareMetalHost;
use drover_kubernetes::{Error, is_loopback};
use drover_redfish::{Address, Bmc, Connector, Inventory, Login, Power, System};

use super::secrets::{self, Secrets};
use super::step::{Contact, Request, Sighting, is_registered};

/// A look and a request together must end within a pass's two minutes, or no error would be recorded.
const LOOK_TIMEOUT: Duration = Duration::from_secs(30);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(75);

/// A session that is not ended expires.
const LOGOUT_TIMEOUT: Duration = Duration::from_secs(5);

/// What every link is made with.
pub(super) struct Dialler {
    pub connector: Connector,
    pub secrets: Secrets,
    pub is_confined: bool,
}

#[derive(PartialEq)]
struct Settings {
    address: Address,
    login: Login,
    verifies: bool,
}

/// It is kept between passes, and with it the session.
#[derive(Default)]
pub(super) struct Link {
    bmc: Option<(Settings, Bmc)>,
    /// From the look that the next request is decided on.
    system: Option<System>,
}

impl Link {
    pub async fn look(&mut self, dialler: &Dialler, host: &BareMetalHost) -> Result<Contact, Error> {
        let (Some(spec), Some(secret)) = (&host.spec.bmc, secrets::of(host)) else {
            return Ok(Contact::Misconfigured("spec.bmc is missing".to_owned()));
        };
        let address = match spec.address.parse::<Address>() {
            Err(_) if spec.address.is_empty() => {
                return Ok(Contact::Misconfigured("spec.bmc.address is empty".to_owned()));
            }
            Err(error) => return Ok(Contact::Misconfigured(format!("spec.bmc.address: {error}"))),
            Ok(address) => address,
        };
        if dialler.is_confined && !address.origin().parse().is_ok_and(|origin| is_loopback(&origin)) {
            return Ok(Contact::Confined);
        }
        let (credentials, login) = match dialler.secrets.claim(host, &secret).await? {
            Ok(found) => found,
            Err(cause) => return Ok(Contact::Misconfigured(cause)),
        };
        let settings = Settings { address, login, verifies: !spec.disable_certificate_verification };
        if self.bmc.as_ref().is_some_and(|(earlier, _)| earlier.address != settings.address) {
            // The address changes while a host is detached, and that BMC may be another's by now.
            self.bmc = None;
        } else if self.bmc.as_ref().is_some_and(|(earlier, _)| *earlier != settings) {
            self.close().await;
        }
        Ok(
            match within(
                LOOK_TIMEOUT,
                self.sight(
                    &dialler.connector,
                    settings,
                    host.status.as_ref().is_none_or(|status| !is_registered(host, status)),
                ),
            )
            .await
            {
                Ok(sighting) => Contact::Seen(credentials, sighting),
                Err(cause) => Contact::Failed(credentials, cause),
            },
        )
    }

    async fn sight(
        &mut self,
        connector: &Connector,
        settings: Settings,
        is_first: bool,
    ) -> Result<Sighting, drover_redfish::Error> {
        let (_, bmc) = match &mut self.bmc {
            Some(kept) => kept,
            none => {
                let bmc =
                    Bmc::new(connector, settings.address.clone(), settings.login.clone(), settings.verifies)?;
                none.insert((settings, bmc))
            }
        };
        let system = self.system.insert(bmc.system().await?);
        let would_boot_media = bmc.would_boot_media(system).await?;
        // A BMC that will not show its CDs takes no image either.
        let came_with_media =
            is_first && system.power == Power::Off && bmc.has_media(system).await.unwrap_or(false);
        Ok(Sighting {
            power: system.power,
            would_boot_media,
            came_with_media,
            health: system.health().map(str::to_owned),
        })
    }

    /// Each request but a restart is safe to repeat: it sets a state, whatever was there before.
    pub async fn send(&mut self, request: &Request) -> Result<Option<Inventory>, String> {
        let (Some((_, bmc)), Some(system)) = (&mut self.bmc, self.system.take()) else {
            return Err("the BMC has not been seen".to_owned());
        };
        within(REQUEST_TIMEOUT, async {
            match request {
                Request::Inventory => return bmc.inventory(&system).await.map(Some),
                Request::Power(reset) => bmc.reset(&system, *reset).await?,
                Request::Insert(image) => bmc.insert(&system, image).await?,
                Request::BootFromMedia(mode) => bmc.boot_from_media(&system, *mode).await?,
                Request::Eject => {
                    bmc.eject(&system).await?;
                    bmc.boot_from_disk(&system).await?;
                }
            }
            Ok(None)
        })
        .await
    }

    /// Frees the description of the system, which is kilobytes for each host of a fleet.
    pub fn rest(&mut self) {
        self.system = None;
    }

    /// Ends the session.
    pub async fn close(&mut self) {
        if let Some((_, bmc)) = self.bmc.take()
            && let Err(cause) = within(LOGOUT_TIMEOUT, bmc.log_out()).await
        {
            tracing::debug!("cannot end a session: {cause}");
        }
    }
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, drover_redfish::Error>>,
) -> Result<T, String> {
    match tokio::time::timeout(limit, work).await {
        Ok(outcome) => outcome.map_err(|error| error.to_string()),
        Err(_) => Err(format!("no answer from the BMC in {} s", limit.as_secs())),
    }
}
