//! No false hit: change one thing, and see a miss and a cold link's bytes.

use crate::injected;
use crate::support::*;
use std::process::Command;

/// Changes a file's content and nothing else that `stat` shows, bar its ctime.
fn tamper(project: &Project, file: &str, old: &[u8], new: &[u8]) {
    let (path, mut bytes) = (project.path(file), project.read(file));
    let at =
        memchr::memmem::find(&bytes, old).unwrap_or_else(|| panic!("{file} lacks {}", text(old)));
    bytes[at..at + new.len()].copy_from_slice(new);
    let modified = path.metadata().unwrap().modified().unwrap();
    project.write("../tampered", bytes);
    project.run(&format!("cp ../tampered {file}"));
    std::fs::File::open(path).unwrap().set_modified(modified).unwrap();
}

fn append_byte(project: &Project, file: &str) {
    project.run(&format!("truncate -s +1 {file}"));
}

#[track_caller]
pub fn assert_misses(project: &Project, what: &str, stage: &str, link: impl Fn() -> Command) {
    link().passes();
    assert!(!project.was_hit() && project.counts(stage).1 > 0, "{what} did not miss in {stage}");
    assert!(project.read("app") == project.cold(link()), "{what} did not give a cold link's bytes");
    link().passes();
    assert!(project.was_hit(), "after {what}, a repeat missed: {:?}", project.bypasses());
}

#[test]
fn each_input_of_the_host_link_counts_with_each_linker() {
    for linker in ["bfd", "gold", "lld", "mold"] {
        let project = Project::sample("cpu22");
        let text_in = |name: &str, text: &str| {
            project.write(format!("{name}.c"), format!("const char {name}[] = \"{text}\";"));
            project.run(&format!("cc -fPIC -c {name}.c"));
        };
        ["plain", "member", "late", "inner"].iter().for_each(|name| text_in(name, "text-one"));
        project.write("exports", "{ global: main; local: *; };");
        project.write("script.ld", "INPUT(inner.o)");
        for command in
            ["mkdir first second", "ar rcsT thin.a member.o", "ar rcs second/liblate.a late.o"]
        {
            project.run(command);
        }
        let args = format!(
            "main.o part.o plain.o script.ld -Wl,-u,member,-u,late,--version-script=exports thin.a -Lfirst -Lsecond -llate -fuse-ld={linker} -o app"
        );
        let link = || project.link(&args);
        // Only a file this old has its hash remembered.
        std::thread::sleep(std::time::Duration::from_millis(2100));
        link().passes();
        let changes: [(&str, &dyn Fn()); 6] = [
            ("an edit that keeps size and mtime", &|| {
                tamper(&project, "plain.o", b"text-one", b"text-two")
            }),
            ("a thin archive's member", &|| tamper(&project, "member.o", b"text-one", b"text-two")),
            ("a file named in a script", &|| tamper(&project, "inner.o", b"text-one", b"text-two")),
            ("a file named by an option", &|| project.write("exports", "{ global: *; };")),
            ("a library earlier on the path", &|| {
                text_in("late", "text-two");
                project.run("ar rcs first/liblate.a late.o");
            }),
            ("a shared library beside an archive", &|| {
                drop(project.run("cc -shared late.o -o first/liblate.so"))
            }),
        ];
        for (what, change) in changes {
            change();
            assert_misses(&project, &format!("{what} ({linker})"), "host_link", link);
        }
        assert_misses(&project, "the environment", "host_link", || {
            let mut link = link();
            link.env("LD_RUN_PATH", "/somewhere");
            link
        });
    }
}

#[test]
fn each_class_of_option_counts() {
    let project = Project::sample("nv19-lto");
    project.link("main.o part.o -o app").passes();
    for (options, stage) in [
        ("-O3", "lto"),
        ("-mllvm -inline-threshold=0", "lto"),
        ("-fopenmp-target-jit", "lto"),
        ("-Xcuda-ptxas --maxrregcount=64", "assemble"),
        ("-g", "assemble"),
        ("-Wl,-z,now", "host_link"),
    ] {
        assert_misses(&project, options, stage, || {
            project.link(&format!("main.o part.o {options} -o app"))
        });
    }
    // An option that only the device linker knows goes into the key, unless it may name a file.
    let with =
        |option: &str| project.link(&format!("main.o part.o -Xoffload-linker -Wl,{option} -o app"));
    assert_misses(&project, "nvlink's own option", "device_link", || {
        with("--suppress-stack-size-warning")
    });
    assert_eq!(project.bypasses(), [""; 0]);
    project.write("options", "--suppress-stack-size-warning");
    with("--options-file=options").passes();
    assert!(project.bypasses().contains(&"not cached: device option --options-file".to_owned()));
}

