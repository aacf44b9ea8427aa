//! offlink inside real builds, beside ccache.

use crate::injected;
use crate::support::*;

fn sources(config: &str) -> Project {
    let project = Project::new(config);
    project.write(
        "main.cpp",
        MAIN.replace("int part(int);", "int part(int), more(int);")
            .replace("part(x)", "more(part(x))"),
    );
    project.write("part.cpp", PART);
    project.write("more.cpp", PART.replace("part", "more").replace("x *= 2", "x += 100"));
    project
}

/// `build` returns what the build printed.
fn builds_incrementally(project: &Project, build: impl Fn() -> String, program: &str) {
    build();
    assert_eq!(project.output_of(program), "142");
    let before = project.json("cache stats");
    assert_eq!(before["bypasses"], serde_json::json!({}));
    let second = build();
    assert!(second.contains("no work to do") || second.contains("up to date"), "{second}");
    assert_eq!(project.json("cache stats"), before);

    project.offlink("cache zero").quietly();
    project.write("part.cpp", PART.replace("x *= 2", "x *= 3"));
    build();
    assert_eq!(project.output_of(program), "163");
    let lto = &project.json("cache stats")["stages"]["lto"];
    assert_eq!((&lto["hits"], &lto["misses"]), (&1.into(), &1.into()));
    assert!(project.run("ccache --print-stats").contains("cache_miss\t4"));
}

#[test]
fn cmake_and_ninja_with_static_and_shared_libraries() {
    let project = sources("cpu22-lto");
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(sample CXX)\nadd_library(part STATIC part.cpp)\n\
        add_library(more SHARED more.cpp)\nadd_executable(app main.cpp)\ntarget_link_libraries(app part more)\n";
    project.write("CMakeLists.txt", lists);
    let mut cmake = project.command("cmake");
    cmake.words(
        "-G Ninja -B build -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
    );
    cmake
        .arg(format!("-DCMAKE_CXX_LINKER_LAUNCHER={OFFLINK}"))
        .arg(format!("-DCMAKE_CXX_FLAGS={}", project.config.flags))
        .passes();
    builds_incrementally(&project, || project.run("ninja -C build"), "build/app");
}

#[test]
fn make_with_one_compiler_variable() {
    let project = sources("cpu19-lto");
    let rules = "app: main.o part.o more.o\n\t+$(CXX) $(CXXFLAGS) $^ -o $@\n";
    project.write(
        "Makefile",
        format!("CXX = {OFFLINK} ccache clang++-19\nCXXFLAGS = {}\n{rules}", project.config.flags),
    );
    project.write("more.cpp", "int more(int x) { return x + 100; }");
    builds_incrementally(&project, || project.run("make -j2"), "app");
}

#[test]
fn jobs_stay_within_the_jobserver_and_the_setting() {
    let project = Project::new("amd19");
    let objects: Vec<_> = (0..4).map(|n| format!("p{n}.o")).collect();
    for n in 0..4 {
        // Equal kernels would be compiled once.
        let source = PART.replace("part", &format!("part{n}")).replace("*= 2", &format!("*= {n}1"));
        project.build(&format!("p{n}.cpp"), &source);
    }
    let link = format!(
        "{OFFLINK} {}",
        project.line(&format!(
            "{} -shared -Wl,--wrapper-time-trace=trace.json -o app",
            objects.join(" ")
        ))
    );
    // The second recipe holds one of make's tokens for as long as the link runs.
    project.write("Makefile", format!("all: link other\nlink:\n\t+{link}; touch done\nother:\n\twhile [ ! -e done ]; do sleep 0.05; done\n"));
    // Left alone, all four units could be done before make has handed over a token.
    let slow_replies = r#"static int is_worker;
    AT_START { is_worker = HAS_ARG("worker"); }
    ssize_t write(int file, const void *bytes, size_t size) {
      if (is_worker && size > 8) usleep(200000);
      return REAL(write)(file, bytes, size);
    }"#;
    let slow_replies = injected::library(&project, slow_replies);
    let most_at_once = |make_jobs: &str, our_jobs: &str| {
        project.run("rm -rf done ../cache");
        let mut make = project.command("make");
        make.arg(make_jobs)
            .env("OFFLINK_JOBS", our_jobs)
            .env("LD_PRELOAD", &slow_replies)
            .quietly();
        let trace: serde_json::Value = serde_json::from_slice(&project.read("trace.json")).unwrap();
        let units =
            trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == "lto");
        let spans: Vec<_> = units
            .map(|e| (e["ts"].as_u64().unwrap(), e["dur"].as_u64().unwrap()))
            .map(|(at, time)| at..at + time)
            .collect();
        spans
            .iter()
            .map(|span| spans.iter().filter(|other| other.contains(&span.start)).count())
            .max()
            .unwrap()
    };
    assert_eq!(
        [most_at_once("-j2", "8"), most_at_once("-j3", "8"), most_at_once("-j9", "1")],
        [1, 2, 1]
    );
}

