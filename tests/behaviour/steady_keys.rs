//! A unit is compiled again only when its own code would differ.

use crate::support::*;

const SHARED: &str = "#ifdef _OPENMP
#pragma omp begin declare target
#define __device__
#endif
struct Pair { int a, b; };
__device__ __attribute__((noinline)) inline int mix(Pair p) { return p.a * 31 + p.b; }
template <int N> __device__ int scaled(int x) { return mix({x, N}); }
#ifdef _OPENMP
#pragma omp end declare target
#else
template <int N> __global__ void steady_template(int *p) { *p = scaled<N>(*p); }
extern \"C\" __device__ int printf(const char *, ...);
extern \"C\" __device__ long __ockl_dm_alloc(long);
extern \"C\" __device__ float __ocml_sqrt_f32(float);
#endif
";

/// HIP gets ROCm's device libraries, of which each object holds the part that it uses.
fn new_project(config: &str) -> Project {
    let mut project = Project::new(config);
    let libraries = format!("--rocm-device-lib-path={}/conda/lib/amdgcn/bitcode", toolchains());
    project.config.flags = project.config.flags.replace("-nogpulib", &libraries);
    project.write("shared.h", SHARED);
    project
}

fn kernel(project: &Project, name: &str, body: &str) -> String {
    if project.config.is_openmp() {
        format!("void {name}(int *p) {{\n#pragma omp target map(p[0:1])\n{{ {body}; }}\n}}\n")
    } else {
        format!("__global__ void {name}(int *p) {{ {body}; }}\n")
    }
}

fn build(project: &Project, name: &str, code: &str) {
    project.build(&format!("{name}.cpp"), &format!("#include \"shared.h\"\n{code}"));
}

fn build_random(project: &Project, name: &str, random: &mut fastrand::Rng) {
    let mut random_kernel = |number| {
        let n = random.u8(2..5);
        let body = match random.u8(..if project.config.is_openmp() { 3 } else { 4 }) {
            0 => format!("*p = mix({{*p, {n}}})"),
            1 => format!("*p = scaled<{n}>(*p)"),
            2 => format!("struct {{ int a[{n}]; }} own = {{{{*p}}}}; *p = mix({{own.a[*p], 1}})"),
            _ => "*p = scaled<2>(__ocml_sqrt_f32(*p))".into(),
        };
        // Equal kernels would be compiled as one.
        kernel(project, &format!("{name}_{number}"), &format!("{body} + {}", random.u16(..)))
    };
    build(project, name, &[random_kernel(0), random_kernel(1)].concat());
}

/// The kernels that the last link optimised, of those whose names hold `part`.
fn optimised(project: &Project, part: &str) -> Vec<String> {
    let report = project.json("explain");
    assert_eq!(report["bypasses"], serde_json::json!({}));
    let images = report["compiled"]["lto"].as_object().into_iter().flat_map(|all| all.values());
    let names = images.flat_map(|kernels| kernels.as_array().unwrap());
    names.map(|name| name.as_str().unwrap().to_owned()).filter(|name| name.contains(part)).collect()
}

fn change_unrelated_files(config: &str, seed: u64) {
    let (project, mut random) = (new_project(config), fastrand::Rng::with_seed(seed));
    let mut files = Vec::from(["steady0", "steady1", "other0", "other1"]);
    files.iter().for_each(|name| build_random(&project, name, &mut random));
    project.build("main.cpp", "int main() {}");
    let link = |files: &[&str]| {
        let mut link = project.link(&format!("{}.o main.o -o app", files.join(".o ")));
        link.env("OFFLINK_SPLIT", if seed.is_multiple_of(2) { "on" } else { "kernel" }).quietly();
    };
    link(&files);
    assert_eq!(optimised(&project, "steady").len(), 4);
    let mut changes = ["add", "remove", "reorder", "-g", "-O1", "-fdebug-info-for-profiling"];
    random.shuffle(&mut changes);
    for change in changes {
        match change {
            "add" => {
                build_random(&project, "added", &mut random);
                files.insert(0, "added");
            }
            "remove" => files.retain(|name| *name != "other1"),
            "reorder" => files.reverse(),
            flag => {
                project.compile(&format!("other0.cpp {flag}"));
                files.sort_by_key(|name| *name != "other0");
            }
        }
        link(&files);
        assert_eq!(optimised(&project, "steady"), [""; 0], "{config}, seed {seed}: {change}");
    }
}

#[test]
fn generated_hip_kernels_hit_whatever_happens_to_other_files() {
    (0..repeats("OFFLINK_TEST_PROGRAMS", 1))
        .for_each(|seed| change_unrelated_files("hip22", seed as u64));
}

