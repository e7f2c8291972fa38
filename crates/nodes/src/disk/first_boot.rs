//! Takes over a root that Ignition wrote from the config server.

use std::collections::BTreeMap;
use std::io;

use drover_api::machine_config::{MachineConfig, MachineConfigSpec};
use kube::ResourceExt;

use super::accounts::{Accounts, Ownership};
use super::item::{Item, Owner};
use super::layout::{self, KEYS_FILE, Layout};
use super::state::{Progress, State};
use super::{Disk, Error, Preview, failed};

/// Where the config server puts the rendered MachineConfig that a first boot was made from.
pub const FIRST_BOOT_FILE: &str = "/etc/mcs-machine-config-content.json";

impl Disk {
    /// Records the config of the first boot as installed, and gives its name. It is safe to repeat and to interrupt.
    ///
    /// What Ignition wrote would otherwise pass for the host's own, and outlive the config.
    pub fn adopt_first_boot(&self) -> Result<Option<String>, Error> {
        let Some(bytes) = self.root.read(FIRST_BOOT_FILE).map_err(failed("read", FIRST_BOOT_FILE))? else {
            return Ok(None);
        };
        let installed = self.installed()?.map(|installed| installed.name);
        let config = serde_json::from_slice::<MachineConfig>(&bytes).ok();
        let config = config.filter(|config| installed.as_ref().is_none_or(|name| *name == config.name_any()));
        let name = match config.map(|config| self.adopt(&config)).transpose() {
            // The agent reports this when it is told to run that config, and a later config can still mend it.
            Err(Error::Refused(_)) => None,
            adopted => adopted?,
        };
        self.root
            .put(FIRST_BOOT_FILE, &Item::Absent, &mut io::empty())
            .map_err(failed("remove", FIRST_BOOT_FILE))?;
        Ok(name)
    }

    fn adopt(&self, config: &MachineConfig) -> Result<String, Error> {
        let (name, served) = (config.name_any(), Preview::of(&config.spec)?);
        let progress = Progress { is_from_first_boot: true, ..Progress::default() };
        self.apply_with(&self.plan(&name, &config.spec)?, None, progress)?;
        let _lock = self.store().lock()?;
        let mut state = self.store().load()?;
        for (path, original) in &mut state.originals {
            if !original.is_directory() && (served.has(path) || path.ends_with(KEYS_FILE)) {
                *original = Item::Absent;
            }
        }
        self.store().save(&state)?;
        self.store().tidy(&state).map(|()| name)
    }
}

/// The links, with their targets, that enable a config's own units. Ignition would leave those to a preset.
pub(crate) fn enabling_links(spec: &MachineConfigSpec) -> Result<BTreeMap<String, String>, Error> {
    let mut model = layout::model(spec)?;
    let mut links = || {
        let accounts = Accounts::parse(Ownership::Single(Owner::caller()), "", "");
        let items = Layout::on(None, &State::default(), accounts, &model)?.items;
        model.systemd.units.iter_mut().for_each(|unit| unit.enabled = None);
        Ok::<_, Error>(items)
    };
    let (with, without) = (links()?, links()?);
    let link =
        |(path, item)| if let Item::Symlink { target, .. } = item { Some((path, target)) } else { None };
    Ok(with.into_iter().filter(|(path, _)| !without.contains_key(path)).filter_map(link).collect())
}
