//! Pull secrets, authorities and mirrors, from where OpenShift keeps them.

use drover_image::{Access, Mirror, PullSecret};
use drover_kubernetes::{Cluster, Error, Step};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde_json::Value;

use crate::place::{Extent, Place};

const NAMESPACE: &str = "openshift-config";
const CONFIG: &str = "config.openshift.io/v1";

/// Where OpenShift's installer puts further authorities. It needs no CRD, so any cluster can have it.
const USER_AUTHORITIES: &str = "user-ca-bundle";

/// Kinds whose object `cluster` names a ConfigMap of authorities, and where.
const AUTHORITIES: [(&str, &str, &str); 2] =
    [("Image", "images", "/spec/additionalTrustedCA/name"), ("Proxy", "proxies", "/spec/trustedCA/name")];

const MIRRORS: [(&str, &str, &str); 3] = [
    (CONFIG, "ImageDigestMirrorSet", "imagedigestmirrorsets"),
    (CONFIG, "ImageTagMirrorSet", "imagetagmirrorsets"),
    ("operator.openshift.io/v1alpha1", "ImageContentSourcePolicy", "imagecontentsourcepolicies"),
];

/// How this cluster reaches registries.
pub(crate) async fn of(cluster: &Cluster, is_confined: bool) -> Result<Access, Error> {
    let mut access = Access { loopback_only: is_confined, ..Access::default() };
    access.pull_secrets.extend(pull_secret(cluster, NAMESPACE, "pull-secret").await?);
    let mut names = std::collections::BTreeSet::from([USER_AUTHORITIES.to_owned()]);
    for (kind, plural, pointer) in AUTHORITIES {
        let config = Place::all(CONFIG, kind, plural).at("", "cluster").read(cluster, Extent::Whole).await?;
        names.extend(config.and_then(|config| Some(config.pointer(pointer)?.as_str()?.to_owned())));
    }
    for name in names.iter().filter(|name| !name.is_empty()) {
        let map = Place::core("ConfigMap", NAMESPACE, name).read(cluster, Extent::Whole).await?;
        let values = map.iter().filter_map(|map| map["data"].as_object()).flat_map(|data| data.values());
        access.authorities.extend(values.filter_map(Value::as_str).map(str::to_owned));
    }
    for (api_version, kind, plural) in MIRRORS {
        let sets = Place::all(api_version, kind, plural).list(cluster, Extent::Whole, "").await?;
        access.mirrors.extend(sets.iter().flatten().flat_map(Mirror::of));
    }
    Ok(access)
}

/// `None` if there is no such Secret, or it is not one for registries.
pub(crate) async fn pull_secret(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<Option<PullSecret>, Error> {
    let mut data = secret(cluster, namespace, name).await?.and_then(|found| found.data).unwrap_or_default();
    let older = data.remove(".dockercfg").map(|json| [br#"{"auths":"#, &json.0[..], b"}"].concat());
    let json = data.remove(".dockerconfigjson").map(|json| json.0).or(older);
    Ok(json.map(|json| PullSecret { name: format!("{namespace}/{name}"), json }))
}

pub(crate) async fn secret(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<Secret>, Error> {
    // They become part of a URL.
    if ![namespace, name].into_iter().all(drover_manifest::is_subdomain) {
        return Ok(None);
    }
    let found = Api::namespaced(cluster.client(), namespace).get_opt(name).await;
    found.step(|| format!("read Secret {namespace}/{name}"))
}
