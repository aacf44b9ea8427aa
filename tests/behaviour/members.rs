//! Which images a program gets, and which archive members go into them.

use crate::inputs::works;
use crate::support::*;

fn declared(code: &str) -> String {
    format!("#pragma omp begin declare target\n{code}\n#pragma omp end declare target\n")
}

#[test]
fn all_device_code_may_be_in_archives() {
    for config in ["cpu19-lto", "cpu22-lto"] {
        let project = Project::sample(config);
        project.write(
            "host.cpp",
            "#include <stdio.h>\nint part(int); int main() { printf(\"%d\", part(21)); }",
        );
        project.run("c++ -c host.cpp");
        project.run("ar rcs libpart.a part.o");
        works(&project, "host.o libpart.a");
    }
}

#[test]
fn archive_members_that_the_program_does_not_use_do_no_harm() {
    let project = Project::sample("cpu22-lto");
    project.build(
        "unused.cpp",
        &declared("int nowhere(); __attribute__((used)) int unused() { return nowhere(); }"),
    );
    project.build(
        "original.cpp",
        &(declared("int replaced() { return 1; }") + &PART.replace("part", "spare")),
    );
    project.build("mock.cpp", &declared("int replaced() { return 2; }"));
    project.run("ar rcs libmore.a unused.o original.o");
    works(&project, "main.o part.o mock.o libmore.a");
}

#[test]
fn a_member_that_cannot_be_linked_matters_only_if_the_host_takes_it() {
    for config in ["cpu19-lto", "cpu22", "amd19", "nv19-lto"] {
        let project = Project::new(config);
        project.build("part.cpp", &(declared("int hook();") + &PART.replace("*= 2", "= hook()")));
        project.write("tool.cpp", "#include <stdio.h>\nint main() { puts(\"42\"); }");
        project
            .write("user.cpp", "int hook() { return 1; } int part(int); int main() { part(1); }");
        project.run("c++ -c tool.cpp user.cpp");
        project.run("ar rcs libpart.a part.o");
        project.stock("tool.o libpart.a -o app").passes();
        works(&project, "tool.o libpart.a");
        assert!(project.read("app") == project.cold(project.link("tool.o libpart.a -o app")));
        let linkers =
            ["lld", "bfd", "gold", "mold"].map(|ld| format!("-fuse-ld={ld} -Wl,--gc-sections"));
        let others = ["", "-no-pie", "-Wl,-z,pack-relative-relocs", "-r -nostdlib"];
        for flags in linkers.iter().map(String::as_str).chain(others) {
            project
                .link(&format!("user.o libpart.a {flags} -o app"))
                .fails_with(&["undefined device symbol hook(), needed by libpart.a(part.o)"]);
        }
    }
}

#[test]
fn a_member_that_cannot_be_linked_takes_no_other_with_it() {
    for config in ["cpu19-lto", "amd19", "amd22", "nv19-lto"] {
        let project = Project::sample(config);
        let bad = PART.replace("part", "spare").replace("*= 2", "= hook()");
        project.build("bad.cpp", &(declared("int hook();") + &bad));
        project.write("tool.cpp", "int part(int); int main() { part(1); }");
        project.run("c++ -c tool.cpp");
        project.run("ar rcs libpart.a part.o bad.o");
        for (main, kernels) in [("tool.o", 1), ("main.o", 2), ("main.o ./libpart.a", 2)] {
            project.link(&format!("{main} libpart.a -o app")).quietly();
            let listed = project.json("inspect app");
            assert_eq!(listed[0]["kernels"].as_array().unwrap().len(), kernels, "{config} {main}");
        }
    }
}

#[test]
fn a_member_is_not_left_out_unless_its_use_by_the_host_would_show() {
    let project = Project::sample("amd22");
    let weak =
        declared("inline int scale = 1; __attribute__((weak)) int model() { return scale; }");
    project.build("part.cpp", &(weak + &PART.replace("*= 2", "= model()")));
    let strong = "inline int scale = 1; int table(); int model() { return table() * scale; }";
    project.build("model.cpp", &(declared(strong) + "void pull() {}"));
    project.write("table.cpp", "int table() { return 7; }");
    project.run("c++ -c table.cpp");
    project.run("ar rcs libmodel.a model.o");
    project
        .link("main.o part.o table.o -Wl,-u,_Z4pullv libmodel.a -o app")
        .fails_with(&["undefined device symbol table()"]);
}

