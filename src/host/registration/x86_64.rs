//! x86-64 instructions, with the System V calling convention.

use super::Value;
use super::assembler::{Code, Condition, HANDLE, Machine, Register};
use object::{Architecture, elf};

pub struct X86_64;

const RAX: Register = 0;
const RBX: Register = 3;
const LOAD: u8 = 0x8b;
const STORE: u8 = 0x89;
const LOAD_ADDRESS: u8 = 0x8d;
/// The prefixes for operands of 32 and of 64 bits.
const NARROW: u8 = 0x40;
const WIDE: u8 = 0x48;

/// Loads a field of the entry.
fn with_entry(code: &mut Code, width: u8, register: Register, offset: u8) {
    let operands = 0x40 | (register & 7) << 3 | RBX;
    code.bytes.extend([width | register >> 3 << 2, LOAD, operands, offset]);
}

/// Between `register` and a symbol, addressed from the instruction's end.
fn with_symbol(code: &mut Code, opcode: u8, register: Register, symbol: &str) {
    code.bytes.extend([WIDE | register >> 3 << 2, opcode, (register & 7) << 3 | 5]);
    code.refer_to(symbol, elf::R_X86_64_PC32, -4);
    code.bytes.extend([0; 4]);
}

/// Between `register` and a constant. The opcode has two parts.
fn with_constant(code: &mut Code, width: u8, opcode: [u8; 2], register: Register, value: &[u8]) {
    code.bytes.extend([width | register >> 3, opcode[0], 0xc0 | opcode[1] << 3 | register & 7]);
    code.bytes.extend(value);
}

impl Machine for X86_64 {
    const ARCHITECTURE: Architecture = Architecture::X86_64;
    const POINTER: elf::RelocationType = elf::R_X86_64_64;
    const CALL: elf::RelocationType = elf::R_X86_64_PLT32;
    /// rdi, rsi, rdx, rcx, r8 and r9.
    const ARGUMENTS: &[Register] = &[7, 6, 2, 1, 8, 9];
    const SPARE: Register = RAX;
    const ENTRY: Register = RBX;

    fn enter(code: &mut Code) {
        code.bytes.push(0x53); // push rbx
        code.bytes.extend([WIDE, 0x83, 0xec, 32]); // sub rsp, 32
    }

    fn leave(code: &mut Code) {
        code.bytes.extend([WIDE, 0x83, 0xc4, 32]); // add rsp, 32
        code.bytes.extend([0x5b, 0xc3]); // pop rbx; ret
    }

    fn load(code: &mut Code, to: Register, value: &Value) {
        let (mov, shr, and) = ([0xc7, 0], [0xc1, 5], [0x81, 4]);
        match value {
            Value::Number(n) => with_constant(code, WIDE, mov, to, &u32::from(*n).to_le_bytes()),
            Value::MinusOne => with_constant(code, WIDE, mov, to, &[0xff; 4]),
            Value::Address(symbol) => with_symbol(code, LOAD_ADDRESS, to, symbol),
            Value::Handle => with_symbol(code, LOAD, to, HANDLE),
            Value::Word(offset) => with_entry(code, WIDE, to, *offset),
            Value::Bits { offset, first, count } => {
                with_entry(code, NARROW, to, *offset);
                with_constant(code, NARROW, shr, to, &[*first]);
                with_constant(code, NARROW, and, to, &(u32::MAX >> (32 - count)).to_le_bytes());
            }
        }
    }

    fn pass_on_stack(code: &mut Code, place: u8) {
        code.bytes.extend([WIDE, STORE, 0x44, 0x24, 8 * place]); // mov [rsp + 8 * place], rax
    }

    fn call(code: &mut Code, function: &str) {
        code.bytes.push(0xe8);
        code.refer_to(function, Self::CALL, -4);
        code.bytes.extend([0; 4]);
    }

    fn keep_handle(code: &mut Code) {
        with_symbol(code, STORE, RAX, HANDLE);
    }

    fn advance_entry(code: &mut Code, bytes: u8) {
        let add = [0x83, 0];
        with_constant(code, WIDE, add, RBX, &[bytes]);
    }

    fn compare_with_spare(code: &mut Code, register: Register) {
        code.bytes.extend([WIDE | register >> 3, 0x39, 0xc0 | register & 7]); // cmp register, rax
    }

    fn jump(condition: &Condition, distance: i32) -> Vec<u8> {
        let opcode: &[u8] = match condition {
            Condition::Always => &[0xe9],
            Condition::Equal => &[0x0f, 0x84],
            Condition::Unequal => &[0x0f, 0x85],
        };
        [opcode, &(distance - opcode.len() as i32 - 4).to_le_bytes()].concat()
    }
}
