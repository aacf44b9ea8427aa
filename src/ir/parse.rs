//! Parses a module as LLVM prints it, with local values numbered.
//!
//! Whatever is not understood, or is known to need the whole program, becomes an obstacle.

use super::lexer::{self, find_unquoted, references, term_length};
use super::listing::{ListedGlobal, Listing, Piece, Table};
use super::{Global, Obstacle, Shape, Summary, Use, render, stand_ins, statics};
use crate::format::{entries, names};
use bstr::{BString, ByteSlice};
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

const NOT_UNDERSTOOD: &str = "IR that offlink does not understand";

/// Before LLVM 20, only this makes an NVPTX function a kernel.
const KERNEL_ANNOTATION: &str = "!\"kernel\", i32 1";

/// Symbols that show a need for the whole program, by their first letters.
const WHOLE_PROGRAM_SYMBOLS: [(&[&str], &str); 4] = [
    (&["__asan_", "__hwasan_", "__msan_", "__tsan_", "__ubsan_", "__sanitizer_"], "sanitisers"),
    (&["__llvm_prof", "__llvm_gcov", "__profc_", "__profd_", "llvm.instrprof"], "profiling"),
    (&["llvm.type.", "llvm.public.type."], "type tests"),
    (&["\x01", stand_ins::RESERVED_PREFIX], "reserved symbol names"),
];

/// Named metadata that describes the host's view, and that nothing reads after compilation.
const IGNORED_METADATA: [&str; 2] = ["omp_offload.info", "llvm.offloading.symbols"];
const KNOWN_METADATA: [&str; 12] = [
    "llvm.module.flags",
    "llvm.dbg.cu",
    "llvm.ident",
    "llvm.commandline",
    "llvm.errno.tbaa",
    "llvm.linker.options",
    "llvm.dependent-libraries",
    "llvm.printf.fmts",
    "nvvm.annotations",
    "nvvmir.version",
    "opencl.ocl.version",
    "opencl.spir.version",
];

pub fn parse(text: &[u8]) -> (Summary, Listing) {
    let mut parser = Parser::default();
    match parser.module(text) {
        Ok(()) => {
            let flags = render::flags(&parser.listing);
            (Summary { globals: parser.globals, flags, obstacle: None }, parser.listing)
        }
        Err(obstacle) => {
            (Summary { obstacle: Some(obstacle), ..Summary::default() }, Listing::default())
        }
    }
}

/// The kernels that a module defines, whether or not it could be split.
pub fn kernels(text: &[u8]) -> Vec<BString> {
    let name = |line| {
        references(line)
            .find(|found| found.sigil == b'@')
            .map(|found| (lexer::unquote(found.name), found.span.start))
    };
    let is_kernel = |line: &[u8], name: &BString, at: usize| match line.first() {
        Some(b'!') => line.contains_str(KERNEL_ANNOTATION),
        _ => line.starts_with(b"define ") && declares_kernel(&line[..at], name),
    };
    let found = text
        .lines()
        .filter(|line| !line.starts_with(b" "))
        .filter_map(|line| name(line).filter(|(name, at)| is_kernel(line, name, *at)));
    BTreeSet::from_iter(found.map(|(name, _)| name)).into_iter().collect()
}

/// `keywords` is what stands before a function's name.
fn declares_kernel(keywords: &[u8], name: &[u8]) -> bool {
    let has = |word: &str| keywords.fields().any(|found| found == word.as_bytes());
    has("amdgpu_kernel")
        || has("ptx_kernel")
        || name.starts_with(names::OPENMP_PREFIX) && !has("internal") && !has("private")
}

#[derive(Default)]
struct Parser<'a> {
    /// Indices by sigil and printed name, for globals and types. Attributes and metadata are
    /// printed with dense numbers, which serve as they are.
    indices: HashMap<(u8, &'a [u8]), u32>,
    counts: [u32; 4],
    globals: Vec<Global>,
    listing: Listing,
    /// Metadata, other than debug information, that names a global.
    metadata_with_globals: Vec<u32>,
    /// The texts of its inline assembly.
    assembly: Vec<BString>,
    /// The local arrays of plain numbers whose address means nothing, and the hashes of their values.
    literals: Vec<(usize, blake3::Hash)>,
}

