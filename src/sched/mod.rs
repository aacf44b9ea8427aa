//! Runs the heavy, independent jobs of a link, here or on a cluster.

pub mod backend;
mod programs;
pub mod slurm;
pub mod work;
