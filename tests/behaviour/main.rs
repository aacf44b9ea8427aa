//! offlink as its users meet it, with real compilers, linkers and servers.

#[path = "../support/mod.rs"]
mod support;

mod audit;
mod build_systems;
mod callees;
mod commands;
mod errors;
mod faults;
mod formats;
mod fuzz;
mod generated;
mod injected;
mod inputs;
mod ir_text;
mod keys;
mod modules;
mod obstacles;
mod original;
mod properties;
mod registration;
mod remote;
mod slurm;
mod store;
mod toolchains;
