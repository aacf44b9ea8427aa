//! The host's side of a link: registering the images, and running the host linker.

pub mod link;
mod strip;
pub mod wrap;
