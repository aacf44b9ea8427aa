//! A second link must be a hit: the same program and messages, with no tool run.

use crate::build::Build;
use crate::support::{OFFLINK, Run, text};
use std::path::{Path, PathBuf};

pub fn check(build @ Build { case, project, .. }: &Build, cold_messages: &[u8]) {
    let cold = project.read("app");
    std::fs::remove_file(project.path("app")).unwrap();
    let mut link = project.command("strace");
    link.words("-f -qq -z -s 4096 -e trace=execve -e signal=none --seccomp-bpf -o ../trace");
    let messages = link.arg(OFFLINK).words(&project.line(&build.args("app"))).passes().stderr;
    assert_eq!(text(&messages), text(cold_messages));

    let trace = text(&project.read("../trace"));
    let starts = trace.lines().filter(|line| line.contains("execve(\""));
    let tools: Vec<_> = if case.config.starts_with("hipld") {
        starts.filter(|start| is_device_tool(start)).collect()
    } else {
        // offlink, the driver, and offlink as its wrapper.
        starts.skip(3).collect()
    };
    assert_eq!(
        Vec::from_iter(tools.into_iter().map(program)),
        Vec::<&Path>::new(),
        "tools run by a hit"
    );
    assert!(project.was_hit(), "the second link was not a hit");
    assert!(project.read("app") == cold, "the hit differs from the first link");
    assert_eq!(project.temporary_files(), Vec::<PathBuf>::new());
}

fn program(start: &str) -> &Path {
    Path::new(start.split('"').nth(1).unwrap())
}

/// HIP's default driver still assembles the registration and runs the host link itself.
fn is_device_tool(start: &str) -> bool {
    let real = program(start).canonicalize();
    let is_offlink = start.contains("(\"/proc/self/exe\"")
        || real.is_ok_and(|real| real == Path::new(OFFLINK).canonicalize().unwrap());
    if is_offlink {
        return start.contains(", \"worker\"");
    }
    let is_bundler = program(start).to_string_lossy().contains("clang-offload-bundler");
    is_bundler || start.contains("elf64_amdgpu")
}
