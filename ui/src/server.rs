//! Listening on loopback, and giving each request to what answers it.

use crate::fields::Fields;
use crate::guard::Guard;
use crate::now::RequestOf;
use crate::reply::Reply;
use crate::{assets, charts, compare, files, now, result, seals, table};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::Response;
use pipe_engine::{Error, Project, Result};
use serde_json::json;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

/// How many requests may read the store at once.
const READERS: usize = 8;

pub struct Server {
    listener: TcpListener,
    site: Site,
}

struct Site {
    project: Project,
    guard: Guard,
    request_of: RequestOf,
    curves: charts::Memory,
}

impl Server {
    /// Port 0 is any free one. `request_of` reads the arguments of a recorded run, so that its graph can be drawn.
    pub fn bind(project: Project, port: u16, request_of: RequestOf) -> Result<Self> {
        let cannot = |error| {
            Error::failure(format!("cannot listen on port {port}: {error}"))
                .hint("give another --port, or none for a free one")
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(cannot)?;
        listener.set_nonblocking(true).map_err(cannot)?;
        let guard = Guard::new(listener.local_addr().map_err(cannot)?.port())?;
        Ok(Self { listener, site: Site { project, guard, request_of, curves: charts::Memory::default() } })
    }

    /// With the token.
    pub fn address(&self) -> String {
        self.site.guard.address()
    }

    /// Returns only with an error.
    pub fn run(self) -> Result<()> {
        let router = Router::new().fallback(handle).with_state(Arc::new(self.site));
        let serve = async { axum::serve(tokio::net::TcpListener::from_std(self.listener)?, router).await };
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(READERS).build();
        runtime
            .and_then(|runtime| runtime.block_on(serve))
            .map_err(|error| Error::failure(format!("cannot serve the page: {error}")))
    }
}

async fn handle(State(site): State<Arc<Site>>, request: Request) -> Response {
    let (request, _body) = request.into_parts();
    let fields = Fields::parse(request.uri.query().unwrap_or_default());
    let cookie = match site.guard.admit(&request.headers, fields.get("token")) {
        Ok(cookie) => cookie,
        Err(why) => return Reply::problem(StatusCode::FORBIDDEN, why).into_response(),
    };
    let path = request.uri.path();
    let reply = if request.method != Method::GET && request.method != Method::HEAD {
        Reply::problem(StatusCode::METHOD_NOT_ALLOWED, "This page is read-only.")
    } else if let Some(name) = path.strip_prefix("/api/").map(str::to_owned) {
        let answer = move || pipe_engine::catch_panic(|| site.answer(&name, &fields));
        let answered = tokio::task::spawn_blocking(answer).await;
        answered.unwrap_or_else(|error| Err(Error::failure(error.to_string()))).unwrap_or_else(Reply::from)
    } else {
        assets::find(path).unwrap_or_else(not_found)
    };
    reply.with_cookie(cookie).into_response()
}

fn not_found() -> Reply {
    Reply::problem(StatusCode::NOT_FOUND, "There is nothing at this address.")
}

impl Site {
    fn answer(&self, name: &str, fields: &Fields) -> Result<Reply> {
        let project = &self.project;
        match name {
            "project" => Reply::json(
                &json!({ "name": project.folder().file_name().map(|name| name.to_string_lossy()) }),
            ),
            "now" => now::answer(project, self.request_of, fields),
            "stages" => table::stages(project),
            "results" => table::answer(project, fields),
            "csv" => table::csv(project, fields),
            "curves" => charts::curves(project, &self.curves, fields),
            "searches" => charts::searches(project, fields),
            "scatter" => charts::scatter(project, fields),
            "differences" => compare::answer(project, fields),
            "result" => result::answer(project, fields),
            "file" => files::output(project, fields),
            "log" => files::log_end(project, fields),
            "whole-log" => files::whole_log(project, fields),
            "seals" => seals::list(project),
            "report" => seals::report(project, fields),
            _ => Ok(not_found()),
        }
    }
}
