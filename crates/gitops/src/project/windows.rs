//! When a project lets its Applications sync.

use drover_api::project::{AppProject, SyncWindow};
use drover_kubernetes::window::{Fault, Window};
use jiff::Timestamp;

use super::glob::Syntax;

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

fn is_open(window: &SyncWindow, now: Timestamp) -> Result<bool, Fault> {
    Ok(Window::new(&window.schedule, &window.duration, &window.time_zone)?.is_open(now))
}
