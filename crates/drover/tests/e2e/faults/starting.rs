//! A replica that starts before its API server, as it does after a reboot. The server is a mock.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use serde_json::json;

use crate::support::{Running, Scratch, assert_has, drover};

#[test]
fn a_replica_waits_for_an_api_server_that_is_away_or_starting_but_not_for_one_that_refuses_it() {
    let (home, mock) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let kubeconfig = json!({
        "current-context": "mock",
        "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
        "clusters": [{"name": "mock", "cluster": {"server": format!("http://{}", mock.local_addr().unwrap())}}],
    });
    home.save("kubeconfig", &kubeconfig);
    thread::spawn(move || {
        let answers = [None, Some((503, "starting")), Some((429, "busy"))];
        for answer in answers.into_iter().chain([Some((401, "a stranger")); 2]) {
            let (mut client, _) = mock.accept().unwrap();
            BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
            if let Some((code, message)) = answer {
                let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": message});
                write!(client, "HTTP/1.1 {code} No\r\nconnection: close\r\n\r\n{status}").unwrap();
            }
        }
    });

    let words = "controller --kubeconfig kubeconfig --leader-elect --leader-elect-retry-period 1";
    let said = Running::start(&mut drover(&home.path(""), words), home.path("log")).ended().refusal();
    assert_eq!(said.matches("cannot reach the API server").count(), 3, "{said}");
    assert_has(&said, "starting; trying again");
    assert_has(said.lines().last().unwrap(), "a stranger");
}
