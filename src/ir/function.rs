//! Parses a function, and works out how it uses each global that it names.

use super::keywords::{Keywords, Linkage};
use super::lexer::{self, find_unquoted, references, term_after, without};
use super::listing::{ListedGlobal, Piece, Table};
use super::parse::Parser;
use super::{Global, OPENMP_LOCAL, Shape, Use, assembly, by_name};
use crate::format::names;
use crate::obstacle::Obstacle::{self, UnknownIr};
use bstr::{ByteSlice, Finder};
use std::borrow::Cow;

/// Hints on calls that a unit does without. The first is a byte offset, which any edit above it
/// moves. The others name functions, which the unit may not have.
const DROPPED_HINTS: [&str; 3] = [" !srcloc ", " !callees ", " !inline_history "];
const ORDERINGS: [&str; 4] = [" acquire", " release", " acq_rel", " seq_cst"];

fn without_tail(line: &[u8]) -> Cow<'_, [u8]> {
    match find_unquoted(line, " tail call ") {
        Some(at) => [&line[..at], &line[at + " tail".len()..]].concat().into(),
        None => line.into(),
    }
}

/// `argument` begins with its type.
fn is_constant(argument: &[u8]) -> bool {
    argument.fields().last().is_some_and(|value| !value.starts_with(b"%"))
}

/// `header` is what follows `define `.
pub(super) fn is_kernel(mut header: &[u8], name: &[u8]) -> bool {
    let is_local =
        matches!(Keywords::take(&mut header).linkage, Linkage::Internal | Linkage::Private);
    header.starts_with(b"amdgpu_kernel ")
        || header.starts_with(b"ptx_kernel ")
        || name.starts_with(names::OPENMP_PREFIX) && !is_local
}