#[test]
fn each_tool_and_the_device_runtime_count_by_content() {
    let mut project = Project::sample("nv19-lto");
    let (tools, llvm) = (toolchains(), "/usr/lib/llvm-19");
    project.run("mkdir -p cuda/bin llvm/bin llvm/lib runtime");
    project.run(&format!("cp {tools}/cuda/bin/ptxas {tools}/cuda/bin/nvlink cuda/bin"));
    project.run(&format!("ln -s {tools}/cuda/include {tools}/cuda/nvvm {tools}/cuda/lib64 cuda"));
    project.run(&format!("cp {llvm}/bin/clang {llvm}/bin/lld llvm/bin"));
    project.run("ln -s lld llvm/bin/ld.lld");
    project.run("cp /usr/lib/x86_64-linux-gnu/libLLVM.so.19.1 llvm/lib");
    project.run(&format!("cp {}/libomptarget.devicertl.a runtime", project.config.runtime_dir));
    project.config.driver = "llvm/bin/clang --driver-mode=g++ -Lruntime".into();
    let link = || project.link("main.o part.o --cuda-path=cuda -o app");
    link().passes();
    for (file, stage) in [
        ("cuda/bin/ptxas", "assemble"),
        ("cuda/bin/nvlink", "device_link"),
        ("llvm/lib/libLLVM.so.19.1", "lto"),
        ("llvm/bin/clang", "host_link"),
        ("llvm/bin/lld", "host_link"),
    ] {
        append_byte(&project, file);
        assert_misses(&project, file, stage, link);
    }
    // The archive holds a runtime for each architecture; ours has a string that names it.
    let archive = project.read("runtime/libomptarget.devicertl.a");
    let ours = memchr::memmem::find(&archive, b"\0+ptx63\0sm_80\0")
        .or(memchr::memmem::find(&archive, b"\0sm_80\0"))
        .unwrap();
    let feature = memchr::memmem::rfind(&archive[..ours + 20], b"+ptx63").unwrap();
    tamper(
        &project,
        "runtime/libomptarget.devicertl.a",
        &archive[feature..feature + 24],
        b"+ptx64",
    );
    assert_misses(&project, "the device runtime", "lto", link);
}

const WRAPPED: &str = "not cached: a tool behind a wrapper";

#[test]
fn a_wrapped_linker_always_runs_and_the_other_stages_are_cached() {
    let project = Project::sample("amd19");
    project.script("script", "exec /usr/bin/ld.bfd -rpath \"$SITE_RPATH\" \"$@\"");
    project.script("lld", "exec ./script \"$@\"");
    project.write(
        "wrapper.c",
        "#include <unistd.h>\nint main(int n, char **args) { execv(\"./script\", args); }",
    );
    project.run("cc wrapper.c -o compiled");
    project.run("cc wrapper.c -static -o static");
    project.run("cc wrapper.c -Wl,--no-as-needed -l:libLLVM.so.19.1 -o with-llvm");
    project.link("main.o part.o -o app").quietly();
    for wrapper in ["script", "lld", "compiled", "static", "with-llvm"] {
        for site in ["/site/old", "/site/new"] {
            let args = format!("main.o part.o --ld-path=./{wrapper} -o app");
            project.link(&args).env("SITE_RPATH", site).quietly();
            assert!(project.run("readelf -d app").contains(site), "{wrapper}");
            assert_eq!(project.bypasses(), [WRAPPED], "{wrapper}");
            assert_eq!(project.counts("device_link"), (1, 0));
        }
    }
}

#[test]
fn a_preloaded_library_counts_by_content() {
    let project = Project::sample("cpu22");
    let library = injected::library(&project, "");
    let link = || {
        let mut link = project.link("main.o part.o -o app");
        link.env("LD_PRELOAD", &library);
        link
    };
    link().passes();
    append_byte(&project, "injected.so");
    assert_misses(&project, "the library", "device_link", link);
}

