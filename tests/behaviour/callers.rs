//! Which functions keep their callers together, where a kernel's stack has no bound.

use crate::modules::{kernel, units};
use crate::support::*;

/// Whether two kernels that call `f` with `argument` get one unit. One also calls through a pointer.
fn are_together(project: &Project, attributes: &str, body: &str, argument: &str) -> bool {
    let [directly, by_alias] = ["f", "alias"]
        .map(|name| join(project, attributes, body, &format!("@{name}(i32 {argument})")));
    assert_eq!(directly, by_alias, "an alias must make no difference");
    directly
}

fn join(project: &Project, attributes: &str, body: &str, call: &str) -> bool {
    let call = format!("%3 = call i32 {call}\nstore i32 %3, ptr %0");
    let source = [
        "@alias = internal alias i32 (i32), ptr @f\n".into(),
        kernel(&format!("{call}\ncall void %0()")),
        kernel(&call).replace("@k", "@other"),
        format!("define internal i32 @f(i32 %x) {attributes} {{\n{body}\nret i32 %x\n}}\n"),
        "!0 = distinct !{!0, !1}\n!1 = !{!\"llvm.loop.unroll.full\"}\n".into(),
    ];
    let units = units(project, &[&source.concat()]).unwrap();
    units.iter().filter(|unit| unit.contains("amdgpu_kernel")).count() == 1
}

#[test]
fn only_a_function_that_could_grow_a_frame_joins_its_callers() {
    let project = Project::new("cpu22");
    let sums = |count| String::from_iter((0..count).map(|n| format!("%s{n} = add i32 %x, {n}\n")));
    let array = "%array = alloca [64 x i32], addrspace(5)";
    let unrolled =
        "br label %loop\nloop:\nbr i1 true, label %end, label %loop, !llvm.loop !0\nend:";
    for (attributes, body, argument, expected) in [
        ("", &*sums(50), "8", false),
        ("", &sums(400), "%1", true),
        ("optsize", &sums(50), "%1", true),
        ("optsize", &sums(2), "%1", false),
        ("", array, "%1", true),
        ("noinline", &sums(400), "%1", false),
        ("noinline", "", "8", true),
        ("noinline", array, "%1", true),
        ("noinline", unrolled, "%1", true),
    ] {
        let found = are_together(&project, attributes, body, argument);
        assert_eq!(found, expected, "{attributes} {argument} {body:.40}");
    }
}

#[test]
fn a_function_of_a_debug_build_never_joins_its_callers() {
    let array = "%array = alloca [64 x i32], addrspace(5)";
    assert!(!are_together(&Project::new("cpu22"), "noinline optnone", array, "8"));
}

#[test]
fn a_unit_with_shared_memory_passes_its_kernels_numbers_on() {
    let project = Project::new("cpu22");
    for (memory, keeps_mark) in [("addrspace(1)", true), ("addrspace(3)", false)] {
        let source = format!(
            "@row = external {memory} global [0 x i32]\n{}\
             define internal void @f() #0 {{\nstore i32 1, ptr {memory} @row\nret void\n}}\n\
             attributes #0 = {{ noinline \"amdgpu-no-lds-kernel-id\" }}\n",
            kernel("call void @f()")
        );
        let text = units(&project, &[&source]).unwrap().concat();
        assert_eq!(text.contains("no-lds-kernel-id"), keeps_mark, "{text}");
    }
}

#[test]
fn a_function_that_all_threads_may_come_to_run_is_told_their_numbers() {
    let helper = "#pragma omp begin declare target\nvoid count(int *);
        __attribute__((noinline)) void inner(int *p) { ++*p; }
        __attribute__((noinline)) void count(int *p) { inner(p), inner(p + 1); }
        #pragma omp end declare target\n";
    let parallel = "#pragma omp parallel for\nfor (int i = 0; i < 9; i++)";
    let sequential = format!("#pragma omp target\n{{ count(p);\n{parallel} p[i] = 0; }}");
    let all_parallel = format!("#pragma omp target\n{parallel} count(p + 2 * i);");
    for config in ["amd19", "amd22"] {
        let project = Project::new(config);
        for (region, marks) in [(&sequential, [false; 2]), (&all_parallel, [true; 2])] {
            let main = format!("int main(int, char **a) {{ int *p = (int *)a;\n{region}\n}}");
            project.build("main.cpp", &format!("{helper}{main}"));
            project.link("main.o -Wl,--save-temps -o app").passes();
            let unit = text(&project.read("app.temps/amdgcn-amd-amdhsa-gfx90a.unit-1.ll"));
            let has_mark = |definition: &str| {
                let group = definition.split_whitespace().rfind(|word| word.starts_with('#'));
                let opening = format!("attributes {} ", group.unwrap());
                unit.lines().any(|it| it.starts_with(&opening) && it.contains("no-workitem-id-x"))
            };
            let helpers = unit.lines().filter(|line| line.starts_with("define private fastcc"));
            assert_eq!(Vec::from_iter(helpers.map(has_mark)), marks, "{config} {region}");
        }
    }
}

