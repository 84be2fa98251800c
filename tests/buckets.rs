//! Reaching a bucket: its region, its certificate, and a server that throttles.

use crate::project::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

fn client(endpoint: &str) -> Project {
    Project::sealed()
        .with("AWS_ENDPOINT_URL", endpoint)
        .with("AWS_ACCESS_KEY_ID", "test-key")
        .with("AWS_SECRET_ACCESS_KEY", "test-secret")
        .with("AWS_CONFIG_FILE", "config")
        .with("AWS_SHARED_CREDENTIALS_FILE", "none")
        .with("NO_PROXY", "127.0.0.1")
        .with("PIPE_REMOTE", "s3://pipe/lab")
}

/// A status, any more headers, and a body.
type Reply = (&'static str, &'static str, &'static str);

/// The request's line and headers. Its body is dropped.
fn read_request(stream: &TcpStream) -> Option<String> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).ok().filter(|&bytes| bytes > 0)?;
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    std::io::copy(&mut reader.take(length.unwrap_or(0)), &mut std::io::sink()).ok()?;
    Some(head)
}

/// A bucket on loopback that stays empty. `refuse` may answer a request in its place. Gives its endpoint.
fn mock(mut refuse: impl FnMut(&str) -> Option<Reply> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let Some(request) = read_request(&stream) else { continue };
            let (status, headers, body) = refuse(&request).unwrap_or(match request.split(' ').next() {
                Some("PUT") => ("200 OK", "ETag: \"1\"\r\n", ""),
                _ if request.contains("list-type=2") => {
                    ("200 OK", "", "<ListBucketResult></ListBucketResult>")
                }
                _ => ("404 Not Found", "", "<Error><Code>NoSuchKey</Code></Error>"),
            });
            let (length, body) = (body.len(), if request.starts_with("HEAD") { "" } else { body });
            let _ = write!(
                stream,
                "HTTP/1.1 {status}\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
            );
        }
    });
    endpoint
}

const RUN_AND_PUSH: &str = "PIPE_REMOTE= pipe run p.toml; pipe push";

#[test]
fn the_region_that_a_refusal_names_is_followed() {
    let moved = "<Error><Code>PermanentRedirect</Code></Error>";
    let malformed = "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-2</Region></Error>";
    for refusal in [
        ("301 Moved Permanently", "x-amz-bucket-region: eu-west-2\r\n", moved),
        ("400 Bad Request", "", malformed),
    ] {
        let endpoint = mock(move |request| (!request.contains("/eu-west-2/s3/")).then_some(refusal));
        client(&endpoint).with("AWS_REGION", "us-west-1").sh(RUN_AND_PUSH).ok();
        client(&mock(move |_| Some(refusal))).pipe("pull").exits(1).says("another region");
    }
}

#[test]
fn throttling_outlasts_the_retries_of_any_other_failure() {
    let slow_down = ("503 Slow Down", "", "<Error><Code>SlowDown</Code></Error>");
    std::thread::scope(|scope| {
        for kind in ["GET /pipe/lab/format", "HEAD ", "PUT /pipe/lab/seals/"] {
            // Each request of that kind is refused eight times.
            let mut refusals = std::collections::HashMap::<String, u32>::new();
            let endpoint = mock(move |request| {
                let count = refusals.entry(request.lines().next()?.to_owned()).or_default();
                *count += 1;
                (request.starts_with(kind) && *count <= 8).then_some(slow_down)
            });
            scope.spawn(move || client(&endpoint).sh(RUN_AND_PUSH).ok().says("SlowDown"));
        }
    });
}

#[test]
fn a_ca_bundle_that_cannot_be_used_is_named() {
    let project = client(&mock(|_| None));
    project.sh("AWS_CA_BUNDLE=absent.pem pipe pull").exits(2).says("absent.pem cannot be read");
    project.sh("AWS_CA_BUNDLE=data.txt pipe pull").exits(2).says("holds no certificate");
}

#[test]
#[ignore = "needs minio, openssl and curl"]
fn a_private_authority_and_a_region_on_a_real_server() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let project = client(&format!("https://{address}"));
    let certificates = "new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \"$@\"; }
        mkdir -p certs data/pipe; new -subj /CN=lab -keyout ca.key -out ca.pem; new -subj /CN=other -keyout other.key -out other.pem
        new -subj /CN=server -CA ca.pem -CAkey ca.key -keyout certs/private.key -out certs/public.crt \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
        cat other.pem ca.pem > both.pem";
    project.sh(certificates).ok();
    let _server = project.start_sh(&format!(
        "MINIO_ROOT_USER=test-key MINIO_ROOT_PASSWORD=test-secret MINIO_SITE_REGION=eu-west-2 MINIO_UPDATE=off \
         MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off exec minio server data --certs-dir certs --address {address}"
    ));
    eventually(|| project.sh("curl -fsS --cacert ca.pem $AWS_ENDPOINT_URL/minio/health/cluster").code == 0);

    for bundle in ["", "other.pem"] {
        project.sh(&format!("AWS_CA_BUNDLE={bundle} pipe pull")).exits(1).says("TLS").says("AWS_CA_BUNDLE");
    }
    project.sh(&format!("export AWS_CA_BUNDLE=both.pem; {RUN_AND_PUSH}")).ok();
    project.write("config", "[default]\nca_bundle = ca.pem\n").sh("rm -r .pipe; pipe check p.toml").ok();
}

#[test]
fn a_server_without_tls_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = client(&format!("https://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
            let _ = stream.read_to_end(&mut Vec::new());
        }
    });
    project.pipe("pull").exits(1).says("TLS").says("http://");
}

#[test]
#[ignore = "needs openssl"]
fn a_self_signed_certificate_that_claims_to_be_an_authority_is_named() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let project = client(&format!("https://{address}"));
    let certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=s \
                       -keyout key -out cert -addext subjectAltName=IP:127.0.0.1";
    project.sh(certificate).ok();
    let _server =
        project.start_sh(&format!("exec openssl s_server -www -key key -cert cert -accept {address}"));
    eventually(|| std::net::TcpStream::connect(address).is_ok());
    project.sh("AWS_CA_BUNDLE=cert pipe pull").exits(1).says("CA:FALSE");
}
