//! Mutation fuzzing of the parsers that offlink has of its own, from real files.

use crate::support::*;
use offlink::args::linker::LinkerLine;
use offlink::format::*;

/// Changes a few places, to the values that most often break arithmetic.
fn mutate(seed: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..random.usize(1..5) {
        let length = bytes.len();
        if length == 0 {
            break;
        }
        // Headers and tables sit at the ends.
        let near = random.usize(..length.min(400));
        let at = [near, length - 1 - near, random.usize(..length)][random.usize(..3)];
        let end = (at + [1, 2, 4, 8][random.usize(..4)]).min(length);
        match random.u8(..7) {
            0 => bytes.truncate(at),
            1 => bytes[at..end].fill(0xff),
            2 => bytes[at..end].fill(0),
            3 => drop(bytes.drain(at..end)),
            4 => bytes.insert(at, random.choice(*b"\"\\@%!#(){}\n ,=1").unwrap()),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

/// `parse` returns whether it accepted its input, and must never panic.
fn fuzz(name: &str, seed: &[u8], parse: impl Fn(&[u8]) -> bool + std::panic::RefUnwindSafe) {
    assert!(parse(seed), "{name} refuses its sound seed");
    let rounds = repeats("OFFLINK_TEST_MUTATIONS", 3000).min(3_000_000_000 / seed.len().max(1));
    for round in 0..rounds as u64 {
        let input = mutate(seed, &mut fastrand::Rng::with_seed(round));
        assert!(
            std::panic::catch_unwind(|| parse(&input)).is_ok(),
            "{name} panicked in round {round}"
        );
    }
}

#[test]
fn mutated_binary_files_never_panic() {
    let (hip, cuda) = (Project::new("hip22"), Project::new("cuda22"));
    let section = |project: &Project, file: &str, name: &str| {
        project.run(&format!("llvm-objcopy-22 --dump-section {name}=section {file} /dev/null"));
        project.read("section")
    };
    for project in [&hip, &cuda] {
        project.build("a.cu", "__device__ int v; __global__ void k() { v++; } int main() {}");
        project.link("a.o -o app").quietly();
    }
    hip.link("a.o --offload-compress -Wl,--save-temps -o compressed").quietly();
    let (object, packed) = (hip.read("a.o"), section(&hip, "a.o", container::SECTION));
    let module = packed[container::parse(&packed).unwrap()[0].range.clone()].to_vec();
    let unit = hip.read("compressed.temps/amdgcn-amd-amdhsa-gfx90a.unit-0.o");

    fuzz("host object", &object, |bytes| host_object::parse(bytes, false).is_ok());
    fuzz("container", &packed, |bytes| container::parse(bytes).is_ok());
    fuzz("bitcode", &module, |bytes| {
        bitcode::symbols(bytes).is_ok() & bitcode::has_summary(bytes).is_ok()
    });
    fuzz("bundle", &section(&hip, "app", ".hip_fatbin"), |bytes| bundle::parse(bytes).is_ok());
    fuzz("compressed bundle", &section(&hip, "compressed", ".hip_fatbin"), |bytes| {
        bundle::parse(bytes).is_ok()
    });
    fuzz("fat binary", &section(&cuda, "app", ".nv_fatbin"), |bytes| fatbin::parse(bytes).is_ok());
    let cubin = cuda.images("app").remove(0);
    for mode in ["speed", "size"] {
        cuda.run(&format!("fatbinary -64 --create packed --compress-all --compress-mode={mode} --image3=kind=elf,sm=80,file={}", cubin.path));
        assert!(cuda.read("packed").len() < cubin.bytes.len());
        fuzz("compressed fat binary", &cuda.read("packed"), |bytes| {
            fatbin::parse(bytes)
                .is_ok_and(|images| images.first().is_some_and(|image| image.1 == cubin.bytes))
        });
    }
    fuzz("device object", &unit, |bytes| {
        let renamed = elf_edit::rename(&mut bytes.to_vec(), |name| Some([name, b"x"].concat()));
        let merged = amdgpu_note::merge(&mut [bytes.to_vec()], "", |_, _| None);
        renamed.is_ok()
            & merged.is_ok()
            & symbols::elf_kernels(bytes).is_ok()
            & target::Target::of_elf(bytes).is_ok()
    });
    let (blob, path) = (hip.read(&hip.blobs()[0]), &hip.blobs()[0]);
    let key = offlink::cache::store::key_of(path).unwrap();
    fuzz("blob", &blob, |bytes| offlink::cache::blob::decode(bytes, &key, 1 << 20).is_ok());
}

#[test]
fn mutated_text_never_panics() {
    let project = Project::sample("amd19");
    let module = project.images("main.o").remove(0).path;
    fuzz("IR", project.run(&format!("llvm-dis-19 {module} -o -")).as_bytes(), |text| {
        !offlink::ir::kernels(text).is_empty() & offlink::ir::parse(text).0.obstacle.is_none()
    });
    let script = b"/* c */ SEARCH_DIR(\"=/x\"); GROUP ( a.so AS_NEEDED ( -lb ) ) INCLUDE c # d\n";
    fuzz("script", script, |text| script::parse(text).len() == 4);
    fuzz("dependency file", b"a: \\\n b\\ c\n\nb\\ c:\n", |text| {
        depfile::parse(text, true).is_ok()
    });
    let line = offlink::args::response::join(
        &project.wrapper_args("main.o -Xoffload-linker -lm -mllvm -x -o app"),
    );
    fuzz("command line", &line, |text| {
        let words = offlink::args::response::split(text);
        !LinkerLine::parse(words.clone()).args.is_empty()
            & offlink::args::Request::parse(words).is_ok()
    });
    fuzz("name", b"__omp_offloading_fe00_98e6__Z4partIiEvT__l12_1", |name| {
        names::for_people(name).contains("part<int>")
    });
}

#[test]
fn an_unclosed_address_space_does_not_panic() {
    let (summary, _) = offlink::ir::parse(b"@v = addrspace( global i32 0\n");
    assert_eq!(summary.obstacle, Some(offlink::obstacle::Obstacle::UnknownIr));
}
