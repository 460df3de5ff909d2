//! No module of the server or the worker depends on itself by way of another.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use regex_lite::Regex;

use crate::harness::{read, source};

type Graph = BTreeMap<String, BTreeSet<String>>;

/// Returns the first name of each path that follows `prefix::`, also within a list in braces.
fn names_after(prefix: &str, code: &str) -> Vec<String> {
    let (token, mut names) = (Regex::new(r"\w+|::|\S").unwrap(), Vec::new());
    for start in Regex::new(&format!(r"\b{prefix}::")).unwrap().find_iter(code) {
        let (mut depth, mut previous) = (0, "{");
        for token in token.find_iter(&code[start.end()..]).map(|found| found.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                name if depth <= 1 && matches!(previous, "{" | ",") => names.push(name.to_owned()),
                _ => {}
            }
            previous = token;
            if depth == 0 {
                break;
            }
        }
    }
    names
}

fn dependencies(program: &str) -> Graph {
    let (root, mut graph) = (source(program), Graph::new());
    for file in walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path()) {
        let inner = file.strip_prefix(&root).unwrap();
        if inner.extension().is_none_or(|extension| extension != "rs") || inner == Path::new("mod.rs") {
            continue;
        }
        let module = inner.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let is_top = inner.iter().count() == 1 || inner == Path::new(module).join("mod.rs");
        let used = names_after(&if is_top { format!("({program}|super)") } else { program.into() }, &read(&file));
        graph.entry(module.into()).or_default().extend(used.into_iter().filter(|name| name != module));
    }
    graph
}

/// Removes modules that need no other until only those on a cycle, and their users, are left.
fn cycles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.retain(|_, used| used.iter().any(|name| before.contains_key(name)));
        if graph == before {
            return graph;
        }
    }
}

#[test]
fn modules_form_no_cycle() {
    for program in ["server", "worker"] {
        assert_eq!(cycles(dependencies(program)), Graph::new());
    }
}

#[test]
fn a_cycle_would_be_found() {
    let mut graph = dependencies("server");
    graph.get_mut("model").unwrap().insert("engine".into());
    assert!(cycles(graph).contains_key("model"));
}
