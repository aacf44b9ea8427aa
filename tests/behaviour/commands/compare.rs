//! `offlink compare`, and the figures behind it.

use crate::support::*;
use offlink::kernels::{self, Figures, Kernel};
use serde_json::{Value, json};

/// The exit status, and each kernel's name, verdict and faults.
fn compare(project: &Project, programs: &str) -> (i32, Value) {
    let output = project.offlink(&format!("compare --json {programs}")).output().unwrap();
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    let kernels = found[0]["kernels"].as_array().unwrap().iter();
    let brief =
        kernels.map(|kernel| json!([kernel["name"], kernel["verdict"], kernel["worse_in"]]));
    (output.status.code().unwrap(), brief.collect())
}

#[test]
fn kernels_that_are_missing_or_worse_give_status_1() {
    let project = Project::new("hip22");
    let link = |program: &str, bodies: &[(&str, &str)]| {
        let kernel = |(name, body): &(&str, &str)| {
            format!("extern \"C\" __global__ void {name}(volatile int *p) {{ {body}; }}\n")
        };
        project.build("k.cu", &bodies.iter().map(kernel).collect::<String>());
        project.stock(&format!("k.o -shared -o {program}")).passes();
    };
    let uses = |register: &str| format!("asm volatile(\"\" ::: \"{register}\")");
    let array = |kind: &str| format!("{kind} volatile int a[64]; a[p[0]] = 1; *p = a[p[1]]");
    let [v16, v23, v24, s40, s90, s101] = ["v16", "v23", "v24", "s40", "s90", "s101"].map(uses);
    let (shared, stack) = (array("__attribute__((shared))"), array(""));
    let stays = [("a", &*v16), ("b", &v23), ("c", &s40), ("d", &s40), ("e", ""), ("f", "")];
    link("old", &[&stays[..], &[("g", &v24), ("gone", ""), ("h", "")]].concat());
    let grown =
        [("a", &*v23), ("b", &v24), ("c", &s90), ("d", &s101), ("e", &shared), ("f", &stack)];
    link("new", &[&grown[..], &[("g", &v23), ("h", ""), ("fresh", "")]].concat());

    let expected = json!([
        ["gone", "missing", []],
        ["b", "worse", ["registers"]],
        ["d", "worse", ["scalar"]],
        ["e", "worse", ["shared"]],
        ["f", "worse", ["stack"]],
        ["g", "better", []],
        ["a", "different", []],
        ["c", "different", []],
        ["fresh", "added", []],
        ["h", "same", []],
    ]);
    assert_eq!(compare(&project, "old new"), (1, expected));
    let shown = text(&project.offlink("compare old new").output().unwrap().stdout);
    for part in
        ["gfx90a: 10 kernels: 1 missing, 4 worse", "registers 24 -> 25 (worse)", "occupancy 8 -> 7"]
    {
        assert!(shown.contains(part), "no {part:?} in {shown}");
    }
    assert_eq!(project.offlink("compare old old").quietly(), "gfx90a: 9 kernels: 9 same\n");
    assert_eq!(compare(&project, "old /bin/true").0, 1);

    project.write("cut", &project.read("old")[..2000]);
    for (programs, culprit) in [
        ("old absent", "absent"),
        ("k.o new", "k.o"),
        ("/bin/true new", "/bin/true"),
        ("old cut", "cut"),
    ] {
        let output = project.offlink(&format!("compare {programs}")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{programs}");
        assert!(text(&output.stderr).contains(culprit), "{output:?}");
    }
}

#[test]
fn openmp_kernels_are_matched_across_checkouts_and_by_mode() {
    let project = Project::new("amd19");
    let source = |first: &str| {
        format!(
            "void f(int *p) {{\n{first}\nfor (int i = 0; i < 9; i++) p[i] = i;\n\
             #pragma omp target map(p[:9])\np[0]++;\n}}"
        )
    };
    let parallel = source("#pragma omp target parallel for map(p[:9])");
    let serial = source("#pragma omp target map(p[:9])");
    // The second kernel of `old` has the line of the first of `moved`.
    for (program, code) in
        [("old", &parallel), ("moved", &format!("\n\n{parallel}")), ("serial", &serial)]
    {
        project.build(&format!("{program}.cpp"), code);
        project.stock(&format!("{program}.o -shared -o {program}")).passes();
    }
    let same = json!([["f(int*) at line 4", "same", []], ["f(int*) at line 6", "same", []]]);
    assert_eq!(compare(&project, "old moved"), (0, same));
    let (status, kernels) = compare(&project, "old serial");
    assert_eq!(
        (status, &kernels[0][0], &kernels[0][2][0]),
        (1, &json!("f(int*) at line 2"), &json!("mode"))
    );
}

#[test]
fn amd_occupancy_is_what_llvm_works_out() {
    let project = Project::new("amd22");
    let registers = ["v3", "v24", "v40", "v64", "v72", "v96", "v130", "v250", "s76", "s84", "s101"];
    let kernel = |name: &&str| {
        let body = format!("call void asm sideeffect \"\", \"~{{{name}}}\"()\n ret void");
        format!("define amdgpu_kernel void @{name}() #0 {{\n {body}\n}}\n")
    };
    let attributes = "attributes #0 = { \"amdgpu-flat-work-group-size\"=\"1,64\" }";
    project.write("k.ll", registers.iter().map(kernel).collect::<String>() + attributes);
    for gpu in [
        "gfx906",
        "gfx90a",
        "gfx950",
        "gfx1010",
        "gfx1030",
        "gfx1100",
        "gfx1100 -mattr=+wavefrontsize64",
        "gfx1102",
        "gfx1201",
    ] {
        let mut llc = project.command("llc-22");
        llc.words(&format!("k.ll -mtriple=amdgcn-amd-amdhsa -mcpu={gpu} -filetype=obj -o k.o"));
        let remarks =
            text(&llc.arg("-pass-remarks-analysis=kernel-resource-usage").passes().stderr);
        let expected = remarks.lines().filter_map(|line| line.split_once("[waves/SIMD]: "));
        let expected: Vec<u64> = expected.map(|(_, waves)| waves.parse().unwrap()).collect();
        let read = kernels::read(&project.read("k.o")).unwrap();
        let occupancy =
            |name| read.iter().find(|k| k.symbol == name).unwrap().figures.unwrap().occupancy;
        assert_eq!(registers.map(occupancy), *expected, "{gpu}");
    }
}

const HUNGRY_KERNELS: &str = r#"
#define KERNEL extern "C" __global__ void
__device__ __attribute__((noinline)) int deep(volatile int *p) {
  int a[280];
  _Pragma("unroll") for (int i = 0; i < 280; i++) a[i] = p[i];
  _Pragma("unroll") for (int i = 0; i < 280; i++) p[i] = a[279 - i];
  return *p;
}
__device__ int tree(int n) { return n < 2 ? n : tree(n - 1) * tree(n - 2) + n; }
KERNEL calls(int *p) { *p = deep(p); }
KERNEL recurses(int *p) { *p = tree(*p); }
KERNEL shares(int *p) { __attribute__((shared)) volatile int s[9000]; s[p[0]] = 1; *p = s[p[1]]; }
KERNEL __attribute__((launch_bounds(1024, 2))) spills(volatile float *p) {
  float a[64];
  _Pragma("unroll") for (int i = 0; i < 64; i++) a[i] = p[i];
  _Pragma("unroll") for (int i = 0; i < 64; i++) p[i] = a[63 - i];
}
"#;

#[test]
fn a_cubins_figures_are_those_that_cuobjdump_shows() {
    let mut project = Project::new("cuda22");
    project.config.flags += " -fPIC --offload-arch=sm_90 --offload-arch=sm_100";
    project.build("k.cu", HUNGRY_KERNELS);
    project.stock("k.o -shared -o app").passes();
    let images = project.images("app");
    assert_eq!(images.len(), 3);
    for image in images {
        let usage = project.run(&format!("cuobjdump --dump-resource-usage {}", image.path));
        let read = project.resources(&image);
        let figures: Vec<Figures> = read.iter().map(|kernel| kernel.figures.unwrap()).collect();
        for (kernel, Figures { registers, shared_bytes, stack_bytes, has_dynamic_stack, .. }) in
            read.iter().zip(&figures)
        {
            let stack = if *has_dynamic_stack { "UNKNOWN".into() } else { stack_bytes.to_string() };
            let line = format!(
                "{}:\n  REG:{registers} STACK:{stack} SHARED:{shared_bytes} LOCAL:0",
                kernel.symbol
            );
            assert!(usage.contains(&line), "no {line:?} in {usage}");
        }
        let [calls, recurses, shares, spills] = figures[..] else { panic!("{read:?}") };
        assert!(
            calls.stack_bytes >= 200 && recurses.has_dynamic_stack && shares.shared_bytes >= 36000
        );
        let marks = project.run(&format!("cuobjdump -elf {}", image.path));
        let (_, own) = marks.split_once("\n.nv.info.spills\n").unwrap();
        let marks = own.split("\n.nv.").next().unwrap().matches("SpillRefill").count();
        assert!(marks > 0 && (shares.spills, spills.spills) == (0, marks as u64), "{read:?}");

        assert!(calls.spills > 0, "what a called function spills counts too");

        let under_one_name = |kernel: &Kernel| [Kernel { symbol: "k".into(), ..kernel.clone() }];
        let worse_in = |old: usize, new: usize| {
            kernels::compare(&under_one_name(&read[old]), &under_one_name(&read[new]))
                .remove(0)
                .worse_in
        };
        assert_eq!(worse_in(2, 3), ["registers", "stack", "spills"]);
        assert_eq!(worse_in(0, 1), ["stack"], "a stack of unknown size is the worst");
    }
}
