//! The HTTP client of a bucket. It trusts the right certificates, waits while the server asks for fewer requests,
//! and notes the region that the server names.

use crate::layout::lock;
use object_store::client::{HttpClient, HttpConnector, HttpService, ReqwestConnector};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse};
use object_store::{Certificate, ClientOptions};
use reqwest::{Method, StatusCode};
use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// How long one request waits for a server that throttles it. Its signature holds for 15 minutes.
const THROTTLED: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What the server has said of itself.
#[derive(Debug, Default)]
pub(super) struct Heard {
    region: Mutex<Option<String>>,
    has_throttled: AtomicBool,
}

impl Heard {
    /// The bucket's region, if a request was refused with one named.
    pub fn region(&self) -> Option<String> {
        lock(&self.region).clone()
    }

    pub fn has_throttled(&self) -> bool {
        self.has_throttled.load(Relaxed)
    }
}

/// A failure that another attempt would not cure, in words for the user.
#[derive(Debug, thiserror::Error)]
#[error("{LASTING}{0}")]
struct Lasting(String);

/// Marks such a failure in the text of the errors that wrap it.
pub(super) const LASTING: &str = "[lasting] ";

fn lasting(reason: String) -> HttpError {
    // This kind is not retried.
    HttpError::new(HttpErrorKind::Unknown, Lasting(reason))
}

#[derive(Clone, Debug)]
pub(super) struct Connector {
    /// If there are any, they take the place of the system's, as in the AWS tools.
    pub authorities: Vec<Certificate>,
    pub heard: Arc<Heard>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let mut options = options.clone();
        for authority in &self.authorities {
            options = options.with_root_certificate(authority.clone()).with_no_system_certificates(true);
        }
        let plain = ReqwestConnector::default().connect(&options)?;
        Ok(HttpClient::new(Client { plain, heard: self.heard.clone() }))
    }
}

#[derive(Debug)]
struct Client {
    plain: HttpClient,
    heard: Arc<Heard>,
}

#[async_trait::async_trait]
impl HttpService for Client {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        for pause in pauses() {
            if let Some(response) = self.try_once(request.clone()).await? {
                return Ok(response);
            }
            if !self.heard.has_throttled.swap(true, Relaxed) {
                tracing::warn!("the remote asks for fewer requests (SlowDown); waiting for it");
            }
            // Up to half as long again, so that the requests in flight do not all come back at once.
            let jitter = (RandomState::new().hash_one(()) % 500) as u32;
            tokio::time::sleep(pause + pause * jitter / 1000).await;
        }
        Err(lasting("it has asked for fewer requests (SlowDown) for two minutes; try again later".into()))
    }
}

impl Client {
    /// `None` where the server throttled it.
    async fn try_once(&self, request: HttpRequest) -> Result<Option<HttpResponse>, HttpError> {
        let method = request.method().clone();
        let response = self.plain.execute(request).await.map_err(name_tls_failure)?;
        let status = response.status();
        // The end of a multipart upload can fail after its status has been sent.
        if status.is_success() && method != Method::POST {
            return Ok(Some(response));
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        let text = String::from_utf8_lossy(&body);
        let says_so = element(&text, "Code").is_some_and(|code| code.starts_with("SlowDown"));
        let has_no_words = method == Method::HEAD && status == StatusCode::SERVICE_UNAVAILABLE;
        if says_so || has_no_words || status == StatusCode::TOO_MANY_REQUESTS {
            return Ok(None);
        }
        if status.is_redirection() || status == StatusCode::BAD_REQUEST {
            let header = head.headers.get("x-amz-bucket-region").and_then(|value| value.to_str().ok());
            if let Some(region) = header.or_else(|| element(&text, "Region")).filter(|name| is_region(name)) {
                *lock(&self.heard.region) = Some(region.to_owned());
            }
        }
        Ok(Some(HttpResponse::from_parts(head, body.into())))
    }
}

/// They double, and add up to [`THROTTLED`] at least.
fn pauses() -> impl Iterator<Item = Duration> {
    let mut total = Duration::ZERO;
    std::iter::successors(Some(FIRST_PAUSE), |pause| Some(LONGEST_PAUSE.min(*pause * 2))).take_while(
        move |pause| {
            let is_due = total < THROTTLED + LONGEST_PAUSE;
            total += *pause;
            is_due
        },
    )
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// It becomes part of a host's name, so it must not be able to name another host.
fn is_region(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn name_tls_failure(error: HttpError) -> HttpError {
    // An `io::Error` does not give what it wraps as its source.
    let mut causes = std::iter::successors(Some(&error as &(dyn Error + 'static)), |&cause| {
        match cause.downcast_ref::<std::io::Error>() {
            Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
            None => cause.source(),
        }
    });
    let Some(tls) = causes.find_map(|cause| cause.downcast_ref::<rustls::Error>()) else { return error };
    let fix = match tls {
        rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer) => {
            "set AWS_CA_BUNDLE to a PEM file with the certificate of the authority that signed the server's"
        }
        // rustls gives this cause no type of its own.
        rustls::Error::InvalidCertificate(cause) if format!("{cause:?}").contains("CaUsedAsEndEntity") => {
            "the server presents an authority's certificate as its own; issue it again with \
             `-addext basicConstraints=CA:FALSE`"
        }
        rustls::Error::InvalidCertificate(_) => {
            "check the host in AWS_ENDPOINT_URL, AWS_CA_BUNDLE and this machine's clock"
        }
        // These can come of one damaged packet.
        _ if error.kind() != HttpErrorKind::Connect => return error,
        _ => "check AWS_ENDPOINT_URL: a server without TLS needs http://",
    };
    lasting(format!("the TLS handshake failed ({tls}); {fix}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_throttled_request_is_tried_for_two_minutes_and_not_often() {
        let mut pauses: Vec<Duration> = pauses().collect();
        // No attempt follows the last.
        pauses.pop();
        assert!(pauses.iter().sum::<Duration>() >= Duration::from_secs(120));
        assert!(pauses.len() < 40);
    }
}
