//! IR that makes LLVM treat an AMD unit as part of a larger program. None of it ever runs.
//!
//! - The *skeleton* uses all the work-group memory of the callees, from behind a pointer. With it,
//!   LLVM lays that memory out alike in every unit.
//! - The *probe* is a kernel that calls through a pointer. Its descriptor says what any function of
//!   its unit may need.
//! - The *ballast* uses as many registers as the probes found, so that real kernels get them.

use super::by_name;
use super::lexer::{self, find_unquoted};
use super::optimised::{Definition, definitions, line_of};
use bstr::{BString, ByteSlice};

pub(super) const SKELETON: &str = "__offlink_unit_skeleton";
/// Memory that only one kernel reaches would be laid out with that kernel's own.
const SKELETON_KERNELS: [&str; 2] = ["__offlink_unit_skeleton_a", "__offlink_unit_skeleton_b"];
pub const PROBE: &str = "__offlink_unit_probe";
/// An array of 32-bit numbers: the size of the common memory, and each variable's offset in it or -1.
pub const LAYOUT: &str = "__offlink_unit_layout";
/// Where each kernel's dynamic memory begins. Only the unit with the kernels can know.
const DYNAMIC_TABLE: &str = "__offlink_unit_dynamic_table";
/// LLVM's name for that table. A linker sees no symbol that begins like this.
const LLVMS_TABLE: &str = "llvm.amdgcn.dynlds.offset.table";
pub(super) const COMMON_MEMORY: &str = "llvm.amdgcn.module.lds";
/// LLVM 19 leaves this on functions that must pass the kernel's number on, to find work-group memory by.
pub(super) const NO_KERNEL_NUMBER: &str = "\"amdgpu-no-lds-kernel-id\"";
pub(super) const MEMORY_POINTER: &str = "ptr addrspace(3) ";

/// How many of each kind of register.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Registers {
    pub vector: u64,
    pub accumulator: u64,
    pub scalar: u64,
}

impl Registers {
    /// The highest of each kind, as constraints of inline assembly.
    pub(super) fn highest(self) -> impl Iterator<Item = String> {
        let counts = [("v", self.vector), ("a", self.accumulator), ("s", self.scalar)];
        let used = counts.into_iter().filter(|(_, count)| *count > 0);
        used.map(|(kind, count)| format!("{{{kind}{}}}", count - 1))
    }
}

/// The text, and the names that it defines. `variables` are spelled with their `@`.
pub(super) fn skeleton(variables: &[Vec<u8>]) -> (Vec<u8>, impl Iterator<Item = BString>) {
    let mut text = format!("define hidden void @{SKELETON}() noinline {{\n").into_bytes();
    for variable in variables {
        let opening = format!("  call void asm sideeffect \"\", \"v\"({MEMORY_POINTER}");
        text.extend([opening.as_bytes(), variable, b")\n"].concat());
    }
    text.extend(b"  ret void\n}\n");
    for kernel in SKELETON_KERNELS {
        text.extend(
            format!(
                "define protected amdgpu_kernel void @{kernel}(ptr addrspace(1) %slot) {{\n\
             store volatile ptr @{SKELETON}, ptr addrspace(1) %slot\n\
             %callee = load volatile ptr, ptr addrspace(1) %slot\n\
             call void %callee()\n\
             ret void\n}}\n"
            )
            .bytes(),
        );
    }
    (text, SKELETON_KERNELS.into_iter().chain([SKELETON]).map(BString::from))
}

pub fn is_skeleton(name: &[u8]) -> bool {
    name.starts_with(SKELETON.as_bytes())
}

/// Whether a unit of callees has work-group memory that is neither common to all units nor dynamic.
pub fn has_memory_of_its_own(optimised: &[u8]) -> bool {
    let is_own = |line: &[u8]| {
        let is_variable =
            line.starts_with(b"@") && !line.starts_with_str(format!("@{COMMON_MEMORY} "));
        let its_type = lexer::term_after(line, " addrspace(3) global ").filter(|_| is_variable);
        its_type.is_some_and(|its_type| !its_type.starts_with(b"[0 x "))
    };
    optimised.lines().any(is_own)
}

/// The optimised text of a unit of callees, ready for code generation. Kernels call those that are
/// `named` by name.
pub fn finish_callees(optimised: &[u8], named: &[BString]) -> BString {
    let (mut text, mut kept) = without_skeleton(optimised);
    if let Some(line) = line_of(&text, DYNAMIC_TABLE) {
        let declared =
            format!("@{DYNAMIC_TABLE} = external hidden addrspace(4) constant [0 x i32]");
        text.splice(line, declared.bytes());
        text = text.replace(NO_KERNEL_NUMBER, "");
    }
    let target = target_attributes(optimised);
    text.extend(
        format!(
            "define internal amdgpu_kernel void @{PROBE}(ptr %callee) {target} {{\n\
         call void %callee()\n\
         ret void\n}}\n"
        )
        .bytes(),
    );
    kept.push(format!("ptr @{PROBE}"));
    kept.extend(by_name::add_probes(&mut text, named));
    keeping(text, &kept)
}

