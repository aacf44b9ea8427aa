//! The text of each unit, and the hash under which it is cached.

use super::image_link::ImageLink;
use super::route::Compiler;
use super::summaries::Summaries;
use crate::cache::digest;
use crate::ir::{self, Flags, Part, Rendered, Sources, StandIns, Summary, Unit, scaffold};
use crate::llvm::Source;
use crate::{kinds, lock};
use anyhow::{Result, ensure};
use blake3::Hash;
use bstr::BString;
use hashbrown::{HashMap, HashSet};
use std::sync::Mutex;

/// How many bytes of unit text wait in memory to be compiled. The rest is rendered again.
const MAX_WAITING: usize = 64 << 20;

/// What is needed of a unit's text even if that need not be compiled.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct UnitKey {
    pub text: Hash,
    pub stand_ins: StandIns,
    /// If code is generated in a second step: the symbols that it must define.
    pub exposed: Vec<BString>,
    /// Those of them that are called by name across units, in the order of the members.
    pub by_name: Vec<BString>,
}

pub struct UnitTexts<'a> {
    pub link: &'a ImageLink<'a>,
    pub source: &'a Summaries<'a>,
    pub summaries: &'a [Summary],
    pub flags: &'a Flags,
    /// Texts that were rendered for their keys, by their hashes, and their size in all.
    pub waiting: Mutex<(HashMap<Hash, Source>, usize)>,
}

impl UnitTexts<'_> {
    pub fn take(&self, unit: &Unit, key: &UnitKey) -> Result<Source> {
        let waiting = lock(&self.waiting).0.remove(&key.text);
        let source = waiting.map_or_else(|| anyhow::Ok(self.render(unit)?.0), Ok)?;
        ensure!(digest(&source) == key.text, "a unit's text does not match its key");
        Ok(source)
    }

    fn render(&self, unit: &Unit) -> Result<(Source, UnitKey)> {
        let modules: HashSet<_> = unit.members.iter().map(|member| member.module).collect();
        let load = |module| Ok((module, self.source.listing(module)?));
        let listings: Vec<_> = modules.into_iter().map(load).collect::<Result<_>>()?;
        let sources = Sources {
            family: self.link.family,
            is_for_linker: self.link.route.compiler == Compiler::Programs,
            flags: self.flags,
            summaries: self.summaries,
            listings: listings.iter().map(|(module, listing)| (*module, &**listing)).collect(),
        };
        let Rendered { text, stand_ins, exposed, by_name } = ir::render(unit, &sources);
        let lasting =
            exposed.iter().filter(|name| unit.part != Part::Alone && !scaffold::is_skeleton(name));
        let lasting = lasting.cloned().collect();
        let source = Source::Unit { text, exposed };
        let key = UnitKey { text: digest(&source), stand_ins, exposed: lasting, by_name };
        Ok((source, key))
    }

    /// A unit is cached under its exact text. Its plan, which fixes that text, leads there faster.
    pub fn key(&self, unit: &Unit) -> Result<UnitKey> {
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
            .field("flags", self.flags)
            .field("stands alone", &(unit.part == Part::Alone))
            .field("members", &(modules, members));
        self.link.session.cached(&key.finish(), || {
            let (source, key) = self.render(unit)?;
            let (texts, size) = &mut *lock(&self.waiting);
            *size += source.size();
            if *size <= MAX_WAITING {
                texts.insert(key.text, source);
            }
            Ok(key)
        })
    }
}
