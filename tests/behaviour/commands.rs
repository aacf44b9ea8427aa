//! The ways in, the settings, and the commands for people.

mod compare;
mod doctor;
mod explain;

use crate::support::*;

const LINK: &str = "main.o part.o -o app";

#[test]
fn the_launcher_the_shim_and_link_give_one_program() {
    for config in ["cpu19-lto", "cpu22-lto"] {
        let project = Project::sample(config);
        project.link(LINK).quietly();
        let program = project.read("app");
        project.stock(LINK).arg("-B").arg(project.offlink("shim").quietly().trim()).quietly();
        assert!(project.was_hit() && project.read("app") == program);
        project.write("args.rsp", offlink::args::response::join(&project.wrapper_args(LINK)));
        project.offlink("link @args.rsp").quietly();
        assert!(project.counts("device_link") == (1, 0) && project.read("app") == program);
    }
}

#[test]
fn what_offlink_does_not_handle_goes_to_stock_and_is_counted() {
    let project = Project::sample("cpu22");
    let printed = project.link("main.o part.o -Wl,--print-wrapped-module -o app").passes().stderr;
    assert!(text(&printed).contains("__tgt_register_lib"));
    project
        .offlink(
            "link --host-triple=x86_64-pc-windows-msvc --linker-path=/bin/true main.o --dry-run",
        )
        .passes();
    let bypasses = serde_json::json!({"stock: option --print-wrapped-module": 1, "stock: host x86_64-pc-windows-msvc": 1});
    assert_eq!(project.json("cache stats")["bypasses"], bypasses);

    project.link(LINK).env("OFFLINK_DISABLE", "1").quietly();
    project.stock("main.o part.o -o stock").passes();
    assert!(project.read("app") == project.read("stock"));
}

#[test]
fn the_cache_can_be_counted_trimmed_and_emptied_without_touching_other_files() {
    let project = Project::sample("cpu22-lto");
    let strangers = [
        "notes.txt",
        "blobs/ab/mine.zst",
        &format!("blobs/00/{}.zst", "0".repeat(64)),
        "locks/mine.lock",
    ];
    strangers.iter().for_each(|name| project.write(project.cache().join(name), "not offlink's"));
    for _ in 0..2 {
        project.link(LINK).quietly();
    }
    let size = || project.json("cache stats")["size_bytes"].as_u64().unwrap();
    let stats = project.json("cache stats");
    assert_eq!(
        ["hits", "misses"].map(|count| stats["stages"]["host_link"][count].as_u64()),
        [Some(1), Some(1)]
    );
    assert_eq!(
        size() + 26,
        project.blobs().iter().map(|blob| blob.metadata().unwrap().len()).sum::<u64>()
    );
    assert!(project.offlink("cache stats").quietly().contains("time saved"));
    project.offlink("cache zero").quietly();
    assert_eq!(project.json("cache stats")["stages"]["lto"]["misses"], 0);

    let full = size();
    assert!(
        project
            .offlink("cache prune --max-size 1kb --dry-run")
            .quietly()
            .starts_with("Would remove")
    );
    assert!(
        project.offlink("cache prune --older-than 30d").quietly().starts_with("Removed 0 entries")
    );
    assert_eq!(size(), full);
    project.offlink(&format!("cache prune --max-size {}", full - 1)).quietly();
    project.link(LINK).quietly();
    assert!(size() < full && project.was_hit(), "what was used last stays");
    project.offlink("cache prune --max-size 10").fails_with(&["needs a unit"]);

    project.link("main.o part.o -o other").env("OFFLINK_MAX_SIZE", "12 KiB").quietly();
    eventually("eviction", || size() <= 12 << 10);
    project.offlink("cache clear").quietly();
    assert_eq!(size(), 0);
    strangers
        .iter()
        .for_each(|name| assert_eq!(project.read(project.cache().join(name)), b"not offlink's"));
}

#[test]
fn explain_names_what_changed_and_the_kernels_redone() {
    let project = Project::sample("cpu22-lto");
    project.offlink("explain").fails_with(&["no link is on record"]);
    project.link(LINK).quietly();
    project.link("main.o part.o -o other").quietly();
    project.build("part.cpp", &PART.replace("x *= 2", "x *= 3"));
    project.link("main.o part.o -Wl,-z,now,--wrapper-time-trace=trace.json -o app").quietly();
    let report = project.offlink("explain ./app").quietly();
    for line in [
        "changed: file part.o",
        "added: argument -z now",
        "changed: device code for x86_64-pc-linux-gnu in part.o",
        "part(int) at line 2",
    ] {
        assert!(report.contains(line), "no {line:?} in {report}");
    }
    assert!(!report.contains("main.o") && !report.contains("main at"), "{report}");
    assert_eq!(project.json("explain other")["stages"]["lto"]["misses"], 0);
    let trace: serde_json::Value = serde_json::from_slice(&project.read("trace.json")).unwrap();
    assert!(
        trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .any(|event| event["name"] == "lto" && event["ph"] == "X" && event["dur"].is_u64())
    );
}

