//! Writes a unit out as one module of IR text. This very text is compiled, and is the cache key.

use super::keywords::Keywords;
use super::listing::{Listing, Table};
use super::names::Names;
use super::writer::Writer;
use super::{
    Entry, Flags, Global, Member, Part, Role, Shape, StandIns, Summary, Unit, WORKGROUP_MEMORY,
    by_name, dispatch, lexer, metadata, priorities, scaffold,
};
use crate::format::target::Family;
use bstr::{BString, ByteSlice};
use hashbrown::{HashMap, HashSet};
use std::collections::BTreeMap;

/// What units are made from.
pub struct Sources<'a> {
    pub family: Family,
    /// Whether a linker's LTO is to compile the text, rather than libLLVM.
    pub is_for_linker: bool,
    pub flags: &'a Flags,
    pub summaries: &'a [Summary],
    /// Those of the modules that the unit draws on.
    pub listings: HashMap<usize, &'a Listing>,
}

pub struct Rendered {
    pub text: BString,
    pub stand_ins: StandIns,
    /// The symbols that the object must define, as the text spells them.
    pub exposed: Vec<BString>,
    /// Those of them that are called by name across units, in the order of the members.
    pub by_name: Vec<BString>,
}

impl<'a> Sources<'a> {
    pub(super) fn listing(&self, module: usize) -> &'a Listing {
        self.listings[&module]
    }

    fn global(&self, (module, index): Entry) -> &'a Global {
        &self.summaries[module].globals[index]
    }
}

pub fn render(unit: &Unit, sources: &Sources) -> Rendered {
    let mut renderer = Renderer::new(unit, sources);
    let declarations = renderer.name_globals();
    // Variables first: a table of labels cannot follow its function.
    let shape = |member: &Member| sources.global(member.entry()).shape;
    let is_variable = |member: &&Member| matches!(shape(member), Shape::Variable | Shape::Location);
    let is_code = |member: &&Member| sources.global(member.entry()).is_code();
    let mut code = Vec::from_iter(unit.members.iter().filter(is_code));
    // As in stock's module. Whether a function stands before its callers breaks ties in inlining.
    code.sort_by_key(|member| sources.summaries[member.module].is_linked_last);
    for member in unit.members.iter().filter(is_variable).chain(code) {
        renderer.member(member);
    }
    renderer.structors();
    renderer.skeleton();
    renderer.launchers();
    for entry in declarations {
        renderer.global(entry, sources.global(entry).keywords, Form::AsListed);
    }
    renderer.finish()
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    AsListed,
    WithDebugInfo,
    Declaration,
    /// With its place among the unit's stubs.
    Stub(usize),
}

struct Renderer<'a> {
    unit: &'a Unit,
    sources: &'a Sources<'a>,
    writer: Writer<'a>,
    /// The modules whose code the unit has, in order of first use.
    code_modules: Vec<usize>,
    exposed: Vec<BString>,
    by_name: Vec<BString>,
    /// How many have been written.
    stubs: usize,
}

impl<'a> Renderer<'a> {
    fn new(unit: &'a Unit, sources: &'a Sources<'a>) -> Self {
        let mut seen = HashSet::new();
        let with_code =
            unit.members.iter().filter(|m| m.has_body() && sources.global(m.entry()).is_code());
        let code_modules =
            with_code.map(|member| member.module).filter(|m| seen.insert(*m)).collect();
        let hides_places = !sources.listings.values().any(|listing| listing.debug.must_stay_real);
        let named = unit.members.iter().flat_map(|member| {
            let uses = sources.global(member.entry()).uses.iter();
            uses.map(|(used, _)| (member.module, *used as usize)).chain([member.entry()])
        });
        let symbols = named.map(|entry| sources.global(entry)).filter(|global| !global.is_local());
        let names = Names::new(sources.family, symbols.map(|global| global.name.clone()));
        let writer = Writer::new(sources, names, hides_places);
        Renderer {
            unit,
            sources,
            writer,
            code_modules,
            exposed: Vec::new(),
            by_name: Vec::new(),
            stubs: 0,
        }
    }

