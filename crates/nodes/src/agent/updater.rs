//! The steps that change a host. None of them needs the cluster, and each is safe to repeat and to interrupt.

use std::sync::Arc;

use drover_manifest::{printable, some_of};
use parking_lot::Mutex;

use super::metrics::Metrics;
use super::{Error, Host, host_failed};
use crate::disk::{self, Activation, Disk, Installed, Plan, Progress, Rejection, Trial, Unfinished};
use crate::disruption::{BootSettings, Disruption};

/// A host that keeps coming up without its new settings must not reboot for ever.
pub(super) const MOST_FAILED_BOOTS: u32 = 2;

const PATHS_NAMED: usize = 5;

pub(super) struct Update {
    pub plan: Box<Plan>,
    pub cost: Disruption,
    pub notes: Vec<String>,
    /// The drift that it repairs.
    pub repairs: Option<String>,
    /// Whether it changes anything but the config's name.
    pub has_effect: bool,
    /// Whether the host must prove itself afterwards.
    pub is_trial: bool,
}

pub(super) struct Updater {
    pub disk: Arc<Disk>,
    pub host: Arc<dyn Host>,
    pub metrics: Mutex<Metrics>,
}

/// The callers of `write`, `activate` and `roll_back` hold [`Disk::take_turn`].
impl Updater {
    pub fn new(disk: Disk, host: Arc<dyn Host>) -> Self {
        Self { disk: Arc::new(disk), host, metrics: Mutex::default() }
    }

    pub async fn write(&self, update: Update, installed: Option<Installed>) -> Result<(), Error> {
        let Update { plan, cost, has_effect, is_trial, .. } = update;
        let (reboots, Disruption { services, drain, .. }) = (cost.reboots(), cost);
        let must_absorb = has_effect && self.host.probation().is_some();
        let activation = match reboots {
            true => Some(Activation::Reboot { boot_id: self.boot_id().await?, failures: 0 }),
            false if services.is_empty() && !must_absorb => None,
            false => Some(Activation::Services { actions: services.clone(), drain }),
        };
        if activation.is_none() {
            // An abandoned config's settings may still be waiting for the next boot.
            self.stage(&BootSettings::of(&plan.spec)).await?;
        }
        let mut progress = Progress { changed: changed_paths(&plan), ..Progress::default() };
        if is_trial {
            self.host.arm().await.map_err(host_failed("install the rollback"))?;
            let (good_name, good_spec) = installed.map(|old| (old.name, old.spec)).unwrap_or_default();
            let boot_id = self.boot_id().await?;
            let boots = vec![boot_id.clone()];
            self.on_disk(|disk| disk.set_unfinished(Some(Unfinished::BegunIn(boot_id)))).await?;
            progress.trial =
                Some(Trial { good_name, good_spec, reboots, actions: services, boots, failure: None });
        }
        self.on_disk(move |disk| {
            disk.apply_with(&plan, activation, progress)?;
            if disk.is_forced() { disk.clear_force() } else { Ok(()) }
        })
        .await
    }

    /// A config on trial that the host cannot put into effect has failed its trial.
    pub async fn activate(&self, installed: &Installed) -> Result<(), Error> {
        match self.put_into_effect(installed).await {
            Err(error @ Error::Host(..)) if installed.progress.trial.is_some() => {
                self.condemn(error.to_string()).await
            }
            outcome => outcome,
        }
    }

    async fn put_into_effect(&self, installed: &Installed) -> Result<(), Error> {
        let (settings, boot_id) = (BootSettings::of(&installed.spec), self.boot_id().await?);
        // On the way back, what still works must be done even if something else does not.
        let unless_returning = |outcome: Result<(), Error>| match outcome {
            Err(error) if installed.progress.rejected.is_some() => {
                tracing::warn!("{error}");
                Ok(())
            }
            outcome => outcome,
        };
        let absorbed = self.host.absorb(&installed.spec, &installed.progress.changed).await;
        unless_returning(absorbed.map_err(host_failed("take up the new files")))?;
        let (mut remaining, mut last) = (None, None);
        match &installed.activation {
            Some(Activation::Reboot { boot_id: ending, .. }) if *ending == boot_id => {
                unless_returning(self.stage(&settings).await)?;
                return self.reboot().await;
            }
            // The host may have gone down before the settings were staged, or have lost them since.
            Some(Activation::Reboot { failures, .. }) => {
                let is_lost = self.booted_for(&settings).await? != settings;
                remaining = is_lost.then_some(Activation::Reboot { boot_id, failures: failures + 1 });
            }
            Some(Activation::Services { actions, .. }) => {
                self.stage(&settings).await?;
                for action in actions {
                    if self.host.ends_caller(action) {
                        last = Some(action);
                        continue;
                    }
                    unless_returning(self.host.run(action).await.map_err(host_failed(&action.to_string())))?;
                }
            }
            None => {}
        }
        if remaining.is_none() && installed.progress.trial.is_none() {
            self.conclude().await?;
        }
        self.on_disk(move |disk| disk.set_activation(remaining)).await?;
        // Only now, or each new process would do it again. If this one dies first, the next is as new.
        if let Some(action) = last {
            // It ends the program that asks for it too, which looks like a failure.
            drop(self.host.run(action).await);
        }
        Ok(())
    }

