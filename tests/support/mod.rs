//! Real toolchains in a scratch directory. `scripts/setup` installs them; a missing one fails the test.
#![allow(dead_code, reason = "each test program uses a part of this")]

pub mod images;

use serde_json::Value;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;

pub const OFFLINK: &str = env!("CARGO_BIN_EXE_offlink");
pub const SUPPORT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support");

static RECORDER: OnceLock<Vec<u8>> = OnceLock::new();

pub fn toolchains() -> String {
    let cache =
        std::env::var("XDG_CACHE_HOME").unwrap_or(std::env::var("HOME").unwrap() + "/.cache");
    let dir = std::env::var("OFFLINK_TOOLCHAINS").unwrap_or(cache + "/offlink-toolchains");
    assert!(Path::new(&dir).exists(), "run scripts/setup first");
    dir
}

/// A count that `scripts/soak` raises.
pub fn repeats(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |count| count.parse().unwrap())
}

/// A compiler and its flags, named as `<target><LLVM version>[-lto][-static]`.
///
/// The targets are OpenMP's `cpu`, `amd` and `nv`; `cuda` and `hip`; and `hipld`, HIP's default
/// driver, which runs lld itself. `-static` is an LLVM 22 that has no libLLVM.
#[derive(Clone)]
pub struct Config {
    pub name: String,
    pub driver: String,
    pub flags: String,
    pub compile_flags: String,
    /// What follows the inputs of a link.
    pub libraries: String,
    pub runtime_dir: String,
}

impl Config {
    pub fn named(name: &str) -> Config {
        let (tools, dynamic) = (toolchains(), name.trim_end_matches("-static"));
        let base = dynamic.trim_end_matches("-lto");
        let (target, version) = base.split_at(base.len() - 2);
        let runtime_dir = match version {
            "22" => "/usr/lib/llvm-22/lib".to_owned(),
            _ => format!("{tools}/omp{version}/usr/lib/llvm-{version}/lib"),
        };
        let headers = if version == "14" { "14.0.6" } else { version };
        let openmp = format!("-fopenmp -L{runtime_dir} -I{runtime_dir}/clang/{headers}/include");
        let cuda = format!("--cuda-path={tools}/cuda -Wno-unknown-cuda-version");
        let rdc = "-fgpu-rdc --offload-new-driver -nogpuinc";
        let hip = "--offload-arch=gfx90a -nogpulib --hip-link -no-hip-rt";
        let mut flags = match (target, version) {
            ("cpu", "14") => {
                format!("{openmp} -fopenmp-new-driver -fopenmp-targets=x86_64-pc-linux-gnu")
            }
            ("nv", "14") => format!(
                "{openmp} -fopenmp-new-driver -fopenmp-targets=nvptx64-nvidia-cuda -Xopenmp-target -march=sm_80 \
                 {cuda} --libomptarget-nvptx-bc-path={runtime_dir}"
            ),
            ("cpu", _) => format!("{openmp} -fopenmp-targets=x86_64-pc-linux-gnu"),
            ("amd", _) => format!(
                "{openmp} --offload-arch=gfx90a --rocm-device-lib-path={tools}/conda/lib/amdgcn/bitcode"
            ),
            ("nv", "22") => format!("{openmp} --offload-arch=sm_80 {cuda}"),
            ("nv", _) => format!(
                "{openmp} --offload-arch=sm_80 {cuda} --libomptarget-nvptx-bc-path={runtime_dir}"
            ),
            ("cuda", _) => format!("{rdc} --offload-arch=sm_80 {cuda}"),
            ("hip", _) => format!("{rdc} {hip}"),
            ("hipld", _) => format!("-fgpu-rdc -nogpuinc {hip}"),
            _ => panic!("unknown configuration {name}"),
        };
        let level = std::env::var("OFFLINK_TEST_LEVEL").unwrap_or("-O2".into());
        flags += &format!(" {level} -fuse-ld=lld -Qunused-arguments");
        flags += if base == dynamic { "" } else { " -foffload-lto" };
        let compile_flags = match target {
            "cuda" => format!("-include {SUPPORT}/prelude.h -x cuda"),
            "hip" | "hipld" => format!("-include {SUPPORT}/prelude.h -x hip"),
            _ => "-x c++".to_owned(),
        };
        let driver = match (target, version) {
            (_, "22") if dynamic != name => format!("{tools}/llvm22-static/bin/clang++"),
            ("amd" | "nv", "22") => format!("{tools}/llvm22/bin/clang++"),
            _ => format!("clang++-{version}"),
        };
        let libraries = if flags.contains("-fopenmp") { "" } else { "-L.. -lrecorder" }.into();
        Config { name: name.into(), driver, flags, compile_flags, libraries, runtime_dir }
    }