impl<'a> Parser<'a> {
    pub(super) fn function(
        &mut self,
        line: &[u8],
        lines: &mut impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Obstacle> {
        let (opener, mut rest) = line.split_once_str(" ").ok_or(UnknownIr)?;
        // A declaration's metadata stands first. It only helps to describe calls to a debugger.
        while rest.starts_with(b"!") {
            rest = rest.splitn_str(3, " ").nth(2).ok_or(UnknownIr)?;
        }
        let header = rest;
        let mut keywords = Keywords::take(&mut rest);
        let name = references(rest).find(|found| found.sigil == b'@').ok_or(UnknownIr)?;
        let (parameters, after_parameters) = lexer::items(&rest[name.span.end..]);
        let head = &rest[..rest.len() - after_parameters.len()];
        let mut tail = after_parameters.trim_start();
        keywords.take_address(&mut tail);
        // A space makes the first word of the tail look like the others.
        let tail = without([b" ", tail].concat().into(), " comdat");

        let mut global = Global {
            name: self.symbol_name(name.name)?,
            keywords,
            is_defined: opener == b"define",
            has_own_section: term_after(&tail, " section ")
                .is_some_and(|section| !section.starts_with(b"\".text.")),
            ..Global::default()
        };
        if is_kernel(header, &global.name) {
            global.shape = Shape::Kernel;
        }
        let mut listed = ListedGlobal { head: self.piece(head)?, ..ListedGlobal::default() };
        self.append(&mut listed.tail, &tail, |used, _| global.uses.push((used, Use::Address)))?;
        let attributes = listed.tail.holes(Table::Attributes).next().map(|n| self.attributes[n]);
        let has = |word| attributes.is_some_and(|all| find_unquoted(all, word).is_some());
        global.is_never_inlined = has(" noinline ");
        global.is_optimised_for_size = has(" optsize ");
        global.is_never_optimised = has(" optnone ");
        global.stands_alone = parameters.is_empty()
            && rest[..name.span.start].ends_with(b"void ")
            && global.is_never_inlined;
        if header.contains_str("amdgpu_kernel ") {
            global.launch_attributes = by_name::launch_attributes(attributes.unwrap_or_default());
        }
        let mut body = Vec::new();
        while global.is_defined && body.last() != Some(&&b"}"[..]) {
            body.push(lines.next().ok_or(UnknownIr)?);
        }
        // OpenMP's optimiser may move such locals to the stack, which a `tail` call is taken not to use.
        let allocation = Finder::new(OPENMP_LOCAL);
        let has_movable_locals = body.iter().any(|line| allocation.find(line).is_some());
        global.has_frame |= has_movable_locals;
        for line in body {
            let line = if has_movable_locals { without_tail(line) } else { line.into() };
            listed.tail.push_text(b"\n");
            self.body_line(&line, &mut global, &mut listed.tail)?;
        }
        self.add(global, listed);
        Ok(())
    }

    fn body_line(
        &mut self,
        line: &[u8],
        function: &mut Global,
        text: &mut Piece,
    ) -> Result<(), Obstacle> {
        let Some(instruction) = line.strip_prefix(b"  ") else {
            // A label, without its comment.
            text.push_text(&line[..lexer::term_length(line)]);
            return Ok(());
        };
        let operation = match instruction.first() {
            Some(b'%') => instruction.get(lexer::term_length(instruction) + " = ".len()..),
            _ => Some(instruction),
        };
        let is_modifier = |word: &&[u8]| matches!(*word, b"tail" | b"musttail" | b"notail");
        let words = operation.ok_or(UnknownIr)?.split(|byte| *byte == b' ');
        let mut words = words.skip_while(is_modifier);
        let opcode = words.next().unwrap_or_default();
        if matches!(opcode, b"call" | b"invoke" | b"callbr") {
            return self.call(line, function, text);
        }
        // What only a debugger is told must neither keep a global alive nor count as its address.
        if instruction.starts_with(b"  #dbg") {
            return self.append(text, line, |_, _| ());
        }
        function.size += 1;
        let modifiers = [words.next(), words.next()];
        let is_load_that =
            |word: &str| opcode == b"load" && modifiers.contains(&Some(word.as_bytes()));
        function.writes_memory |= is_load_that("atomic")
            || is_load_that("volatile")
            || matches!(opcode, b"store" | b"atomicrmw" | b"cmpxchg" | b"fence" | b"va_arg");
        let is_atomic = matches!(opcode, b"atomicrmw" | b"cmpxchg")
            || matches!(modifiers[0], Some(b"atomic" | b"volatile"));
        function.has_atomics |= is_atomic;
        function.orders_memory |= (is_atomic || opcode == b"fence")
            && ORDERINGS.iter().any(|ordering| instruction.contains_str(ordering));
        if let Some(local) = operation.and_then(|text| text.strip_prefix(b"alloca ")) {
            function.has_frame = true;
            function.local_values = function.local_values.saturating_add(self.values_in(local, 0));
        }
        function.demands_unrolling |= opcode == b"br" && self.demands_unrolling(instruction);
        let is_count = |item: &[u8]| item.starts_with(b"i") && item.contains_str(" %");
        function.has_variable_frame |=
            opcode == b"alloca" && instruction.split_str(", ").skip(1).any(is_count);
        let is_load = opcode == b"load" && !is_load_that("volatile");
        let how = if is_load { Use::Load } else { Use::Address };
        self.append(text, line, |used, _| function.uses.push((used, how)))
    }

    /// Whether `branch` ends a loop with `#pragma unroll` or the like.
    fn demands_unrolling(&self, branch: &[u8]) -> bool {
        let text_of = |reference: &[u8]| Some(self.nodes[self.node_index(reference)? as usize]);
        let hints = term_after(branch, " !llvm.loop ").and_then(text_of).unwrap_or_default();
        let mut hints = references(hints).filter_map(|hint| text_of(&hints[hint.span]));
        hints.any(|hint| ["unroll.full", "unroll.enable"].iter().any(|it| hint.contains_str(it)))
    }

    fn call(
        &mut self,
        line: &[u8],
        function: &mut Global,
        text: &mut Piece,
    ) -> Result<(), Obstacle> {
        let mut line = Cow::from(line);
        for hint in DROPPED_HINTS {
            if let Some(node) = term_after(&line, hint) {
                self.dropped_nodes.extend(self.node_index(node));
                line = without(line, hint);
            }
        }
        let callee = references(&line)
            .find(|found| found.sigil == b'@' && line[found.span.end..].starts_with(b"("));
        function.size +=
            u32::from(!callee.as_ref().is_some_and(|c| c.name.starts_with(b"llvm.dbg.")));
        function.writes_memory |= callee.as_ref().is_some_and(|c| c.name.starts_with(b"llvm.mem"));
        let runtime_call = callee.as_ref().filter(|callee| callee.name.starts_with(b"__kmpc_"));
        // After its third argument, a fork passes on the program's own values.
        let fork = runtime_call.filter(|callee| callee.name.starts_with(b"__kmpc_fork"));
        let data_length = fork.map_or(0, |fork| {
            let call = &line[fork.span.end..];
            let own = lexer::items(call).0.into_iter().take(3).map(|text| text.len() + 2);
            call.len().saturating_sub(own.sum())
        });
        let gives_integer = callee.as_ref().is_some_and(|callee| {
            let result = line[..callee.span.start].fields().last().unwrap_or_default();
            result.starts_with(b"i") && !callee.name.starts_with(b"llvm.")
        });
        function.passes_pointers |= callee.as_ref().is_some_and(|callee| {
            !callee.name.starts_with(b"llvm.") && line[callee.span.end..].contains_str("ptr")
        });
        if callee.is_none() {
            match find_unquoted(&line, " asm ") {
                Some(at) => {
                    let code = line[at..].split_str("\"").nth(1).unwrap_or_default();
                    function.has_assembly = true;
                    assembly::examine(&lexer::unquote(&[b"\"", code, b"\""].concat()), function);
                }
                None => function.calls_indirectly = true,
            }
        }
        self.append(text, &line, |used, after| {
            let how = match after {
                [b'(', ..] => {
                    let is_given =
                        gives_integer && lexer::items(after).0.into_iter().any(is_constant);
                    function.gives_constants_to.extend(is_given.then_some(used));
                    Use::Call
                }
                _ if runtime_call.is_some() && after.len() >= data_length => Use::Callback,
                _ => Use::Address,
            };
            function.uses.push((used, how));
        })
    }
}
