//! Symbol resolution, against what `ld.lld --save-temps=resolution` says of the same modules.

use crate::case::Case;
use crate::configs::Language;
use crate::modules::{assemble, candidate, symbols_of};
use crate::support::*;
use bstr::BString;
use offlink::format::symbols::Visibility;
use offlink::resolve::{self, Fate, Need, Resolution};
use std::collections::{BTreeMap, BTreeSet};

/// For each defined symbol: the file whose definition prevails, and whether it stays visible.
type Verdicts = BTreeMap<BString, (String, bool)>;

#[derive(Default)]
struct Link {
    objects: Vec<String>,
    members: Vec<String>,
}

impl Link {
    /// The files that lld takes, in its order, and its verdicts.
    fn by_lld(&self, project: &Project) -> (Vec<String>, Verdicts) {
        project.run(&format!(
            "ld.lld-22 -shared -z muldefs --noinhibit-exec --save-temps=resolution --lto-O0 \
             --lto-emit-llvm -o out {} --start-lib {} --end-lib",
            self.objects.join(" "),
            self.members.join(" ")
        ));
        let (mut taken, mut verdicts) = (Vec::new(), Verdicts::new());
        for line in text(&project.read("out.resolution.txt")).lines() {
            match line.strip_prefix("-r=").map(|line| Vec::from_iter(line.split(','))).as_deref() {
                Some([file, name, flags]) if flags.contains('p') => {
                    verdicts.insert((*name).into(), (file.to_string(), flags.contains('x')));
                }
                Some(_) => {}
                None => taken.push(line.to_owned()),
            }
        }
        // LTO itself keeps what `llvm.used` lists, so the linker does not mark that.
        let symbols = taken.iter().flat_map(|file| symbols_of(project, file));
        for symbol in symbols.filter(|symbol| symbol.pinned) {
            verdicts.entry(symbol.name).and_modify(|(_, is_visible)| *is_visible = true);
        }
        (taken, verdicts)
    }

    fn taken_by_offlink(&self, project: &Project, members: Need) -> Vec<String> {
        let files = [&self.objects[..], &self.members].concat();
        let tables = Vec::from_iter(files.iter().map(|file| symbols_of(project, file)));
        let need = |number| if number < self.objects.len() { Need::Always } else { members };
        let candidates = tables.iter().enumerate().map(|(n, table)| candidate(table, need(n)));
        let order = resolve::select(&Vec::from_iter(candidates), &[]);
        order.into_iter().map(|number| files[number].clone()).collect()
    }

    /// How offlink's result differs from lld's.
    fn differences(&self, project: &Project) -> Vec<String> {
        let (llds_files, llds) = self.by_lld(project);
        let files = self.taken_by_offlink(project, Need::IfReferenced);
        if BTreeSet::from_iter(&files) != BTreeSet::from_iter(&llds_files) {
            return vec![format!("takes {files:?}, and lld {llds_files:?}")];
        }
        let ours = verdicts(project, &files, &[]);
        assert!(!llds.is_empty());
        let names = BTreeSet::from_iter(ours.keys().chain(llds.keys()));
        let differing = names.into_iter().filter(|name| ours.get(*name) != llds.get(*name));
        differing
            .map(|name| format!("{name}: {:?}, and lld {:?}", ours.get(name), llds.get(name)))
            .collect()
    }
}

fn verdicts(project: &Project, files: &[String], registered: &[BString]) -> Verdicts {
    let tables = Vec::from_iter(files.iter().map(|file| symbols_of(project, file)));
    let mut candidates = Vec::from_iter(tables.iter().map(|table| candidate(table, Need::Always)));
    candidates[0].registered.extend(registered);
    let resolution = Resolution::new(&Vec::from_iter(&candidates), &[]);
    let verdict = |name: &BString| {
        let (module, fate) = resolution.prevailing(name)?;
        let is_kept = matches!(fate, Fate::Kept { .. });
        if registered.contains(name) {
            assert!(matches!(fate, Fate::Kept { visibility: Visibility::Protected, .. }));
        }
        Some((name.clone(), (files[module].clone(), is_kept)))
    };
    tables.iter().flatten().filter_map(|symbol| verdict(&symbol.name)).collect()
}

