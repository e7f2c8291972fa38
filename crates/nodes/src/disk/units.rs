//! Units as paths: their files, their drop-ins, and the links that `systemctl enable` and `mask` would make.

use std::collections::BTreeSet;

use drover_ignition::model::Unit;
use drover_ignition::unit::{self, DIRECTORY};
use drover_manifest::printable;

use super::Error;
use super::item::Item;
use super::layout::Builder;

/// What a masked unit links to.
pub(super) const MASK: &str = "/dev/null";

const SEARCH_PATH: [&str; 3] = [DIRECTORY, "/usr/lib/systemd/system", "/lib/systemd/system"];

/// Enables units that the root does not have yet, when they are installed or at its first boot.
pub(super) const PRESETS: &str = "/etc/systemd/system-preset/20-drover.preset";

/// The `[Install]` keys that ask for a link, with the suffix of the directory that it goes in.
const DEPENDENCIES: [(&str, &str); 3] =
    [("WantedBy", ".wants"), ("RequiredBy", ".requires"), ("UpheldBy", ".upholds")];

pub(super) fn add(builder: &mut Builder<'_>, units: &[Unit]) -> Result<(), Error> {
    // Files first, since an instance or an `Also=` may need a later unit's.
    units.iter().try_for_each(|unit| add_files(builder, unit))?;
    let owner = builder.accounts.default_owner();
    let mut presets = String::new();
    for unit in units.iter().filter(|unit| unit.enabled == Some(true) && unit.mask != Some(true)) {
        let name = printable(&unit.name);
        let Some(links) = install_links(builder, &unit.name, &mut BTreeSet::new())? else {
            presets += &format!("enable {}\n", preset_pattern(&unit.name));
            builder
                .layout
                .notes
                .insert(format!("the root has no unit {name}, so a preset enables it once it has"));
            continue;
        };
        if links.is_empty() {
            builder
                .layout
                .notes
                .insert(format!("unit {name} is enabled, but has no [Install] section to start it"));
        }
        for (path, target) in links {
            builder.layout.items.entry(path).or_insert(Item::Symlink { target, owner });
        }
    }
    if !presets.is_empty() {
        builder.file(PRESETS, presets.into_bytes(), 0o644, owner);
    }
    units.iter().filter(|unit| unit.enabled == Some(false)).try_for_each(|unit| disable(builder, &unit.name))
}

fn add_files(builder: &mut Builder<'_>, unit: &Unit) -> Result<(), Error> {
    let (path, owner) = (format!("{DIRECTORY}/{}", unit.name), builder.accounts.default_owner());
    if unit.mask == Some(true) {
        builder.layout.items.insert(path.clone(), Item::Symlink { target: MASK.to_owned(), owner });
    } else if !unit.contents.is_empty() {
        builder.file(&path, unit.contents.clone().into_bytes(), 0o644, owner);
    } else if unit.mask == Some(false)
        && matches!(builder.original(&path)?, Item::Symlink { target, .. } if target == MASK)
    {
        builder.layout.items.entry(path.clone()).or_insert(Item::Absent);
    }
    for drop_in in &unit.dropins {
        if let Some(contents) = &drop_in.contents {
            builder.file(&format!("{path}.d/{}", drop_in.name), contents.clone().into_bytes(), 0o644, owner);
        }
    }
    Ok(())
}

/// Like `systemctl disable`, this also takes links that the unit's own `[Install]` does not mention.
fn disable(builder: &mut Builder<'_>, name: &str) -> Result<(), Error> {
    // It ends up with the units named by `Also=`, which go with this one.
    let mut units = BTreeSet::new();
    let links = install_links(builder, name, &mut units)?.unwrap_or_default();
    let mut paths: Vec<_> = links.into_iter().map(|(path, _)| path).collect();
    for directory in builder.list(DIRECTORY)? {
        let path = format!("{DIRECTORY}/{directory}/{name}");
        if DEPENDENCIES.iter().any(|(_, suffix)| directory.ends_with(suffix))
            && builder.original(&path)? != Item::Absent
        {
            paths.push(path);
        }
    }
    for path in paths {
        // An alias may be another unit's by now.
        let is_its_own = match builder.original(&path)? {
            Item::Symlink { target, .. } => [&path, &target]
                .iter()
                .filter_map(|each| each.rsplit('/').next())
                .any(|unit| units.contains(unit)),
            other => other == Item::Absent,
        };
        if is_its_own {
            builder.layout.items.entry(path).or_insert(Item::Absent);
        }
    }
    Ok(())
}

