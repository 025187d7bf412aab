//! The web: a search through Tavily or Serper, and the reading of a page.

mod address;
pub mod fetch;
pub mod search;
