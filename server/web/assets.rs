//! The dashboard's files, built into the program.

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};

macro_rules! built_in {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = built_in![
    "api.js",
    "app.js",
    "base.css",
    "board.js",
    "diff.js",
    "directives.js",
    "dom.js",
    "evidence.js",
    "fleet.js",
    "format.js",
    "history.js",
    "icon.svg",
    "insights.js",
    "log.js",
    "login.js",
    "pages.css",
    "plan.js",
    "submit.js",
    "task.js",
    "widgets.js",
];

pub async fn page() -> Html<&'static str> {
    Html(include_str!("assets/index.html"))
}

pub async fn asset(Path(name): Path<String>) -> Response {
    let Some((_, content)) = ASSETS.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], *content).into_response()
}
