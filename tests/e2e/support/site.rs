//! A small web site on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use super::{Request, Watched};

/// The start of a path, a status with any headers, and a body.
pub type Page = (&'static str, String, Vec<u8>);

pub struct Site {
    pub url: String,
    requests: Arc<Watched<Vec<Request>>>,
}

pub fn page(path: &'static str, kind: &str, body: impl Into<Vec<u8>>) -> Page {
    (path, format!("200 OK\r\nContent-Type: {kind}"), body.into())
}

pub fn json_page(path: &'static str, body: super::Value) -> Page {
    page(path, "application/json", body.to_string())
}

pub fn redirect(path: &'static str, to: &str) -> Page {
    (path, format!("302 Found\r\nLocation: {to}"), Vec::new())
}

impl Site {
    pub fn start<const N: usize>(pages: [Page; N]) -> Self {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Watched<Vec<_>>>::default());
        let site = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: requests.clone() };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (mut reader, mut head) = (BufReader::new(&stream), String::new());
                while reader.read_line(&mut head).is_ok_and(|count| count > 2) {}
                head = head.replace("Content-Length", "content-length");
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
                let found =
                    pages.iter().find(|(path, ..)| head.split(' ').nth(1).is_some_and(|it| it.starts_with(path)));
                let (status, content) = found.map_or(("404 Not Found", &[][..]), |(_, status, body)| (status, body));
                requests.with(|all| all.push(Request { head, body }));
                let head =
                    format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", content.len());
                let _ = stream.write_all(&[head.as_bytes(), content].concat());
            }
        });
        site
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.with(|all| all.clone())
    }
}
