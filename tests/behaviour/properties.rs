//! Seeded properties of the parsers, the keys and the planner.

use offlink::args::linker::LinkerLine;
use offlink::args::response;
use offlink::cache::Kind;
use offlink::format::symbols::{Symbol, Visibility};
use offlink::format::target::{Family, Target};
use offlink::format::{bundle, container, depfile};
use offlink::ir::{self, Global, Role, Shape, Summary, Use};
use offlink::plan::{self, Grain, Program};
use offlink::resolve::{Candidate, Need, Repeats, Resolution};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

fn word() -> impl Strategy<Value = OsString> {
    vec(prop_oneof![1..=255u8, prop::sample::select(b"-=lLo \"'\\$#".to_vec())], 1..10)
        .prop_map(OsString::from_vec)
}

fn target() -> impl Strategy<Value = Target> {
    (900..1200, prop::sample::select(vec!["", ":xnack+", ":sramecc-:xnack-"])).prop_map(
        |(number, features)| Target::new("amdgcn-amd-amdhsa", &format!("gfx{number}{features}")),
    )
}

/// A definition: its shape, whether it is constant or calls through a pointer, and what it uses.
type Sketch = (Shape, bool, Vec<(usize, Use)>);

fn program() -> impl Strategy<Value = Vec<Sketch>> {
    let shape = prop::sample::select(vec![
        Shape::Kernel,
        Shape::Function,
        Shape::Function,
        Shape::Variable,
    ]);
    let how = prop_oneof![8 => Just(Use::Call), 2 => Just(Use::Load), 1 => Just(Use::Address)];
    vec((shape, prop::bool::weighted(0.1), vec((0..99usize, how), 0..3)), 2..16)
}