#[test]
fn progress_and_colour_appear_only_on_a_terminal() {
    let project = Project::sample("cpu22");
    project.script("ld", "case \"$*\" in *main.o*) sleep 2.3;; esac; exec ld.lld-22 \"$@\"");
    let on_terminal = |line: &str, no_color: &str| {
        let mut script = project.command("script");
        text(
            &script
                .args(["-qc", &format!("{OFFLINK} {line}"), "/dev/null"])
                .env("TERM", "xterm")
                .env("NO_COLOR", no_color)
                .passes()
                .stdout,
        )
    };
    let shown = on_terminal(&project.line("main.o part.o --ld-path=./ld -o app"), "");
    assert!(shown.contains("offlink: host_link") && shown.ends_with("\r\x1b[K"), "{shown:?}");
    assert_eq!(on_terminal(&project.line(LINK), ""), "");
    project.link("main.o part.o --ld-path=./ld -o other").quietly();
    assert!(
        on_terminal("inspect absent", "").contains('\x1b')
            && !on_terminal("inspect absent", "1").contains('\x1b')
    );
}

#[test]
fn settings_are_read_as_people_save_them() {
    let project = Project::new("cpu22");
    let stats = |file: &str| {
        project.write("../.config/offlink/config.toml", file);
        let mut command = project.offlink("cache stats");
        command.env_remove("OFFLINK_DIR");
        command
    };
    for file in [
        "max_size = \"2G\"",
        "\u{feff}# mine\r\nmax_size='2gb' # plenty\r\n\r\n",
        "max_size = \" 2 GiB \"\nsplit = false\njobs = 4",
        "max_size = 2147483648",
    ] {
        assert!(stats(file).quietly().contains("/.cache/offlink: 0 B of 2.0 GiB"), "{file:?}");
    }
    assert!(
        stats("dir = '~/my cache'")
            .quietly()
            .starts_with(&format!("Cache {}/my cache:", project.root.path().display()))
    );
    assert!(
        stats("max_size = '2G'").env("OFFLINK_MAX_SIZE", "3g").quietly().contains("of 3.0 GiB")
    );
    stats("maxsize = '2G'").fails_with(&["config.toml", "unknown key 'maxsize'", "max_size"]);
    stats("max_size = 'lots'").fails_with(&["config.toml: 'max_size'", "'lots'"]);
    stats("jobs = 2\nmax_size = 2G").fails_with(&["config.toml", "line 2"]);
    stats("").env("OFFLINK_SPLIT", "maybe").fails_with(&["OFFLINK_SPLIT", "'maybe'"]);
    stats("").env("OFFLINK_JOBS", "0").fails_with(&["OFFLINK_JOBS"]);
}

#[test]
fn inspect_lists_objects_archives_and_stripped_programs() {
    let project = Project::sample("nv19-lto");
    project.run("ar rcs both.a main.o part.o");
    project.link(LINK).quietly();
    project.run("strip app");
    let summary = |file: &str| {
        let listed = project.json(&format!("inspect {file}"));
        let line = |i: &serde_json::Value| {
            format!(
                "{} {} {} {} {}",
                i["source"],
                i["kind"],
                i["arch"],
                i["format"],
                i["kernels"].as_array().unwrap().len()
            )
        };
        listed.as_array().unwrap().iter().map(line).collect::<Vec<_>>().join("; ").replace('"', "")
    };
    assert_eq!(summary("part.o"), "part.o openmp sm_80 bitcode 1");
    assert_eq!(
        summary("both.a"),
        "both.a(main.o) openmp sm_80 bitcode 1; both.a(part.o) openmp sm_80 bitcode 1"
    );
    assert_eq!(summary("app"), "app openmp sm_80 image 2");
    assert_eq!(summary("part.o app"), format!("{}; {}", summary("part.o"), summary("app")));
    let shown = project.offlink("inspect app").quietly();
    for part in ["part(int) at line 2", "registers", "occupancy", "generic"] {
        assert!(shown.contains(part), "no {part:?} in {shown}");
    }
    assert!(project.offlink("inspect /bin/true").quietly().contains("no device code"));
    project.offlink("inspect main.cpp").fails_with(&["main.cpp is not an object"]);
}

#[test]
fn doctor_completions_and_the_manual_page() {
    let project = Project::new("cpu22");
    let report = project.offlink("doctor clang++-19").env("PATH", "/usr/bin").quietly();
    assert!(
        report.contains("LLVM 19; images are split")
            && report.contains("libLLVM.so.19")
            && report.contains("missing  ptxas"),
        "{report}"
    );
    let failed = project.offlink("doctor no-such-clang").output().unwrap();
    assert!(!failed.status.success() && text(&failed.stdout).contains("cannot find no-such-clang"));
    let without_library = format!("doctor {}", Config::named("cpu22-static").driver);
    let report = project.offlink(&without_library).quietly();
    assert!(report.contains("images are split") && report.contains("clang and lld"), "{report}");
    assert!(project.offlink("completions bash").quietly().contains("--max-size"));
    assert!(project.offlink("man").quietly().contains(".TH offlink 1"));
    project
        .offlink("cahce stats")
        .fails_with(&["'cahce' is neither an offlink command nor a program"]);
}

#[test]
fn inspect_reads_objects_of_the_old_hip_driver() {
    let project = Project::new("hip22");
    project.write("a.cu", "__global__ void k() {}");
    project.compile("--no-offload-new-driver a.cu -o a.o");
    let image = &project.json("inspect a.o")[0];
    assert_eq!((&image["arch"], &image["kernels"][0]), (&"gfx90a".into(), &"_Z1kv".into()));
}
