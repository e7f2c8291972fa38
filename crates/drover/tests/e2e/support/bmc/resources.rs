//! What the mock BMC serves. Unlike sushy-tools, it has sessions and tags, and keeps its media under its manager.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::BmcOptions;
use crate::support::objects::BMC_LOGIN;

const SYSTEM: &str = "/redfish/v1/Systems/1";
const SESSIONS: &str = "/redfish/v1/SessionService/Sessions";
const CD: &str = "/redfish/v1/Managers/1/VirtualMedia/2";
const TAG: &str = "W/\"1\"";

/// A status, header lines and a body.
pub type Answer = (u16, String, Value);

#[derive(Clone, Debug)]
pub struct Exchange {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

#[derive(Default)]
pub struct Server {
    pub is_on: bool,
    pub media: Option<String>,
    /// The images that it has booted.
    pub booted: Vec<String>,
    pub tokens: Vec<String>,
    /// It logs requests, and answers none.
    pub is_stalled: bool,
    /// Answers that replace its own, by path.
    pub scripted: BTreeMap<String, Answer>,
    pub log: Vec<Exchange>,
    has_sessions: bool,
    boot: Value,
    is_secure: bool,
}

impl Exchange {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub(super) fn write(&self) -> Option<String> {
        let boot = &self.body["Boot"];
        let boot = boot["BootSourceOverrideTarget"].as_str().or(boot["BootSourceOverrideMode"].as_str());
        let word = self.body["ResetType"].as_str().or(self.path.rsplit(['.', '/']).next())?;
        let is_write = self.method != "GET" && !self.path.starts_with(SESSIONS);
        is_write.then(|| boot.map_or(word.to_owned(), |boot| format!("Boot {boot}")))
    }
}

fn link(path: impl Into<String>) -> Value {
    json!({"@odata.id": path.into()})
}

fn refusal(status: u16, message: &str) -> Answer {
    (status, String::new(), json!({"error": {"message": message}}))
}

impl Server {
    pub(super) fn new(BmcOptions { is_on, has_sessions, .. }: BmcOptions) -> Self {
        let boot = json!({"BootSourceOverrideEnabled": "Disabled", "BootSourceOverrideTarget": "None", "BootSourceOverrideMode": "UEFI"});
        Self { is_on, has_sessions, boot, ..Self::default() }
    }

    pub(super) fn answer(&mut self, request: Exchange) -> Option<Answer> {
        self.log.push(request.clone());
        (!self.is_stalled)
            .then(|| self.scripted.get(&request.path).cloned().unwrap_or_else(|| self.route(&request)))
    }

    fn route(&mut self, request: &Exchange) -> Answer {
        let (method, path, body) = (&*request.method, request.path.trim_end_matches('/'), &request.body);
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", BMC_LOGIN.0, BMC_LOGIN.1)));
        let is_known = match self.has_sessions {
            true => self.tokens.iter().any(|token| token == request.header("x-auth-token")),
            false => request.header("authorization") == basic,
        };
        match (method, path) {
            ("POST", SESSIONS) if body["UserName"] == BMC_LOGIN.0 && body["Password"] == BMC_LOGIN.1 => {
                let token = format!("token-{}", self.log.len());
                self.tokens.push(token.clone());
                return (201, format!("X-Auth-Token: {token}\r\nLocation: {SESSIONS}/1\r\n"), json!({}));
            }
            _ if !is_known && path != "/redfish/v1" => return refusal(401, "log in"),
            ("GET", _) => {
                let Some(mut resource) = self.resource(path) else { return refusal(404, "no such resource") };
                resource["@odata.id"] = path.into();
                return (200, format!("ETag: {TAG}\r\n"), resource);
            }
            ("DELETE", _) => self.tokens.retain(|token| token != request.header("x-auth-token")),
            ("PATCH", _) if request.header("if-match") != TAG => return refusal(428, "a tag is needed"),
            ("PATCH", SYSTEM) => {
                let changes = body["Boot"].as_object().into_iter().flatten();
                changes.for_each(|(key, value)| self.boot[key] = value.clone());
            }
            ("PATCH", _) if path.ends_with("SecureBoot") => self.is_secure = body["SecureBootEnable"] == true,
            ("POST", _) if path.ends_with("Reset") => {
                self.reset(body["ResetType"].as_str().unwrap_or_default())
            }
            ("POST", _) if path.ends_with("InsertMedia") && self.media.is_none() => {
                self.media = body["Image"].as_str().map(str::to_owned);
            }
            ("POST", _) if path.ends_with("EjectMedia") && self.media.is_some() => self.media = None,
            _ => return refusal(400, "not now"),
        }
        (204, String::new(), Value::Null)
    }

