//! Invariants that hold for any input. The property tests and the fuzzers both call these functions, which panic on a
//! violation.

use std::collections::HashSet;

use crate::{
    artefact::SubmittedPlan,
    mask::{MARK, Masker},
};

/// Masking leaves no secret in `output`, however it is split into reads.
pub fn masking(secret: &str, output: &[u8], read_size: usize) {
    let masker = Masker::new([secret]);
    let (whole, mut stream) = (masker.bytes(output), masker.stream());
    let mut split: Vec<u8> = output.chunks(read_size.max(1)).flat_map(|read| stream.push(read)).collect();
    split.extend(stream.finish());
    assert_eq!(split, whole);
    if let Ok(text) = str::from_utf8(output) {
        assert_eq!(masker.text(text).as_bytes(), whole);
    }
    // Short secrets and those with brackets are exempt: a mark and the bytes beside it could spell them again.
    let secret = secret.trim();
    if secret.len() >= MARK.len() && !secret.contains(['\n', '[', ']']) {
        assert_eq!(memchr::memmem::find(&whole, secret.as_bytes()), None);
    }
}

/// A plan is refused with a reason, or can be carried out within the repository.
pub fn plan_reading(text: &str) {
    let plan = match SubmittedPlan::parse(text) {
        Ok(SubmittedPlan::Data(plan)) => plan,
        Ok(SubmittedPlan::Markdown) => return assert!(!text.trim_start().starts_with('{')),
        Err(faults) => return assert!(!faults.to_string().is_empty()),
    };
    assert!(!plan.steps.is_empty() && plan.steps.iter().all(|step| !step.acceptance.is_empty()));
    let mut done = HashSet::new();
    for _ in &plan.steps {
        let mut open = plan.steps.iter().filter(|step| !done.contains(&step.id));
        let next = open.find(|step| step.depends_on.iter().all(|id| done.contains(id)));
        done.insert(&next.expect("ids are unique, and name steps in no cycle").id);
    }
    for file in &plan.files {
        assert!(!file.path.starts_with('/') && !file.path.split('/').any(|part| ["..", ".git"].contains(&part)));
    }
    assert!(!plan.to_markdown().contains(['\x1b', '\0']));
}
