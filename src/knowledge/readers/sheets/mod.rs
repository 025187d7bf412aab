//! Reads workbooks and CSV files as one line of text for each row, which can be understood without the others.

mod delimited;
mod header;
mod number_format;
mod table;
mod workbook;

pub use delimited::{is_delimited, read_delimited};
pub use workbook::read_workbook;
