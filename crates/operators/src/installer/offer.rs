//! From a request to a revision: fetching, rendering and packing.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_api::operator::{Authorization, BundleMetadata, ImageSource, NAMESPACE};
use drover_bundle::{Access, Format, Login, Source, Target};
use drover_kubernetes::{Cluster, Error, Step};
use drover_manifest::is_subdomain;
use drover_plan::text;
use serde_json::{Value, json};

use super::content::{Content, Kinds, Served};
use super::ledger::Revision;
use super::store::{self, Packed};
use crate::access;
use crate::controller::Context;
use crate::job::blocking;
use crate::obstacle::{Obstacle, Stage};
use crate::owner::digest;
use crate::place::{Place, if_found};

/// The one bundle that an owner wants now.
pub(crate) struct Request {
    /// Of all that decides its objects.
    pub digest: String,
    /// Whether it means the same bundle every time, as a digest does and a branch does not.
    pub is_fixed: bool,
    pub source: Source,
    /// Without one, the files show it.
    pub format: Option<Format>,
    pub target: Target,
    /// What a catalog says of it, if it is from one.
    pub package: String,
    pub bundle: Option<BundleMetadata>,
    /// A BundleDeployment's own ways to log in.
    pub image: Option<ImageSource>,
    pub auth: Option<Authorization>,
}

/// A revision that is ready to be stored.
pub(crate) struct Offer {
    pub revision: Revision,
    pub content: Arc<Content>,
    pub packed: Packed,
    pub warnings: Vec<String>,
    /// The Secrets for which a chart makes up other values each time.
    pub generated: Vec<Place>,
}

pub(crate) async fn prepare(context: Arc<Context>, mut request: Request) -> Result<Arc<Offer>, Obstacle> {
    let access = access_for(&context, &request).await.map_err(|obstacle| obstacle.at(Stage::Source))?;
    if request.format != Some(Format::Plain) {
        describe(&context.cluster, &mut request.target).await?;
    }
    let Request { digest: request, is_fixed, source, format, target, package, bundle, .. } = request;
    let (namespace, shared) = (target.namespace.clone(), context.clone());
    let (rendered, resolved, changing) = blocking(move || {
        let fetched = shared
            .fetcher
            .fetch(&source, &access)
            .map_err(|error| Obstacle::from(error).at(Stage::Source))?;
        let format = format.unwrap_or_else(|| Format::of(&fetched.files));
        let render = || {
            let rendered = shared.fetcher.render(format, &fetched.files, &target);
            rendered.map_err(|error| Obstacle::from(error).at(Stage::Content))
        };
        let rendered = render()?;
        let mut changing = Vec::from_iter(rendered.objects.iter().filter(|each| each["kind"] == "Secret"));
        let again = if format == Format::Helm && !changing.is_empty() { Some(render()?) } else { None };
        changing.retain(|secret| again.as_ref().is_some_and(|again| !again.objects.contains(secret)));
        let changing = Vec::from_iter(changing.iter().map(|each| text(&each["metadata"]["name"]).to_owned()));
        Ok((rendered, fetched.resolved, changing))
    })
    .await?;
    let kinds = kinds(&context.cluster, &rendered.objects).await?;
    blocking(move || {
        // It would remove all that is installed, and is more likely a wrong directory.
        if rendered.objects.is_empty() {
            return Err(Obstacle::blocked("the bundle has no objects").at(Stage::Content));
        }
        let content = Content::new(rendered.objects, rendered.certificates, &namespace, &kinds)?;
        let packed = store::pack(&content)?;
        let revision = Revision {
            key: if is_fixed { request.clone() } else { digest(&json!([request, resolved])) },
            request,
            package,
            bundle: bundle.unwrap_or(BundleMetadata { name: rendered.name, version: rendered.version }),
            resolved,
            content: packed.digest.clone(),
            chunks: packed.chunks.len(),
            ..Revision::default()
        };
        let warnings = rendered.warnings.iter().map(ToString::to_string).collect();
        let is_generated = |place: &Place| place.kind == "Secret" && changing.contains(&place.name);
        let generated = content.places().filter(is_generated).collect();
        Ok(Arc::new(Offer { revision, content: Arc::new(content), packed, warnings, generated }))
    })
    .await
}

async fn access_for(context: &Context, request: &Request) -> Result<Access, Obstacle> {
    let (cluster, namespace) = (&context.cluster, NAMESPACE);
    let mut access =
        Access { image: access::of(cluster, context.settings.is_confined).await?, login: Login::default() };
    let missing =
        |what: &str, name: &str| Obstacle::retrying(format!("there is no {what} {namespace}/{name}"));
    if let Some(image) = &request.image {
        access.login.is_insecure = image.insecure_skip_tls_verify;
        access.image.authorities.extend(Some(image.certificate_data.clone()).filter(|pem| !pem.is_empty()));
        if !image.pull_secret.is_empty() {
            let secret = access::pull_secret(cluster, namespace, &image.pull_secret).await?;
            access
                .image
                .pull_secrets
                .insert(0, secret.ok_or_else(|| missing("pull secret", &image.pull_secret))?);
        }
    }
    if let Some(auth) = &request.auth {
        if let Some(name) = auth.secret.as_ref().map(|secret| &secret.name).filter(|name| !name.is_empty()) {
            let secret =
                access::secret(cluster, namespace, name).await?.ok_or_else(|| missing("Secret", name))?;
            let data = secret.data.unwrap_or_default();
            let [username, password, ssh_key, known_hosts] =
                ["username", "password", "ssh-privatekey", "ssh-knownhosts"].map(|key| {
                    data.get(key)
                        .map(|value| String::from_utf8_lossy(&value.0).into_owned())
                        .unwrap_or_default()
                });
            access.login = Login { username, password, ssh_key, known_hosts, ..Login::default() };
        }
        access.login.is_insecure = auth.insecure_skip_verify;
    }
    Ok(access)
}

/// Tells a chart what the cluster is.
async fn describe(cluster: &Cluster, target: &mut Target) -> Result<(), Error> {
    let client = cluster.client();
    let found = tokio::try_join!(client.apiserver_version(), client.list_api_groups());
    let (version, groups) = found.step(|| "list the cluster's APIs".into())?;
    let versions = groups.groups.into_iter().flat_map(|group| group.versions).map(|each| each.group_version);
    (target.kube_version, target.api_versions) = (version.git_version, versions.collect());
    Ok(())
}

/// The kinds that the cluster serves in these objects' API versions.
async fn kinds(cluster: &Cluster, objects: &[Value]) -> Result<Kinds, Error> {
    let (client, mut kinds) = (cluster.client(), Kinds::new());
    let versions: BTreeSet<_> = objects.iter().map(|object| text(&object["apiVersion"]).to_owned()).collect();
    // They become part of a URL.
    for version in versions.iter().filter(|version| version.splitn(2, '/').all(is_subdomain)) {
        let listed = match version.contains('/') {
            true => client.list_api_group_resources(version).await,
            false => client.list_core_api_resources(version).await,
        };
        let listed = if_found(listed.step(|| format!("list the kinds of {version}")))?.unwrap_or_default();
        for resource in listed.resources.into_iter().filter(|resource| !resource.name.contains('/')) {
            let served = Served { plural: resource.name, is_namespaced: resource.namespaced };
            kinds.insert((version.clone(), resource.kind), served);
        }
    }
    Ok(kinds)
}
