//! The `lto` stage of a split image: plans its units, and compiles those that are not in the cache.

use super::assemble::{Compiled, Objects};
use super::image_link::ImageLink;
use super::route::Compiler;
use super::selection::Selection;
use super::summaries::Summaries;
use crate::cache::{Kind, digest};
use crate::exec::in_parallel;
use crate::format::target::Family;
use crate::format::{amdgpu_note, symbols};
use crate::ir::{self, Rendered, Role, Sources, StandIns, Summary, Unit};
use crate::llvm::Source;
use crate::obstacle::Refusal;
use crate::plan::{self, Grain, Plan, Program};
use crate::resolve::Fate;
use crate::sched::backend::Backend;
use crate::sched::work::{self, Task};
use crate::{kinds, lock};
use anyhow::{Result, ensure};
use blake3::Hash;
use bstr::BString;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Mutex;

/// The object with OpenMP's source locations. Nothing in it is optimised, and it holds paths.
static LAST_UNIT: Kind = kinds::helper("lto", "last unit");
/// How many bytes of unit text wait in memory to be compiled. The rest is rendered again.
const MAX_WAITING: usize = 64 << 20;

/// An object is not what its unit was planned to be.
#[derive(Debug)]
pub struct Unplanned(String);

impl std::error::Error for Unplanned {}

impl std::fmt::Display for Unplanned {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

pub struct Split<'a> {
    link: &'a ImageLink<'a>,
    selection: &'a Selection<'a>,
    source: Summaries<'a>,
    summaries: Vec<Summary>,
    pub plan: Plan,
    /// Texts that were rendered for their keys, by their hashes, and their size in all.
    waiting: Mutex<(HashMap<Hash, Source>, usize)>,
}

impl<'a> Split<'a> {
    pub fn plan(
        link: &'a ImageLink<'a>,
        selection: &'a Selection<'a>,
        grain: Grain,
    ) -> Result<Result<Self, Refusal>> {
        let source = Summaries::new(link, selection.bitcode().collect())?;
        let summaries = source.all()?;
        let _span = link.session.recorder.span("plan", &link.target.to_string());
        let is_in_archive: Vec<_> =
            source.modules.iter().map(|taken| taken.module.object.member.is_some()).collect();
        let program = Program {
            summaries: &Vec::from_iter(&summaries),
            is_in_archive: &is_in_archive,
            resolution: &selection.resolution,
            family: link.family,
            exports_only_kernels: link.command.lto.exports_only_kernels,
        };
        Ok(match plan::plan(&program, grain) {
            Ok(plan) => {
                Ok(Split { link, selection, source, summaries, plan, waiting: Mutex::default() })
            }
            Err(refusal) => Err(Refusal {
                module: refusal.module.map(|module| source.modules[module].number),
                ..refusal
            }),
        })
    }

    pub fn compile(&self) -> Result<Objects> {
        let (backend, units) = (self.link.backend()?, &self.plan.units);
        let (mut objects, mut stand_ins) =
            self.compile_units(&backend, units, &kinds::LTO, "unit")?;
        let mut imports = BTreeSet::new();
        for (unit, object) in units.iter().zip(&objects.files) {
            imports.extend(self.check(unit, object)?);
        }
        if let Some(last) = self.plan.last_unit(imports.iter()) {
            let (more, their_stand_ins) =
                self.compile_units(&backend, &[last], &LAST_UNIT, "data")?;
            objects.files.extend(more.files);
            stand_ins.extend(their_stand_ins);
        }
        if self.link.family == Family::Amdgpu {
            amdgpu_note::merge(&mut objects.files, |unit, name| stand_ins[unit].restore(name))?;
        }
        Ok(objects)
    }

    fn compile_units(
        &self,
        backend: &Backend,
        units: &[Unit],
        kind: &'static Kind,
        name: &str,
    ) -> Result<(Objects, Vec<StandIns>)> {
        let (link, session) = (self.link, self.link.session);
        let span = session.recorder.span("plan", "unit keys");
        let keys = in_parallel(session.jobs.limit(), units, |unit| self.text_hash(unit))?;
        drop(span);
        let settings = backend.add_to_key(kind.key());
        let tasks = units.iter().zip(&keys).map(|(unit, (text, _))| Task {
            key: settings.clone().field("unit", text).finish(),
            cost: unit.cost,
            kernels: &unit.kernels,
        });
        let outputs =
            work::run(session, &link.target.to_string(), &Vec::from_iter(tasks), |number| {
                let waiting = lock(&self.waiting).0.remove(&keys[number].0);
                let source =
                    waiting.map_or_else(|| anyhow::Ok(self.render(&units[number])?.0), Ok)?;
                ensure!(digest(&source) == keys[number].0, "a unit's text does not match its key");
                if let (Source::Unit { text, .. }, true) = (&source, session.keeps_files()) {
                    session.scratch.write(&link.file(&format!("{name}-{number}.ll")), text)?;
                }
                Ok(backend.work(source))
            })?;
        *lock(&self.waiting) = Default::default();
        let stand_ins: Vec<_> = keys.into_iter().map(|(_, stand_ins)| stand_ins).collect();
        let compiled = outputs.into_iter().zip(units).zip(&stand_ins);
        let compiled = compiled.map(|((output, unit), stand_ins)| Compiled {
            output,
            stand_ins,
            kernels: &unit.kernels,
        });
        Ok((link.finish(backend.product(), compiled.collect(), name)?, stand_ins))
    }

