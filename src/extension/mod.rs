//! What users add to the program. This reads it; the layers below act on it.

pub mod agents;

use self::agents::Definitions;
use crate::config::Settings;

pub struct Extensions {
    pub agents: Definitions,
}

impl Extensions {
    pub fn load(settings: &Settings, warnings: &mut Vec<String>) -> Self {
        Self { agents: Definitions::load(settings, warnings) }
    }
}
