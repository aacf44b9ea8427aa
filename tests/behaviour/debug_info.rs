//! Debug information is stock's, and moving a file or its lines optimises nothing again.

use crate::support::images::Image;
use crate::support::*;
use bstr::ByteSlice;
use std::collections::BTreeSet;
use std::process::Command;

const FLAGS: [&str; 4] = ["-g", "-gline-tables-only", "-gdwarf-4", "-g -gz"];

const HEADER: &str = "#ifdef _OPENMP
#define __device__
#endif
__device__ inline int twice(int x) {
  return x + x * x;
}
";
const OPENMP: &str = r#"#include "twice.h"
int first(int x) {
#pragma omp target map(x)
  x = twice(x) + 1;
  return x;
}
// The middle.
int main(int x, char **) {
#pragma omp target map(x)
  {
    volatile int y = x;
    x = y * 7; // Stop here.
  }
  return first(x) == 0;
}
"#;
const HIP_AND_CUDA: &str = r#"#include "twice.h"
__global__ void first(int *p) {
  *p = twice(*p) + 1;
}
// The middle.
__global__ void second(int *p) {
  volatile int y = *p;
  *p = y * 7;
}
int main() {}
"#;

/// The same code, with its lines moved by two different amounts.
fn moved(source: &str) -> String {
    format!("// A comment.\n{}", source.replace("// The middle.", &"\n".repeat(300)))
}

fn checkout(config: &str, flags: &str, dir: &str, source: &str) -> Project {
    let mut project = Project::new(config);
    project.config.flags += &format!(" {flags}");
    project.dir.set_file_name(dir);
    project.write("twice.h", HEADER);
    project.build("main.cpp", source);
    project
}

fn link(project: &Project) -> Command {
    let mut link = project.link("main.o -o app");
    link.env("OFFLINK_SPLIT", "kernel");
    link
}

/// Each function's name, file and line.
fn functions(project: &Project, image: &Image) -> BTreeSet<String> {
    let dump = project.run(&format!("llvm-dwarfdump-22 --debug-info {}", image.path));
    let describe = |entry: &str| {
        let is_wanted = |line: &&str| {
            ["DW_AT_name", "DW_AT_decl_", "DW_AT_call_line"].iter().any(|a| line.starts_with(a))
        };
        String::from_iter(entry.lines().map(str::trim).filter(is_wanted))
    };
    // Units leave out the library functions that headers only name in `using` declarations.
    let is_defined =
        |entry: &&str| entry.contains("DW_TAG_subprogram") && !entry.contains("DW_AT_declaration");
    let entries = dump.split("\n\n").filter(is_defined);
    entries.map(describe).filter(|described| !described.is_empty()).collect()
}

/// The files and lines that instructions belong to.
fn lines(project: &Project, image: &Image) -> BTreeSet<String> {
    if image.arch.starts_with("sm_") {
        let dump = project.run(&format!("nvdisasm --print-line-info {}", image.path));
        return dump
            .lines()
            .filter_map(|line| Some(line.split_once("//## File")?.1.to_owned()))
            .collect();
    }
    let dump = project.run(&format!("llvm-dwarfdump-22 --debug-line {}", image.path));
    let (mut found, mut checksums) = (BTreeSet::new(), BTreeSet::new());
    for table in dump.split("debug_line[").skip(1) {
        for row in table.lines().filter(|row| row.starts_with("0x0")) {
            let [_, line, _, file, ..] = Vec::from_iter(row.split_whitespace())[..] else {
                continue;
            };
            let entry = table.split_once(&format!("file_names[{file:>3}]:")).unwrap().1;
            let dir = entry.split_once("dir_index: ").unwrap().1.lines().next().unwrap();
            let dir = table.split_once(&format!("include_directories[{dir:>3}]"));
            let dir = dir.map_or("", |(_, rest)| rest.split('"').nth(1).unwrap());
            let path = project.path(dir).join(entry.split('"').nth(1).unwrap());
            let name = path.canonicalize().unwrap().display().to_string();
            // A table has checksums only if all its files do, so stock's may have none.
            let checksum =
                entry.lines().nth(3).and_then(|field| field.split_once("md5_checksum: "));
            checksums.extend(checksum.map(|(_, md5)| (name.clone(), md5)));
            found.extend((line != "0").then(|| format!("{name}:{line}")));
        }
    }
    for (name, md5) in checksums {
        assert!(project.run(&format!("md5sum {name}")).starts_with(md5), "{name}");
    }
    found
}

