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

/// Makes the host link slow enough to be worth storing, whatever the machine.
const SLOW_LINKER: &str = "AT_START { if (IS_HOST_LINKER) usleep(300000); }";

#[test]
fn a_large_program_is_stored_in_the_background_and_restored_in_little_memory() {
    let project = Project::sample("cpu22");
    ballast(&project, 100 << 20, 1);
    let slow = injected::library(&project, SLOW_LINKER);
    let args = project.wrapper_args(&format!("{LINK} ballast.o"));
    // Returns the peak in KiB.
    let link = || {
        let mut link = project.command("time");
        link.args(["-f%M", OFFLINK, "link"]).args(&args).env("LD_PRELOAD", &slow);
        text(&link.passes().stderr).trim().parse::<u32>().unwrap()
    };
    link();
    let program = blake3::hash(&project.read("app"));
    project.run("rm app");
    assert!(link() < 60 << 10);
    assert!(project.was_hit(), "{:?}", project.bypasses());
    assert_eq!(blake3::hash(&project.read("app")), program);
    project.offlink("cache verify").quietly();

    // An edit in place, while the program is being stored, must not reach the cache.
    project.offlink("cache clear").quietly();
    link();
    let file = std::fs::File::options().write(true).open(project.path("app")).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, b"patched", 99 << 20).unwrap();
    link();
    assert_eq!(blake3::hash(&project.read("app")), program);
    // Waits for the background process.
    link();
}

#[test]
fn the_objects_of_a_program_that_is_not_worth_storing_are_not_hashed() {
    let project = Project::sample("cpu22");
    // A hole makes the program too large for the time that it took, whatever the machine.
    let hole = r#"AT_START {
      if (!IS_HOST_LINKER || !fork()) return;
      wait(0);
      _exit(truncate("app", 1L << 40));
    }"#;
    let hole = injected::library(&project, hole);
    for seed in [1, 2] {
        ballast(&project, 8 << 20, seed);
        // A file that has only just been written is hashed all the same.
        std::thread::sleep(std::time::Duration::from_millis(50));
        let mut link = project.command("strace");
        link.env("LD_PRELOAD", &hole);
        link.words("-f -qq -z -e trace=read,pread64 -e signal=none -o ../trace -P");
        link.arg(project.path("ballast.o")).arg(OFFLINK);
        link.words(&project.line(&format!("{LINK} ballast.o"))).passes();
        assert_eq!(project.bypasses(), ["not cached: a program that links as fast as it copies"]);
        let trace = text(&project.read("../trace"));
        let length = |call: &str| call.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
        let read: u64 = trace.lines().map(length).sum();
        assert!((1..1 << 20).contains(&read), "{read}");
    }
    let changes = serde_json::json!([{ "how": "changed", "what": "file ballast.o" }]);
    assert_eq!(project.json("explain")["changes"], changes);
}

#[test]
fn a_large_file_is_hashed_as_blake3_hashes_it() {
    for length in [0, 1, 4 << 20, (4 << 20) + 1, 12 << 20, (20 << 20) + 5] {
        let (mut file, mut bytes) = (tempfile::tempfile().unwrap(), vec![0; length]);
        fastrand::Rng::with_seed(4).fill(&mut bytes);
        std::io::Write::write_all(&mut file, &bytes).unwrap();
        let hash = offlink::cache::hash_contents(&file, length as u64).unwrap();
        assert_eq!(hash, blake3::hash(&bytes), "{length}");
    }
}

#[test]
fn superseded_and_oversized_programs_cost_no_other_project_its_units() {
    let project = Project::sample("cpu22-lto");
    project.link(LINK).quietly();
    let limit = size(&project) + (300 << 10);
    project.write("plain.cpp", "int main() {}");
    project.run("c++ -c plain.cpp");
    for (version, bytes) in [60, 60, 60, 60, 60, 60, 1000].into_iter().enumerate() {
        ballast(&project, bytes << 10, version as u64);
        limited(&project, "plain.o ballast.o -o other", limit).quietly();
        eventually("eviction", || size(&project) <= limit);
    }
    assert_eq!(project.bypasses(), ["not cached: a program that the cache has no room for"]);
    project.link(LINK).quietly();
    assert!(project.was_hit());
    project.build("part.cpp", &PART.replace("*= 2", "*= 3"));
    project.link(LINK).quietly();
    assert_eq!(project.counts("lto"), (1, 1));
}