#[test]
fn kernels_that_are_all_in_archives_are_found_whatever_the_linker_discards() {
    let mut project = Project::new("cpu22-lto");
    project.config.flags += " -flto -Wl,--gc-sections";
    project.build("main.cpp", MAIN);
    project.build("part.cpp", PART);
    project.run("llvm-ar-22 rcs liball.a main.o part.o");
    works(&project, "liball.a");
    works(&project, "liball.a -fuse-ld=bfd");
}

#[test]
fn an_archive_may_have_code_for_a_gpu_that_the_program_lacks() {
    let mut project = Project::new("amd19");
    let main = "int part(int); int main() { return part(1); }";
    project.build("main.cpp", &(declared("int hook() { return 42; }") + main));
    project.config.flags += " --offload-arch=gfx908";
    project.build("part.cpp", &(declared("int hook();") + &PART.replace("*= 2", "= hook()")));
    project.build("sound.cpp", &PART.replace("part", "sound"));
    project.run("ar rcs libpart.a part.o sound.o");
    project.stock("main.o libpart.a -o stock").passes();
    let warning = text(&project.link("main.o libpart.a -o app").passes().stderr);
    assert!(warning.contains("no device code for gfx908"), "{warning}");
    project.assert_kernels_match("app", "stock");
    project.run("ar rs libpart.a main.o");
    let warning = text(&project.link("libpart.a -o app").passes().stderr);
    assert!(warning.contains("gfx908: undefined device symbol hook()"), "{warning}");
    project.assert_kernels_match("app", "stock");
}

#[test]
fn a_kernel_that_links_for_only_one_gpu_fails_the_link() {
    let mut project = Project::new("amd22");
    project.build("hook.cpp", &declared("int hook() { return 7; }"));
    project.config.flags += " --offload-arch=gfx908";
    project.build("part.cpp", &(declared("int hook();") + &PART.replace("*= 2", "= hook()")));
    project.build("main.cpp", MAIN);
    project.run("ar rcs libpart.a part.o");
    project.link("main.o hook.o libpart.a -o app").fails_with(&["undefined device symbol hook()"]);
}

#[test]
fn a_member_of_another_llvm_matters_only_if_the_host_takes_it() {
    let (project, old) = (Project::sample("cpu22"), Project::new("cpu19"));
    old.build("spare.cpp", &PART.replace("part", "spare"));
    project.write("spare.o", old.read("spare.o"));
    project.run("ar rcs libold.a spare.o");
    project.run("ar rcs libnew.a main.o part.o");
    for inputs in ["main.o part.o libold.a", "libold.a libnew.a"] {
        project.link(&format!("{inputs} -o app")).quietly();
        assert_eq!(project.output_of("app"), "42");
    }
    project
        .link("main.o part.o -Wl,--gc-sections,-u,_Z5sparei libold.a -o app")
        .fails_with(&["libold.a(spare.o)", "LLVM 19 or earlier"]);
}

#[test]
fn a_program_that_takes_no_kernel_from_an_archive_needs_no_runtime() {
    let mut project = Project::new("cuda22");
    project.build("kernel.cu", "__global__ void kernel() {} void pull() {}");
    project.write("tool.cpp", "#include <stdio.h>\nint main() { puts(\"42\"); }");
    project.run("c++ -c tool.cpp");
    project.run("ar rcs libkernel.a kernel.o");
    project.config.libraries.clear();
    project.link("--offload-link -shared -Wl,--no-undefined libkernel.a -o app").quietly();
    project.link("--offload-link tool.o libkernel.a -Wl,-R,/opt,-Map=/dev/null -o app").quietly();
    assert_eq!(project.output_of("app"), "42");
    project
        .link("--offload-link tool.o -Wl,-u,_Z4pullv libkernel.a -o app")
        .fails_with(&["__cudaRegisterFatBinary"]);
}

