//! Links modules into one and applies the symbol resolution, as `llvm::lto::LTO` does.
//!
//! The C API offers only the module linker, which makes choices of its own. They are taken from it
//! here, down to the order of the result, so that the generated code has stock's very bytes.

use super::Input;
use crate::ffi::{Context, Global, Module};
use crate::format::bitcode;
use crate::format::symbols::Visibility;
use crate::resolve::Fate;
use anyhow::{Context as _, Result};
use bstr::ByteSlice;
use llvm_sys::LLVMLinkage::{self, *};
use llvm_sys::LLVMVisibility::*;

/// A definition to be finished once all modules are in.
struct Pending {
    name: Vec<u8>,
    fate: Fate,
    linkage: LLVMLinkage,
}

pub fn merge<'context>(context: &'context Context, inputs: &[Input]) -> Result<Module<'context>> {
    // NVPTX hashes this name into the symbols of constructors.
    let mut merged = context.empty_module(c"ld-temp.o");
    let mut pending = Vec::new();
    // LTO links the modules that have a summary last.
    let mut inputs: Vec<_> = inputs.iter().collect();
    inputs.sort_by_cached_key(|input| bitcode::has_summary(&input.code).unwrap_or(false));
    context.discard_value_names(true);
    for input in inputs {
        let module = context.open_bitcode(&input.code)?;
        let anchors = prepare(&module, input, &mut pending);
        merged.link(module)?;
        (0..anchors).for_each(|number| merged.delete_variable(&anchor_name(number)));
    }
    for Pending { name, fate, linkage } in pending {
        let global = merged.global(&name).filter(|global| !global.is_declaration());
        finish(
            global.with_context(|| format!("{} was lost in linking", name.as_bstr()))?,
            fate,
            linkage,
        );
    }
    Ok(merged)
}

fn anchor_name(number: usize) -> Vec<u8> {
    format!("offlink.anchor.{number}").into_bytes()
}

/// Gives each definition that is to be linked an anchor, and returns their number. The linker takes
/// variables first, so the anchors set the order, and force in what nothing refers to yet.
fn prepare(module: &Module, input: &Input, pending: &mut Vec<Pending>) -> usize {
    // A name that bypasses mangling has a 1 before it in the IR.
    let find =
        |name: &[u8]| module.global(name).or_else(|| module.global(&[b"\x01", name].concat()));
    let aliases: Vec<_> =
        module.aliases().filter_map(|alias| Some((alias, alias.aliasee()?))).collect();
    let mut anchors = 0;
    for (name, fate) in &input.fates {
        let Some(global) = find(name).filter(|global| !global.is_declaration()) else { continue };
        let linkage = global.linkage();
        if *fate == Fate::Dropped {
            let mut its_aliases =
                aliases.iter().filter(|(_, aliasee)| *aliasee == global).peekable();
            let is_equivalent = matches!(
                linkage,
                LLVMLinkOnceODRLinkage | LLVMWeakODRLinkage | LLVMAvailableExternallyLinkage
            );
            global.leave_comdat();
            let is_aliased = its_aliases.peek().is_some();
            if is_equivalent && !global.is_alias() && !is_aliased {
                global.set_linkage(LLVMAvailableExternallyLinkage);
            } else if global.is_variable() && !is_aliased {
                global.remove_initializer();
                global.set_linkage(LLVMExternalLinkage);
                continue;
            } else {
                module.declare_instead_of(global);
                global.set_linkage(LLVMInternalLinkage);
                its_aliases.for_each(|(alias, _)| alias.set_aliasee(global));
                continue;
            }
        } else {
            let linkage = match linkage {
                LLVMLinkOnceAnyLinkage => LLVMWeakAnyLinkage,
                LLVMLinkOnceODRLinkage => LLVMWeakODRLinkage,
                LLVMInternalLinkage | LLVMPrivateLinkage => LLVMExternalLinkage,
                other => other,
            };
            global.set_linkage(if global.is_variable() { LLVMLinkOnceAnyLinkage } else { linkage });
            pending.push(Pending { name: global.name(), fate: *fate, linkage });
        }
        // Not within an array: that constant would outlive the anchor, and count as a use.
        module.add_variable(&anchor_name(anchors), global.0, 0);
        anchors += 1;
    }
    anchors
}

fn finish(global: Global, fate: Fate, linkage: LLVMLinkage) {
    let set_visibility = |visibility| {
        global.set_visibility(match visibility {
            Visibility::Default => LLVMDefaultVisibility,
            Visibility::Hidden => LLVMHiddenVisibility,
            Visibility::Protected => LLVMProtectedVisibility,
        });
    };
    match fate {
        Fate::Dropped => {}
        Fate::Private { unnamed_addr } => {
            global.set_unnamed_address(unnamed_addr);
            global.set_linkage(LLVMInternalLinkage);
        }
        Fate::Kept { visibility, unnamed_addr } => {
            global.set_unnamed_address(unnamed_addr);
            global.set_linkage(linkage);
            set_visibility(visibility);
        }
    }
}
