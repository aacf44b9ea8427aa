//! Seeded random programs and edits. Split, they must behave as stock's and equal a cold link.

use crate::support::*;
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::BTreeSet;

const FILES: usize = 3;
const KERNELS: usize = 3;

const HEADER: &str = "#include <new>
#pragma omp begin declare target
extern unsigned shared;
extern unsigned (*pointer)(unsigned);
unsigned twist0(unsigned), twist1(unsigned), twist2(unsigned), chosen(unsigned);
template <int N> unsigned counted(unsigned x) { static unsigned calls; return x + N * ++calls; }
inline const unsigned *table() { static const unsigned values[4] = {2, 3, 5, 7}; return values; }
struct Base { virtual unsigned get(unsigned) const = 0; };
template <int N> struct Derived : Base { unsigned get(unsigned x) const override { return x * N + shared; } };
extern unsigned long room[2], seen_address;
extern bool is_built;
extern const char *cursor;
const char *text();
struct Started { unsigned value; Started(unsigned seed) : value(seed + ++shared) {} };
#pragma omp end declare target
";

const MAIN_FILE: &str = "#include \"all.h\"
#include <stdio.h>
#pragma omp begin declare target
unsigned shared = 1;
unsigned (*pointer)(unsigned) = twist0;
unsigned long room[2], seen_address;
bool is_built;
static const char *const letters = \"a\\0b\";
const char *cursor = letters;
const char *text() { return letters; }
__attribute__((weak)) unsigned chosen(unsigned x) { return x + 1; }
#pragma omp end declare target
unsigned run0(unsigned), run1(unsigned), run2(unsigned);
int main() {
  unsigned x = 1;
  for (int round = 0; round < 2; round++) printf(\"%u \", x = run2(run1(run0(x))));
}
";

fn kernel(random: &mut fastrand::Rng) -> String {
    let (n, file) = (random.u32(2..6), random.usize(..FILES));
    let plain = |body: String| format!("#pragma omp target map(tofrom : x)\n  {{ {body} }}\n");
    match random.u8(..13) {
        0 => plain(format!("x += shared; shared = x % 97 + {n};")),
        1 => plain(format!("x ^= own += {n};")),
        2 => plain(format!("x = twist{file}(x);")),
        3 => plain(format!("pointer = twist{file};")),
        4 => plain(format!("x = pointer(x) + (pointer == twist{file});")),
        5 => plain(format!("new (room) Derived<{n}>; is_built = true;")),
        6 => plain("if (is_built) x = reinterpret_cast<Base *>(room)->get(x);".into()),
        7 => plain(format!("x = counted<{n}>(chosen(x)) + started.value;")),
        8 => plain("x += table()[x % 4] + (seen_address == (unsigned long)table()); seen_address = (unsigned long)table();".into()),
        12 => plain("x += cursor - text(); cursor = text() + x % 3;".into()),
        9 => format!("#pragma omp target teams distribute parallel for reduction(+ : x)\n  for (unsigned i = 0; i < 50; i++) x += i * {n} + shared;\n"),
        _ => format!(
            "#pragma omp target teams num_teams(1) map(tofrom : x)\n  {{ unsigned a[8], seed = twist{file}(x);\n\
             #pragma omp parallel for\n  for (int i = 0; i < 8; i++) a[i] = seed + i * {n};\n  x = a[seed % 8]; }}\n"
        ),
    }
}

fn file(number: usize, kernels: &[String], blank_lines: usize) -> String {
    let strong = if number == 1 { "unsigned chosen(unsigned x) { return x + 1000; }" } else { "" };
    format!(
        "{}#include \"all.h\"\n#pragma omp begin declare target\nstatic unsigned own;\nstatic Started started({number});\n{strong}\n\
         __attribute__((noinline)) unsigned twist{number}(unsigned x) {{ return x * 31 + own++; }}\n#pragma omp end declare target\n\
         unsigned run{number}(unsigned x) {{\n{}  return x;\n}}\n",
        "\n".repeat(blank_lines),
        kernels.concat()
    )
}

fn try_programs(config: &str, seeds: std::ops::Range<usize>, edits: usize) {
    for seed in seeds {
        let (project, mut random) = (Project::new(config), fastrand::Rng::with_seed(seed as u64));
        let mut files: Vec<Vec<_>> =
            (0..FILES).map(|_| (0..KERNELS).map(|_| kernel(&mut random)).collect()).collect();
        project.write("all.h", HEADER);
        project.build("main.cpp", MAIN_FILE);
        (0..FILES).for_each(|n| project.build(&format!("f{n}.cpp"), &file(n, &files[n], 0)));
        let is_finest = seed % 2 == 0;
        let link = |output: &str| {
            let mut link = project.link(&format!("main.o f0.o f1.o f2.o -o {output}"));
            link.env("OFFLINK_SPLIT", if is_finest { "kernel" } else { "on" });
            link
        };
        for _ in 0..=edits {
            println!("{config}, seed {seed}");
            link("app").passes();
            assert_eq!(project.bypasses(), [""; 0]);
            project.stock("main.o f0.o f1.o f2.o -o stock").passes();
            if project.config.is_cpu() {
                assert_eq!(project.output_of("app"), project.output_of("stock"));
            } else {
                project.assert_kernels_match("app", "stock");
                if !is_finest {
                    assert_eq!(project.kernels_that_need_more("app", "stock"), [""; 0]);
                }
            }
            assert!(project.read("app") == project.cold(link("app")));

            let (n, place) = (random.usize(..FILES), random.usize(..KERNELS));
            match random.u8(..3) {
                0 => files[n].insert(place, kernel(&mut random)),
                1 => files[n][place] = kernel(&mut random),
                _ => files[n].swap(0, place),
            }
            project.build(&format!("f{n}.cpp"), &file(n, &files[n], random.usize(..120)));
        }
    }
}

#[test]
fn on_the_cpu_device() {
    let count = repeats("OFFLINK_TEST_PROGRAMS", 2);
    try_programs("cpu19-lto", 0..count, 2);
    try_programs("cpu22-lto", count..2 * count, 2);
}

#[test]
fn on_gpus() {
    let count = repeats("OFFLINK_TEST_PROGRAMS", 2);
    try_programs("amd19", 0..count, 0);
    try_programs("nv19-lto", count..2 * count, 0);
}

#[test]
fn a_fresh_checkout_elsewhere_optimises_nothing() {
    let static_kernel = "static __global__ void k(int *p) { ++*p; } int main() { k<<<1, 1>>>(0); }";
    for config in ["amd19", "nv19-lto", "cpu22-lto", "cuda22-lto", "hip22"] {
        let (first, second) = (Project::new(config), Project::new(config));
        for (project, dir) in [(&first, "."), (&second, "a/longer/path")] {
            let source = if project.config.is_openmp() {
                format!("{MAIN}{PART}")
            } else {
                static_kernel.into()
            };
            project.build(&format!("{dir}/main.cpp"), &source);
            project.link("main.o -o app").env("OFFLINK_DIR", first.cache()).quietly();
        }
        assert!(first.counts("lto").0 > 0 && first.counts("lto").1 == 0, "{config}");
        assert_eq!(first.counts("assemble").1, 0);
        assert_ne!(
            first.json("inspect app")[0]["kernels"],
            second.json("inspect app")[0]["kernels"]
        );
        assert!(second.read("app") == second.cold(second.link("main.o -o app")));
    }
}

/// A ptxas option makes offlink put the real names into the PTX, rather than into the cubin.
#[test]
fn renaming_a_cubin_gives_the_image_that_assembling_the_real_names_gives() {
    let (project, mut random) = (Project::new("nv19-lto"), fastrand::Rng::with_seed(9));
    project.write("all.h", HEADER);
    project.build("main.cpp", MAIN_FILE);
    for n in 0..FILES {
        let kernels: Vec<_> = (0..6).map(|_| kernel(&mut random)).collect();
        project.build(&format!("f{n}.cpp"), &file(n, &kernels, 0));
    }
    let image = |options: &str| {
        project.link(&format!("main.o f0.o f1.o f2.o {options} -o app")).passes();
        assert_eq!(project.counts("assemble").0, 0);
        project.images("app").remove(0).bytes
    };
    assert!(image("") == image("-Xcuda-ptxas --fmad=true"));
}

#[test]
fn a_unit_keeps_only_the_runtime_dispatch_that_it_uses_and_gets_stocks_code() {
    let project = Project::new("amd19");
    let region = |body| {
        format!(
            "#pragma omp target teams distribute parallel for\nfor (int i = 0; i < 9; i++) {body};\n"
        )
    };
    let regions = ["a[i] = 1", "a[i] = b[i] * c[i]"].map(region).concat();
    project.build(
        "main.cpp",
        &format!("int main(int, char **v) {{ char *a = v[0], *b = v[1], *c = v[2];\n{regions}}}"),
    );
    project.link("main.o -Wl,--save-temps -o app").quietly();
    project.stock("main.o -o stock").passes();
    let cases = project.run("grep -rhE ^....i64.[0-9]+,.label app.temps --include=*.ll");
    assert!(cases.contains("i64 5,") && !cases.contains("i64 40,"), "{cases}");
    let code = |program| {
        let image = project.images(program).remove(0).bytes;
        let file = object::File::parse(&*image).unwrap();
        let text = file.section_by_name(".text").unwrap();
        let kernels =
            file.dynamic_symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Text);
        let bytes = |symbol: object::Symbol| {
            text.data_range(symbol.address(), symbol.size()).unwrap().unwrap().to_vec()
        };
        BTreeSet::from_iter(kernels.map(bytes))
    };
    assert!(code("app").len() == 2 && code("app") == code("stock"));
}

#[test]
fn programs_that_share_a_library_compile_its_kernels_once() {
    let project = Project::new("amd19");
    for n in 0..3 {
        let helper = format!(
            "#pragma omp begin declare target\nint helper{n}(int x) {{ return x + {n}; }}\n#pragma omp end declare target\n"
        );
        project.build(
            &format!("lib{n}.cpp"),
            &(helper
                + &PART.replace("part", &format!("part{n}")).replace("*= 2", &format!("*= 3{n}"))),
        );
    }
    project.run("ar rcs libparts.a lib0.o lib1.o lib2.o");
    for n in 0..repeats("OFFLINK_TEST_PROGRAMS", 3) {
        let own = PART
            .replace("part(int x)", "main(int x, char **)")
            .replace("x *= 2", &format!("x = helper1(x) * {n}"));
        project.build(
            &format!("test{n}.cpp"),
            &format!("int helper1(int);\n#pragma omp declare target(helper1)\n{own}"),
        );
        project.link(&format!("test{n}.o libparts.a -o app")).quietly();
        assert_eq!(project.counts("lto"), if n == 0 { (0, 5) } else { (4, 1) });
    }
}
