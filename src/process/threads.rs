//! Helpers for work on other threads of this process.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};

use crate::i18n::msg;

/// Runs `work` off the worker's thread. A panic in it is an error like any other.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    // Boxed, all the work with one type of result shares one copy of the runtime's code for a task.
    let work: Box<dyn FnOnce() -> Result<T> + Send> = Box::new(work);
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| anyhow!(msg!("text-tool-crashed", error = error.to_string())))?
}

/// Locks a mutex even if it is poisoned. None of ours guards an invariant that a panic could break.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
