//! `skill`: the model calls up a skill's instructions.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::registry::Arguments;
use super::{Action, Run, Running, Workshop};

#[derive(Deserialize)]
struct Invocation {
    #[serde(alias = "skill")]
    name: String,
    #[serde(default, alias = "args")]
    arguments: String,
}

pub fn prepare(arguments: Arguments, workshop: &Workshop) -> Result<Box<dyn Action>> {
    let (Invocation { name, arguments }, library) = (arguments.parse()?, workshop.extensions.library());
    let Some(skill) = library.skills.named(&name) else {
        let similar: String =
            library.skills.like(&name).iter().map(|it| format!("\n- {}: {}", it.name, it.description)).collect();
        bail!("there is no skill `{name}`{}{similar}", if similar.is_empty() { "" } else { "; these may fit:" });
    };
    ensure!(skill.is_for_the_model, "only the user can start {}, with /{0}", skill.name);
    Ok(Box::new(Invocation { name: skill.name.clone(), arguments }))
}

impl Action for Invocation {
    fn name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn run(self: Box<Self>, run: Run) -> Running {
        run.crew.clone().apply_skill(self.name, self.arguments, run)
    }
}
