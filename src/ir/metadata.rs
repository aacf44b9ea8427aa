//! Parses metadata, other than debug information.

use super::Shape;
use super::flags::Flag;
use super::lexer::references;
use super::listing::Table;
use super::parse::Parser;
use crate::obstacle::Obstacle::{self, UnknownIr};
use bstr::ByteSlice;
use std::borrow::Cow;

/// Before LLVM 20, only this makes an NVPTX function a kernel.
pub(super) const KERNEL_ANNOTATION: &str = "!\"kernel\", i32 1";
pub(super) const ANNOTATIONS: &str = "nvvm.annotations";
const PRINTF_FORMATS: &str = "llvm.printf.fmts";

/// Named metadata that a unit takes from each module whose code it has.
pub(super) const OF_CODE: [&str; 9] = [
    "llvm.ident",
    "llvm.commandline",
    "llvm.errno.tbaa",
    "llvm.linker.options",
    "llvm.dependent-libraries",
    PRINTF_FORMATS,
    "nvvmir.version",
    "opencl.ocl.version",
    "opencl.spir.version",
];
/// The first two describe the host's view, and nothing reads them after compilation.
const OTHERS: [&str; 4] =
    ["omp_offload.info", "llvm.offloading.symbols", "llvm.dbg.cu", ANNOTATIONS];

impl Parser<'_> {
    pub(super) fn named_metadata(&mut self, line: &[u8]) -> Result<(), Obstacle> {
        let name = line[1..].fields().next().unwrap_or_default().to_str_lossy().into_owned();
        let nodes: Option<Vec<_>> =
            references(line).map(|found| self.node_index(&line[found.span])).collect();
        let nodes = nodes.ok_or(UnknownIr)?;
        let texts = || nodes.iter().map(|node| self.nodes[*node as usize]);
        if name == "llvm.module.flags" {
            // Stand-ins are found again only in 32-bit DWARF.
            self.listing.debug.must_stay_real |=
                texts().any(|text| text.contains_str("\"DWARF64\""));
            let flags: Vec<_> = texts().map(Flag::parse).collect::<Result<_, _>>()?;
            self.summary.flags.extend(flags.into_iter().flatten());
        } else if name == PRINTF_FORMATS && !texts().all(|text| text.starts_with(b"!{!\"0:0:")) {
            // OpenCL-style printf numbers its formats within the module; the buffered kind hashes them.
            return Err(Obstacle::OpenClPrintf);
        } else if !OF_CODE.contains(&&*name) && !OTHERS.contains(&&*name) {
            return Err(Obstacle::UnknownMetadata(name));
        }
        // A unit writes only the entries of these lists that name what it has.
        self.dropped_nodes.extend(nodes.iter().filter(|_| !OF_CODE.contains(&&*name)));
        self.listing.named_metadata.push((name, nodes));
        Ok(())
    }

    pub(super) fn metadata_node(&mut self, node: &[u8]) -> Result<(), Obstacle> {
        let index = self.listing.metadata.len() as u32;
        if node.strip_prefix(b"distinct ").unwrap_or(node).starts_with(b"!DI") {
            let piece = self.debug_node(index, node)?;
            self.listing.metadata.push(piece);
            return Ok(());
        }
        let mut node = Cow::from(node);
        // An alias scope is told apart by identity; its label only repeats a function's name.
        if node.ends_with(b"\"}") && node.starts_with_str(format!("distinct !{{!{index},")) {
            let label = node.find(", !\"").ok_or(UnknownIr)?;
            node = [&node[..label], b", !\"\"}"].concat().into();
        }
        let piece = self.piece(&node)?;
        if let Some(global) = piece.holes(Table::Globals).next() {
            if !self.dropped_nodes.contains(&index) {
                return Err(Obstacle::SymbolInMetadata);
            }
            if node.contains_str(KERNEL_ANNOTATION) {
                self.summary.globals.get_mut(global).ok_or(UnknownIr)?.shape = Shape::Kernel;
            }
        }
        self.listing.metadata.push(piece);
        Ok(())
    }
}
