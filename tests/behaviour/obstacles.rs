//! A row for each reason not to split.

use crate::modules::{flags, kernel, units};
use crate::support::*;
use offlink::obstacle::Obstacle::{self, *};
use offlink::obstacle::Refusal;

#[test]
fn of_the_parser() {
    let reserved = format!("@{}x = global i8 0", offlink::ir::RESERVED_PREFIX);
    for (source, obstacle) in [
        ("something new", UnknownIr),
        ("$c = comdat largest", UnknownIr),
        ("@g = global ptr @missing", UnknownIr),
        ("@g = appending global [0 x i8] undef", UnknownIr),
        ("define void @f() {\n  ret void", UnknownIr),
        ("!1 = !{}", UnknownIr),
        ("%a = type { %a }", UnknownIr),
        (&flags(&[(5, "appended", 1)]), UnknownIr),
        ("module asm \"nop\"", ModuleAssembly),
        ("@\"\\01g\" = global i8 0", ReservedName),
        (&reserved, ReservedName),
        ("@f = ifunc void (), ptr @r\ndeclare ptr @r()", Ifunc),
        ("!novel = !{}", UnknownMetadata("novel".into())),
        ("@g = global i8 0\n!0 = !{ptr @g}", SymbolInMetadata),
        ("!llvm.printf.fmts = !{!0}\n!0 = !{!\"1:1:4:%d\"}", OpenClPrintf),
        (&flags(&[(1, "Code Model", 4)]), CodeModel),
        (&flags(&[(1, "Virtual Function Elim", 1)]), TypeTests),
        (&flags(&[(1, "ProfileSummary", 1)]), Profiling),
    ] {
        assert_eq!(offlink::ir::parse(source.as_bytes()).0.obstacle, Some(obstacle), "{source}");
    }
}

#[test]
fn of_the_planner() {
    let project = Project::new("cpu22");
    let refusal = |sources: &[&str]| units(&project, sources).err();
    let using = |name: &str| kernel(&format!("store ptr @{name}, ptr %0"));
    let calling =
        |name| format!("declare void @{name}()\n") + &kernel(&format!("call void @{name}()"));
    let user = |name: &str, body: &str| kernel(body).replace("@k", name);
    let uses = "store i8 0, ptr addrspace(3) @a\nstore i8 0, ptr addrspace(3) @b";
    let crowded = [
        "@open = external addrspace(3) global [0 x i8]\n".into(),
        "@a = addrspace(3) global i8 undef\n@b = addrspace(3) global i8 undef\n".into(),
        user("@k", &format!("{uses}\nstore i8 0, ptr addrspace(3) @open\ncall void %0()")),
        user("@beside", &format!("{uses}\ncall void %0()")),
        user("@apart", uses),
    ];
    let local = "call ptr @__kmpc_alloc_shared(i64 8)";
    let among_locals = [
        "@open = external addrspace(3) global [0 x i8]\n".into(),
        "declare ptr @__kmpc_alloc_shared(i64)\n".into(),
        user("@k", &format!("store i8 0, ptr addrspace(3) @open\ncall void %0()\n{local}")),
        user("@apart", local),
    ];
    let type_test = kernel("%3 = call i1 @llvm.type.test(ptr %0, metadata !\"t\")");
    for (source, obstacle) in [
        (calling("__asan_report_load4"), Sanitiser),
        (calling("__llvm_profile_instrument_gpu"), Profiling),
        (calling("printf"), OpenClPrintf),
        (type_test, TypeTests),
        (
            kernel("call void asm \"call f\", \"\"()") + "@f = internal global i8 0",
            AssemblyNamesSymbol,
        ),
        (using("g") + "@g = internal global i8 0, section \"own\"", NamedSection),
        (using("a") + "@g = global i8 0\n@a = alias i8, ptr @g", VariableAlias),
        (
            using("p")
                + "@s = internal addrspace(3) global i8 undef\n@p = global ptr addrspace(3) @s",
            PointerToSharedMemory,
        ),
        (crowded.concat(), CrowdedLaunch),
        (kernel("") + "!novel = !{}", UnknownMetadata("novel".into())),
    ] {
        assert_eq!(refusal(&[&source]), Some(obstacle.in_module(0)), "{source}");
    }
    let runtime = "define hidden ptr @__kmpc_alloc_shared(i64 %0) {\n  ret ptr null\n}\n\
                   define hidden void @__kmpc_target_init() {\n  ret void\n}";
    assert_eq!(refusal(&[&among_locals.concat(), runtime]), Some(CrowdedLaunch.in_module(0)));
    let of_all = |obstacle| Some(Refusal::from(obstacle));
    let clashing = [kernel("") + &flags(&[(1, "abi", 1)]), flags(&[(1, "abi", 2)])];
    assert_eq!(refusal(&[&clashing[0], &clashing[1]]), Some(ClashingFlags.in_module(1)));
    let commons = [using("c") + "@c = common global i8 0", "@c = common global i64 0".into()];
    assert_eq!(refusal(&[&commons[0], &commons[1]]), of_all(UnevenCommons));
    assert_eq!(refusal(&["@g = hidden global i8 0"]), of_all(NoKernels));
    let in_dead_code = kernel("") + "@g = hidden global i8 0, section \".own\"";
    assert_eq!(refusal(&[&in_dead_code]), None);
}

