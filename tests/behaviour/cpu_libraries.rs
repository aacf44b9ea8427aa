//! The host's libraries in the link of an image for the CPU device.

use crate::inputs::works;
use crate::support::*;

const WHOLE: &str = "-Wl,--whole-archive libbase.a -Wl,--no-whole-archive";
const OPENS: &str = r#"#include <stdio.h>
    __attribute__((constructor)) static void opened() { puts("opened"); }"#;

/// Makes `NAME.o` and `libNAME.a`, without device code.
fn plain_library(project: &Project, name: &str, source: &str) {
    project.write(format!("{name}.c"), source);
    project.run(&format!("cc -fPIC -c {name}.c"));
    project.run(&format!("ar rcs lib{name}.a {name}.o"));
}

/// Gives the sample's second kernel the value of `expression`.
fn kernel_computes(project: &Project, declarations: &str, expression: &str) {
    let kernel = PART.replace("x *= 2", &format!("x = {expression}"));
    let (begin, end) = ("#pragma omp declare target", "#pragma omp end declare target");
    project
        .build("part.cpp", &format!("{begin}\nextern \"C\" {{ {declarations} }}\n{end}\n{kernel}"));
}

/// Adds a member with device code to an archive.
fn add_kernel(project: &Project, archive: &str) {
    project.write("kernel.cpp", PART.replace("part", "spare"));
    project.compile("-fPIC kernel.cpp");
    project.run(&format!("ar rcs {archive} kernel.o"));
}

/// Links as stock does, in units.
#[track_caller]
fn splits(project: &Project, inputs: &str) {
    project.stock(&format!("{inputs} -o stock")).passes();
    works(project, inputs);
    assert_eq!((project.output_of("stock"), project.bypasses()), ("42".into(), vec![]));
}

#[test]
fn a_cpu_image_gets_the_host_libraries_that_stocks_gets() {
    let project = Project::sample("cpu22-lto");
    let sources = [
        ("get", "extern int stored; int get() { return stored; }"),
        ("store", "int stored;"),
        (
            "start",
            "extern int stored; __attribute__((constructor)) static void start() { stored = 42; }",
        ),
        ("local", "static __thread int own = 41; int get() { return ++own; }"),
    ];
    for (name, source) in sources {
        project.write(format!("{name}.c"), source);
        let model = if name == "local" { "-fPIE" } else { "-fPIC" };
        project.run(&format!("cc {model} -c {name}.c"));
        project.run(&format!("ar rcs lib{name}.a {name}.o"));
    }
    project.run("cc -fPIC -shared local.c -o liblocal.so");
    let caller = PART.replace("x *= 2", "x = get()");
    project.build(
        "part.cpp",
        &format!("extern \"C\" int get();\n#pragma omp declare target(get)\n{caller}"),
    );
    project.write("libscript.a", "GROUP(libstart.a)");
    project.build("unused.cpp", "int unused() { return 0; }");
    project.run("ar rcs libmixed.a local.o unused.o");
    project.run("cp liblocal.so libmixed.so");
    let dir = project.dir.display();
    for libraries in [
        "-L. libstore.a libget.a -Wl,--whole-archive -lscript -Wl,--no-whole-archive",
        "-L. -Wl,-Bstatic,--whole-archive -llocal -Wl,--no-whole-archive,-Bdynamic",
        "-L. -Wl,-Bstatic -lmixed -Wl,-Bdynamic",
        "libstore.a libget.a -Wl,--whole-archive libstart.a -Wl,--no-whole-archive",
        "-Wl,--threads,2,--print-gc-sections ./liblocal.so",
        "-L. -Wl,-Bstatic -llocal -Wl,-Bdynamic",
    ] {
        let inputs = format!("main.o part.o {libraries} -Wl,-rpath,{dir}");
        project.link(&format!("{inputs} -o app")).passes();
        project.stock(&format!("{inputs} -o stock")).passes();
        assert_eq!(project.output_of("app"), project.output_of("stock"), "{libraries}");
    }
}

#[test]
fn host_code_beside_device_code_serves_the_image_as_it_does_stocks() {
    for config in ["cpu19-lto", "cpu22"] {
        let project = Project::sample(config);
        plain_library(&project, "base", "int base() { return 42; }");
        plain_library(&project, "model", "int base(); int model() { return base(); }");
        plain_library(&project, "fallback", "int base() { return 7; }");
        add_kernel(&project, "libbase.a");
        project.run("cc -shared base.o -o libbase.so");
        let twin = "-Wl,-u,base,-rpath,. -L. -Wl,-Bstatic -lbase -Wl,-Bdynamic";
        kernel_computes(&project, "int model();", "model()");
        for base in [WHOLE, twin] {
            works(&project, &format!("main.o part.o {base} libmodel.a"));
            works(&project, &format!("main.o part.o {base} libmodel.a libfallback.a"));
        }
        kernel_computes(&project, "__attribute__((weak)) int base();", "base ? base() : 7");
        works(&project, &format!("main.o part.o {twin}"));
    }
}