    /// Decides what each reference means. Returns the symbols that no member defines.
    fn name_globals(&mut self) -> Vec<Entry> {
        let (sources, writer) = (self.sources, &mut self.writer);
        let mut by_name = HashMap::new();
        for member in &self.unit.members {
            let global = sources.global(member.entry());
            let name = writer.names.of_member(member, global);
            let is_by_name = member.is_called_by_name();
            let is_exposed = matches!(member.role, Role::Exposed { .. } | Role::LaidOut);
            self.by_name.extend(is_by_name.then(|| lexer::unquote(&name)));
            if is_by_name || is_exposed && global.is_defined {
                self.exposed.push(lexer::unquote(&name));
            }
            writer.globals.insert(member.entry(), [b"@", &name[..]].concat());
            by_name.extend((!global.is_local()).then_some((&global.name, member.entry())));
        }
        let mut declarations = Vec::new();
        for member in self.unit.members.iter().filter(|member| member.has_body()) {
            for (used, _) in &sources.global(member.entry()).uses {
                let entry = (member.module, *used as usize);
                if writer.globals.contains_key(&entry) {
                    continue;
                }
                let global = sources.global(entry);
                let spelling = match by_name.get(&global.name) {
                    Some(meant) => cast(&writer.globals[meant], sources.global(*meant), global),
                    None => {
                        by_name.insert(&global.name, entry);
                        declarations.push(entry);
                        [b"@", &writer.names.of_symbol(&global.name)[..]].concat()
                    }
                };
                writer.globals.insert(entry, spelling);
            }
        }
        declarations
    }

    fn member(&mut self, member: &Member) {
        let form = match member.role {
            Role::Imported { .. } if member.is_called_by_name() => {
                self.stubs += 1;
                Form::Stub(self.stubs - 1)
            }
            Role::Imported { is_known: false, .. } => Form::Declaration,
            Role::Exposed { .. } => Form::WithDebugInfo,
            // Another file's description of a copied constant would bring that file into the key.
            Role::Private { .. }
                if self.code_modules.contains(&member.module)
                    || !self.sources.global(member.entry()).is_constant =>
            {
                Form::WithDebugInfo
            }
            _ => Form::AsListed,
        };
        let global = self.sources.global(member.entry());
        self.writer.passes_thread_number = member.may_need_thread_number;
        self.global(member.entry(), member.keywords(global, self.sources.is_for_linker), form);
        self.writer.passes_thread_number = false;
    }

    fn global(&mut self, entry @ (module, index): Entry, keywords: Keywords, form: Form) {
        let has_skeleton = self.has_skeleton();
        let (global, writer) = (self.sources.global(entry), &mut self.writer);
        let listed = &self.sources.listing(module).globals[index];
        let is_defined = global.is_defined && form != Form::Declaration;
        let is_function = matches!(global.shape, Shape::Function | Shape::Kernel);
        if is_function {
            writer.put(if is_defined { "define " } else { "declare " });
        } else {
            writer.hole(Table::Globals, entry);
            writer.put(" = ");
        }
        writer.put(keywords.opening(!is_defined && !is_function));
        writer.piece(module, &listed.head);
        writer.put([" ", keywords.address_word(), " "].concat());
        match form {
            // A function's own attributes would tie its callers' keys to its code.
            Form::Declaration if is_function => writer.put("convergent"),
            Form::Stub(number) => writer.put(by_name::empty_stub(number, has_skeleton)),
            Form::Declaration => writer.piece(module, &listed.bare_tail),
            _ => writer.piece(module, &listed.tail),
        }
        for node in listed.debug.iter().filter(|_| form == Form::WithDebugInfo) {
            writer.put(", !dbg ");
            writer.hole(Table::Metadata, (module, *node as usize));
        }
        writer.put("\n");
    }

    /// Its variables come first among the members.
    fn has_skeleton(&self) -> bool {
        self.unit.members.first().is_some_and(|member| member.role == Role::LaidOut)
    }

    fn launchers(&mut self) {
        let own = self.unit.members.iter().filter(|member| member.has_body());
        let launches =
            own.flat_map(|member| member.launches.iter().map(move |each| (member, each)));
        for (number, (member, attributes)) in launches.enumerate() {
            let start = self.writer.text.len();
            let listed = &self.sources.listing(member.module).globals[member.global];
            self.writer.piece(member.module, &listed.head);
            let callee = self.writer.text.split_off(start);
            let (name, text) = by_name::launcher(number, attributes, &callee, self.has_skeleton());
            self.writer.put(text);
            self.exposed.push(name);
        }
    }

    fn skeleton(&mut self) {
        let laid_out = self.unit.members.iter().filter(|member| member.role == Role::LaidOut);
        let names: Vec<_> =
            laid_out.map(|member| self.writer.globals[&member.entry()].clone()).collect();
        if !names.is_empty() {
            let (text, defined) = scaffold::skeleton(&names);
            self.writer.put(text);
            self.exposed.extend(defined);
        }
    }

