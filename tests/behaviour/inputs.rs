//! Inputs and options as build systems give them.

use crate::support::*;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// Links twice, and runs the result.
#[track_caller]
pub fn works(project: &Project, inputs: &str) {
    let link = format!("{inputs} -o app");
    project.link(&link).quietly();
    assert_eq!(project.bypasses(), [""; 0], "{inputs}");
    project.link(&link).quietly();
    assert!(project.was_hit(), "{inputs}");
    assert_eq!(project.output_of("app"), "42", "{inputs}");
}

#[test]
fn device_code_is_found_wherever_the_host_linker_finds_the_object() {
    for config in ["cpu19-lto", "cpu22-lto"] {
        let project = Project::sample(config);
        project.build("decoy.cpp", "int part(int) { return -1; }");
        project.run("mkdir -p both root/libs");
        for command in [
            "ar rcs libpart.a part.o",
            "ar rcsT thin.a part.o",
            "cp libpart.a both",
            "cp libpart.a root/libs",
            "ld -r main.o part.o -o merged.o",
        ] {
            project.run(command);
        }
        project.run("cc -shared -fPIC decoy.cpp -o both/libpart.so");
        project.write(
            "libscript.so",
            "/* as libc.so is */\r\nGROUP ( AS_NEEDED ( -l:libpart.a ) )\r\n",
        );
        project.write("inner.rsp", "\u{feff}'part.o'\r\n");
        project.write("outer.rsp", "main.o\r\n@inner.rsp\r\n");
        for inputs in [
            "main.o thin.a",
            "main.o libpart.a libpart.a -L. -lpart",
            "-L. -lpart main.o",
            "main.o -Wl,--whole-archive libpart.a -Wl,--no-whole-archive",
            "main.o -L. -lscript",
            "main.o -Lboth -Wl,-Bstatic -lpart -Wl,-Bdynamic",
            "main.o -Lboth -Wl,--push-state,-Bstatic,--library=part,--pop-state",
            "main.o -Wl,--start-lib part.o -Wl,--end-lib",
            "merged.o",
            "main.o part.o -Wl,--gc-sections",
            "main.o part.o -Wl,--gc-sections -fuse-ld=bfd",
            "main.o part.o -Wl,--gc-sections -fuse-ld=gold",
            "main.o part.o -Wl,--gc-sections -fuse-ld=mold",
            "@outer.rsp",
        ] {
            works(&project, inputs);
        }
        works(
            &project,
            &format!("main.o -Wl,--sysroot=/ -L={}/root/libs -lpart", project.dir.display()),
        );
    }
}

#[test]
fn host_lto_bitcode_is_read_in_objects_and_archives() {
    for (config, lto) in [("cpu19-lto", "-flto"), ("cpu22", "-flto=thin")] {
        let mut project = Project::new(config);
        project.config.flags += &format!(" {lto}");
        project.build("main.cpp", MAIN);
        project.build("part.cpp", PART);
        assert!(project.read("part.o").starts_with(b"BC"));
        project.run("llvm-ar-22 rcs libpart.a part.o");
        works(&project, "main.o libpart.a");
        works(&project, "main.o libpart.a -fuse-ld=bfd");
    }
}

#[test]
fn odd_paths_and_very_long_command_lines_work() {
    let project = Project::sample("cpu22-lto");
    let (dir, name) =
        (OsStr::from_bytes(b"caf\xe9 $dir, #1"), OsStr::from_bytes(b"my \xff'part\".o"));
    let (part, app) =
        (std::path::Path::new(dir).join(name), std::path::Path::new(dir).join("my app"));
    project.write(&part, project.read("part.o"));
    project.write(
        "long.rsp",
        (0..3000)
            .map(|n| format!("-Wl,--defsym=a_rather_long_symbol_name_{n}=1\n"))
            .collect::<String>(),
    );
    for linker in ["lld", "bfd", "gold", "mold"] {
        for is_repeat in [false, true] {
            let mut link = project.link(&format!("main.o @long.rsp -fuse-ld={linker}"));
            link.arg(&part)
                .arg("-o")
                .arg(&app)
                .env("TMPDIR", project.path(dir))
                .env("OFFLINK_DIR", project.cache())
                .quietly();
            assert_eq!(project.was_hit(), is_repeat, "{linker}: {:?}", project.bypasses());
        }
        project.command("cp").arg(&app).arg("app").passes();
        assert_eq!(project.output_of("app"), "42");
    }
}