#[test]
fn an_input_replaced_during_the_link_is_not_cached() {
    let project = Project::sample("cpu22");
    for (name, word) in [("first", "text-one"), ("second", "text-two")] {
        project.write("word.c", format!("const char word[] = \"{word}\";"));
        project.run(&format!("cc -c word.c -o {name}.o"));
    }
    project.run("cp first.o word.o");
    // The linker sees the second text; before and after, the file has the first.
    let swap = r#"AT_START {
      if (!IS_HOST_LINKER || unlink("once")) return;
      system("cp second.o word.o");
      if (!fork()) return;
      wait(0);
      _exit(system("cp first.o word.o"));
    }"#;
    let swap = injected::library(&project, swap);
    let link = || project.link("main.o part.o word.o -o app").env("LD_PRELOAD", &swap).passes();
    project.write("once", "");
    link();
    assert!(memchr::memmem::find(&project.read("app"), b"text-two").is_some());
    assert_eq!(project.bypasses(), ["not cached: a file that changed during the link"]);
    link();
    assert!(memchr::memmem::find(&project.read("app"), b"text-one").is_some());
}

#[test]
fn earlier_states_hit_again_and_a_host_edit_runs_no_device_tool() {
    let project = Project::sample("amd19");
    let link = "main.o part.o host.o -o app";
    let mut programs = Vec::new();
    for value in [1, 2, 1] {
        project.build("host.cpp", &format!("int value = {value};"));
        let tools = project.tools_run_by(link);
        programs.push(project.read("app"));
        assert!(programs.len() == 1 || tools == ["ld.lld"][..3 - programs.len()], "{tools:?}");
    }
    assert!(programs[0] == programs[2] && programs[0] != programs[1]);
}

#[test]
fn clang_is_asked_for_a_cpu_link_command_again_once_it_would_pick_another_linker() {
    let project = Project::sample("cpu22-lto");
    project.link("main.o part.o -o app").passes();
    project.build("part.cpp", &PART.replace("*= 2", "*= 3"));
    let tools = project.tools_run_by("main.o part.o -o app");
    assert!(!tools.iter().any(|tool| tool.contains("clang")), "{tools:?}");

    let path = format!("{}:/usr/bin", project.dir.display());
    let link = || {
        let mut link = project.link("main.o part.o -o app");
        link.env("PATH", &path);
        link
    };
    link().passes();
    project.run("ln -s /usr/bin/ld.lld-22 x86_64-pc-linux-gnu-ld");
    assert_misses(&project, "a new linker", "device_link", link);
    assert!(text(&project.images("app")[0].bytes).contains("LLD 22"));
}

#[test]
fn a_file_that_assembly_includes_at_link_time_counts() {
    let project = Project::new("cpu22-lto");
    let read = r#"asm("movb 1f(%%rip), %0; .pushsection .rodata; 1: .IncBin \"data\"; .popsection" : "=r"(c));"#;
    for (pragma, flag, reason) in [
        ("#pragma omp target map(from : c)", "", "stock: device assembly that includes a file"),
        ("", "-flto", "not cached: host assembly that includes a file"),
    ] {
        project.write("data", "A");
        project.write(
            "main.cpp",
            format!("#include <stdio.h>\nint main() {{ char c;\n{pragma}\n{read}\nputchar(c); }}"),
        );
        project.compile(&format!("{flag} main.cpp -o main.o"));
        for letter in ["A", "B"] {
            project.write("data", letter);
            project.link(&format!("{flag} main.o -o app")).passes();
            assert_eq!(project.output_of("app"), letter);
            assert!(project.bypasses().contains(&reason.to_owned()));
        }
    }
}

#[test]
fn a_linker_input_from_a_pipe_is_never_a_hit() {
    let project = Project::sample("cpu22");
    for name in ["main", "_Z4parti"] {
        let (script, mut writer) = std::io::pipe().unwrap();
        std::io::Write::write_all(
            &mut writer,
            format!("{{ global: {name}; local: *; }};").as_bytes(),
        )
        .unwrap();
        drop(writer);
        project
            .link("main.o part.o -rdynamic -Wl,--version-script=/dev/stdin -o app")
            .stdin(script)
            .passes();
        assert!(project.run("nm -D --defined-only app").contains(name));
    }
}

/// As in a reproducible squashfs image, every file under `root/` has the same times.
const FIXED_TIMES: &str = r#"
int statx(int dir, const char *path, int flags, unsigned mask, struct statx *found) {
  struct stat root;
  int result = REAL(statx)(dir, path, flags, mask, found);
  if (!result && !stat("root/value.o", &root) && found->stx_ino == root.st_ino) {
    found->stx_mtime = found->stx_ctime = (struct statx_timestamp){1000000000};
    found->stx_dev_major = found->stx_dev_minor = 77;
    found->stx_ino = 2;
  }
  return result;
}"#;