/// Each definition gets a module to itself, which declares all the others.
fn modules(program: &[Sketch]) -> Vec<(Summary, Vec<Symbol>)> {
    let module = |(own, (shape, flag, uses)): (usize, &Sketch)| {
        let declare = |(number, sketch): (usize, &Sketch)| Global {
            name: format!("s{number}").into(),
            shape: sketch.0,
            ..Global::default()
        };
        let mut globals: Vec<_> = program.iter().enumerate().map(declare).collect();
        let uses = uses
            .iter()
            .map(|(used, how)| (used % program.len(), *how))
            .filter(|(used, _)| program[*used].0 != Shape::Kernel);
        let fitting = |(used, how): (usize, Use)| match (*shape, program[used].0, how) {
            (Shape::Variable, ..)
            | (_, Shape::Variable, Use::Call)
            | (_, Shape::Function, Use::Load) => (used as u32, Use::Address),
            _ => (used as u32, how),
        };
        let (is_constant, calls_indirectly) =
            (*flag && *shape == Shape::Variable, *flag && *shape != Shape::Variable);
        globals[own] = Global {
            is_defined: true,
            is_constant,
            calls_indirectly,
            uses: uses.map(fitting).collect(),
            ..globals[own].clone()
        };
        let visibility =
            if *shape == Shape::Kernel { Visibility::Protected } else { Visibility::Hidden };
        let symbol = Symbol {
            name: globals[own].name.clone(),
            defined: true,
            visibility,
            ..Symbol::default()
        };
        (Summary { globals, ..Summary::default() }, vec![symbol])
    };
    program.iter().enumerate().map(module).collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn response_files_round_trip(words in vec(word(), 0..8)) {
        prop_assert_eq!(response::split(&response::join(&words)), words);
    }

    #[test]
    fn linker_arguments_are_forwarded_as_written(words in vec(word(), 0..8)) {
        prop_assert_eq!(Vec::from_iter(LinkerLine::parse(words.clone()).words()), words);
    }

    #[test]
    fn dependency_files_round_trip(words in vec(word(), 1..5)) {
        let is_expressible = |word: &OsString| !word.as_encoded_bytes().iter().any(|byte| b"\n\\".contains(byte));
        let files: Vec<std::path::PathBuf> = words.into_iter().filter(is_expressible).map(Into::into).chain(["a".into()]).collect();
        prop_assert_eq!(depfile::parse(&depfile::write("out".as_ref(), &files), true).unwrap(), files);
    }

    #[test]
    fn containers_and_bundles_round_trip(images in vec((target(), vec(any::<u8>(), 0..50)), 1..4)) {
        let joined: Vec<_> = images.iter().flat_map(|(target, image)| container::write_openmp(target, image).0).collect();
        let found = container::parse(&joined).unwrap().into_iter().map(|found| (found.label.target, joined[found.range].to_vec()));
        prop_assert_eq!(&Vec::from_iter(found), &images);
        let borrowed: Vec<_> = images.iter().map(|(target, image)| (target, image.as_slice())).collect();
        prop_assert_eq!(bundle::parse(&bundle::write("host-x86_64-unknown-linux-gnu-", &borrowed)).unwrap(), images);
    }

    #[test]
    fn keys_are_equal_only_if_their_fields_are(a in vec((0..2usize, vec(0..2u8, 0..3)), 0..3), b in vec((0..2usize, vec(0..2u8, 0..3)), 0..3)) {
        static KIND: Kind = Kind { stage: "test", name: "test", counted: false, remote: false };
        let key = |fields: &[(usize, Vec<u8>)]| fields.iter().fold(KIND.key(), |key, (tag, value)| key.field(["", "\0"][*tag], value)).finish();
        prop_assert_eq!(key(&a) == key(&b), a == b);
    }

    #[test]
    fn plans_keep_calls_state_and_pointers_sound(program in program(), cuts in any::<bool>()) {
        prop_assume!(program.iter().any(|sketch| sketch.0 == Shape::Kernel));
        let cutting = if cuts { plan::Cutting::AllBut(Default::default()) } else { plan::Cutting::Nothing };
        let modules = modules(&program);
        let candidate = |symbols| Candidate { symbols, registered: Vec::new(), is_bitcode: true, need: Need::Always, may_repeat: Repeats::None };
        let candidates: Vec<_> = modules.iter().map(|(_, symbols)| candidate(symbols)).collect();
        let resolution = Resolution::new(&Vec::from_iter(&candidates), &[]);
        let summaries: Vec<_> = modules.iter().map(|(summary, _)| summary).collect();
        let plan = plan::plan(&Program { summaries: &summaries, is_in_archive: &vec![false; summaries.len()], resolution: &resolution, family: Family::Amdgpu, exports_only_kernels: false, is_compiled_by_programs: false, is_optimised: true, overlooks_memory: false, unbounded: &Default::default() }, Grain::Kernel, &cutting).unwrap();

        let uses = |number: usize| summaries[number].globals[number].uses.iter().map(|(used, how)| (*used as usize, *how));
        let is_import = |member: &&ir::Member| matches!(member.role, Role::Imported { .. });
        let defined = |unit: &ir::Unit| BTreeSet::from_iter(unit.members.iter().filter(|m| !is_import(m)).map(|m| m.module));
        let definers = |number| plan.units.iter().filter(|unit| defined(unit).contains(&number)).count();
        let mut units_with_pointers = 0;
        for unit in &plan.units {
            let all_uses: Vec<_> = defined(unit).into_iter().flat_map(uses).collect();
            for (used, how) in all_uses.iter().copied() {
                let is_variable = program[used].0 == Shape::Variable;
                let is_imported = unit.members.iter().filter(is_import).any(|member| member.module == used);
                prop_assert!(defined(unit).contains(&used) || is_imported && (is_variable || how == Use::Address && unit.part == ir::Part::Callers));
                prop_assert!(!is_variable || how == Use::Load || definers(used) == 1, "s{} has an address, and so one definition", used);
            }
            for import in unit.members.iter().filter(is_import) {
                let exports = |m: &&ir::Member| m.module == import.module && matches!(m.role, Role::Exposed { .. });
                prop_assert_eq!(plan.units.iter().flat_map(|unit| &unit.members).filter(exports).count(), 1);
            }
            let calls_indirectly = defined(unit).iter().any(|number| summaries[*number].globals[*number].calls_indirectly);
            let takes_address = all_uses.iter().any(|(used, how)| *how == Use::Address && program[*used].0 == Shape::Function);
            let is_callees = unit.part == ir::Part::Callees;
            prop_assert!(!is_callees || cuts && !takes_address);
            units_with_pointers += usize::from(!is_callees && (calls_indirectly || takes_address));
        }
        prop_assert!(units_with_pointers <= 1);
        prop_assert!((0..program.len()).all(|number| program[number].0 != Shape::Kernel || definers(number) == 1));
    }
}
