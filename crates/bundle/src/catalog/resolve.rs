//! Chooses the bundle to install, or to upgrade to, by OLM v1's rules.

use std::collections::{BTreeMap, BTreeSet};

use drover_manifest::{nearest, printable, some_of};
use drover_repository::Range;
use semver::Version;

use super::entries::{Bundle, Deprecated, Edge};
use super::{Catalog, Package};
use crate::Error;

/// The names or versions that a message offers.
const MOST_SHOWN: usize = 8;

/// What is asked for.
#[derive(Clone, Copy, Default)]
pub struct Query<'a> {
    /// The package.
    pub package: &'a str,
    /// None means any.
    pub channels: &'a [String],
    /// A range, or nothing. A version with build metadata means just that one.
    pub version: &'a str,
    /// What is there now.
    pub installed: Option<&'a Installed>,
    /// Whether the catalog's upgrade edges are ignored.
    pub is_self_certified: bool,
}

/// The bundle that is installed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installed {
    /// Its name in its catalog.
    pub name: String,
    /// Its version.
    pub version: String,
}

/// A catalog that may be chosen from.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    /// What messages call it.
    pub name: &'a str,
    /// The highest wins.
    pub priority: i32,
    /// Its index.
    pub catalog: &'a Catalog,
}

/// The bundle that was chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    /// Where it is from.
    pub catalog: String,
    /// Its name there.
    pub name: String,
    /// Its version.
    pub version: String,
    /// Its image.
    pub image: String,
    /// What that catalog says of it.
    pub deprecations: Deprecations,
}

/// A catalog's notices.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deprecations {
    /// For the whole package.
    pub package: Option<String>,
    /// For each channel that was asked for and is deprecated.
    pub channels: Vec<String>,
    /// For the bundle.
    pub bundle: Option<String>,
}

/// Which versions will do.
enum Wanted {
    Any,
    Exactly(Version),
    Within(Range),
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    offer: &'a Offer<'a>,
    package: &'a Package,
    name: &'a str,
    bundle: &'a Bundle,
}

/// The newest bundle that suits the query and is one step from what is installed, or is that itself. One that is not
/// deprecated beats one that is, and then the catalogs' priorities decide.
pub fn resolve(query: &Query<'_>, offers: &[Offer<'_>]) -> Result<Resolved, Error> {
    let wanted = Wanted::parse(query.version)?;
    let packages = Vec::from_iter(
        offers.iter().filter_map(|offer| Some((offer, offer.catalog.packages.get(query.package)?))),
    );
    let mut candidates = Vec::new();
    for (offer, package) in &packages {
        let listed = BTreeSet::from_iter(package.edges(query.channels).map(|edge| &edge.bundle));
        let bundles =
            package.bundles.iter().filter(|(name, _)| query.channels.is_empty() || listed.contains(name));
        candidates.extend(bundles.map(|(name, bundle)| Candidate { offer, package, name, bundle }));
    }
    if candidates.is_empty() {
        return Err(unresolved(query, &why_nothing_is_listed(query, offers, &packages)));
    }
    let mut candidates = narrowed(candidates, |each| wanted.allows(&each.bundle.version))
        .map_err(|versions| unresolved(query, &format!("the versions are {versions}")))?;
    if let Some(installed) = query.installed.filter(|_| !query.is_self_certified) {
        let shown = printable(&installed.version);
        let version = Version::parse(&installed.version)
            .map_err(|_| Error::invalid(format!("the installed version `{shown}` is not a version")))?;
        let is_reachable = |each: &Candidate<'_>| {
            let mut edges = each.package.edges(query.channels).filter(|edge| edge.bundle == each.name);
            each.bundle.version == version || edges.any(|edge| edge.leads_from(&installed.name, &version))
        };
        candidates = narrowed(candidates, is_reachable).map_err(|versions| {
            let help = "go by way of a version between, or set upgradeConstraintPolicy to SelfCertified";
            unresolved(query, &format!("no upgrade leads from the installed {shown} to {versions}; {help}"))
        })?;
    }
    best(query, candidates)?.resolved(query)
}

/// Those that pass, or if none does, the versions of them all.
fn narrowed<'a>(
    all: Vec<Candidate<'a>>,
    passes: impl Fn(&Candidate<'a>) -> bool,
) -> Result<Vec<Candidate<'a>>, String> {
    let (passed, failed): (Vec<_>, Vec<_>) = all.into_iter().partition(passes);
    let versions = || {
        some_of(BTreeSet::from_iter(failed.iter().map(|each| &each.bundle.version)).iter().rev(), MOST_SHOWN)
    };
    if passed.is_empty() { Err(versions()) } else { Ok(passed) }
}

