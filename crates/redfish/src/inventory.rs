//! What a server is made of, as far as its BMC knows. Reading it changes nothing.

use serde_json::Value;

use crate::{Bmc, Error, System};

/// A server's parts. Whatever the BMC does not report is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    /// Its maker.
    pub manufacturer: Option<String>,
    /// Its model.
    pub model: Option<String>,
    /// Its serial number.
    pub serial_number: Option<String>,
    /// The name that its operating system reported.
    pub host_name: Option<String>,
    /// The version of its firmware.
    pub bios_version: Option<String>,
    /// Its memory.
    pub memory_mebibytes: Option<u64>,
    /// Its first processor's model.
    pub processor_model: Option<String>,
    /// That processor's instruction set, by Redfish's name, such as `x86-64`.
    pub instruction_set: Option<String>,
    /// The threads of all its processors.
    pub threads: Option<u64>,
    /// Its network interfaces.
    pub interfaces: Vec<Interface>,
    /// Its disks, unless the BMC refuses to list them.
    pub drives: Option<Vec<Drive>>,
}

/// A network interface.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interface {
    /// The BMC's name for it.
    pub name: Option<String>,
    /// Its address, in lower case.
    pub mac: String,
    /// The speed of its link.
    pub megabits: Option<u64>,
}

/// A disk.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drive {
    /// The BMC's name for it.
    pub name: Option<String>,
    /// Its size.
    pub bytes: Option<u64>,
    /// Its maker.
    pub manufacturer: Option<String>,
    /// Its model.
    pub model: Option<String>,
    /// Its serial number.
    pub serial_number: Option<String>,
    /// Whether it spins.
    pub is_rotational: Option<bool>,
}

/// Longer than any real name, and short enough that a whole inventory fits in an object.
const TEXT_CHARACTERS: usize = 128;

impl Bmc {
    /// Lists a system's parts.
    pub async fn inventory(&mut self, system: &System) -> Result<Inventory, Error> {
        let body = &system.body;
        let mut processors = self.members(&body["Processors"]).await?;
        processors.retain(|each| {
            is_present(each) && each["ProcessorType"].as_str().is_none_or(|kind| kind == "CPU")
        });
        let first = processors.first().unwrap_or(&Value::Null);
        let summary = &body["ProcessorSummary"];
        let threads = processors.iter().filter_map(|each| each["TotalThreads"].as_u64());
        let interfaces = self.members(&body["EthernetInterfaces"]).await?;
        // sushy-tools fails here for a server with no disks, and a host can be booted without the list.
        let drives = match self.drives(body).await {
            Err(Error::Refused { .. }) => None,
            drives => Some(drives?.iter().filter(|each| is_present(each)).map(drive).collect()),
        };
        Ok(Inventory {
            manufacturer: text(&body["Manufacturer"]),
            model: text(&body["Model"]),
            serial_number: text(&body["SerialNumber"]),
            host_name: text(&body["HostName"]),
            bios_version: text(&body["BiosVersion"]),
            memory_mebibytes: body["MemorySummary"]["TotalSystemMemoryGiB"]
                .as_f64()
                .map(|size| (size * 1024.0) as u64),
            processor_model: text(&first["Model"]).or(text(&summary["Model"])),
            instruction_set: text(&first["InstructionSet"]),
            threads: threads.reduce(u64::saturating_add).or(summary["LogicalProcessorCount"].as_u64()),
            interfaces: interfaces.iter().filter_map(interface).collect(),
            drives,
        })
    }

    async fn drives(&mut self, system: &Value) -> Result<Vec<Value>, Error> {
        let mut drives = Vec::new();
        for controller in self.members(&system["Storage"]).await? {
            drives.extend(self.each(&controller["Drives"]).await?);
        }
        if drives.is_empty() {
            for controller in self.members(&system["SimpleStorage"]).await? {
                drives.extend(controller["Devices"].as_array().into_iter().flatten().cloned());
            }
        }
        Ok(drives)
    }
}

fn interface(body: &Value) -> Option<Interface> {
    let mac = text(&body["MACAddress"]).or(text(&body["PermanentMACAddress"]))?.to_lowercase();
    Some(Interface { name: text(&body["Id"]), mac, megabits: body["SpeedMbps"].as_u64() })
}

fn drive(body: &Value) -> Drive {
    Drive {
        name: text(&body["Name"]),
        bytes: body["CapacityBytes"].as_u64(),
        manufacturer: text(&body["Manufacturer"]),
        model: text(&body["Model"]),
        serial_number: text(&body["SerialNumber"]),
        is_rotational: body["MediaType"].as_str().map(|kind| kind != "SSD"),
    }
}

/// Empty sockets and bays are listed too.
fn is_present(part: &Value) -> bool {
    part["Status"]["State"] != "Absent"
}

fn text(value: &Value) -> Option<String> {
    let text = value.as_str().map(str::trim).filter(|text| !text.is_empty())?;
    Some(text.chars().take(TEXT_CHARACTERS).collect())
}
