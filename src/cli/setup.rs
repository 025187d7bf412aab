//! What the subcommands that run with nobody to ask have in common.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{Exit, Failure, bad_usage, tell, trust};
use crate::config::{Overrides, Settings, Sources};
use crate::policy::Gate;
use crate::process::signals::Termination;
use crate::tools::Registry;
use crate::worker::Audience;

pub fn unattended(
    mut sources: Sources,
    trusted: bool,
    overrides: Overrides,
) -> Result<(Settings, Gate, Registry), Failure> {
    let mut warnings = Vec::new();
    trust::settle(&mut sources, trusted, Audience::Script, &mut warnings)?;
    let settings = Settings::resolve(sources, overrides).map_err(bad_usage)?;
    let gate = Gate::new(&settings, &mut warnings);
    let registry = Registry::new(&gate, settings.tools.as_deref()).map_err(bad_usage)?;
    warnings.iter().chain(&settings.warnings).for_each(|warning| tell(&format!("warning: {warning}")));
    Ok((settings, gate, registry))
}

/// A signal fires the token, and `work` is left to wind down.
pub fn until_signal(work: impl AsyncFnOnce(&CancellationToken) -> Result<()>) -> Result<Exit> {
    let stop = CancellationToken::new();
    let outcome = super::block_on(async {
        let (mut termination, mut work) = (Termination::listen()?, std::pin::pin!(work(&stop)));
        loop {
            tokio::select! {
                outcome = &mut work => return outcome,
                () = termination.requested() => stop.cancel(),
            }
        }
    })?;
    match outcome {
        Ok(()) if !stop.is_cancelled() => Ok(Exit::Done),
        Err(error) if !stop.is_cancelled() => Err(error),
        outcome => {
            outcome.unwrap_or_else(|error| tell(&format!("{error:#}")));
            Ok(Exit::Interrupted)
        }
    }
}
