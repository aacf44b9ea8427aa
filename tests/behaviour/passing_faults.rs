//! Each tool fails once at each stage. That link fails or is right, and the next equals a cold one.

use crate::injected;
use crate::support::*;
use std::collections::BTreeSet;
use std::process::Command;

/// Logs each point that a link reaches, as `TOOL STAGE`, and fails once at the one in `$FAIL`.
const FAILING: &str = r#"
static int is_worker;
static void reach(const char *tool, const char *stage) {
  char point[400];
  snprintf(point, sizeof point, "%s %s", tool, stage);
  int log = open(getenv("POINTS"), O_WRONLY | O_APPEND | O_CREAT, 0600);
  dprintf(log, "%s\n", point);
  close(log);
  if (strcmp(point, getenv("FAIL")) || unlink(getenv("ONCE"))) return;
  dprintf(2, "%s: No space left on device\n", tool);
  _exit(1);
}
AT_START {
  const char *tool = basename(args[0]), *stage = "device";
  const char *stages[] = {"-###", "--version", "--help", "--verbose", "-emit-llvm", "-emit-llvm-bc",
                          "--lto-emit-asm", "--thinlto-index-only"};
  is_worker = count == 2 && HAS_ARG("worker");
  if (is_worker) return reach("worker", "start");
  if (IS_HOST_LINKER) return reach(tool, "host");
  /* The launcher, the user's driver and offlink as its wrapper. */
  if (HAS_ARG("main.o")) return;
  for (int i = 0; i < sizeof stages / sizeof *stages; i++)
    if (HAS_ARG(stages[i])) stage = stages[i];
  reach(tool, stage);
}
ssize_t read(int file, void *bytes, size_t most) {
  ssize_t length = REAL(read)(file, bytes, most);
  if (is_worker && length > 0 && memmem(bytes, length, "BC\xc0\xde", 4)) reach("worker", "summary");
  if (is_worker && length > 0 && memmem(bytes, length, "ld-temp.o", 9)) reach("worker", "lto");
  return length;
}
"#;

const WEAK: &str = r#"extern "C" int printf(const char *, ...);
#pragma omp begin declare target
__attribute__((weak)) int chosen() { return 1; }
#pragma omp end declare target
int main() {
  int x;
#pragma omp target map(from : x)
  x = chosen();
  printf("%d\n", x);
}
"#;
const STRONG: &str = "#pragma omp begin declare target
int chosen() { return 2; }
#pragma omp end declare target
";

struct Subject {
    project: Project,
    args: String,
    /// Those of a link in which nothing fails.
    points: BTreeSet<String>,
}

impl Subject {
    fn new(config: &str) -> Subject {
        let project = Project::new(config);
        let mut args = String::from("main.o -o app");
        if project.config.is_openmp() {
            project.build("main.cpp", WEAK);
            project.build("strong.cpp", STRONG);
            project.run("ar rcs libstrong.a strong.o");
            args += " libstrong.a";
        } else {
            project.build(
                "main.cpp",
                "__global__ void k(int *p) { ++*p; } int main() { k<<<1, 1>>>(0); }",
            );
        }
        injected::library(&project, FAILING);
        let mut subject = Subject { project, args, points: BTreeSet::new() };
        subject.link("nothing").quietly();
        assert_eq!(subject.project.bypasses(), [""; 0], "{config}");
        subject.project.run("mv app cold");
        subject.points = text(&subject.project.read("points")).lines().map(String::from).collect();
        subject
    }

    fn link(&self, failing: &str) -> Command {
        let (project, mut link) = (&self.project, self.project.link(&self.args));
        link.env("LD_PRELOAD", project.path("injected.so")).env("FAIL", failing);
        link.env("POINTS", project.path("points")).env("ONCE", project.path("once"));
        link
    }

    fn fail_once_at(&self, point: &str) {
        let project = &self.project;
        println!("{}: {point}", project.config.name);
        std::fs::remove_dir_all(project.cache()).unwrap();
        project.write("once", "");
        let output = self.link(point).output().unwrap();
        assert!(!project.path("once").exists(), "nothing failed");
        if !output.status.success() {
            assert!(text(&output.stderr).contains("No space left"), "{}", text(&output.stderr));
        } else if project.read("app") != project.read("cold") {
            assert_eq!(project.output_of("app"), project.output_of("cold"));
            if !project.config.is_cpu() {
                project.assert_kernels_match("app", "cold");
            }
        }
        self.link(point).quietly();
        assert!(
            project.read("app") == project.read("cold"),
            "the next link differs from a cold one"
        );
    }
}

/// Tries each point in the first configuration that has it; the long form tries it in all.
fn fail_everywhere(configs: [&str; 2], tools: &[&str]) {
    let is_long = repeats("OFFLINK_TEST_MATRIX", 0) > 0;
    let mut tried = BTreeSet::new();
    for config in configs {
        let subject = Subject::new(config);
        for point in &subject.points {
            let is_wanted = tools.iter().any(|tool| point.starts_with(tool));
            if is_wanted && tried.insert(point.clone()) || is_long {
                subject.fail_once_at(point);
            }
        }
    }
    for tool in tools {
        assert!(tried.iter().any(|point| point.starts_with(tool)), "no {tool} among {tried:?}");
    }
}

#[test]
fn for_amd() {
    let tools = [
        "worker start",
        "worker summary",
        "worker lto",
        "clang",
        "ld.lld device",
        "ld.lld host",
        "ld.lld --thinlto",
    ];
    fail_everywhere(["hip22", "hip22-static"], &tools);
}

#[test]
fn for_nvidia() {
    let tools = ["worker", "ptxas", "nvlink", "fatbinary", "clang", "clang-nvlink-wrapper --lto"];
    fail_everywhere(["cuda22-lto", "cuda22-lto-static"], &tools);
}

#[test]
fn for_the_cpu_device() {
    let tools = ["worker lto", "clang", "ld device", "ld.lld --thinlto"];
    fail_everywhere(["cpu22-lto", "cpu22-lto-static"], &tools);
}

#[test]
fn a_full_disk_does_not_lose_the_archive_member_that_overrides_a_weak_function() {
    // Stock 19 takes such a member only if some other file has referred to the function first.
    for (config, stocks) in [("cpu19-lto", "1"), ("cpu22-lto", "2"), ("cpu22-lto-static", "2")] {
        let subject = Subject::new(config);
        let project = &subject.project;
        project.stock(&subject.args).passes();
        assert_eq!(project.output_of("app"), stocks, "{config}");
        subject.fail_once_at("ld device");
        assert_eq!(project.output_of("app"), "2", "{config}");
    }
}