/// The links, each with its target, that enable a unit. `None` if neither the config nor the root has it.
fn install_links(
    builder: &mut Builder<'_>,
    name: &str,
    seen: &mut BTreeSet<String>,
) -> Result<Option<Vec<(String, String)>>, Error> {
    if !seen.insert(name.to_owned()) {
        return Ok(Some(Vec::new()));
    }
    let Some((file, mut text)) = find(builder, name)? else { return Ok(None) };
    let drop_ins = format!("{DIRECTORY}/{name}.d/");
    for path in
        builder.layout.items.keys().filter(|path| path.starts_with(&drop_ins) && path.ends_with(".conf"))
    {
        text.extend(["\n", &builder.future_text(path)?.unwrap_or_default()]);
    }
    let settings = unit::parse(&text).unwrap_or_default();
    let values = |key: &str| {
        let mut values = Vec::new();
        for setting in settings.iter().filter(|setting| setting.section == "Install" && setting.key == key) {
            if setting.value.is_empty() {
                values.clear();
            }
            values.extend(setting.value.split_whitespace().map(str::to_owned));
        }
        values
    };
    let name = match values("DefaultInstance").last() {
        Some(instance) => name.replacen("@.", &format!("@{instance}."), 1),
        None => name.to_owned(),
    };
    let instance = split_instance(&name).map_or("", |(_, instance)| instance);
    let mut names = |key: &str| -> Vec<String> {
        let all = values(key).into_iter().map(|value| value.replace("%i", instance));
        let is_name = |value: &String| {
            !value.starts_with('.') && ![value, &name].iter().any(|text| text.contains(['/', '\0']))
        };
        let (good, bad): (Vec<_>, Vec<_>) = all.partition(is_name);
        let refusal =
            |value: &String| format!("unit {}: {key}={} names no unit", printable(&name), printable(value));
        builder.refusals.extend(bad.iter().map(refusal));
        good
    };
    let mut paths: Vec<_> = names("Alias").into_iter().filter(|alias| *alias != name).collect();
    for (key, suffix) in DEPENDENCIES {
        paths.extend(names(key).iter().map(|dependent| format!("{dependent}{suffix}/{name}")));
    }
    let mut links: Vec<_> = paths.iter().map(|path| (format!("{DIRECTORY}/{path}"), file.clone())).collect();
    for other in names("Also") {
        links.extend(install_links(builder, &other, seen)?.unwrap_or_default());
    }
    Ok(Some(links))
}

/// The path and text of a unit's file, or of its template's.
fn find(builder: &Builder<'_>, name: &str) -> Result<Option<(String, String)>, Error> {
    let template = split_instance(name).map(|(template, _)| template);
    for file in [name].into_iter().chain(template.as_deref()) {
        for path in SEARCH_PATH.map(|directory| format!("{directory}/{file}")) {
            if let Some(text) = builder.future_text(&path)? {
                return Ok(Some((path, text)));
            }
        }
    }
    Ok(None)
}

/// `a@b.service` gives `a@.service` and `b`.
fn split_instance(name: &str) -> Option<(String, &str)> {
    let (prefix, rest) = name.split_once('@')?;
    let (instance, kind) = rest.rsplit_once('.').filter(|(instance, _)| !instance.is_empty())?;
    Some((format!("{prefix}@.{kind}"), instance))
}

fn preset_pattern(name: &str) -> String {
    split_instance(name)
        .map_or_else(|| name.to_owned(), |(template, instance)| format!("{template} {instance}"))
}
