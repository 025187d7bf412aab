//! Helpers for work on other threads of this process.

use std::any::Any;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use tokio::task::JoinHandle;

use crate::i18n::msg;

/// Runs `work` off the worker's thread. A panic in it is an error like any other.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let result = run_erased(Box::new(|| Ok(Box::new(work()?)))).await?;
    Ok(*result.downcast().expect("the work returned a `T`"))
}

type AnyResult = Result<Box<dyn Any + Send>>;

/// With the types erased, all callers share one copy of the runtime's code for a task.
async fn run_erased(work: Box<dyn FnOnce() -> AnyResult + Send>) -> AnyResult {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| anyhow!(msg!("text-tool-crashed", error = error.to_string())))?
}

/// `tokio::spawn` for a task without a result. It is boxed, so that all of them share the runtime's code.
pub fn spawn_task(task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(task.boxed())
}

/// Like [`spawn_task`], for work that blocks.
pub fn spawn_blocking_task(work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    tokio::task::spawn_blocking(Box::new(work) as Box<dyn FnOnce() + Send>)
}

/// Locks a mutex even if it is poisoned. None of ours guards an invariant that a panic could break.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
