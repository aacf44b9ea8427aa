//! The toolchains, drivers and options with which a link is split.

use crate::support::*;

const KERNELS: &str =
    "__global__ void first(int *p) { for (int i = 0; i < p[0]; i++) p[i + 1] *= 3; }
__global__ void second(int *p) { *p *= 7; }
int main() { first<<<1, 1>>>(0); }
";

/// Has the project use its own copy of the static toolchain, in `llvm`.
pub fn copy_static_toolchain(project: &mut Project) {
    let original = format!("{}/llvm22-static", toolchains());
    project.run(&format!("cp -as {original} llvm"));
    // Clang looks for tools and libraries beside its real path.
    project.run(&format!("cp --remove-destination {original}/bin/clang llvm/bin"));
    project.config.driver = "llvm/bin/clang --driver-mode=g++".into();
}

fn with_kernels(config: &str) -> Project {
    let project = Project::new(config);
    project.build("main.cpp", KERNELS);
    project
}

#[track_caller]
fn link_by_kernel(project: &Project, args: &str) {
    project.link(&format!("{args} -o app")).env("OFFLINK_SPLIT", "kernel").passes();
    assert_eq!(project.bypasses(), [""; 0], "{} {args}", project.config.name);
}

#[test]
fn unsplit_nvidia_images_are_stocks_at_every_level() {
    let is_long = repeats("OFFLINK_TEST_MATRIX", 0) > 0;
    let configs = ["cuda22-lto", "nv22-lto", "cuda22-lto-static"];
    for config in &configs[..if is_long { 3 } else { 2 }] {
        let project = Project::new(config);
        let source = if project.config.is_openmp() { &[MAIN, PART].concat() } else { KERNELS };
        project.write("main.cpp", source);
        for debug in ["", "-g"] {
            project.compile(&format!("main.cpp {debug}"));
            // OpenMP's runtime makes the lower levels slow.
            for level in if is_long || !project.config.is_openmp() { 0..=3 } else { 3..=3 } {
                let args = format!("main.o -O{level} {debug}");
                let stock = project.stock(&format!("{args} -o stock")).output().unwrap();
                assert!(stock.status.success(), "{args}: {}", text(&stock.stderr));
                project.link(&format!("{args} -o app")).env("OFFLINK_SPLIT", "off").passes();
                assert_ne!(project.json("explain")["outcome"], "stock");
                let [ours, stocks] =
                    ["app", "stock"].map(|name| project.images(name).remove(0).bytes);
                assert!(ours == stocks, "{config} {args}");
            }
        }
    }
}

#[test]
fn nvidia_code_with_debug_information_and_no_level_is_split() {
    for (config, source) in [("cuda22-lto", KERNELS), ("nv22-lto", &[MAIN, PART].concat())] {
        let mut project = Project::new(config);
        project.config.flags = project.config.flags.replace("-O2", "-g");
        // ptxas refuses CUDA's unoptimised debug information from stock too.
        project.config.compile_flags += if project.config.is_openmp() { "" } else { " -O2" };
        project.build("main.cpp", source);
        project.stock("main.o -o stock").passes();
        link_by_kernel(&project, "main.o");
        assert!(project.counts("lto").1 >= 2);
        project.assert_kernels_match("app", "stock");
    }
}

const TEXTURE: &str = r#"template <class T, int dimensions, int mode>
struct __attribute__((device_builtin_texture_type)) texture { int normalized; };
texture<float, 1, 0> table;
__device__ inline void read(texture<float, 1, 0> from, float *o) {
  asm("tex.1d.v4.f32.s32 {%0, %1, %2, %3}, [%4, {%5}];"
      : "=f"(o[0]), "=f"(o[1]), "=f"(o[2]), "=f"(o[3]) : "l"(from), "r"(0));
}
__global__ void fetch(float *o) { read(table, o); }
__global__ void fetch_later(float *o) { read(table, o + 4); }
int main() {}
"#;

