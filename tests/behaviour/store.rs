//! What the cache keeps and what it lets go, for programs of any size.

use crate::injected;
use crate::support::*;
use std::process::Command;

const LINK: &str = "main.o part.o -o app";

fn size(project: &Project) -> u64 {
    project.json("cache stats")["size_bytes"].as_u64().unwrap()
}

/// Makes `ballast.o`, of so many bytes that do not compress.
fn ballast(project: &Project, bytes: usize, seed: u64) {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    project.write("noise", noise);
    project.write("ballast.s", ".section .ballast\n.incbin \"noise\"\n");
    project.run("as --noexecstack ballast.s -o ballast.o");
}

fn limited(project: &Project, link: &str, max_size: u64) -> Command {
    let mut link = project.link(link);
    link.env("OFFLINK_MAX_SIZE", max_size.to_string());
    link
}

#[test]
fn a_size_of_0_is_no_limit_and_variables_in_the_directory_are_expanded() {
    let project = Project::sample("cpu22");
    for is_repeat in [false, true] {
        limited(&project, LINK, 0).quietly();
        assert_eq!(project.was_hit(), is_repeat);
    }
    let stats = |name, value| project.offlink("cache stats").env(name, value).quietly();
    assert!(stats("OFFLINK_MAX_SIZE", "0").contains("of unlimited"));
    let home = project.root.path().display();
    for dir in ["$HOME/x", "${HOME}/x"] {
        assert!(stats("OFFLINK_DIR", dir).starts_with(&format!("Cache {home}/x:")));
    }
    project
        .offlink("cache stats")
        .env("OFFLINK_DIR", "$UNSET/x")
        .fails_with(&["$UNSET", "not set"]);
}
