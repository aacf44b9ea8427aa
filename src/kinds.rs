//! Every kind of entry that a link keeps in the cache.

use crate::cache::{Kind, Traced};

/// The stages, in the order in which they run.
pub const STAGES: [&str; 7] =
    ["extract", "summary", "lto", "assemble", "device_link", "wrap", "host_link"];

/// An image is made from units, and a program from images.
pub const COMPOSITE_STAGES: [&str; 2] = ["device_link", "host_link"];

pub const fn result(stage: &'static str) -> Kind {
    Kind { stage, name: "result", counted: true, remote: false }
}

/// What is slow to compute and does not depend on paths is worth sharing between machines.
pub const fn shared(stage: &'static str, name: &'static str) -> Kind {
    Kind { stage, name, counted: true, remote: true }
}

pub const fn helper(stage: &'static str, name: &'static str) -> Kind {
    Kind { stage, name, counted: false, remote: false }
}

/// An input file's content to a list of its device code.
pub static EXTRACT: Kind = result("extract");
/// A device module's hash to its bytes.
pub static SECTION: Kind = helper("extract", "section");
pub static SYMBOLS: Kind = helper("extract", "symbols");
pub static HOST_SYMBOLS: Kind = helper("extract", "host symbols");
pub static STRIPPED: Kind = helper("extract", "stripped");
pub static SUMMARY: Kind = result("summary");
pub static LISTING: Kind = helper("summary", "listing");
/// A unit's plan to the key of its text, which saves writing that text out.
pub static UNIT_KEY: Kind = helper("lto", "unit key");
pub static LLVM_OPTIONS: Kind = helper("lto", "known options");
pub static LTO: Kind = shared("lto", "result");
pub static ASSEMBLE: Kind = shared("assemble", "result");
pub static IMAGE: Kind = result("device_link");
/// An image whose LTO the toolchain did, so that there are no units to share.
pub static WHOLE_IMAGE: Kind = shared("device_link", "whole");
pub static CPU_IMAGE: Traced =
    Traced { footprint: &helper("device_link", "footprint"), result: &IMAGE };
pub static WRAP: Kind = result("wrap");
pub static HOST_LINK: Traced =
    Traced { footprint: &helper("host_link", "footprint"), result: &result("host_link") };
/// The bytes of a program, or of its map.
pub static LINKED_FILE: Kind = helper("host_link", "file");
pub static LINKER_TRAITS: Kind = helper("host_link", "linker");
/// An archive's or library's content to the names of its symbols.
pub static NAMES: Kind = helper("host_link", "names");
pub static SLIM_LIBRARY: Kind = helper("host_link", "slim library");
/// A tool's content to whether it bears the mark of a real one, rather than a wrapper.
pub static HAS_MARK: Kind = helper("host_link", "has mark");
/// What a link depended on, for `explain` to compare with the next one.
pub static FACTS: Kind = helper("host_link", "facts");