/// One module's definition or declaration of a symbol. Even numbers are variables.
fn mention(random: &mut fastrand::Rng, number: usize, is_defined: bool, is_strong: bool) -> String {
    let visibility = ["", "", "", "hidden", "protected"][random.usize(..5)];
    let address = ["", "unnamed_addr", "local_unnamed_addr"][random.usize(..3)];
    let linkage = match (is_defined, is_strong) {
        (_, true) => "external",
        (false, _) => "extern_weak",
        // A symbol that is both common and inline has a test of its own.
        _ if number.is_multiple_of(4) => ["weak", "linkonce", "common"][random.usize(..3)],
        _ => ["weak", "weak_odr", "linkonce", "linkonce_odr", "linkonce_odr"][random.usize(..5)],
    };
    match (number % 2, is_defined) {
        (0, true) => format!(
            "@s{number} = {} {visibility} {address} global i32 0\n",
            linkage.replace("external", "")
        ),
        (0, false) => format!("@s{number} = {linkage} {visibility} {address} global i32\n"),
        (_, true) => {
            format!("define {linkage} {visibility} void @s{number}() {address} {{ ret void }}\n")
        }
        (_, false) => format!("declare {linkage} {visibility} void @s{number}() {address}\n"),
    }
}

fn generated(
    project: &Project,
    seed: usize,
    objects: usize,
    members: usize,
    symbols: usize,
) -> Link {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let mut modules = vec![String::new(); objects + members];
    for number in 0..symbols {
        let strong_definer = random.usize(..modules.len() * 3);
        for (place, module) in modules.iter_mut().enumerate() {
            *module += &match random.u8(..10) {
                _ if place == strong_definer => mention(&mut random, number, true, true),
                0..3 => mention(&mut random, number, true, false),
                kind @ 3..6 => mention(&mut random, number, false, kind > 3),
                _ => continue,
            };
        }
    }
    modules[0] += "@entry = global i8 0\n";
    let mut names = Vec::from_iter((0..modules.len()).map(|number| format!("{number}.bc")));
    names.iter().zip(&modules).for_each(|(name, module)| assemble(project, name, module));
    Link { members: names.split_off(objects), objects: names }
}

fn assert_generated_agree(seeds: usize, objects: usize, members: usize, symbols: usize) {
    let project = Project::new("cpu22");
    for seed in 0..seeds {
        let differences =
            generated(&project, seed, objects, members, symbols).differences(&project);
        assert_eq!(differences, [""; 0], "seed {seed}");
    }
}

#[test]
fn of_generated_objects() {
    assert_generated_agree(repeats("OFFLINK_TEST_PROGRAMS", 2), 4, 0, 200);
}

#[test]
fn of_generated_archives() {
    // With many symbols, nearly every member is needed.
    for symbols in [4, 12] {
        assert_generated_agree(4 * repeats("OFFLINK_TEST_PROGRAMS", 2), 1, 4, symbols);
    }
}

