//! The manual names every setting and flag that the programs know, and no other.

use std::{collections::BTreeSet, fs};

use drover::settings::Settings;

use crate::harness::*;

/// The keys of a table, as the parser lists them when it meets an unknown one. None if it is no such table.
fn keys_of(table: &str) -> Vec<String> {
    let refusal =
        Settings::parse(&format!("{table}no_such_key = 1")).err().map(|error| error.message).unwrap_or_default();
    let listed = refusal.split_once("Allowed here: ").filter(|_| refusal.starts_with("unknown key"));
    listed.map(|(_, keys)| keys.split(", ").map(str::to_owned).collect()).unwrap_or_default()
}

/// The manual spells out an agent's keys once, and only names the other tables that take them.
fn settings_in(table: &str) -> Vec<String> {
    let within = |key: String| match settings_in_table(&format!("{table}{key}.")) {
        Some(inner) => inner,
        None => vec![format!("{table}{key}")],
    };
    keys_of(table).into_iter().flat_map(within).collect()
}

fn settings_in_table(table: &str) -> Option<Vec<String>> {
    let keys = keys_of(table);
    (!keys.is_empty() && (table == "agent." || keys != keys_of("agent."))).then(|| settings_in(table))
}

/// What stands between backticks in the first column of the tables whose heading is "Key".
fn documented_keys(page: &str) -> BTreeSet<String> {
    let tables = page.split("\n| Key |").skip(1).flat_map(|rest| rest.split("\n\n").next().unwrap().lines().skip(2));
    tables.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

#[test]
fn the_manual_has_exactly_the_settings_that_are_read() {
    let mut known: BTreeSet<String> = settings_in("").into_iter().chain(keys_of("phase.plan.")).collect();
    assert!(known.remove("phase") && known.contains("limits.tries") && known.contains("timeout"), "{known:?}");
    let documented = documented_keys(&read(source("docs/settings.md")));
    let differences: Vec<_> = known.symmetric_difference(&documented).collect();
    assert!(differences.is_empty(), "docs/settings.md and the code differ in {differences:?}");
}

#[tokio::test]
async fn the_manual_has_every_flag_and_command_and_each_flag_its_variable() {
    let (scratch, mut lacking) = (Scratch::new(), Vec::new());
    let help =
        async |program| Output::of(&scratch, scratch.command(program).arg("--help").env("COLUMNS", "1000")).await.ok();
    let pages = fs::read_dir(source("docs")).unwrap().map(|page| read(page.unwrap().path())).collect::<String>();
    for program in [env!("CARGO_BIN_EXE_drover-server"), env!("CARGO_BIN_EXE_drover-worker")] {
        let help = help(program).await;
        let flags: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next()).collect();
        assert!(flags.contains(&"data"), "{help}");
        for flag in flags {
            assert_has(&help, &[&format!("[env: DROVER_{}", flag.to_uppercase().replace('-', "_"))]);
            lacking.extend(
                [" ", "`"].iter().all(|end| !pages.contains(&format!("`--{flag}{end}"))).then(|| flag.to_owned()),
            );
        }
    }

    let (help, page) = (help(env!("CARGO_BIN_EXE_drover")).await, read(source("docs/cli.md")));
    let commands = help.split_once("Commands:\n").unwrap().1.split("\n\n").next().unwrap().lines();
    for command in
        commands.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).filter(|it| !["", "help"].contains(it))
    {
        lacking.extend(
            ["`", "|", "drover "]
                .iter()
                .all(|start| !page.contains(&format!("{start}{command}")))
                .then(|| command.to_owned()),
        );
    }
    assert!(lacking.is_empty(), "the manual lacks {lacking:?}");
}