    fn render(&self, unit: &Unit) -> Result<(Source, StandIns)> {
        let modules: HashSet<_> = unit.members.iter().map(|member| member.module).collect();
        let load = |module| Ok((module, self.source.listing(module)?));
        let listings: Vec<_> = modules.into_iter().map(load).collect::<Result<_>>()?;
        let sources = Sources {
            family: self.link.family,
            is_for_linker: self.link.route.compiler == Compiler::Programs,
            flags: &self.plan.flags,
            summaries: &self.summaries,
            listings: listings.iter().map(|(module, listing)| (*module, &**listing)).collect(),
        };
        let Rendered { text, stand_ins, exposed } = ir::render(unit, &sources);
        Ok((Source::Unit { text, exposed }, stand_ins))
    }

    /// A unit is cached under its exact text. Its plan, which fixes that text, leads there faster.
    fn text_hash(&self, unit: &Unit) -> Result<(Hash, StandIns)> {
        // Two files may have one content, so the key also says which members share a module.
        let mut places = HashMap::new();
        let members = unit.members.iter().map(|member| {
            let next = places.len();
            (*places.entry(member.module).or_insert(next), member)
        });
        let members: Vec<_> = members.collect();
        let mut modules: Vec<_> = places
            .into_iter()
            .map(|(module, place)| (place, self.source.modules[module].module.scanned().hash))
            .collect();
        modules.sort_by_key(|(place, _)| *place);
        let key = kinds::UNIT_KEY
            .key()
            .field("LLVM", &self.source.reader_identity())
            .field("for the linker", &(self.link.route.compiler == Compiler::Programs))
            .field("flags", &self.plan.flags)
            .field("members", &(modules, members));
        self.link.session.cached(&key.finish(), || {
            let (source, stand_ins) = self.render(unit)?;
            let (hash, (texts, size)) = (digest(&source), &mut *lock(&self.waiting));
            *size += source.size();
            if *size <= MAX_WAITING {
                texts.insert(hash, source);
            }
            Ok((hash, stand_ins))
        })
    }

    /// Checks that an object defines what its unit exposes, and needs no other definition than was
    /// planned: code generation can add calls, and assembly can hide them. Returns what it needs.
    fn check(&self, unit: &Unit, object: &[u8]) -> Result<Vec<BString>> {
        let name = |member: &'_ ir::Member| {
            let global = &self.summaries[member.module].globals[member.global];
            member.promoted.clone().unwrap_or_else(|| global.name.clone())
        };
        let with_role = |wanted: fn(&Role) -> bool| {
            unit.members.iter().filter(move |m| wanted(&m.role)).map(name)
        };
        let imports: HashSet<_> = with_role(|role| matches!(role, Role::Imported { .. })).collect();
        let mut exposed: HashSet<_> =
            with_role(|role| matches!(role, Role::Exposed { .. })).collect();
        let mut needed = Vec::new();
        for symbol in symbols::read_elf(object)?.into_iter().filter(|symbol| !symbol.local) {
            // A cubin lists a texture as undefined, though it defines it.
            if exposed.remove(&symbol.name) && (symbol.defined || self.link.family == Family::Nvptx)
                || symbol.defined
            {
                continue;
            }
            // On a CPU, any code may call the one real definition.
            let is_planned = imports.contains(&symbol.name)
                || self.selection.resolution.prevailing(&symbol.name).is_none()
                || self.link.family == Family::Cpu && self.plan.exposed.contains(&symbol.name);
            ensure!(
                is_planned,
                Unplanned(format!("a unit needs {}, which was not planned", symbol.name))
            );
            needed.push(symbol.name);
        }
        match exposed.iter().min() {
            Some(name) => Err(Unplanned(format!("a unit does not define {name}")).into()),
            None => Ok(needed),
        }
    }

    /// The symbols that were taken for private, and yet are in a CPU image. Private copies have other
    /// names there, so a library that the linker found defines or needs these.
    pub fn private_names_in(&self, image: &[u8]) -> Result<Vec<BString>> {
        if self.link.family != Family::Cpu {
            return Ok(Vec::new());
        }
        let is_private = |name: &BString| {
            matches!(self.selection.resolution.prevailing(name), Some((_, Fate::Private { .. })))
                && !self.plan.exposed.contains(name)
        };
        Ok(symbols::read_elf(image)?
            .into_iter()
            .map(|symbol| symbol.name)
            .filter(is_private)
            .collect())
    }
}