#[test]
fn images_mounted_in_turn_may_repeat_a_files_identity() {
    let project = Project::sample("cpu22");
    let fixed_times = injected::library(&project, FIXED_TIMES);
    project.run("mkdir one two empty root");
    for image in ["one", "two"] {
        project.write("value.c", format!("const char value[] = \"text-{image}\";"));
        project.run(&format!("cc -c value.c -o {image}/value.o"));
    }
    for image in ["one", "two"] {
        let in_container = r#"mount -t overlay -o "lowerdir=$0:empty" none root && exec "$@""#;
        let mut link = project.command("unshare");
        link.args(["--map-root-user", "--mount", "sh", "-c", in_container, image, OFFLINK]);
        link.words(&project.line("main.o part.o root/value.o -o app"));
        link.env("LD_PRELOAD", &fixed_times).quietly();
        assert!(text(&project.read("app")).contains(&format!("text-{image}")));
        assert_eq!(project.bypasses(), [""; 0]);
    }
}

#[test]
fn verifying_finds_a_result_that_does_not_repeat() {
    let project = Project::sample("cpu22-lto");
    let moody = r#"AT_START {
      if (!IS_HOST_LINKER) return;
      for (int n = 0; n < count; n++)
        if (!strcmp(args[n], "--defsym=mood=0")) args[n][14] = *getenv("MOOD");
    }"#;
    let moody = injected::library(&project, moody);
    let link = |mood: &str| {
        let mut link = project.link("main.o part.o -Wl,--defsym=mood=0 -o app");
        link.env("LD_PRELOAD", &moody);
        text(&link.env("MOOD", mood).env("OFFLINK_VERIFY", "1").passes().stderr)
    };
    assert_eq!((link("1"), link("1")), Default::default());
    for stage in ["extract", "summary", "lto", "device_link", "wrap", "host_link"] {
        assert!(
            project.json("explain")["stages"][stage]["verified"].as_u64().unwrap() > 0,
            "{stage}"
        );
    }
    let warning = link("2");
    assert!(
        warning.contains("stage host_link differed") && warning.lines().count() == 1,
        "{warning}"
    );
}

#[test]
fn among_many_search_directories_an_earlier_library_counts() {
    let project = Project::sample("cpu22");
    let mut args = "main.o -o app".to_owned();
    for n in 0..40 {
        project.write(format!("dir{n}/libempty{n}.a"), "!<arch>\n");
        args += &format!(" -Ldir{n} -lempty{n}");
    }
    project.run("ar rcs dir30/libpart.a part.o");
    let link = || project.link(&format!("{args} -lpart"));
    link().quietly();
    assert_eq!(project.output_of("app"), "42");
    project.build("part.cpp", &PART.replace("*= 2", "*= 3"));
    project.run("ar rcs dir4/libpart.a part.o");
    assert_misses(&project, "an earlier library", "device_link", link);
    assert_eq!(project.output_of("app"), "63");
}

#[test]
fn a_file_that_an_archives_bitcode_includes_in_a_cpu_image_counts() {
    let project = Project::sample("cpu22");
    let source = r#"int get() { char c;
      asm("movb 1f(%%rip), %0; .pushsection .rodata; 1: .incbin \"data\"; .popsection" : "=r"(c));
      return c; }"#;
    project.write("get.c", source);
    project.run("clang-22 -O2 -flto -fPIC -c get.c");
    project.run("llvm-ar-22 rcs libget.a get.o");
    let caller = PART.replace("x *= 2", "x = get()");
    project.build(
        "part.cpp",
        &format!("extern \"C\" int get();\n#pragma omp declare target(get)\n{caller}"),
    );
    // The image's linker must read bitcode too.
    project.run("ln -s /usr/bin/ld.lld-22 x86_64-pc-linux-gnu-ld");
    let path = format!("{}:/usr/bin", project.dir.display());
    for (letter, code) in [("A", "65"), ("B", "66")] {
        project.write("data", letter);
        project.link("main.o part.o libget.a -o app").env("PATH", &path).passes();
        assert_eq!(project.output_of("app"), code);
    }
}

#[test]
fn a_program_may_be_named_after_its_library() {
    let project = Project::sample("cpu22");
    project.run("ar rcs libsolver.a part.o");
    for linker in ["lld", "bfd"] {
        for is_repeat in [false, true] {
            project.link(&format!("main.o -L. -lsolver -fuse-ld={linker} -o solver")).quietly();
            assert_eq!(project.was_hit(), is_repeat, "{linker}: {:?}", project.bypasses());
        }
    }
}

