//! What a host has booted with, and what it will boot with next.

mod grub;
mod ostree;

use std::collections::BTreeSet;

use drover_manifest::printable;

use self::ostree::{Deployment, is_kernel};
pub(super) use self::ostree::{Origin, packages};
use super::arguments::words;
use super::record::Record;
use super::{Error, System};
use crate::disruption::BootSettings;

/// What decides a host's next boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tool {
    RpmOstree,
    Bootc,
    Ostree,
    Grubby,
    UpdateGrub,
    None,
}

impl Tool {
    /// The fields that it can set.
    fn fields(self) -> &'static [&'static str] {
        match self {
            Self::RpmOstree => &["kernelArguments", "osImageURL", "kernelType", "extensions"],
            Self::Ostree => &["kernelArguments", "osImageURL"],
            Self::Bootc => &["osImageURL"],
            Self::Grubby | Self::UpdateGrub => &["kernelArguments"],
            Self::None => &[],
        }
    }
}

fn needs(field: &str) -> &'static str {
    match field {
        "kernelArguments" => "needs update-grub, grubby, rpm-ostree, or ostree without bootc",
        "osImageURL" => "needs a host that boots through bootc, rpm-ostree or ostree",
        "kernelType" | "extensions" => "needs a host that boots through rpm-ostree",
        "fips" => "is true, and the kernel is not in FIPS mode, which only a first boot can set",
        _ => "is not supported: packages come from the host's own repositories",
    }
}

impl System {
    fn tool(&self) -> Tool {
        let (is_image, has_menu) = (self.disk.has("/run/ostree-booted"), self.disk.has(grub::MENU));
        let tools = [
            (Tool::RpmOstree, "rpm-ostree", is_image),
            (Tool::Bootc, "bootc", is_image),
            (Tool::Ostree, "ostree", is_image),
            (Tool::Grubby, "grubby", !is_image),
            (Tool::UpdateGrub, "update-grub", !is_image && has_menu),
        ];
        let found = tools.into_iter().find(|(_, program, applies)| *applies && self.has_program(program));
        found.map_or(Tool::None, |(tool, ..)| tool)
    }

    fn command_line(&self) -> Result<Vec<String>, Error> {
        Ok(words(&[self.kernel_value("cmdline")?]))
    }

    async fn deployment(&self) -> Result<Deployment, Error> {
        match self.tool() {
            Tool::RpmOstree => {
                Deployment::of_rpm_ostree(&self.call(&["rpm-ostree", "status", "--json"]).await?)
            }
            Tool::Bootc => Deployment::of_bootc(&self.call(&["bootc", "status", "--format=json"]).await?),
            Tool::Ostree => Deployment::of_ostree(&self.call(&["ostree", "admin", "status"]).await?),
            Tool::Grubby | Tool::UpdateGrub | Tool::None => Ok(Deployment::default()),
        }
    }

    pub(super) async fn compare_boot(&self, wanted: &BootSettings) -> Result<BootSettings, Error> {
        let (record, line, mut booted) = (self.record()?, self.command_line()?, wanted.clone());
        if !record.arguments.is_booted(&words(&wanted.kernel_arguments), &line) {
            booted.kernel_arguments = line;
        }
        let is_on = |text: String| text.trim() == "1";
        booted.fips &= self.disk.text("/proc/sys/crypto/fips_enabled")?.is_some_and(is_on);
        booted.extensions_image.clear();

        let (image, packages) = (record.image_for(wanted), packages(wanted));
        if image.is_none() && packages.is_empty() && record.packages.is_empty() {
            return Ok(booted);
        }
        let deployment = self.deployment().await?;
        if image.is_some_and(|image| image != deployment.origin.image) {
            booted.os_image = deployment.origin.image.clone();
        }
        let (leaving, coming) = record.package_changes(wanted, &deployment);
        for package in leaving.into_iter().chain(coming) {
            // What matters to the caller is only that the field differs.
            if is_kernel(&package) { booted.kernel_type = package } else { booted.extensions.push(package) }
        }
        Ok(booted)
    }

