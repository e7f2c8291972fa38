//! Argo CD's build variables, such as `$ARGOCD_APP_NAME`.

use drover_api::application::Source;

use crate::{Request, shown_url};

pub(crate) struct Variables(Vec<(&'static str, String)>);

impl Variables {
    pub fn new(request: &Request<'_>, source: &Source, revision: &str) -> Self {
        let start = |length| revision.chars().take(length).collect();
        // Logins stay out of objects, but the user of an ssh URL is part of the address.
        let url = if source.repo_url.starts_with("http") {
            shown_url(&source.repo_url)
        } else {
            source.repo_url.clone()
        };
        Self(vec![
            ("ARGOCD_APP_NAME", request.application.into()),
            ("ARGOCD_APP_NAMESPACE", request.namespace.into()),
            ("ARGOCD_APP_PROJECT_NAME", request.access.project().into()),
            ("ARGOCD_APP_REVISION", revision.into()),
            ("ARGOCD_APP_REVISION_SHORT", start(7)),
            ("ARGOCD_APP_REVISION_SHORT_8", start(8)),
            ("ARGOCD_APP_SOURCE_REPO_URL", url),
            ("ARGOCD_APP_SOURCE_PATH", source.path.clone()),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", source.target_revision.clone()),
            ("KUBE_VERSION", plain_version(request.kube_version).into()),
            ("KUBE_API_VERSIONS", request.api_versions.join(",")),
            ("$", "$".into()),
        ])
    }

    /// Replaces `$NAME` and `${NAME}`. An unknown one gives nothing, and `$$` gives `$`.
    pub fn expand(&self, text: &str) -> String {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            let length =
                match after.starts_with(|first: char| first.is_ascii_digit() || "$*#@!?-".contains(first)) {
                    true => 1,
                    false => after
                        .find(|each: char| !each.is_ascii_alphanumeric() && each != '_')
                        .unwrap_or(after.len()),
                };
            let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let (name, after) = braced.unwrap_or(after.split_at(length));
            let name = if name.is_empty() && braced.is_none() { "$" } else { name };
            expanded += before;
            expanded += self.0.iter().find(|(known, _)| *known == name).map_or("", |(_, value)| value);
            rest = after;
        }
        expanded + rest
    }
}

/// `1.34.3` of `v1.34.3-eks-1`, which a chart's range would take for a prerelease.
pub(crate) fn plain_version(version: &str) -> &str {
    version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_expanded_as_go_expands_them() {
        let variables = Variables(vec![("A", "a".into()), ("$", "$".into())]);
        assert_eq!(variables.expand("$A-${A}b $Ab $$A $1x $ é$"), "a-ab  $A x $ é$");
    }
}