#[test]
fn generated_openmp_kernels_hit_whatever_happens_to_other_files() {
    for seed in 1..=repeats("OFFLINK_TEST_PROGRAMS", 1) {
        change_unrelated_files(["nv22-lto", "amd22"][seed % 2], seed as u64);
    }
}

#[test]
fn two_programs_that_use_different_device_libraries_share_their_other_objects() {
    let project = new_project("hip22");
    let bodies = ["printf(\"%d\", *p)", "*(long *)p = __ockl_dm_alloc(*p)"];
    for (number, body) in bodies.iter().enumerate() {
        build(
            &project,
            &format!("steady{number}"),
            &kernel(&project, &format!("steady{number}"), body),
        );
        build(
            &project,
            &format!("main{number}"),
            &(kernel(&project, "own", body) + "int main() {}"),
        );
    }
    for (main, count) in [("main0.o", 2), ("main1.o", 0)] {
        project.link(&format!("{main} steady0.o steady1.o -o app")).quietly();
        assert_eq!(optimised(&project, "steady").len(), count, "{main}");
    }
}

#[test]
fn kernels_that_another_file_launches_get_units_of_their_own() {
    let project = Project::new("hip22");
    let kernels = |factor| {
        let body = |n| format!("*p *= {}", if n == 0 { factor } else { n + 10 });
        String::from_iter((0..4).map(|n| kernel(&project, &format!("k{n}"), &body(n))))
    };
    let launches = String::from_iter((0..4).map(|n| format!("k{n}<<<1, 1>>>(0);")));
    let declarations = "__global__ void k0(int *), k1(int *), k2(int *), k3(int *);";
    project.build("main.cpp", &format!("{declarations} int main() {{ {launches} }}"));
    for (factor, count) in [(3, 4), (5, 1)] {
        project.build("kernels.cpp", &kernels(factor));
        project.link("main.o kernels.o -o app").env("OFFLINK_SPLIT", "kernel").quietly();
        assert_eq!(optimised(&project, "k").len(), count);
    }
}

#[test]
fn programs_that_share_inline_functions_and_template_kernels_with_a_library_compile_it_once() {
    let mut project = new_project("hip22");
    let launching = |n| format!("steady_template<{n}><<<1, 1>>>(0);");
    for n in 0..2 {
        let own = kernel(&project, &format!("steady{n}"), "*p = scaled<0>(*p) + scaled<1>(p[1])");
        build(&project, &format!("lib{n}"), &format!("{own} void run{n}() {{ {} }}", launching(n)));
        let own = kernel(&project, "own", &format!("*p = scaled<{n}>(*p)"));
        let main =
            format!("void run0(), run1(); int main() {{ run0(); run1(); {} }}", launching(n));
        build(&project, &format!("check{n}"), &(own + &main));
    }
    project.run("ar rcs libsteady.a lib0.o lib1.o");
    for split in ["on", "kernel"] {
        project = project.with_cache(format!("../cache-{split}").as_ref());
        for (program, count) in [("check0.o", 4), ("check1.o", 0)] {
            project
                .link(&format!("{program} libsteady.a -o app"))
                .env("OFFLINK_SPLIT", split)
                .quietly();
            let found = optimised(&project, "steady");
            assert_eq!(found.len(), count, "{program}, {split}: {found:?}");
        }
    }
}

#[test]
fn of_two_inline_definitions_that_differ_stocks_prevails() {
    let project = Project::new("cpu22-lto");
    // `outer` is spelled alike in both files, and differs only by what it calls.
    let file = |name: &str, value: u32| {
        format!(
            "#pragma omp begin declare target\nstatic int own() {{ return {value}; }}\n\
             __attribute__((noinline)) inline int differing(int x) {{ return x + {value}; }}\n\
             __attribute__((noinline)) inline int outer() {{ return own(); }}\n\
             #pragma omp end declare target\n\
             int {name}(int x) {{\n#pragma omp target map(x)\nx = differing(x) * 10 + outer();\nreturn x;\n}}\n"
        )
    };
    project.build("a.cpp", &file("a", 1));
    project.build("b.cpp", &file("b", 2));
    let main = "extern \"C\" int printf(const char *, ...); int a(int), b(int);
                int main() { printf(\"%d %d\", a(0), b(0)); }";
    project.build("main.cpp", main);
    project.run("ar rcs liba.a a.o");
    let outputs = ["a.o b.o", "b.o a.o", "b.o liba.a"].map(|inputs| {
        project.link(&format!("main.o {inputs} -o app")).quietly();
        assert_eq!(project.bypasses(), [""; 0]);
        project.stock(&format!("main.o {inputs} -o stock")).passes();
        assert_eq!(project.output_of("app"), project.output_of("stock"), "{inputs}");
        project.output_of("app")
    });
    assert_ne!(outputs[0], outputs[1]);
}