#[test]
fn a_whole_archive_with_device_code_is_whole_in_the_image_too() {
    for config in ["cpu19-lto", "cpu22-lto"] {
        let mut project = Project::sample(config);
        project.config.flags += " -fvisibility=hidden";
        plain_library(&project, "get", "int stored; int get() { return stored; }");
        plain_library(
            &project,
            "start",
            "extern int stored; __attribute__((constructor)) static void start() { stored = 42; }",
        );
        kernel_computes(&project, "int get();", "get()");
        add_kernel(&project, "libbase.a");
        // Without an index, which only a whole archive can do without.
        project.run("ar rcS libbase.a start.o");
        works(&project, &format!("main.o part.o {WHOLE} libget.a"));
    }
}

#[test]
fn an_archive_that_cannot_be_whole_in_the_image_gives_what_is_needed_in_any_language() {
    let project = Project::sample("cpu22-lto");
    plain_library(&project, "get", "int get() { return 42; }");
    plain_library(&project, "base", "int main(); int again() { return main(); }");
    add_kernel(&project, "libbase.a");
    project.run("ar rcs libbase.a get.o");
    kernel_computes(&project, "int get();", "get()");
    let link = format!("main.o part.o {WHOLE} -o app");
    let french = [("LC_ALL", "C.UTF-8"), ("LANGUAGE", "fr")];
    project.stock(&link).envs(french).fails_with(&["main"]);
    project.link(&link).envs(french).passes();
    assert_eq!(project.output_of("app"), "42");
}

#[test]
fn a_shared_twin_that_appears_is_seen() {
    let project = Project::sample("cpu22-lto");
    plain_library(&project, "twin", "int base() { return 42; }");
    plain_library(&project, "base", "int base() { return 7; }");
    add_kernel(&project, "libbase.a");
    kernel_computes(&project, "int base();", "base()");
    let link = "main.o part.o -L. -Wl,-Bstatic -lbase -Wl,-Bdynamic -o app";
    project.link(link).passes();
    assert_eq!(project.output_of("app"), "7");
    project.run("cc -shared twin.o -o libbase.so");
    project.link(link).passes();
    assert_eq!(project.output_of("app"), "42");
    assert!(project.read("app") == project.cold(project.link(link)));
}

#[test]
fn a_cpu_image_takes_no_member_for_a_later_shared_library() {
    for config in ["cpu19-lto", "cpu22"] {
        let project = Project::sample(config);
        plain_library(&project, "log", &format!("{OPENS} void note() {{}}"));
        project.write("solver.c", "void note(); void solve() { note(); }");
        project.run("cc -fPIC -shared solver.c -o libsolver.so");
        let opens_once = |log: &str| {
            project
                .link(&format!("main.o part.o -Wl,-u,note {log} ./libsolver.so -o app"))
                .passes();
            assert_eq!(project.output_of("app"), "opened\n42", "{config} {log}");
        };
        opens_once("liblog.a");
        add_kernel(&project, "liblog.a");
        project.run("cc -shared log.o -o liblog.so");
        opens_once("-L. -l:liblog.a");
    }
}

#[test]
fn llvm_19_takes_no_member_for_a_call_that_is_optimised_away() {
    let project = Project::sample("cpu19-lto");
    plain_library(&project, "report", "int main(); int report() { return main(); }");
    kernel_computes(&project, "int report(); int dump() { return report(); }", "42");
    works(&project, "main.o part.o libreport.a");
    plain_library(&project, "hook", "int hook() { return 1; }");
    let with_weak = "int report(); int dump() { return report(); } __attribute__((weak)) int hook() { return 42; }";
    kernel_computes(&project, with_weak, "hook()");
    works(&project, "main.o part.o libreport.a libhook.a");

    let both = "int main(), dump(); int report() { return main() + dump(); }";
    plain_library(&project, "report", both);
    splits(&project, "main.o part.o libreport.a libhook.a");

    plain_library(&project, "report", &format!("{OPENS} int report() {{ return 0; }}"));
    project.link("main.o part.o libreport.a -o app").passes();
    assert_eq!(project.output_of("app"), "opened\n42");
}

#[test]
fn an_archives_host_code_may_call_device_functions_that_nothing_else_exports() {
    let project = Project::sample("cpu22-lto");
    plain_library(
        &project,
        "base",
        "void set(int); __attribute__((constructor)) static void start() { set(42); }",
    );
    add_kernel(&project, "libbase.a");
    kernel_computes(&project, "int stored; void set(int value) { stored = value; }", "stored");
    works(&project, &format!("main.o part.o {WHOLE}"));

    let hook = r#"__attribute__((weak, visibility("hidden"))) int hook();"#;
    plain_library(
        &project,
        "solve",
        &format!("{hook} int solve() {{ return hook ? hook() : 7; }}"),
    );
    kernel_computes(&project, "int hook() { return 42; } int solve();", "solve()");
    works(&project, "main.o part.o libsolve.a");
}

