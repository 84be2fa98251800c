//! Who may ask. Other users of the machine can reach the port, and so can any site that the browser has open.

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use pipe_engine::{Error, Result};

pub struct Guard {
    token: String,
    port: u16,
}

impl Guard {
    pub fn new(port: u16) -> Result<Self> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret)
            .map_err(|error| Error::failure(format!("cannot make a token: {error}")))?;
        Ok(Self { token: hex::encode(secret), port })
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    /// Gives the cookie to set, where the query holds the token.
    pub fn admit(&self, headers: &HeaderMap, token: Option<&str>) -> Result<Option<String>, &'static str> {
        if !names_loopback(headers) {
            return Err("This page answers only at 127.0.0.1 and localhost.");
        }
        // A browser shares cookies among ports, so each page needs a name of its own.
        let name = format!("pipe-{}=", self.port);
        if token.is_some_and(|token| self.is_token(token)) {
            return Ok(Some(format!("{name}{}; Path=/; HttpOnly; SameSite=Strict", self.token)));
        }
        let lines =
            headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        for line in lines {
            if line
                .split(';')
                .filter_map(|cookie| cookie.trim().strip_prefix(&name))
                .any(|token| self.is_token(token))
            {
                return Ok(None);
            }
        }
        Err("Open the address that `pipe ui` printed, with its token.")
    }

    /// Hashes compare in constant time.
    fn is_token(&self, text: &str) -> bool {
        blake3::hash(text.as_bytes()) == blake3::hash(self.token.as_bytes())
    }
}

/// Whether a request's one `Host` is this machine. Any port will do, since an SSH tunnel may change it.
pub fn names_loopback(headers: &HeaderMap) -> bool {
    let hosts: Vec<_> = headers.get_all(header::HOST).iter().collect();
    let [host] = hosts[..] else { return false };
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let is_known = |name: &&str| authority.host().eq_ignore_ascii_case(name);
        !authority.as_str().contains('@') && ["127.0.0.1", "localhost", "[::1]"].iter().any(is_known)
    })
}
