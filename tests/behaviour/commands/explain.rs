//! `offlink explain`.

use crate::support::*;

#[track_caller]
fn explains(project: &Project, options: &str, parts: &[&str]) -> String {
    let shown = project.offlink(&format!("explain {options}")).quietly();
    for part in parts {
        assert!(shown.contains(part), "no {part:?} in:\n{shown}");
    }
    let fits = shown.lines().count() < 24 && shown.lines().all(|line| line.chars().count() <= 120);
    assert!(fits || options.contains("--all"), "{shown}");
    shown
}

const TWO_KERNELS: &str = "int scale(int);
int first(int x) {
#pragma omp target parallel map(x) num_threads(1)
  x += 5;
  return x;
}
int second(int x) {
#pragma omp target map(x)
  x = scale(x);
  return x;
}
";
const SCALE: &str = "#pragma omp declare target
int scale(int x) { return x * 7; }
#pragma omp end declare target";

#[test]
fn each_missed_unit_has_its_reason() {
    let project = Project::new("cpu22-lto");
    project.build("two.cpp", TWO_KERNELS);
    project.build("scale.cpp", SCALE);
    let relink = |more: &str, parts: &[&str]| {
        project.link(&format!("two.o scale.o -shared -o app {more}")).quietly();
        explains(&project, "", parts)
    };
    relink("", &["never seen before", "overlaps summary, lto and assemble"]);

    project.build("two.cpp", &format!("\n{}", TWO_KERNELS.replace("+= 5", "+= 6")));
    let shown =
        relink("", &[": first(int) at line 4 changed in two.o", "edited: first(int) at line 4\n"]);
    assert_eq!(shown.matches("edited").count(), 1, "{shown}");

    // Neither a hit nor a failure makes it forget the link before.
    relink("", &["whole from the cache"]);
    project.link("two.o scale.o -shared -labsent -o app").fails_with(&["absent"]);
    explains(&project, "", &["failed to link", "cannot find -labsent"]);
    project.build("scale.cpp", &SCALE.replace("7", "9"));
    let shown = relink("", &[": scale(int) changed in scale.o", "second(int) at line 9"]);
    assert!(!shown.contains("edited"), "{shown}");

    relink("-O3", &["an option or a tool changed"]);
    project.build("part.cpp", PART);
    relink(
        "-O3 part.o",
        &["1 unit for x86_64-pc-linux-gnu: never seen before: the last link had no part.o"],
    );
}

#[test]
fn a_long_report_fits_one_screen_unless_all_is_asked_for() {
    let mut project = Project::new("hipld22");
    project.config.flags += " --offload-arch=gfx942";
    let source = |factor: u32| {
        let kernel = "template <int> struct a_type_with_a_name_that_goes_on_for_a_good_while {};
            template <class A, class B, class C> __global__ void launch(int *p) { *p *= FACTOR; }
            #define T(n) a_type_with_a_name_that_goes_on_for_a_good_while<n>\n";
        let instance = |n| format!("template __global__ void launch<T({n}), T(1), T(2)>(int *);\n");
        kernel.replace("FACTOR", &factor.to_string()) + &(0..30).map(instance).collect::<String>()
    };
    for factor in [3, 5] {
        project.build("k.cu", &source(factor));
        project.link("k.o -shared -o app").quietly();
    }
    // The driver runs offlink once for each architecture.
    let reasons = ["gfx90a", "gfx942"]
        .map(|arch| format!("for {arch}: void launch<...>(int*) and 29 more changed in k.o"));
    explains(&project, "", &[&reasons[0], &reasons[1], "edited: void launch<...>(int*)"]);
    let whole = explains(&project, "--all", &[]);
    assert_eq!(whole.matches("edited: void launch<a_type_with").count(), 60, "{whole}");

    let missing: String = (0..40).map(|n| format!(" -labsent{n}")).collect();
    let project = Project::sample("cpu22");
    project.link(&format!("main.o part.o -Wl,--error-limit=0 -o app{missing}")).fails_with(&[]);
    explains(&project, "", &["-labsent0", "more lines; --all shows them"]);
    explains(&project, "--all", &["-labsent39"]);
}

#[test]
fn links_are_listed_and_found_by_name_and_their_costs_named() {
    let project = Project::sample("cpu22-lto");
    project.write("bin/.keep", "");
    let link = |args: &str| {
        project.link(&format!("main.o part.o {args}")).quietly();
        project.json("explain")
    };
    let cold = link("-o bin/solver");
    assert_eq!((&cold["saved_ms"], &cold["largest_cost"]), (&0.into(), &serde_json::Value::Null));
    // A hit, and then a link that reuses the image. Neither can save more than the whole link took.
    let saved = [link("-o bin/solver"), link("-fuse-ld=bfd -o bin/solver")]
        .map(|r| r["saved_ms"].as_u64().unwrap());
    assert!(
        saved.iter().all(|saved| Some(*saved) <= cold["total_ms"].as_u64()),
        "{saved:?} {cold}"
    );
    assert_eq!(project.json("cache stats")["saved_ms"], saved[0] + saved[1]);

    link("-Xoffload-linker --wrap=f -o other");
    explains(
        &project,
        "",
        &[
            "not split, because of device option --wrap",
            "remedy: leave it out",
            "largest avoidable cost",
        ],
    );
    explains(&project, "solver", &["bin/solver was linked", "GNU ld", "-fuse-ld=lld"]);
    let listed = explains(&project, "--list", &[]);
    assert!(listed.find("/other").unwrap() < listed.find("/bin/solver").unwrap(), "{listed}");
    project.write("solver", "not that one");
    project.offlink("explain solver").fails_with(&["no link of solver is on record"]);
    project.offlink("explain olver").fails_with(&["no link of olver is on record", "--list"]);
}

#[test]
fn code_that_offlink_cannot_split_is_named_with_its_remedy() {
    let mut project = Project::new("cuda22");
    project.config.flags += " -fPIC";
    project.build("a.cu", "__global__ void a() {}");
    project.link("a.o -shared -o app").quietly();
    explains(
        &project,
        "",
        &["sm_80 has no bitcode", "remedy: compile and link with -foffload-lto"],
    );
    project.write("b.cu", "__global__ void b() {}");
    project.compile("-foffload-lto b.cu");
    project.link("-foffload-lto a.o b.o -shared -o app").quietly();
    explains(
        &project,
        "",
        &["compiled without -foffload-lto", "file: a.o", "remedy: compile it with"],
    );
    project.offlink("cc a.o -shared -o app").quietly();
    explains(&project, "", &["without offlink", "file: a.o", "remedy: link with clang"]);
}
