//! What the demo is set up with: the models that race in it, and the scratch data that stands in for the user's.
//!
//! The racers are scripts, and differ in price as real models do.

use anyhow::Result;

use super::knowledge::EmbeddingSource;
use super::{
    CliOverrides, Environment, Model, ModelRegistry, NotificationMethod, Paths, Settings, SettingsSources, files,
};
use crate::platform::RealPath;

/// It runs the script that each racer writes, with no prices in the cart.
pub const RACE_CHECK: &str = "cd race-demo && sh mean.sh";

/// Each name, with its price in dollars for a million input tokens.
const RACERS: [(&str, f64); 3] = [("small", 0.3), ("medium", 1.0), ("large", 5.0)];

/// The cheapest is first.
pub fn racers() -> [Model; 3] {
    RACERS.map(|(name, input_price)| ModelRegistry::scripted_model(name, input_price))
}

/// The demo's model with this id, whether it races or not.
pub fn find(id: &str) -> Option<Model> {
    racers().into_iter().chain([ModelRegistry::demo_model()]).find(|model| model.id() == id)
}

/// The default settings, for the scratch folder and a data home of its own. Nothing under them leads to the user's
/// memories, documents or jobs, to a service, or to a download.
pub fn scratch_settings(own: &Settings) -> Result<Settings> {
    let folder = own.paths.demo_scratch_dir();
    files::create_private_folder(&folder)?;
    let paths = Paths {
        data_home: own.paths.demo_data_home(),
        user_home: None,
        moved_peer_paths: Vec::new(),
        ..own.paths.for_folder(&folder.real_path()?)
    };
    let sources = SettingsSources::read(paths, Environment::default());
    let mut settings = Settings::resolve(sources, CliOverrides { demo: true, ..Default::default() })?;
    settings.rag.embedding = EmbeddingSource::Off;
    settings.rag.vector_weight = 0.0;
    // The screen that shows a result notifies of it.
    settings.ui.notify = NotificationMethod::Off;
    settings.secrets = own.secrets.clone();
    Ok(settings)
}
