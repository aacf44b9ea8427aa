//! No fault of the cache may change or fail a link.

use crate::injected;
use crate::support::*;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const LINK: &str = "main.o part.o -o app";

/// A project, and the program that it must always give.
fn warmed() -> (Project, Vec<u8>) {
    let project = Project::sample("cpu22-lto");
    project.link(LINK).quietly();
    let program = project.read("app");
    (project, program)
}

/// Returns the warning, of which there may be one.
#[track_caller]
fn survives(project: &Project, link: &mut Command, program: &[u8]) -> String {
    let _ = std::fs::remove_file(project.path("app"));
    let warning = text(&link.passes().stderr);
    assert!(project.read("app") == program);
    assert!(
        warning.is_empty()
            || warning.starts_with("offlink: warning: ") && warning.lines().count() == 1,
        "{warning}"
    );
    warning
}

#[track_caller]
fn heals(project: &Project, program: &[u8]) {
    survives(project, &mut project.link(LINK), program);
    project.offlink("cache verify --repair").passes();
    project.offlink("cache verify").quietly();
    assert_eq!(survives(project, &mut project.link(LINK), program), "");
    assert!(project.was_hit());
}

/// Runs `script` where the cache directory is a filesystem of its own. `link` links.
fn with_mount(project: &Project, mount: &str, script: &str) -> Command {
    let mut command = project.command("unshare");
    let (cache, line) = (project.cache(), project.line(LINK));
    let script = format!(
        "set -e; link() {{ {OFFLINK} {line}; }}; mount {mount} {}; {script}",
        cache.display()
    );
    command.args(["--map-root-user", "--mount", "sh", "-c", &script]);
    command
}

