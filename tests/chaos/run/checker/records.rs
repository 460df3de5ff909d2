//! What the agents and checks wrote down themselves. `agent.sh` has the format.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

#[derive(Default)]
pub struct Records {
    /// The task's folder that each run was given, which names worker and task.
    pub folders: HashMap<String, String>,
    /// How many lines each run printed, if it came to its end.
    pub lines: HashMap<String, usize>,
    /// Tasks and the commits that their check passed on.
    pub checked: HashSet<(String, String)>,
    pub reviewed: HashSet<(String, String)>,
    prompts: PathBuf,
}

impl Records {
    pub fn read(folder: &Path) -> Self {
        let mut records = Self { prompts: folder.join("prompts"), ..Self::default() };
        for line in fs::read_to_string(folder.join("journal")).unwrap().lines() {
            match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["began", run, folder] => _ = records.folders.insert(run.into(), folder.into()),
                ["ended", run, lines] => _ = records.lines.insert(run.into(), lines.parse().unwrap()),
                ["checked", task, commit] => _ = records.checked.insert((task.into(), commit.into())),
                ["reviewed", task, commit] => _ = records.reviewed.insert((task.into(), commit.into())),
                _ => panic!("the journal holds {line:?}"),
            }
        }
        records
    }

    pub fn prompt(&self, run: &str) -> String {
        fs::read_to_string(self.prompts.join(run)).unwrap()
    }
}
