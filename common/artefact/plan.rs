//! `context.json`: a plan as data. The file is stored as it came, so fields unknown here are kept.

use std::collections::{HashMap, hash_map::Entry};

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    ValidationErrors,
    json::{self, Node},
};

/// A plan for one task. Other fields are allowed, and kept.
#[derive(Clone, Debug, Default, JsonSchema, PartialEq, Serialize)]
pub struct Plan {
    /// The files that the work is expected to change.
    #[schemars(default)]
    pub files: Vec<PlanFile>,
    /// The work, in steps with unique ids.
    #[schemars(length(min = 1))]
    pub steps: Vec<Step>,
    /// What could go wrong.
    #[schemars(default)]
    pub risks: Vec<Risk>,
    /// What the plan takes for granted.
    #[schemars(default)]
    pub assumptions: Vec<String>,
    /// Questions that a person must answer first. Any at all block the task.
    #[schemars(default)]
    pub open_questions: Vec<String>,
}

#[derive(Clone, Debug, JsonSchema, PartialEq, Serialize)]
pub struct PlanFile {
    /// A file or folder, relative to the repository's root and inside it.
    #[schemars(length(min = 1))]
    pub path: String,
    /// Such as "create", "modify" or "delete".
    #[schemars(default)]
    pub action: String,
    #[schemars(default)]
    pub reason: String,
}

#[derive(Clone, Debug, JsonSchema, PartialEq, Serialize)]
pub struct Step {
    #[schemars(length(min = 1))]
    pub id: String,
    #[schemars(default)]
    pub summary: String,
    /// What is true once the step is done. Review checks each line.
    #[schemars(length(min = 1))]
    pub acceptance: Vec<String>,
    /// The ids of the steps that come first. They may form no cycle.
    #[schemars(default)]
    pub depends_on: Vec<String>,
}

#[derive(Clone, Debug, JsonSchema, PartialEq, Serialize)]
pub struct Risk {
    pub risk: String,
    #[schemars(default)]
    pub mitigation: String,
}

/// What `--plan` takes.
#[derive(Clone, Debug, PartialEq)]
pub enum SubmittedPlan {
    Data(Plan),
    Markdown,
}

impl SubmittedPlan {
    /// Text that begins like JSON must be a valid plan, so that broken JSON is never accepted as Markdown.
    pub fn parse(text: &str) -> Result<Self, ValidationErrors> {
        let opening = super::without_fence(text).trim_start();
        let opens_list = opening.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
        let opens_fence = opening.strip_prefix("```json").is_some_and(|rest| rest.trim_start().starts_with('{'));
        if opening.is_empty() {
            Err(ValidationErrors::one("", "the plan is empty; write Markdown or a context.json"))
        } else if opening.starts_with('{') || opens_list || opens_fence {
            Plan::parse(text).map(Self::Data)
        } else {
            Ok(Self::Markdown)
        }
    }
}

impl Plan {
    pub fn parse(text: &str) -> Result<Self, ValidationErrors> {
        json::read(text, |root, faults| {
            root.field("steps").require_items(faults, "needs at least one step");
            let plan = Self {
                files: root.field("files").items(faults).iter().map(|file| read_file(file, faults)).collect(),
                steps: root.field("steps").items(faults).iter().map(|step| read_step(step, faults)).collect(),
                risks: root.field("risks").items(faults).iter().map(|risk| read_risk(risk, faults)).collect(),
                assumptions: root.field("assumptions").remarks(faults),
                open_questions: root.field("open_questions").remarks(faults),
            };
            let edges = link_steps(&plan.steps, faults);
            find_cycles(&plan.steps, &edges, faults);
            plan
        })
    }

    pub fn json_schema() -> serde_json::Value {
        schemars::schema_for!(Self).to_value()
    }

    pub fn criteria(&self) -> impl Iterator<Item = &String> {
        self.steps.iter().flat_map(|step| &step.acceptance)
    }

