//! Finds the rows of a table that name its columns. A sheet does not mark them, so this goes by how tables look.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use super::table::{Cell, Row};

/// How many filled rows at the top of a table are searched for its header.
const SEARCHED_ROWS: usize = 20;
const MAX_LEVELS: usize = 4;
/// Excel's last column. It bounds the work for a range that claims to be wider.
const LAST_COLUMN: usize = 16_383;

/// The names of a table's columns.
pub struct Header {
    /// The index of the header's lowest row.
    pub last_row: usize,
    /// By column, its name with the names above it, such as `一季度 收入`.
    names: BTreeMap<usize, String>,
}

/// Splits a sheet where another table begins below an empty row.
pub fn split_tables(rows: &[Row]) -> Vec<&[Row]> {
    let mut tables = Vec::new();
    let mut start = 0;
    let mut has_data = false;
    for (index, row) in rows.iter().enumerate() {
        if has_data && rows[index - 1].is_empty() && begins_table(&rows[index..]) {
            tables.push(&rows[start..index]);
            start = index;
            has_data = false;
        }
        has_data = has_data || (row.len() > 1 && has_amount(row));
    }
    tables.push(&rows[start..]);
    tables
}

/// Whether the first rows are words alone, and have words above each number of the row that follows them.
fn begins_table(rows: &[Row]) -> bool {
    let mut first_rows = rows.iter().take(MAX_LEVELS + 1).take_while(|row| !row.is_empty());
    let data_row = first_rows.position(|row| row.iter().any(|cell| is_number(&cell.text)));
    let Some(data_row) = data_row.filter(|index| *index > 0) else { return false };
    let names = &rows[data_row - 1];
    let mut numbers = rows[data_row].iter().filter(|cell| is_number(&cell.text));
    // A row of data may have dashes or the like in place of its numbers.
    let is_name = |cell: &Cell| cell.text.contains(char::is_alphabetic) && !cell.text.eq_ignore_ascii_case("n/a");
    names.len() > 1 && numbers.all(|number| cell_over(names, number.column).is_some_and(is_name))
}

impl Header {
    /// A single column has no header, and neither has a list of names and amounts.
    pub fn find(rows: &[Row]) -> Option<Self> {
        let top: Vec<&Row> = rows.iter().filter(|row| !row.is_empty()).take(SEARCHED_ROWS).collect();
        let width = top.iter().map(|row| row.len()).max().filter(|width| *width > 1)?;
        let first_column = top.iter().filter_map(|row| row.first()).map(|cell| cell.column).min()?;
        let last_column = top.iter().filter_map(|row| row.last()).map(|cell| cell.last_column).max()?;
        let columns = first_column..=last_column.min(LAST_COLUMN);
        let last_row = lowest_header_row(rows, width)?;
        if width == 2 && has_amount(&rows[last_row]) {
            return None;
        }
        let mut levels = vec![rows[last_row].clone()];
        for row in rows[..last_row].iter().rev().take(MAX_LEVELS - 1) {
            let Some(groups) = as_groups(row, levels.last()?, &columns) else { break };
            levels.push(groups);
        }
        let mut names = BTreeMap::new();
        for column in columns {
            let cells = levels.iter().rev().filter_map(|level| cell_over(level, column));
            let mut parts: Vec<&str> = cells.map(|cell| cell.text.as_str()).collect();
            parts.dedup();
            if !parts.is_empty() {
                names.insert(column, parts.join(" "));
            }
        }
        Some(Self { last_row, names })
    }

    /// A merged cell has the names of all its columns. One that runs across the table is a remark, and has none.
    pub fn name_of(&self, cell: &Cell) -> String {
        let covered = self.names.range(cell.column..=cell.last_column);
        let mut names: Vec<&str> = covered.map(|(_, name)| name.as_str()).collect();
        if names.len() > 1 && names.len() == self.names.len() {
            return String::new();
        }
        names.dedup();
        names.join(" / ")
    }
}

fn lowest_header_row(rows: &[Row], width: usize) -> Option<usize> {
    // Titles may stand above the header, so it is the first row that is about as full as the fullest.
    let required = if width > 4 { width - 1 } else { width };
    let mut index = rows.iter().position(|row| row.len() >= required)?;
    // That row is data if the header has gaps: an empty corner, names that stand a level higher, or an unnamed column.
    if has_amount(&rows[index])
        && let Some(above) = rows[..index].iter().rposition(|row| row.len() > 1 && !has_amount(row))
        && rows[above].len() * 2 >= width
        && !rows[above].iter().any(is_remark)
    {
        index = above;
    }
    // That row is an upper level if few of its names are groups.
    while rows.get(index + 1).is_some_and(|below| is_lower_level(below, &rows[index])) {
        index += 1;
    }
    Some(index)
}

/// Whether `row` divides a merged name of `above`, and leaves the columns of the other names to them.
fn is_lower_level(row: &Row, above: &Row) -> bool {
    let is_in_group = |cell: &Cell| {
        cell_over(above, cell.column)
            .is_some_and(|name| name.column < cell.column || name.last_column > cell.last_column)
    };
    let has_continuation = row.iter().any(|cell| cell.is_continuation);
    let mut own_cells = row.iter().filter(|cell| !cell.is_continuation).peekable();
    own_cells.peek().is_some() && own_cells.all(is_in_group) && (has_continuation || !has_amount(row))
}

/// Returns `row` as the names of groups of the columns in `below`, unless it is a title or a remark.
fn as_groups(row: &Row, below: &Row, columns: &RangeInclusive<usize>) -> Option<Row> {
    let is_title = row.len() == 1 && row[0].column == *columns.start();
    let is_merged_into_header = below.iter().any(|cell| cell.is_continuation);
    if row.is_empty() || is_title || (row.iter().any(is_remark) && !is_merged_into_header) {
        return None;
    }
    if is_merged_into_header || row.iter().any(|cell| cell.last_column > cell.column) {
        return Some(row.clone());
    }
    // CSV has no merges. Names that repeat show that each name above them holds up to the next.
    let distinct_names: HashSet<&str> = below.iter().map(|cell| cell.text.as_str()).collect();
    if distinct_names.len() == below.len() {
        return None;
    }
    let mut groups = row.clone();
    let mut end = *columns.end();
    for group in groups.iter_mut().rev() {
        group.last_column = end.max(group.column);
        end = group.column.saturating_sub(1);
    }
    Some(groups)
}

fn cell_over(row: &Row, column: usize) -> Option<&Cell> {
    let up_to_column = &row[..row.partition_point(|cell| cell.column <= column)];
    up_to_column.last().filter(|cell| cell.last_column >= column)
}

/// Such as `单位：元` or `Date: 1 May`.
fn is_remark(cell: &Cell) -> bool {
    cell.text.contains([':', '：'])
}

/// Whether the row has a number that is not a year, since years often name columns.
fn has_amount(row: &Row) -> bool {
    let is_year = |text: &str| text.parse::<u16>().is_ok_and(|year| (1900..2100).contains(&year));
    row.iter().any(|cell| is_number(&cell.text) && !is_year(&cell.text))
}

fn is_number(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '$', '¥', '￥', '€', '£']).trim_end_matches(['%', '元']);
    digits.starts_with(|c: char| c.is_ascii_digit()) && digits.chars().all(|c| c.is_ascii_digit() || ".,".contains(c))
}
