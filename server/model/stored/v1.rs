//! Upgrades a task's JSON from version 1 to version 2. The task is stored in the new form when it next changes.

use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

/// Version 1 kept the pull request in columns, and not in the JSON.
#[derive(Default)]
pub struct PullColumns {
    pub number: Option<i32>,
    pub branch: Option<String>,
    pub url: Option<String>,
}

pub fn upgrade(mut task: Object, columns: PullColumns) -> Object {
    rename(&mut task, "replies_heard", "replies_handled");
    if let Some(Value::Object(counts)) = task.get_mut("counts") {
        rename(counts, "setbacks", "backoffs");
    }
    if let Some(status) = task.get_mut("status").filter(|status| status["waiting"] == "room") {
        *status = json!({"waiting": "pull_capacity"});
    }
    if let Some(Value::Object(issue)) = task.get_mut("issue") {
        rename(issue, "number", "key");
        issue.insert("repository".into(), repository_of(issue.get("url").and_then(Value::as_str)));
    }
    let watch = task.get_mut("work").and_then(Value::as_object_mut).map(upgrade_round).unwrap_or_default();
    task.extend(columns.number.map(|_| ("pull".into(), pull(columns, &watch))));
    task
}

/// Returns what the round had stored about its pull request.
fn upgrade_round(round: &mut Object) -> Value {
    for (old, new) in [("hindrance", "blocking_dependency"), ("rivals", "conflicts"), ("stop_fault", "stop_error")] {
        rename(round, old, new);
    }
    for delivery in round.get_mut("builds_on").and_then(Value::as_array_mut).into_iter().flatten() {
        delivery.get_mut("commit").into_iter().for_each(|commit| *commit = unless_empty(commit));
    }
    let watch = round.remove("watch").unwrap_or_default();
    round.insert("merge_base".into(), (watch["merge_base"] == true).into());
    watch
}

fn pull(PullColumns { number, branch, url }: PullColumns, watch: &Value) -> Value {
    json!({
        "repository": repository_of(url.as_deref()),
        "number": number,
        "branch": branch,
        "url": url,
        "published": {
            "commit": watch["commit"],
            "time": watch["publish_time"],
            "ci": watch["ci"],
            "is_ready": watch["is_ready"],
            "merge_blocker": watch["obstacle"],
            "merge_refusal": unless_empty(&watch["merge_refusal"]),
            "ci_was_handled": watch["ci_was_handled"],
            "conflict_handled": unless_empty(&watch["conflict_handled"]),
        },
        "has_ci": watch["has_ci"],
        "ready_time": watch["ready_time"],
        "reviews_seen": watch["reviews_seen"],
        "owed_answers": watch["threads"],
        "last_words": watch["last_words"],
    })
}

/// Takes the repository from a URL such as `https://host/owner/name/pull/7`. The host is left out, because it may
/// differ from the host of the forge's API.
fn repository_of(url: Option<&str>) -> Value {
    let parts: Vec<&str> = url.unwrap_or_default().split('/').collect();
    let path = if let [.., owner, name, _, _] = parts[..] { format!("{owner}/{name}") } else { String::new() };
    json!({"host": null, "path": path})
}

fn rename(object: &mut Object, old: &str, new: &str) {
    if let Some(value) = object.remove(old) {
        object.insert(new.into(), value);
    }
}

fn unless_empty(text: &Value) -> Value {
    if text == "" { Value::Null } else { text.clone() }
}
