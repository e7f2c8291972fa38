//! The Redfish client alone, which needs no cluster.

use drover_redfish::{Bmc, BootMode, Connector, Login, Power, Reset};
use serde_json::json;

use crate::support::objects::BMC_LOGIN;
use crate::support::{BmcOptions, MockBmc, assert_has};

const SYSTEM: &str = "/redfish/v1/Systems/1";

fn client(address: &str, password: &str) -> Bmc {
    let login = Login { username: BMC_LOGIN.0.to_owned(), password: password.to_owned() };
    Bmc::new(&Connector::default(), address.parse().unwrap(), login, false).unwrap()
}

fn logins(mock: &MockBmc) -> usize {
    mock.server().log.iter().filter(|request| request.body["UserName"].is_string()).count()
}

#[tokio::test]
async fn a_session_over_tls_and_ipv6_is_kept_renewed_and_ended() {
    let mock =
        MockBmc::start(BmcOptions { is_on: true, has_tls: true, is_on_ipv6: true, has_sessions: true });
    let mut bmc = client(&format!("idrac-virtualmedia://{}/redfish/v1/", mock.socket), BMC_LOGIN.1);
    for _ in 0..3 {
        assert_eq!(bmc.system().await.unwrap().power, Power::On);
    }
    assert_eq!(logins(&mock), 1);
    mock.server().tokens.clear();
    bmc.system().await.unwrap();
    bmc.log_out().await.unwrap();
    assert_eq!((logins(&mock), mock.server().tokens.len()), (2, 0));
    let host = format!("[::1]:{}", mock.socket.port());
    assert!(
        mock.server()
            .log
            .iter()
            .all(|each| each.header("host") == host && each.header("authorization").is_empty())
    );
}

#[tokio::test]
async fn a_wrong_password_is_offered_once_for_each_try() {
    for has_sessions in [true, false] {
        let mock = MockBmc::start(BmcOptions { has_sessions, ..BmcOptions::default() });
        let mut bmc = client(&mock.address(), "wrong");
        for _ in 0..2 {
            assert_has(
                &bmc.system().await.unwrap_err().to_string(),
                "does not accept the username and password",
            );
        }
        assert_eq!(mock.server().log.iter().filter(|request| request.path != "/redfish/v1/").count(), 2);
    }
}

#[tokio::test]
async fn an_image_replaces_the_last_and_is_booted_once_in_the_mode_that_is_asked() {
    let mock = MockBmc::powered(false);
    let (mut bmc, image) = (client(&mock.address(), BMC_LOGIN.1), format!("{}/a.iso", mock.url()));
    for mode in [BootMode::Legacy, BootMode::Secure] {
        let system = bmc.system().await.unwrap();
        bmc.insert(&system, &image).await.unwrap();
        bmc.boot_from_media(&system, mode).await.unwrap();
    }
    for would_boot in [true, false] {
        let system = bmc.system().await.unwrap();
        assert_eq!(bmc.would_boot_media(&system).await.unwrap(), would_boot);
        bmc.reset(&system, Reset::Restart).await.unwrap();
    }
    let writes = "InsertMedia, Boot Legacy, Boot Cd, EjectMedia, InsertMedia, Boot UEFI, SecureBoot, Boot Cd, \
                  ForceRestart, ForceRestart";
    assert_eq!(mock.writes().join(", "), writes);
    assert_eq!(mock.server().booted, [image]);
}

#[tokio::test]
async fn each_bad_answer_is_named_and_no_link_or_redirect_leads_to_another_server() {
    let (mock, other) = (MockBmc::powered(false), MockBmc::powered(false));
    let elsewhere = format!("{}{SYSTEM}", other.url());
    let ok = |body| (200, String::new(), body);
    let members = |links: &[&str]| {
        ok(json!({"Members": links.iter().map(|link| json!({"@odata.id": link})).collect::<Vec<_>>()}))
    };
    let echo = json!({"error": {"message": format!("busy, {}", BMC_LOGIN.1)}});
    for (path, answer, part) in [
        ("/redfish/v1/", ok(json!("a web page")), "something other than Redfish"),
        ("/redfish/v1/Systems", members(&[SYSTEM, SYSTEM]), "has 2 systems, so the address must name one"),
        ("/redfish/v1/Systems", members(&[&elsewhere]), "links to another server"),
        (SYSTEM, (307, format!("Location: {elsewhere}\r\n"), json!({})), "answered 307"),
        (SYSTEM, ok(json!({"PowerState": null})), "no power state"),
        (SYSTEM, ok(json!("x".repeat(1 << 20))), "over 1048576 bytes"),
        (SYSTEM, (503, String::new(), echo), "answered 503 to GET /redfish/v1/Systems/1: busy, ***"),
    ] {
        mock.server().scripted = [(path.to_owned(), answer)].into();
        let error = client(&format!("redfish+{}", mock.url()), BMC_LOGIN.1).system().await.unwrap_err();
        assert_has(&error.to_string(), part);
    }
    assert_eq!(other.server().log.len(), 0);
}
