//! What all the sessions of one worker share.

use std::sync::{Arc, Mutex};

use super::prompt::job_results::GivenJobResults;
use super::request::RateLimiter;
use crate::config::Settings;
use crate::cost::UsageStore;
use crate::extension::Extensions;
use crate::i18n::Message;
use crate::knowledge::KnowledgeBase;

/// The parts that outlive a session. Cloning it shares them.
#[derive(Clone)]
pub struct SharedServices {
    pub settings: Arc<Settings>,
    pub extensions: Arc<Extensions>,
    pub knowledge: KnowledgeBase,
    pub(super) job_results: Arc<GivenJobResults>,
    pub(super) rate_limiter: Arc<Mutex<RateLimiter>>,
    pub(super) usage_store: Arc<Mutex<UsageStore>>,
}

impl SharedServices {
    pub fn new(settings: Arc<Settings>, warnings: &mut Vec<Message>) -> Self {
        Self {
            extensions: Arc::new(Extensions::load(&settings, warnings)),
            knowledge: KnowledgeBase::new(settings.clone()),
            job_results: Arc::new(GivenJobResults::starting_now()),
            rate_limiter: Arc::new(Mutex::new(RateLimiter::new(settings.limits.requests_per_minute))),
            usage_store: Arc::new(Mutex::new(UsageStore::new(&settings.paths))),
            settings,
        }
    }
}
