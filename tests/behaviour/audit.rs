//! Watches with strace what tools open, and checks that each such file is in their stage's key.

use crate::support::*;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// What tools may open without its being in a key, and why that is safe.
const UNKEYED: [(&[&str], &str); 6] = [
    (&["/ssl/openssl"], "the set-up of libcrypto, from which mold takes SHA-256"),
    (&["/proc/", "/sys/", "/dev/"], "the machine's size and state, which no output depends on"),
    (
        &["/etc/ld.so.cache", "/etc/localtime", "/usr/lib/locale/", "/usr/share/locale/", "gconv"],
        "the C library's own set-up",
    ),
    (
        &["/etc/os-release", "/etc/debian_version", "/etc/lsb-release"],
        "clang's choice of default linker options, which are keyed",
    ),
    (
        &[
            "/libc.so",
            "/libm.so",
            "/libdl",
            "/librt",
            "/libpthread",
            "/libstdc++",
            "/libgcc_s",
            "/libz",
            "/libxml2",
            "/libicu",
            "/liblzma",
        ],
        "general libraries",
    ),
    (
        &["/libedit", "/libffi", "/libtinfo", "/libbsd", "/libmd", "/libcrypto", "/libjansson"],
        "general libraries",
    ),
];

/// A program that offlink started, with the files that it, its threads and its children opened.
struct ToolRun {
    /// As strace prints it.
    command: String,
    calls: String,
    files: BTreeSet<PathBuf>,
}

/// The calls of each process and thread, from `strace -ff`.
fn trace(project: &Project, calls: &str, link: &str) -> HashMap<u32, String> {
    project.run("rm -rf ../traces");
    project.run("mkdir ../traces");
    let options = format!("-ff -qq -z -s 4096 -e trace={calls} -o ../traces/of");
    project
        .command("strace")
        .words(&format!("{options} {OFFLINK} {}", project.line(link)))
        .passes();
    let logs = project.path("../traces").read_dir().unwrap().map(|log| log.unwrap().path());
    let id = |log: &Path| log.extension().unwrap().to_str().unwrap().parse().unwrap();
    logs.map(|log| (id(&log), text(&project.read(&log)))).collect()
}

/// The lasting regular files that these calls name.
fn files_in(project: &Project, calls: &str) -> BTreeSet<PathBuf> {
    let paths = calls.lines().filter_map(|call| call.split('"').nth(1));
    let is_listed =
        |path: &&str| UNKEYED.iter().flat_map(|row| row.0).any(|part| path.contains(part));
    let real =
        paths.filter(|path| !is_listed(path)).flat_map(|path| project.path(path).canonicalize());
    real.filter(|file| file.is_file() && *file != project.path("app")).collect()
}

fn with_descendants(logs: &HashMap<u32, String>, id: u32) -> String {
    let is_fork =
        |call: &&str| ["clone", "fork", "vfork"].iter().any(|name| call.starts_with(name));
    let children = logs[&id].lines().filter(is_fork).map(|call| call.rsplit(' ').next().unwrap());
    let children = children.filter_map(|id| id.parse().ok()).filter(|id| logs.contains_key(id));
    children.map(|child| with_descendants(logs, child)).chain([logs[&id].clone()]).collect()
}

fn tools_run(project: &Project, link: &str) -> Vec<ToolRun> {
    let logs = trace(project, "openat,open,execve,clone,clone3,fork,vfork", link);
    let is_driver = |log: &str| log.contains(r#""main.o", "part.o""#) && log.contains("\"-O2\"");
    let runs = logs.iter().filter_map(|(id, log)| {
        let command = log.lines().find(|call| call.starts_with("execve("))?;
        let program = command.split('"').nth(1)?;
        let is_ours =
            program == OFFLINK || program.ends_with("/clang-linker-wrapper") || is_driver(log);
        let calls = with_descendants(&logs, *id);
        let files = files_in(project, &calls);
        (!is_ours).then(|| ToolRun { command: command.to_owned(), calls, files })
    });
    runs.collect()
}

/// Links with one byte added to `file`, as this link alone sees it.
fn link_with_changed(project: &Project, link: &str, file: &Path) {
    project.command("cp").arg(file).arg("../changed").passes();
    // A line feed harms neither a script nor a binary. An archive needs a member.
    let is_archive = project.read("../changed").starts_with(b"!<arch>");
    let addition = if is_archive { format!("{:48}{:<10}`\n", "empty/", 0) } else { "\n".into() };
    project.write("../changed.new", [project.read("../changed"), addition.into()].concat());
    project.run("cp ../changed.new ../changed");
    project.run("rm ../changed.new");
    let mut command = project.command("unshare");
    let script = r#"mount --bind ../changed "$0" && exec "$@""#;
    command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(file).arg(OFFLINK);
    command.words(&project.line(link)).passes();
    project.run("rm ../changed");
}

#[test]
fn every_file_that_a_tool_opens_is_in_the_key_of_the_link_or_on_the_list() {
    for (config, linker) in
        [("nv19-lto", "bfd"), ("amd19", "gold"), ("cpu22-lto", "mold"), ("cpu19", "lld")]
    {
        let project = Project::sample(config);
        let link = format!("main.o part.o -fuse-ld={linker} -o app");
        let tools = tools_run(&project, &link);
        assert!(tools.len() >= 3);
        // Whatever a hit examines is in its key.
        let keyed =
            files_in(&project, &String::from_iter(trace(&project, "statx", &link).into_values()));
        assert!(project.was_hit());
        for tool in tools {
            let unkeyed = Vec::from_iter(tool.files.difference(&keyed));
            assert!(unkeyed.is_empty(), "{config}: {unkeyed:?} of {} is in no key", tool.command);
        }
    }
}

#[test]
fn a_change_to_any_file_that_a_device_tool_opens_misses_in_its_stage() {
    let link = "main.o part.o -o app";
    // What shows in each tool's calls, and the stage that runs it.
    for (config, stages) in [
        (
            "nv19-lto",
            &[("\"worker\"", "lto"), ("ptxas", "assemble"), ("nvlink", "device_link")][..],
        ),
        ("amd19", &[(".img", "device_link")]),
        ("cpu22", &[(".img", "device_link")]),
    ] {
        let project = Project::sample(config);
        let tools = tools_run(&project, link);
        for (mark, stage) in stages {
            let of_stage = tools.iter().filter(|tool| tool.calls.contains(mark));
            let files: BTreeSet<_> = of_stage.flat_map(|tool| &tool.files).collect();
            assert!(!files.is_empty(), "{config}: no {mark} ran");
            for file in files {
                // So that the entry at hand is that of the unchanged file.
                project.link(link).passes();
                link_with_changed(&project, link, file);
                assert!(project.counts(stage).1 > 0, "{config}: {file:?} is not in {stage}'s key");
            }
        }
    }
}