/// Compiles the device code of a case, without optimising it.
fn device_modules(case: &Case, project: &Project) -> Link {
    let config = &project.config;
    let language = match case.language {
        Language::OpenMpC => "-x c".into(),
        Language::OpenMpCxx => config.compile_flags.clone(),
        Language::HipAndCuda => format!("{} -include {SUPPORT}/gpu.h", config.compile_flags),
    };
    case.files.iter().for_each(|(name, source)| project.write(name, source));
    let sources = case.files.iter().map(|(name, _)| name).filter(|name| !name.ends_with(".h"));
    let mut steps = Vec::from_iter(case.all("compile").into_iter().map(String::from));
    if steps.is_empty() {
        steps
            .extend(sources.map(|name| format!("{name} -o {}.o", name.split('.').next().unwrap())));
    }
    let mut link = Link::default();
    for step in steps.iter().filter(|step| !step.contains("-fno-openmp")) {
        let object = step.rsplit(' ').next().unwrap();
        let own = case.all("flags").join(" ");
        let own = Vec::from_iter(own.split(' ').filter(|flag| !flag.starts_with("--offload-arch")));
        let flags = format!("{} {} {language}", config.flags, own.join(" "));
        project.run(&format!(
            "{} {flags} -w -c {step} -O0 -nogpulib --offload-device-only --no-gpu-bundle-output -emit-llvm",
            config.driver
        ));
        if config.name.starts_with("cuda") || config.name.starts_with("nv") {
            // lld has no NVIDIA target, and resolves symbols alike for all.
            project.run(&format!("opt-22 -mtriple=x86_64-pc-linux-gnu {object} -o {object}"));
        }
        let is_member = case.all("run").iter().any(|run| run.split(' ').any(|word| word == object));
        if is_member { &mut link.members } else { &mut link.objects }.push(object.into());
    }
    link
}

#[test]
fn of_the_cases() {
    let dir = std::path::Path::new(SUPPORT).with_file_name("cases/programs");
    let mut differences = Vec::new();
    for file in dir.read_dir().unwrap() {
        let cases = Case::read(&file.unwrap().path());
        let cheapest_first = ["cpu22-lto", "hip22", "amd22", "cuda22-lto", "nv22-lto"];
        let case = cheapest_first
            .iter()
            .find_map(|config| cases.iter().find(|case| case.config == *config));
        let case = case.unwrap_or(&cases[0]);
        let project = Project::new(&case.config);
        let found = device_modules(case, &project).differences(&project);
        differences.extend(found.iter().map(|difference| format!("{}: {difference}", case.name)));
    }
    assert_eq!(differences, [""; 0]);
}

#[test]
fn unlike_lld_it_keeps_a_hidden_symbol_that_the_host_registers() {
    let project = Project::new("cpu22");
    assemble(&project, "a.bc", "@registered = hidden global i8 0\n@other = hidden global i8 0");
    let link = Link { objects: vec!["a.bc".into()], members: Vec::new() };
    let (files, mut expected) = link.by_lld(&project);
    let llds = expected.insert("registered".into(), ("a.bc".into(), true));
    assert_eq!(llds, Some(("a.bc".into(), false)));
    assert_eq!(verdicts(&project, &files, &["registered".into()]), expected);
}

#[test]
fn unlike_lld_it_keeps_a_common_symbol_that_an_inline_variable_repeats() {
    let project = Project::new("cpu22");
    assemble(&project, "a.bc", "@both = common global i8 0");
    assemble(&project, "b.bc", "@both = linkonce_odr unnamed_addr global i8 0");
    let link = Link { objects: vec!["a.bc".into(), "b.bc".into()], members: Vec::new() };
    let difference = r#"both: Some(("a.bc", true)), and lld Some(("a.bc", false))"#;
    assert_eq!(link.differences(&project), [difference]);
}

#[test]
fn unlike_lld_it_takes_members_with_offload_code_that_the_host_may_use() {
    let project = Project::new("cpu22");
    let modules = [
        ("main", "@strong = global i8 0\n@weak = weak global i8 0\n@needed = external global i8"),
        ("needed", "@needed = hidden global i8 0"),
        ("visible", "@visible = global i8 0"),
        ("overriding", "@weak = hidden global i8 0"),
        ("hidden", "@hidden = hidden global i8 0"),
        ("repeating", "@strong = global i8 0\n@more = global i8 0"),
    ];
    modules.iter().for_each(|(name, source)| assemble(&project, name, source));
    let names = modules.map(|(name, _)| name.to_owned());
    let link = Link { objects: names[..1].into(), members: names[1..].into() };
    assert_eq!(link.by_lld(&project).0, names[..2]);
    assert_eq!(link.taken_by_offlink(&project, Need::IfOfUseOrStronger), names[..4]);
    assert_eq!(link.taken_by_offlink(&project, Need::UnlessRepeated), names[..5]);
}
