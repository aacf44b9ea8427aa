//! What the planner needs to know of a module.

use super::Obstacle;
use bstr::BString;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Summary {
    /// Definitions and declarations, in the module's order.
    pub globals: Vec<Global>,
    /// A module of nothing but this one's target and flags.
    pub flags: BString,
    pub obstacle: Option<Obstacle>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    #[default]
    Function,
    Kernel,
    Alias,
    Variable,
    /// `llvm.global_ctors` or `llvm.global_dtors`.
    Structors,
    /// `llvm.used` or `llvm.compiler.used`.
    UsedList,
    /// The CPU device's copy of an offload entry, which no runtime reads.
    OffloadEntry,
}

/// How one global refers to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Use {
    Call,
    /// An argument of an OpenMP runtime function, which calls it back within the same kernel.
    Callback,
    Load,
    /// Anything else: the address may go anywhere.
    Address,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Global {
    /// Empty for an unnamed one.
    pub name: BString,
    pub shape: Shape,
    pub is_defined: bool,
    pub is_local: bool,
    /// `weak` or `linkonce` without the promise that all definitions are alike.
    pub is_interposable: bool,
    /// `constant`, and not `externally_initialized`.
    pub is_constant: bool,
    pub has_unnamed_addr: bool,
    /// A source location for the OpenMP runtime, which the program itself never sees.
    pub is_location: bool,
    /// A constant that offlink has named after its value. The first of that name serves all modules.
    pub is_literal: bool,
    /// Thread-local, in a section of its own, or set by the host: its identity always matters.
    pub is_placed: bool,
    pub address_space: u32,
    pub calls_indirectly: bool,
    /// A function's instructions; the bytes of a variable's text.
    pub size: u32,
    /// Indices into the same module's globals.
    pub uses: Vec<(u32, Use)>,
}
