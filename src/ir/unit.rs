//! What a unit holds, as the planner tells the renderer.

use crate::resolve::Fate;
use bstr::BString;
use serde::Serialize;

#[derive(Debug, Default)]
pub struct Unit {
    /// Grouped by module.
    pub members: Vec<Member>,
    pub kernels: Vec<BString>,
    /// The symbols that it expects from another unit.
    pub imports: Vec<BString>,
    /// A guess at its compile time, in instructions.
    pub cost: u64,
}

#[derive(Debug, Serialize)]
pub struct Member {
    /// Left out of keys, which name the module by its content.
    #[serde(skip)]
    pub module: usize,
    pub global: usize,
    /// `None` if it keeps its own linkage.
    pub fate: Option<Fate>,
    /// The global name of a local symbol that must be seen from outside its unit.
    pub promoted: Option<BString>,
}
