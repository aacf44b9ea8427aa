//! All of offlink's unsafe code: a small safe layer over libLLVM, and make's file descriptors.

mod api;
mod global;
mod llvm;
mod module;

pub use global::{Constant, Global};
pub use llvm::{Context, Llvm, Machine};
pub use module::Module;

/// Joins make's jobserver. Call it first thing in `main`.
pub fn inherited_jobserver() -> Option<jobserver::Client> {
    // SAFETY: nothing has opened a file yet, so the descriptors that MAKEFLAGS names are either
    // make's own or closed, and the call checks that they are pipes.
    unsafe { jobserver::Client::from_env_ext(true) }.client.ok()
}