#[test]
fn shared_libraries_and_relocatable_objects_carry_their_own_images() {
    for config in ["cpu19-lto", "cpu22"] {
        let mut project = Project::new(config);
        project.config.flags += " -fPIC";
        project.build("main.cpp", &MAIN.replace("!omp_is_initial_device()", "1"));
        project.build("part.cpp", PART);
        project.link("part.o -shared -o libpart.so").quietly();
        works(&project, "main.o -L. -lpart");

        project.link("main.o -r -o main-r.o").quietly();
        project.link("part.o -r -o part-r.o").quietly();
        works(&project, "main-r.o part-r.o");
        works(&project, "main-r.o part.o");
        project.run(&format!(
            "c++ main-r.o part-r.o -L{} -lomptarget -lomp -Wl,--allow-shlib-undefined -o plain",
            project.config.runtime_dir
        ));
        assert_eq!(project.output_of("plain"), "42");
    }
}

#[test]
fn relocatable_hip_objects_each_register_their_own_static_kernel() {
    let project = Project::new("hip22");
    for name in ["a", "b"] {
        project.build(
            &format!("{name}.cu"),
            &format!("static __global__ void k() {{}} void {name}() {{ k<<<1, 1>>>(); }}"),
        );
        project
            .offlink(&format!(
                "clang++-22 {} -flto -r {name}.o -o {name}-r.o",
                project.config.flags
            ))
            .quietly();
    }
    project.write("main.cpp", "void a(), b(); int main() { a(); b(); }");
    project.run("c++ main.cpp a-r.o b-r.o -L.. -lrecorder -o app");
    let calls = project.output_of("app");
    let of = |call: &str| Vec::from_iter(calls.lines().filter(|line| line.contains(call)));
    assert_eq!((of("fat binary").len(), of("kernel").len()), (2, 2), "{calls}");
    assert_ne!(of("launch")[0], of("launch")[1]);
}

#[test]
fn side_files_name_only_lasting_files_and_return_on_a_hit() {
    let project = Project::sample("cpu22");
    project.run("ar rcsT thin.a part.o");
    for linker in ["lld", "bfd", "gold", "mold"] {
        let link = format!(
            "main.o thin.a -fuse-ld={linker} -Wl,--dependency-file=app.d,-Map=app.map -o app"
        );
        project.link(&link).quietly();
        let (rule, map) = (project.read("app.d"), project.read("app.map"));
        project.run("rm app app.d app.map");
        project.link(&link).quietly();
        assert!(
            project.was_hit()
                && (project.read("app.d"), project.read("app.map")) == (rule.clone(), map)
        );
        assert!(text(&rule).contains("part.o:"));
        project.write("Makefile", "app:\n\tfalse\ninclude app.d\n");
        assert!(project.run("make app").contains("up to date"));
    }
}

#[test]
fn options_for_the_host_linker_reach_it() {
    let project = Project::sample("cpu19");
    assert!(project.link("main.o part.o -Wl,-v -o app").quietly().contains("LLD"));
    assert_eq!(project.bypasses(), ["not cached: linker option -v"]);
    assert_eq!(project.output_of("app"), "42");
    project.link("main.o part.o -Wl,--build-id=uuid -o app").quietly();
    assert_eq!(project.bypasses(), ["not cached: linker option --build-id"]);
    project.link("main.o part.o -o /dev/null").quietly();
}

