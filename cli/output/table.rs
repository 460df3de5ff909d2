//! Rows in aligned columns, one line each, so that `grep` and `awk` can read them.

use anyhow::Result;
use comfy_table::{Cell, Color, ContentArrangement, Row, presets};

use super::format;

pub struct Table(comfy_table::Table);

impl Table {
    pub fn new<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(header);
        if console::colors_enabled() {
            table.enforce_styling().style_text_only();
        }
        table.add_rows(rows.into_iter().map(|cells| {
            let mut row = Row::from(header.iter().zip(cells).map(|(column, text)| cell(column, &text)));
            row.max_height(1);
            row
        }));
        for (place, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            // On a narrow terminal only the last column, which holds free text, is shortened.
            if place + 1 < N {
                column.set_constraint(comfy_table::ColumnConstraint::ContentWidth);
            }
        }
        table.set_content_arrangement(ContentArrangement::Dynamic);
        Self(table)
    }

    /// Prints the table, or `when_empty` on stderr if it has no rows.
    pub fn print_or(&self, when_empty: &str) -> Result<()> {
        if self.0.is_empty() {
            super::note(when_empty);
            return Ok(());
        }
        super::raw(self.text())
    }

    pub fn text(&self) -> String {
        let text = self.0.trim_fmt();
        let (header, rows) = text.split_once('\n').unwrap_or((&text, ""));
        format!("{}\n{rows}\n", console::style(header).bold())
    }
}

/// Only the status columns are coloured, and never in a pipe or under `NO_COLOR`.
fn cell(column: &str, text: &str) -> Cell {
    let cell = Cell::new(if text.is_empty() { "-".into() } else { format::one_line(text) });
    match text.split(' ').next().unwrap_or_default() {
        _ if !console::colors_enabled() || !["STATE", "OUTCOME", "CI"].contains(&column) => cell,
        "complete" | "succeeded" | "passed" | "online" => cell.fg(Color::DarkGreen),
        "blocked" | "failed" | "refused" | "lost" | "unfit" | "offline" => cell.fg(Color::DarkRed),
        "waiting" | "paused" | "draining" | "limited" | "transient" => cell.fg(Color::DarkYellow),
        "running" => cell.fg(Color::DarkCyan),
        _ => cell,
    }
}
