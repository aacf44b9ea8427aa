//! What must be true of a case, as far as can be seen without a GPU.

use crate::build::Build;
use crate::case::Case;
use crate::hit;
use crate::leftovers::Leftovers;
use crate::support::{Project, Run, images};

/// Wrong programs are reported first, since they matter more than lost reuse.
pub fn run(case: &Case, project: Project, leftovers: &Leftovers) {
    let build = Build::new(case, project);
    if !leftovers.copy_to(case, &build.project) {
        build.compile(|_| true);
        // First, so that a case that stock cannot pass is not taken for a fault of offlink's.
        if !case.has("stock is wrong") {
            build.link_with_stock("stock");
            check_output(&build, "stock", "prints");
        }
        leftovers.keep(case, &build.project);
    }
    let cold_messages = build.link("app").passes().stderr;
    let mut bypasses = vec![build.bypasses()];
    // Kernels of one small file would otherwise share a unit, and prove nothing.
    build.link_split("finest", "kernel");
    bypasses.push(build.bypasses());

    check_expectations(&build, "app", "prints");
    check_expectations(&build, "finest", "prints");
    if !case.has("stock is wrong") {
        compare_with_stock(&build);
        // Without libLLVM it is the same whole image, made by the same tools.
        if !case.config.ends_with("-static") {
            compare_unsplit_with_stock(&build);
        }
    }
    hit::check(&build, &cold_messages);
    let misses = build.edit().then(|| relink_after_edit(&build));

    let expected = Vec::from_iter(not_split(case).map(|reason| format!("not split: {reason}")));
    assert_eq!(bypasses, [expected.clone(), expected], "bypasses, by default and by kernel");
    if let Some(misses) = misses.filter(|_| is_split(case)) {
        assert_eq!(Some(&*misses).filter(|list| !list.is_empty()), case.one("then misses"));
    }
}

fn not_split(case: &Case) -> Option<&str> {
    let is_ptx = matches!(case.config.as_str(), "nv19" | "nv22");
    case.one("not split").or(is_ptx.then_some("device code compiled without -foffload-lto"))
}

fn is_split(case: &Case) -> bool {
    let has_lto = ["-lto", "amd", "hip"].iter().any(|part| case.config.contains(part));
    has_lto && not_split(case).is_none()
}

fn check_output(Build { case, project, .. }: &Build, program: &str, prints: &str) {
    if project.config.is_cpu() {
        assert_eq!(Some(&*project.output_of(program)), case.one(prints), "{program}");
    }
}

fn check_expectations(build @ Build { case, project, .. }: &Build, program: &str, prints: &str) {
    check_output(build, program, prints);
    if project.config.is_cpu() || !(case.has("image has") || case.has("image holds")) {
        return;
    }
    let image = &project.images(program)[0];
    let symbols = images::exported(image);
    for name in case.all("image has") {
        assert!(symbols.contains(name), "{program} has no {name} in {symbols:?}");
    }
    for word in case.all("image holds") {
        let bytes = u32::from_str_radix(word.trim_start_matches("0x"), 16).unwrap().to_le_bytes();
        assert!(image.bytes.windows(4).any(|found| found == bytes), "{program} holds no {word}");
    }
}

/// CUDA and HIP programs print their calls to the runtime; see `support/recorder.c`.
fn compare_calls_with_stock(project: &Project, programs: &[&str]) {
    if !project.config.is_openmp() {
        let expected = project.output_of("stock");
        for program in programs {
            assert_eq!(project.output_of(program), expected, "{program} against stock");
        }
    }
}

fn compare_with_stock(Build { case, project, .. }: &Build) {
    compare_calls_with_stock(project, &["app", "finest"]);
    if !project.config.is_cpu() {
        for (program, directive) in [("app", "needs more"), ("finest", "needs more by kernel")] {
            project.assert_kernels_match(program, "stock");
            let hungrier = project.kernels_that_need_more(program, "stock");
            assert_eq!(!hungrier.is_empty(), case.has(directive), "{directive}: {hungrier:?}");
            if case.has("same as stock") {
                let compared = project.json(&format!("compare stock {program}"));
                for kernel in compared[0]["kernels"].as_array().unwrap() {
                    assert_eq!(kernel["verdict"], "same", "{kernel}");
                }
            }
        }
    }
}

fn compare_unsplit_with_stock(build @ Build { case, project, .. }: &Build) {
    build.link_split("whole", "off");
    check_output(build, "whole", "prints");
    compare_calls_with_stock(project, &["whole"]);
    if !project.config.is_cpu() {
        let bytes = |program| Vec::from_iter(project.images(program).into_iter().map(|i| i.bytes));
        let differs = bytes("whole") != bytes("stock");
        assert_eq!(
            differs,
            case.has("unsplit differs"),
            "whether the unsplit image differs from stock's"
        );
    }
}

/// Returns the misses of the stages that `then misses` names, in its form.
fn relink_after_edit(build @ Build { case, project, .. }: &Build) -> String {
    build.link("app").passes();
    let listed = case.one("then misses").unwrap_or_default().split_whitespace();
    let stages = listed.map(|count| count.split_once('=').unwrap().0);
    let misses = Vec::from_iter(stages.map(|stage| format!("{stage}={}", project.counts(stage).1)));
    check_expectations(build, "app", "then prints");
    if project.config.is_cpu() {
        build.link_split("finest", "kernel");
        check_output(build, "finest", "then prints");
    }
    let mut cold = build.link("app");
    cold.env("OFFLINK_JOBS", "1");
    assert!(project.read("app") == project.cold(cold), "the relink differs from a cold link");
    misses.join(" ")
}