    /// Joins the entries of constructors, and of destructors, into one list each.
    fn structors(&mut self) {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for member in &self.unit.members {
            let global = self.sources.global(member.entry());
            if matches!(global.shape, Shape::Structor { .. }) {
                let listed = &self.sources.listing(member.module).globals[member.global];
                let list = lists.entry((&global.name, global.address_space)).or_default();
                list.push((member.module, listed));
            }
        }
        let writer = &mut self.writer;
        for ((name, space), entries) in lists {
            let (count, start) = (entries.len(), writer.text.len());
            writer.put(format!("@{name} = appending addrspace({space}) global [{count} x "));
            writer.piece(entries[0].0, &entries[0].1.head);
            for (place, (module, listed)) in entries.into_iter().enumerate() {
                writer.put(if place == 0 { "] [" } else { ", " });
                writer.piece(module, &listed.head);
                writer.put(" ");
                writer.piece(module, &listed.tail);
            }
            writer.put("]\n");
            if name == priorities::CONSTRUCTORS && self.unit.part != Part::Alone {
                let list = priorities::spread(&writer.text.split_off(start));
                writer.put(list);
            }
        }
    }

    fn named_metadata(&mut self, name: &str, nodes: &[Entry]) {
        if !nodes.is_empty() {
            self.writer.put(format!("!{name} = "));
            self.writer.tuple(nodes);
            self.writer.put("\n");
        }
    }

    /// The nodes that `modules` list under `name`.
    fn listed_under(&self, name: &str, modules: &[usize]) -> Vec<Entry> {
        let of = |module: &usize| {
            let module = *module;
            self.sources.listing(module).named(name).map(move |node| (module, node as usize))
        };
        modules.iter().flat_map(of).collect()
    }

    /// Whether a function may come to look up work-group memory by its kernel's number. That depends
    /// on the other kernels, so a unit's may where the whole program's does not.
    fn may_need_kernel_number(&self) -> bool {
        let globals = || self.unit.members.iter().map(|member| self.sources.global(member.entry()));
        self.sources.family == Family::Amdgpu
            && globals().any(|global| global.address_space == WORKGROUP_MEMORY)
            && globals().any(|global| global.shape == Shape::Function)
    }

    fn finish(mut self) -> Rendered {
        let (sources, may_need_kernel_number) = (self.sources, self.may_need_kernel_number());
        let defined: HashSet<_> = self.unit.members.iter().map(Member::entry).collect();
        self.writer.globals.retain(|entry, _| defined.contains(entry));
        self.writer.flush_attributes();

        for name in metadata::OF_CODE {
            self.named_metadata(name, &self.listed_under(name, &self.code_modules));
        }
        let mut seen = HashSet::new();
        let modules = self.unit.members.iter().map(|member| member.module);
        let modules: Vec<_> = modules.filter(|module| seen.insert(*module)).collect();
        let mut annotations = self.listed_under(metadata::ANNOTATIONS, &modules);
        annotations.retain(|(module, node)| {
            let subject = sources.listing(*module).metadata[*node].holes(Table::Globals).next();
            subject.is_some_and(|global| defined.contains(&(*module, global)))
        });
        self.named_metadata(metadata::ANNOTATIONS, &annotations);
        // A variable in a namespace does not lead to the compile unit that lists it.
        for compile_unit in self.listed_under("llvm.dbg.cu", &modules) {
            self.writer.add_if_it_lists_any(compile_unit);
        }
        let compile_units = self.writer.flush_metadata();
        self.named_metadata("llvm.dbg.cu", &compile_units);

        let mut flags = sources.flags.clone();
        let described = compile_units.iter().map(|(module, _)| module);
        for module in self.code_modules.iter().chain(described) {
            flags.add_own(&sources.summaries[*module]);
        }
        self.writer.finish_with_named("llvm.module.flags", flags.nodes());

        // Types must be defined before the code that uses them.
        let body = std::mem::take(&mut self.writer.text);
        // NVPTX hashes this name, which is LTO's own, into the symbols of constructors.
        self.writer.put("source_filename = \"ld-temp.o\"\n");
        self.writer.put(modules.first().map_or(&[][..], |module| &sources.listing(*module).header));
        self.writer.flush_types();
        let mut text = [self.writer.text, body].concat();
        dispatch::trim(&mut text);
        if may_need_kernel_number {
            text = text.replace(scaffold::NO_KERNEL_NUMBER, "");
        }
        Rendered {
            text: text.into(),
            stand_ins: self.writer.names.stand_ins,
            exposed: self.exposed,
            by_name: self.by_name,
        }
    }
}

/// A reference to `real`, which is spelled `name`, from a module that declared it as `declared`.
fn cast(name: &[u8], real: &Global, declared: &Global) -> Vec<u8> {
    let (from, to) = (real.address_space, declared.address_space);
    if from == to {
        return name.to_vec();
    }
    let opening = format!("addrspacecast (ptr addrspace({from}) ");
    [opening.as_bytes(), name, format!(" to ptr addrspace({to}))").as_bytes()].concat()
}
