//! The system's time zone, read from its one file. jiff would first list every zone, which is a third of a headless start.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs};

use jiff::tz::TimeZone;

const ZONE_FILE: &str = "/etc/localtime";
/// A laptop changes its zone while a session is open.
const MAX_AGE: Duration = Duration::from_secs(300);

static LATEST: Mutex<Option<(Instant, TimeZone)>> = Mutex::new(None);

pub fn local_time_zone() -> TimeZone {
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    latest.take_if(|(read_at, _)| read_at.elapsed() > MAX_AGE);
    let (_, zone) = latest.get_or_insert_with(|| (Instant::now(), read_zone_file().unwrap_or_else(TimeZone::system)));
    zone.clone()
}

/// `None` if `TZ` names the zone instead, or if the file is not the usual link, from which its name is known.
fn read_zone_file() -> Option<TimeZone> {
    if env::var_os("TZ").is_some() {
        return None;
    }
    let target = fs::read_link(ZONE_FILE).ok()?;
    let (_, name) = target.to_str()?.rsplit_once("zoneinfo/")?;
    TimeZone::tzif(name, &fs::read(ZONE_FILE).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_zone_that_the_library_finds() {
        let describe = |zone: TimeZone| {
            let time = jiff::Timestamp::from_second(1_800_000_000).unwrap();
            (zone.iana_name().map(str::to_owned), zone.to_offset(time))
        };
        assert_eq!(describe(local_time_zone()), describe(TimeZone::system()));
    }
}
