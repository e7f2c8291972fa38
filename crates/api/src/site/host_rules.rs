//! What the API server refuses in a BareMetalHost, in place of upstream's webhook.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, ValidationRule,
};

use crate::schemas::roots;

/// Each is a field, a rule and a message. They stand at the root, to see the status, and a field that is removed.
const RULES: [(&str, &str, &str); 3] = [
    (
        ".spec.bmc.address",
        "!has(oldSelf.spec) || !has(oldSelf.spec.bmc) || oldSelf.spec.bmc.address == '' \
         || (has(self.spec) && has(self.spec.bmc) && self.spec.bmc.address == oldSelf.spec.bmc.address) \
         || !has(oldSelf.status) || !has(oldSelf.status.provisioning) || !has(oldSelf.status.provisioning.state) \
         || oldSelf.status.provisioning.state == 'registering' \
         || (has(oldSelf.status.operationalStatus) && oldSelf.status.operationalStatus == 'detached')",
        "the BMC's address is immutable unless the host is registering or detached",
    ),
    (
        ".spec.bootMACAddress",
        "!has(oldSelf.spec) || !has(oldSelf.spec.bootMACAddress) || oldSelf.spec.bootMACAddress == '' \
         || (has(self.spec) && has(self.spec.bootMACAddress) \
         && self.spec.bootMACAddress.lowerAscii() == oldSelf.spec.bootMACAddress.lowerAscii())",
        "bootMACAddress is immutable once it is set",
    ),
    (
        ".spec.online",
        "!has(self.spec) || self.spec.online || !has(self.spec.disablePowerOff) || !self.spec.disablePowerOff",
        "a host with disablePowerOff must be online",
    ),
];

pub(crate) fn with_host_rules(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let rules = RULES.map(|(field, rule, message)| ValidationRule {
        rule: rule.to_owned(),
        message: Some(message.to_owned()),
        field_path: Some(field.to_owned()),
        ..ValidationRule::default()
    });
    roots(&mut crd).for_each(|root| root.x_kubernetes_validations = Some(rules.to_vec()));
    crd
}