#[test]
fn a_teams_sequential_part_joins_other_kernels_only_if_it_could_stay_generic() {
    let project = Project::new("amd22");
    let declared = "#include <omp.h>\n#pragma omp begin declare target\nint helper(int *);
        __attribute__((optnone)) static void unoptimised() {}\n#pragma omp end declare target\n";
    let parallel = "#pragma omp target teams distribute parallel for
        for (int i = 0; i < 9; i++) p[i] = helper(p + 9 + i);";
    project.build("other.cpp", &format!("{declared}void other(int *p) {{\n{parallel}\n}}"));
    for (helper, more, is_joined) in [
        ("return *p;", "", false),
        ("return ++*p;", "", true),
        ("return *p + omp_get_level();", "", true),
        ("return *p;", "if (value) unoptimised();", true),
        ("return *p;", "if (value) asm volatile(\"s_nop 0\");", true),
        ("return *p;", "if (value) {\n#pragma omp task\n++*p;\n}", true),
    ] {
        project.build(
            "helper.cpp",
            &declared.replace("(int *);", &format!("(int *p) {{ {helper} }}")),
        );
        let teams = format!(
            "#pragma omp target\n{{ int value = helper(p);\n#ifdef __AMDGPU__\n{more}\n#endif
            #pragma omp parallel for\nfor (int i = 0; i < 9; i++) p[i] = value; }}"
        );
        project.build(
            "main.cpp",
            &format!("{declared}int main(int, char **a) {{ int *p = (int *)a;\n{teams}\n}}"),
        );
        project.link("main.o other.o helper.o -o app").quietly();
        let units = project.json("explain")["images"][0]["units"].as_u64().unwrap();
        // One unit holds the data.
        assert_eq!(units, if is_joined { 2 } else { 3 }, "{helper} {more}");
    }
}

/// How many units two OpenMP kernels get, if both ask for their thread's number.
fn units_beside(first_kernel: &str) -> usize {
    let project = Project::new("amd22");
    let second = "#pragma omp target parallel map(a[:64])\na[omp_get_thread_num()] = 1;";
    project.build(
        "main.cpp",
        &format!(
            "#include <omp.h>\nvoid note(int *);\n#pragma omp declare target(note)\n\
             int main(int, char **all) {{ int *a = (int *)all;\n{first_kernel}\n{second}\n}}"
        ),
    );
    project.build("note.cpp", "void note(int *a) { ++*a; }\n#pragma omp declare target(note)\n");
    project.link("main.o note.o -Wl,--save-temps -o app").env("OFFLINK_SPLIT", "kernel").passes();
    assert_eq!(project.bypasses(), ["not cached: --save-temps"]);
    project.run("grep -rl --include=*.ll define.*amdgpu_kernel app.temps").lines().count()
}

#[test]
fn a_kernel_that_only_writes_between_its_regions_joins_no_neighbour() {
    let after = |statement: &str| {
        units_beside(&format!(
            "#pragma omp target teams map(a[:64])\n{{ {statement};\n\
             #pragma omp parallel\na[omp_get_thread_num()] = 2; }}"
        ))
    };
    assert_eq!([after("++*a"), after("note(a)")], [2, 1]);
}

#[test]
fn a_kernel_with_dynamic_memory_and_a_local_of_its_own_is_apart() {
    let kernel = "#pragma omp target teams distribute parallel for ompx_dyn_cgroup_mem(256)\n\
        for (int i = 0; i < 8; i++) { int own = omp_get_thread_num(); note(&own);\n\
        note((int *)llvm_omp_target_dynamic_shared_alloc() + own); }";
    assert_eq!(units_beside(kernel), 2);
}

#[test]
fn a_kernel_at_risk_that_asks_about_its_team_joins_all_that_have_one() {
    let project = Project::new("amd22");
    let other =
        "#pragma omp target teams distribute parallel for\nfor (int i = 0; i < 9; i++) p[i] = i;";
    project.build("other.cpp", &format!("void other(int *p) {{\n{other}\n}}"));
    for (question, is_joined) in [
        ("omp_get_num_threads()", true),
        ("omp_in_parallel()", true),
        ("omp_get_team_size(1)", true),
        ("omp_get_team_num()", false),
    ] {
        project.build(
            "main.cpp",
            &format!(
                "#include <omp.h>\nstatic void locked(int *p) {{\n#pragma omp critical\n++*p;\n}}
                int main(int, char **a) {{ int *p = (int *)a;
                #pragma omp target teams\n{{ if ({question} > *p) locked(p);
                #pragma omp parallel for\nfor (int i = 0; i < 9; i++) p[i] = 0; }} }}"
            ),
        );
        project.link("main.o other.o -o app").passes();
        let units = project.json("explain")["images"][0]["units"].as_u64().unwrap();
        // One unit holds the data.
        assert_eq!(units, if is_joined { 2 } else { 3 }, "{question}");
    }
}

#[test]
fn the_size_of_a_local_follows_from_its_type() {
    let types = "%pair = type { i32, [3 x ptr] }\n%\"a b\" = type <{ i8, [5 x %pair] }>\n";
    for (local, expected) in [
        ("double", 1),
        ("{}", 1),
        ("<4 x float>", 4),
        ("[2 x [3 x ptr addrspace(1)]]", 6),
        ("%pair", 4),
        ("[10 x %\"a b\"]", 210),
        ("[99999999999 x i8]", offlink::ir::LARGE_FRAME),
    ] {
        let body = format!("  %1 = alloca {local}, align 8\n  ret void");
        let text = format!("{types}define void @f() {{\n{body}\n}}\n");
        assert_eq!(
            offlink::ir::parse(text.as_bytes()).0.globals[0].local_values,
            expected,
            "{local}"
        );
    }
}
