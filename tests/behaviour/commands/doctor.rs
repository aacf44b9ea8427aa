//! `offlink doctor LINK-COMMAND`.

use crate::support::*;

#[track_caller]
fn foresees(project: &Project, command: &str, is_well: bool, parts: &[&str]) {
    let output = project.offlink(&format!("doctor {command} -o app")).output().unwrap();
    let shown = text(&output.stdout) + &text(&output.stderr);
    assert_eq!(output.status.code(), Some((!is_well).into()), "{shown}");
    for part in parts {
        assert!(shown.contains(part), "no {part:?} in:\n{shown}");
    }
    assert!(!project.path("app").exists() && project.temporary_files().is_empty());
}

#[test]
fn a_link_through_the_wrapper_is_foreseen() {
    let project = Project::sample("cpu22-lto");
    let line = |more: &str| project.line(&format!("main.o part.o {more}"));
    foresees(
        &project,
        &format!("offlink ccache {}", line("")),
        true,
        &["split into 2 units", "would be stored"],
    );
    foresees(&project, &line("-fuse-ld=bfd"), true, &["GNU ld is slow"]);
    foresees(
        &project,
        &line("-Xoffload-linker --wrap=f"),
        false,
        &["not split, because of device option --wrap", "remedy: leave it out"],
    );
    foresees(
        &project,
        &line("-Wl,--unheard-of"),
        false,
        &["because of linker option --unheard-of"],
    );
    foresees(&project, &line("-Wl,--print-wrapped-module"), false, &["would go to stock"]);
    project.script("ld", "exec ld.lld-22 \"$@\"");
    foresees(&project, &line("--ld-path=./ld"), false, &["a tool behind a wrapper", "--ld-path"]);
    foresees(&project, &line("absent.o"), false, &["FAILED", "absent.o"]);
    foresees(&project, &project.line("main.cpp"), false, &["compile with -c"]);

    foresees(
        &project,
        &line("-B/usr/lib/llvm-22/bin"),
        false,
        &["not offlink", "before any other -B"],
    );
    foresees(
        &project,
        "c++ main.o part.o",
        false,
        &["would take no part", "file: main.o", "--offload-link"],
    );
    assert_eq!(project.json("cache stats")["stages"]["lto"]["misses"], 0);
    project.offlink("explain").fails_with(&["no link is on record"]);
    project.link("main.o part.o -o app").quietly();
    assert_eq!(project.json("explain")["images"][0]["units"], 2);
}

#[test]
fn a_link_by_hips_default_driver_is_foreseen() {
    for config in ["hipld19", "hipld22"] {
        let mut project = Project::new(config);
        project.config.flags += " --offload-arch=gfx942";
        project.build("a.cu", "__global__ void a() {}");
        project.build("b.cu", "__global__ void b() {}");
        project.run("ar rcs libb.a b.o");
        let line = |more: &str| project.line(&format!("a.o -L. -lb -shared {more}"));
        foresees(
            &project,
            &line(""),
            true,
            &["HIP's default driver", "gfx942", "split into 3 units"],
        );
        foresees(
            &project,
            &line("-Xoffload-linker --wrap=f"),
            false,
            &["gfx90a", "not split, because of device option --wrap"],
        );
        foresees(&project, &line("-save-temps"), false, &["would go to stock"]);
        project.offlink(&line("-o app")).quietly();
        assert_eq!(project.json("explain")["images"][1]["units"], 3);
    }
}