#[test]
fn a_fortran_program_runs_on_the_cpu_device() {
    let project = Project::new("cpu22");
    project.write("sum.f90", "program p\ninteger :: x\nx = 20\n!$omp target map(tofrom: x)\nx = x + 22\n!$omp end target\nprint *, x\nend program\n");
    let flang = "flang-22 -O2 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu";
    project.run(&format!("{flang} -c sum.f90"));
    // flang 22 calls the GPU runtime on the CPU device too, so stock needs these as well.
    let runtime =
        "extern \"C\" { int __kmpc_target_init() { return -1; } void __kmpc_target_deinit() {} }";
    project.build(
        "runtime.cpp",
        &format!("#pragma omp begin declare target\n{runtime}\n#pragma omp end declare target\n"),
    );
    project
        .command("env")
        .words(&format!("{flang} sum.o -o stock"))
        .fails_with(&["__kmpc_target_init"]);
    for _ in 0..2 {
        project.offlink(&format!("{flang} sum.o runtime.o -o app")).passes();
    }
    assert!(project.was_hit() && project.images("app").len() == 1);
    assert_eq!(project.output_of("app"), "42");
}

#[test]
fn a_background_job_draws_no_progress_line() {
    let project = Project::sample("cpu22");
    let slow = injected::library(&project, "AT_START { if (IS_HOST_LINKER) usleep(2300000); }");
    let link = project.line("main.o part.o -o app");
    project
        .write("job", format!("set -m; stty tostop; {OFFLINK} {link} & wait $!; echo status $?"));
    let mut terminal = project.command("script");
    terminal.args(["-qc", "sh job", "/dev/null"]).env("TERM", "xterm").env("LD_PRELOAD", slow);
    // The shell then reports on its job.
    assert_eq!(terminal.quietly().lines().next(), Some("status 0"));
}

#[test]
fn what_a_container_has_in_use_is_not_free() {
    let project = Project::new("cpu22");
    project.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
    assert_eq!(offlink::exec::free_memory(&project.dir), 8000 << 10);
    project.write("proc/self/cgroup", "0::/job/step\n");
    for (file, figures) in [
        ("step/memory.max", "max"),
        ("memory.max", "5000"),
        ("memory.current", "4500"),
        ("memory.stat", "anon 3500\ninactive_file 700\nactive_file 300"),
    ] {
        project.write(format!("sys/fs/cgroup/job/{file}"), format!("{figures}\n"));
    }
    assert_eq!(offlink::exec::free_memory(&project.dir), 1500);
}

#[test]
fn a_signal_gives_makes_tokens_back() {
    use std::io::{Read, Write};
    let project = Project::sample("cpu22-lto");
    let hang = injected::library(&project, r#"AT_START { if (HAS_ARG("worker")) sleep(100); }"#);
    project.run("mkfifo tokens");
    let mut tokens =
        std::fs::File::options().read(true).write(true).open(project.path("tokens")).unwrap();
    tokens.write_all(b"+").unwrap();
    let mut link = project.command("env");
    link.args(["--default-signal", OFFLINK, "link"])
        .args(project.wrapper_args("main.o part.o -o app"));
    link.env("MAKEFLAGS", "-j2 --jobserver-auth=fifo:tokens").env("OFFLINK_JOBS", "2");
    let mut link = link.env("LD_PRELOAD", hang).spawn().unwrap();
    let free = |tokens: &std::fs::File| rustix::io::ioctl_fionread(tokens).unwrap();
    eventually("the token to be taken", || free(&tokens) == 0);
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&link),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    assert!(!link.wait().unwrap().success());
    assert_eq!(free(&tokens), 1);
    let mut token = [0];
    tokens.read_exact(&mut token).unwrap();
    assert_eq!(&token, b"+");
}
