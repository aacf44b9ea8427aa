//! Archives of plain device code, which go straight to the device linker.

use crate::support::*;

const NVIDIA: &str = "--target=nvptx64-nvidia-cuda -march=sm_80";
const CHOSEN: &str = "int value(void) { return 0x12345678; }";
const OTHER: &str = "int value(void) { return 7; }";
const CALLER: &str = "int value(void); int top(void) { return value(); }";

/// A kernel that calls `top`, and `NAME.o` and `libNAME.a` for each source.
fn with_libraries(config: &str, sources: &[(&str, &str)]) -> Project {
    let project = Project::new(config);
    let target = match config.starts_with("hip") {
        true => "--target=amdgcn-amd-amdhsa -mcpu=gfx90a",
        false => NVIDIA,
    };
    for (name, source) in sources {
        project.write(format!("{name}.cpp"), format!("extern \"C\" {{ {source} }}"));
        project
            .run(&format!("{} {target} -nogpulib -flto -O2 -c {name}.cpp", project.config.driver));
        project.run(&format!("llvm-ar-22 rcs lib{name}.a {name}.o"));
    }
    let kernel = r#"extern "C" __device__ int top(); __global__ void k(int *p) { *p = top(); }"#;
    project.build("main.cpp", &format!("{kernel} int main() {{}}"));
    project
}

/// Whether stock's image and offlink's have the chosen value.
fn have_chosen(project: &Project, inputs: &str) -> [bool; 2] {
    let inputs = String::from_iter(inputs.split(' ').map(|it| format!(" -Xoffload-linker {it}")));
    project.stock(&format!("main.o {inputs} -o stock")).passes();
    project.link(&format!("main.o {inputs} -o app")).passes();
    ["stock", "app"].map(|program| {
        let image = &project.images(program)[0].bytes;
        image.windows(4).any(|word| word == 0x12345678_u32.to_le_bytes())
    })
}

#[test]
fn one_that_is_not_used_changes_no_choice_among_the_others() {
    let first = "int other(void) { return 2; } int top(void) { return 0x12345678; }";
    let sources = [
        ("unused", "int other(void) { return 1; }"),
        ("first", first),
        ("second", "int top(void) { return 7; }"),
    ];
    let project = with_libraries("hip22", &sources);
    let inputs = "libunused.a --start-lib first.o --end-lib libsecond.a";
    assert_eq!((have_chosen(&project, inputs), project.bypasses()), ([true; 2], vec![]));
}

#[test]
fn a_member_before_its_caller_is_taken_if_it_is_the_only_choice() {
    for config in ["hip22", "cuda22-lto"] {
        let project = with_libraries(config, &[("chosen", CHOSEN), ("caller", CALLER)]);
        let found = have_chosen(&project, "libchosen.a libcaller.a");
        assert_eq!((found, project.bypasses()), ([true; 2], vec![]));
    }
}

#[test]
fn nvidias_linker_goes_on_before_it_goes_back() {
    for config in ["cuda22", "cuda22-lto"] {
        let sources = [("other", OTHER), ("caller", CALLER), ("chosen", CHOSEN)];
        let project = with_libraries(config, &sources);
        assert_eq!(have_chosen(&project, "libother.a libcaller.a libchosen.a"), [true; 2]);
        let again = "libother.a libcaller.a libother.a libchosen.a";
        assert_eq!(have_chosen(&project, again), [false; 2]);
    }
}

#[test]
fn lld_goes_back_for_one_symbol_at_a_time() {
    let both = format!("int zero(void) {{ return 0; }} {CHOSEN}");
    let caller = "int zero(void), value(void); int top(void) { return zero() + value(); }";
    let project = with_libraries("hip22", &[("other", OTHER), ("both", &both), ("caller", caller)]);
    assert_eq!(have_chosen(&project, "libother.a libboth.a libcaller.a"), [true; 2]);
}

#[test]
fn nvidias_linker_may_go_on_to_an_object() {
    for config in ["cuda22", "cuda22-lto"] {
        let project =
            with_libraries(config, &[("other", OTHER), ("caller", CALLER), ("chosen", CHOSEN)]);
        assert_eq!(have_chosen(&project, "libother.a caller.o chosen.o"), [true; 2]);
        assert_eq!(have_chosen(&project, "libother.a caller.o libother.a chosen.o"), [false; 2]);
        assert_eq!(have_chosen(&project, "absent.o caller.o chosen.o"), [true; 2]);
    }
}

