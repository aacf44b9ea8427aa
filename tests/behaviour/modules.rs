//! Small modules of IR, taken through LLVM's own tools and then offlink's planner.

use crate::support::*;
use offlink::format::symbols::{self, Symbol};
use offlink::format::target::Family;
use offlink::ir::{self, Sources};
use offlink::obstacle::Refusal;
use offlink::plan::{self, Grain, Program};
use offlink::resolve::{Candidate, Need, Repeats, Resolution};

/// LLVM writes a symbol table only for a module that has these.
const HEADER: &str = "target datalayout = \"e\"\ntarget triple = \"x86_64-pc-linux-gnu\"\n";

/// Writes `source` as the bitcode file `name`.
#[track_caller]
pub fn assemble(project: &Project, name: &str, source: &str) {
    project.write("module.ll", [HEADER, source].concat());
    project.run(&format!("llvm-as-22 module.ll -o {name}"));
}

pub fn symbols_of(project: &Project, name: &str) -> Vec<Symbol> {
    symbols::read(&project.read(name)).unwrap().unwrap()
}

pub fn candidate(symbols: &[Symbol], need: Need) -> Candidate<'_> {
    Candidate { symbols, registered: Vec::new(), is_bitcode: true, need, may_repeat: Repeats::None }
}

/// The text of each unit, with single spaces.
#[track_caller]
pub fn units(project: &Project, sources: &[&str]) -> Result<Vec<String>, Refusal> {
    let (mut tables, mut summaries, mut listings) = (Vec::new(), Vec::new(), Vec::new());
    for source in sources {
        assemble(project, "module.bc", source);
        let table = symbols_of(project, "module.bc");
        let (summary, listing) = ir::parse(project.run("llvm-dis-22 module.bc -o -").as_bytes());
        assert!(summary.obstacle.is_some() || summary.agrees_with(&table), "{source}");
        tables.push(table);
        summaries.push(summary);
        listings.push(listing);
    }
    let candidates = Vec::from_iter(tables.iter().map(|table| candidate(table, Need::Always)));
    let program = Program {
        summaries: &Vec::from_iter(&summaries),
        is_in_archive: &vec![false; sources.len()],
        resolution: &Resolution::new(&Vec::from_iter(&candidates), &[]),
        family: Family::Amdgpu,
        exports_only_kernels: false,
        is_compiled_by_programs: false,
        is_optimised: true,
        overlooks_memory: false,
        unbounded: &Default::default(),
    };
    let plan = plan::plan(&program, Grain::Kernel, &plan::Cutting::Nothing)?;
    let sources = Sources {
        family: program.family,
        is_for_linker: false,
        flags: &plan.flags,
        summaries: &summaries,
        listings: listings.iter().enumerate().collect(),
    };
    let render = |unit| {
        let rendered = text(&ir::render(unit, &sources).text);
        let tidy = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ") + "\n";
        rendered.lines().map(tidy).collect()
    };
    Ok(plan.units.iter().map(render).collect())
}

/// A kernel `k`, with the arguments `%0` and `%1`.
pub fn kernel(body: &str) -> String {
    format!("define amdgpu_kernel void @k(ptr %0, i32 %1) {{\n{body}\nret void\n}}\n")
}

/// Module flags, each given by how it merges, its name and its value.
pub fn flags(flags: &[(u32, &str, u32)]) -> String {
    let node =
        |(how, name, value): &(u32, &str, u32)| format!("!{{i32 {how}, !\"{name}\", i32 {value}}}");
    let numbers = Vec::from_iter((0..flags.len()).map(|n| format!("!{n}")));
    let nodes =
        numbers.iter().zip(flags).map(|(number, flag)| format!("{number} = {}\n", node(flag)));
    format!("!llvm.module.flags = !{{{}}}\n{}", numbers.join(", "), nodes.collect::<String>())
}
