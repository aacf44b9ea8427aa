//! Turns the steps of the registration code into an ELF object, for any [`Machine`].

use super::aarch64::Aarch64;
use super::x86_64::X86_64;
use super::{CONSTRUCTOR, Step, Value};
use anyhow::{Result, bail};
use object::write::{Object, Relocation, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionFlags, SectionKind,
    SymbolFlags, SymbolKind, SymbolScope, elf,
};

/// The variable that holds [`Value::Handle`].
pub const HANDLE: &str = "offlink_handle";
/// The priority is stock's, which puts ours ahead of the program's own constructors.
const CONSTRUCTORS: &str = ".init_array.101";

/// A machine's number for a register.
pub type Register = u8;

pub enum Condition {
    Always,
    Equal,
    Unequal,
}

#[derive(Default)]
pub struct Code {
    pub bytes: Vec<u8>,
    references: Vec<Reference>,
}

struct Reference {
    offset: usize,
    symbol: String,
    r_type: elf::RelocationType,
    addend: i64,
}

impl Code {
    /// Has the linker fill the next bytes in.
    pub fn refer_to(&mut self, symbol: &str, r_type: elf::RelocationType, addend: i64) {
        let (offset, symbol) = (self.bytes.len(), symbol.into());
        self.references.push(Reference { offset, symbol, r_type, addend });
    }
}

/// The few instructions that the steps need.
pub trait Machine {
    const ARCHITECTURE: Architecture;
    const POINTER: elf::RelocationType;
    const CALL: elf::RelocationType;
    const ARGUMENTS: &[Register];
    /// Free for any use between calls.
    const SPARE: Register;
    /// Points at the current entry, and survives calls.
    const ENTRY: Register;

    /// Saves [`Machine::ENTRY`], and makes room for four arguments on the stack.
    fn enter(code: &mut Code);
    fn leave(code: &mut Code);
    fn load(code: &mut Code, to: Register, value: &Value);
    /// Copies [`Machine::SPARE`] to that place among the arguments on the stack.
    fn pass_on_stack(code: &mut Code, place: u8);
    fn call(code: &mut Code, function: &str);
    fn keep_handle(code: &mut Code);
    fn advance_entry(code: &mut Code, bytes: u8);
    fn compare_with_spare(code: &mut Code, register: Register);
    /// `distance` counts from the start of the jump, and does not affect its length.
    fn jump(condition: &Condition, distance: i32) -> Vec<u8>;
}

pub fn assemble(host_triple: &str, functions: &[(&str, &[Step])]) -> Result<Vec<u8>> {
    match host_triple.split('-').next() {
        Some("x86_64") => write_object::<X86_64>(functions),
        Some("aarch64") => write_object::<Aarch64>(functions),
        _ => bail!("cannot write objects for {host_triple}"),
    }
}

fn emit<M: Machine>(code: &mut Code, step: &Step) {
    let emit_all = |code: &mut Code, steps: &[Step]| steps.iter().for_each(|s| emit::<M>(code, s));
    match step {
        Step::Call(function, args) => {
            for (value, register) in args.iter().zip(M::ARGUMENTS) {
                M::load(code, *register, value);
            }
            for (value, place) in args.iter().skip(M::ARGUMENTS.len()).zip(0..) {
                M::load(code, M::SPARE, value);
                M::pass_on_stack(code, place);
            }
            M::call(code, function);
        }
        Step::KeepHandle => M::keep_handle(code),
        Step::IfEqual(value, number, body) | Step::IfUnequal(value, number, body) => {
            M::load(code, M::ARGUMENTS[0], value);
            M::load(code, M::SPARE, &Value::Number(*number));
            M::compare_with_spare(code, M::ARGUMENTS[0]);
            let wants_equal = matches!(step, Step::IfEqual(..));
            let otherwise = if wants_equal { Condition::Unequal } else { Condition::Equal };
            skip_if::<M>(code, otherwise, |code| emit_all(code, body));
        }
        Step::ForEachEntry { section, size, body } => {
            M::load(code, M::ENTRY, &Value::Address(format!("__start_{section}")));
            let top = code.bytes.len() as i32;
            M::load(code, M::SPARE, &Value::Address(format!("__stop_{section}")));
            M::compare_with_spare(code, M::ENTRY);
            skip_if::<M>(code, Condition::Equal, |code| {
                emit_all(code, body);
                M::advance_entry(code, *size);
                code.bytes.extend(M::jump(&Condition::Always, top - code.bytes.len() as i32));
            });
        }
    }
}

fn skip_if<M: Machine>(code: &mut Code, condition: Condition, body: impl FnOnce(&mut Code)) {
    let start = code.bytes.len();
    code.bytes.extend(M::jump(&condition, 0));
    body(code);
    let jump = M::jump(&condition, (code.bytes.len() - start) as i32);
    code.bytes[start..][..jump.len()].copy_from_slice(&jump);
}

fn symbol(name: &str, kind: SymbolKind, scope: SymbolScope) -> Symbol {
    let (section, flags) = (SymbolSection::Undefined, SymbolFlags::None);
    Symbol { name: name.into(), value: 0, size: 0, kind, scope, weak: false, section, flags }
}

fn write_object<M: Machine>(functions: &[(&str, &[Step])]) -> Result<Vec<u8>> {
    let mut object = Object::new(BinaryFormat::Elf, M::ARCHITECTURE, Endianness::Little);
    // Without one, linkers name the file by its path.
    object.add_file_symbol(b"offlink.registration".to_vec());
    let mut section = |name: &str, kind| object.add_section(Vec::new(), name.into(), kind);
    section(".note.GNU-stack", SectionKind::Other);
    let text = section(".text", SectionKind::Text);
    let variables = section(".bss", SectionKind::UninitializedData);
    let constructors = section(CONSTRUCTORS, SectionKind::Data);

    let handle = object.add_symbol(symbol(HANDLE, SymbolKind::Data, SymbolScope::Compilation));
    object.add_symbol_bss(handle, variables, 8, 8);
    for (name, steps) in functions {
        let mut code = Code::default();
        M::enter(&mut code);
        steps.iter().for_each(|step| emit::<M>(&mut code, step));
        M::leave(&mut code);
        let function = object.add_symbol(symbol(name, SymbolKind::Text, SymbolScope::Compilation));
        let start = object.add_symbol_data(function, text, &code.bytes, 4);
        for Reference { offset, symbol: name, r_type, addend } in code.references {
            let scope = if r_type == M::CALL { SymbolScope::Dynamic } else { SymbolScope::Linkage };
            let symbol = object
                .symbol_id(name.as_bytes())
                .unwrap_or_else(|| object.add_symbol(symbol(&name, SymbolKind::Unknown, scope)));
            let (offset, flags) = (start + offset as u64, RelocationFlags::Elf { r_type });
            object.add_relocation(text, Relocation { offset, symbol, addend, flags })?;
        }
        if *name == CONSTRUCTOR {
            let offset = object.append_section_data(constructors, &[0; 8], 8);
            let flags = RelocationFlags::Elf { r_type: M::POINTER };
            let pointer = Relocation { offset, symbol: function, addend: 0, flags };
            object.add_relocation(constructors, pointer)?;
        }
    }
    object.section_mut(constructors).flags = SectionFlags::Elf {
        sh_type: elf::SHT_INIT_ARRAY,
        sh_flags: elf::SHF_ALLOC | elf::SHF_WRITE,
    };
    Ok(object.write()?)
}