#[test]
fn dots_after_a_symbolic_link_lead_lld_to_the_file_that_counts() {
    let project = Project::sample("cpu22");
    project.run("mkdir -p package/bin package/lib");
    project.run("ln -s package/bin link");
    let link = || project.link("main.o part.o -Llink/../lib -Wl,-u,word -lword -o app");
    for word in ["text-one", "text-two"] {
        project.write("word.c", format!("const char word[] = \"{word}\";"));
        project.run("cc -fPIC -c word.c");
        project.run("ar rcs package/lib/libword.a word.o");
        assert_misses(&project, word, "host_link", link);
        assert!(text(&project.read("app")).contains(word));
    }
}

#[test]
fn no_real_tool_is_taken_for_a_wrapper() {
    let (project, tools) = (Project::new("cpu22"), toolchains());
    let settings = offlink::cache::CacheSettings {
        dir: project.cache(),
        max_size: u64::MAX,
        composite_stages: &[],
        verify: false,
        remote: None,
    };
    let cache = offlink::cache::Cache::open(&settings);
    let of_llvm =
        "clang ld.lld llvm-objcopy llvm-ranlib clang-offload-bundler clang-linker-wrapper";
    for (dir, names) in [
        ("/usr/bin".into(), "ld.bfd ld.gold ld.mold"),
        ("/usr/lib/llvm-19/bin".into(), of_llvm),
        ("/usr/lib/llvm-22/bin".into(), "clang ld.lld clang-nvlink-wrapper"),
        (format!("{tools}/llvm22-static/bin"), of_llvm),
        (format!("{tools}/llvm22-static/bin"), "clang-nvlink-wrapper"),
        (format!("{tools}/cuda/bin"), "ptxas nvlink fatbinary"),
    ] {
        for path in names.split(' ').map(|name| format!("{dir}/{name}")) {
            let tool =
                offlink::toolchain::Tool::at(path.as_ref(), &offlink::cache::Watch::new(&cache));
            assert_eq!(tool.unwrap().doubt(), None, "{path}");
        }
    }
}

#[test]
fn a_library_that_gnu_ld_finds_by_origin_counts() {
    let project = Project::sample("cpu22");
    project.write("needed.c", "int needed(void) { return 1; }");
    project.write("user.c", "int needed(void); int user(void) { return needed(); }");
    project.write("late/empty.c", "int empty;");
    project.run("cc -shared -fPIC needed.c -o late/libneeded.so");
    project.run("cc -shared -fPIC user.c -Llate -lneeded -o libuser.so");
    let (late, args) =
        (project.path("late"), "main.o part.o -fuse-ld=bfd -Wl,--no-as-needed,libuser.so -o app");
    for (early, dir) in [("$ORIGIN/lib", "lib"), ("$ORIGIN/sub/$LIB", "sub/lib64")] {
        let path = format!("{early}:{}", late.display());
        let links = || {
            let mut by_variable = project.link(args);
            by_variable.env("LD_RUN_PATH", &path);
            [project.link(&format!("{args} -Wl,-rpath,{path}")), by_variable]
        };
        links().iter_mut().for_each(|link| drop(link.passes()));
        project.run(&format!("mkdir -p {dir}"));
        project.run(&format!("cc -shared -fPIC late/empty.c -o {dir}/libneeded.so"));
        for mut link in links() {
            assert!(
                text(&link.output().unwrap().stderr).contains("undefined reference to `needed'"),
                "{link:?}"
            );
        }
    }
}

#[test]
fn a_linker_that_becomes_executable_counts() {
    let project = Project::sample("cpu22");
    project.write(
        "bin/ld",
        format!("#!/bin/sh\ntouch {}\nexec /usr/bin/ld \"$@\"", project.path("ran").display()),
    );
    for is_run in [false, true] {
        let mut link = project.link("main.o part.o -fuse-ld= --ld-path=/usr/bin/ld.lld-22 -o app");
        link.env("COMPILER_PATH", project.path("bin")).passes();
        assert_eq!(project.path("ran").exists(), is_run);
        project.run("chmod +x bin/ld");
    }
}

