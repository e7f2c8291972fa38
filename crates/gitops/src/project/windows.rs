//! When a project lets its Applications sync.

use drover_api::project::{AppProject, SyncWindow};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::glob::Syntax;
use super::schedule::Schedule;
use crate::duration;

/// Why an Application with this destination may not sync now, if it may not.
///
/// An open `deny` window refuses. So do `allow` windows, while none of them is open.
pub fn window_refusal(
    project: &AppProject,
    application: &str,
    server: &str,
    name: &str,
    namespace: &str,
    is_manual: bool,
    now: Timestamp,
) -> Option<String> {
    let (mut is_denial_waived, mut is_allowed, mut closed) = (false, false, None);
    for (index, window) in project.spec.sync_windows.iter().enumerate() {
        if !governs(window, application, [server, name], namespace) {
            continue;
        }
        let label = format!(
            "syncWindows[{index}] of project {} ({:?} for {:?})",
            project.metadata.name.as_deref().unwrap_or_default(),
            window.schedule,
            window.duration
        );
        let is_waived = is_manual && window.manual_sync;
        match (window.kind.as_str(), is_open(window, now)) {
            (_, Err(fault)) => return Some(format!("{label} cannot be read: {fault}")),
            ("deny", Ok(true)) if is_waived => is_denial_waived = true,
            ("deny", Ok(true)) => return Some(format!("{label} denies syncs now")),
            ("allow", Ok(true)) => is_allowed = true,
            ("allow", Ok(false)) if !is_waived => closed = closed.or(Some(label)),
            ("allow" | "deny", Ok(false)) => {}
            _ => return Some(format!("{label} cannot be read: its kind must be allow or deny")),
        }
    }
    closed
        .filter(|_| !is_allowed && !is_denial_waived)
        .map(|label| format!("{label} allows syncs, but not now"))
}

fn governs(window: &SyncWindow, application: &str, cluster: [&str; 2], namespace: &str) -> bool {
    let cluster: Vec<_> = cluster.into_iter().filter(|text| !text.is_empty()).collect();
    let lists: [(_, &[&str]); 3] = [
        (&window.applications, &[application]),
        (&window.clusters, &cluster),
        (&window.namespaces, &[namespace]),
    ];
    let answers: Vec<_> = lists
        .iter()
        .filter(|(patterns, _)| !patterns.is_empty())
        .map(|(patterns, texts)| {
            patterns.iter().any(|pattern| texts.iter().any(|text| Syntax::Name.matches(pattern, text)))
        })
        .collect();
    answers.contains(&true) && !(window.and_operator && answers.contains(&false))
}

fn is_open(window: &SyncWindow, now: Timestamp) -> Result<bool, &'static str> {
    let schedule = Schedule::parse(&window.schedule).ok_or("its schedule must be a crontab's five fields")?;
    let length = duration::parse(&window.duration).ok_or("its duration must be like 1h30m")?;
    let zone = match window.time_zone.as_str() {
        "" | "UTC" => TimeZone::UTC,
        name => {
            TimeZone::get(name).map_err(|_| "its timeZone is not in the controller's time zone database")?
        }
    };
    // As in Argo CD, a window is measured by the wall clock, even across a change of summer time.
    let now = zone.to_datetime(now);
    Ok(schedule.latest(now).is_some_and(|start| now.duration_since(start).unsigned_abs() < length))
}
