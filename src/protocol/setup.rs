//! What the set-up dialog asks of the worker, and what it is told.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Currency;
use crate::i18n::Message;

/// The user's answers.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelSetup {
    /// A preset's name, or `custom`.
    pub provider: String,
    /// Only for a provider without an address of its own.
    pub base_url: Option<String>,
    /// Without one, the key that the settings or the environment already have for this provider is used.
    pub api_key: Option<String>,
    pub currency: Option<Currency>,
    #[serde(default)]
    pub model: String,
    /// As it is typed, such as `0.3 1.2 USD`. If it names no currency, it is in the provider's.
    pub price: Option<String>,
}

/// Leaves the key out.
impl fmt::Debug for ModelSetup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelSetup")
            .field("provider", &self.provider)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}

/// A provider that can be set up.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ProviderInfo {
    pub name: String,
    /// What else it can be found by. A Chinese screen shows the first.
    pub chinese_names: Vec<String>,
    /// Its address, or with `needs_address` the form of one.
    pub address: String,
    pub needs_address: bool,
    pub key_variable: Option<String>,
    /// Whether the settings or the environment already have a key for it.
    pub has_key: bool,
    /// What it bills in, the default first.
    pub currencies: Vec<Currency>,
    pub plan: bool,
    pub local: bool,
    /// Whether it reports the charge for each request, so that no price has to be known.
    pub reports_cost: bool,
}

/// How a test request went.
#[derive(Clone, Debug, Serialize)]
pub struct SetupCheck {
    /// The provider that took the key, which may be the other region of the one that was asked for.
    pub provider: String,
    /// Whether the model answered.
    pub passed: bool,
    pub findings: Vec<Message>,
}