    pub fn is_openmp(&self) -> bool {
        self.flags.contains("-fopenmp")
    }

    pub fn is_cpu(&self) -> bool {
        self.name.starts_with("cpu")
    }
}

/// A directory with its own cache. Command lines are strings, split at spaces.
pub struct Project {
    pub config: Config,
    pub dir: PathBuf,
    pub root: tempfile::TempDir,
    cache: PathBuf,
}

/// Hits and misses.
pub type Counts = (u64, u64);

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub trait Run {
    fn words(&mut self, line: &str) -> &mut Self;
    /// Asserts success.
    fn passes(&mut self) -> Output;
    /// Asserts success, with nothing on standard error. Returns standard output.
    fn quietly(&mut self) -> String;
    /// Asserts an orderly failure whose message holds each of `parts`.
    fn fails_with(&mut self, parts: &[&str]);
}

impl Run for Command {
    fn words(&mut self, line: &str) -> &mut Self {
        self.args(line.split_whitespace())
    }

    #[track_caller]
    fn passes(&mut self) -> Output {
        let output = self.output().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        assert!(
            output.status.success(),
            "{} from {self:?}\n{}{}",
            output.status,
            text(&output.stdout),
            text(&output.stderr)
        );
        output
    }

    #[track_caller]
    fn quietly(&mut self) -> String {
        let output = self.passes();
        assert_eq!(text(&output.stderr), "", "{self:?}");
        text(&output.stdout)
    }

    #[track_caller]
    fn fails_with(&mut self, parts: &[&str]) {
        let output = self.output().unwrap();
        let message = text(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{:?} from {self:?}\n{message}",
            output.status
        );
        for part in parts {
            assert!(message.contains(part), "no {part:?} in:\n{message}");
        }
    }
}

impl Project {
    pub fn new(config: &str) -> Project {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("work");
        for dir in [&dir, &root.path().join("tmp")] {
            std::fs::create_dir(dir).unwrap();
        }
        let cache = root.path().join("cache");
        let project = Project { config: Config::named(config), dir, root, cache };
        if !project.config.is_openmp() {
            project.write("../librecorder.so", RECORDER.get_or_init(|| project.build_recorder()));
        }
        project
    }

    fn build_recorder(&self) -> Vec<u8> {
        self.run(&format!("cc -shared -fPIC {SUPPORT}/recorder.c -o ../librecorder.so"));
        self.read("../librecorder.so")
    }

    pub fn with_cache(self, cache: &Path) -> Project {
        Project { cache: cache.into(), ..self }
    }

    /// Two files with a kernel each, compiled, that print 42.
    pub fn sample(config: &str) -> Project {
        let project = Project::new(config);
        project.build("main.cpp", MAIN);
        project.build("part.cpp", PART);
        project
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.join(name)
    }

    pub fn cache(&self) -> PathBuf {
        self.cache.clone()
    }

