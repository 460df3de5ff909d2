//! Keeps `deploy/` in step with the programs. `scripts/check-deploy` validates its syntax.

use crate::harness::{Output, Scratch, read, source};

const FILES: [&str; 6] = [
    "deploy/Dockerfile",
    "deploy/compose.yaml",
    "deploy/kubernetes/server.yaml",
    "deploy/kubernetes/worker.yaml",
    "deploy/systemd/drover-server.service",
    "deploy/systemd/drover-worker.service",
];

fn words<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let found: Vec<_> = words.filter(|word| word.starts_with(prefix)).collect();
    assert!(!found.is_empty(), "no {prefix} in:\n{text}");
    found
}

#[tokio::test]
async fn every_variable_is_one_that_the_programs_read() {
    let scratch = Scratch::new();
    let mut help = String::new();
    for program in [env!("CARGO_BIN_EXE_drover-server"), env!("CARGO_BIN_EXE_drover-worker")] {
        help += &Output::of(&scratch, scratch.command(program).arg("--help")).await.ok();
    }
    for path in FILES {
        for name in words(&read(source(path)), "DROVER_") {
            assert!(words(&help, "DROVER_").contains(&name), "no program reads the {name} of {path}");
        }
    }
}