#[test]
fn one_program_may_mix_models_and_architectures() {
    let (project, cuda, hip) =
        (Project::sample("cpu22-lto"), Project::new("cuda22-lto"), Project::new("hip22"));
    for (other, name, arch) in [(&cuda, "cuda", "sm_90"), (&hip, "hip", "gfx908")] {
        other.write("k.cu", format!("__global__ void of_{name}() {{}}"));
        other.compile(&format!("k.cu --offload-arch={arch}"));
        project.write(format!("{name}.o"), other.read("k.o"));
    }
    project.write("../librecorder.so", hip.read("../librecorder.so"));
    // libomptarget 22 crashes, with stock too, if another model's entries come between its own.
    let inputs = "main.o part.o cuda.o hip.o -L.. -lrecorder";
    project.link(&format!("{inputs} -o app")).quietly();
    project.stock(&format!("{inputs} -o stock")).passes();
    let calls = |program| {
        let without_ids =
            |line: &str| line.split(' ').filter(|word| word.len() > 1).collect::<String>();
        std::collections::BTreeSet::from_iter(project.output_of(program).lines().map(without_ids))
    };
    assert_eq!(calls("stock"), calls("app"));
    assert_eq!(
        Vec::from_iter(project.images("app").into_iter().map(|i| i.arch)),
        ["", "sm_90", "sm_80", "gfx90a", "gfx908"]
    );
}

#[test]
fn openmp_images_for_two_vendors_are_the_same_for_any_job_count() {
    let mut project = Project::new("nv19-lto");
    project.config.flags += &format!(" {}", Config::named("amd19").flags);
    project.build("main.cpp", MAIN);
    project.build("part.cpp", PART);
    let with_jobs = |jobs| {
        let mut link = project.link("main.o part.o -o app");
        link.env("OFFLINK_JOBS", jobs);
        project.cold(link)
    };
    assert!(with_jobs("1") == with_jobs("8"));
    project.stock("main.o part.o -o stock").passes();
    let mut archs = Vec::from_iter(project.images("app").into_iter().map(|image| image.arch));
    archs.sort();
    assert_eq!(archs, ["gfx90a", "sm_80"]);
}

#[test]
fn cuda_links_from_objects_alone_and_warns_of_a_missing_architecture() {
    let project = Project::new("cuda22-lto");
    project.build("a.cu", "__global__ void k() {} int main() {}");
    let line = format!(
        "clang++-22 --offload-link --offload-arch=sm_90 --cuda-path={}/cuda a.o -L.. -lrecorder -o app -Qunused-arguments -w",
        toolchains()
    );
    for _ in 0..2 {
        let warning = text(&project.offlink(&line).env("PATH", "/usr/bin").passes().stderr);
        assert_eq!(
            warning,
            "offlink: warning: the program has no device code for sm_90; it runs on sm_80 only\n"
        );
    }
    assert!(project.was_hit());
}

#[test]
fn hundreds_of_long_named_members_reach_nvlink() {
    let project = Project::new("cuda22");
    project.build("main.cu", "__global__ void k() {} int main() {}");
    project.build("member.cu", "static __device__ int unused;");
    let names: Vec<_> = (0..512).map(|n| format!("{}{n}.o", "long_name_".repeat(15))).collect();
    names.iter().for_each(|name| project.write(name, project.read("member.o")));
    project.run(&format!("ar rcs libmany.a {}", names.join(" ")));
    project.link("main.o -Wl,--whole-archive libmany.a -Wl,--no-whole-archive -o app").quietly();
    assert!(project.output_of("app").contains("_Z1kv"));
}

#[test]
fn device_linker_libraries_and_roots_are_resolved_before_lto() {
    for (config, triple) in [
        ("cuda22-lto", "nvptx64-nvidia-cuda -march=sm_80"),
        ("hip22", "amdgcn-amd-amdhsa -mcpu=gfx90a"),
    ] {
        let project = Project::new(config);
        for (name, body) in [
            ("helper", "return 7"),
            ("rooted", "return 8"),
            ("unused", "int gone(void); return gone()"),
        ] {
            project.write(
                format!("{name}.c"),
                format!(
                    "__attribute__((visibility(\"protected\"))) int {name}(void) {{ {body}; }}"
                ),
            );
            project.run(&format!("clang-22 --target={triple} -nogpulib -flto -O2 -w -c {name}.c"));
        }
        project.run("llvm-ar-22 rcs lib,device.a helper.o rooted.o unused.o");
        project.build("a.cu", "extern \"C\" __device__ int helper(); __global__ void k(int *p) { *p = helper(); } int main() {}");
        let to_linker = ["-L.", "-l,device", "-u", "rooted"]
            .map(|arg| format!("-Wl,--offload-opt=-unroll-runtime -Xlinker --device-linker={arg}"));
        project.link(&format!("a.o {} -o app", to_linker.join(" "))).quietly();
        assert_eq!(project.bypasses(), [""; 0]);
        let symbols = images::exported(&project.images("app")[0]);
        assert!(
            // nvlink drops every function that no kernel calls.
            (symbols.contains("rooted") || config != "hip22") && !symbols.contains("unused"),
            "{symbols:?}"
        );
    }
}

