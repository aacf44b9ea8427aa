//! offlink: a caching, incremental linker for GPU offload programs.
//!
//! The product is the `offlink` command; this library exists for it and its tests, and promises no
//! stable interface. Start at [`link`], or at `docs/architecture.md`.

pub mod args;
pub mod cache;
pub mod cli;
pub mod device;
pub mod elf_linker;
pub mod exec;
#[allow(unsafe_code)]
pub mod ffi;
pub mod format;
pub mod handover;
pub mod hip;
pub mod host;
pub mod input;
pub mod invocation;
pub mod ir;
pub mod kernels;
pub mod kinds;
pub mod link;
pub mod llvm;
pub mod obstacle;
pub mod output;
pub mod plan;
pub mod report;
pub mod resolve;
pub mod sched;
pub mod session;
pub mod settings;
pub mod stage;
pub mod toolchain;
pub mod ui;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks without caring for poison: a panic in another thread ends the process anyway.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
