//! The page's own files.

use crate::reply::{HTML, Reply};

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "address.js",
    "base.css",
    "charts.js",
    "compare.js",
    "dom.js",
    "format.js",
    "icon.svg",
    "log.js",
    "main.js",
    "now.js",
    "parts.js",
    "result.js",
    "results.js",
    "seals.js",
    "server.js",
    "table.js",
    "views.css",
];

pub fn find(path: &str) -> Option<Reply> {
    if path == "/" {
        return Some(Reply::own(HTML, include_str!("../page/index.html")));
    }
    let (name, text) = FILES.iter().find(|(name, _)| path.strip_prefix("/page/") == Some(name))?;
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Some(Reply::own(kind, text))
}