fn in_own_group(mut command: Command) -> Child {
    command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn members_of(group: &Child) -> String {
    let found =
        Command::new("pgrep").words(&format!("-a -r R,S,D,T -g {}", group.id())).output().unwrap();
    text(&found.stdout)
}

#[test]
fn damaged_blobs_are_dropped_and_made_again() {
    let (project, program) = warmed();
    let mut random = fastrand::Rng::with_seed(1);
    for truncate in [false, true] {
        for blob in project.blobs() {
            let mut bytes = project.read(&blob);
            let at = random.usize(..bytes.len());
            if truncate {
                bytes.truncate(at)
            } else {
                bytes[at] ^= 1 << random.u8(..8)
            }
            project.write(blob, bytes);
        }
        assert_eq!(project.offlink("cache verify").output().unwrap().status.code(), Some(1));
        assert!(survives(&project, &mut project.link(LINK), &program).contains("damaged entry"));
        heals(&project, &program);
    }
    // A sound blob under another's name is damage too.
    let blobs = project.blobs();
    blobs[1..].iter().for_each(|blob| project.write(blob, project.read(&blobs[0])));
    heals(&project, &program);
}

#[test]
fn a_damaged_or_lost_index_is_rebuilt_from_the_files() {
    let (project, program) = warmed();
    let index = project.cache().join("offlink-index.sqlite");
    let (sound, size) = (project.read(&index), project.json("cache stats")["size_bytes"].clone());
    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..repeats("OFFLINK_TEST_KILLS", 8) {
        let mut bytes = sound.clone();
        match round {
            0 => bytes.clear(),
            1 => bytes.truncate(6000),
            2 => bytes.fill(b'x'),
            _ => {
                (0..200).for_each(|_| bytes[random.usize(100..sound.len())] ^= 1 << random.u8(..8))
            }
        }
        project.write(&index, bytes);
        heals(&project, &program);
    }
    std::fs::remove_file(index).unwrap();
    assert_eq!(project.json("cache stats")["size_bytes"], size);
}

#[test]
fn a_newer_schema_is_left_alone() {
    let (project, program) = warmed();
    let index = project.cache().join("offlink-index.sqlite");
    rusqlite::Connection::open(&index).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = project.read(&index);
    assert!(survives(&project, &mut project.link(LINK), &program).contains("newer offlink"));
    project.offlink("cache clear").fails_with(&["newer offlink"]);
    assert!(project.read(&index) == before);
}

#[test]
fn a_full_read_only_or_impossible_cache_directory_costs_one_warning() {
    let (project, program) = warmed();
    for size in ["8k", "100k"] {
        let warning = survives(
            &project,
            &mut with_mount(&project, &format!("-t tmpfs -o size={size} none"), "link"),
            &program,
        );
        assert!(warning.contains("full") || warning.contains("No space"), "{warning}");
    }
    let mut read_only =
        with_mount(&project, &format!("--bind -o ro {}", project.cache().display()), "link");
    assert_ne!(survives(&project, &mut read_only, &program), "");
    assert_ne!(
        survives(
            &project,
            project.link(LINK).env("OFFLINK_DIR", "main.o/cache").env("HOME", "/dev/null"),
            &program
        ),
        ""
    );
    std::fs::remove_dir_all(project.cache()).unwrap();
    assert_eq!(survives(&project, &mut project.link(LINK), &program), "");
}

#[test]
fn on_an_unlisted_filesystem_the_index_stays_on_the_node() {
    let (project, _) = warmed();
    // ramfs stands in for NFS. Removing the node's directory stands in for moving to another node.
    let script = format!(
        "link; ls $OFFLINK_DIR; rm -r $TMPDIR/offlink-0; link; {OFFLINK} explain; {OFFLINK} cache stats; ls $TMPDIR/offlink-0/*"
    );
    let printed = with_mount(&project, "-t ramfs none", &script).quietly();
    assert!(
        printed.starts_with("blobs\n")
            && printed.contains("whole from the cache")
            && !printed.contains(": 0 B of"),
        "{printed}"
    );
    assert!(printed.split_once("host_link").unwrap().1.contains("offlink-index.sqlite"));
}

#[test]
fn the_cache_is_private_unless_its_directory_is_shared_and_outputs_follow_the_umask() {
    let (project, _) = warmed();
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&project.cache()), mode(&project.blobs()[0])), (0o700, 0o600));
    let link_under = |umask| {
        project
            .command("sh")
            .arg("-c")
            .arg(format!("umask {umask}; {OFFLINK} {}", project.line(LINK)))
            .quietly()
    };
    link_under("027");
    assert!(project.was_hit() && mode(&project.path("app")) == 0o750);
    assert_eq!(project.run("stat -c %h app").trim(), "1", "outputs are not hard links");

    project.run("rm -r ../cache");
    project.run("mkdir -m 2770 ../cache");
    link_under("077");
    let blob = &project.blobs()[0];
    assert_eq!(
        [blob, blob.parent().unwrap(), &project.cache().join("offlink-index.sqlite")].map(mode),
        [0o660, 0o770, 0o660]
    );
}

#[test]
fn killed_links_leave_a_cache_that_gives_the_right_program() {
    let (project, program) = warmed();
    project.offlink("cache clear").passes();
    let began = Instant::now();
    project.link(LINK).passes();
    let (span, mut random) = (began.elapsed(), fastrand::Rng::with_seed(3));
    for round in 0..repeats("OFFLINK_TEST_KILLS", 6) {
        if round % 3 == 0 {
            project.run("rm -r ../cache");
        } else {
            project.offlink("cache clear").passes();
        }
        let mut link = in_own_group(project.link(LINK));
        std::thread::sleep(span.mul_f64(random.f64() * 1.1));
        kill_process_group(Pid::from_child(&link), Signal::KILL).unwrap();
        link.wait().unwrap();
        assert_eq!(survives(&project, &mut project.link(LINK), &program), "");
        project.offlink("cache verify").passes();
    }
}