#[test]
fn a_programs_text_may_spell_the_name_of_a_variable_that_was_left_out() {
    let mut project = Project::new("cpu19");
    // This puts the entries' names where the addresses of thread-local variables are too.
    project.config.flags += " -mcmodel=large";
    project.build("a.cpp", &declared("int gain = 1; int model() { return gain; }"));
    project.build("b.cpp", &declared("int damping = 2; int model() { return damping; }"));
    let tool = "#include <stdio.h>\nint model(); thread_local double work[1000000];
        int main() { work[model()] = puts(\"damping\"); }";
    project.write("tool.cpp", tool);
    project.run("clang++-19 -mcmodel=large -c tool.cpp");
    project.run("ar rcs libmodels.a a.o b.o");
    project.link("tool.o libmodels.a -fuse-ld=bfd -o app").quietly();
    assert_eq!(project.output_of("app"), "damping");
}

#[test]
fn an_image_has_all_code_for_its_processor_whose_features_do_not_conflict() {
    for config in ["hip19", "hip22"] {
        let mut project = Project::new(config);
        project.config.flags = project.config.flags.replace("--offload-arch=gfx90a", "");
        for (name, archs) in [
            ("any", "gfx90a"),
            ("on", "gfx90a:xnack+"),
            ("both", "gfx90a:xnack+,gfx90a:xnack-"),
            ("ecc", "gfx90a:sramecc+"),
            ("pair", "gfx900,gfx9-generic"),
        ] {
            project
                .write(format!("{name}.cu"), format!("extern \"C\" __global__ void {name}() {{}}"));
            project.compile(&format!("{name}.cu --offload-arch={archs} -mcode-object-version=6"));
            project.run(&format!("ar rcs lib{name}.a {name}.o"));
        }
        let images = |inputs: &str| {
            project.link(&format!("{inputs} -shared -o app")).passes();
            assert_eq!(project.bypasses(), [""; 0]);
            let listed = project.json("inspect app");
            let describe = |image: &serde_json::Value| {
                format!("{} {}", image["arch"], image["kernels"]).replace('"', "")
            };
            Vec::from_iter(listed.as_array().unwrap().iter().map(describe))
        };
        for inputs in ["any.o on.o", "on.o any.o", "on.o libany.a"] {
            assert_eq!(images(inputs), ["gfx90a:xnack+ [any,on]"]);
        }
        for inputs in ["ecc.o on.o", "on.o ecc.o"] {
            assert_eq!(images(inputs), ["gfx90a:sramecc+:xnack+ [ecc,on]"]);
        }
        let of_both = ["gfx90a:xnack- [any,both]", "gfx90a:xnack+ [any,both]"];
        assert_eq!(images("any.o both.o"), of_both);
        assert_eq!(images("pair.o libon.a"), ["gfx900 [pair]", "gfx9-generic [pair]"]);
    }
}

#[test]
fn an_archive_for_a_narrower_target_is_left_to_stock() {
    for config in ["amd19", "amd22"] {
        let mut project = Project::new(config);
        let flags = project.config.flags.clone();
        project.config.flags = flags.replace("gfx90a", "gfx90a:xnack-");
        project.build("hook.cpp", &declared("int hook() { return 7; }"));
        project.config.flags = flags;
        project.build("part.cpp", &(declared("int hook();") + &PART.replace("*= 2", "= hook()")));
        project.build("main.cpp", MAIN);
        project.run("ar rcs libhook.a hook.o");
        project.link("main.o part.o libhook.a -o app").passes();
        assert_eq!(project.bypasses(), ["stock: archive members for a narrower target ID"]);
    }
}

#[test]
fn an_archive_starts_no_image_that_would_lack_the_programs_kernels() {
    for (config, other) in [("amd19", "gfx942"), ("nv19-lto", "sm_86")] {
        let mut project = Project::sample(config);
        project.config.flags += &format!(" --offload-arch={other}");
        project.build("spare.cpp", &PART.replace("part", "spare"));
        project.run("ar rcs libspare.a spare.o");
        project.run("ar rcs libown.a main.o part.o");
        project.stock("main.o part.o libspare.a -o stock").passes();
        for own in ["main.o part.o", "libown.a"] {
            project.link(&format!("{own} libspare.a -o app")).passes();
            project.assert_kernels_match("app", "stock");
        }
    }
}

#[test]
fn a_pipe_is_read_once_although_all_kernels_are_in_archives() {
    let project = Project::sample("cpu22");
    project.run("ar rcs liball.a main.o part.o");
    let link = project.line("liball.a -Wl,--version-script=<(cat versions) -o app");
    project.write("versions", "{ global: *; };");
    project.command("bash").args(["-c", &format!("{OFFLINK} {link}")]).quietly();
    assert_eq!(project.output_of("app"), "42");
}

#[test]
fn a_library_that_takes_no_kernel_keeps_its_control_flow_protection() {
    let project = Project::sample("cpu22");
    project.run("ar rcs libpart.a part.o");
    project.write("plain.c", "int plain() { return 1; }");
    project.run("cc -fcf-protection -fPIC -c plain.c");
    project.link("-shared -nostdlib plain.o libpart.a -Wl,-z,cet-report=error -o app").quietly();
}

#[test]
fn an_unused_archive_for_another_gpu_costs_the_program_no_image() {
    let mut project = Project::sample("amd19");
    let flags = project.config.flags.clone();
    project.config.flags = flags.replace("gfx90a", "gfx942");
    project.build("spare.cpp", &PART.replace("part", "spare"));
    project.run("ar rcs libspare.a spare.o");
    project.run("ar rcs libown.a main.o part.o");
    project.link("--offload-arch=gfx90a libown.a libspare.a -o app").passes();
    let listed = project.json("inspect app");
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["arch"]), (1, &"gfx90a".into()));
}

