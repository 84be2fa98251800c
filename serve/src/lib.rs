//! The scoring service that `pipe serve` runs: sealed constants, behind HTTP.

mod body;
mod routes;

use axum::Router;
use axum::serve::ListenerExt;
use pipe_engine::{Error, Result, SealedFile};
use pipe_score::Scorer;
use routes::Service;
use serde_json::{Value, json};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

pub struct Server {
    listener: TcpListener,
    service: Service,
}

impl Server {
    /// Port 0 is any free one. Whether the seal passes is for the caller to see to.
    pub fn bind(constants: &SealedFile, host: &str, port: u16) -> Result<Self> {
        let scorer = Scorer::new(&constants.bytes).map_err(|error| {
            Error::usage(format!("{error:#}")).hint("name the `constants` of `fuse.fit` or `fuse.sweep`")
        })?;
        let cannot = |error| {
            Error::failure(format!("cannot listen on port {port} of {host}: {error}"))
                .hint("give an address of this machine, and another --port or none for a free one")
        };
        let listener = TcpListener::bind((host.trim_matches(['[', ']']), port)).map_err(cannot)?;
        listener.set_nonblocking(true).map_err(cannot)?;
        let mut health = scorer.describe();
        health["negated"] = json!(negated(constants));
        health["seal"] = json!(constants.seal.id);
        health["constants"] = json!(constants.digest);
        let address = listener.local_addr().map_err(cannot)?;
        Ok(Self { listener, service: Service { scorer, health, address } })
    }

    pub fn address(&self) -> SocketAddr {
        self.service.address
    }

    /// What `GET /health` gives.
    pub fn health(&self) -> &Value {
        &self.service.health
    }

    /// Serves until `wait`, which has a thread to itself, returns.
    pub fn run_until<T>(self, wait: impl FnOnce() -> Result<T>) -> Result<T> {
        let cannot = |error| Error::failure(format!("cannot serve: {error}"));
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(cannot)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(self.listener) });
        // Without it an answer is only late, so a failure can be passed over.
        let listener = listener.map_err(cannot)?.tap_io(|stream| drop(stream.set_nodelay(true)));
        let router = Router::new().fallback(routes::handle).with_state(Arc::new(self.service));
        runtime.spawn(axum::serve(listener, router).into_future());
        wait()
    }
}

/// The detectors that `score.table` negated before the fit, and that a client must therefore negate too.
fn negated(constants: &SealedFile) -> Vec<&str> {
    let lists = constants.parameters_upstream("score.table").filter_map(|with| with["negate"].as_array());
    let mut names: Vec<&str> = lists.flatten().filter_map(Value::as_str).collect();
    names.sort_unstable();
    names.dedup();
    names
}
