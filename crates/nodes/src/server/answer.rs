//! The answer to one request.

use std::sync::Arc;

use drover_api::machine_config::MachineConfig;
use drover_ignition::Spec;
use drover_listener::{Request, Response};
use http::StatusCode;
use jiff::Timestamp;
use kube::ResourceExt;

use super::ignition::{self, Unfit};
use super::tokens::Tokens;

const MEDIA_TYPE: &str = "application/vnd.coreos.ignition+json";

/// What the server knows of the cluster.
pub(super) trait Pools {
    fn tokens(&self, pool: &str) -> Option<Tokens>;

    /// The rendered config that a new node starts with.
    fn config(&self, pool: &str) -> Option<Arc<MachineConfig>>;
}

pub(super) fn answer(request: &Request, pools: &impl Pools, now: Timestamp) -> Response {
    if !request.only_reads() {
        return Response::only_reading();
    }
    if request.path == "/healthz" {
        return Response { summary: String::new(), ..Response::text(StatusCode::OK, "ok") };
    }
    let Some(pool) = request.path.strip_prefix("/config/") else {
        return Response::text(StatusCode::NOT_FOUND, "only /config/POOL and /healthz are served");
    };
    // A pool that does not exist looks the same, so that names cannot be guessed.
    if !request
        .bearer_token()
        .is_some_and(|token| pools.tokens(pool).is_some_and(|all| all.accept(token, now)))
    {
        let message =
            "the token is missing, has expired or is not this pool's; use the pool's current user data";
        return Response::text(StatusCode::UNAUTHORIZED, message);
    }
    let Some(spec) = wanted_spec(&request.accept) else {
        return Response::text(StatusCode::BAD_REQUEST, "only Ignition 2.2 and 3.x are served");
    };
    // Ignition tries again after a 5xx, and gives up after a 4xx.
    let Some(config) = pools.config(pool) else {
        return Response::text(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the pool {pool} has no rendered config yet"),
        );
    };
    let name = config.name_any();
    match ignition::for_first_boot(&config, spec) {
        Ok(served) => Response {
            status: StatusCode::OK,
            content_type: "application/json",
            body: served.to_string(),
            summary: format!("{name} in Ignition {spec}"),
        },
        Err(fault @ Unfit::Spec(_)) => Response::text(StatusCode::NOT_ACCEPTABLE, format!("{name}: {fault}")),
        Err(fault @ Unfit::Invalid(_)) => {
            Response::text(StatusCode::INTERNAL_SERVER_ERROR, format!("{name}: {fault}"))
        }
    }
}

/// As upstream does, this takes a client that names no version for one from before they did.
fn wanted_spec(accept: &str) -> Option<Spec> {
    let offer = |range: &str| {
        let mut parts = range.split(';').map(str::trim);
        parts.next().filter(|kind| kind.eq_ignore_ascii_case(MEDIA_TYPE))?;
        let parameter =
            |name| Some(parts.clone().find_map(|part| part.strip_prefix(name))?.trim_matches('"'));
        let weight = parameter("q=").and_then(|text| text.parse::<f32>().ok()).unwrap_or(1.0);
        Some((weight, Spec::for_client(parameter("version=")?)))
    };
    let mut offers: Vec<_> = accept.split(',').filter_map(offer).collect();
    if offers.is_empty() {
        return Some(Spec::Two);
    }
    offers.sort_by(|(left, _), (right, _)| right.total_cmp(left));
    offers.into_iter().filter(|(weight, _)| *weight > 0.0).find_map(|(_, spec)| spec)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use drover_api::machine_config::MachineConfigSpec;
    use serde_json::json;

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const HOUR: Duration = Duration::from_secs(3600);

    /// Each pool's token is `for-POOL`. `worker` needs Ignition 3.2, and `new` is not rendered.
    struct Fixed;

    impl Pools for Fixed {
        fn tokens(&self, pool: &str) -> Option<Tokens> {
            ["worker", "new"]
                .contains(&pool)
                .then(|| Tokens::default().with(&format!("for-{pool}"), NOW, HOUR))
        }

        fn config(&self, pool: &str) -> Option<Arc<MachineConfig>> {
            let luks = json!([{"name": "a", "device": "/dev/a"}]);
            let config = Some(json!({"ignition": {"version": "3.5.0"}, "storage": {"luks": luks}}));
            let spec = MachineConfigSpec { config, ..MachineConfigSpec::default() };
            (pool == "worker").then(|| Arc::new(MachineConfig::new("rendered-worker-1", spec)))
        }
    }

    #[test]
    fn only_a_pools_own_unexpired_token_gets_its_config_and_each_refusal_says_why() {
        let cases = [
            ("GET /healthz", "", "3.4.0", 0, 200, "ok"),
            ("POST /config/worker", "Bearer for-worker", "3.4.0", 0, 405, "only GET"),
            ("GET /", "", "3.4.0", 0, 404, "/config/POOL"),
            ("GET /config/worker", "", "3.4.0", 0, 401, "token"),
            ("GET /config/worker", "Bearer ", "3.4.0", 0, 401, "token"),
            ("GET /config/worker", "Basic for-worker", "3.4.0", 0, 401, "token"),
            ("GET /config/worker", "Bearer for-new", "3.4.0", 0, 401, "token"),
            ("GET /config/absent", "Bearer for-absent", "3.4.0", 0, 401, "token"),
            ("GET /config/worker", "Bearer for-worker", "3.4.0", 3600, 401, "expired"),
            ("GET /config/worker", "bearer for-worker", "3.4.0", 3599, 200, r#""version":"3.4.0""#),
            ("GET /config/worker", "Bearer for-worker", "4.0.0", 0, 400, "2.2 and 3.x"),
            ("GET /config/worker", "Bearer for-worker", "3.1.0", 0, 406, "cannot express storage.luks"),
            ("GET /config/new", "Bearer for-new", "3.4.0", 0, 503, "no rendered config"),
        ];
        for (line, authorization, version, seconds, status, text) in cases {
            let (method, path) = line.split_once(' ').unwrap();
            let request = Request {
                body: Vec::new(),
                method: method.into(),
                path: path.into(),
                accept: format!("{MEDIA_TYPE};version={version}, */*;q=0.1"),
                authorization: authorization.into(),
            };
            let response = answer(&request, &Fixed, NOW + Duration::from_secs(seconds));
            assert_eq!(response.status.as_u16(), status, "{line} {authorization}");
            assert!(response.body.contains(text), "{}", response.body);
            assert!(!response.summary.contains("for-"), "{}", response.summary);
        }
    }

    #[test]
    fn the_spec_is_the_most_wanted_one_that_can_be_served() {
        let cases = [
            ("", Some(Spec::Two)),
            ("*/*", Some(Spec::Two)),
            ("T; version=2.4.0, T; version=1; q=0.5, */*; q=0.1", Some(Spec::Two)),
            ("T;version=3.0.0;q=0.2, T;version=3.3.0;q=0.9", Some(Spec::Three(3))),
            ("T;version=4.0.0, T;version=\"3.9.0\";q=0.5", Some(Spec::Three(5))),
            ("T;version=3.2.0;q=0", None),
            ("T;version=2.1.0", None),
        ];
        for (accept, spec) in cases {
            assert_eq!(wanted_spec(&accept.replace('T', MEDIA_TYPE)), spec, "{accept}");
        }
    }
}
