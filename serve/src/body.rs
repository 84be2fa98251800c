//! Reading a request's body, within limits of size and time.

use crate::routes::Refusal;
use axum::body::{BodyDataStream, HttpBody};
use axum::extract::Request;
use axum::http::{StatusCode, header};
use futures_util::StreamExt;
use std::time::Duration;
use tokio::time::timeout;

const MOST_MIB: usize = 4;
const MOST_BYTES: usize = MOST_MIB << 20;
const MOST_TIME: Duration = Duration::from_secs(30);

pub async fn read(request: Request) -> Result<Vec<u8>, Refusal> {
    let waits_for_leave = request.headers().contains_key(header::EXPECT);
    let is_too_large = request.body().size_hint().lower() > MOST_BYTES as u64;
    let mut pieces = request.into_body().into_data_stream();
    if is_too_large && waits_for_leave {
        return Err(too_large());
    } else if is_too_large {
        discard(pieces).await;
        return Err(too_large());
    }
    let collect = async {
        let mut body = Vec::new();
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|error| Refusal {
                status: StatusCode::BAD_REQUEST,
                cause: format!("cannot read the body: {error}"),
            })?;
            if body.len() + piece.len() > MOST_BYTES {
                discard(pieces).await;
                return Err(too_large());
            }
            body.extend_from_slice(&piece);
        }
        Ok(body)
    };
    timeout(MOST_TIME, collect).await.unwrap_or_else(|_| {
        let cause =
            format!("the body did not arrive in {} seconds; check Content-Length", MOST_TIME.as_secs());
        Err(Refusal { status: StatusCode::REQUEST_TIMEOUT, cause })
    })
}

fn too_large() -> Refusal {
    let cause = format!("the body is over {MOST_MIB} MiB; send fewer rows at a time");
    Refusal { status: StatusCode::PAYLOAD_TOO_LARGE, cause }
}

/// Most clients read no answer until they have sent all. To close before that shows them a reset, and not the cause.
async fn discard(mut pieces: BodyDataStream) {
    let while_it_flows =
        async { while let Ok(Some(Ok(_))) = timeout(Duration::from_secs(1), pieces.next()).await {} };
    let _ = timeout(Duration::from_secs(10), while_it_flows).await;
}
