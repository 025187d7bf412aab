//! Groups requests for the cost reports, for example by model or by day.

use std::collections::HashMap;

use crate::i18n::Message;
use crate::protocol::{CostSubtotal, RequestRecord};

/// Sums the requests that share a name. The subtotals are in the order in which their names first appear.
pub fn subtotals_by_name<'a>(requests: impl IntoIterator<Item = (Message, &'a RequestRecord)>) -> Vec<CostSubtotal> {
    let mut subtotals: Vec<CostSubtotal> = Vec::new();
    let mut index_by_name = HashMap::new();
    for (name, record) in requests {
        let index = *index_by_name.entry(name.clone()).or_insert(subtotals.len());
        if index == subtotals.len() {
            subtotals.push(CostSubtotal { name, ..Default::default() });
        }
        subtotals[index].requests += 1;
        subtotals[index].spent.add(&record.tally());
    }
    subtotals
}

/// The date in the user's time zone, as in "2026-12-25".
pub fn local_day(time_ms: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(time_ms).unwrap_or_default();
    crate::platform::local_time_zone().to_datetime(time).date().to_string()
}