#[track_caller]
fn assert_is_stocks(project: &Project) {
    project.stock("main.o -o stock").passes();
    let [ours, stocks] = ["app", "stock"].map(|program| project.images(program).remove(0));
    project.run(&format!("llvm-dwarfdump-22 --verify {}", ours.path));
    assert_eq!(functions(project, &ours), functions(project, &stocks));
    let stocks_lines = lines(project, &stocks);
    assert!(stocks_lines.iter().any(|line| line.contains("twice.h")), "{stocks_lines:?}");
    assert_eq!(lines(project, &ours), stocks_lines);
}

#[track_caller]
fn assert_no_entry_holds(remote: &std::path::Path, path: &std::path::Path) {
    let files = walkdir::WalkDir::new(remote).into_iter().flatten();
    let entries = Vec::from_iter(files.filter(|file| file.file_type().is_file()));
    assert!(!entries.is_empty());
    for entry in entries {
        let payload = zstd::decode_all(std::fs::File::open(entry.path()).unwrap()).unwrap();
        assert!(!payload.contains_str(path.as_os_str().as_encoded_bytes()), "{entry:?}");
    }
}

fn move_and_edit(config: &str, flags: &str) {
    println!("{config} {flags}");
    let source = if Config::named(config).is_openmp() { OPENMP } else { HIP_AND_CUDA };
    let first = checkout(config, flags, "first", source);
    let remote = first.root.path().join("remote");
    link(&first).env("OFFLINK_REMOTE", format!("file://{}", remote.display())).passes();
    assert_eq!(first.bypasses(), [""; 0]);
    assert!(first.counts("lto").1 >= 2);
    assert_no_entry_holds(&remote, &first.dir);

    let clone =
        checkout(config, flags, "a-clone-with-a-longer-name", source).with_cache(&first.cache());
    link(&clone).passes();
    assert!(matches!(clone.counts("lto"), (2.., 0)), "in a clone");
    clone.write("twice.h", format!("// A comment.\n\n{HEADER}"));
    clone.build("main.cpp", &moved(source));
    link(&clone).passes();
    assert!(matches!(clone.counts("lto"), (2.., 0)), "after lines moved");
    clone.build("main.cpp", &moved(source).replace("* 7", "* 9"));
    link(&clone).passes();
    assert_eq!(clone.counts("lto").1, 1, "after an edit");
    assert!(clone.read("app") == clone.cold(link(&clone)), "it differs from a cold link");
    assert_is_stocks(&clone);
}

/// Each configuration tries some of the flags; the long form tries them all.
fn try_flags(config: &str, usual: &[usize]) {
    let is_long = repeats("OFFLINK_TEST_MATRIX", 0) > 0;
    let chosen = (0..FLAGS.len()).filter(|number| is_long || usual.contains(number));
    chosen.for_each(|number| move_and_edit(config, FLAGS[number]));
}

#[test]
fn openmp_on_the_cpu_device() {
    try_flags("cpu22-lto", &[0, 3]);
}

#[test]
fn openmp_on_amd() {
    try_flags("amd22", &[0, 1]);
}

#[test]
fn openmp_on_nvidia() {
    try_flags("nv22-lto", &[0, 2]);
}

#[test]
fn hip() {
    try_flags("hip22", &[2, 3]);
    try_flags("hipld22", &[1]);
    try_flags("hip22-static", &[0]);
}

#[test]
fn cuda() {
    try_flags("cuda22-lto", &[0, 3]);
    try_flags("cuda19-lto", &[1]);
}