#[test]
fn the_level_of_code_generation_counts_with_each_back_end() {
    for config in ["amd22", "amd22-static"] {
        let project = Project::sample(config);
        let link = |level| {
            project.link(&format!("main.o part.o -Xoffload-linker --lto-CGO{level} -o app"))
        };
        link(2).quietly();
        let before = project.read("app");
        link(0).quietly();
        assert_eq!(project.bypasses(), [""; 0], "{config}");
        assert!(
            project.read("app") != before && project.read("app") == project.cold(link(0)),
            "{config}"
        );
    }
}

#[test]
fn what_a_linker_says_of_itself_under_one_emulation_serves_all_links() {
    let project = Project::sample("cpu22");
    let link = || project.link("main.o part.o -fuse-ld=bfd -o app");
    let places_sought = |project: &Project| {
        link().passes();
        project.traced("statx", "main.o part.o -fuse-ld=bfd -o app").matches("32/lib").count()
    };
    let usually = places_sought(&project);
    project.offlink("cache clear").passes();
    link().env("LDEMULATION", "elf_i386").passes();
    assert_eq!(places_sought(&project), usually);
}

#[test]
fn clangs_answer_is_not_kept_if_it_depends_on_the_machine_or_on_a_missing_gcc() {
    let project = Project::sample("cpu22-lto");
    let is_asked_again = |option: &str| {
        let args = format!("main.o part.o -Wl,--device-compiler={option} -o app");
        project.link(&args).output().unwrap();
        let log = project
            .command("strace")
            .words(&format!("-f -e trace=execve {OFFLINK} {}", project.line(&args)))
            .output();
        text(&log.unwrap().stderr).contains("\"-###\"")
    };
    assert!(!is_asked_again("-mtune=generic"));
    assert!(is_asked_again("-march=native"));
    assert!(is_asked_again("--gcc-toolchain=."));
}

#[test]
fn a_name_with_a_directory_in_it_counts_in_every_search_directory() {
    let project = Project::sample("cpu22");
    project.write("late/libscript.so", "INPUT(sub/libempty.a)");
    project.write("late/sub/libempty.a", "!<arch>\n");
    project.write("late/sub/versions", "{ global: main; };");
    for linker in ["gold", "lld", "mold"] {
        // mold does not search for a version script.
        let versions = if linker == "mold" { "" } else { "-Wl,--version-script=sub/versions" };
        let args =
            format!("main.o part.o -fuse-ld={linker} -Learly -Llate -lscript {versions} -o app");
        for file in
            ["sub/libempty.a", "sub/versions"].iter().take(1 + usize::from(linker != "mold"))
        {
            project.link(&args).quietly();
            project.write(format!("early/{file}"), project.read(format!("late/{file}")));
            assert_misses(&project, file, "host_link", || project.link(&args));
        }
        project.run("rm -r early");
    }
}

#[test]
fn a_file_that_only_the_linker_knew_to_seek_counts_in_every_search_directory() {
    let project = Project::sample("cpu22");
    project.write("word.c", "const char word[] = \"text\";");
    project.write("script", "SECTIONS { .word : { sub/word.o(.rodata) } } INSERT AFTER .text;");
    project.run("mkdir -p late/sub");
    project.run("clang-22 -c word.c -o late/sub/word.o");
    let by_lld = "-fuse-ld=lld asks.o";
    for (asking, name, dir, earlier) in [
        ("-fuse-ld=bfd -Wl,-T,script", "", "", "sub/word.o"),
        (by_lld, "word.o", "sub", "sub/libword.o.a"),
    ] {
        project.write("asks.c", format!("#pragma comment(lib, \"{name}\")"));
        project.run("clang-22 -c asks.c");
        project.run(&format!("mkdir -p early/{dir} late/{dir}"));
        let args = format!("main.o part.o -Learly/{dir} -Llate/{dir} {asking} -o app");
        project.link(&args).quietly();
        project.write(format!("early/{earlier}"), project.read("late/sub/word.o"));
        assert_misses(&project, &format!("{asking} {name}"), "host_link", || project.link(&args));
        project.run("rm -r early");
    }
}

#[test]
fn package_metadata_in_the_environment_counts() {
    let project = Project::sample("amd19");
    let link = |version: &str| {
        let mut link = project.link("main.o part.o -o app");
        link.env("ELF_PACKAGE_METADATA", format!(r#"{{"version":"{version}"}}"#));
        link
    };
    link("first").passes();
    let first = project.read("app");
    link("other").passes();
    assert!(project.read("app") != first, "Debian's lld 19 writes it into a note");
    assert!(project.read("app") == project.cold(link("other")));
}
