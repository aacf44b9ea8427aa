//! Functions that are compiled apart from the kernels that call them.

use crate::support::{Project, Run, toolchains};
use bstr::ByteSlice;
use object::{Object, ObjectSection, ObjectSymbol};
use offlink::device::coverage::{self, Needs};
use offlink::ir::by_name;
use offlink::ir::scaffold::{self, Registers};
use std::process::Command;

const HEADER: &str = "
extern __attribute__((shared)) int small[3], large[100], dynamic[];
__device__ int first(int), second(int);
";

const KERNELS: &str = "
#include \"table.h\"
__attribute__((shared)) int small[3], large[100];
__device__ int (*table[])(int) = {first, second};
__global__ void serve(int *p) { small[p[2]] = large[p[3]]; *p = table[*p](p[1]) + dynamic[1]; }
int main() {}
";

/// `second` keeps this many values in registers.
fn functions(live_values: usize) -> String {
    format!(
        "#include \"table.h\"
        __device__ int first(int x) {{ return small[x]++ + dynamic[x]; }}
        __device__ int second(int x) {{
          volatile int *from = large + x; int values[{live_values}], sum = 0;
          _Pragma(\"unroll\") for (int &value : values) value = *from;
          _Pragma(\"unroll\") for (int i = {live_values}; i--;) sum = sum * *from + values[i];
          return sum;
        }}"
    )
}

fn with_table(config: &str) -> Project {
    let project = Project::new(config);
    project.write("table.h", HEADER);
    project.build("kernels.cpp", KERNELS);
    project.build("functions.cpp", &functions(2));
    project
}

/// Programs this small are not cut by default.
fn finely(project: &Project, args: &str) -> Command {
    let mut link = project.link(args);
    link.env("OFFLINK_SPLIT", "kernel");
    link
}

#[test]
fn an_edit_behind_a_pointer_optimises_one_unit_and_kernels_get_its_registers() {
    for config in ["hip22", "hip22-static", "hipld22", "hipld19", "cuda22-lto", "cuda19-lto"] {
        let (project, args) = (with_table(config), "kernels.o functions.o -o app");
        finely(&project, args).quietly();
        let before = project.resources(&project.images("app")[0]);
        project.build("functions.cpp", &functions(70));
        finely(&project, args).quietly();
        assert_eq!((project.counts("lto").1, project.bypasses()), (1, vec![]), "{config}");
        assert!(project.resources(&project.images("app")[0]) != before, "{config}");
        assert!(project.read("app") == project.cold(finely(&project, args)), "{config}");
        if config.contains("22") {
            project.stock("kernels.o functions.o -o stock").passes();
            for (one, other) in [("app", "stock"), ("stock", "app")] {
                assert_eq!(project.kernels_that_need_more(one, other), [""; 0], "{config}: {one}");
            }
        }
    }
}

#[test]
fn code_is_not_generated_again_from_the_same_optimised_text() {
    let (project, args) = (with_table("hip22-static"), "kernels.o functions.o -o app");
    let with_factor = |factor: &str| {
        project.build("other.cpp", &format!("__device__ int factor(int x) {{ return {factor}; }}"));
        let first = "__device__ int factor(int); __device__ int first(int x) { return factor(7); }";
        project
            .build("functions.cpp", &format!("{first} __device__ int second(int) {{ return 1; }}"));
        let printed = finely(&project, &format!("other.o {args} -Wl,--wrapper-verbose")).passes();
        let generated = printed.stderr.find_iter("--lto-newpm-passes=verify").count();
        (project.counts("lto").1, generated)
    };
    assert!(with_factor("x * 3").1 > 0);
    assert_eq!(with_factor("x + 14"), (1, 0));
    assert_eq!(with_factor("x + 15"), (1, 1));
}

#[test]
fn a_function_that_the_optimiser_finds_behind_a_pointer_stays_with_its_caller() {
    let project = Project::new("hip22");
    project
        .build("choose.cpp", "__device__ int deep(int); __device__ auto choose() { return deep; }");
    project.build(
        "deep.cpp",
        "__device__ __attribute__((noinline)) int deep(int x) { volatile int a[50]; a[x] = 1; return a[1]; }",
    );
    project.build(
        "main.cpp",
        "__device__ int (*choose())(int); __global__ void k(int *p) { *p = choose()(*p); } int main() {}",
    );
    finely(&project, "main.o choose.o deep.o -o app").quietly();
    project.stock("main.o choose.o deep.o -o stock").passes();
    assert_eq!(project.bypasses(), [""; 0]);
    assert_eq!(
        project.resources(&project.images("app")[0]),
        project.resources(&project.images("stock")[0])
    );
}

#[test]
fn a_callee_that_needs_an_argument_its_kernel_lacks_stays_with_it() {
    let mut project = with_table("hip22");
    let libraries = format!("--rocm-device-lib-path={}/conda/lib/amdgcn/bitcode", toolchains());
    project.config.flags =
        project.config.flags.replace("-nogpulib", &libraries) + " -mprintf-kind=buffered";
    project.compile("kernels.cpp");
    let printing = "extern \"C\" __device__ int printf(const char *, ...);
        __device__ int first(int x) { return printf(\"%d\", x); } __device__ int second(int x) { return x; }";
    project.build("functions.cpp", printing);
    finely(&project, "kernels.o functions.o -o app").passes();
    assert_eq!(project.bypasses(), ["functions not split from their callers"]);
    assert!(project.images("app")[0].bytes.contains_str("hidden_printf_buffer"));
}

/// Kernels that call `named0` and `named1`, which keeps this many values in registers.
fn with_names(config: &str, kernels: &str, live_values: usize) -> Project {
    let project = Project::new(config);
    let declarations =
        "__device__ void named0(), named1(); __attribute__((shared)) int small[3], large[100];";
    project.write("table.h", HEADER);
    project.build("kernels.cpp", &format!("{declarations} {kernels} int main() {{}}"));
    project.build("functions.cpp", &named_functions(live_values));
    project
}

fn named_functions(live_values: usize) -> String {
    functions(live_values)
        + "__device__ __attribute__((noinline)) void named0() {
             volatile int a[50]; a[small[0]] = __builtin_amdgcn_workitem_id_y(); small[1] = first(a[1]);
           }
           __device__ __attribute__((noinline)) void named1() { small[2] = second(__builtin_amdgcn_workgroup_id_z()); }"
}

const SWITCH: &str =
    "__global__ void serve(int *p) { while (*p) { if (p[1]) named0(); else named1(); } }";

#[test]
fn an_edit_to_a_function_that_amd_kernels_call_by_name_optimises_one_unit() {
    for config in ["hip22", "hip22-static", "hipld22", "hip19", "hipld19"] {
        let (project, args) = (with_names(config, SWITCH, 50), "kernels.o functions.o -o app");
        finely(&project, args).quietly();
        let before = project.resources(&project.images("app")[0]);
        project.build("functions.cpp", &named_functions(70));
        finely(&project, args).quietly();
        assert_eq!((project.counts("lto").1, project.bypasses()), (1, vec![]), "{config}");
        assert!(project.read("app").contains_str(by_name::probe_name(0)), "{config}");
        assert!(project.resources(&project.images("app")[0]) != before, "{config}");
        assert!(project.read("app") == project.cold(finely(&project, args)), "{config}");
        project.stock("kernels.o functions.o -o stock").passes();
        for (one, other) in [("app", "stock"), ("stock", "app")] {
            assert_eq!(project.kernels_that_need_more(one, other), [""; 0], "{config}: {one}");
        }
    }
}

#[test]
fn functions_stay_with_amd_kernels_that_a_cut_would_cost_something() {
    let with_a_value = "__global__ void serve(int *p) { int *q = p + __builtin_amdgcn_workitem_id_x(); named0(); named1(); *q = 1; }";
    let with_less_memory = format!("{SWITCH} __global__ void lean() {{ named0(); }}");
    let with_a_lent_array = "__global__ void serve(int **p) { int a[9]; *(int *volatile *)p = a; named0(); named1(); **p = a[3]; }";
    let flattened = format!(
        "{SWITCH} __global__ __attribute__((flatten)) void flat() {{ named0(); named1(); }}"
    );
    for (kernels, live_values, is_counted) in [
        (&*flattened, 70, false),
        (with_a_value, 2, true),
        (&with_less_memory, 70, false),
        (with_a_lent_array, 70, false),
    ] {
        let project = with_names("hip22", kernels, live_values);
        finely(&project, "kernels.o functions.o -o app").quietly();
        assert_eq!(project.bypasses().len(), usize::from(is_counted), "{kernels}");
        assert!(!project.read("app").contains_str(scaffold::PROBE), "{kernels}");
        project.stock("kernels.o functions.o -o stock").passes();
        assert_eq!(project.kernels_that_need_more("app", "stock"), [""; 0], "{kernels}");
    }
}

#[test]
fn the_check_of_a_kernel_that_calls_by_name_catches_damage() {
    let project = with_names("hip22", SWITCH, 70);
    finely(&project, "kernels.o functions.o -o app").quietly();
    project.stock("kernels.o functions.o -o stock").passes();
    let image = |program| project.images(program).remove(0).bytes;
    let kernel = |image: &[u8]| coverage::allowances(image).unwrap().pop_first().unwrap();
    // What the callees need is just what stock gives their kernel.
    let (ours, (name, needs)) = (image("app"), kernel(&image("stock")));
    let complaint = |image: &[u8]| {
        kernel(image).1.cover_by_name(&name, &needs).map_err(|e| e.to_string()).err()
    };
    assert_eq!(complaint(&ours), None);
    for (offset, change, expected) in [
        (4, -4, "fixed stack"),
        (48, -1, "block of vector registers"),
        (53, -2, "a value that a callee reads"),
        (53, -8, "work-item number"),
    ] {
        let complaint = complaint(&damaged(&ours, ".kd", offset, change)).unwrap_or_default();
        assert!(complaint.contains(expected), "{expected} is not in {complaint:?}");
    }
}

/// Adds `change` to the byte at `offset` in a symbol.
fn damaged(object: &[u8], symbol: &str, offset: u64, change: i8) -> Vec<u8> {
    let file = object::File::parse(object).unwrap();
    let symbol = file.symbols().find(|found| found.name().unwrap().ends_with(symbol)).unwrap();
    let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
    let within = symbol.address() - section.address();
    let at = (section.file_range().unwrap().0 + within + offset) as usize;
    let mut bytes = object.to_vec();
    bytes[at] = bytes[at].wrapping_add_signed(change);
    bytes
}

#[test]
fn the_check_of_finished_objects_catches_damage() {
    let project = with_table("hip22");
    project.build("functions.cpp", &functions(70));
    finely(&project, "kernels.o functions.o -Wl,--save-temps -o app").passes();
    let files =
        std::fs::read_dir(project.path("app.temps")).unwrap().map(|entry| entry.unwrap().path());
    let units: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|end| end == "ll")).collect();
    let optimised = |function: &str| {
        let defines = |line: &[u8]| line.starts_with(b"define") && line.contains_str(function);
        let unit = units.iter().find(|path| project.read(path).lines().any(defines)).unwrap();
        project.run(&format!("opt-22 -S -mcpu=gfx90a -passes=lto<O2> {}", unit.display()))
    };
    let generate = |text: &[u8]| {
        project.write("text.ir", text);
        project.run("llc-22 -mcpu=gfx90a -filetype=obj text.ir -o text.o");
        project.read("text.o")
    };
    let needs =
        [Needs::of(&generate(&scaffold::finish_callees(optimised("second").as_bytes(), &[])), 0)
            .unwrap()];
    let callers = |registers| {
        generate(&scaffold::finish_callers(optimised("serve").as_bytes(), registers, &[]).0)
    };
    let complaint =
        |object: &[u8]| coverage::check(object, |_| true, &needs).map_err(|e| e.to_string()).err();

    let sound = callers(coverage::most_registers(&needs));
    assert_eq!(complaint(&sound), None);
    for (object, expected) in [
        (callers(Registers::default()), "count of vector registers"),
        (damaged(&sound, ".kd", 48, -1), "block of vector registers"),
        (damaged(&sound, ".kd", 44, -1), "offset of accumulators"),
        (damaged(&sound, ".kd", 57, -8), "dynamic stack"),
        (damaged(&sound, ".kd", 1, -1), "too little shared memory"),
        (damaged(&sound, scaffold::LAYOUT, 4, 4), "an offset in shared memory"),
    ] {
        let complaint = complaint(&object).unwrap_or_default();
        assert!(complaint.contains(expected), "{expected} is not in {complaint:?}");
    }
}

#[test]
fn kernels_do_not_pay_for_what_the_optimiser_removes() {
    let project = Project::new("hip22");
    let tile = "static __attribute__((shared)) int tile[9000]; tile[x] = x; x = tile[x ^ 1];";
    project.write("table.h", HEADER);
    project.build("crowded.cpp", &functions(70));
    project.build("tracing.cpp", "__device__ bool is_tracing() { return false; }");
    project.build(
        "main.cpp",
        &format!(
            "#include \"table.h\"
            __attribute__((shared)) int small[3], large[100];
            __device__ bool is_tracing();
            __device__ int traced(int x) {{ if (is_tracing()) {{ {tile} }} return small[x]; }}
            __device__ int (*table[])(int) = {{first, traced}};
            __global__ void k(int *p) {{ if (is_tracing()) table[0] = second; small[*p] = 1; *p = table[*p](1); }}
            int main() {{}}"
        ),
    );
    finely(&project, "main.o crowded.o tracing.o -o app").quietly();
    assert_eq!(project.bypasses(), [""; 0]);
    assert!(project.read("app").contains_str(scaffold::PROBE));
    project.stock("main.o crowded.o tracing.o -o stock").passes();
    assert_eq!(project.kernels_that_need_more("app", "stock"), [""; 0]);
}

#[test]
fn shared_memory_that_is_looked_up_for_each_kernel_stays_with_the_kernels() {
    let project = with_table("hip22");
    let option = "-Xoffload-linker -mllvm=-amdgpu-lower-module-lds-strategy=table";
    finely(&project, &format!("kernels.o functions.o {option} -o app")).quietly();
    assert_eq!(project.bypasses(), ["functions not split from their callers"]);
}

#[test]
fn a_virtual_function_that_the_optimiser_finds_stays_with_its_caller() {
    let project = Project::new("hip22");
    let base =
        "struct Base { __device__ virtual int get(int) = 0; }; __device__ Base *make(void *);";
    let derived = "__device__ void *operator new(unsigned long, void *place) { return place; }
        struct Deep : Base { __device__ int get(int x) override { volatile int a[600]; a[x] = 1; return a[1]; } };
        __device__ Base *make(void *place) { return new (place) Deep; }";
    project.build("deep.cpp", &format!("{base} {derived}"));
    project.build(
        "main.cpp",
        &format!(
            "{base} __global__ void k(int *p) {{ *p = make(p + 2)->get(p[1]); }} int main() {{}}"
        ),
    );
    finely(&project, "main.o deep.o -o app").quietly();
    project.stock("main.o deep.o -o stock").passes();
    let figures = project.resources(&project.images("app")[0]).remove(0).figures.unwrap();
    assert!(figures.stack_bytes >= 2400 && !figures.has_dynamic_stack, "{figures:?}");
    assert_eq!(project.kernels_that_need_more("app", "stock"), [""; 0]);
}

#[test]
fn a_callee_over_its_cuda_kernels_launch_bounds_stays_with_it() {
    let project = Project::new("cuda22-lto");
    let bounded =
        "static __device__ __attribute__((noinline)) void named() { small[2] = second(small[0]); }
        __global__ __attribute__((launch_bounds(1024, 2))) void serve() { named(); }
        __attribute__((shared)) int small[3], large[100];
        int main() {}";
    project.write("table.h", HEADER);
    project
        .build("main.cpp", &(functions(70) + bounded).replace("int second", "inline int second"));
    let args = "main.o -o";
    project.stock(&format!("{args} stock")).passes();
    finely(&project, &format!("{args} app")).passes();
    assert_eq!(project.bypasses(), ["functions not split from their callers"]);
    assert_eq!(project.kernels_that_need_more("app", "stock"), [""; 0]);
    finely(&project, &format!("{args} app")).passes();
    assert!(project.was_hit());
}

#[test]
fn a_kernel_that_calls_through_no_pointer_gets_none_of_the_callees_memory() {
    let source = "
        #define WITH(size) static __attribute__((shared)) volatile int array[size]
        __device__ __attribute__((noinline)) int small(int x) { WITH(64); return array[x] = x; }
        __device__ int tiled(int x) { WITH(8000); return array[x] = small(x); }
        __device__ int plain(int x) { return x + 1; }
        __device__ int (*chosen)(int);
        __global__ void apply(int *p) { *p = chosen(*p); }
        __global__ void choose(int *p) { chosen = small(*p) ? tiled : plain; }
        int main() {}";
    for config in ["hip19", "hip22"] {
        let project = Project::new(config);
        project.build("main.cpp", source);
        finely(&project, "main.o -o app").quietly();
        project.stock("main.o -o stock").passes();
        assert_eq!(project.kernels_that_need_more("app", "stock"), [""; 0], "{config}");
    }
}

#[test]
fn amd_kernels_get_no_shared_memory_that_only_the_whole_program_shows_to_be_needless() {
    let calling = "
        #define SHARED __attribute__((shared))
        __device__ int plain(int x) { return x + 1; }
        __device__ int (*chosen)(int);
        __global__ void use(int *p) { *p = chosen(*p); }
        #define CHOOSE(callee) __global__ void choose(int n) { chosen = n ? callee : plain; } int main() {}";
    let behind_a_flag = "__device__ inline int &flag() { static int value; return value; }
        __device__ int logs(int x) { static SHARED volatile int log[8000]; return flag() ? log[x] : x; }
        __global__ void reset() { flag() = 0; }
        CHOOSE(logs)";
    let in_part = "__device__ inline int counts(int x) { static SHARED struct { int count, tile[8000]; } s; return s.count += x; }
        CHOOSE(counts)";
    let outvoted = "#define WITH(name, size) __device__ __attribute__((noinline)) int name(int x) { static SHARED volatile int a[size]; return a[x] = x; }
        WITH(own, 4000) WITH(large, 3900) WITH(common, 64)
        __device__ int callee(int x) { return own(x) + 1; }
        #define KERNEL(name, sum) __global__ void name(int *p) { *p = sum; chosen = plain; }
        KERNEL(a, own(*p) + large(*p)) KERNEL(b, own(*p) * large(*p))
        KERNEL(c, common(1)) KERNEL(d, common(2)) KERNEL(e, common(3)) KERNEL(f, common(4))
        CHOOSE(callee)";
    let with = |body| {
        format!(
            "struct Row {{ int at[10]; }}; __device__ Row *rows; __device__ inline int f(int x) {{ {body} }} CHOOSE(f)"
        )
    };
    let others = [
        "static SHARED struct { Row *row; int tile[8000]; } s; if (x) s.row = rows; return s.row->at[0];",
        "static SHARED struct { int n, tile[8000]; } s; if (x) __atomic_store_n(&s.n, x, 0); return s.n;",
        "static SHARED Row copies[800]; copies[x] = rows[x]; return x;",
        "static SHARED int unset[8000]; return x > 99 ? unset[x] : x;",
    ].map(with);
    let named = [("hip22", behind_a_flag), ("hip22", in_part), ("hip19", outvoted)];
    for (config, source) in named.into_iter().chain(others.iter().map(|text| ("hip22", &**text))) {
        let project = Project::new(config);
        project.build("main.cpp", &format!("{calling}\n{source}"));
        finely(&project, "main.o -o app").quietly();
        project.stock("main.o -o stock").passes();
        assert_eq!(project.kernels_that_need_more("app", "stock"), [""; 0], "{source}");
    }
}
