//! The cells of a sheet, and their text. Only filled cells are held, so a stray cell or a huge merge costs nothing.

use anyhow::{Result, ensure};
use calamine::Dimensions;

use super::header::{self, Header};
use crate::i18n::msg;
use crate::knowledge::readers::{TextBudget, collapse_whitespace};

const MAX_ROWS: usize = 10_000_000;
/// The rows that all the merged ranges of a sheet cover, down to its last filled row.
const MAX_MERGED_ROWS: usize = 10_000_000;

/// The filled cells of a row, from left to right.
pub type Row = Vec<Cell>;

#[derive(Clone)]
pub struct Cell {
    pub column: usize,
    /// It is past `column` if the cell is merged across.
    pub last_column: usize,
    pub text: String,
    /// Whether it repeats a cell above that is merged down.
    pub is_continuation: bool,
}

#[derive(Default)]
pub struct Table {
    rows: Vec<Row>,
    merged_ranges: Vec<Dimensions>,
    budget: TextBudget,
}

impl Table {
    /// A later cell replaces an earlier one in the same place.
    pub fn add_cell(&mut self, row: usize, column: usize, text: &str) -> Result<()> {
        let text = collapse_whitespace(text);
        if text.is_empty() {
            return Ok(());
        }
        self.budget.spend(&text)?;
        ensure!(row < MAX_ROWS, msg!("knowledge-too-many-rows", limit = MAX_ROWS));
        if self.rows.len() <= row {
            self.rows.resize_with(row + 1, Vec::new);
        }
        let cells = &mut self.rows[row];
        match cells.binary_search_by_key(&column, |cell| cell.column) {
            Ok(index) => cells[index].text = text,
            Err(index) => cells.insert(index, Cell { column, last_column: column, text, is_continuation: false }),
        }
        Ok(())
    }

    pub fn set_merged_ranges(&mut self, ranges: Vec<Dimensions>) {
        self.merged_ranges = ranges;
    }

    /// Empty rows are kept, so that a line's number is its row's number in the sheet.
    pub fn into_text(mut self) -> Result<String> {
        self.fill_merged_ranges()?;
        let mut budget = TextBudget::default();
        let mut lines = Vec::new();
        for rows in header::split_tables(&self.rows) {
            let header = Header::find(rows);
            for (index, row) in rows.iter().enumerate() {
                let header_above = header.as_ref().filter(|header| index > header.last_row);
                let mut cells = Vec::new();
                for cell in row {
                    let name = header_above.map(|header| header.name_of(cell)).unwrap_or_default();
                    let text = if name.is_empty() { cell.text.clone() } else { format!("{name}: {}", cell.text) };
                    budget.spend(&text)?;
                    cells.push(text);
                }
                lines.push(cells.join(" | "));
            }
        }
        Ok(lines.join("\n"))
    }

    /// Repeats each merged cell in those of its rows that have a cell of their own.
    fn fill_merged_ranges(&mut self) -> Result<()> {
        let mut merged_rows = 0;
        for Dimensions { start, end } in std::mem::take(&mut self.merged_ranges) {
            let first_row = start.0 as usize;
            let column = start.1 as usize;
            let Some(cells) = self.rows.get_mut(first_row) else { continue };
            let Ok(index) = cells.binary_search_by_key(&column, |cell| cell.column) else { continue };
            cells[index].last_column = column.max(end.1 as usize);
            let continuation = Cell { is_continuation: true, ..cells[index].clone() };
            for cells in self.rows.iter_mut().take(end.0 as usize + 1).skip(first_row + 1) {
                merged_rows += 1;
                ensure!(merged_rows <= MAX_MERGED_ROWS, msg!("knowledge-too-many-merges", limit = MAX_MERGED_ROWS));
                if !cells.is_empty()
                    && let Err(index) = cells.binary_search_by_key(&column, |cell| cell.column)
                {
                    self.budget.spend(&continuation.text)?;
                    cells.insert(index, continuation.clone());
                }
            }
        }
        Ok(())
    }
}
