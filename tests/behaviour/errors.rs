//! Bad input gets an error that names the user's file, leaves no output, and is not cached.

use crate::support::*;
use bstr::ByteSlice;

#[track_caller]
fn refused(project: &Project, inputs: &str, parts: &[&str]) {
    for _ in 0..2 {
        project.link(&format!("{inputs} -o app")).fails_with(parts);
        assert!(!project.path("app").exists());
        assert_eq!(project.temporary_files().len(), 0);
    }
}

fn cached_results(project: &Project, stages: &[&str]) -> u64 {
    let stats = project.json("cache stats");
    stages.iter().map(|stage| stats["stages"][stage]["entries"].as_u64().unwrap()).sum()
}

#[test]
fn unsound_files_are_named_and_nothing_is_cached() {
    let project = Project::sample("cpu22-lto");
    let object = project.read("part.o");
    project.write("short.o", &object[..object.len() / 2]);
    let mut damaged = object.clone();
    let container = damaged.find(b"\x10\xff\x10\xad").unwrap();
    damaged[container + 8..container + 16].fill(0x7f);
    project.write("damaged.o", damaged);
    project.run("ar rcS libbad.a part.o damaged.o");
    project.write("libshort.a", &project.read("libbad.a")[..object.len()]);
    project.write("loop.ld", "INPUT(loop.ld)");

    refused(&project, "main.o -Wl,absent.o", &["cannot open absent.o"]);
    refused(&project, "main.o short.o", &["short.o", "damaged object"]);
    refused(&project, "main.o damaged.o", &["damaged.o", "damaged offload container"]);
    refused(&project, "main.o -L. -lbad", &["libbad.a(damaged.o)", "damaged offload container"]);
    refused(&project, "main.o libshort.a", &["libshort.a", "truncated"]);
    refused(&project, "main.o loop.ld", &["loop.ld", "nested more than 16"]);
    assert_eq!(project.json("cache stats")["size_bytes"], 0);

    project.write("loop.rsp", "@loop.rsp");
    project.offlink("link @loop.rsp").fails_with(&["loop.rsp", "nested more than 16"]);
}

#[test]
fn damaged_device_bitcode_is_named() {
    let project = Project::sample("amd19");
    let mut object = project.read("part.o");
    let bitcode = object.find(b"BC\xc0\xde").unwrap();
    object[bitcode + 200..bitcode + 1200].fill(0xff);
    project.write("part.o", object);
    refused(&project, "main.o part.o", &["part.o", "device code"]);
}

#[test]
fn an_undefined_device_symbol_names_the_member_that_needs_it() {
    for config in ["cpu22", "cpu19-lto", "amd19", "nv19", "nv19-lto"] {
        let project = Project::sample(config);
        let needy = PART.replace("x *= 2", "x = absent(x)");
        project.build(
            "part.cpp",
            &format!("int absent(int);\n#pragma omp declare target(absent)\n{needy}"),
        );
        project.run("ar rcs libpart.a part.o");
        refused(
            &project,
            "main.o libpart.a",
            &["undefined device symbol absent(int), needed by libpart.a(part.o)"],
        );
        assert_eq!(cached_results(&project, &["device_link"]), 0);
    }
}

#[test]
fn a_failing_host_link_relays_the_linker() {
    let project = Project::sample("cpu22");
    refused(&project, "main.o", &["'ld.lld' failed", "undefined symbol: part(int)"]);
    refused(&project, "main.o part.o -lnowhere", &["nowhere"]);
    let onto_input = project.wrapper_args("main.o part.o -fuse-ld=bfd -o part.o");
    project.offlink("link").args(onto_input).fails_with(&["same as output"]);
    assert!(project.path("part.o").exists());
}

#[test]
fn a_directory_named_as_the_output_is_left_alone() {
    let project = Project::sample("cpu22");
    project.write("build/notes.txt", "kept");
    for output in ["build", "build/", "."] {
        project.link(&format!("main.o part.o -o {output}")).fails_with(&["directory"]);
        assert_eq!(project.read("build/notes.txt"), b"kept");
    }
}

#[test]
fn duplicate_device_definitions_name_both_files() {
    let project = Project::new("hip22");
    project.build("a.cu", "__device__ int twin() { return 1; } int main() {}");
    project.build("b.cu", "__device__ int twin() { return 2; }");
    refused(&project, "a.o b.o", &["twin() is defined in both a.o and b.o"]);
}

#[test]
fn an_error_in_code_generation_is_not_mistaken_for_success() {
    let project = Project::new("hip22");
    project.build("a.cu", "__global__ void greedy(int *p) { __shared__ int s[99999]; s[*p] = 1; *p = s[p[1]]; } int main() {}");
    refused(&project, "a.o", &["local memory", "exceeds limit"]);
    assert_eq!(cached_results(&project, &["device_link"]), 0);
}

#[test]
fn objects_of_an_incompatible_version_are_refused() {
    let (old, new) = (Project::sample("cpu19"), Project::sample("cpu22"));
    new.write("old.o", old.read("part.o"));
    old.write("new.o", new.read("part.o"));
    refused(&new, "main.o old.o", &["old.o was compiled by LLVM 19 or earlier"]);
    refused(&old, "main.o new.o", &["new.o was compiled by LLVM 21 or later"]);
}

#[test]
fn device_code_never_comes_from_a_namesake_of_the_archive_that_the_linker_took() {
    let project = Project::sample("cpu22-lto");
    project.write("sub/script", "INPUT(libpart.a)");
    project.run("ar rcs sub/libpart.a part.o");
    project.write("../part.cpp", PART.replace("x *= 2", "x *= 3"));
    // The same inode gives the kernel the same name.
    project.run("cp ../part.cpp part.cpp");
    project.compile("part.cpp");
    project.run("ar rcs libpart.a part.o");
    project.link("main.o sub/script -o app").quietly();
    assert_eq!(project.output_of("app"), "42");
    // mold 1 does not look beside the script.
    project
        .link("main.o sub/script -fuse-ld=mold -o app")
        .fails_with(&["sub/libpart.a", "full path"]);
}