#[test]
fn nvidias_device_runtime_library_is_left_to_nvlink() {
    let project = Project::new("cuda22-lto");
    project.build("a.cu", "extern \"C\" __device__ int cudaGetLastError(); __global__ void k(int *p) { *p = cudaGetLastError(); } int main() {}");
    let link =
        format!("a.o -Xlinker --device-linker={}/cuda/lib64/libcudadevrt.a -o app", toolchains());
    project.link(&link).passes();
    assert_eq!(project.bypasses(), ["not split: a device library of fat binaries"]);
    assert!(images::exported(&project.images("app")[0]).contains("_Z1kPi"));
}

#[test]
fn remarks_and_split_debug_files_return_on_a_hit() {
    let project = Project::new("hip22");
    project.write(
        "a.cu",
        "__device__ int f(int); __global__ void k(int *p) { *p = f(*p); } int main() {}",
    );
    project.write("b.cu", "__device__ int f(int x) { return x + 1; }");
    project.compile("a.cu b.cu -g");
    project.run("mkdir out");
    let link = "a.o b.o -g -gsplit-dwarf -fsave-optimization-record -Rpass=inline -o out/app";
    let remarks = text(&project.link(link).passes().stderr);
    assert!(remarks.contains("inlined into"), "{remarks}");
    let files = project.run("find out -type f -size +0");
    assert!(files.contains(".yaml") && files.contains(".dwo"), "{files}");
    project.run("find out -mindepth 1 -delete");
    assert_eq!(text(&project.link(link).passes().stderr), remarks);
    assert_eq!(project.counts("device_link").1, 0);
    assert_eq!(project.run("find out -type f -size +0").lines().count(), files.lines().count());
}

#[test]
fn llvm_options_reach_lto() {
    let project = Project::sample("amd19");
    let remarks = text(&project.link("main.o part.o -Rpass=inline -o app").passes().stderr);
    assert!(remarks.contains("inlined into"));
    assert_eq!(project.bypasses(), ["not split: LLVM option -pass-remarks"]);
    project.link("main.o part.o -mllvm -no-such-option -o app").fails_with(&["no-such-option"]);
}

#[test]
fn an_option_is_not_judged_by_a_part_of_a_word() {
    let project = Project::new("hipld22");
    project.build("a.cu", "__global__ void k(int *p) { *p = 1; } int main() {}");
    for option in ["-ggdb", "-mllvm -unroll-runtime-epilog"] {
        project.link(&format!("a.o {option} -o app")).passes();
        assert_eq!(project.bypasses(), [""; 0], "{option}");
    }
    project.link("a.o -ftime-report -o app").passes();
    assert_eq!(project.bypasses(), ["not split: LLVM option -time-passes"]);
}

#[test]
fn an_option_about_loads_or_limits_names_no_file() {
    let project = Project::new("hipld22");
    project.build("a.cu", "__global__ void k(int *p) { *p = 1; } int main() {}");
    let link = |option: &str| {
        project.link(&format!("a.o -mllvm {option} -o app")).passes();
        project.bypasses()
    };
    for option in
        ["-amdgpu-kernarg-preload-count=16", "-misched-cyclicpath=false", "-dfa-max-path-length=9"]
    {
        assert_eq!(link(option), [""; 0], "{option}");
    }
    let not_cached = "not cached: device option -info-output-file".to_owned();
    assert!(link("-info-output-file=9").contains(&not_cached));

    let project = Project::sample("nv22-lto");
    project.link("main.o part.o -Xcuda-ptxas --def-load-cache=cg -o app").passes();
    assert_eq!(project.bypasses(), [""; 0]);
}

#[test]
fn a_repeated_warning_prints_once_with_its_kernels() {
    let project = Project::new("hip22");
    let kernel =
        |n| format!("__global__ void k{n}() {{ asm volatile(\".warning \\\"careful\\\"\"); }}\n");
    project.build("a.cu", &((0..5).map(kernel).collect::<String>() + "int main() {}"));
    let printed = text(&project.link("a.o -o app").passes().stderr);
    assert_eq!(printed.matches("warning: ").count(), 1, "{printed}");
    assert!(printed.contains("came 5 times") && printed.contains("k3()"), "{printed}");
    assert_eq!(text(&project.link("a.o -o app").passes().stderr), printed);
}