#[test]
fn objects_that_stock_takes_unasked_start_an_image_and_keep_their_place() {
    for config in ["cpu19-lto", "cpu22-lto"] {
        let mut project = Project::new(config);
        let hook = |value| format!("int hook() {{ return {value}; }}");
        let weak = |value| declared(&format!("__attribute__((weak)) {}", hook(value)));
        project.build("part.cpp", &(weak(42) + &PART.replace("*= 2", "= hook()")));
        project.build("later.cpp", &weak(1));
        project.build("mock.cpp", &declared(&hook(42)));
        project.build("real.cpp", &declared(&hook(1)));
        project.write(
            "host.cpp",
            "#include <stdio.h>\nint part(int); int main() { printf(\"%d\", part(1)); }",
        );
        project.run("c++ -c host.cpp");
        project.run("ar rcs libpart.a part.o");
        let lazily = |objects| format!("-Wl,--start-lib {objects} -Wl,--end-lib");
        works(&project, &format!("host.o {} later.o", lazily("part.o")));
        if config == "cpu22-lto" {
            works(&project, &format!("host.o {} mock.o", lazily("real.o part.o")));
            project.run("ar rcs libmock.a mock.o");
            works(&project, &format!("host.o part.o libmock.a {}", lazily("real.o")));
        }
        // No option names the target now.
        project.config.flags = project
            .config
            .flags
            .replace("-fopenmp-targets=x86_64-pc-linux-gnu", "--offload-link -lomptarget");
        works(&project, &format!("host.o {}", lazily("part.o")));
        works(&project, "host.o -Wl,--push-state,--whole-archive,--pop-state libpart.a");
    }
}

#[test]
fn an_archive_starts_no_image_that_would_lack_the_programs_functions() {
    let mut project = Project::new("amd19");
    project.build(
        "main.cpp",
        &(declared("int hook() { return 42; }") + "int part(int); int main() { part(1); }"),
    );
    project.config.flags += " --offload-arch=gfx942";
    let weak = declared("__attribute__((weak)) int hook() { return 1; }");
    project.build("part.cpp", &(weak + &PART.replace("*= 2", "= hook()")));
    project.run("ar rcs libpart.a part.o");
    project.stock("main.o libpart.a -o stock").passes();
    project.link("main.o libpart.a -o app").passes();
    project.assert_kernels_match("app", "stock");
}

#[test]
fn another_models_archive_gets_an_image_only_if_the_program_takes_a_kernel() {
    let (project, cuda) = (Project::sample("cpu19-lto"), Project::new("cuda19"));
    cuda.build("kernel.cu", "__global__ void kernel() {} void pull() {}");
    project.write("kernel.o", cuda.read("kernel.o"));
    project.write("librecorder.so", cuda.read("../librecorder.so"));
    project.run("ar rcs libkernel.a kernel.o");
    let nvidia = Config::named("nv19-lto").flags;
    let images = |more: &str| {
        let both = "-fopenmp-targets=x86_64-pc-linux-gnu,nvptx64-nvidia-cuda";
        project.link(&format!("{nvidia} {both} main.o part.o libkernel.a {more} -o app")).passes();
        project.json("inspect app").as_array().unwrap().len()
    };
    assert_eq!(images(""), 1);
    assert_eq!(project.output_of("app"), "42");
    assert_eq!(images("-Wl,-u,_Z4pullv librecorder.so"), 2);
}