#[test]
fn a_hit_keeps_the_units_behind_it_alive() {
    let project = Project::sample("cpu22-lto");
    project.link("main.o part.o -o first").quietly();
    // This link finds the image, and so never sees the units.
    project.link(LINK).quietly();
    let limit = size(&project);
    project.build("other.cpp", "int main() {}");
    ballast(&project, 60 << 10, 1);
    project.link("other.o ballast.o -o other").quietly();
    project.link(LINK).quietly();
    project.offlink(&format!("cache prune --max-size {limit}")).quietly();

    project.build("part.cpp", &PART.replace("*= 2", "*= 3"));
    project.link(LINK).quietly();
    assert_eq!(project.counts("lto"), (1, 1));
    project.link("other.o ballast.o -o other").quietly();
    assert!(!project.was_hit());
}

#[test]
fn nodes_on_a_network_filesystem_share_one_limit() {
    let project = Project::sample("cpu22");
    ballast(&project, 200 << 10, 1);
    // ramfs stands in for NFS, and each node has its own TMPDIR.
    let script = r#"set -e; mount -t ramfs none "$OFFLINK_DIR"
        for round in 1 2; do for node in a b c d; do
            mkdir -p $node; TMPDIR=$PWD/$node "$@" -o app-$node-$round
        done; done
        cat "$OFFLINK_DIR"/blobs/*/* | wc -c; TMPDIR=$PWD/a "$1" cache stats --json"#;
    std::fs::create_dir(project.cache()).unwrap();
    let mut nodes = project.command("unshare");
    nodes.args(["--map-root-user", "--mount", "sh", "-c", script, "sh", OFFLINK]);
    let printed = nodes
        .words(&project.line("main.o part.o ballast.o"))
        .env("OFFLINK_MAX_SIZE", "1M")
        .quietly();
    let (on_disk, stats) = printed.split_once('\n').unwrap();
    let (on_disk, stats): (u64, serde_json::Value) =
        (on_disk.parse().unwrap(), serde_json::from_str(stats).unwrap());
    assert!((512 << 10..=1 << 20).contains(&on_disk), "{on_disk}");
    assert_eq!(stats["size_bytes"], on_disk);
}

#[test]
fn a_cache_with_the_first_schema_opens_whole() {
    let project = Project::new("cpu22");
    // A blob of format 1, made here by its description.
    let (key, payload) = (blake3::hash(b"key"), b"payload");
    let mut header = b"\x50\x2a\x4d\x18\x48\0\0\0offlink\x01lto".to_vec();
    header.resize(36, 0);
    header.extend([&250u32.to_le_bytes()[..], &7u64.to_le_bytes()].concat());
    let checksum = blake3::hash(&[&payload[..], key.as_bytes(), &header].concat());
    let blob =
        [header, checksum.as_bytes().into(), zstd::encode_all(&payload[..], 1).unwrap()].concat();
    project.write(project.cache().join(offlink::cache::store::relative_path(&key)), &blob);

    let index = rusqlite::Connection::open(project.cache().join("offlink-index.sqlite")).unwrap();
    index.execute_batch(include_str!("../../schema/001-index.sql")).unwrap();
    index
        .execute("INSERT INTO entries VALUES (?, 'lto', ?, 1)", (key.as_bytes(), blob.len() as i64))
        .unwrap();
    index
        .execute_batch("INSERT INTO counters VALUES ('lto', 'hits', 5); PRAGMA user_version = 1")
        .unwrap();

    let lto = &project.json("cache stats")["stages"]["lto"];
    assert_eq!([&lto["hits"], &lto["entries"], &lto["size_bytes"]], [5, 1, blob.len()]);
    assert_eq!(project.offlink("cache verify").quietly(), "Checked 1 blob; 0 damaged.\n");
    assert!(
        project.offlink("cache prune --older-than 1d").quietly().starts_with("Removed 1 entry")
    );
}

#[test]
fn an_entry_that_cannot_be_read_for_lack_of_memory_is_not_dropped() {
    let project = Project::sample("cpu22");
    project.link(LINK).quietly();
    let no_memory = r#"ssize_t read(int file, void *to, size_t size) {
      char link[64], path[4096] = "";
      sprintf(link, "/proc/self/fd/%d", file);
      readlink(link, path, sizeof path - 1);
      return strstr(path, "/blobs/") ? (errno = ENOMEM, -1) : REAL(read)(file, to, size);
    }"#;
    let (no_memory, blobs) = (injected::library(&project, no_memory), project.blobs());
    let warning = text(&project.link(LINK).env("LD_PRELOAD", &no_memory).passes().stderr);
    assert!(warning.contains("memory") && !warning.contains("damaged"), "{warning}");
    project.offlink("cache verify --repair").env("LD_PRELOAD", &no_memory).fails_with(&["memory"]);
    assert!(blobs.iter().all(|blob| blob.exists()));
}
