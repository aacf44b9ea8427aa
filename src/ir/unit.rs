//! What a unit holds, as the planner tells the renderer.

use crate::format::symbols::Visibility;
use bstr::BString;
use serde::Serialize;

/// A module, and an index into one of its tables.
pub type Entry = (usize, usize);

/// What a unit needs between being optimised and having its code generated.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// Nothing: both are done in one step.
    #[default]
    Alone,
    /// It has several constructors, whose order must be kept while it is optimised.
    Constructors,
    /// It has functions that other units call.
    Callees,
    /// It calls those, and has any constructors.
    Callers,
}

/// Why a unit is compiled without some parts of LLVM.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Precautions {
    /// If a variable's address goes nowhere, LLVM takes a function that does not name it to leave it
    /// alone. That is wrong for one that waits for another thread.
    pub has_locks: bool,
    /// AMD's code generator may move locals to work-group memory, which a launch may have reserved.
    pub keeps_locals_private: bool,
}

impl Precautions {
    pub fn llvm_options(self) -> impl Iterator<Item = BString> {
        let options = [
            self.has_locks.then_some("-enable-global-analyses=false"),
            self.keeps_locals_private.then_some("-disable-promote-alloca-to-lds"),
        ];
        options.into_iter().flatten().map(BString::from)
    }
}

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Unit {
    pub part: Part,
    pub precautions: Precautions,
    /// Its roots first, and then what they refer to, in order of first use.
    pub members: Vec<Member>,
    /// For people: its kernels, or else the functions that others call.
    pub kernels: Vec<BString>,
    /// A guess at its compile time, in instructions.
    pub cost: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Member {
    /// Left out of keys, which name the module by its content.
    #[serde(skip)]
    pub module: usize,
    pub global: usize,
    pub role: Role,
    /// The global name of a local symbol that must be seen from outside its unit.
    pub promoted: Option<BString>,
    /// For an AMD function that is cut from kernels that call it by name: their launch attributes.
    pub launches: Vec<BString>,
    /// For an AMD function: whether the optimiser may make it ask for that.
    pub may_need_thread_number: bool,
    /// Whether it is there only for the optimiser to see.
    pub is_unused: bool,
}

impl Member {
    /// One that keeps its name, and is not called by name across units.
    pub fn plain((module, global): Entry, role: Role) -> Member {
        Member {
            module,
            global,
            role,
            promoted: None,
            launches: Vec::new(),
            may_need_thread_number: false,
            is_unused: false,
        }
    }

    pub fn entry(&self) -> Entry {
        (self.module, self.global)
    }

    /// Whether AMD kernels call it from another unit than its own.
    pub fn is_called_by_name(&self) -> bool {
        !self.launches.is_empty()
    }

    /// Whether the unit has its code or value.
    pub fn has_body(&self) -> bool {
        !matches!(self.role, Role::Imported { is_known: false, .. })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Naming {
    StandIn,
    /// The optimiser knows the OpenMP runtime's symbols by name.
    Real,
    /// The same, for a function to which the optimiser may add the first call.
    Awaited,
}

/// What a unit does with a definition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Role {
    /// It has a copy, or the only definition, which nothing else can see.
    Private {
        /// Whether the whole program ignores its address; `None` if only its own module knows it.
        unnamed_addr: Option<bool>,
        naming: Naming,
    },
    /// It has the one real definition, as a global symbol.
    Exposed { visibility: Visibility, unnamed_addr: bool, may_be_weak: bool },
    /// It is work-group memory of an AMD GPU that callees use, and has one offset in all their units.
    LaidOut,
    /// Something else defines it. If its value or body `is_known`, the optimiser may use that.
    Imported { visibility: Visibility, is_known: bool },
}
