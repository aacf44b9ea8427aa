//! LLVM IR as text: taking modules apart, and putting units together from the parts.
//!
//! Each module's text is parsed once into a [`Summary`], for the planner, and a [`Listing`].
//! [`render`] writes a unit out from the listings, in a form that unrelated edits, new inodes and
//! shifted lines leave alone. All of it is pure.

pub mod accesses;
mod assembly;
pub mod by_name;
mod debug_info;
mod dispatch;
mod fingerprint;
mod flags;
mod frame;
mod function;
mod keywords;
mod lexer;
mod linkage;
mod listing;
mod literals;
mod metadata;
mod names;
mod optimised;
mod parse;
pub mod priorities;
mod render;
pub mod scaffold;
mod stand_ins;
mod summary;
mod unit;
mod variable;
mod writer;

pub use flags::Flags;
pub use frame::LARGE_FRAME;
pub use keywords::Linkage;
pub use listing::Listing;
pub use optimised::{Calls, mentioned};
pub use parse::{kernels, parse};
pub use render::{Rendered, Sources, render};
pub use stand_ins::{RESERVED_PREFIX, StandIns, plain};
pub use summary::{CONSTANT_MEMORY, Global, OPENMP_LOCAL, Shape, Summary, Use, WORKGROUP_MEMORY};
pub use unit::{Entry, Member, Naming, Part, Precautions, Role, Unit};