#[test]
fn an_inline_variable_is_one_for_all_units_and_the_archives() {
    let mut project = Project::new("cpu22-lto");
    project.config.flags += " -fvisibility=hidden";
    let inline = "inline int &factor() { static int value = 1; return value; }";
    project.write("start.cpp", format!("{inline} static int started = factor() = 21;"));
    project.run("clang++-22 -fPIC -c start.cpp");
    project.run("ar rcs libbase.a start.o");
    add_kernel(&project, "libbase.a");
    let kernel = |statement: &str| format!("#pragma omp target map(x)\n{statement};\n");
    let kernels = kernel("x += factor()++") + &kernel("x += --factor()");
    project.build(
        "main.cpp",
        &format!(
            "#include <stdio.h>\n{inline} int main() {{ int x = 0;\n{kernels} printf(\"%d\", x); }}"
        ),
    );
    project.link(&format!("main.o {WHOLE} -o app")).env("OFFLINK_SPLIT", "kernel").passes();
    assert_eq!((project.output_of("app"), project.bypasses()), ("42".into(), vec![]));
}

#[test]
fn a_member_that_only_a_hidden_function_would_bring_in_stays_out() {
    let project = Project::sample("cpu22-lto");
    let start = "__attribute__((constructor)) static void start() { set(hook()); }";
    plain_library(&project, "base", &format!("int hook(); void set(int); {start}"));
    add_kernel(&project, "libbase.a");
    plain_library(&project, "default", "int absent(); int hook() { return absent(); }");
    let own = "int stored; int hook() { return 42; } void set(int value) { stored = value; }";
    kernel_computes(&project, own, "stored");
    splits(&project, &format!("main.o part.o {WHOLE} libdefault.a"));
}

#[test]
fn a_librarys_strong_definition_wins_though_the_image_need_not_name_it() {
    let project = Project::sample("cpu22-lto");
    project.write("hook.c", "int base() { return 40; } int hook() { return 2; }");
    project.run("cc -O2 -fPIC -ffunction-sections -fvisibility=hidden -c hook.c");
    project.run("ar rcs libhook.a hook.o");
    let own = "int base(); __attribute__((weak)) int hook() { return 7; }";
    kernel_computes(&project, own, "base() + hook()");
    splits(&project, "main.o part.o libhook.a -Xoffload-linker --gc-sections");
}

#[test]
fn llvm_19_lets_a_member_bring_the_hosts_copy_of_a_device_function() {
    let project = Project::sample("cpu19-lto");
    let functions = r#"extern "C" { int half() { return 21; } int rest() { return 21; } }"#;
    project.write("both.cpp", format!("{functions}\n#pragma omp declare target(half)\n"));
    project.compile("-fPIC both.cpp");
    project.run("ar rcs libboth.a both.o");
    kernel_computes(&project, "int half(); int rest();", "half() + rest()");
    splits(&project, "main.o part.o libboth.a");
}

#[test]
fn mold_runs_a_librarys_constructor_before_the_device_codes() {
    let project = Project::sample("cpu22-lto");
    let start = "__attribute__((constructor)) static void start() { stored = 42; }";
    plain_library(&project, "get", &format!("int stored; int get() {{ return stored; }} {start}"));
    kernel_computes(&project, "int get(); int value = get();", "value");
    let inputs = "main.o part.o libget.a -Wl,--device-compiler=-fuse-ld=mold";
    project.stock(&format!("{inputs} -o stock")).passes();
    project.link(&format!("{inputs} -o app")).passes();
    assert_eq!(["stock", "app"].map(|program| project.output_of(program)), ["42"; 2]);
}

#[test]
fn a_library_may_be_a_script_that_names_an_object_with_device_code() {
    for config in ["cpu19-lto", "cpu22", "cpu22-lto"] {
        let project = Project::sample(config);
        let declared = "int get();\n#pragma omp declare target(get)\n";
        project.build("part.cpp", &format!("{declared}{}", PART.replace("x *= 2", "x = get()")));
        project.write("get.cpp", format!("{declared}int get() {{ return 7; }}"));
        project.compile("-fPIC get.cpp");
        project.write("libget.so", "INPUT(get.o)");
        project.link("main.o part.o -L. -lget -o app").passes();
        project.stock("main.o part.o -L. -lget -o stock").passes();
        assert_eq!(project.output_of("app"), project.output_of("stock"), "{config}");

        // With both copies of this object, the image would run its constructor twice.
        kernel_computes(&project, "int count = 41;", "count");
        let counts = "extern int count; static struct Up { Up() { count++; } } up;";
        project.write(
            "get.cpp",
            format!("#pragma omp declare target\n{counts}\n#pragma omp end declare target\n"),
        );
        project.compile("-fPIC get.cpp");
        splits(&project, "main.o part.o -L. -lget");

        // Only the host's copy has this function.
        kernel_computes(&project, "int get();", "get()");
        let of_host = "extern \"C\" int get() { return 42; }";
        project.write("get.cpp", format!("#pragma omp declare target\nvoid f() {{}}\n#pragma omp end declare target\n{of_host}"));
        project.compile("-fPIC get.cpp");
        project.link("main.o part.o -L. -lget -o app").passes();
        assert_eq!(project.output_of("app"), "42", "{config}");
    }
}
