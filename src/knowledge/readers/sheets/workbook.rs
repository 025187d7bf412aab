//! Reads the sheets of an xlsx, xls or ods file.

use std::io::Cursor;

use anyhow::{Result, bail, ensure};
use calamine::{Data, DataRef, Reader, Sheets, Xls, XlsError, Xlsx, XlsxError};

use super::number_format::format_number;
use super::table::Table;
use crate::i18n::{Context, msg};
use crate::knowledge::readers::package::{self, Package};
use crate::knowledge::readers::{DocumentSection, TextBudget};

type Source<'a> = Cursor<&'a [u8]>;

/// Returns one section for each sheet.
pub fn read_workbook(bytes: &[u8]) -> Result<Vec<DocumentSection>> {
    let mut workbook = open(bytes)?;
    let mut budget = TextBudget::default();
    let mut sections = Vec::new();
    for name in workbook.sheet_names() {
        let text = read_sheet(&mut workbook, &name).and_then(Table::into_text);
        let text = text.with_context(|| msg!("knowledge-sheet-unreadable", name = name.as_str()))?;
        budget.spend(&text)?;
        sections.push(DocumentSection::new(format!("sheet {name}"), text, "row", false));
    }
    Ok(sections)
}

fn open(bytes: &[u8]) -> Result<Sheets<Source<'_>>> {
    let not_a_workbook = || msg!("knowledge-not-workbook");
    if bytes.starts_with(package::COMPOUND_FILE_SIGNATURE) {
        ensure!(!package::is_encrypted_office_file(bytes), msg!("knowledge-needs-password"));
        return match Xls::new(Cursor::new(bytes)) {
            Err(XlsError::Password) => bail!(msg!("knowledge-needs-password")),
            opened => opened.map(Sheets::Xls).with_context(not_a_workbook),
        };
    }
    // This refuses an archive that is damaged or unpacks to too much.
    Package::open(bytes, not_a_workbook())?;
    calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).ok().with_context(not_a_workbook)
}

fn read_sheet(workbook: &mut Sheets<Source<'_>>, name: &str) -> Result<Table> {
    if let Sheets::Xlsx(xlsx) = workbook {
        return read_xlsx_sheet(xlsx, name);
    }
    let mut table = Table::default();
    let range = workbook.worksheet_range(name)?;
    let (first_row, first_column) = range.start().unwrap_or_default();
    for (row, column, value) in range.used_cells() {
        table.add_cell(first_row as usize + row, first_column as usize + column, &format_value(value, ""))?;
    }
    if let Sheets::Xls(xls) = workbook {
        table.set_merged_ranges(xls.merge_cells_by_sheet_name(name)?);
    }
    Ok(table)
}

fn read_xlsx_sheet(workbook: &mut Xlsx<Source<'_>>, name: &str) -> Result<Table> {
    let mut table = Table::default();
    let mut may_lack_values = false;
    {
        let mut cells = match workbook.worksheet_cells_reader(name) {
            // A chart may have a sheet to itself.
            Err(XlsxError::NotAWorksheet(_)) => return Ok(table),
            cells => cells?,
        };
        while let Some((cell, style_id)) = cells.next_cell_with_style_id()? {
            let number_format = cells.styles().get(style_id).and_then(|style| style.number_format.as_ref());
            let code = number_format.map_or("", |format| format.format_code.as_str());
            let (row, column) = cell.get_position();
            may_lack_values |= matches!(cell.get_value(), DataRef::Empty | DataRef::Float(0.0));
            table.add_cell(row as usize, column as usize, &format_value(&cell.get_value().clone().into(), code))?;
        }
    }
    if may_lack_values {
        add_uncalculated_formulas(workbook, name, &mut table)?;
    }
    table.set_merged_ranges(workbook.merge_cells_by_sheet_name(name)?);
    Ok(table)
}

/// Libraries do not calculate the formulas that they write. Some store no value, and some store 0 for every formula.
fn add_uncalculated_formulas(workbook: &mut Xlsx<Source<'_>>, name: &str, table: &mut Table) -> Result<()> {
    let mut cells = workbook.worksheet_cells_reader(name)?;
    let mut zeros = Vec::new();
    let mut is_calculated = false;
    while let Some(cell) = cells.next_cell_with_formula()? {
        let Some(formula) = cell.formula.filter(|formula| !formula.is_empty()) else { continue };
        let row = cell.pos.0 as usize;
        let column = cell.pos.1 as usize;
        match cell.value {
            DataRef::Empty => table.add_cell(row, column, &format!("={formula}"))?,
            DataRef::Float(0.0) => zeros.push((row, column, formula)),
            _ => is_calculated = true,
        }
    }
    if !is_calculated {
        for (row, column, formula) in zeros {
            table.add_cell(row, column, &format!("={formula} (stored: 0)"))?;
        }
    }
    Ok(())
}

/// A spreadsheet stores a date or a time as a number of days, which would mean nothing to a reader.
fn format_value(value: &Data, format_code: &str) -> String {
    match value {
        Data::Float(number) => format_number(*number, format_code),
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let sign = if time.as_f64() < 0.0 { "-" } else { "" };
            let seconds = (time.as_f64().abs() * 86_400.0).round() as i64;
            format!("{sign}{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
        Data::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            let text = format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}");
            text.trim_end_matches(" 00:00:00").to_owned()
        }
        other => other.to_string(),
    }
}
