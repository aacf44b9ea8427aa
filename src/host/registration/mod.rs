//! The code that registers a program's device images with their runtime, before `main`.
//!
//! Starting clang to compile it would take longer than the rest of a small link. So it is described
//! here as a few calls and one loop, and [`assembler`] turns those into an object.

mod aarch64;
mod assembler;
mod x86_64;

use crate::format::entries::Layout;
use crate::format::image_object::RECORD_PREFIX;
use crate::format::target::OffloadKind;
use anyhow::Result;

#[derive(Clone)]
enum Value {
    Number(u16),
    MinusOne,
    /// Of a symbol in the same program or library.
    Address(String),
    /// What the runtime returned for our images.
    Handle,
    /// The eight bytes at this offset in the current entry.
    Word(u8),
    /// Part of the four bytes at `offset` in the current entry.
    Bits {
        offset: u8,
        first: u8,
        count: u8,
    },
}

enum Step {
    Call(String, Vec<Value>),
    /// Makes the result of the last call the [`Value::Handle`].
    KeepHandle,
    IfEqual(Value, u16, Vec<Step>),
    IfUnequal(Value, u16, Vec<Step>),
    ForEachEntry {
        section: &'static str,
        size: u8,
        body: Vec<Step>,
    },
}

use {Step::*, Value::*};

const NULL: Value = Number(0);
const CONSTRUCTOR: &str = "offlink_register";
const DESTRUCTOR: &str = "offlink_unregister";

/// The types of entry that have a size. One without is a kernel.
const VARIABLE: u16 = 0;
const MANAGED: u16 = 1;
const SURFACE: u16 = 2;
const TEXTURE: u16 = 3;

pub fn object(host_triple: &str, kind: OffloadKind, layout: Layout) -> Result<Vec<u8>> {
    let images = Address(format!("{RECORD_PREFIX}{}", kind.name()));
    let (mut register, unregister);
    if kind == OffloadKind::OpenMp {
        register = vec![Call("__tgt_register_lib".into(), vec![images.clone()])];
        unregister = Call("__tgt_unregister_lib".into(), vec![images]);
    } else {
        let call = |name, args| runtime_call(kind, name, args);
        register =
            vec![call("RegisterFatBinary", vec![images]), KeepHandle, each_entry(kind, layout)];
        let is_cuda = kind == OffloadKind::Cuda;
        register.extend(is_cuda.then(|| call("RegisterFatBinaryEnd", vec![Handle])));
        unregister = call("UnregisterFatBinary", vec![Handle]);
    }
    // Not a true destructor, which would run after the runtime has shut its plugins down.
    register.push(Call("atexit".into(), vec![Address(DESTRUCTOR.into())]));
    assembler::assemble(host_triple, &[(DESTRUCTOR, &[unregister]), (CONSTRUCTOR, &register)])
}

fn runtime_call(kind: OffloadKind, name: &str, args: Vec<Value>) -> Step {
    Call(format!("__{}{name}", kind.name()), args)
}

/// Tells CUDA or HIP of each kernel and variable.
fn each_entry(kind: OffloadKind, layout: Layout) -> Step {
    let is_long = layout != Layout::Short;
    let [entry_size, address, name, size, flags, data] =
        if is_long { [56, 16, 24, 32, 12, 40] } else { [32, 0, 8, 16, 24, 28] };
    let (address, name, size) = (|| Word(address), || Word(name), || Word(size));
    let data = || Bits { offset: data, first: 0, count: 32 };
    let flag = |first| Bits { offset: flags, first, count: 1 };
    let (is_extern, is_constant, is_normalised) = (|| flag(3), flag(4), flag(5));

    let register = |function, rest: &[Value]| {
        runtime_call(kind, function, [&[Handle, address(), name(), name()], rest].concat())
    };
    let of_type =
        |wanted, call| IfEqual(Bits { offset: flags, first: 0, count: 3 }, wanted, vec![call]);
    let mut variables =
        vec![of_type(VARIABLE, register("RegisterVar", &[is_extern(), size(), is_constant, NULL]))];
    if is_long {
        let pointer = Word(48);
        let args = vec![Handle, pointer, address(), name(), size(), data()];
        variables.push(of_type(MANAGED, runtime_call(kind, "RegisterManagedVar", args)));
    }
    if kind == OffloadKind::Hip {
        variables.extend([
            of_type(SURFACE, register("RegisterSurface", &[data(), is_extern()])),
            of_type(TEXTURE, register("RegisterTexture", &[data(), is_normalised, is_extern()])),
        ]);
    }
    let kernel = register("RegisterFunction", &[MinusOne, NULL, NULL, NULL, NULL, NULL]);
    let mut body = vec![IfEqual(size(), 0, vec![kernel]), IfUnequal(size(), 0, variables)];
    if is_long {
        let is_unified_hip = kind == OffloadKind::Hip && layout == Layout::Unified;
        let code = if is_unified_hip { 4 } else { kind as u16 };
        body = vec![IfEqual(Bits { offset: 8, first: 16, count: 16 }, code, body)];
    }
    ForEachEntry { section: layout.section(kind), size: entry_size, body }
}