    fn reset(&mut self, kind: &str) {
        let starts = kind == "ForceRestart" || (kind == "On" && !self.is_on);
        if starts && self.boot["BootSourceOverrideEnabled"] == "Once" {
            self.boot["BootSourceOverrideEnabled"] = "Disabled".into();
            self.booted.extend(self.media.clone().filter(|_| self.boot["BootSourceOverrideTarget"] == "Cd"));
        }
        self.is_on = ["On", "ForceRestart"].contains(&kind);
    }

    fn resource(&self, path: &str) -> Option<Value> {
        let below = |name: &str| link(format!("{path}/{name}"));
        let action = |name: &str| json!({"target": format!("{path}/Actions/{name}")});
        Some(match path.strip_prefix("/redfish/v1")? {
            "" => {
                json!({"Systems": below("Systems"), "Links": {"Sessions": self.has_sessions.then(|| link(SESSIONS))}})
            }
            "/Systems" | "/Systems/1/EthernetInterfaces" | "/Systems/1/Storage" => {
                json!({"Members": [below("1")]})
            }
            "/Systems/1/Processors" | "/Managers/1/VirtualMedia" => {
                json!({"Members": [below("1"), below("2")]})
            }
            "/Systems/1" => json!({
                "PowerState": if self.is_on { "On" } else { "Off" },
                "Status": {"Health": "OK"},
                "Manufacturer": "Mock",
                "MemorySummary": {"TotalSystemMemoryGiB": 1.5},
                "Boot": self.boot,
                "Processors": below("Processors"),
                "EthernetInterfaces": below("EthernetInterfaces"),
                "Storage": below("Storage"),
                "SimpleStorage": below("SimpleStorage"),
                "SecureBoot": below("SecureBoot"),
                "Links": {"ManagedBy": [link("/redfish/v1/Managers/1")]},
                "Actions": {"#ComputerSystem.Reset": action("ComputerSystem.Reset")},
            }),
            "/Systems/1/SecureBoot" => json!({"SecureBootEnable": self.is_secure}),
            "/Systems/1/Processors/1" => json!({"InstructionSet": "x86-64", "TotalThreads": 8}),
            "/Systems/1/Processors/2" => json!({"Status": {"State": "Absent"}, "TotalThreads": 8}),
            "/Systems/1/EthernetInterfaces/1" => {
                json!({"Id": "nic", "MACAddress": "02:00:00:00:00:AB", "SpeedMbps": 25000})
            }
            "/Systems/1/Storage/1" => json!({"Drives": [below("Drives/1")]}),
            "/Systems/1/Storage/1/Drives/1" => {
                json!({"Name": "disk", "CapacityBytes": 1000, "MediaType": "SSD"})
            }
            "/Managers/1" => json!({"VirtualMedia": below("VirtualMedia")}),
            "/Managers/1/VirtualMedia/1" => json!({"MediaTypes": ["Floppy"], "Inserted": false}),
            _ if path == CD => json!({
                "MediaTypes": ["CD", "DVD"],
                "Inserted": self.media.is_some(),
                "Actions": {
                    "#VirtualMedia.InsertMedia": action("VirtualMedia.InsertMedia"),
                    "#VirtualMedia.EjectMedia": action("VirtualMedia.EjectMedia"),
                },
            }),
            _ => return None,
        })
    }
}
