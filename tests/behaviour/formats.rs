//! Formats that no installed tool writes, and details that a whole link would not show.

use offlink::format::target::{OffloadKind, Target};
use offlink::format::{amdgpu_note, container, ptx};

use crate::support::*;

#[test]
fn a_version_2_container_holds_several_images_and_skips_entries_without_one() {
    let words =
        |values: &[u64]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>();
    // A header, three entries, two string items, the strings at 200, and the images at 240.
    let entry =
        |flags: u64, offset, size| words(&[2 | 4 << 16 | flags << 32, 152, 2, offset, size]);
    let mut bytes = [&container::MAGIC[..], &2u32.to_le_bytes(), &words(&[248, 32, 3])].concat();
    bytes.extend(
        [entry(0, 240, 3), entry(1, 0, 0), entry(0, 243, 5), words(&[200, 207, 17, 225, 230, 6])]
            .concat(),
    );
    bytes.extend(b"triple\0amdgcn-amd-amdhsa\0arch\0gfx942\0\0\0\0onethree");
    let found = container::parse(&bytes).unwrap();
    assert_eq!(
        Vec::from_iter(found.iter().map(|image| &bytes[image.range.clone()])),
        [&b"one"[..], b"three"]
    );
    assert_eq!(
        (found[1].label.kind, &found[1].label.target),
        (OffloadKind::Hip, &Target::new("amdgcn-amd-amdhsa", "gfx942"))
    );
}

#[test]
fn ptx_variables_get_one_order_with_users_after_what_they_use() {
    let [a, b] =
        [".weak .global .align 8 .b8 z_env[2];", ".global .align 1 .b8 y_text[2] = {59, 0};"];
    let user = ".visible .global .align 8 .u64 a_user[2] = {generic(z_env), generic(y_text)};";
    let sorted = |first, second| {
        ptx::sort_variables(format!(".version 8\n{first}\n{second}\n{user}\n.entry k()").as_bytes())
    };
    assert_eq!(sorted(a, b), sorted(b, a));
    assert_eq!(text(&sorted(a, b)), format!(".version 8\n{b}\n{a}\n{user}\n.entry k()"));
}

#[test]
fn the_merged_note_has_every_units_printf_formats() {
    let project = Project::new("hip22");
    let declaration = "extern \"C\" __device__ int printf(const char *, ...);";
    project.write(
        "a.cu",
        format!(
            "{declaration} __global__ void a(int x) {{ printf(\"one %d\", x); }} int main() {{}}"
        ),
    );
    project.write(
        "b.cu",
        format!("{declaration} __global__ void b(int x) {{ printf(\"two %d\", x); }}"),
    );
    project.write(
        "c.cu",
        "extern \"C\" __device__ void *__printf_alloc(unsigned) { return nullptr; }",
    );
    project.compile("a.cu b.cu c.cu -mprintf-kind=buffered");
    project.link("a.o b.o c.o -o app").quietly();
    assert!(project.json("explain")["images"][0]["units"].as_u64().unwrap() >= 2);
    let [(_, note)] = &amdgpu_note::read(&project.images("app")[0].bytes).unwrap()[..] else {
        panic!("not one note")
    };
    let formats = note["amdhsa.printf"].to_string();
    assert!(formats.contains("one %d") && formats.contains("two %d"), "{formats}");
}

/// LLVM's C API would leave them in `.ctors`, where no GPU runtime looks.
#[test]
fn amd_constructors_are_listed_once_in_the_init_array() {
    let project = Project::new("amd19");
    for name in ["a", "b"] {
        let object = format!(
            "#pragma omp begin declare target\nextern int n; int {name} = __atomic_add_fetch(&n, 1, 0);\n#pragma omp end declare target\n"
        );
        project.build(
            &format!("{name}.cpp"),
            &(object
                + &PART
                    .replace("part", &format!("part_{name}"))
                    .replace("*= 2", &format!("= {name}"))),
        );
    }
    project.build("n.cpp", "int n;\n#pragma omp declare target(n)\nint main() {}");
    for split in ["off", "on"] {
        project.link("a.o b.o n.o -o app").env("OFFLINK_SPLIT", split).quietly();
        let image = project.images("app").remove(0).bytes;
        let image = object::File::parse(&*image).unwrap();
        assert_eq!(
            object::Object::section_by_name(&image, ".init_array")
                .map(|s| object::ObjectSection::size(&s)),
            Some(16)
        );
    }
}

#[test]
fn directives_that_include_files_are_found_at_every_bit_offset() {
    let is_found = |text: &str, offset| {
        // Each letter is two chunks of six bits, of which the first says that another follows.
        let chunks = text.bytes().flat_map(|letter| [letter & 31 | 32, letter >> 5]);
        let mut bits = vec![1; offset];
        bits.extend(chunks.flat_map(|chunk| (0..6).map(move |bit| chunk >> bit & 1)));
        bits.resize(512, 0);
        let byte = |bits: &[u8]| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit);
        offlink::format::assembly::includes_files(&Vec::from_iter(bits.chunks(8).map(byte)))
    };
    for offset in 0..8 {
        for text in ["1: .incbin \"a\"", ".INCLUDE \"a\"", ".iNcBiN \"a\""] {
            assert!(is_found(text, offset), "{text} at bit {offset}");
        }
        assert!(!is_found("atom.inc.u32 %0, [%1], 9;", offset));
    }
}

#[test]
fn only_a_group_that_linkers_merge_excuses_a_repeated_definition() {
    let project = Project::new("cpu22");
    let variable = |name, kind| format!("${name} = comdat {kind}\n@{name} = global i8 0, comdat\n");
    project.write(
        "groups.ll",
        variable("merged", "any") + &variable("kept", "nodeduplicate") + "@plain = global i8 0",
    );
    for flags in ["", "-flto"] {
        project.run(&format!("clang-22 -w -c groups.ll {flags}"));
        let symbols = offlink::format::symbols::read(&project.read("groups.o")).unwrap().unwrap();
        let exclusive = symbols.iter().filter(|symbol| symbol.is_exclusive());
        assert_eq!(
            Vec::from_iter(exclusive.map(|symbol| symbol.name.to_string())),
            ["kept", "plain"]
        );
    }
}

#[test]
fn only_the_elements_of_a_split_shared_array_lose_alignment() {
    for (line, packed) in [
        ("\t.shared .align 16 .f64 own1_$_0;\n", Some("\t.shared .align 8 .f64 own1_$_0;\n")),
        (".shared .align 16 .u32 own1_$_12;\n", Some(".shared .align 4 .u32 own1_$_12;\n")),
        (".shared .align 16 .b8 own1_$_0[32];\n", None),
        (".shared .align 16 .f64 own1_;\n", None),
        (".shared .align 16 .f64 users_$_1;\n", None),
        (".global .align 16 .f64 own1_$_0;\n", None),
    ] {
        assert_eq!(
            text(&ptx::pack_shared_elements(line.as_bytes(), "own")),
            packed.unwrap_or(line)
        );
    }
}