#[test]
fn a_signal_ends_the_children_and_leaves_no_files() {
    let project = Project::sample("cpu22-lto");
    project.script(
        "slow-ld",
        "case \"$*\" in *main.o*) : >app; exec sleep 100;; esac; exec ld.lld-22 \"$@\"",
    );
    for (signal, to_group) in [(Signal::INT, true), (Signal::TERM, false)] {
        let mut command = project.command("env");
        command
            .args(["--default-signal", OFFLINK, "link"])
            .args(project.wrapper_args("main.o part.o --ld-path=./slow-ld -o app"));
        let mut link = in_own_group(command);
        eventually("the linker", || project.path("app").exists());
        assert_eq!(project.temporary_files().len(), 1);
        if to_group {
            kill_process_group(Pid::from_child(&link), signal)
        } else {
            kill_process(Pid::from_child(&link), signal)
        }
        .unwrap();
        assert!(!link.wait().unwrap().success());
        assert_eq!(
            (members_of(&link), project.temporary_files().len(), project.path("app").exists()),
            (String::new(), 0, false)
        );
    }
}

#[test]
fn a_crashing_worker_is_replaced_and_then_done_without() {
    let (project, program) = warmed();
    let crash = "#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n\
        __attribute__((constructor)) static void crash(int n, char **args) {\n\
          if (n == 2 && !strcmp(args[1], \"worker\") && (getenv(\"ALWAYS\") || !unlink(\"once\"))) abort(); }";
    project.write("crash.c", crash);
    project.run("cc -shared -fPIC crash.c -o crash.so");
    let crashing = || {
        project.offlink("cache clear").passes();
        let mut link = project.link(LINK);
        link.env("LD_PRELOAD", project.path("crash.so"));
        link
    };
    project.write("once", "");
    assert_eq!(survives(&project, &mut crashing(), &program), "");
    assert!(!project.path("once").exists());
    crashing().env("ALWAYS", "1").quietly();
    assert_eq!(
        project.bypasses(),
        [
            "not cached: a tool that failed on the units",
            "not split: its units failed to compile or link"
        ]
    );
    assert_eq!(project.output_of("app"), "42");
    heals(&project, &program);
}

#[test]
fn a_dead_or_suspended_lock_holder_blocks_no_one() {
    let project = Project::sample("cpu22-lto");
    let hang = r#"AT_START {
      if (IS_HOST_LINKER && getenv("HANG")) creat("hanging", 0600), sleep(100);
    }"#;
    let hang = injected::library(&project, hang);
    for signal in [Signal::STOP, Signal::KILL] {
        let link = || {
            let mut link = project.link(LINK);
            link.env("LD_PRELOAD", &hang);
            link
        };
        project.run("rm -f hanging");
        project.offlink("cache clear").passes();
        // The holder is in a container of its own, where process numbers mean something else.
        let mut hanging = project.command("unshare");
        hanging.words(&format!("--map-root-user --pid --fork --mount-proc {OFFLINK}"));
        hanging.words(&project.line(LINK)).env("LD_PRELOAD", &hang).env("HANG", "1");
        let mut holder = in_own_group(hanging);
        eventually("the holder", || project.path("hanging").exists());
        let mut waiter = link().spawn().unwrap();
        std::thread::sleep(Duration::from_millis(300));
        assert!(waiter.try_wait().unwrap().is_none(), "it waits while the holder lives");
        kill_process_group(Pid::from_child(&holder), signal).unwrap();
        eventually("the waiter", || waiter.try_wait().unwrap().is_some());
        assert!(waiter.wait().unwrap().success());
        let _ = kill_process_group(Pid::from_child(&holder), Signal::KILL);
        holder.wait().unwrap();
    }
}

#[test]
fn many_links_at_once_compute_each_unit_once_and_survive_pruning() {
    let (project, program) = warmed();
    for has_upkeep in [false, true] {
        project.run("rm -r ../cache");
        let start = |n| {
            project
                .link(&format!("main.o part.o -o app{n}"))
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        };
        let mut links: Vec<_> = (0..32).map(start).collect();
        while has_upkeep && links.iter_mut().any(|link| link.try_wait().unwrap().is_none()) {
            project.offlink("cache prune --max-size 10k").passes();
            project.offlink("cache clear").passes();
        }
        for (n, link) in links.into_iter().enumerate() {
            let output = link.wait_with_output().unwrap();
            assert!(
                output.status.success() && output.stderr.is_empty(),
                "{}",
                text(&output.stderr)
            );
            assert!(project.read(format!("app{n}")) == program);
        }
        assert!(has_upkeep || project.json("cache stats")["stages"]["lto"]["misses"] == 2);
    }
}

