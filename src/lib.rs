//! A full-screen terminal AI agent. The product is the binary; `docs/architecture.md` is the map.

mod agent;
mod bisect;
mod checkpoint;
mod cli;
mod config;
mod context;
mod cost;
mod debug_log;
mod extension;
mod hooks;
mod i18n;
mod import;
mod knowledge;
mod platform;
mod policy;
mod private_copy;
mod process;
mod protocol;
mod provider;
mod relocation;
mod schedule;
mod session;
mod sorting;
mod text;
mod tools;
mod ui;
mod worker;

pub use cli::run;
