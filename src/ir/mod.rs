//! Cuts a device program into units that are optimised, compiled and cached apart.
//!
//! Each module's text is parsed once into a [`Summary`] and a [`Listing`]. [`plan`] decides from
//! the summaries what each unit holds, and [`render`] writes a unit out from the listings, in a form
//! that unrelated edits, new inodes and shifted lines leave alone. All of it is pure.

mod dispatch;
mod lexer;
mod listing;
mod parse;
mod render;
pub(crate) mod stand_ins;
mod statics;
mod summary;
mod unit;

pub use listing::Listing;
pub use parse::{kernels, parse};
pub use render::render;
pub use stand_ins::StandIns;
pub use summary::{Global, Shape, Summary, Use};
pub use unit::{Member, Unit};

/// Why a program is linked whole. The texts are counted, so they name no particular symbol.
pub type Obstacle = String;
