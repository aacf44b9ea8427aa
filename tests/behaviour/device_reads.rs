//! What a device tool reads besides its modules either counts, or stops its stage from being cached.

use crate::support::*;
use object::{Object, ObjectSymbol};

#[test]
fn a_wrapped_device_tool_always_runs_and_the_other_stages_are_cached() {
    let project = Project::new("cuda22-lto");
    project.build("main.cpp", "__global__ void k(int *p) { ++*p; } int main() {}");
    let cuda = format!("{}/cuda", toolchains());
    for (tool, is_assembly_cached) in [("ptxas", false), ("nvlink", true)] {
        project.run(&format!("mkdir -p {tool}/bin"));
        project.run(&format!("ln -s {cuda}/include {cuda}/nvvm {cuda}/lib64 {tool}"));
        project.run(&format!(
            "ln -s {cuda}/bin/ptxas {cuda}/bin/nvlink {cuda}/bin/fatbinary {tool}/bin"
        ));
        let log = project.path("ran");
        let body = format!("echo >>{}\nexec {cuda}/bin/{tool} \"$@\"", log.display());
        project.script(&format!("{tool}/bin/{tool}"), &body);
        for _ in 0..2 {
            let cuda_path = format!("--cuda-path={}", project.path(tool).display());
            project.link(&format!("main.o {cuda_path} -o app")).quietly();
            std::fs::remove_file(&log).unwrap_or_else(|_| panic!("{tool} did not run"));
        }
        assert!(matches!(project.counts("lto"), (1.., 0)), "{tool}");
        assert_eq!(project.counts("assemble").1 == 0, is_assembly_cached, "{tool}");
        assert_eq!(project.counts("device_link"), (0, 1), "{tool}");
        let bypasses = project.bypasses();
        assert!(matches!(&bypasses[..], [only] if only.starts_with("not cached")), "{bypasses:?}");
    }
}

#[test]
fn a_device_linker_script_is_honoured_and_an_edit_to_it_misses() {
    for config in ["hip22", "hip19", "hipld22"] {
        let project = Project::new(config);
        project.build("main.cpp", "__global__ void k(int *p) { ++*p; } int main() {}");
        for options in ["", "-Xoffload-linker --gc-sections"] {
            let link =
                || project.link(&format!("main.o -Xoffload-linker d.ld {options} -o app")).passes();
            for value in [0x1111, 0x2222] {
                project.write("d.ld", format!("magic = {value};\n"));
                link();
                let image = project.images("app").remove(0).bytes;
                let magic = object::File::parse(&*image)
                    .unwrap()
                    .symbol_by_name("magic")
                    .map(|s| s.address());
                assert_eq!(magic, Some(value), "{config} {options}");
            }
            link();
            assert_eq!(project.counts("device_link").1, 0, "{config} {options}");
        }
    }
}

#[test]
fn a_unit_does_not_depend_on_what_its_worker_compiled_before() {
    let mut project = Project::new("cuda19-lto");
    project.config.flags += " -g";
    let source = |name: &str, factor: u32| {
        format!(
            "__device__ __attribute__((noinline)) int {name}_part(int x) {{ return x * {factor}; }}
            __global__ void {name}(int *p, int (*f)(int)) {{ *p = {name}_part(*p) + (f ? f(1) : 0); }}
            __global__ void {name}_direct(int *p) {{ *p = {name}_part(*p); }}"
        )
    };
    let link = || {
        let mut link = project.link("a.o b.o -o app");
        link.env("OFFLINK_JOBS", "1").env("OFFLINK_SPLIT", "kernel");
        link
    };
    project.build("a.cpp", &(source("a", 3) + "int main() {}"));
    for factor in [5, 7] {
        project.build("b.cpp", &source("b", factor));
        link().passes();
    }
    assert!(project.read("app") == project.cold(link()));
}

