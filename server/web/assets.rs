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
    "api/calls.js",
    "api/live.js",
    "icon.svg",
    "main.js",
    "pages/board.js",
    "pages/campaigns.js",
    "pages/fleet.js",
    "pages/insights.js",
    "pages/login.js",
    "pages/schedules.js",
    "pages/submit.js",
    "pages/task-fields.js",
    "shell.js",
    "style/base.css",
    "style/pages.css",
    "style/shell.css",
    "style/task.css",
    "task/checks.js",
    "task/diff.js",
    "task/directives.js",
    "task/files.js",
    "task/log-rows.js",
    "task/log-view.js",
    "task/log.js",
    "task/overview.js",
    "task/page.js",
    "task/plan.js",
    "task/timeline.js",
    "ui/dom.js",
    "ui/format.js",
    "ui/forms.js",
    "ui/icons.js",
    "ui/keys.js",
    "ui/markdown.js",
    "ui/plots.js",
    "ui/status.js",
    "ui/widgets.js",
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