#[test]
fn a_partial_link_that_takes_no_kernel_needs_no_runtime() {
    let project = Project::sample("cpu22");
    project.write("plain.cpp", "int plain() { return 0; }");
    project.write("tool.cpp", "int plain(); int main() { return plain(); }");
    project.run("c++ -c plain.cpp tool.cpp");
    project.run("ar rcs liball.a plain.o part.o");
    project.link("-r -nostdlib tool.o liball.a -o partial.o").quietly();
    project.run("c++ partial.o -o app");
    project.output_of("app");
}

#[test]
fn a_member_without_an_offload_kind_replaces_a_weak_function() {
    let project = Project::sample("cpu22-lto");
    let weak = declared("__attribute__((weak)) int hook() { return 1; }");
    project.build("part.cpp", &(weak + &PART.replace("*= 2", "= hook()")));
    project.write("hook.cpp", "int hook() { return 42; }");
    project.write("empty.cpp", "");
    project.run("clang++-22 -O2 -fPIC -flto -c hook.cpp -o hook.bc");
    project
        .run("llvm-offload-binary-22 -o hook.bin --image=file=hook.bc,triple=x86_64-pc-linux-gnu");
    project.run("clang++-22 -c empty.cpp -Xclang -fembed-offload-object=hook.bin");
    project.run("ar rcs libhook.a empty.o");
    works(&project, "main.o part.o libhook.a");
}

#[test]
fn the_runtimes_archive_starts_no_images_after_a_whole_one() {
    let project = Project::sample("amd19");
    project.run("ar rcs libpart.a part.o");
    project
        .link("main.o -Wl,--push-state,--whole-archive libpart.a -Wl,--pop-state -o app")
        .quietly();
    project.stock("main.o part.o -o stock").passes();
    project.assert_kernels_match("app", "stock");
}

#[test]
fn an_archive_that_only_maps_data_gets_an_image_for_the_runtime_to_find_a_device_by() {
    let project = Project::new("amd22");
    project
        .build("map.cpp", "void map(int *p) {\n#pragma omp target enter data map(to : p[:1])\n}");
    project.write("tool.cpp", "void map(int *); int main(int x, char **) { map(&x); }");
    project.run("c++ -c tool.cpp");
    project.run("ar rcs libmap.a map.o");
    project.link("tool.o libmap.a -o app").quietly();
    assert_eq!(project.json("inspect app")[0]["arch"], "gfx90a");
}

#[test]
fn a_member_may_repeat_a_definition_if_the_device_linker_is_told_so() {
    for config in ["cpu22", "cpu22-lto"] {
        let project = Project::new(config);
        let twice = declared("int twice(int x) { return 2 * x; }");
        project.build("main.cpp", &(twice.clone() + MAIN));
        project.build("part.cpp", &(twice + &PART.replace("*= 2", "= twice(x)")));
        project.run("ar rcs libpart.a part.o");
        for option in ["--allow-multiple-definition", "-zmuldefs"] {
            project
                .link(&format!("main.o libpart.a -Wl,{option} -Xoffload-linker {option} -o app"))
                .quietly();
            assert_eq!(project.output_of("app"), "42");
        }
    }
}

