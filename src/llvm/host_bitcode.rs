//! Host objects that are bitcode, because the host code is built with LTO. Their device code and
//! offload entries are global variables.

use crate::ffi::{Constant, Global, Module};
use crate::format::container;
use crate::format::entries::{self, Entries};
use bstr::BString;
use llvm_sys::LLVMLinkage::LLVMAppendingLinkage;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct HostBitcode {
    /// Section names and contents.
    pub sections: Vec<(String, BString)>,
    pub entries: Entries,
}

fn holds_device_code(variable: &Global) -> bool {
    variable.section().starts_with(container::SECTION)
}

pub fn read(module: &Module) -> HostBitcode {
    let mut found = HostBitcode::default();
    for variable in module.variables() {
        let Some(value) = variable.initializer() else { continue };
        if holds_device_code(&variable) {
            found.sections.extend(value.as_bytes().map(|bytes| (variable.section(), bytes.into())));
        } else if let Some(section) = entries::section_kind(&variable.section()) {
            let (kind, flags, name) = match value.operands()[..] {
                [_, name, _, flags, _] => (None, flags, name),
                [_, _, kind, flags, _, name, ..] => (kind.as_number(), flags, name),
                _ => continue,
            };
            let name = name
                .as_global()
                .and_then(|name| name.initializer()?.as_bytes()?.strip_suffix(b"\0"));
            let flags = flags.as_number().unwrap_or(0) as u32;
            found.entries.add(
                section,
                kind.map(|kind| kind as u16),
                flags,
                name.unwrap_or_default(),
            );
        }
    }
    found
}

pub fn strip(module: &mut Module) {
    let doomed: Vec<_> = module.variables().filter(holds_device_code).map(|v| v.name()).collect();
    for list in [&b"llvm.compiler.used"[..], b"llvm.used"] {
        let Some(old) = module.global(list) else { continue };
        let mut members = old.initializer().map(|value| value.operands()).unwrap_or_default();
        members
            .retain(|member| !member.as_global().is_some_and(|global| holds_device_code(&global)));
        old.set_name(b"offlink.old");
        if let Some(members) = Constant::array(&members) {
            let new = module.add_variable(list, members, old.address_space());
            new.set_linkage(LLVMAppendingLinkage);
            new.place("llvm.metadata");
        }
        module.delete_variable(b"offlink.old");
    }
    doomed.iter().for_each(|name| module.delete_variable(name));
}