/// As on NFS over quota: offlink's writes succeed, but are lost, and only `close` says so.
const OVER_QUOTA: &str = r#"
static int is_offlink;
AT_START { is_offlink = strstr(args[0], "clang-linker-wrapper") != 0; }
int close(int file) {
  char link[64], path[4096] = "";
  sprintf(link, "/proc/self/fd/%d", file);
  readlink(link, path, sizeof path - 1);
  int is_lost = is_offlink && strstr(path, getenv("FULL")) && !ftruncate(file, 0);
  int result = REAL(close)(file);
  return is_lost ? (errno = EDQUOT, -1) : result;
}"#;

#[test]
fn a_quota_that_only_close_reports_is_noticed() {
    let (project, program) = warmed();
    let quota = injected::library(&project, OVER_QUOTA);
    let link = |full: &str| {
        let mut link = project.link(&format!("{LINK} -Wl,--dependency-file=app.d"));
        link.env("LD_PRELOAD", &quota).env("FULL", full);
        link
    };
    assert!(survives(&project, &mut link("/blobs/"), &program).contains("quota"));
    project.offlink("cache verify").quietly();
    link("images.o").fails_with(&["cannot write", "quota"]);
    survives(&project, &mut link("nothing"), &program);
    // A hit that cannot put the program in place leaves it to the linker.
    survives(&project, &mut link("work/.offlink-"), &program);
    assert!(!project.was_hit());
    link("app.d").fails_with(&["cannot write app.d", "quota"]);
}

#[test]
fn a_linker_that_fails_to_describe_itself_is_asked_again_by_the_next_link() {
    let project = Project::sample("cpu22");
    let failing =
        injected::library(&project, r#"AT_START { if (HAS_ARG(getenv("FAIL"))) _exit(1); }"#);
    let link = |question: &str| {
        let mut link = project.link(&format!("{LINK} -fuse-ld=bfd"));
        link.env("LD_PRELOAD", &failing).env("FAIL", question).quietly();
        assert_eq!(project.output_of("app"), "42");
    };
    for question in ["--version", "--help", "--verbose"] {
        link(question);
        assert_eq!(project.bypasses(), ["stock: a linker that does not say what it is"]);
    }
    link("nothing");
    link("nothing");
    assert!(project.was_hit());
}

#[test]
fn a_bad_temporary_directory_or_no_home_fails_no_link() {
    let (project, program) = warmed();
    for dir in ["", "/no/such/directory", "main.o"] {
        project.offlink("cache clear").quietly();
        assert_eq!(survives(&project, project.link(LINK).env("TMPDIR", dir), &program), "");
    }
    // With no home, the cache goes to the first temporary directory that is private.
    // That is outside the project, so the link runs as a user who does not exist.
    let user = 100_000_000 + std::process::id();
    project.run(&format!("mkdir -m 777 ../tmp/offlink-{user}"));
    let mut link = project.command("unshare");
    link.args([&format!("--map-user={user}"), OFFLINK, "link"]).args(project.wrapper_args(LINK));
    link.env_remove("OFFLINK_DIR").env("HOME", "nowhere");
    assert_eq!(survives(&project, &mut link, &program), "");
    std::fs::remove_dir_all(format!("/tmp/offlink-{user}")).unwrap();
    assert_eq!(project.run(&format!("ls ../tmp/offlink-{user}")), "");
    assert!(!project.path("nowhere").exists());
}

#[test]
fn a_link_suspended_while_it_writes_the_index_costs_the_others_one_warning() {
    let (project, program) = warmed();
    let writer = rusqlite::Connection::open(project.cache().join("offlink-index.sqlite")).unwrap();
    for begin in ["BEGIN IMMEDIATE", "BEGIN EXCLUSIVE"] {
        writer.execute_batch(begin).unwrap();
        assert!(survives(&project, &mut project.link(LINK), &program).contains("locked"));
        writer.execute_batch("ROLLBACK").unwrap();
    }
    assert_eq!(survives(&project, &mut project.link(LINK), &program), "");
    assert!(project.was_hit());
}
