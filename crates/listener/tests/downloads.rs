//! Downloads, over real connections.
#![cfg(test)]

use std::path::PathBuf;
use std::sync::Arc;

use drover_listener::{Download, Request, Response, Site};
use http::StatusCode;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const BYTES: usize = 300_000;

/// The patch lies across the end of the first piece.
const OFFSET: usize = (128 << 10) - 2;

struct Media(tempfile::TempDir);

impl Site for Media {
    const NAME: &str = "media";
    const LONGEST_BODY: Option<usize> = Some(10);
    const MOST_FROM_ONE_ADDRESS: usize = 40;

    fn tls(&self) -> Option<tokio_rustls::TlsAcceptor> {
        None
    }

    async fn answer(&self, request: &Request) -> Response {
        Response::text(StatusCode::NOT_FOUND, format!("{} bytes", request.body.len()))
    }

    async fn stream(&self, request: &Request) -> Option<Download> {
        let (name, offset) = match request.path.as_str() {
            "/iso" => ("iso", OFFSET),
            "/gone" => ("gone", 0),
            "/short" => ("iso", BYTES - 1),
            _ => return None,
        };
        let file: PathBuf = self.0.path().join(name);
        Some(Download { file, patch: Some((offset as u64, b"patch".to_vec())), tag: "v1\r\n".to_owned() })
    }
}

/// Its address, and what it serves.
async fn start() -> (std::net::SocketAddr, Vec<u8>) {
    let (directory, mut content) =
        (tempfile::tempdir().unwrap(), Vec::from_iter((0..BYTES).map(|at| (at % 251) as u8)));
    std::fs::write(directory.path().join("iso"), &content).unwrap();
    content[OFFSET..][..5].copy_from_slice(b"patch");
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(drover_listener::serve(listener, Arc::new(Media(directory))));
    (address, content)
}

struct Client(BufReader<TcpStream>);

impl Client {
    async fn new(address: std::net::SocketAddr) -> Self {
        Self(BufReader::new(TcpStream::connect(address).await.unwrap()))
    }

    async fn ask(&mut self, lines: &str) -> (String, Vec<u8>) {
        self.0.write_all(format!("{lines}\n\n").replace('\n', "\r\n").as_bytes()).await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).await.unwrap(), 0, "{lines}");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
        let mut body = vec![0; if lines.starts_with("HEAD") { 0 } else { length.parse().unwrap() }];
        self.0.read_exact(&mut body).await.unwrap();
        (head, body)
    }
}

#[tokio::test]
async fn one_connection_serves_any_number_of_ranges_of_the_patched_file() {
    let (address, content) = start().await;
    let mut client = Client::new(address).await;
    let cases = [
        ("HEAD", "", 200, "Content-Length: 300000\r\nAccept-Ranges: bytes\r\nETag: \"v1\"\r\n", 0..0),
        ("GET", "", 200, "Connection: keep-alive", 0..BYTES),
        ("GET", "\nRange: bytes=131071-131072", 206, "bytes 131071-131072/300000", 131_071..131_073),
        ("GET", "\nRange: bytes=-7", 206, "bytes 299993-299999/300000", BYTES - 7..BYTES),
        ("GET", "\nRange: bytes=300000-", 416, "bytes */300000", 0..0),
        ("GET", "\nRange: bytes=9-\nIf-Range: \"v1\"", 206, "bytes 9-299999/300000", 9..BYTES),
        ("GET", "\nRange: bytes=9-\nIf-Range: \"v0\"", 200, "Content-Length: 300000", 0..BYTES),
        ("HEAD", "\nRange: bytes=0-9\nContent-Length: 0", 206, "Content-Length: 10\r", 0..0),
    ];
    for (method, headers, status, text, part) in cases {
        let (head, body) = client.ask(&format!("{method} /iso HTTP/1.1{headers}")).await;
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")) && head.contains(text), "{headers}: {head}");
        assert!(body == content[part], "{headers}");
    }
}

#[tokio::test]
async fn any_other_answer_ends_the_connection_and_so_does_a_client_that_asks_for_that() {
    let (address, _) = start().await;
    let cases = [
        ("HEAD /iso HTTP/1.0", 200),
        ("HEAD /iso HTTP/1.1\nConnection: Close", 200),
        ("GET /other HTTP/1.1", 404),
        ("POST /iso HTTP/1.1\nContent-Length: 0", 404),
        ("POST /iso HTTP/1.1", 413),
        ("GET /iso HTTP/1.1\nTransfer-Encoding: chunked", 413),
        ("GET /gone HTTP/1.1", 503),
        ("GET /short HTTP/1.1", 500),
    ];
    for (request, status) in cases {
        let mut client = Client::new(address).await;
        client.ask("HEAD /iso HTTP/1.1").await;
        let (head, _) = client.ask(request).await;
        assert!(
            head.starts_with(&format!("HTTP/1.1 {status}")) && head.contains("Connection: close"),
            "{head}"
        );
        assert_eq!(client.0.read(&mut [0]).await.unwrap(), 0, "{request}");
    }
}

#[tokio::test]
async fn a_site_says_how_many_connections_one_address_may_have() {
    let ((address, _), mut crowd) = (start().await, Vec::new());
    for _ in 0..Media::MOST_FROM_ONE_ADDRESS {
        let mut client = Client::new(address).await;
        client.ask("HEAD /iso HTTP/1.1").await;
        crowd.push(client);
    }
    assert_eq!(Client::new(address).await.0.read(&mut [0]).await.unwrap(), 0);
}