/// Not a case, since cuobjdump cannot list the resources of such an image, even stock's.
#[test]
fn a_texture_reference_links_though_cubins_list_it_as_undefined() {
    for config in ["cuda19-lto", "cuda22", "cuda22-lto", "cuda22-lto-static"] {
        let project = Project::new(config);
        project.build("main.cpp", TEXTURE);
        project.stock("main.o -o stock").passes();
        link_by_kernel(&project, "main.o");
        project.assert_kernels_match("app", "stock");
        assert_eq!(project.output_of("app"), project.output_of("stock"));
        let symbols = offlink::format::symbols::read_elf(&project.images("app")[0].bytes).unwrap();
        assert!(symbols.iter().any(|symbol| symbol.name == "table" && !symbol.defined), "{config}");
    }
}

const FORTRAN_MODULE: &str = "module sums
  integer :: offset = 1
  !$omp declare target(offset)
contains
  integer function shifted(i)
    !$omp declare target
    integer, value :: i
    shifted = i + offset
  end function
  subroutine total(s)
    integer :: s, i
    !$omp target teams distribute parallel do reduction(+: s)
    do i = 1, 9
      s = s + shifted(i)
    end do
  end subroutine
end module
";
const FORTRAN_MAIN: &str = "program regions
  use sums
  integer :: a, b
  !$omp target map(from: a)
  a = shifted(1)
  !$omp end target
  !$omp target map(from: b)
  b = 222
  !$omp end target
  call total(a)
  print *, a, b
end program
";

#[test]
fn fortran_is_split_and_an_edit_costs_one_unit() {
    let mut project = Project::new("amd22");
    project.config.driver = format!("{}/llvm22/bin/flang", toolchains());
    project.config.flags = "-O2 -fopenmp --offload-arch=gfx90a -fuse-ld=lld".into();
    project.config.compile_flags = "-nogpulib".into();
    project.build("sums.f90", FORTRAN_MODULE);
    project.build("main.f90", FORTRAN_MAIN);
    link_by_kernel(&project, "main.o sums.o");
    assert!(project.counts("lto").1 >= 3);
    project
        .build("main.f90", &format!("! Every line moves.\n{}", FORTRAN_MAIN.replace("222", "333")));
    link_by_kernel(&project, "main.o sums.o");
    assert_eq!(project.counts("lto").1, 1);
    project.stock("main.o sums.o -o stock").passes();
    project.assert_kernels_match("app", "stock");
}

#[test]
fn options_that_read_no_file_leave_a_link_split_and_cached() {
    for config in ["hip22", "hipld22"] {
        let mut project = Project::new(config);
        project.config.compile_flags += " -mcode-object-version=5";
        project.build("main.cpp", KERNELS);
        for option in [
            "-mcode-object-version=5",
            "-ftime-trace",
            "--hip-path=.",
            "-Xoffload-linker --lto-newpm-passes=default<O3>",
        ] {
            project.offlink("cache clear").passes();
            link_by_kernel(&project, &format!("main.o {option}"));
            assert!(project.json("explain")["images"][0]["units"].as_u64() >= Some(2));
            link_by_kernel(&project, &format!("main.o {option}"));
            assert!(project.was_hit(), "{config} {option}");
        }
    }
}

#[test]
fn a_library_beside_a_static_clang_is_used_only_if_it_is_the_same_build() {
    let mut project = with_kernels("hip22-static");
    copy_static_toolchain(&mut project);
    for (version, is_used) in [("22.1", true), ("19.1", false)] {
        project.run(&format!(
            "ln -sf /usr/lib/x86_64-linux-gnu/libLLVM.so.{version} llvm/lib/libLLVM-22.so"
        ));
        let started = project.traced("execve", "main.o -o app");
        assert!(project.bypasses().is_empty() && project.counts("lto").1 > 0, "{version}");
        assert_eq!(started.contains("\"unit.ll\""), !is_used, "{version}");
    }
}

