//! A mock of a registry, on loopback, with one repository.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::build::Content;

/// `reader:open-sesame`, the login that the mock accepts.
pub const LOGIN: &str = "cmVhZGVyOm9wZW4tc2VzYW1l";

const TOKEN_REQUEST: &str = "/token?service=mock&scope=repository%3Ateam%2Fapp%3Apull";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Access {
    #[default]
    Open,
    Basic,
    /// Each token works once, as if it had then expired.
    Token,
    /// Tokens need no login.
    AnonymousToken,
}

#[derive(Default)]
pub struct State {
    pub content: Content,
    pub access: Access,
    /// Closes connections without an answer.
    pub is_down: bool,
    /// The status of every answer, if set.
    pub status: Option<u16>,
    /// The host to which requests for blobs are redirected.
    pub storage: Option<String>,
    /// Each request's path and `Authorization`.
    pub requests: Vec<(String, Option<String>)>,
    token: Option<String>,
}

pub struct MockRegistry {
    pub host: String,
    state: Arc<Mutex<State>>,
}

impl MockRegistry {
    pub fn start(content: Content, access: Access) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let state = Arc::new(Mutex::new(State { content, access, ..State::default() }));
        let mock = Self { host: host.clone(), state: state.clone() };
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| state.lock().unwrap().serve(stream, &host));
        });
        mock
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// A reference to the repository. `version` starts with `:` or `@`.
    pub fn image(&self, version: &str) -> String {
        format!("{}/team/app{version}", self.host)
    }

    pub fn blob_requests(&self) -> usize {
        self.state().requests.iter().filter(|(path, _)| path.contains("/blobs/")).count()
    }
}

impl State {
    fn serve(&mut self, mut stream: TcpStream, host: &str) {
        if self.is_down {
            return;
        }
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let path = lines[0].split(' ').nth(1).unwrap();
        let authorization = lines.iter().find_map(|line| line.strip_prefix("authorization: "));
        self.requests.push((path.to_owned(), authorization.map(str::to_owned)));
        let (status, header, body) = self.answer(path, authorization, host);
        let head = format!(
            "HTTP/1.1 {status} Mock\r\n{header}Connection: close\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        // The client may have hung up, as it does on an error's body.
        drop(stream.write_all(&[head.into_bytes(), body].concat()));
    }

    fn answer(&mut self, path: &str, authorization: Option<&str>, host: &str) -> (u16, String, Vec<u8>) {
        let is_logged_in = authorization == Some(&format!("Basic {LOGIN}"));
        let refusal = |challenge: &str| {
            (401, format!("WWW-Authenticate: {challenge}\r\n"), format!("bad {authorization:?}").into_bytes())
        };
        let bearer = format!(r#"Bearer realm="http://{host}/token",service="mock""#);
        match self.access {
            _ if self.status.is_some() => return (self.status.unwrap(), String::new(), Vec::new()),
            Access::Open => {}
            Access::Basic if is_logged_in => {}
            Access::Basic => return refusal("Basic realm=\"mock\""),
            _ if path == TOKEN_REQUEST && (is_logged_in || self.access == Access::AnonymousToken) => {
                let token = self.requests.len();
                self.token = Some(format!("Bearer t{token}"));
                return (200, String::new(), format!(r#"{{"token": "t{token}"}}"#).into_bytes());
            }
            _ if self.token.take_if(|token| Some(token.as_str()) == authorization).is_some() => {}
            _ => return refusal(&bearer),
        }
        let found =
            match (path.strip_prefix("/v2/team/app/").and_then(|rest| rest.split_once('/')), &self.storage) {
                (Some(("blobs", _)), Some(storage)) => {
                    return (
                        307,
                        format!("Location: http://{storage}{path}?signature=private\r\n"),
                        Vec::new(),
                    );
                }
                (Some((_, name)), _) => {
                    let name = name.split('?').next().unwrap();
                    self.content.blobs.get(self.content.tags.get(name).map_or(name, String::as_str))
                }
                (None, _) => None,
            };
        (if found.is_some() { 200 } else { 404 }, String::new(), found.cloned().unwrap_or_default())
    }
}
