//! As much of HTTP/1.1 as one request needs. A body must state its length.

use std::io;

use ::http::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt};

/// Ignition sends about 300 bytes in 5 headers, and proxies add a few.
const LONGEST_HEAD_BYTES: usize = 16 << 10;
const MOST_HEADERS: usize = 64;

/// What a client asks for. It is not `Debug`, to keep the token out of logs.
#[derive(Default)]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// Without the query.
    pub path: String,
    /// The header of that name, or empty.
    pub accept: String,
    /// The header of that name, or empty.
    pub authorization: String,
    /// Empty, unless the site takes bodies.
    pub body: Vec<u8>,
}

/// A request, with what only the listener needs of it.
pub(crate) struct Asked {
    pub request: Request,
    pub range: String,
    pub if_range: String,
    /// Whether the client wants the connection kept, and the next byte on it is the start of a request.
    pub may_continue: bool,
}

/// An answer.
pub struct Response {
    /// Its status.
    pub status: StatusCode,
    /// The body's media type.
    pub content_type: &'static str,
    /// It is left out of the answer to `HEAD`.
    pub body: String,
    /// For the log, unless it is empty. It has nothing that the client wrote.
    pub summary: String,
}

impl Request {
    /// Whether its method is `GET` or `HEAD`.
    pub fn only_reads(&self) -> bool {
        ["GET", "HEAD"].contains(&self.method.as_str())
    }

    /// The token that it presents, if any.
    pub fn bearer_token(&self) -> Option<&str> {
        let (scheme, token) = self.authorization.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }
}

impl Response {
    /// The refusal of any other method than `GET` and `HEAD`.
    pub fn only_reading() -> Self {
        Self::text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are served")
    }

    /// One line, for both the client and the log.
    pub fn text(status: StatusCode, message: impl Into<String>) -> Self {
        let summary = message.into();
        Self { status, content_type: "text/plain; charset=utf-8", body: format!("{summary}\n"), summary }
    }

    pub(crate) fn head(&self) -> String {
        let Self { status, content_type, body, .. } = self;
        let extra = match *status {
            StatusCode::UNAUTHORIZED => "WWW-Authenticate: Bearer\r\n",
            StatusCode::METHOD_NOT_ALLOWED => "Allow: GET, HEAD\r\n",
            _ => "",
        };
        format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
             Cache-Control: no-store\r\nConnection: close\r\n{extra}\r\n",
            body.len()
        )
    }
}

/// A request, or the refusal of what came instead.
pub(crate) async fn read(
    stream: &mut (impl AsyncRead + Unpin),
    longest_body: Option<usize>,
) -> io::Result<Result<Asked, Response>> {
    let too_large =
        || Response::text(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "the request is too large");
    let (mut buffer, mut filled) = (vec![0; LONGEST_HEAD_BYTES], 0);
    while filled < buffer.len() {
        match stream.read(&mut buffer[filled..]).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => filled += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        match head.parse(&buffer[..filled]) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(end)) => {
                let mut asked = asked(&head, end < filled);
                let needs_no_body = asked.request.only_reads() && !announces_body(&head);
                let Some(longest) = longest_body.filter(|_| !needs_no_body) else { return Ok(Ok(asked)) };
                let Some(length) = body_length(&head).filter(|length| *length <= longest) else {
                    let complaint = format!("a body must state its length, of at most {longest} bytes");
                    return Ok(Err(Response::text(StatusCode::PAYLOAD_TOO_LARGE, complaint)));
                };
                if buffer[end..filled]
                    .chain(stream)
                    .take(length as u64)
                    .read_to_end(&mut asked.request.body)
                    .await?
                    < length
                {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                return Ok(Ok(asked));
            }
            Err(httparse::Error::TooManyHeaders) => return Ok(Err(too_large())),
            Err(_) => return Ok(Err(Response::text(StatusCode::BAD_REQUEST, "the request is not HTTP/1.1"))),
        }
    }
    Ok(Err(too_large()))
}

fn body_length(head: &httparse::Request<'_, '_>) -> Option<usize> {
    let stated = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"))?;
    str::from_utf8(stated.value).ok()?.parse().ok()
}

fn header(head: &httparse::Request<'_, '_>, name: &str) -> String {
    let lines = head.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
    Vec::from_iter(lines.map(|header| String::from_utf8_lossy(header.value))).join(",")
}

fn announces_body(head: &httparse::Request<'_, '_>) -> bool {
    !["", "0"].contains(&header(head, "content-length").as_str())
        || !header(head, "transfer-encoding").is_empty()
}

fn asked(head: &httparse::Request<'_, '_>, has_read_further: bool) -> Asked {
    let header = |name| header(head, name);
    let says = |word| header("connection").split(',').any(|each| each.trim().eq_ignore_ascii_case(word));
    let wants_more = !says("close") && (head.version == Some(1) || says("keep-alive"));
    let request = Request {
        method: head.method.unwrap_or_default().to_owned(),
        path: head.path.and_then(|target| target.split('?').next()).unwrap_or_default().to_owned(),
        accept: header("accept"),
        authorization: header("authorization"),
        body: Vec::new(),
    };
    let may_continue = wants_more && !has_read_further && !announces_body(head);
    Asked { request, range: header("range"), if_range: header("if-range"), may_continue }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_request_that_is_too_large_or_is_not_http_is_refused() {
        let status = async |text: String| {
            read(&mut text.as_bytes(), None)
                .await
                .map(|read| read.err().map(|each| each.status.as_u16()))
                .ok()
        };
        let with = |headers: String| format!("GET /healthz HTTP/1.1\r\n{headers}\r\n");
        assert_eq!(status(with("a: b\r\n".repeat(MOST_HEADERS))).await, Some(None));
        assert_eq!(status(with("a: b\r\n".repeat(MOST_HEADERS + 1))).await, Some(Some(431)));
        assert_eq!(status(with(format!("a: {}\r\n", "b".repeat(LONGEST_HEAD_BYTES)))).await, Some(Some(431)));
        assert_eq!(status("\u{1}\u{2}".to_owned()).await, Some(Some(400)));
        assert_eq!(status("GET /".to_owned()).await, None);
    }

    #[tokio::test]
    async fn a_body_is_read_whole_or_refused() {
        let body = async |length: &str, later: &str| {
            let first = format!("POST / HTTP/1.1\r\nContent-Length: {length}\r\n\r\na");
            let outcome = read(&mut first.as_bytes().chain(later.as_bytes()), Some(3)).await.ok()?;
            Some(outcome.map(|asked| asked.request.body).map_err(|refusal| refusal.status.as_u16()))
        };
        assert_eq!(body("3", "bcd").await, Some(Ok(b"abc".to_vec())));
        assert_eq!(body("3", "b").await, None);
        assert_eq!([body("4", "bcd").await, body("many", "").await], [Some(Err(413)), Some(Err(413))]);
    }
}