fn best<'a>(query: &Query<'_>, mut candidates: Vec<Candidate<'a>>) -> Result<Candidate<'a>, Error> {
    candidates.sort_by_key(|each| (each.notice().is_none(), &each.bundle.version));
    let mut leaders = Vec::from_iter(
        BTreeMap::from_iter(candidates.into_iter().map(|each| (each.offer.name, each))).into_values(),
    );
    let rank = |each: &Candidate<'_>| (each.notice().is_none(), each.offer.priority);
    let highest = leaders.iter().map(rank).max();
    leaders.retain(|each| Some(rank(each)) == highest);
    match leaders[..] {
        [only] => Ok(only),
        _ => Err(Error::Unresolved(format!(
            "found bundles for package \"{}\" in multiple catalogs with the same priority: {}; raise the priority of one, or add a selector",
            printable(query.package),
            some_of(leaders.iter().map(|each| printable(each.offer.name)), MOST_SHOWN),
        ))),
    }
}

fn unresolved(query: &Query<'_>, cause: &str) -> Error {
    let mut asked = format!("package \"{}\"", printable(query.package));
    if !query.version.is_empty() {
        asked += &format!(" matching version \"{}\"", printable(query.version));
    }
    if !query.channels.is_empty() {
        asked += &format!(" in channels [{}]", printable(&query.channels.join(" ")));
    }
    Error::Unresolved(format!("no bundles found for {asked}: {cause}"))
}

fn why_nothing_is_listed(
    query: &Query<'_>,
    offers: &[Offer<'_>],
    packages: &[(&Offer<'_>, &Package)],
) -> String {
    if offers.is_empty() {
        return "there is no catalog to choose from".to_owned();
    } else if packages.is_empty() {
        let names = offers.iter().flat_map(|offer| offer.catalog.packages.keys()).map(String::as_str);
        let hint = nearest(query.package, names).map(|name| format!("; did you mean `{}`?", printable(name)));
        let catalogs = some_of(offers.iter().map(|offer| printable(offer.name)), MOST_SHOWN);
        return format!("it is in none of the catalogs {catalogs}{}", hint.unwrap_or_default());
    }
    let channels = BTreeSet::from_iter(packages.iter().flat_map(|(_, package)| package.channels.keys()));
    match query.channels.is_empty() || channels.is_empty() {
        true => "it has no bundle in any channel".to_owned(),
        false => format!(
            "the channels are {}",
            some_of(channels.into_iter().map(|name| printable(name)), MOST_SHOWN)
        ),
    }
}

impl Wanted {
    fn parse(text: &str) -> Result<Self, Error> {
        match Version::parse(text.trim().trim_start_matches(['=', ' ', 'v'])) {
            Ok(version) if !version.build.is_empty() => Ok(Self::Exactly(version)),
            _ if text.trim().is_empty() => Ok(Self::Any),
            _ => Range::parse(text).map(Self::Within).ok_or_else(|| {
                Error::invalid(format!("`{}` is not a version or a range of them", printable(text)))
            }),
        }
    }

    fn allows(&self, version: &Version) -> bool {
        match self {
            Self::Any => true,
            Self::Exactly(wanted) => wanted == version,
            Self::Within(range) => range.allows(version),
        }
    }
}

impl Package {
    fn edges<'a>(&'a self, channels: &'a [String]) -> impl Iterator<Item = &'a Edge> {
        let chosen = self.channels.iter().filter(|(name, _)| channels.is_empty() || channels.contains(name));
        chosen.flat_map(|(_, edges)| edges)
    }
}

impl Edge {
    fn leads_from(&self, bundle: &str, version: &Version) -> bool {
        self.follows.iter().any(|earlier| earlier == bundle)
            || Range::parse_strict(&self.skip_range).is_some_and(|range| range.allows(version))
    }
}

impl Candidate<'_> {
    fn notice(&self) -> Option<&String> {
        self.package.deprecations.get(&Deprecated::Bundle(self.name.to_owned()))
    }

    fn resolved(self, query: &Query<'_>) -> Result<Resolved, Error> {
        let refuse =
            |cause: &str| Err(Error::Unresolved(format!("the bundle {} {cause}", printable(self.name))));
        if let Some(property) = self.bundle.dependency {
            return refuse(&format!(
                "depends on another, by the property {property}, and dependencies are not supported"
            ));
        } else if self.bundle.image.is_empty() {
            return refuse("has no image");
        }
        let notice = |subject: Deprecated| self.package.deprecations.get(&subject).cloned();
        Ok(Resolved {
            catalog: self.offer.name.to_owned(),
            name: self.name.to_owned(),
            version: self.bundle.version.to_string(),
            image: self.bundle.image.clone(),
            deprecations: Deprecations {
                package: notice(Deprecated::Package),
                channels: query
                    .channels
                    .iter()
                    .cloned()
                    .map(Deprecated::Channel)
                    .filter_map(notice)
                    .collect(),
                bundle: self.notice().cloned(),
            },
        })
    }
}
