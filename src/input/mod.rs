//! Finds the files of a link, and the device code in them.

pub mod extract;
pub mod files;
pub mod group;
mod requests;
pub mod scan;
