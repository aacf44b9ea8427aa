//! What the planner needs to know of a module.

use super::flags::Flag;
use super::keywords::{Address, Keywords, Linkage};
use crate::format::symbols::Symbol;
use crate::obstacle::Obstacle;
use bstr::BString;
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

/// On both kinds of GPU, the address space that lives for one launch of one work-group.
pub const WORKGROUP_MEMORY: u32 = 3;
/// The one that only the host can write to.
pub const CONSTANT_MEMORY: u32 = 4;
/// The OpenMP runtime's function that makes room for a local which other threads might see.
pub const OPENMP_LOCAL: &str = "__kmpc_alloc_shared";

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Summary {
    /// Definitions and declarations, in the module's order.
    pub globals: Vec<Global>,
    pub flags: Vec<Flag>,
    /// The base name of its source file, which is the same in every checkout.
    pub source: BString,
    /// LTO links the modules that were written with `-flto` after the others.
    pub is_linked_last: bool,
    pub obstacle: Option<Obstacle>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    #[default]
    Function,
    Kernel,
    Alias,
    Variable,
    /// A source location for the OpenMP runtime, with a path and a line in it.
    Location,
    /// One entry of `llvm.global_ctors` or `llvm.global_dtors`, under that list's name. It counts
    /// only if its module has the prevailing definition of `key`.
    Structor {
        key: Option<u32>,
    },
    /// A list such as `llvm.used`, which keeps its members alive and is not itself in the image.
    UsedList,
    /// What no unit needs, such as the CPU device's copy of an offload entry.
    Unused,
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

/// Half of a BLAKE3 hash.
pub type Fingerprint = [u8; 16];

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Global {
    /// Empty for an unnamed one.
    pub name: BString,
    pub shape: Shape,
    pub keywords: Keywords,
    pub is_defined: bool,
    /// `constant`, and not `externally_initialized`.
    pub is_constant: bool,
    /// An OpenMP source location, known or unknown, which the program itself never sees.
    pub is_ident: bool,
    /// A constant that offlink has named after its value. The first of that name serves all modules.
    pub is_literal: bool,
    /// Thread-local or set by the host: its identity always matters.
    pub is_placed: bool,
    /// In a section that the program named, whose contents and order it may rely on.
    pub has_own_section: bool,
    pub address_space: u32,
    /// A variable's, in bytes; zero if it states none.
    pub alignment: u32,
    pub calls_indirectly: bool,
    /// To a function that it calls by name.
    pub passes_pointers: bool,
    /// Fences count, and so do loads that are atomic or volatile.
    pub writes_memory: bool,
    /// It has a fence or an atomic access that acquires or releases.
    pub orders_memory: bool,
    /// Volatile accesses count.
    pub has_atomics: bool,
    pub is_never_inlined: bool,
    pub is_optimised_for_size: bool,
    /// As is all that was compiled at `-O0`.
    pub is_never_optimised: bool,
    /// The functions that it calls for an integer, with a constant among the arguments.
    pub gives_constants_to: Vec<u32>,
    /// It has a loop that LLVM must unroll, however large, once it knows the count.
    pub demands_unrolling: bool,
    /// It is the environment of an OpenMP kernel that has no sequential part.
    pub says_all_threads_run: bool,
    /// It has locals in memory.
    pub has_frame: bool,
    /// How many numbers and pointers those hold, each as far as [`super::LARGE_FRAME`].
    pub local_values: u32,
    /// It takes an amount of stack that is not a constant.
    pub has_variable_frame: bool,
    /// It is never inlined, and has neither arguments nor a result.
    pub stands_alone: bool,
    /// For an AMD kernel, the attributes that bear on the functions that it calls.
    pub launch_attributes: BString,
    pub has_assembly: bool,
    /// Its inline assembly may define data, of which a copy of the function would have its own.
    pub holds_state: bool,
    /// The words of its inline assembly that could be symbols.
    pub assembly_words: Vec<BString>,
    /// A function's instructions; the bytes of a variable's text.
    pub size: u32,
    /// Indices into the same module's globals.
    pub uses: Vec<(u32, Use)>,
    /// A hash of its own code or value, without metadata and without the names that it refers to.
    pub content: Fingerprint,
    /// For an inline function or the like: equal only for definitions that behave alike.
    pub behaviour: Option<Fingerprint>,
}

impl Global {
    pub fn is_local(&self) -> bool {
        matches!(self.keywords.linkage, Linkage::Private | Linkage::Internal) && !self.is_literal
    }

    /// Whether the linker may put another, different definition in its place.
    pub fn is_interposable(&self) -> bool {
        matches!(self.keywords.linkage, Linkage::Weak | Linkage::LinkOnce | Linkage::Common)
    }

    pub fn has_unnamed_addr(&self) -> bool {
        self.keywords.address == Address::Unnamed
    }

    pub fn is_code(&self) -> bool {
        matches!(self.shape, Shape::Function | Shape::Kernel | Shape::Alias)
    }
}

impl Summary {
    pub fn refused(obstacle: Obstacle) -> Summary {
        Summary { obstacle: Some(obstacle), ..Summary::default() }
    }

    /// Whether the text, as it was read, defines just what the bitcode's symbol table lists.
    pub fn agrees_with(&self, symbols: &[Symbol]) -> bool {
        let is_symbol = |global: &&Global| {
            use Linkage::*;
            let linkage = global.keywords.linkage;
            global.is_defined
                && !matches!(linkage, Private | Internal | AvailableExternally | Appending)
        };
        let is_strong = |global: &Global| global.keywords.linkage == Linkage::External;
        let read: HashSet<_> = self
            .globals
            .iter()
            .filter(is_symbol)
            .map(|global| (&global.name, is_strong(global)))
            .collect();
        let listed = symbols.iter().filter(|symbol| symbol.defined);
        read == listed.map(|symbol| (&symbol.name, symbol.is_strong_definition())).collect()
    }
}
