//! Tests of the real binary, headless and in a pseudo-terminal, against a strict mock on loopback.
//! They are one executable, which keeps linking short.

mod approvals;
mod brakes;
mod cancel;
mod catalogue;
mod composer;
mod context;
mod crashes;
mod cron;
mod demo;
mod file_tools;
mod goals;
mod headless;
mod hooks;
mod isolation;
mod layered_settings;
mod layers;
mod ledger;
mod models;
mod permissions;
mod protocols;
mod provider;
mod rewind;
mod sandbox;
mod screen;
mod secrets;
mod sessions;
mod settings;
mod shell_tools;
mod subagents;
mod support;
mod team_screen;
mod terminal;
mod tree;
mod xray;