#[test]
fn hips_default_driver_links_archives_for_two_architectures() {
    // Clang 19 cannot register the kernels of an archive that `-l` names.
    for (config, args) in [("hipld19", "main.o libparts.a"), ("hipld22", "main.o -L. -lparts")] {
        let mut project = Project::new(config);
        project.config.flags += " --offload-arch=gfx1030";
        let main = "__device__ int helper(int); void run();
                    __global__ void own(int *p) { *p = helper(*p); } int main() { run(); }";
        project.build("main.cpp", main);
        for (factor, count) in [(3, 2), (5, 1)] {
            let part = format!(
                "__device__ int helper(int x) {{ return x + 1; }}
                 __global__ void part(int *p) {{ *p *= {factor}; }} void run() {{ part<<<1, 1>>>(0); }}"
            );
            project.build("part.cpp", &part);
            project.run("ar rcs libparts.a part.o");
            link_by_kernel(&project, args);
            let report = project.json("explain");
            let by_image = report["compiled"]["lto"].as_object().unwrap().values();
            let counts = by_image.map(|kernels| kernels.as_array().unwrap().len());
            assert_eq!(Vec::from_iter(counts), [count; 2], "{report}");
        }
        let explained = project.offlink("explain app").quietly();
        let images = explained.lines().skip_while(|line| !line.starts_with("Images")).take(2);
        let images = String::from_iter(images);
        assert!(images.contains("gfx90a") && images.contains("gfx1030"), "{explained}");
        project.stock(&format!("{args} -o stock")).passes();
        project.assert_kernels_match("app", "stock");
        assert_eq!(project.output_of("app"), project.output_of("stock"));
    }
}

#[test]
fn a_link_that_offlink_takes_no_part_in_is_counted() {
    let mut project = Project::new("hipld22");
    project.config.flags = project.config.flags.replace("-fgpu-rdc", "");
    project.write("plain.c", "int main() {}");
    project.offlink("clang-22 plain.c -o plain").quietly();
    project.build("main.cpp", KERNELS);
    project.link("main.o -o app").quietly();
    let report = project.json("explain");
    assert_eq!(report["outcome"], "absent");
    assert_eq!(report["absence"]["file"], "main.o");
    assert!(report["absence"]["remedy"].as_str().unwrap().contains("-fgpu-rdc"), "{report}");
    let counted = serde_json::json!({"no part: device code that was linked as it was compiled": 1});
    assert_eq!(project.json("cache stats")["bypasses"], counted);
}

#[test]
fn a_c_static_in_a_cubin_does_not_answer_to_the_name_of_a_global() {
    let mut project = Project::new("nv22-lto");
    project.config.compile_flags = "-x c".into();
    let on_device = |text| {
        format!("#pragma omp begin declare target\n{text}\n#pragma omp end declare target\n")
    };
    let region = "int x;\n#pragma omp target map(from : x)\nx = next();\nreturn x;";
    project.build("own.c", &format!("{}int own() {{ {region} }}", on_device("volatile int seed; static __attribute__((noinline)) int count() { return seed; } static int next() { return count(); }")));
    project.build(
        "main.c",
        &format!(
            "{}int main() {{ {region} }}",
            on_device("int count; static int next() { return count += 2; }")
        ),
    );
    link_by_kernel(&project, "own.o main.o");
    let symbols = offlink::format::symbols::read_elf(&project.images("app")[0].bytes).unwrap();
    let names = symbols.iter().map(|symbol| symbol.name.to_string());
    let counts = Vec::from_iter(names.filter(|name| name.contains("count")));
    assert!(
        counts.len() > 1 && counts.iter().filter(|name| *name == "count").count() == 1,
        "{counts:?}"
    );
}

#[test]
fn an_lld_that_is_started_early_links_as_one_that_is_not() {
    for config in ["hip22", "hipld22", "hipld19"] {
        let project = with_kernels(config);
        let link = |jobs| {
            project.offlink("cache clear").passes();
            let mut link = project.command("strace");
            link.words(&format!(
                "-f -s 99 -e trace=execve {OFFLINK} {}",
                project.line("main.o -o app")
            ));
            let calls = text(&link.env("OFFLINK_JOBS", jobs).passes().stderr);
            (
                calls.matches("\"@/proc/").count(),
                calls.matches("lld\", [").count(),
                project.read("app"),
            )
        };
        let (early, late) = (link("2"), link("1"));
        assert_eq!((early.0, late.0), (if config == "hip22" { 2 } else { 1 }, 0), "{config}");
        assert_eq!(early.1, late.1, "{config}: an early lld went unused");
        assert!(early.2 == late.2, "{config}");
    }
}