#[test]
fn saved_temporaries_dry_runs_and_overridden_images() {
    let project = Project::sample("cpu22-lto");
    let commands = text(&project.link("main.o part.o -Wl,--dry-run -o app").passes().stderr);
    assert!(
        commands.contains("--target=x86_64-pc-linux-gnu")
            && commands.contains("ld.lld\"")
            && !project.path("app").exists()
    );

    project.run("mkdir out");
    project.link("main.o part.o -Wl,--save-temps -o out/app").quietly();
    let saved = project.run("ls out/app.temps");
    assert!(
        saved.contains("unit-0.o") && saved.contains("unit-1.o") && saved.contains(".ll"),
        "{saved}"
    );

    project.run("cp out/app.temps/x86_64-pc-linux-gnu.img image");
    works(&project, "main.o part.o -Wl,--override-image=openmp=image");
    project
        .link("main.o part.o -Wl,--override-image=openmp=main.cpp -o app")
        .fails_with(&["main.cpp"]);
}

#[test]
fn bitcode_is_embedded_for_jit_as_stock_embeds_it() {
    let mut project = Project::new("nv19-lto");
    project.config.flags += " -fopenmp-target-jit";
    project.build("main.cpp", MAIN);
    project.build("part.cpp", PART);
    project.link("main.o part.o -o app").quietly();
    project.stock("main.o part.o -o stock").passes();
    let code = |program| {
        project
            .run(&format!("llvm-dis-19 {} -o -", project.images(program)[0].path))
            .split_once('\n')
            .unwrap()
            .1
            .to_owned()
    };
    assert_eq!(code("app"), code("stock"));
}

#[test]
fn hip_without_rdc_is_linked_as_each_file_is_compiled() {
    let mut project = Project::new("hip22");
    project.config.flags = project.config.flags.replace("-fgpu-rdc", "");
    project.write(
        "a.cu",
        "__device__ int v; __global__ void k(int *p) { *p = v; } int main() { k<<<1, 1>>>(0); }",
    );
    let compile = format!("{} a.cu -c", project.config.compile_flags);
    project.stock(&format!("{compile} -o stock.o")).passes();
    for misses in [1, 0] {
        project.link(&format!("{compile} -o ours.o")).quietly();
        assert_eq!(project.counts("device_link").1, misses);
    }
    project.stock("stock.o -o stock").passes();
    project.link("ours.o -o app").quietly();
    assert_eq!(project.output_of("app"), project.output_of("stock"));
    assert_eq!(
        project.resources(&project.images("app")[0]),
        project.resources(&project.images("stock")[0])
    );
}

#[test]
fn an_aarch64_host_gets_what_stock_gives_it() {
    let mut project = Project::new("hip22");
    project.config.flags += " --target=aarch64-linux-gnu -fPIC";
    project.build("a.cu", "__device__ int v; __global__ void k(int *p) { *p = v; }");
    let link =
        |output| format!("clang++-22 {} -shared -nostdlib++ a.o -o {output}", project.config.flags);
    project.offlink(&link("app")).env("OFFLINK_SPLIT", "off").quietly();
    assert_eq!(project.bypasses(), [""; 0]);
    project.run(&link("stock"));
    let imports = |file| project.run(&format!("llvm-nm-22 -Duj {file}"));
    assert_eq!(imports("app"), imports("stock"));
    assert!(project.images("app")[0].bytes == project.images("stock")[0].bytes);
    let record = |file| {
        project
            .run(&format!("llvm-readelf-22 -x .hipFatBinSegment {file}"))
            .split_whitespace()
            .nth(6)
            .unwrap()
            .to_owned()
    };
    assert_eq!((record("app"), project.read("app")[18]), (record("stock"), 183));
}