    /// Whether the plan lists `path`, or a folder that holds it.
    pub fn lists(&self, path: &str) -> bool {
        self.files.iter().any(|file| {
            path.strip_prefix(&file.path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
                || file.path.is_empty()
        })
    }

    /// The plan as Markdown that also reads well as plain text.
    pub fn to_markdown(&self) -> String {
        let joined =
            |main: &str, aside: &str| if aside.is_empty() { main.to_owned() } else { format!("{main}: {aside}") };
        let steps = self.steps.iter().map(|step| {
            let after = match step.depends_on.as_slice() {
                [] => String::new(),
                ids => format!(" (after {})", ids.join(", ")),
            };
            let criteria: String = step.acceptance.iter().map(|line| format!("\n  - {line}")).collect();
            format!("{}{after}{criteria}", joined(&step.id, &step.summary))
        });
        let files = self.files.iter().map(|file| joined(format!("{} {}", file.action, file.path).trim(), &file.reason));
        let sections: [(&str, Vec<String>); 5] = [
            ("Open questions", self.open_questions.clone()),
            ("Steps", steps.collect()),
            ("Files", files.collect()),
            ("Risks", self.risks.iter().map(|risk| joined(&risk.risk, &risk.mitigation)).collect()),
            ("Assumptions", self.assumptions.clone()),
        ];
        let sections = sections.iter().filter(|(_, items)| !items.is_empty());
        let sections = sections.map(|(title, items)| format!("## {title}\n\n- {}\n", items.join("\n- ")));
        sections.collect::<Vec<_>>().join("\n")
    }
}

fn read_file(file: &Node, faults: &mut ValidationErrors) -> PlanFile {
    let place = file.field("path");
    let written = place.text(faults);
    let path = inside_repository(&written).unwrap_or_else(|| {
        faults.add(&place.place, format!("\"{written}\" is outside the repository; give a path from its root"));
        written
    });
    PlanFile {
        path,
        action: file.field("action").optional_text(faults),
        reason: file.field("reason").optional_text(faults),
    }
}

/// `path` without `.` and `..`, unless it leaves the repository or enters `.git`.
fn inside_repository(path: &str) -> Option<String> {
    let on_drive = matches!(path.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
    if on_drive || path.starts_with(['/', '\\']) || path.starts_with("~/") {
        return None;
    }
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            ".git" => return None,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

fn read_step(step: &Node, faults: &mut ValidationErrors) -> Step {
    step.field("acceptance").require_items(faults, "needs at least one criterion");
    Step {
        id: step.field("id").text(faults),
        summary: step.field("summary").optional_text(faults),
        acceptance: step.field("acceptance").texts(faults),
        depends_on: step.field("depends_on").texts(faults),
    }
}

fn read_risk(risk: &Node, faults: &mut ValidationErrors) -> Risk {
    match risk.value.is_object() {
        true => {
            Risk { risk: risk.field("risk").text(faults), mitigation: risk.field("mitigation").optional_text(faults) }
        }
        false => Risk { risk: risk.text(faults), mitigation: String::new() },
    }
}

/// For each step, the indexes of the steps that it depends on.
fn link_steps(steps: &[Step], faults: &mut ValidationErrors) -> Vec<Vec<usize>> {
    let mut index_of: HashMap<&str, usize> = HashMap::new();
    for (index, step) in steps.iter().enumerate().filter(|(_, step)| !step.id.is_empty()) {
        match index_of.entry(&step.id) {
            Entry::Vacant(free) => drop(free.insert(index)),
            Entry::Occupied(first) => faults.add(
                format!("steps[{index}].id"),
                format!("duplicate id \"{}\", which steps[{}] has too", step.id, first.get()),
            ),
        }
    }
    let mut edges = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        for (position, id) in step.depends_on.iter().enumerate().filter(|(_, id)| !id.is_empty()) {
            match index_of.get(id.as_str()) {
                Some(&target) => edges[index].push(target),
                None => faults.add(format!("steps[{index}].depends_on[{position}]"), format!("unknown step \"{id}\"")),
            }
        }
    }
    edges
}

/// A depth-first search with its own stack, because a long chain of steps would overflow the thread's.
fn find_cycles(steps: &[Step], edges: &[Vec<usize>], faults: &mut ValidationErrors) {
    const IDS_SHOWN: usize = 20;
    let mut depth_on_path: Vec<Option<usize>> = vec![None; steps.len()];
    let mut edges_taken = vec![0; steps.len()];
    for start in 0..steps.len() {
        let mut path = vec![start];
        while let Some(&step) = path.last() {
            depth_on_path[step] = Some(path.len() - 1);
            let Some(&next) = edges[step].get(edges_taken[step]) else {
                depth_on_path[step] = None;
                path.pop();
                continue;
            };
            edges_taken[step] += 1;
            match depth_on_path[next] {
                None => path.push(next),
                Some(depth) => {
                    let mut ids: Vec<&str> = path[depth..].iter().take(IDS_SHOWN).map(|&on| &*steps[on].id).collect();
                    ids.extend((path.len() - depth > IDS_SHOWN).then_some("…"));
                    ids.push(&steps[next].id);
                    faults.add(format!("steps[{step}].depends_on"), format!("cycle: {}", ids.join(" -> ")));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_fault_is_reported_with_its_place() {
        let plan = json!({
            "files": [{"path": "src/../../x"}, {"path": "/etc/passwd"}, {"path": "a/../b"}],
            "steps": [
                {"id": "A", "acceptance": ["a"], "depends_on": ["B"]},
                {"id": "B", "acceptance": [], "depends_on": ["A", "Z"]},
                {"id": "A", "acceptance": "c"},
            ],
        });
        assert_eq!(
            Plan::parse(&plan.to_string()).unwrap_err().to_string(),
            "files[0].path: \"src/../../x\" is outside the repository; give a path from its root\n\
             files[1].path: \"/etc/passwd\" is outside the repository; give a path from its root\n\
             steps[1].acceptance: needs at least one criterion\n\
             steps[2].acceptance: must be a list\n\
             steps[2].id: duplicate id \"A\", which steps[0] has too\n\
             steps[1].depends_on[1]: unknown step \"Z\"\n\
             steps[1].depends_on: cycle: A -> B -> A"
        );
    }

    #[test]
    fn a_fence_is_read_through_and_counts_in_line_numbers() {
        let plan = r#"{"steps": [{"id": "A", "acceptance": ["a"]}]}"#;
        assert_eq!(Plan::parse(&format!("```json\n{plan}\n```\n")), Plan::parse(plan));
        let fault = SubmittedPlan::parse("```json\n{\n,}\n```").unwrap_err();
        assert_eq!(fault.0[0].place, "line 3, column 1");
    }

    #[test]
    fn a_long_chain_needs_no_deep_stack() {
        let step = |n: usize| json!({"id": format!("S{n}"), "acceptance": ["a"], "depends_on": [format!("S{}", (n + 1) % 20_000)]});
        let faults = Plan::parse(&json!({"steps": (0..20_000).map(step).collect::<Vec<_>>()}).to_string()).unwrap_err();
        assert_eq!(faults.0.len(), 1);
    }

    #[test]
    fn a_listed_folder_covers_its_files() {
        let plan =
            Plan::parse(r#"{"files": [{"path": "./src/"}], "steps": [{"id": "A", "acceptance": ["a"]}]}"#).unwrap();
        assert!(plan.lists("src/a.rs") && !plan.lists("src2/a.rs"));
    }
}
