//! Sends a large file, or one range of it, in bounded memory.

use std::io::{self, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use ::http::StatusCode;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::http::{Asked, Response};

/// What is read at once. A client that cannot take this much in the time that it is given has stalled.
const PIECE_BYTES: u64 = 128 << 10;

/// A file to answer with. It is not `Debug`, since the patch may hold credentials.
pub struct Download {
    /// It may be removed while it is sent, but not changed.
    pub file: PathBuf,
    /// An offset, and bytes to lay over the file there. They must end within it.
    pub patch: Option<(u64, Vec<u8>)>,
    /// Its `ETag`, without quotes. It must change when the file or the patch does.
    pub tag: String,
}

/// A download whose file is open.
pub(crate) struct Transfer {
    file: File,
    bytes: u64,
    patch: (u64, Vec<u8>),
    tag: String,
}

#[derive(Debug, PartialEq)]
enum Wanted {
    Whole,
    Part(Range<u64>),
    Beyond,
}

/// RFC 9110 lets a server ignore the header, as this does if it is malformed or has several ranges.
fn wanted(range: &str, bytes: u64) -> Wanted {
    let number = |text: &str| {
        let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| text.parse().unwrap_or(u64::MAX))
    };
    let parse = || {
        let (_, ends) = range.split_once('=').filter(|(unit, _)| unit.eq_ignore_ascii_case("bytes"))?;
        match ends.trim().split_once('-')? {
            ("", suffix) => Some(bytes.saturating_sub(number(suffix)?)..bytes),
            (first, "") => Some(number(first)?..bytes),
            (first, last) => {
                let (first, last) = (number(first)?, number(last)?);
                (first <= last).then(|| first..last.saturating_add(1).min(bytes))
            }
        }
    };
    match parse() {
        None => Wanted::Whole,
        Some(part) if part.is_empty() => Wanted::Beyond,
        Some(part) => Wanted::Part(part),
    }
}

/// Lays the patch over a piece of the file that starts at `start`.
fn overlay(piece: &mut [u8], start: u64, (offset, patch): &(u64, Vec<u8>)) {
    let first = start.max(*offset);
    let end = (start + piece.len() as u64).min(offset + patch.len() as u64);
    if first < end {
        let from = |origin: u64| (first - origin) as usize..(end - origin) as usize;
        piece[from(start)].copy_from_slice(&patch[from(*offset)]);
    }
}

impl Transfer {
    pub async fn open(Download { file, patch, tag }: Download) -> Result<Self, Response> {
        let unreadable = |error: io::Error| {
            Response::text(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the file cannot be read: {}", error.kind()),
            )
        };
        let file = File::open(file).await.map_err(unreadable)?;
        let bytes = file.metadata().await.map_err(unreadable)?.len();
        let patch = patch.unwrap_or_default();
        if patch.0.saturating_add(patch.1.len() as u64) > bytes {
            return Err(Response::text(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the file is too short for its patch",
            ));
        }
        let tag = tag.replace(|character: char| !character.is_ascii_graphic() || character == '"', "");
        Ok(Self { file, bytes, patch, tag: format!("\"{tag}\"") })
    }

    /// The head of the answer, and what follows it.
    fn plan(&self, asked: &Asked) -> (String, Range<u64>) {
        let Self { bytes, tag, .. } = self;
        let is_same_file = asked.if_range.is_empty() || asked.if_range == *tag;
        let (status, part, extra) = match wanted(if is_same_file { &asked.range } else { "" }, *bytes) {
            Wanted::Whole => (StatusCode::OK, 0..*bytes, String::new()),
            Wanted::Part(part) => {
                let extra = format!("Content-Range: bytes {}-{}/{bytes}\r\n", part.start, part.end - 1);
                (StatusCode::PARTIAL_CONTENT, part, extra)
            }
            Wanted::Beyond => {
                (StatusCode::RANGE_NOT_SATISFIABLE, 0..0, format!("Content-Range: bytes */{bytes}\r\n"))
            }
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: application/octet-stream\r\nContent-Length: {}\r\n\
             Accept-Ranges: bytes\r\nETag: {tag}\r\nCache-Control: no-store\r\nConnection: {}\r\n{extra}\r\n",
            part.end - part.start,
            if asked.may_continue { "keep-alive" } else { "close" }
        );
        (head, if asked.request.method == "HEAD" { 0..0 } else { part })
    }

    /// `patience` is for each piece, so a slow client may take as long as it needs.
    pub async fn send(
        mut self,
        asked: &Asked,
        stream: &mut (impl AsyncWrite + Unpin),
        patience: Duration,
    ) -> io::Result<()> {
        let (head, mut left) = self.plan(asked);
        timeout(patience, stream.write_all(head.as_bytes())).await??;
        self.file.seek(SeekFrom::Start(left.start)).await?;
        let mut piece = Vec::new();
        while !left.is_empty() {
            piece.resize((left.end - left.start).min(PIECE_BYTES) as usize, 0);
            // Its kind must not make the file's early end look like the client's.
            self.file.read_exact(&mut piece).await.map_err(io::Error::other)?;
            overlay(&mut piece, left.start, &self.patch);
            timeout(patience, stream.write_all(&piece)).await??;
            left.start += piece.len() as u64;
        }
        timeout(patience, stream.flush()).await?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_range_is_honoured_and_anything_else_gets_the_whole_file() {
        let parts =
            [("0-0", 0..1), ("2-5", 2..6), ("7-", 7..10), ("-3", 7..10), ("-30", 0..10), ("9-99", 9..10)];
        for (range, part) in parts {
            assert_eq!(wanted(&format!("bytes={range}"), 10), Wanted::Part(part), "{range}");
        }
        assert_eq!(wanted("Bytes=1-99999999999999999999999", 10), Wanted::Part(1..10));
        for range in ["bytes=10-", "bytes=10-20", "bytes=-0", "bytes=99999999999999999999999-"] {
            assert_eq!(wanted(range, 10), Wanted::Beyond, "{range}");
        }
        for range in ["", "bytes=", "bytes=-", "bytes=5-2", "bytes=0-1,3-4", "bytes=+1-2", "lines=1-2"] {
            assert_eq!(wanted(range, 10), Wanted::Whole, "{range}");
        }
    }

    #[test]
    fn every_piece_has_its_share_of_the_patch() {
        for (start, end) in (0..=8).flat_map(|start| (start..=8).map(move |end| (start, end))) {
            let mut piece = b"abcdefgh"[start..end].to_vec();
            overlay(&mut piece, start as u64, &(3, b"XYZ".to_vec()));
            assert_eq!(piece, b"abcXYZgh"[start..end]);
        }
    }

    #[tokio::test]
    async fn a_client_that_stops_reading_is_dropped() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(PIECE_BYTES).unwrap();
        let download = Download { file: file.path().to_owned(), patch: None, tag: String::new() };
        let asked = crate::http::read(&mut &b"GET / HTTP/1.1\r\n\r\n"[..], None).await.unwrap().ok().unwrap();
        let (_client, mut server) = tokio::io::duplex(1024);
        let transfer = Transfer::open(download).await.ok().unwrap();
        let outcome = transfer.send(&asked, &mut server, Duration::from_millis(1)).await;
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
