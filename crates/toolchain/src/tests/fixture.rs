//! A mirror, a cache and a `PATH` of a test's own.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::io::{Cursor, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_lc_rs::digest;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::catalog::{PACKAGES, Package};
use crate::settings::Settings;
use crate::{Tool, Toolchain};

/// A way for the mirror to answer one request badly.
#[derive(Clone, Copy)]
pub enum Fault {
    Status(u16),
    /// Changes one byte.
    Corrupt,
    /// Promises the whole package and hangs up halfway.
    HangUp,
    /// Sends half the package as if that were all of it.
    Short,
    /// Sends a byte too many.
    Long,
    /// Sends half the package and then nothing.
    Stall,
}

#[derive(Default)]
pub struct Mirror {
    files: Mutex<HashMap<String, Vec<u8>>>,
    faults: Mutex<VecDeque<Fault>>,
    requests: Mutex<usize>,
    pub stalled: Notify,
}

impl Mirror {
    pub fn fail_next(&self, faults: &[Fault]) {
        self.faults.lock().unwrap().extend(faults);
    }

    pub fn requests(&self) -> usize {
        *self.requests.lock().unwrap()
    }

    async fn answer(self: Arc<Self>, mut stream: TcpStream) {
        let mut lines = BufReader::new(&mut stream).lines();
        let request = lines.next_line().await.unwrap().unwrap();
        while lines.next_line().await.unwrap().is_some_and(|header| !header.is_empty()) {}
        *self.requests.lock().unwrap() += 1;

        let mut body = self.files.lock().unwrap()[request.split(' ').nth(1).unwrap()].clone();
        let fault = self.faults.lock().unwrap().pop_front();
        let (mut status, whole) = (200, body.len());
        match fault {
            Some(Fault::Status(code)) => status = code,
            Some(Fault::Corrupt) => body[0] ^= 1,
            Some(Fault::HangUp | Fault::Short | Fault::Stall) => body.truncate(whole / 2),
            Some(Fault::Long) => body.push(0),
            None => {}
        }
        let length = if matches!(fault, Some(Fault::HangUp | Fault::Stall)) { whole } else { body.len() };
        let head =
            format!("HTTP/1.1 {status} Reason\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
        stream.write_all(&[head.as_bytes(), &body].concat()).await.unwrap();
        if matches!(fault, Some(Fault::Stall)) {
            self.stalled.notify_one();
            std::future::pending::<()>().await;
        }
    }
}

pub struct Fixture {
    pub toolchain: Toolchain,
    pub mirror: Arc<Mirror>,
    root: TempDir,
}

impl Fixture {
    /// Starts with an empty `PATH` and cache, and a mirror that has every package.
    pub async fn new() -> Self {
        let root = TempDir::new().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let channel = format!("http://user:hunter2@{}/forge", listener.local_addr().unwrap());
        let mirror = Arc::new(Mirror::default());
        tokio::spawn({
            let mirror = mirror.clone();
            async move {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(mirror.clone().answer(stream));
                }
            }
        });
        let settings = Settings {
            cache: Some(root.path().join("cache")),
            channel: channel.parse().unwrap(),
            runs_packages: true,
            retry_delay: Duration::ZERO,
            ..Settings::read(|_| None).unwrap()
        };
        let mut fixture =
            Self { toolchain: Toolchain { settings, packages: PACKAGES.to_vec() }, mirror, root };
        for package in PACKAGES {
            let names: Vec<_> = package.tools.iter().map(|tool| tool.name()).collect();
            fixture.publish(package.tools[0], &[&["unwanted"], &names[..]].concat());
        }
        fixture
    }

    /// Replaces the package of `tool`, and its pin, with one of `programs`. Each holds its own name.
    pub fn publish(&mut self, tool: Tool, programs: &[&str]) {
        let package = self.toolchain.packages.iter_mut().find(|p| p.tools.contains(&tool)).unwrap();
        let bytes = build(package, programs);
        package.size = bytes.len() as u64;
        package.sha256 = hex::encode(digest::digest(&digest::SHA256, &bytes)).leak();
        self.mirror.files.lock().unwrap().insert(format!("/forge/linux-64/{}", package.file), bytes);
    }

    /// Writes a shell script named after `tool` in `directory`, which joins the end of `PATH`.
    pub fn put_on_path(&mut self, directory: &str, tool: Tool, script: &str) -> PathBuf {
        let directory = self.root.path().join(directory);
        let (draft, program) = (self.root.path().join("draft"), directory.join(tool.name()));
        fs::create_dir_all(&directory).unwrap();
        fs::write(&draft, format!("#!/bin/sh\n{script}\n")).unwrap();
        // Were it written here, another test's fork could hold it open and make it "busy" to execute.
        assert!(Command::new("install").arg(&draft).arg(&program).status().unwrap().success());
        self.toolchain.settings.path.push(directory);
        program
    }

    /// What the cache holds, apart from locks.
    pub fn cached(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.root.path().join("cache/programs")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
    }
}

fn build(package: &Package, programs: &[&str]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for program in programs {
        let mut header = tar::Header::new_gnu();
        header.set_size(program.len() as u64);
        tar.append_data(&mut header, format!("bin/{program}"), program.as_bytes()).unwrap();
    }
    let tar = tar.into_inner().unwrap();
    if let Some(stem) = package.file.strip_suffix(".conda") {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file(format!("pkg-{stem}.tar.zst"), zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&zstd::encode_all(&tar[..], 0).unwrap()).unwrap();
        zip.finish().unwrap().into_inner()
    } else {
        let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        encoder.write_all(&tar).unwrap();
        encoder.finish().unwrap()
    }
}
