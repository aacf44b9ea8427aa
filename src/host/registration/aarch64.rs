//! AArch64 instructions, with its standard calling convention.

use super::Value;
use super::assembler::{Code, Condition, HANDLE, Machine, Register};
use object::{Architecture, elf};

pub struct Aarch64;

const SP: Register = 31;
const ADD: u32 = 0x9100_0000;
const LOAD: u32 = 0xf940_0000;
const LOAD_NARROW: u32 = 0xb940_0000;
const STORE: u32 = 0xf900_0000;

fn put(code: &mut Code, instruction: u32) {
    code.bytes.extend(instruction.to_le_bytes());
}

/// Most instructions have two registers and a constant, which for memory counts in whole operands.
fn put_with(code: &mut Code, opcode: u32, first: Register, second: Register, constant: u8) {
    put(code, opcode | u32::from(constant) << 10 | u32::from(second) << 5 | u32::from(first));
}

fn load_address(code: &mut Code, to: Register, symbol: &str) {
    code.refer_to(symbol, elf::R_AARCH64_ADR_PREL_PG_HI21, 0);
    put(code, 0x9000_0000 | u32::from(to)); // adrp
    code.refer_to(symbol, elf::R_AARCH64_ADD_ABS_LO12_NC, 0);
    put_with(code, ADD, to, to, 0);
}

impl Machine for Aarch64 {
    const ARCHITECTURE: Architecture = Architecture::Aarch64;
    const POINTER: elf::RelocationType = elf::R_AARCH64_ABS64;
    const CALL: elf::RelocationType = elf::R_AARCH64_CALL26;
    const ARGUMENTS: &[Register] = &[0, 1, 2, 3, 4, 5, 6, 7];
    const SPARE: Register = 9;
    const ENTRY: Register = 19;

    fn enter(code: &mut Code) {
        put(code, 0xd100_c3ff); // sub sp, sp, #48
        put(code, 0xa902_7bf3); // stp x19, x30, [sp, #32]
    }

    fn leave(code: &mut Code) {
        put(code, 0xa942_7bf3); // ldp x19, x30, [sp, #32]
        put_with(code, ADD, SP, SP, 48);
        put(code, 0xd65f_03c0); // ret
    }

    fn load(code: &mut Code, to: Register, value: &Value) {
        match value {
            Value::Number(n) => put(code, 0xd280_0000 | u32::from(*n) << 5 | u32::from(to)), // movz
            Value::MinusOne => put(code, 0x9280_0000 | u32::from(to)),                       // movn
            Value::Address(symbol) => load_address(code, to, symbol),
            Value::Handle => {
                load_address(code, to, HANDLE);
                put_with(code, LOAD, to, to, 0);
            }
            Value::Word(offset) => put_with(code, LOAD, to, Self::ENTRY, offset / 8),
            Value::Bits { offset, first, count } => {
                put_with(code, LOAD_NARROW, to, Self::ENTRY, offset / 4);
                let ubfx = 0x5300_0000 | u32::from(*first) << 16;
                put_with(code, ubfx, to, to, first + count - 1);
            }
        }
    }

    fn pass_on_stack(code: &mut Code, place: u8) {
        put_with(code, STORE, Self::SPARE, SP, place);
    }

    fn call(code: &mut Code, function: &str) {
        code.refer_to(function, Self::CALL, 0);
        put(code, 0x9400_0000); // bl
    }

    fn keep_handle(code: &mut Code) {
        load_address(code, Self::SPARE, HANDLE);
        put_with(code, STORE, Self::ARGUMENTS[0], Self::SPARE, 0);
    }

    fn advance_entry(code: &mut Code, bytes: u8) {
        put_with(code, ADD, Self::ENTRY, Self::ENTRY, bytes);
    }

    fn compare_with_spare(code: &mut Code, register: Register) {
        put(code, 0xeb00_001f | u32::from(Self::SPARE) << 16 | u32::from(register) << 5); // cmp
    }

    fn jump(condition: &Condition, distance: i32) -> Vec<u8> {
        let code = match condition {
            Condition::Equal => 0,
            Condition::Unequal => 1,
            Condition::Always => 14,
        };
        (0x5400_0000 | ((distance as u32 / 4) & 0x7_ffff) << 5 | code).to_le_bytes().into() // b.cond
    }
}
