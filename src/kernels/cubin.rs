//! A kernel's figures, from the `.nv.*` sections of a cubin. NVIDIA does not document them; the
//! names of the attributes are those that `cuobjdump -elf` prints.

use super::Figures;
use super::hardware::NvidiaGpu;
use crate::format::Elf;
use anyhow::{Context, Result};
use hashbrown::{HashMap, HashSet};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

// In `.nv.info`, each with a symbol's number and a value.
const MIN_STACK_SIZE: u8 = 0x12;
const REGCOUNT: u8 = 0x2f;
const UNKNOWN_STACK: u32 = u32::MAX;
// In `.nv.info.FUNCTION`.
const MAX_THREADS: u8 = 0x05;
const REQNTID: u8 = 0x10;
const ANNOTATIONS: u8 = 0x55;
/// The kind of annotation that marks an instruction as a spill or a refill.
const SPILL_REFILL: u32 = 1;
/// The format of an attribute whose header gives its length. The others have their value there.
const SIZED: u8 = 4;

type Attributes = Vec<(u8, Vec<u32>)>;

pub fn figures(file: &Elf, processor: &str) -> Result<HashMap<String, Figures>> {
    let sections: HashMap<_, _> =
        file.sections().filter_map(|section| Some((section.name().ok()?, section))).collect();
    let contents = |name: &str| sections.get(name).map_or(Ok(&[][..]), |section| section.data());
    let size = |name: String| sections.get(&*name).map_or(0, |s| s.size().min(u32::MAX.into()));
    let info = |name: &str| attributes(contents(name)?).with_context(|| format!("damaged {name}"));

    let mut values = HashMap::new();
    for (attribute, words) in info(".nv.info")? {
        if let [symbol, value] = words[..] {
            values.insert((attribute, symbol), value);
        }
    }
    let mut functions = HashMap::new();
    for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
        let name = symbol.name()?;
        functions.insert(symbol.index().0 as u32, (name, info(&format!(".nv.info.{name}"))?));
    }
    let (gpu, calls) = (NvidiaGpu::new(processor), direct_calls(contents(".nv.callgraph")?));
    let figures = functions.iter().map(|(symbol, (name, own))| {
        let value = |attribute| values.get(&(attribute, *symbol)).copied().unwrap_or(0);
        let stack = Some(value(MIN_STACK_SIZE)).filter(|size| *size != UNKNOWN_STACK);
        let (registers, shared_bytes) =
            (value(REGCOUNT).into(), size(format!(".nv.shared.{name}")));
        let reached = reachable(*symbol, &calls).into_iter().filter_map(|f| functions.get(&f));
        let figures = Figures {
            registers,
            allocated_registers: gpu.allocated(registers),
            shared_bytes,
            stack_bytes: u64::from(stack.unwrap_or(0)) + size(format!(".nv.local.{name}")),
            has_dynamic_stack: stack.is_none(),
            spills: reached.map(|(_, attributes)| spills(attributes)).sum(),
            occupancy: gpu.warps(registers, shared_bytes, block_size(own)),
            ..Figures::default()
        };
        ((*name).to_owned(), figures)
    });
    Ok(figures.collect())
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

fn attributes(mut section: &[u8]) -> Result<Attributes> {
    let mut found = Vec::new();
    while let Some((&[format, attribute, low, high], rest)) = section.split_first_chunk() {
        let length = if format == SIZED { u16::from_le_bytes([low, high]) } else { 0 };
        let (value, rest) =
            rest.split_at_checked(length.into()).context("an attribute runs past its end")?;
        found.push((attribute, words(value)));
        section = rest;
    }
    Ok(found)
}

fn spills(attributes: &Attributes) -> u64 {
    let annotations = attributes.iter().filter(|(attribute, _)| *attribute == ANNOTATIONS);
    let marks = annotations.flat_map(|(_, words)| words.chunks(2));
    marks.filter(|mark| mark[0] == SPILL_REFILL).count() as u64
}

/// The most threads in a block, if the kernel says.
fn block_size(attributes: &Attributes) -> Option<u64> {
    let (_, sides) = attributes.iter().find(|(name, _)| matches!(*name, MAX_THREADS | REQNTID))?;
    Some(sides.iter().fold(1u32, |all, side| all.saturating_mul(*side)).into())
}

/// The call graph is several lists of pairs, each opened by a pair that starts with 0. The first
/// list has callers and their callees.
fn direct_calls(section: &[u8]) -> HashMap<u32, Vec<u32>> {
    let mut calls = HashMap::<_, Vec<_>>::new();
    for [caller, callee] in words(section).as_chunks().0.iter().skip(1) {
        if *caller == 0 {
            break;
        }
        calls.entry(*caller).or_default().push(*callee);
    }
    calls
}

fn reachable(from: u32, calls: &HashMap<u32, Vec<u32>>) -> HashSet<u32> {
    let (mut seen, mut to_visit) = (HashSet::new(), vec![from]);
    while let Some(function) = to_visit.pop() {
        if seen.insert(function) {
            to_visit.extend(calls.get(&function).into_iter().flatten());
        }
    }
    seen
}
