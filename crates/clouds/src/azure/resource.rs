//! A resource as Azure describes it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub id: String,
    pub name: String,
    pub location: Option<String>,
    pub zones: Option<Vec<String>>,
    pub tags: Option<BTreeMap<String, String>>,
    managed_by: Option<String>,
    #[serde(default)]
    pub properties: Value,
}

/// How the last operation on a resource stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Working,
    Deleting,
    Succeeded,
    Failed,
}

impl Resource {
    /// Tags' names have no case.
    pub fn tag(&self, name: &str) -> Option<&str> {
        let mut tags = self.tags.iter().flatten();
        tags.find(|(each, _)| each.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The text at a JSON pointer into its properties.
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.properties.pointer(pointer)?.as_str()
    }

    /// The list at a JSON pointer into its properties.
    pub fn list(&self, pointer: &str) -> &[Value] {
        self.properties.pointer(pointer).map_or(&[], items)
    }

    pub fn provisioning_state(&self) -> &str {
        self.text("/provisioningState").unwrap_or("Unknown")
    }

    pub fn progress(&self) -> Progress {
        match self.provisioning_state().to_ascii_lowercase().as_str() {
            "succeeded" => Progress::Succeeded,
            "failed" | "canceled" => Progress::Failed,
            "deleting" => Progress::Deleting,
            _ => Progress::Working,
        }
    }

    /// The path of what a disk, a network interface or an address is attached to.
    pub fn holder(&self) -> Option<&str> {
        let holder = self.managed_by.as_deref().or(self.text("/virtualMachine/id"));
        holder.or(self.text("/ipConfiguration/id")).filter(|holder| !holder.is_empty())
    }

    /// A VM's status in one series, such as `PowerState/`: the rest of its code, and its message.
    pub fn status(&self, series: &str) -> Option<(&str, &str)> {
        self.list("/instanceView/statuses").iter().find_map(|status| {
            let code = status["code"].as_str()?.strip_prefix(series)?;
            Some((code, status["message"].as_str().unwrap_or_default()))
        })
    }

    /// The code and the words of a VM's failed operation.
    pub fn failure(&self) -> (&str, &str) {
        let (code, message) =
            self.status("ProvisioningState/failed/").unwrap_or(("Failed", "Azure gives no reason"));
        (code.split('/').next().unwrap_or(code), message)
    }
}

/// Azure leaves an empty list out.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
