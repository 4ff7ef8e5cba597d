//! An HTTP server on loopback, with whatever faults a test gives it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

pub(crate) struct Server {
    pub(crate) host: String,
    requests: Arc<Mutex<Vec<String>>>,
}

pub(crate) struct Exchange<'a> {
    /// As in the request line.
    pub(crate) target: &'a str,
    /// The whole head of the request.
    pub(crate) head: &'a str,
    pub(crate) body: &'a [u8],
    /// How often this target was asked for before.
    pub(crate) repeats: usize,
    pub(crate) stream: &'a TcpStream,
}

impl Server {
    pub(crate) fn start(answer: impl Fn(Exchange<'_>) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            host: listener.local_addr().unwrap().to_string(),
            requests: Arc::default(),
        };
        let (requests, answer) = (Arc::clone(&server.requests), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let lines = (&mut reader)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty());
                let head = lines.collect::<Vec<_>>().join("\n");
                let length = head
                    .to_lowercase()
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let mut body = Vec::new();
                let _ = reader.take(length.unwrap_or(0)).read_to_end(&mut body);
                let target = head.split(' ').nth(1).unwrap_or_default().to_owned();
                let mut requests = requests.lock().unwrap();
                let (repeats, answer) = (
                    requests
                        .iter()
                        .filter(|earlier| **earlier == target)
                        .count(),
                    Arc::clone(&answer),
                );
                requests.push(target.clone());
                std::thread::spawn(move || {
                    answer(Exchange {
                        target: &target,
                        head: &head,
                        body: &body,
                        repeats,
                        stream: &stream,
                    })
                });
            }
        });
        server
    }

    pub(crate) fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

impl Exchange<'_> {
    /// `status` may go on with header lines.
    pub(crate) fn reply(mut self, status: &str, body: &[u8]) {
        let head = format!(
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        let _ = self.stream.write_all(&[head.as_bytes(), body].concat());
    }

    pub(crate) fn file(self, folder: &Path, path: &str) {
        match std::fs::read(folder.join(path.trim_start_matches('/'))) {
            Ok(bytes) => self.reply("200 OK", &bytes),
            Err(_) => self.reply("404 Not Found", b""),
        }
    }

    /// Reads a plus as a space, as S3 does.
    pub(crate) fn serve(self, folder: &Path) {
        let target = self.target.replace('+', " ");
        self.file(
            folder,
            &percent_encoding::percent_decode_str(&target).decode_utf8_lossy(),
        );
    }
}
