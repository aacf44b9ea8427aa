//! GNU ld gets slim copies of the libraries that other libraries need. Programs must not show it.

use crate::support::*;
use std::process::Command;

const INPUTS: &str =
    "main.o part.o user.o -fuse-ld=bfd -Wl,--disable-new-dtags -Wl,-rpath,lib lib/libfront.so";
const REPORTER: &str = "int report() { return 20; }";

/// `libfront.so` needs `libback.so`, which is large, and needs `libbase.so` by its run path.
fn layered() -> Project {
    let project = Project::sample("cpu22-lto");
    project.write("base.c", "int base() { return 2; }");
    project.write("front.c", "int back(); int front() { return back(); }");
    project.write("user.c", "#include <stdio.h>\nint front(); __attribute__((constructor)) void use() { printf(\"%d \", front()); }");
    project.write("versions", "BACK_1 { global: *; };");
    project.run("mkdir -p lib/more");
    project.run("cc -c user.c");
    project.run("cc -shared -fPIC base.c -o lib/more/libbase.so");
    build_back(
        &project,
        "lib",
        "int report() { return 1; } int back() { return base() * report(); }",
    );
    project.run("cc -shared -fPIC front.c -Llib -lback -o lib/libfront.so");
    project
}

fn build_back(project: &Project, dir: &str, code: &str) {
    let unused = (0..600).map(|number| format!("int unused_{number} = {number};\n"));
    project.write("back.c", format!("int base(); {code}\n{}", String::from_iter(unused)));
    project.run(&format!(
        "cc -shared -fPIC back.c -Llib/more -lbase -Wl,-rpath,$ORIGIN/more,--version-script=versions -o {dir}/libback.so"
    ));
}

/// What `app` prints, exports and needs.
fn behaviour(project: &Project) -> (String, Vec<String>) {
    let (symbols, dynamic) = (project.run("nm -D -j app"), project.run("readelf -d app"));
    let needed = dynamic.lines().filter(|line| line.contains("NEEDED"));
    // The two register their images with different code.
    let lines = symbols.lines().filter(|name| !name.contains("atexit")).chain(needed);
    (project.output_of("app"), lines.map(String::from).collect())
}

/// Links `inputs` as stock does. Returns what the program prints, and whether each run of ld had copies.
#[track_caller]
fn compare(project: &Project, inputs: &str, prepare: fn(&mut Command)) -> (String, Vec<bool>) {
    let args = format!("{inputs} -o app");
    let (mut stock, mut ours) = (project.stock(&args), project.link(&args));
    prepare(&mut stock);
    stock.passes();
    let stocks = behaviour(project);
    prepare(&mut ours);
    let log = text(&ours.arg("-Wl,--wrapper-verbose").passes().stderr);
    assert_eq!(behaviour(project), stocks, "{inputs}");
    let runs = log.lines().filter(|line| line.contains("-o app"));
    (stocks.0, runs.map(|run| run.contains("needed-libraries")).collect())
}

#[test]
fn a_program_replaces_a_function_of_a_library_that_it_does_not_name() {
    let project = layered();
    project.write("report.c", REPORTER);
    project.write("other.c", REPORTER.replace("report", "other"));
    project.write("script", "report = other;");
    project.run("cc -c report.c other.c");
    project.run("ar rcs libreport.a report.o");
    project.run("ar rcsT libthin.a report.o");
    assert_eq!(compare(&project, INPUTS, |_| ()), ("2 42".into(), vec![true]));
    for more in [
        "report.o -s -Wl,--gc-sections",
        "-Wl,--whole-archive libreport.a -Wl,--no-whole-archive",
        "-Wl,--whole-archive libthin.a -Wl,--no-whole-archive",
        "other.o -Wl,--defsym=report=other",
        "other.o script",
    ] {
        let inputs = format!("{INPUTS} {more}");
        assert_eq!(compare(&project, &inputs, |_| ()), ("40 42".into(), vec![true]), "{more}");
    }
}

#[test]
fn such_a_library_is_still_checked_and_watched() {
    let project = layered();
    let args = format!("{INPUTS} -Wl,--dependency-file=app.d -o app");
    project.link(&args).quietly();
    assert!(text(&project.read("app.d")).contains("lib/libback.so"));
    assert!(project.read("app") == project.cold(project.link(&args)));
    project.link(&args).quietly();
    assert!(project.was_hit());

    build_back(&project, "lib", "int report(); int back() { return base() * report(); }");
    project.link(&args).fails_with(&["lib/libback.so: undefined reference to `report'"]);
    project.write("report.c", REPORTER);
    project.run("cc -c report.c");
    assert_eq!(compare(&project, &format!("{INPUTS} report.o"), |_| ()).0, "40 42");

    project.write("direct.c", "extern int unused_7; int get() { return unused_7; }");
    project.run("cc -c direct.c");
    project.link(&format!("{args} report.o direct.o")).fails_with(&["DSO missing"]);
}

#[test]
fn ld_still_chooses_among_libraries_of_one_name() {
    let project = layered();
    project.write("report.c", REPORTER);
    project.run("cc -c report.c");
    project.run("cp -r lib old");
    build_back(&project, "old", "int back() { return base(); }");
    for (first, printed) in [("old", "2 42"), ("lib", "40 42")] {
        let inputs = format!("{INPUTS} report.o -Wl,-rpath-link,{first}:old");
        assert_eq!(compare(&project, &inputs, |_| ()).0, printed);
    }
    let by_variable = |link: &mut Command| _ = link.env("LD_RUN_PATH", "lib");
    let inputs = INPUTS.replace("-Wl,-rpath,lib", "report.o");
    assert_eq!(compare(&project, &inputs, by_variable), ("40 42".into(), vec![true]));
}

#[test]
fn a_copy_supplies_no_library_that_ld_would_not_find() {
    let project = layered();
    project.run("cc -shared -fPIC base.c -Wl,-rpath,lib -o libother.so");
    let lost = INPUTS.replace("-Wl,-rpath,lib", "");
    for more in ["libother.so", "-Wl,-rpath,elsewhere"] {
        let args = format!("{lost} {more} -o app");
        for mut link in [project.stock(&args), project.link(&args)] {
            link.env("LD_RUN_PATH", if more == "libother.so" { "" } else { "lib" });
            link.fails_with(&["libback.so, needed by lib/libfront.so, not found"]);
        }
    }
}

#[test]
fn a_variable_that_the_program_copies_keeps_all_its_names() {
    let project = layered();
    let aliased = r#"int real = 1; extern int level __attribute__((weak, alias("real")));"#;
    build_back(&project, "lib", &format!("{aliased} int back() {{ return base() * real; }}"));
    let set = "extern int level __attribute__((weak));
        __attribute__((constructor(101))) void set() { level = 20; }";
    project.write("set.c", set);
    project.run("cc -fno-pic -c set.c");
    let inputs = format!("{INPUTS} set.o -no-pie");
    assert_eq!(compare(&project, &inputs, |_| ()), ("40 42".into(), vec![true]));
}

#[test]
fn an_old_output_that_is_named_like_a_library_changes_nothing() {
    let project = Project::sample("cpu22-lto");
    let link = || {
        project.offlink("cache clear").passes();
        project.link("main.o part.o -fuse-ld=bfd -lm -o m").passes();
        project.read("m")
    };
    assert!(link() == link());
}
