//! What each request is answered with.

use crate::body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use pipe_score::Scorer;
use serde_json::{Value, json};
use std::net::SocketAddr;
use std::sync::Arc;

/// A longer body is scored on a thread of its own, so that it holds up no other request.
const QUICK_BYTES: usize = 16 << 10;

pub struct Service {
    pub scorer: Scorer,
    pub health: Value,
    pub address: SocketAddr,
}

pub struct Refusal {
    pub status: StatusCode,
    pub cause: String,
}

impl Service {
    /// On loopback, a web page whose name was made to lead here must get nothing. Elsewhere any name may be ours.
    fn admits(&self, headers: &HeaderMap) -> bool {
        let is_own_address =
            || headers.get(header::HOST).is_some_and(|host| *host == self.address.to_string());
        !self.address.ip().to_canonical().is_loopback()
            || pipe_ui::names_loopback(headers)
            || is_own_address()
    }
}

pub async fn handle(State(service): State<Arc<Service>>, request: Request) -> Response {
    if !service.admits(request.headers()) {
        return refuse(
            StatusCode::FORBIDDEN,
            "this service answers only at 127.0.0.1 and localhost; see --host",
        );
    }
    match (request.uri().path(), request.method()) {
        ("/score", &Method::POST) => match score(service, request).await {
            Ok(answer) => reply(StatusCode::OK, answer),
            Err(Refusal { status, cause }) => refuse(status, &cause),
        },
        ("/health", &Method::GET | &Method::HEAD) => reply(StatusCode::OK, service.health.to_string().into()),
        ("/score", _) => allow_only("POST"),
        ("/health", _) => allow_only("GET, HEAD"),
        _ => refuse(StatusCode::NOT_FOUND, "there is only POST /score and GET /health"),
    }
}

async fn score(service: Arc<Service>, request: Request) -> Result<Vec<u8>, Refusal> {
    let body = body::read(request).await?;
    let answer = if body.len() <= QUICK_BYTES {
        service.scorer.answer(&body)
    } else {
        let answered = tokio::task::spawn_blocking(move || service.scorer.answer(&body)).await;
        answered.map_err(|error| Refusal {
            status: StatusCode::INTERNAL_SERVER_ERROR,
            cause: error.to_string(),
        })?
    };
    answer.map_err(|error| Refusal { status: StatusCode::BAD_REQUEST, cause: format!("{error:#}") })
}

fn allow_only(methods: &'static str) -> Response {
    let mut response = refuse(StatusCode::METHOD_NOT_ALLOWED, &format!("this address takes only {methods}"));
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(methods));
    response
}

/// The cause may quote the request, so it is cut short.
fn refuse(status: StatusCode, cause: &str) -> Response {
    reply(status, json!({ "error": { "message": format!("{cause:.1000}") } }).to_string().into())
}

fn reply(status: StatusCode, mut json: Vec<u8>) -> Response {
    json.push(b'\n');
    let headers = [
        (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    ];
    (status, headers, json).into_response()
}
