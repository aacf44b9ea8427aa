//! Trouble with offlink's own directories and settings fails no build.

use crate::support::*;

#[test]
fn the_launcher_needs_neither_a_home_nor_a_private_temporary_directory() {
    let project = Project::new("cpu22-lto");
    project.write("main.cpp", [MAIN, PART].concat());
    // The last resort is outside the project, so the launcher runs as a user who does not exist.
    let user = 200_000_000 + std::process::id();
    project.run(&format!("mkdir -m 777 ../tmp/offlink-{user}"));
    let outputs = ["-c main.cpp", "main.o -o app"].map(|args| {
        let mut launcher = project.command("unshare");
        launcher.args([&format!("--map-user={user}"), OFFLINK]).words(&project.line(args));
        launcher
            .env_remove("OFFLINK_DIR")
            .env("HOME", project.path("main.cpp/home"))
            .output()
            .unwrap()
    });
    let _ = std::fs::remove_dir_all(format!("/tmp/offlink-{user}"));
    for output in outputs {
        assert!(output.status.success(), "{}", text(&output.stderr));
    }
    assert_eq!(project.output_of("app"), "42");
    assert_eq!(project.run(&format!("ls -A ../tmp/offlink-{user}")), "");
}

#[test]
fn disabling_works_whatever_else_is_set() {
    for config in ["hip22", "hipld22"] {
        let project = Project::new(config);
        project.build("main.cpp", "__global__ void k() {} int main() { k<<<1, 1>>>(); }");
        let shim = project.offlink("shim").quietly();
        let through_shim = || project.stock(&format!("-B{} main.o -o app", shim.trim()));
        through_shim().env("OFFLINK_SPLIT", "sideways").fails_with(&["sideways"]);
        for mut link in [through_shim(), project.link("main.o -o app")] {
            link.env("OFFLINK_SPLIT", "sideways").env("OFFLINK_DISABLE", "1").quietly();
            assert_eq!(project.images("app").len(), 1);
            project.run("rm app");
        }
        assert!(project.blobs().is_empty(), "{config}");
    }
}