    /// Saves by rename, as editors do, which gives the file a new inode.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(self.path(".saving"), contents).unwrap();
        std::fs::rename(self.path(".saving"), path).unwrap();
    }

    pub fn script(&self, name: &str, body: &str) {
        self.write(name, format!("#!/bin/sh\n{body}\n"));
        // Copied by another process: one that we forked meanwhile may still hold our file open.
        self.run(&format!("install -m755 {name} .script"));
        self.run(&format!("mv .script {name}"));
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// A command with only this project's settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let root = self.root.path();
        command
            .env_clear()
            .current_dir(&self.dir)
            .env("HOME", root)
            .env("TMPDIR", root.join("tmp"));
        command
            .env("PATH", format!("/usr/bin:/usr/sbin:{}/cuda/bin", toolchains()))
            .env("OFFLINK_DIR", self.cache());
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let (program, args) = line.split_once(' ').unwrap_or((line, ""));
        text(&self.command(program).words(args).passes().stdout)
    }

    pub fn offlink(&self, line: &str) -> Command {
        let mut command = self.command(OFFLINK);
        command.words(line);
        command
    }

    #[track_caller]
    pub fn compile(&self, args: &str) {
        let Config { driver, flags, compile_flags, .. } = &self.config;
        self.run(&format!("{driver} {flags} -w {compile_flags} -c {args}"));
    }

    #[track_caller]
    pub fn build(&self, source: &str, contents: &str) {
        self.write(source, contents);
        self.compile(source);
    }

    /// The driver's command line for a link.
    pub fn line(&self, args: &str) -> String {
        let Config { driver, flags, libraries, .. } = &self.config;
        format!("{driver} {flags} {args} {libraries}")
    }

    pub fn link(&self, args: &str) -> Command {
        self.offlink(&self.line(args))
    }

    pub fn stock(&self, args: &str) -> Command {
        let mut command = self.command("env");
        command.words(&self.line(args));
        command
    }

    /// What the driver would pass to its wrapper.
    pub fn wrapper_args(&self, args: &str) -> Vec<std::ffi::OsString> {
        let jobs = text(&self.stock(args).arg("-###").passes().stderr);
        offlink::args::response::split(jobs.lines().last().unwrap().as_bytes()).split_off(1)
    }

    /// What a link on an empty cache gives. It leaves the output as it found it.
    #[track_caller]
    pub fn cold(&self, mut link: Command) -> Vec<u8> {
        let (cache, before) = (tempfile::tempdir().unwrap(), std::fs::read(self.path("app")));
        link.env("OFFLINK_DIR", cache.path()).passes();
        let bytes = self.read("app");
        before.inspect(|old| std::fs::write(self.path("app"), old).unwrap()).ok();
        bytes
    }

    /// Runs a program, insisting that its kernels run on the device.
    #[track_caller]
    pub fn output_of(&self, program: &str) -> String {
        let mut command = self.command(self.path(program));
        command.env("LD_LIBRARY_PATH", format!("{}:.:..", self.config.runtime_dir));
        text(
            &command
                .env("OMP_TARGET_OFFLOAD", "mandatory")
                .env("OMP_NUM_THREADS", "2")
                .passes()
                .stdout,
        )
        .trim()
        .to_owned()
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_slice(&self.offlink(line).arg("--json").passes().stdout).unwrap()
    }

    /// The hits and misses of a stage in the last link.
    pub fn counts(&self, stage: &str) -> Counts {
        let stage = &self.json("explain")["stages"][stage];
        (stage["hits"].as_u64().unwrap(), stage["misses"].as_u64().unwrap())
    }

    pub fn was_hit(&self) -> bool {
        self.json("explain")["outcome"] == "hit"
    }

    /// The reasons why the last link was not split, not cached or handed to stock.
    pub fn bypasses(&self) -> Vec<String> {
        self.json("explain")["bypasses"].as_object().unwrap().keys().cloned().collect()
    }

    /// Runs a link under strace, and returns the log.
    pub fn traced(&self, calls: &str, args: &str) -> String {
        self.command("strace")
            .words(&format!("-f -qq -z -e trace={calls} -o ../trace {OFFLINK} {}", self.line(args)))
            .passes();
        text(&self.read("../trace"))
    }

    /// The base names of the programs that a link runs, besides the driver and offlink.
    pub fn tools_run_by(&self, args: &str) -> Vec<String> {
        let log = self.traced("execve", args);
        let programs = log.lines().filter_map(|line| line.split('"').nth(1)?.rsplit('/').next());
        programs.skip(3).map(String::from).collect()
    }

    pub fn temporary_files(&self) -> Vec<PathBuf> {
        self.root
            .path()
            .join("tmp")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect()
    }

    pub fn blobs(&self) -> Vec<PathBuf> {
        let walk = walkdir::WalkDir::new(self.cache().join("blobs")).sort_by_file_name();
        walk.into_iter()
            .flatten()
            .filter(|file| file.file_type().is_file())
            .map(|file| file.into_path())
            .collect()
    }
}

pub const MAIN: &str = r#"#include <stdio.h>
#include <omp.h>
int part(int);
int main() {
  int x = 20;
#pragma omp target map(tofrom : x)
  x += !omp_is_initial_device();
  printf("%d\n", part(x));
}
"#;

pub const PART: &str = "int part(int x) {
#pragma omp target map(tofrom : x)
  x *= 2;
  return x;
}
";

/// Waits for something that another process is to bring about.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    for _ in 0..3000 {
        if is_so() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    panic!("waited a minute for {what}");
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A server on loopback that ends with the test.
pub struct Server(std::process::Child);

impl Server {
    pub fn start(command: &mut Command, port: u16) -> Server {
        let mut log = tempfile::tempfile().unwrap();
        let mut server = Server(
            command
                .stdout(log.try_clone().unwrap())
                .stderr(log.try_clone().unwrap())
                .spawn()
                .unwrap(),
        );
        eventually("a server", || {
            if server.0.try_wait().unwrap().is_some() {
                std::io::Seek::rewind(&mut log).unwrap();
                panic!("{command:?} ended:\n{}", std::io::read_to_string(&log).unwrap());
            }
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