/// The attributes that [`finish_callees`] leaves the functions `named` with.
pub fn finished_attributes(optimised: &[u8], named: &[BString]) -> Vec<BString> {
    let mut attributes = by_name::attributes(optimised, named).unwrap_or_default();
    if !named.is_empty() && line_of(optimised, LLVMS_TABLE).is_some() {
        attributes.iter_mut().for_each(|each| *each = each.replace(NO_KERNEL_NUMBER, "").into());
    }
    attributes
}

/// As [`finish_callees`], for the unit whose kernels call them, and the symbol that it now defines besides. The
/// stubs that are `probed` get probes.
pub fn finish_callers(
    optimised: &[u8],
    needed: Registers,
    probed: &[BString],
) -> (BString, Option<BString>) {
    let (mut text, mut kept) = without_skeleton(optimised);
    kept.extend(by_name::add_probes(&mut text, probed));
    let table = line_of(&text, DYNAMIC_TABLE).map(|line| {
        let exposed = text[line.clone()].replacen(" = internal ", " = hidden ", 1);
        text.splice(line, exposed);
        DYNAMIC_TABLE.into()
    });
    let highest: Vec<_> = needed.highest().collect();
    let (registers, values) = (highest.join(","), vec!["i32 0"; highest.len()].join(", "));
    let target = target_attributes(optimised);
    // Small work-groups may have all registers.
    text.extend(
        format!(
            "define internal void @__offlink_unit_ballast() naked {target} \
         \"amdgpu-flat-work-group-size\"=\"1,1\" {{\n\
         call void asm sideeffect \"\", \"{registers}\"({values})\n\
         unreachable\n}}\n"
        )
        .bytes(),
    );
    kept.push("ptr @__offlink_unit_ballast".to_owned());
    (keeping(text, &kept), table)
}

/// Replaces the skeleton by a record of where it found the variables. Returns what must be kept.
fn without_skeleton(optimised: &[u8]) -> (Vec<u8>, Vec<String>) {
    let (mut text, mut from, mut places) = (Vec::new(), 0, Vec::new());
    for Definition { span, .. } in definitions(optimised).filter(|found| is_skeleton(&found.name)) {
        text.extend(&optimised[from..span.start]);
        from = span.end;
        let place = |pointer: &[u8]| offset(&pointer.to_str_lossy());
        places.extend(pointers(&optimised[span]).map(|found| found.map_or("i32 -1".into(), place)));
    }
    text.extend(&optimised[from..]);
    let mut text = text.replace(LLVMS_TABLE, DYNAMIC_TABLE);
    if places.is_empty() {
        return (text, Vec::new());
    }
    let size = line_of(optimised, COMMON_MEMORY).and_then(|line| {
        let its_type = lexer::term_after(&optimised[line], " global ")?.as_bstr();
        Some(offset(&format!(
            "getelementptr ({its_type}, {MEMORY_POINTER}@{COMMON_MEMORY}, i32 1)"
        )))
    });
    places.insert(0, size.unwrap_or("i32 0".to_owned()));
    let (count, places) = (places.len(), places.join(", "));
    text.extend(
        format!("@{LAYOUT} = internal addrspace(4) constant [{count} x i32] [{places}]\n").bytes(),
    );
    (text, vec![format!("ptr addrspacecast (ptr addrspace(4) @{LAYOUT} to ptr)")])
}

/// The constant that points to each variable of a skeleton. Dynamic memory has none: it is looked up.
pub(super) fn pointers(skeleton: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    skeleton.lines().filter_map(|line| line.split_once_str("\"v\"")).map(|(_, operands)| {
        let operand = *lexer::items(operands).0.first()?;
        let start = operand.find("getelementptr").or_else(|| operand.find_byte(b'@'))?;
        Some(&operand[start..])
    })
}

fn offset(pointer: &str) -> String {
    format!("i32 ptrtoint ({MEMORY_POINTER}{pointer} to i32)")
}

/// The processor and features of the unit's functions, which decide the size of a wave.
fn target_attributes(text: &[u8]) -> String {
    let groups = text.lines().filter(|line| line.starts_with(b"attributes #"));
    let of_function = groups.into_iter().find(|line| line.contains_str("\"target-features\"="));
    let is_target =
        |word: &&[u8]| word.starts_with(b"\"target-") && find_unquoted(word, "=").is_some();
    bstr::join(" ", of_function.unwrap_or_default().fields().filter(is_target))
        .to_str_lossy()
        .into()
}

fn keeping(mut text: Vec<u8>, kept: &[String]) -> BString {
    let (count, kept) = (kept.len(), kept.join(", "));
    text.extend(format!(
        "@llvm.used = appending addrspace(1) global [{count} x ptr] [{kept}], section \"llvm.metadata\"\n"
    ).bytes());
    text.into()
}
