//! Answers, and the headers that keep what users wrote from running in the page's origin.

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::Response;
use pipe_engine::{Cause, Error, Result};
use serde::Serialize;
use std::fs::File;
use tokio::io::AsyncReadExt;

pub const TEXT: &str = "text/plain; charset=utf-8";
pub const HTML: &str = "text/html; charset=utf-8";

/// For the page itself: no inline script or style, and nothing from elsewhere.
const OWN: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                   frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";
/// For all else, even when it is opened in a tab of its own: no origin, no script and no request.
const FOREIGN: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; frame-ancestors 'self'";

const PIECE: u64 = 256 << 10;

pub struct Reply {
    status: StatusCode,
    kind: &'static str,
    policy: &'static str,
    more_headers: Vec<(header::HeaderName, String)>,
    body: Body,
}

impl Reply {
    pub fn new(kind: &'static str, body: impl Into<Body>) -> Self {
        Self { status: StatusCode::OK, kind, policy: FOREIGN, more_headers: Vec::new(), body: body.into() }
    }

    pub fn own(kind: &'static str, text: &'static str) -> Self {
        Self { policy: OWN, ..Self::new(kind, text) }
    }

    pub fn json(data: &impl Serialize) -> Result<Self> {
        let bytes = serde_json::to_vec(data).map_err(|error| Error::failure(error.to_string()))?;
        Ok(Self::new("application/json", bytes))
    }

    pub fn problem(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, ..Self::new(TEXT, why.into()) }
    }

    /// Sent piece by piece, so it may be larger than memory.
    pub fn file(kind: &'static str, file: File) -> Self {
        let pieces =
            futures_util::stream::try_unfold(tokio::fs::File::from_std(file), |mut file| async move {
                let mut piece = Vec::new();
                (&mut file).take(PIECE).read_to_end(&mut piece).await?;
                Ok::<_, std::io::Error>((!piece.is_empty()).then_some((piece, file)))
            });
        Self::new(kind, Body::from_stream(pieces))
    }

    /// The name under which a browser saves it.
    pub fn named(mut self, name: &str) -> Self {
        let encoded = |byte: u8| match byte {
            b'.' | b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let name: String = name.bytes().map(encoded).collect();
        self.more_headers.push((header::CONTENT_DISPOSITION, format!("inline; filename*=UTF-8''{name}")));
        self
    }

    pub fn with_cookie(mut self, cookie: Option<String>) -> Self {
        self.more_headers.extend(cookie.map(|cookie| (header::SET_COOKIE, cookie)));
        self
    }

    pub fn into_response(self) -> Response {
        let response = Response::builder()
            .status(self.status)
            .header(header::CONTENT_TYPE, self.kind)
            .header(header::CONTENT_SECURITY_POLICY, self.policy)
            .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
            .header(header::REFERRER_POLICY, "no-referrer")
            .header(header::CACHE_CONTROL, "no-store")
            .header("cross-origin-resource-policy", "same-origin");
        let response = self
            .more_headers
            .into_iter()
            .fold(response, |response, (name, text)| response.header(name, text));
        response.body(self.body).expect("every header is printable ASCII")
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        let status = match error.cause() {
            Cause::Usage => StatusCode::BAD_REQUEST,
            Cause::Refused => StatusCode::FORBIDDEN,
            Cause::Damage | Cause::Failure | Cause::Interrupted => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::problem(status, error.full())
    }
}
