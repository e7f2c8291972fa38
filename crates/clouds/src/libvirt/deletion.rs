//! Finds and deletes what was made for a machine.

use drover_machines::ProviderError;
use serde_json::Value;

use super::host::Host;
use super::identity::Identity;
use super::virsh::Command;
use super::{network, storage};

/// A volume or a reservation.
pub(super) struct Leftover {
    pub description: String,
    removal: Command,
}

/// The domain goes last, because it shows where the rest is, and whose.
pub(super) async fn delete(host: &Host, spec: &Value) -> Result<(), ProviderError> {
    let domain = host.claim.domain.as_ref();
    if let Some(identity) = domain.filter(|identity| host.is_active(identity)) {
        host.virsh.change(Command::on("destroy", &identity.uuid), &[]).await?;
    }
    let removals: Vec<_> = leftovers(host, spec).await?.into_iter().map(|each| each.removal).collect();
    host.virsh.all(&removals).await?;
    let Some(identity) = domain else { return Ok(()) };
    let undefine = "undefine --nvram --managed-save --snapshots-metadata --checkpoints-metadata";
    host.virsh.change(Command::on(undefine, &identity.uuid), &[]).await
}

/// The spec is read loosely, so that no fault in it stands in the way.
pub(super) async fn leftovers(host: &Host, spec: &Value) -> Result<Vec<Leftover>, ProviderError> {
    let described = host.domain().await?;
    let domain = described.as_ref().map(|(domain, _)| domain);
    let (marks, attachment) =
        (domain.and_then(|each| each.marks()), domain.and_then(|each| each.attachment()));
    let pool =
        marks.map(|marks| marks.pool.as_str()).or(spec["volume"]["poolName"].as_str()).unwrap_or_default();
    let network =
        attachment.map(|(network, _)| network).or(spec["networkInterfaceName"].as_str()).unwrap_or_default();
    let listing = host.has_pool(pool).then(|| storage::list(pool));
    let (answers, layers) = host.with_network(listing.into_iter().collect(), network).await?;
    let table = answers.first().map_or("", String::as_str);

    let identities = &host.claim.identities;
    let mut volumes = Vec::new();
    for name in identities.iter().flat_map(|each| [each.root_volume(), each.ignition_volume()]) {
        volumes.extend(storage::listed(table, &name)?.map(|_| name));
    }
    let mut macs: Vec<_> = identities.iter().map(Identity::mac).collect();
    if let (Some(identity), Some((_, xml)), None) = (&host.claim.domain, &described, marks) {
        volumes.extend(made_by_upstream(identity, table, xml, spec)?);
        macs.extend(attachment.map(|(_, mac)| mac.to_owned()).filter(|mac| *mac != identity.mac()));
    }

    let volume = |name: String| Leftover {
        removal: storage::delete(pool, &name),
        description: format!("the volume {name}"),
    };
    let mut found: Vec<_> = volumes.into_iter().map(volume).collect();
    for (layer, described) in &layers {
        found.extend(macs.iter().filter_map(|mac| {
            let reservation = described.reservation(mac)?;
            let removal = network::release(*layer, network, mac, reservation);
            Some(Leftover { description: format!("the DHCP reservation of {}", reservation.ip), removal })
        }));
    }
    Ok(found)
}

/// The volumes that have upstream's names and that the domain uses, except one that the user supplied.
fn made_by_upstream(
    identity: &Identity,
    table: &str,
    xml: &str,
    spec: &Value,
) -> Result<Vec<String>, ProviderError> {
    let supplied = spec["ignKey"].as_str().filter(|_| spec["ignition"].is_null());
    let mut volumes = Vec::new();
    for name in identity.upstream_volumes() {
        let Some(path) = storage::listed(table, &name)? else { continue };
        if mentions(xml, path) && supplied.is_none_or(|key| key != name && key != path) {
            volumes.push(name);
        }
    }
    Ok(volumes)
}

/// As a disk's file, or at the end of qemu's option for fw_cfg.
fn mentions(xml: &str, path: &str) -> bool {
    let path = quick_xml::escape::escape(path);
    xml.contains(&format!("file='{path}'")) || xml.contains(&format!(",file={path}'"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_config_that_the_user_supplied_is_kept_even_under_upstreams_name() {
        let identity = Identity { name: "a".into(), uuid: "u".into() };
        let table = " a  /p/a\n a.ignition  /p/a.ignition\n a_cloud-init  /p/a_cloud-init";
        let xml = "<source file='/p/a'/><qemu:arg value='name=opt/com.coreos/config,file=/p/a.ignition'/>";
        for (spec, expected) in [
            (json!({"ignKey": "a.ignition", "ignition": {"userDataSecret": "s"}}), "a a.ignition"),
            (json!({"ignKey": "a.ignition"}), "a"),
            (json!({"ignKey": "/p/a.ignition"}), "a"),
        ] {
            assert_eq!(made_by_upstream(&identity, table, xml, &spec).unwrap().join(" "), expected, "{spec}");
        }
    }
}