#[test]
fn gdb_stops_in_a_kernel_whose_lines_have_moved() {
    let project = checkout("cpu22-lto", "-g", "first", OPENMP);
    link(&project).quietly();
    let source = moved(OPENMP);
    project.build("main.cpp", &source);
    link(&project).quietly();
    assert!(matches!(project.counts("lto"), (2.., 0)));
    let line = 1 + source.lines().position(|line| line.contains("Stop here")).unwrap();
    let mut gdb = project.command("gdb");
    gdb.words("-nx -batch").env("LD_LIBRARY_PATH", &project.config.runtime_dir);
    let breaking = format!("break main.cpp:{line}");
    for command in ["set breakpoint pending on", &breaking, "run", "print y", "info symbol $pc"] {
        gdb.args(["-ex", command]);
    }
    let printed = text(&gdb.arg("app").env("OMP_TARGET_OFFLOAD", "mandatory").passes().stdout);
    assert!(
        printed.contains(&format!("{line}\t    x = y * 7;")) && printed.contains("$1 = 1"),
        "{printed}"
    );
    // The host has a copy of the kernel too.
    let place = printed.lines().last().unwrap();
    assert!(place.contains(" of /") && !place.ends_with("/app"), "{printed}");
}

#[test]
fn dwarf_with_64_bit_offsets_is_split_and_stocks() {
    let project = checkout("hip22", "-g -gdwarf64", "work", HIP_AND_CUDA);
    link(&project).quietly();
    assert_eq!((project.counts("lto").1 > 1, project.bypasses()), (true, vec![]));
    assert_is_stocks(&project);
}

#[test]
fn many_files_share_several_units_of_variables_and_of_source_locations() {
    const FILES: usize = 16;
    // Each file's kernel reads the next file's value, through a pointer.
    let source = |own: usize| {
        let next = (own + 1) % FILES;
        let kernel = PART.replace("part", &format!("part{own}"));
        format!(
            "#pragma omp declare target\nextern int value{next};\nint value{own} = {own};
            int &next{own}() {{ static int *pointer = &value{next}; return *pointer; }}
            #pragma omp end declare target\n{}",
            kernel.replace(
                "\n  x *= 2",
                &format!("\n#pragma omp parallel num_threads(1)\nx += next{own}()")
            )
        )
    };
    let calls = String::from_iter((0..FILES).map(|n| format!("int part{n}(int); x = part{n}(x);")));
    let main =
        format!("#include <stdio.h>\nint main() {{ int x = 0; {calls} printf(\"%d\", x); }}");
    let project = Project::new("cpu22-lto");
    (0..FILES).for_each(|own| project.write(format!("f{own}.cpp"), source(own)));
    project.write("main.cpp", main);
    let sources = String::from_iter((0..FILES).map(|own| format!("f{own}.cpp "))) + "main.cpp";
    project.compile(&format!("-g {sources}"));
    let link = format!("-g {} -o app", sources.replace(".cpp", ".o"));
    project.link(&format!("{link} -Wl,--save-temps")).passes();
    assert_eq!(project.output_of("app"), "120");

    let kept = project.path("app.temps").read_dir().unwrap().map(|file| file.unwrap().path());
    let texts = kept.filter(|file| file.extension().is_some_and(|ending| ending == "ll"));
    let texts = Vec::from_iter(texts.map(|file| text(&std::fs::read(file).unwrap())));
    let variables = |text: &str| {
        (0..FILES).filter(|n| text.contains(&format!(" i32 {n}, align 4, !dbg"))).count()
    };
    let locations =
        |text: &str| (0..FILES).filter(|n| text.contains(&format!(";part{n};"))).count();
    for files_in in [&variables as &dyn Fn(&str) -> usize, &locations] {
        let counts = Vec::from_iter(texts.iter().map(|text| files_in(text)));
        assert!((2..=FILES / 2).contains(counts.iter().max().unwrap()), "{counts:?}");
    }
}
