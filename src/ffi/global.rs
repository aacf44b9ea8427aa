//! Handles to the values of a module. Each method checks that the value is of the class it needs.

use super::api::Api;
use llvm_sys::prelude::LLVMValueRef;
use llvm_sys::{LLVMLinkage, LLVMUnnamedAddr, LLVMVisibility};
use std::ffi::{CStr, CString};
use std::ptr::null_mut;

/// The lifetime is that of a borrow of the module.
#[derive(Clone, Copy)]
pub struct Constant<'module> {
    pub(super) api: &'module Api,
    pub(super) raw: LLVMValueRef,
}

/// A variable, function or alias.
#[derive(Clone, Copy)]
pub struct Global<'module>(pub Constant<'module>);

impl<'module> Constant<'module> {
    fn is(&self, class: unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef) -> bool {
        !unsafe { class(self.raw) }.is_null()
    }

    fn other(&self, raw: LLVMValueRef) -> Option<Constant<'module>> {
        (!raw.is_null()).then_some(Constant { api: self.api, raw })
    }

    /// An array of `items`, which have one type. `None` if there are none.
    pub fn array(items: &[Constant<'module>]) -> Option<Constant<'module>> {
        let (first, mut values) =
            (items.first()?, Vec::from_iter(items.iter().map(|item| item.raw)));
        let api = first.api;
        first.other(unsafe {
            (api.LLVMConstArray)(
                (api.LLVMTypeOf)(first.raw),
                values.as_mut_ptr(),
                values.len() as _,
            )
        })
    }

    /// The items of an array or the fields of a structure.
    pub fn operands(&self) -> Vec<Constant<'module>> {
        let count = unsafe { (self.api.LLVMGetNumOperands)(self.raw) }.max(0) as u32;
        (0..count)
            .filter_map(|i| self.other(unsafe { (self.api.LLVMGetOperand)(self.raw, i) }))
            .collect()
    }

    pub fn as_number(&self) -> Option<u64> {
        self.is(self.api.LLVMIsAConstantInt)
            .then(|| unsafe { (self.api.LLVMConstIntGetZExtValue)(self.raw) })
    }

    pub fn as_bytes(&self) -> Option<&'module [u8]> {
        self.is(self.api.LLVMIsAConstantDataArray).then(|| unsafe {
            let mut length = 0;
            let start = (self.api.LLVMGetAsString)(self.raw, &mut length);
            std::slice::from_raw_parts(start.cast(), length)
        })
    }

    /// The global that this points into, through any casts and offsets.
    pub fn as_global(&self) -> Option<Global<'module>> {
        if self.is(self.api.LLVMIsAConstantExpr) {
            return self.operands().first()?.as_global();
        }
        self.is(self.api.LLVMIsAGlobalValue).then_some(Global(*self))
    }
}

impl PartialEq for Global<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.raw == other.0.raw
    }
}

impl<'module> Global<'module> {
    pub fn name(&self) -> Vec<u8> {
        let mut length = 0;
        let start = unsafe { (self.0.api.LLVMGetValueName2)(self.0.raw, &mut length) };
        if length == 0 {
            Vec::new()
        } else {
            unsafe { std::slice::from_raw_parts(start.cast(), length) }.to_vec()
        }
    }

    pub fn set_name(&self, name: &[u8]) {
        unsafe { (self.0.api.LLVMSetValueName2)(self.0.raw, name.as_ptr().cast(), name.len()) };
    }

    pub fn is_variable(&self) -> bool {
        self.0.is(self.0.api.LLVMIsAGlobalVariable)
    }

    pub fn is_alias(&self) -> bool {
        self.0.is(self.0.api.LLVMIsAGlobalAlias)
    }

    pub fn is_declaration(&self) -> bool {
        unsafe { (self.0.api.LLVMIsDeclaration)(self.0.raw) != 0 }
    }

    pub fn address_space(&self) -> u32 {
        unsafe { (self.0.api.LLVMGetPointerAddressSpace)((self.0.api.LLVMTypeOf)(self.0.raw)) }
    }

    pub fn linkage(&self) -> LLVMLinkage {
        unsafe { (self.0.api.LLVMGetLinkage)(self.0.raw) }
    }

    pub fn set_linkage(&self, linkage: LLVMLinkage) {
        unsafe { (self.0.api.LLVMSetLinkage)(self.0.raw, linkage) };
    }

    pub fn visibility(&self) -> LLVMVisibility {
        unsafe { (self.0.api.LLVMGetVisibility)(self.0.raw) }
    }

    pub fn set_visibility(&self, visibility: LLVMVisibility) {
        unsafe { (self.0.api.LLVMSetVisibility)(self.0.raw, visibility) };
    }

    pub fn set_unnamed_address(&self, unnamed: bool) {
        use LLVMUnnamedAddr::*;
        let kind = if unnamed { LLVMGlobalUnnamedAddr } else { LLVMNoUnnamedAddr };
        unsafe { (self.0.api.LLVMSetUnnamedAddress)(self.0.raw, kind) };
    }

    pub fn leave_comdat(&self) {
        if !self.is_alias() {
            unsafe { (self.0.api.LLVMSetComdat)(self.0.raw, null_mut()) };
        }
    }

    pub fn section(&self) -> String {
        let name = unsafe { (self.0.api.LLVMGetSection)(self.0.raw) };
        if name.is_null() {
            String::new()
        } else {
            unsafe { CStr::from_ptr(name) }.to_string_lossy().into()
        }
    }

    /// Puts a variable into `section`, aligned for pointers.
    pub fn place(&self, section: &str) {
        if let (true, Ok(section)) = (self.is_variable(), CString::new(section)) {
            unsafe { (self.0.api.LLVMSetSection)(self.0.raw, section.as_ptr()) };
            unsafe { (self.0.api.LLVMSetAlignment)(self.0.raw, 8) };
        }
    }

    pub fn initializer(&self) -> Option<Constant<'module>> {
        self.is_variable()
            .then(|| self.0.other(unsafe { (self.0.api.LLVMGetInitializer)(self.0.raw) }))?
    }

    pub fn remove_initializer(&self) {
        if self.is_variable() {
            unsafe { (self.0.api.LLVMSetInitializer)(self.0.raw, null_mut()) };
        }
    }

    pub fn aliasee(&self) -> Option<Global<'module>> {
        let aliasee =
            self.is_alias().then(|| unsafe { (self.0.api.LLVMAliasGetAliasee)(self.0.raw) })?;
        self.0.other(aliasee)?.as_global()
    }

    pub fn set_aliasee(&self, aliasee: Global<'module>) {
        if self.is_alias() {
            unsafe { (self.0.api.LLVMAliasSetAliasee)(self.0.raw, aliasee.0.raw) };
        }
    }
}
