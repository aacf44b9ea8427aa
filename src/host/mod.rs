//! The host's side of a link: registering the images, and running the host linker.

pub mod cached;
pub mod link;
mod missing;
mod registration;
mod relocatable;
mod strip;
pub mod trial;
pub mod wrap;