#[test]
fn a_second_mention_is_in_the_key_and_so_is_a_name_that_an_option_goes_by() {
    let project = with_libraries("hip22", &[("caller", CALLER), ("chosen", CHOSEN)]);
    project.run("cp libchosen.a libsame.a");
    for (inputs, is_hit) in [
        ("libcaller.a libchosen.a", false),
        ("libcaller.a libsame.a", true),
        ("libcaller.a libsame.a libcaller.a", false),
        ("--exclude-libs=libsame.a libcaller.a libchosen.a", false),
        ("--exclude-libs=libsame.a libcaller.a libsame.a", false),
    ] {
        assert_eq!(have_chosen(&project, inputs), [true; 2]);
        assert_eq!(project.counts("device_link").0 == 1, is_hit, "{inputs}");
    }
}

#[test]
fn no_member_is_taken_to_replace_a_common_symbol() {
    let top = "__attribute__((common)) int count; int top(void) { return count; }";
    let project = with_libraries("cuda22-lto", &[("count", "int count = 0x12345678;")]);
    project.write("top.c", top);
    project.run(&format!("clang-22 {NVIDIA} -nogpulib -flto -O2 -c top.c"));
    assert_eq!(have_chosen(&project, "top.o libcount.a"), [false; 2]);
}

#[test]
fn objects_after_start_lib_are_lazy_even_where_archives_are_whole() {
    let top = format!("__attribute__((weak)) {CHOSEN} {CALLER}");
    let project = with_libraries("hip22", &[("top", &top), ("other", OTHER)]);
    let among_whole = |inputs| have_chosen(&project, &format!("--whole-archive {inputs}"));
    assert_eq!(among_whole("--start-lib top.o --end-lib other.o"), [false; 2]);
    assert_eq!(among_whole("--start-lib top.o other.o --end-lib"), [true; 2]);
}

#[test]
fn lld_may_be_told_to_go_on_after_a_second_definition() {
    let project =
        with_libraries("hip22", &[("caller", CALLER), ("chosen", CHOSEN), ("other", OTHER)]);
    assert_eq!(have_chosen(&project, "--noinhibit-exec caller.o chosen.o other.o"), [true; 2]);
}

#[test]
fn going_back_for_one_symbol_may_decide_another() {
    let sources = [
        ("back", "int value(void); int back(void) { return value(); }"),
        ("top", "int back(void), zero(void); int top(void) { return back() + zero(); }"),
        ("other", OTHER),
        ("both", &format!("int zero(void) {{ return 0; }} {CHOSEN}")),
    ];
    let project = with_libraries("cuda22", &sources);
    assert_eq!(have_chosen(&project, "libback.a libtop.a libother.a libboth.a"), [true; 2]);
    let project = with_libraries("cuda22-lto", &sources);
    assert_eq!(have_chosen(&project, "libback.a libtop.a libother.a libboth.a"), [true; 2]);
}

#[test]
fn a_template_in_two_members_decides_which_is_taken() {
    let instance =
        r#"extern "C++" { template <class T> T same(T x) { return x; } template int same(int); }"#;
    let top = format!(
        r#"extern "C++" template <class T> T same(T); int zero(); __attribute__((weak)) {CHOSEN}
        int top() {{ int sum = zero(); return sum + same(0) + value(); }}"#
    );
    let (other, zero) =
        (format!("{instance} {OTHER}"), format!("{instance} int zero() {{ return 0; }}"));
    let project = with_libraries("hip22", &[("other", &other), ("zero", &zero), ("top", &top)]);
    assert_eq!(have_chosen(&project, "libother.a libzero.a libtop.a"), [true; 2]);
}

#[test]
fn only_nvidias_linker_takes_a_member_to_replace_a_weak_definition() {
    let top = format!("__attribute__((weak)) {OTHER} {CALLER}");
    for (config, is_taken) in [("hip22", false), ("cuda22", true), ("cuda22-lto", true)] {
        let project = with_libraries(config, &[("top", &top), ("chosen", CHOSEN)]);
        assert_eq!(have_chosen(&project, "libtop.a libchosen.a"), [is_taken; 2], "{config}");
    }
}

#[test]
fn llvm_19_takes_no_member_for_a_call_that_is_optimised_away() {
    let top = "int top(void) { return 0x12345678; }";
    let broken = "int absent(void); int report(void) { return absent(); }";
    let project = with_libraries("hip19", &[("top", top), ("broken", broken)]);
    project.build(
        "unused.cpp",
        r#"extern "C" __device__ int report(); __device__ int unused() { return report(); }"#,
    );
    project.run("ld -r main.o unused.o -o both.o");
    project.run("mv both.o main.o");
    assert_eq!(have_chosen(&project, "libtop.a libbroken.a"), [true; 2]);
}