#[track_caller]
fn assert_refused(project: &Project, args: &str, obstacle: Obstacle) {
    project.link(&format!("main.o {args} -o app")).passes();
    assert_explained(project, obstacle);
}

#[track_caller]
fn assert_explained(project: &Project, obstacle: Obstacle) {
    let image = &project.json("explain")["images"][0];
    assert_eq!(image["not_split"], obstacle.to_string());
    assert_eq!(image["remedy"], obstacle.remedy());
}

#[test]
fn of_the_route() {
    let with_kernel = |config| {
        let project = Project::new(config);
        let main = "int main(int x, char **) {\n#pragma omp target\n;\n}";
        let is_openmp = project.config.is_openmp();
        project.build(
            "main.cpp",
            if is_openmp { main } else { "__global__ void k() {} int main() {}" },
        );
        project
    };
    let hip = with_kernel("hip22");
    hip.write("d.ld", "magic = 1;");
    for (args, obstacle) in [
        ("-Wl,--embed-bitcode", EmbeddedBitcode),
        ("-Xoffload-linker d.ld", LinkerInput),
        ("-Xoffload-linker --wrap=f", LinkerOption("--wrap".into())),
        ("-Xoffload-linker --fortran-common", LinkerOption("--fortran-common".into())),
        ("-Xoffload-linker --plugin-opt=-pass-remarks=none", LlvmOption("-pass-remarks".into())),
    ] {
        assert_refused(&hip, args, obstacle);
    }
    let letters = "table".repeat(400_000);
    hip.build("table.cpp", &format!("__device__ char table[] = \"{letters}\";"));
    assert_refused(&hip, "table.o", MostlyData);
    let cuda = with_kernel("cuda22-lto");
    cuda.write("native.cpp", "__global__ void other() {}");
    cuda.compile("native.cpp -fno-offload-lto");
    assert_refused(&cuda, "native.o", NativeCode);
    assert_eq!(cuda.json("explain")["images"][0]["file"], "native.o");
    let library = format!("-Xoffload-linker {}/cuda/lib64/libcudadevrt.a", toolchains());
    assert_refused(&cuda, &library, FatLibrary);
    assert_refused(&with_kernel("nv14-lto"), "", Llvm14);

    let mut without_lld = with_kernel("cpu22-lto-static");
    crate::toolchains::copy_static_toolchain(&mut without_lld);
    without_lld.run("rm llvm/bin/lld llvm/bin/ld.lld");
    without_lld.run("ln -s /usr/bin/ld /usr/bin/ld.bfd llvm/bin");
    without_lld
        .link("main.o -fuse-ld=bfd -o app")
        .env("PATH", without_lld.path("llvm/bin"))
        .passes();
    assert_explained(&without_lld, NoLld);
}