#[test]
fn a_file_of_options_for_ptxas_is_read_on_every_link() {
    let project = Project::new("cuda19-lto");
    let crowded = "__global__ void k(volatile int *p) { int a[50];
        _Pragma(\"unroll\") for (int &x : a) x = *p;
        _Pragma(\"unroll\") for (int i = 50; i--;) *p = a[i]; } int main() {}";
    project.build("main.cpp", crowded);
    let registers = ["48", "24"].map(|most| {
        project.write("options", format!("--maxrregcount={most}\n"));
        project.link("main.o -Xcuda-ptxas --options-file=options -o app").passes();
        project.resources(&project.images("app")[0])[0].figures.as_ref().unwrap().registers
    });
    assert_eq!(registers, [48, 24]);
}

#[test]
fn files_of_device_options_are_read_on_every_link() {
    for (config, option, form) in [
        ("hip22", "-Wl,--device-linker=@own.txt", "--defsym=magic={}"),
        ("hip22", "-Wl,--device-compiler=--config=./own.txt", "-Wl,--defsym=magic={}"),
        ("hip22", "-Xoffload-linker -Lsub -Xoffload-linker --default-script=far.ld", "magic = {};"),
        ("hip19", "-Xoffload-linker -Wl,@own.txt", "--defsym=magic={}"),
    ] {
        let project = Project::new(config);
        project.build("main.cpp", "__global__ void k(int *p) { ++*p; } int main() {}");
        for value in [11, 22] {
            for file in ["own.txt", "sub/far.ld"] {
                project.write(file, form.replace("{}", &value.to_string()));
            }
            project.link(&format!("main.o {option} -o app")).passes();
            let image = project.images("app").remove(0).bytes;
            let magic =
                object::File::parse(&*image).unwrap().symbol_by_name("magic").map(|s| s.address());
            assert_eq!(magic, Some(value), "{option}");
        }
    }
}

#[test]
fn a_report_that_the_device_linker_writes_is_written_on_every_link() {
    let project = Project::new("hipld22");
    project.build("main.cpp", "__global__ void k(int *p) { ++*p; } int main() {}");
    for _ in 0..2 {
        project.link("main.o -Xoffload-linker --why-extract=why.txt -o app").passes();
        std::fs::remove_file(project.path("why.txt")).unwrap();
    }
}

#[test]
fn a_unit_with_a_scheduling_hint_does_not_depend_on_the_one_before() {
    let project = Project::new("hip22");
    let kernel = |name: &str, offset: u32| {
        format!(
            "typedef float Floats __attribute__((ext_vector_type(4)));
            typedef _Float16 Halves __attribute__((ext_vector_type(4)));
            __global__ void {name}(const Halves *__restrict in, Floats *__restrict out, int n) {{
              __attribute__((shared)) Halves tiles[2][8][64];
              int t = __builtin_amdgcn_workitem_id_x() & 63; Floats sums[4] = {{}};
              for (int k = 0; k < n; k++) {{
                __builtin_amdgcn_iglp_opt(1);
                _Pragma(\"unroll\") for (int i = 0; i < 4; i++) {{
                  Halves next = in[(k * 8 + i) * 64 + t + {offset}];
                  _Pragma(\"unroll\") for (int j = 0; j < 4; j++)
                    sums[j] = __builtin_amdgcn_mfma_f32_16x16x16f16(tiles[k & 1][i][t ^ j], tiles[k & 1][i + 4][t ^ j + 4], sums[j], 0, 0, 0);
                  tiles[~k & 1][i * 2][t] = next;
                }}
                __builtin_amdgcn_s_barrier();
              }}
              for (int j = 0; j < 4; j++) out[t * 4 + j] = sums[j];
            }}"
        )
    };
    let link = || {
        let mut link = project.link("a.o b.o -o app");
        link.env("OFFLINK_JOBS", "1");
        link
    };
    project.build("a.cpp", &(kernel("a", 1) + "int main() {}"));
    for offset in [2, 3] {
        project.build("b.cpp", &kernel("b", offset));
        link().passes();
    }
    assert!(project.read("app") == project.cold(link()));
}
