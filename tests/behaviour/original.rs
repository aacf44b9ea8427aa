//! The original wrapper design, with real clang 14 objects.

use crate::support::*;

fn has_device_sections(project: &Project, file: &str) -> bool {
    project.run(&format!("llvm-readelf-22 -SW {file}")).contains(".llvm.offloading.")
}

#[test]
fn a_program_that_stock_cannot_link_runs() {
    for config in ["cpu14", "cpu14-lto"] {
        let mut project = Project::sample(config);
        // This driver cannot be told of LTO for the CPU when it links; the objects say it.
        project.config = Config::named("cpu14");
        assert!(!project.stock("main.o part.o -o stock").output().unwrap().status.success());
        project.run("ar rcs libpart.a part.o");
        project.run("ar rcsT thin.a part.o");
        let originals = ["main.o", "libpart.a"].map(|file| project.read(file));
        for inputs in ["main.o part.o", "main.o -L. -lpart -fuse-ld=bfd", "main.o thin.a"] {
            project.link(&format!("{inputs} -o app")).quietly();
            project.link(&format!("{inputs} -o app")).quietly();
            assert!(
                project.was_hit()
                    && has_device_sections(&project, "main.o")
                    && !has_device_sections(&project, "app")
            );
            assert_eq!(project.output_of("app"), "42");
        }
        assert!(originals == ["main.o", "libpart.a"].map(|file| project.read(file)));
        let mut keeping = project.offlink("link --strip-sections=false -v");
        assert!(
            text(&keeping.args(project.wrapper_args("main.o part.o -o app")).passes().stderr)
                .contains("ld.lld\"")
        );
        assert!(has_device_sections(&project, "app"));
    }
}

#[test]
fn host_bitcode_is_stripped_too() {
    let project = Project::new("cpu14");
    project.build("main.cpp", MAIN);
    project.write("part.cpp", PART);
    project.compile("part.cpp -flto");
    project.run("llvm-ar-14 rcs libpart.a part.o");
    project.link("main.o libpart.a -Wl,--save-temps -o app").quietly();
    assert_eq!(project.output_of("app"), "42");
    assert!(!has_device_sections(&project, "app"));
    let copy = project.run("find app.temps -name libpart.a");
    project.run(&format!("llvm-ar-14 x {}", copy.trim()));
    let stripped = project.run("llvm-dis-14 part.o -o -");
    assert!(!stripped.contains("llvm.offloading") && !stripped.contains("llvm.embedded.object "));
}

#[test]
fn the_device_runtime_is_linked_late_and_bitcode_can_be_embedded() {
    let project = Project::sample("nv14-lto");
    let link = |options: &str| {
        project
            .offlink(&format!("link {options}"))
            .args(project.wrapper_args("main.o part.o -o app"))
            .passes()
    };
    assert!(text(&link("-ptxas-option -v").stderr).contains("registers"));
    project.stock("main.o part.o -o stock").passes();
    let image = &project.images("app")[0];
    assert_eq!((&*image.arch, project.resources(image).len()), ("sm_80", 2));
    assert!(
        memchr::memmem::find(&project.read("stock"), &image.bytes).is_some(),
        "stock's program holds the same image"
    );
    link("-target-embed-bc");
    assert_eq!(project.json("inspect app")[0]["format"], "bitcode");
}

#[test]
fn both_forms_of_section_name_are_read_in_elf_coff_and_mach_o_files() {
    let project = Project::new("cpu14");
    let source = |section| {
        format!(
            "__attribute__((used, section(\"{section}\"))) static const char image[4] = \"PTX\";"
        )
    };
    project.write("stem.c", source(".llvm.offloading.nvptx64-nvidia-cuda.sm_70.my.file"));
    project.write("kind.c", source(".llvm.offloading.hip.amdgcn-amd-amdhsa.gfx908"));
    // Mach-O's section names are too short for these, so only its bitcode can hold them.
    for host in [
        "x86_64-linux-gnu",
        "x86_64-windows-msvc",
        "x86_64-linux-gnu -flto",
        "x86_64-apple-macos -flto",
    ] {
        if host.contains("apple") {
            for name in ["stem", "kind"] {
                let text = project
                    .run(&format!("clang-14 -S -emit-llvm {name}.c -o -"))
                    .replace("x86_64-pc-linux-gnu", "x86_64-apple-macosx");
                project.write("apple.ll", text);
                project.run(&format!("llvm-as-14 apple.ll -o {name}.o"));
            }
        } else {
            project.run(&format!("clang-14 --target={host} -c stem.c kind.c"));
        }
        project.run("rm -f both.a");
        project.run("llvm-ar-14 rcS both.a stem.o kind.o");
        let listed = project.json("inspect both.a");
        let label = |n: usize| {
            ["source", "kind", "triple", "arch"]
                .map(|field| listed[n][field].as_str().unwrap())
                .join(" ")
        };
        assert_eq!(label(0), "both.a(stem.o) openmp nvptx64-nvidia-cuda sm_70", "{host}");
        assert_eq!(label(1), "both.a(kind.o) hip amdgcn-amd-amdhsa gfx908", "{host}");
    }
}
