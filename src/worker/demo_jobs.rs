//! Fires the jobs that the demo model has scheduled. They are in its scratch data, which no other scheduler looks at.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::scheduler::{Scheduler, SchedulerHost};
use crate::agent::{Audience, SharedServices};
use crate::config::{Settings, demo};
use crate::platform;
use crate::protocol::{EventSender, ScreenLink};

const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// Runs beside the scheduler of the user's own jobs until `stop`. It does nothing unless the screen began on the demo.
pub async fn serve(settings: &Settings, screen: Option<&ScreenLink>, events: &EventSender, stop: &CancellationToken) {
    if screen.is_none() || !settings.model.is_demo() || !settings.cron.enabled {
        return;
    }
    let data_home = settings.paths.demo_data_home();
    if stop.run_until_cancelled(platform::wait_until_exists(&data_home, POLL_INTERVAL)).await.is_none() {
        return;
    }
    // The tool call that needed these settings has reported their error.
    let Ok(scratch) = demo::scratch_settings(settings) else { return };
    let scratch = Arc::new(scratch);
    let services = Ok(SharedServices::new(scratch.clone(), &mut Vec::new()));
    let scheduler = Scheduler {
        // No screen watches the scratch inbox, so a result is sent as an event, as it is to a program.
        host: SchedulerHost { settings: scratch, services, audience: Audience::Program },
        events: events.clone(),
        wake: Arc::default(),
        delivered: Notify::new(),
        screen: screen.cloned(),
    };
    scheduler.serve(stop, false).await;
}
