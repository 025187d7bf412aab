//! Shell completions and the man page, made from the arguments' own definitions.

use anyhow::Result;
use clap::CommandFactory;

use super::arguments::Arguments;
use super::print;

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), env!("CARGO_PKG_NAME"), &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}

pub fn man_page() -> Result<()> {
    let mut page = Vec::new();
    clap_mangen::Man::new(Arguments::command()).render(&mut page)?;
    print(String::from_utf8_lossy(&page).trim_end())
}
