//! offlink as its users meet it, with real compilers, linkers and servers.

#[allow(dead_code, reason = "only a case's sources are needed here")]
#[path = "../cases/case.rs"]
mod case;
#[path = "../cases/configs.rs"]
mod configs;
#[path = "../support/mod.rs"]
mod support;

mod audit;
mod build_systems;
mod callees;
mod callers;
mod commands;
mod cpu_libraries;
mod debug_info;
mod device_libraries;
mod device_reads;
mod errors;
mod faults;
mod formats;
mod fuzz;
mod generated;
mod injected;
mod inputs;
mod ir_text;
mod keys;
mod members;
mod modules;
mod needed_libraries;
mod obstacles;
mod original;
mod own_trouble;
mod passing_faults;
mod properties;
mod registration;
mod remote;
mod requests;
mod resolution;
mod slurm;
mod steady_keys;
mod store;
mod toolchains;