#[test]
fn a_large_archive_is_not_held_in_memory_nor_read_when_unchanged() {
    let project = Project::sample("cpu22");
    project.write("big.s", ".section .ballast\n.fill 32000000, 1, 1\n");
    project.run("as big.s -o big.o");
    project.run(&format!("ar qcs libbig.a part.o {}", "big.o ".repeat(8)));
    std::thread::sleep(std::time::Duration::from_millis(2100));

    let peak =
        project.command("time").args(["-f%M", OFFLINK, "inspect", "libbig.a"]).passes().stderr;
    assert!(text(&peak).trim().parse::<u32>().unwrap() < 64 << 10);
    project.link("main.o libbig.a -o app").quietly();
    assert!(!project.traced("openat", "main.o libbig.a -o app").contains("libbig.a\", O_"));
    assert!(project.was_hit());
}

#[test]
fn side_files_go_through_symbolic_links() {
    let project = Project::sample("cpu22");
    project.run("ln -s real.d app.d");
    project.run("ln -s real.map app.map");
    for (option, name) in [("--dependency-file", "d"), ("-Map", "map")] {
        for _ in 0..2 {
            project.write(format!("real.{name}"), "stale");
            project.link(&format!("main.o part.o -Wl,{option}=app.{name} -o app")).quietly();
            assert!(project.path(format!("app.{name}")).is_symlink());
            assert!(text(&project.read(format!("real.{name}"))).contains("part.o"));
        }
    }
}

#[test]
fn the_device_linker_may_be_told_to_allow_duplicates() {
    let project = Project::new("hip22");
    project
        .build("a.cu", "__device__ int twin() { return 1; } __global__ void k() {} int main() {}");
    project.build("b.cu", "__device__ int twin() { return 2; }");
    project.link("a.o b.o -Xoffload-linker --allow-multiple-definition -o app").passes();
    assert_eq!(project.json("inspect app")[0]["kernels"][0], "_Z1kv");
}

#[test]
fn response_files_may_be_utf_16_and_pipes_count_against_the_limit() {
    let project = Project::sample("cpu22");
    project.run("cp part.o größe.o");
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        let text = "\u{feff}main.o\r\ngröße.o\r\n".encode_utf16().flat_map(encode);
        project.write("wide.rsp", Vec::from_iter(text));
        project.stock("-Wl,@wide.rsp -o stock").passes();
        works(&project, "-Wl,@wide.rsp");
    }
    let mut endless = project.command("yes").stdout(std::process::Stdio::piped()).spawn().unwrap();
    project
        .offlink("link @/dev/stdin")
        .stdin(endless.stdout.take().unwrap())
        .fails_with(&["64 MiB"]);
    endless.wait().unwrap();
}

#[test]
fn rare_spellings_mean_what_they_mean_to_stock() {
    let project = Project::sample("cpu22");
    project.run("mkdir libs");
    project.run("ar rcs libs/libpart.a part.o");
    for linker in ["lld", "bfd"] {
        for option in ["-library-path=libs", "-library-path,libs"] {
            works(&project, &format!("main.o -Wl,{option} -lpart -fuse-ld={linker}"));
        }
        let args = format!("main.o part.o -Wl,--dependency-file=- -fuse-ld={linker} -o app");
        let where_it_went = |mut link: std::process::Command| {
            (link.quietly().contains("part.o:"), std::fs::remove_file(project.path("-")).is_ok())
        };
        let of_stock = where_it_went(project.stock(&args));
        for is_repeat in [false, true] {
            assert_eq!(where_it_went(project.link(&args)), of_stock);
            assert_eq!(project.was_hit(), is_repeat);
        }
    }
}

#[test]
fn a_sysroot_need_not_hold_gcc() {
    let project = Project::sample("cpu22-lto");
    project.run("mkdir -p root/usr/lib");
    project.run("ln -s /usr/lib/x86_64-linux-gnu root/usr/lib");
    project.run("ln -s /lib /lib64 root");
    let sysroot = format!("--sysroot={} --gcc-toolchain=/usr", project.path("root").display());
    project.link(&format!("main.o part.o {sysroot} -o app")).quietly();
    assert_eq!(project.output_of("app"), "42");
}

#[test]
fn the_address_of_a_segment_is_no_input() {
    let project = Project::sample("cpu22");
    project.link("main.o part.o -fuse-ld=bfd -Wl,-Trodata-segment,0x500000 -o app").quietly();
    assert_eq!(project.output_of("app"), "42");
}
