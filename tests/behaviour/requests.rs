//! Libraries that objects ask the linker for, by `#pragma comment(lib, …)`.

use crate::keys::assert_misses;
use crate::support::*;

#[test]
fn a_library_that_an_object_asks_for_counts_under_each_of_its_names() {
    let project = Project::sample("cpu22");
    project
        .write("asks.c", "#pragma comment(lib, \"dep\")\nint dep(); int ask() { return dep(); }");
    project.write("dep.c", "int dep() { return 1; }");
    project.run("clang-22 -fPIC -c asks.c dep.c");
    project.run("ar rcs libdep.a dep.o");
    // A file that the link finds by itself must be older than the link.
    std::thread::sleep(std::time::Duration::from_millis(50));
    let link = || project.link("main.o part.o asks.o -L. -o app");
    link().passes();
    assert_eq!(project.bypasses(), [""; 0]);
    project.run("cc -shared dep.o -o libdep.so");
    std::thread::sleep(std::time::Duration::from_millis(50));
    assert_misses(&project, "a shared library beside the archive", "host_link", link);
}

#[test]
fn a_link_is_not_cached_if_an_object_asks_for_a_library_by_its_path() {
    let project = Project::sample("cpu22");
    project.write("asks.c", "#pragma comment(lib, \"../lib/libempty.a\")");
    project.write("lib/libempty.a", "!<arch>\n");
    for flags in ["", "-flto"] {
        project.run(&format!("clang-22 -c asks.c {flags}"));
        project.link("main.o part.o asks.o -Llib -o app").quietly();
        assert_eq!(
            project.bypasses(),
            ["not cached: an object that asks for a library by its path"]
        );
    }
}

#[test]
fn a_library_that_an_object_asks_for_counts_even_if_the_command_names_it_too() {
    let project = Project::sample("cpu22");
    project.write("asks.c", "#pragma comment(lib, \"q\")");
    project.write("lib/libq.a", "!<arch>\n");
    project.run("clang-22 -c asks.c");
    let link = || project.link("main.o part.o asks.o -Llib lib/libq.a -o app");
    link().quietly();
    project.run("cc -shared -xc /dev/null -o lib/libq.so");
    assert_misses(&project, "a shared library", "host_link", link);
}

#[test]
fn a_link_is_not_cached_if_an_object_asks_for_a_script() {
    let project = Project::sample("cpu22");
    for (name, script) in [("r", "lib/libr.so"), ("more.ld", "lib/more.ld")] {
        project.write("asks.c", format!("#pragma comment(lib, \"{name}\")"));
        project.write(script, "INPUT(-lm)");
        project.run("clang-22 -c asks.c");
        project.link("main.o part.o asks.o -Llib -o app").quietly();
        assert_eq!(project.bypasses(), ["not cached: a script that an object asks for"]);
    }
}

#[test]
fn an_image_is_not_cached_if_its_code_asks_for_a_library() {
    for config in ["amd19", "amd22", "cpu22-lto"] {
        let project = Project::sample(config);
        project.build("part.cpp", &format!("#pragma comment(lib, \"q\")\n{PART}"));
        project.write("lib/libq.a", "!<arch>\n");
        let args = "main.o part.o -Llib -Xoffload-linker -Llib -o app";
        project.stock(args).passes();
        project.link(args).passes();
        let outcome = if config == "amd19" { "stock" } else { "not cached" };
        let reason = format!("{outcome}: device code that asks for a library");
        assert!(project.bypasses().contains(&reason), "{config}: {:?}", project.bypasses());
    }
}

#[test]
fn a_cpu_image_depends_on_what_the_hosts_archives_ask_for() {
    let project = Project::sample("cpu22");
    project.write("asks.c", "#pragma comment(lib, \"q\")\nint q(); int ask() { return q(); }");
    project.write("lib/q.c", "int q() { return 1; }");
    project.run("clang-22 -fPIC -c asks.c lib/q.c");
    project.run("ar rcs libasks.a asks.o");
    project.run("ar rcs lib/libq.a q.o");
    let caller = PART.replace("x *= 2", "x = ask()");
    project.build(
        "part.cpp",
        &format!("extern \"C\" int ask();\n#pragma omp declare target(ask)\n{caller}"),
    );
    project.run("ln -s /usr/bin/ld.lld-22 x86_64-pc-linux-gnu-ld");
    let link = || {
        let mut link = project.link("main.o part.o libasks.a -Llib lib/libq.a -o app");
        link.env("PATH", format!("{}:/usr/bin", project.dir.display()));
        link
    };
    link().passes();
    project.run("cc -shared q.o -o lib/libq.so");
    assert_misses(&project, "a shared library", "device_link", link);
}

#[test]
fn a_link_is_not_cached_if_host_bitcode_does_not_list_what_it_asks_for() {
    let project = Project::sample("cpu22");
    project.write("asks.c", "#pragma comment(lib, \"m\")");
    project.run("clang-22 -flto -c asks.c");
    // This copies the module, and leaves its symbol table behind.
    project.run("llvm-modextract-22 -b -n 0 asks.o -o bare.o");
    project.link("main.o part.o bare.o -o app").quietly();
    assert_eq!(project.bypasses(), ["not cached: host bitcode without a symbol table"]);
}