fn is_function(line: &[u8]) -> bool {
    line.starts_with(b"define ") || line.starts_with(b"declare ")
}

fn number(digits: &[u8]) -> Option<u32> {
    digits.to_str().ok()?.parse().ok()
}

fn is_numbered(line: &[u8]) -> bool {
    line.get(1).is_some_and(u8::is_ascii_digit)
}

/// `line` without the term that `prefix` introduces.
fn without<'a>(line: &'a [u8], prefix: &str) -> Cow<'a, [u8]> {
    let Some(start) = find_unquoted(line, prefix) else { return line.into() };
    let rest = &line[start + prefix.len()..];
    let before = line[..start].strip_suffix(b",").unwrap_or(&line[..start]);
    [before, &rest[term_length(rest)..]].concat().into()
}

impl<'a> Parser<'a> {
    fn module(&mut self, text: &'a [u8]) -> Result<(), Obstacle> {
        if memchr::memchr(1, text).is_some() {
            return Err(NOT_UNDERSTOOD.into());
        }
        text.lines().try_for_each(|line| self.declare(line))?;
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            let definition =
                || find_unquoted(line, " = ").map(|at| &line[at + 3..]).ok_or(NOT_UNDERSTOOD);
            match line.first() {
                None | Some(b';') => {}
                Some(b'@') => self.variable_or_alias(line)?,
                Some(b'%') if is_numbered(line) => {
                    self.listing.numbered_types.push(self.piece(line)?)
                }
                Some(b'%') => self.listing.types.push(self.piece(definition()?)?),
                Some(b'$') if line.ends_with(b"comdat any") => {}
                Some(b'!') if is_numbered(line) => self.metadata(definition()?)?,
                Some(b'!') => self.named_metadata(line)?,
                _ if is_function(line) => self.function(line, &mut lines)?,
                _ if line.starts_with(b"attributes #") => {
                    self.listing.attributes.push(self.piece(definition()?)?)
                }
                _ if line.starts_with(b"target ") => {
                    self.listing.header.extend([line, b"\n"].concat())
                }
                _ if line.starts_with(b"source_filename") => {}
                _ if line.starts_with(b"module asm") => return Err("module-level assembly".into()),
                _ => return Err(NOT_UNDERSTOOD.into()),
            }
        }
        let listing = &self.listing;
        let parsed = [
            listing.globals.len(),
            listing.types.len(),
            listing.attributes.len(),
            listing.metadata.len(),
        ];
        if parsed != self.counts.map(|count| count as usize) {
            return Err(NOT_UNDERSTOOD.into());
        }
        statics::check_assembly(&self.globals, &self.assembly)?;
        statics::name_literals(&mut self.globals, &self.literals);
        // Otherwise only named metadata, which is filtered or ignored, may refer to globals.
        self.metadata_with_globals
            .is_empty()
            .then_some(())
            .ok_or("metadata that refers to symbols".into())
    }

    /// Gives an index to whatever `line` defines, as uses may come first.
    fn declare(&mut self, line: &'a [u8]) -> Result<(), Obstacle> {
        let (table, sigil) = match line.first() {
            Some(b'@') => (Table::Globals, b'@'),
            Some(b'%') if !is_numbered(line) => (Table::Types, b'%'),
            Some(b'!') if is_numbered(line) => (Table::Metadata, b'!'),
            _ if is_function(line) => (Table::Globals, b'@'),
            _ if line.starts_with(b"attributes #") => (Table::Attributes, b'#'),
            _ => return Ok(()),
        };
        let name = references(line).find(|found| found.sigil == sigil).ok_or(NOT_UNDERSTOOD)?.name;
        let index = self.counts[table as usize];
        self.counts[table as usize] += 1;
        let is_in_order = match table {
            Table::Globals | Table::Types => self.indices.insert((sigil, name), index).is_none(),
            Table::Attributes | Table::Metadata => number(name) == Some(index),
        };
        is_in_order.then_some(()).ok_or(NOT_UNDERSTOOD.into())
    }

    /// Appends `text` to `piece`, and tells `on_global` of each global and the text after it.
    fn append(
        &self,
        piece: &mut Piece,
        text: &[u8],
        mut on_global: impl FnMut(u32, &[u8]),
    ) -> Result<(), Obstacle> {
        let mut copied = 0;
        for found in references(text) {
            let named = || self.indices.get(&(found.sigil, found.name)).copied();
            let (table, index) = match found.sigil {
                b'%' if found.name[0].is_ascii_digit() => continue,
                b'%' => (Table::Types, named()),
                b'@' => (Table::Globals, named()),
                b'#' => (Table::Attributes, number(found.name)),
                _ => (Table::Metadata, number(found.name)),
            };
            let index =
                index.filter(|index| *index < self.counts[table as usize]).ok_or(NOT_UNDERSTOOD)?;
            piece.push_text(&text[copied..found.span.start]);
            piece.push_hole(table, index);
            copied = found.span.end;
            if table == Table::Globals {
                on_global(index, &text[copied..]);
            }
        }
        piece.push_text(&text[copied..]);
        Ok(())
    }

    fn piece(&self, text: &[u8]) -> Result<Piece, Obstacle> {
        let mut piece = Piece::default();
        self.append(&mut piece, text, |_, _| ()).map(|()| piece)
    }

    /// Starts a global from its first line. `keywords` holds its linkage and the like.
    fn begin(
        &self,
        line: &[u8],
        name: &[u8],
        keywords: &[u8],
    ) -> Result<(Global, Piece), Obstacle> {
        let has = |word: &str| keywords.fields().any(|found| found == word.as_bytes());
        let name = lexer::unquote(name);
        let needs_whole =
            |(prefixes, _): &&(&[&str], &str)| prefixes.iter().any(|p| name.starts_with_str(p));
        if let Some((_, obstacle)) = WHOLE_PROGRAM_SYMBOLS.iter().find(needs_whole) {
            return Err((*obstacle).into());
        }
        let mut global = Global {
            name,
            is_defined: !(has("declare") || has("external") || has("extern_weak")),
            is_local: has("internal") || has("private"),
            is_interposable: has("weak") || has("linkonce"),
            has_unnamed_addr: has("unnamed_addr"),
            ..Global::default()
        };
        // Exactly one unit defines each symbol, so comdats have nothing left to decide.
        let (mut text, mut uses) = (Piece::default(), Vec::new());
        self.append(&mut text, &without(line, " comdat"), |used, _| {
            uses.push((used, Use::Address))
        })?;
        global.uses = uses.into_iter().skip(1).collect();
        Ok((global, text))
    }

    fn add(&mut self, mut global: Global, listed: ListedGlobal) {
        let mut seen = std::collections::HashSet::new();
        global.uses.retain(|used| seen.insert(*used));
        self.globals.push(global);
        self.listing.globals.push(listed);
    }

    fn function_stub(&self, name: &[u8]) -> Result<Piece, Obstacle> {
        self.piece(&[b"declare void @", name, b"()"].concat())
    }

    fn variable_or_alias(&mut self, line: &[u8]) -> Result<(), Obstacle> {
        let name = references(line).next().ok_or(NOT_UNDERSTOOD)?;
        let after_name = &line[name.span.end..];
        let classes = [" global ", " constant ", " alias ", " ifunc "];
        let found = classes.iter().filter_map(|class| {
            Some((after_name[..after_name.len().min(256)].find(class)?, *class))
        });
        let (at, class) = found.min().ok_or(NOT_UNDERSTOOD)?;
        let (keywords, rest) = (&after_name[..at], &after_name[at + class.len()..]);
        let (mut global, text) = self.begin(line, name.name, keywords)?;
        match class {
            " ifunc " => return Err("ifuncs".into()),
            " alias " => {
                global.shape = Shape::Alias;
                global.uses.iter_mut().for_each(|(_, how)| *how = Use::Call);
                let stub = self.function_stub(name.name)?;
                self.add(global, ListedGlobal { text, stub, blank: Piece::default() });
                return Ok(());
            }
            _ => {}
        }

        let keyword = |prefix: &str| keywords.fields().find(|word| word.starts_with_str(prefix));
        let attribute = |prefix: &str| {
            let value = &rest[find_unquoted(rest, prefix)? + prefix.len()..];
            Some(&value[..term_length(value)])
        };
        let section = attribute(", section ").map(lexer::unquote);
        global.shape = match global.name.as_slice() {
            b"llvm.global_ctors" | b"llvm.global_dtors" => Shape::Structors,
            b"llvm.used" | b"llvm.compiler.used" => Shape::UsedList,
            name if name.starts_with(b"llvm.") && global.is_defined => {
                return Err(NOT_UNDERSTOOD.into());
            }
            _ if section
                .as_ref()
                .is_some_and(|name| entries::section_kind(&name.to_str_lossy()).is_some()) =>
            {
                Shape::OffloadEntry
            }
            _ => Shape::Variable,
        };
        let is_set_by_host = keyword("externally_initialized").is_some();
        global.is_constant = class == " constant " && !is_set_by_host;
        global.is_placed = is_set_by_host || section.is_some() || keyword("thread_local").is_some();
        global.address_space = keyword("addrspace(")
            .and_then(|word| number(word[10..].strip_suffix(b")")?))
            .unwrap_or(0);
        global.size = line.len() as u32;
        global.is_location =
            names::is_unnamed(&global.name) && rest.starts_with(b"%struct.ident_t");
        let is_mergeable =
            global.is_local && global.is_constant && global.has_unnamed_addr && !global.is_placed;
        if is_mergeable
            && rest.starts_with(b"[")
            && let value = without(after_name, " !dbg ")
            && references(&value).next().is_none()
        {
            self.literals.push((self.globals.len(), blake3::hash(&value)));
        }

        let storage = ["thread_local", "addrspace(", "externally_initialized"]
            .iter()
            .filter_map(|prefix| keyword(prefix));
        let typed =
            [&bstr::join(" ", storage), class.as_bytes(), &rest[..term_length(rest)]].concat();
        let align =
            attribute(", align ").map(|bytes| [b", align ", bytes].concat()).unwrap_or_default();
        let stub = self.piece(&[b"@", name.name, b" = external ", &typed, &align].concat())?;
        let blank = self.piece(&[b"@", name.name, b" = ", &typed, b" undef", &align].concat())?;
        self.add(global, ListedGlobal { text, stub, blank });
        Ok(())
    }

    fn function(
        &mut self,
        header: &[u8],
        lines: &mut impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Obstacle> {
        let name = references(header).find(|found| found.sigil == b'@').ok_or(NOT_UNDERSTOOD)?;
        let keywords = &header[..name.span.start];
        let (mut global, mut text) = self.begin(header, name.name, keywords)?;
        if declares_kernel(keywords, &global.name) {
            global.shape = Shape::Kernel;
        }
        let mut is_open = global.is_defined;
        while is_open {
            let line = lines.next().ok_or(NOT_UNDERSTOOD)?;
            text.push_text(b"\n");
            self.body_line(line, &mut global, &mut text)?;
            is_open = line != b"}";
        }
        let stub = self.function_stub(name.name)?;
        self.add(global, ListedGlobal { text, stub, blank: Piece::default() });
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
            text.push_text(line.fields().next().unwrap_or_default());
            return Ok(());
        };
        let is_modifier =
            |word: &&[u8]| matches!(*word, [b'%', ..] | b"=" | b"tail" | b"musttail" | b"notail");
        let mut words = instruction.split(|byte| *byte == b' ').skip_while(is_modifier);
        let opcode = words.next().unwrap_or_default();
        let is_call = matches!(opcode, b"call" | b"invoke" | b"callbr");
        let is_load = opcode == b"load" && !words.take(2).any(|word| word == b"volatile");
        function.size += u32::from(!instruction.starts_with(b"  #dbg"));

        // A source location is a byte offset, which any edit above it moves.
        let line = if is_call { without(line, " !srcloc ") } else { line.into() };
        let callee = references(&line)
            .find(|found| found.sigil == b'@' && line[found.span.end..].starts_with(b"("));
        let runtime_call = callee.as_ref().filter(|callee| callee.name.starts_with(b"__kmpc_"));
        // After its third argument, a fork passes on the program's own values.
        let fork = runtime_call.filter(|callee| callee.name.starts_with(b"__kmpc_fork"));
        let data_length = fork.map_or(0, |fork| {
            let call = &line[fork.span.end..];
            let own = lexer::arguments(call).into_iter().take(3).map(|text| text.len() + 1);
            call.len() - own.sum::<usize>()
        });
        if is_call && callee.is_none() {
            match find_unquoted(&line, " asm ") {
                Some(at) => {
                    let text = line[at..].split_str("\"").nth(1).unwrap_or_default();
                    self.assembly.push(lexer::unquote(&[b"\"", text, b"\""].concat()));
                }
                None => function.calls_indirectly = true,
            }
        }
        self.append(text, &line, |used, after| {
            let how = match after {
                [b'(', ..] if is_call => Use::Call,
                _ if runtime_call.is_some() && after.len() >= data_length => Use::Callback,
                _ if is_load => Use::Load,
                _ => Use::Address,
            };
            function.uses.push((used, how));
        })
    }

    fn metadata(&mut self, node: &[u8]) -> Result<(), Obstacle> {
        let index = self.listing.metadata.len() as u32;
        let mut node = Cow::from(node);
        // An alias scope is told apart by identity; its label only repeats a function's name.
        if node.starts_with_str(format!("distinct !{{!{index},")) && node.ends_with(b"\"}") {
            let label = node.find(", !\"").ok_or(NOT_UNDERSTOOD)?;
            node = [&node[..label], b", !\"\"}"].concat().into();
        }
        if node.starts_with(b"!{") && node.contains_str("!\"Code Model\"") {
            return Err("a code model".into());
        }
        let (mut piece, mut names_global) = (Piece::default(), false);
        self.append(&mut piece, &node, |_, _| names_global = true)?;
        let is_named = |(_, nodes): &(String, Vec<u32>)| nodes.contains(&index);
        let is_debug_info = node.strip_prefix(b"distinct ").unwrap_or(&node).starts_with(b"!DI");
        if names_global && !is_debug_info && !self.listing.named_metadata.iter().any(is_named) {
            self.metadata_with_globals.push(index);
        }
        if let Some(kernel) = piece.first_global().filter(|_| node.contains_str(KERNEL_ANNOTATION))
        {
            self.globals.get_mut(kernel).ok_or(NOT_UNDERSTOOD)?.shape = Shape::Kernel;
        }
        // OpenCL-style printf numbers its formats within the module; the buffered kind hashes them.
        let is_format =
            |named: &&(String, Vec<u32>)| named.0 == "llvm.printf.fmts" && is_named(named);
        if self.listing.named_metadata.iter().any(|named| is_format(&named))
            && !node.starts_with(b"!{!\"0:0:")
        {
            return Err("OpenCL-style printf".into());
        }
        self.listing.metadata.push(piece);
        Ok(())
    }

    fn named_metadata(&mut self, line: &[u8]) -> Result<(), Obstacle> {
        let name = line[1..].fields().next().unwrap_or_default().to_str_lossy();
        if !KNOWN_METADATA.contains(&&*name) && !IGNORED_METADATA.contains(&&*name) {
            return Err(format!("unknown metadata !{name}"));
        }
        let is_node = |index: &u32| *index < self.counts[Table::Metadata as usize];
        let nodes: Option<_> =
            references(line).map(|found| number(found.name).filter(is_node)).collect();
        self.listing.named_metadata.push((name.into(), nodes.ok_or(NOT_UNDERSTOOD)?));
        Ok(())
    }
}

pub(super) fn is_ignored_metadata(name: &str) -> bool {
    IGNORED_METADATA.contains(&name)
}