    /// The verdict is stored before it is acted on, so a rollback that is cut off is never taken for a success.
    pub async fn condemn(&self, cause: String) -> Result<(), Error> {
        self.amend(|progress| {
            progress.trial.iter_mut().for_each(move |trial| trial.failure = Some(cause.clone()))
        })
        .await
    }

    pub async fn roll_back(&self, bad: Installed, trial: Trial, cause: String) -> Result<(), Error> {
        tracing::warn!("rolling back from {}: {cause}", bad.name);
        let boot_id = self.boot_id().await?;
        let activation = match trial.reboots && trial.boots.first() != Some(&boot_id) {
            true => Activation::Reboot { boot_id, failures: 0 },
            false => Activation::Services { actions: trial.actions, drain: false },
        };
        self.on_disk(move |disk| {
            let Installed { name, mut progress, .. } = bad;
            // Hashes alone would not lead anyone to the config at fault.
            let cause = match some_of(progress.changed.iter().map(|path| printable(path)), PATHS_NAMED) {
                paths if paths.is_empty() => cause,
                paths => format!("{cause}; that config changes {paths}"),
            };
            let plan = match disk.plan(&trial.good_name, &trial.good_spec) {
                // The bad config's own files may be what is in the way, such as an /etc/passwd.
                Err(disk::Error::Refused(_)) => {
                    let bare = disk.plan(&name, &Default::default())?;
                    progress.changed.extend(changed_paths(&bare));
                    disk.apply_with(&bare, None, progress.clone())?;
                    disk.plan(&trial.good_name, &trial.good_spec)?
                }
                plan => plan?,
            };
            let changed = [progress.changed, changed_paths(&plan)].concat();
            let progress =
                Progress { changed, rejected: Some(Rejection { name, cause }), ..Progress::default() };
            disk.apply_with(&plan, Some(activation), progress)
        })
        .await
    }

    /// Follows the undoing of a write that was cut off. A host that has booted on its half boots once more.
    pub async fn get_over(&self, unfinished: Unfinished) -> Result<(), Error> {
        let boot_id = self.boot_id().await?;
        let next = match unfinished {
            Unfinished::BegunIn(then) if then != boot_id => Some(Unfinished::UndoneIn(boot_id)),
            Unfinished::UndoneIn(then) if then == boot_id => {
                tracing::warn!("rebooting, since this boot began with half an update on the disk");
                return self.reboot().await;
            }
            _ => None,
        };
        self.on_disk(|disk| disk.set_unfinished(next)).await
    }

    async fn reboot(&self) -> Result<(), Error> {
        let outcome = self.host.reboot().await.map_err(host_failed("reboot"));
        outcome.inspect_err(|_| self.metrics.lock().failed_reboots += 1)
    }

    pub async fn conclude(&self) -> Result<(), Error> {
        self.host.conclude().await.map_err(host_failed("record the update"))
    }

    pub async fn amend(&self, change: impl FnOnce(&mut Progress) + Send + 'static) -> Result<(), Error> {
        self.on_disk(|disk| disk.amend(|installed| change(&mut installed.progress))).await
    }

    pub async fn stage(&self, settings: &BootSettings) -> Result<(), Error> {
        let outcome = self.host.stage(settings).await.map_err(host_failed("set the boot settings"));
        outcome.inspect_err(|_| self.metrics.lock().failed_stagings += 1)
    }

    pub async fn booted_for(&self, wanted: &BootSettings) -> Result<BootSettings, Error> {
        self.host.booted_for(wanted).await.map_err(host_failed("read the boot settings"))
    }

    /// Says what this boot lacks of a config, if anything.
    pub async fn lacking(&self, installed: &Installed) -> Result<Option<String>, Error> {
        let wanted = BootSettings::of(&installed.spec);
        let fields = wanted.differences(&self.booted_for(&wanted).await?);
        Ok((!fields.is_empty()).then(|| format!("the {} of {}", fields.join(", "), installed.name)))
    }

    pub async fn boot_id(&self) -> Result<String, Error> {
        self.host.boot_id().await.map_err(host_failed("read the boot ID"))
    }

    pub async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Disk) -> Result<T, disk::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let disk = self.disk.clone();
        Ok(tokio::task::spawn_blocking(move || work(&disk)).await??)
    }
}

fn changed_paths(plan: &Plan) -> Vec<String> {
    plan.changes.iter().map(|change| change.path.clone()).collect()
}