#[test]
fn the_first_of_two_libraries_gives_a_function_however_each_is_spelled() {
    let project = Project::new("cpu22-lto");
    let main = "#include <stdio.h>\n".to_owned()
        + &declared("int value();")
        + "int main() { int x;\n#pragma omp target map(x)\nx = value();
           printf(\"%d %d\", value(), x); }";
    project.build("main.cpp", &main);
    for number in [1, 2] {
        let source = declared(&format!("int value() {{ return {number}; }}"));
        project.build(&format!("{number}.cpp"), &source);
        project.run(&format!("ar rcs lib{number}.a {number}.o"));
    }
    // One cache serves all, and the first two differ only in their order.
    for (libraries, printed) in [
        ("-Wl,--start-lib 2.o -Wl,--end-lib lib1.a", "2 2"),
        ("lib1.a -Wl,--start-lib 2.o -Wl,--end-lib", "1 1"),
        ("lib1.a -Wl,--push-state,--whole-archive,--pop-state lib2.a", "1 1"),
    ] {
        project.link(&format!("main.o {libraries} -o app")).passes();
        assert_eq!(project.output_of("app"), printed, "{libraries}");
    }
}

#[test]
fn hips_default_driver_may_link_archives_without_code_for_a_gpu() {
    let project = Project::new("hipld22");
    project.write("main.c", "int host(void); int main(void) { return host(); }");
    project.write("host.c", "int host(void) { return 0; }");
    project.run("cc -c main.c host.c");
    project.run("ar rcs libhost.a host.o");
    project.link("main.o libhost.a -o app").passes();
    project.stock("main.o libhost.a -o stock").passes();
    assert_eq!(project.output_of("app"), project.output_of("stock"));
}

#[test]
fn an_archive_may_be_for_another_cpu_than_the_program() {
    const MARCH: &str = "-march=x86-64-v2";
    for config in ["cpu22", "cpu22-lto"] {
        let project = Project::sample(config);
        let weak = declared("__attribute__((weak)) int factor() { return 1; }");
        project.write("part.cpp", weak + &PART.replace("*= 2", "*= factor()"));
        project.write("factor.cpp", declared("int factor() { return 2; }"));
        project.compile(&format!("{MARCH} part.cpp factor.cpp"));
        project.run("ar rcs libpart.a part.o factor.o");
        project.stock("main.o libpart.a -o stock").passes();
        assert_eq!(project.output_of("stock"), "42");
        works(&project, "main.o libpart.a");
    }

    // The kernel calls the host's copies of both functions.
    let project = Project::new("cpu19");
    let (both, half) = ("int one() { return 1; }", "int half(int x) { return x / 2; }");
    project.write("two.cpp", declared(both) + half);
    project.compile("-fPIC two.cpp");
    project.run("ar rcs libtwo.a two.o");
    let kernel = PART.replace("*= 2", "= half(4 * x * one())");
    project.write("part.cpp", format!("int one(), half(int);\n{kernel}"));
    project.write("main.cpp", MAIN);
    project.compile(&format!("{MARCH} main.cpp part.cpp"));
    project.stock("main.o part.o libtwo.a -o stock").passes();
    project.link("main.o part.o libtwo.a -o app").passes();
    assert_eq!(["stock", "app"].map(|program| project.output_of(program)), ["42"; 2]);
}

#[test]
fn unused_members_do_no_harm_in_an_archive_that_stock_does_not_open() {
    let spare = |declarations: &str, change: &str| {
        declared(declarations) + &PART.replace("part", "spare").replace("*= 2", change)
    };
    for config in ["cpu22", "cpu22-lto", "amd22"] {
        let project = Project::sample(config);
        let own = declared("int factor = 2; int same(int x) { return x; }");
        project.build("part.cpp", &(own + &PART.replace("*= 2", "*= same(factor)")));
        let constructor = "extern int factor; static struct Up { Up() { factor++; } } up;";
        project.build("constructs.cpp", &declared(constructor));
        project
            .build("repeats.cpp", &declared("int same(int) { return 0; } int one() { return 1; }"));
        project.build("needs.cpp", &spare("int one();", "= one()"));
        project.write("older.cpp", spare("", "= 1"));
        project.compile("-mcode-object-version=5 older.cpp");
        project.write("libmore.so", "/* Stock looks no further. */");
        project.write("libscript.so", "INPUT(libmore.a)");
        for members in ["constructs.o", "repeats.o needs.o", "older.o"] {
            project.run("rm -f libmore.a");
            project.run(&format!("ar rcs libmore.a {members}"));
            for library in ["-Wl,-Bstatic -lmore -Wl,-Bdynamic", "-lscript"] {
                let inputs = format!("main.o part.o -L. {library}");
                project.stock(&format!("{inputs} -o stock")).passes();
                project.link(&format!("{inputs} -o app")).quietly();
                if project.config.is_cpu() {
                    assert_eq!(project.output_of("app"), "42", "{config}: {members} {library}");
                } else {
                    project.assert_kernels_match("app", "stock");
                }
            }
        }
        if !project.config.is_cpu() {
            project.write("user.cpp", "int spare(int); int used = spare(1);");
            project.run("c++ -c user.cpp");
            let mut link = project.link("main.o part.o user.o -L. -lscript -o app");
            link.fails_with(&["libmore.a(older.o)", "amdhsa_code_object_version"]);
        }
    }
}

#[test]
fn two_members_may_have_one_long_name() {
    const MEMBERS: &str = "fluid/boundaries.cpp.o solid/boundaries.cpp.o";
    let project = Project::new("hipld22");
    for name in ["fluid", "solid"] {
        let kernel = format!("__global__ void {name}(int *p) {{ *p = 1; }}");
        project.write(format!("{name}/k.cu"), kernel);
        project.compile(&format!("-fPIC {name}/k.cu -o {name}/boundaries.cpp.o"));
    }
    project.run(&format!("ar qc libphysics.a {MEMBERS}"));
    project.build("main.cu", "__global__ void own() {} int main() {}");
    project.stock("main.o libphysics.a -o stock").passes();
    project.link("main.o libphysics.a -o app").quietly();
    project.assert_kernels_match("app", "stock");

    // LLVM 14's device code is stripped from a copy of the archive.
    let project = Project::sample("cpu14");
    project.build("spare.cpp", &PART.replace("part", "spare"));
    project.run("install -D part.o fluid/boundaries.cpp.o");
    project.run("install -D spare.o solid/boundaries.cpp.o");
    project.run(&format!("ar qc libphysics.a {MEMBERS}"));
    project.link("main.o libphysics.a -o app").quietly();
    assert_eq!(project.output_of("app"), "42");
}

#[test]
fn an_archive_that_stock_does_not_open_displaces_no_definition() {
    let project = Project::sample("cpu22-lto");
    let hidden = r#"__attribute__((visibility("hidden")))"#;
    let factor = |value: u32| declared(&format!("{hidden} int factor() {{ return {value}; }}"));
    let kernel = PART.replace("*= 2", "*= factor()");
    project.build("unseen.cpp", &factor(3));
    project.build("seen.cpp", &factor(2));
    project.run("ar rcs libunseen.a unseen.o");
    project.run("ar rcs libseen.a seen.o");
    project.write("libunseen.so", "/* Stock looks no further. */");
    for (declaration, library) in
        [("__attribute__((weak)) int factor() { return 2; }", ""), ("int factor();", "libseen.a")]
    {
        project.build("part.cpp", &(declared(declaration) + &kernel));
        let unseen = "-fuse-ld=bfd -L. -Wl,-Bstatic -lunseen -Wl,-Bdynamic";
        let inputs = format!("{unseen} main.o part.o {library}");
        project.stock(&format!("{inputs} -o stock")).passes();
        project.link(&format!("{inputs} -o app")).quietly();
        assert_eq!(["stock", "app"].map(|program| project.output_of(program)), ["42"; 2]);
    }
}

#[test]
fn a_member_that_stock_would_miss_has_an_effect_only_if_the_host_takes_it() {
    let unseen = "-L. -Wl,-Bstatic -lmore -Wl,-Bdynamic";
    for (config, flags, library) in [
        ("cpu22-lto", "", unseen),
        ("cpu19-lto", "", unseen),
        ("cpu19-lto", "-march=x86-64-v2", "libmore.a"),
    ] {
        let project = Project::sample(config);
        let weak = declared("int added; __attribute__((weak)) int factor() { return 2; }");
        project.build("part.cpp", &(weak + &PART.replace("*= 2", "= x * factor() + added")));
        let effects = "extern int added; static struct Up { Up() { added++; } } up;
            int factor() { return 3; }";
        project.write("more.cpp", declared(effects) + &PART.replace("part", "spare"));
        project.compile(&format!("-fPIC {flags} more.cpp"));
        project.run("ar rcs libmore.a more.o");
        project.write("libmore.so", "/* Stock looks no further. */");
        let inputs = format!("main.o part.o {library}");
        project.stock(&format!("{inputs} -o stock")).passes();
        assert_eq!(project.output_of("stock"), "42");
        works(&project, &inputs);

        project.link(&format!("-u _Z5sparei {inputs} -o app")).quietly();
        assert_eq!(project.output_of("app"), "64", "{config} {flags}");
        assert_eq!(project.json("explain")["images"].as_array().unwrap().len(), 1);
    }
}
