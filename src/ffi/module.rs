//! An LLVM module. Whatever can delete a value takes `&mut self`, so no handle outlives its value.

use super::api::Api;
use super::{Constant, Context, Global, Machine};
use anyhow::{Result, anyhow, ensure};
use bstr::BString;
use llvm_sys::LLVMTypeKind;
use llvm_sys::analysis::LLVMVerifierFailureAction::LLVMReturnStatusAction;
use llvm_sys::prelude::*;
use llvm_sys::target_machine::LLVMCodeGenFileType;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;

pub struct Module<'context> {
    pub(super) context: &'context Context,
    pub(super) raw: LLVMModuleRef,
}

impl<'context> Module<'context> {
    fn api(&self) -> &'static Api {
        &self.context.llvm.api
    }

    fn wrap(&self, raw: LLVMValueRef) -> Option<Global<'_>> {
        (!raw.is_null()).then(|| Global(Constant { api: self.api(), raw }))
    }

    /// The variable, function or alias of this name.
    pub fn global(&self, name: &[u8]) -> Option<Global<'_>> {
        let (api, text) = (self.api(), CString::new(name).ok()?);
        self.wrap(unsafe { (api.LLVMGetNamedFunction)(self.raw, text.as_ptr()) })
            .or_else(|| self.wrap(unsafe { (api.LLVMGetNamedGlobal)(self.raw, text.as_ptr()) }))
            .or_else(|| {
                self.wrap(unsafe {
                    (api.LLVMGetNamedGlobalAlias)(self.raw, text.as_ptr(), name.len())
                })
            })
    }

    pub fn variables(&self) -> impl Iterator<Item = Global<'_>> {
        let first = self.wrap(unsafe { (self.api().LLVMGetFirstGlobal)(self.raw) });
        std::iter::successors(first, |last| {
            self.wrap(unsafe { (self.api().LLVMGetNextGlobal)(last.0.raw) })
        })
    }

    pub fn aliases(&self) -> impl Iterator<Item = Global<'_>> {
        let first = self.wrap(unsafe { (self.api().LLVMGetFirstGlobalAlias)(self.raw) });
        std::iter::successors(first, |last| {
            self.wrap(unsafe { (self.api().LLVMGetNextGlobalAlias)(last.0.raw) })
        })
    }

    /// The value of a module flag that is known to be a number.
    pub fn numeric_flag(&self, name: &str) -> Option<u64> {
        let api = self.api();
        let flag = unsafe { (api.LLVMGetModuleFlag)(self.raw, name.as_ptr().cast(), name.len()) };
        if flag.is_null() {
            return None;
        }
        // Metadata that wraps a value gives that value as its one operand.
        let mut raw = null_mut();
        unsafe {
            let wrapped = (api.LLVMMetadataAsValue)((api.LLVMGetModuleContext)(self.raw), flag);
            ((api.LLVMGetNumOperands)(wrapped) == 1)
                .then(|| (api.LLVMGetMDNodeOperands)(wrapped, &mut raw))?;
        }
        Constant { api, raw }.as_number()
    }

    /// Adds an external variable that holds `value`.
    pub fn add_variable<'a>(
        &'a self,
        name: &[u8],
        value: Constant<'a>,
        address_space: u32,
    ) -> Global<'a> {
        let api = self.api();
        let raw = unsafe {
            (api.LLVMAddGlobalInAddressSpace)(
                self.raw,
                (api.LLVMTypeOf)(value.raw),
                c"".as_ptr(),
                address_space,
            )
        };
        unsafe { (api.LLVMSetInitializer)(raw, value.raw) };
        let variable = Global(Constant { api, raw });
        variable.set_name(name);
        variable
    }

    /// Points all uses of `definition` at a new declaration, which takes over its name.
    pub fn declare_instead_of<'a>(&'a self, definition: Global<'a>) {
        let (api, name, old) = (self.api(), definition.name().to_vec(), definition.0.raw);
        let new = unsafe {
            let value_type = (api.LLVMGlobalGetValueType)(old);
            if (api.LLVMGetTypeKind)(value_type) == LLVMTypeKind::LLVMFunctionTypeKind as i32 {
                (api.LLVMAddFunction)(self.raw, c"".as_ptr(), value_type)
            } else {
                let new = (api.LLVMAddGlobalInAddressSpace)(
                    self.raw,
                    value_type,
                    c"".as_ptr(),
                    definition.address_space(),
                );
                if definition.is_variable() {
                    (api.LLVMSetThreadLocalMode)(new, (api.LLVMGetThreadLocalMode)(old));
                }
                new
            }
        };
        unsafe { (api.LLVMReplaceAllUsesWith)(old, new) };
        definition.set_name(b"");
        Global(Constant { api, raw: new }).set_name(&name);
    }

    /// Deletes a variable that no code or other variable uses.
    pub fn delete_variable(&mut self, name: &[u8]) {
        if let Some(variable) = self.global(name).filter(Global::is_variable) {
            unsafe { (self.api().LLVMDeleteGlobal)(variable.0.raw) };
        }
    }

    pub fn link(&mut self, other: Module<'context>) -> Result<()> {
        // The linker destroys its source.
        let other = std::mem::ManuallyDrop::new(other);
        ensure!(
            unsafe { (self.api().LLVMLinkModules2)(self.raw, other.raw) } == 0,
            "cannot link it"
        );
        Ok(())
    }

    pub fn verify(&self) -> Result<()> {
        let verify = self.api().LLVMVerifyModule;
        self.context
            .llvm
            .checked(|error| unsafe { verify(self.raw, LLVMReturnStatusAction, error) })
    }

    pub fn run_passes(
        &mut self,
        pipeline: &str,
        vectorises: bool,
        machine: &Machine,
    ) -> Result<()> {
        let (api, pipeline) = (self.api(), CString::new(pipeline)?);
        unsafe {
            let options = (api.LLVMCreatePassBuilderOptions)();
            (api.LLVMPassBuilderOptionsSetSLPVectorization)(options, vectorises.into());
            let error = (api.LLVMRunPasses)(self.raw, pipeline.as_ptr(), machine.raw, options);
            (api.LLVMDisposePassBuilderOptions)(options);
            if error.is_null() {
                return Ok(());
            }
            let message = (api.LLVMGetErrorMessage)(error);
            let error = anyhow!("{}", CStr::from_ptr(message).to_string_lossy());
            (api.LLVMDisposeErrorMessage)(message);
            Err(error)
        }
    }

    pub fn emit(&mut self, machine: &Machine, format: LLVMCodeGenFileType) -> Result<BString> {
        let (llvm, mut buffer) = (self.context.llvm, null_mut());
        let emit = llvm.api.LLVMTargetMachineEmitToMemoryBuffer;
        llvm.checked(|error| unsafe { emit(machine.raw, self.raw, format, error, &mut buffer) })?;
        Ok(unsafe { llvm.take_buffer(buffer) })
    }

    pub fn to_text(&self) -> BString {
        unsafe { self.context.llvm.take_message((self.api().LLVMPrintModuleToString)(self.raw)) }
    }

    pub fn to_bitcode(&self) -> BString {
        unsafe {
            self.context.llvm.take_buffer((self.api().LLVMWriteBitcodeToMemoryBuffer)(self.raw))
        }
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        unsafe { (self.api().LLVMDisposeModule)(self.raw) };
    }
}