    pub(super) async fn boot_refusals(&self, wanted: &BootSettings) -> Result<Vec<String>, Error> {
        let (tool, lacking) = (self.tool(), wanted.differences(&self.compare_boot(wanted).await?));
        let beyond = lacking.iter().filter(|field| !tool.fields().contains(field));
        let mut refusals: Vec<_> = beyond.map(|field| format!("`{field}` {}", needs(field))).collect();
        for word in words(&wanted.kernel_arguments) {
            if word.matches('"').count() % 2 == 1 {
                refusals.push(format!("the kernel argument `{}` has an open quote", printable(&word)));
            } else if tool == Tool::Grubby && !grub::suits_grubby(&word) {
                let rule = "it has a space, a `$` or a backslash, or a sign in its name";
                refusals.push(format!("grubby cannot set `{}`: {rule}", printable(&word)));
            }
        }
        let image = &wanted.os_image;
        if image.starts_with('-') {
            refusals.push(format!("`osImageURL` is `{}`, which names no image", printable(image)));
        } else if tool == Tool::Ostree && !image.is_empty() && !self.ostree_knows(image).await? {
            refusals.push(format!(
                "`osImageURL` must be a ref or REMOTE:REF on a host with only ostree, and `{}` is neither",
                printable(image)
            ));
        }
        if wanted.kernel_type == "64k-pages" && std::env::consts::ARCH != "aarch64" {
            refusals.push("`kernelType: 64k-pages` needs an aarch64 host".to_owned());
        }
        Ok(refusals)
    }

    pub(super) async fn stage_boot(&self, wanted: &BootSettings) -> Result<(), Error> {
        // Only the kernel has a say in FIPS mode.
        let wanted = &BootSettings { fips: false, ..wanted.clone() };
        let (mut record, boot) = (self.record()?, self.this_boot()?);
        let is_booted = self.compare_boot(wanted).await? == *wanted;
        // If an earlier boot staged this and this one lacks it, it was lost on the way.
        let is_staged = record.staged_in.as_ref().is_some_and(|then| *then == boot || is_booted);
        let (tool, is_own) = (self.tool(), record.is_untouched() && is_booted);
        if (record.staged == *wanted && is_staged)
            || (is_own && (record.staged == *wanted || tool == Tool::None))
        {
            return Ok(());
        }

        let (deployment, arguments) = (self.deployment().await?, words(&wanted.kernel_arguments));
        record.arguments.add(&arguments, &self.command_line()?);
        record.packages.extend(record.package_changes(wanted, &deployment).1);
        if !wanted.os_image.is_empty() {
            record.own_origin.get_or_insert_with(|| deployment.origin.clone());
        }
        (record.staged, record.staged_in) = (wanted.clone(), None);
        self.save(&record)?;
        match tool {
            Tool::RpmOstree => self.stage_with_rpm_ostree(&record, &deployment, &arguments).await?,
            Tool::Bootc => self.stage_with_bootc(&record, &deployment).await?,
            Tool::Ostree => self.stage_with_ostree(&record, &deployment, &arguments).await?,
            Tool::Grubby => self.stage_with_grubby(&record.arguments, &arguments).await?,
            Tool::UpdateGrub => self.stage_with_update_grub(&arguments).await?,
            Tool::None => return Err(Error::Unable("the host has no program to do it with".to_owned())),
        }
        record.staged_in = Some(boot);
        self.save(&record)
    }
}

impl Record {
    /// The image that the host should run, or `None` if that is its own affair.
    fn image_for<'a>(&'a self, wanted: &'a BootSettings) -> Option<&'a str> {
        let own = self.own_origin.as_ref().map(|origin| origin.image.as_str());
        Some(wanted.os_image.as_str()).filter(|image| !image.is_empty()).or(own)
    }

    /// The packages that must leave a deployment, and those that must come.
    fn package_changes(
        &self,
        wanted: &BootSettings,
        now: &Deployment,
    ) -> (BTreeSet<String>, BTreeSet<String>) {
        let wanted = packages(wanted);
        (&(&self.packages & &now.packages) - &wanted, &wanted - &now.packages)
    }
}
