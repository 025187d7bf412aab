//! Reads CSV and the like, with whichever separator it has.

use anyhow::Result;

use super::table::Table;

const SEPARATORS: &[u8] = b"|\t;,";

pub fn read_delimited(text: &str) -> Result<String> {
    // Excel may name the separator in a first line such as `sep=;`.
    let (separator, text) = match text.strip_prefix("sep=").and_then(|rest| rest.split_once('\n')) {
        Some((separator, rest)) if separator.len() == 1 => (separator.as_bytes()[0], rest),
        _ => (guess_separator(text), text),
    };
    let mut table = Table::default();
    for (row, record) in records(text, separator).enumerate() {
        for (column, cell) in record?.iter().enumerate() {
            table.add_cell(row, column, cell)?;
        }
    }
    table.into_text()
}

/// Whether at least two rows have the same number of cells, and more than one.
pub fn is_delimited(text: &str) -> bool {
    consistency(text, guess_separator(text)).is_some_and(|(rows, _)| rows > 1)
}

/// Chooses the separator that gives the most rows the same number of cells. A comma wins a tie.
fn guess_separator(text: &str) -> u8 {
    SEPARATORS.iter().copied().max_by_key(|separator| consistency(text, *separator)).unwrap_or(b',')
}

/// How many of the first rows have the commonest number of cells, and that number.
fn consistency(text: &str, separator: u8) -> Option<(usize, usize)> {
    let first_records = records(text, separator).take(30).flatten();
    let widths: Vec<_> = first_records.map(|record| record.len()).filter(|width| *width > 1).collect();
    let rows_of_width = |width: usize| widths.iter().filter(|other| **other == width).count();
    widths.iter().map(|width| (rows_of_width(*width), *width)).max()
}

fn records(text: &str, separator: u8) -> csv::StringRecordsIntoIter<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes()).into_records()
}
