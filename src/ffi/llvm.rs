//! The loaded library, its contexts and its target machines.
//!
//! Throughout this layer, each wrapper owns or borrows a live LLVM object, and its lifetime ends
//! no later than that object's. That is what makes the calls on it sound.

use super::Module;
use super::api::Api;
use anyhow::{Result, anyhow};
use bstr::BString;
use libloading::Library;
use llvm_sys::prelude::*;
use llvm_sys::target_machine::*;
use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::ptr::null_mut;

pub struct Llvm {
    pub(super) api: Api,
    library: Library,
}

pub struct Context {
    pub(super) llvm: &'static Llvm,
    pub(super) raw: LLVMContextRef,
}

pub struct Machine {
    llvm: &'static Llvm,
    pub(super) raw: LLVMTargetMachineRef,
}

impl Llvm {
    /// Loads libLLVM for the rest of the process. It ignores `options` that it does not know.
    pub fn load(path: &Path, options: &[BString]) -> Result<&'static Llvm> {
        // SAFETY: `path` is the library that the toolchain's own clang loads, and it is leaked.
        let library = unsafe { Library::new(path) }?;
        let llvm = Box::leak(Box::new(Llvm { api: unsafe { Api::load(&library) }?, library }));
        if !options.is_empty() {
            // LLVM keeps pointers into its arguments.
            let leak = |text: &[u8]| anyhow::Ok(CString::new(text)?.into_raw().cast_const());
            let options = options.iter().map(|option| leak(option));
            let argv: Vec<_> =
                [leak(b"offlink")].into_iter().chain(options).collect::<Result<_>>()?;
            unsafe {
                (llvm.api.LLVMParseCommandLineOptions)(argv.len() as _, argv.as_ptr(), c"".as_ptr())
            };
        }
        Ok(llvm)
    }

    pub fn context(&'static self) -> Context {
        let raw = unsafe { (self.api.LLVMContextCreate)() };
        Context { llvm: self, raw }
    }

    /// `backend` is LLVM's name for a code generator, such as `AMDGPU`.
    pub fn load_backend(&self, backend: &str) {
        for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
            // SAFETY: these all take nothing and return nothing, and may be called again.
            let find = |name: String| unsafe { self.library.get::<unsafe extern "C" fn()>(&name) };
            // AMD's builds up to ROCm 7.0 export only the functions that load every code generator.
            let every = |_| find(format!("LLVMInitializeAll{part}s"));
            if let Ok(initialise) = find(format!("LLVMInitialize{backend}{part}")).or_else(every) {
                unsafe { initialise() };
            }
        }
    }

    pub fn machine(
        &'static self,
        backend: &str,
        [triple, cpu, features]: [&str; 3],
        level: LLVMCodeGenOptLevel,
        code_model: LLVMCodeModel,
    ) -> Result<Machine> {
        self.load_backend(backend);
        let (triple, cpu, features) =
            (CString::new(triple)?, CString::new(cpu)?, CString::new(features)?);
        let mut target = null_mut();
        self.checked(|error| unsafe {
            (self.api.LLVMGetTargetFromTriple)(triple.as_ptr(), &mut target, error)
        })?;
        let [triple, cpu, features] = [&triple, &cpu, &features].map(|text| text.as_ptr());
        let pic = LLVMRelocMode::LLVMRelocPIC;
        let raw = unsafe {
            (self.api.LLVMCreateTargetMachine)(
                target, triple, cpu, features, level, pic, code_model,
            )
        };
        Ok(Machine { llvm: self, raw })
    }

    /// Runs a call that returns true on failure, and then leaves a message.
    pub(super) fn checked(&self, call: impl FnOnce(*mut *mut c_char) -> LLVMBool) -> Result<()> {
        let mut message = null_mut();
        let failed = call(&mut message) != 0;
        let text = unsafe { self.take_message(message) };
        if failed { Err(anyhow!("{text}")) } else { Ok(()) }
    }

    /// # Safety
    /// `message` must be null, or a string that LLVM has handed over.
    pub(super) unsafe fn take_message(&self, message: *mut c_char) -> BString {
        if message.is_null() {
            return BString::default();
        }
        let text = unsafe { CStr::from_ptr(message) }.to_bytes().into();
        unsafe { (self.api.LLVMDisposeMessage)(message) };
        text
    }

    /// # Safety
    /// `buffer` must be one that LLVM has handed over.
    pub(super) unsafe fn take_buffer(&self, buffer: LLVMMemoryBufferRef) -> BString {
        unsafe {
            let (start, size) =
                ((self.api.LLVMGetBufferStart)(buffer), (self.api.LLVMGetBufferSize)(buffer));
            let bytes = std::slice::from_raw_parts(start.cast::<u8>(), size).into();
            (self.api.LLVMDisposeMemoryBuffer)(buffer);
            bytes
        }
    }
}

impl Context {
    /// While this is on, local values and blocks lose their names, and text cannot be parsed.
    pub fn discard_value_names(&self, discard: bool) {
        unsafe { (self.llvm.api.LLVMContextSetDiscardValueNames)(self.raw, discard.into()) };
    }

    /// Makes debug types that several modules describe into one.
    pub fn merge_debug_types(&self) {
        // LLVMContext::enableDebugTypeODRUniquing(), which LTO calls and the C API lacks. A library
        // that exports only the C API just writes more debug information.
        const NAME: &str = "_ZN4llvm11LLVMContext26enableDebugTypeODRUniquingEv";
        // SAFETY: it takes the context as `this`, and returns nothing.
        if let Ok(enable) =
            unsafe { self.llvm.library.get::<unsafe extern "C" fn(LLVMContextRef)>(NAME) }
        {
            unsafe { enable(self.raw) };
        }
    }

    pub fn empty_module(&self, name: &CStr) -> Module<'_> {
        let raw =
            unsafe { (self.llvm.api.LLVMModuleCreateWithNameInContext)(name.as_ptr(), self.raw) };
        Module { context: self, raw }
    }

    /// Reads text or bitcode in full.
    pub fn parse(&self, code: &[u8]) -> Result<Module<'_>> {
        self.read(code, self.llvm.api.LLVMParseIRInContext)
    }

    /// Reads bitcode, leaving each function's body until it is linked.
    pub fn open_bitcode(&self, code: &[u8]) -> Result<Module<'_>> {
        self.read(code, self.llvm.api.LLVMGetBitcodeModuleInContext)
    }

    fn read(
        &self,
        code: &[u8],
        reader: unsafe extern "C" fn(
            LLVMContextRef,
            LLVMMemoryBufferRef,
            *mut LLVMModuleRef,
            *mut *mut c_char,
        ) -> LLVMBool,
    ) -> Result<Module<'_>> {
        let copy = self.llvm.api.LLVMCreateMemoryBufferWithMemoryRangeCopy;
        let mut raw = null_mut();
        // Both readers take the buffer over.
        self.llvm.checked(|error| unsafe {
            reader(self.raw, copy(code.as_ptr().cast(), code.len(), c"".as_ptr()), &mut raw, error)
        })?;
        Ok(Module { context: self, raw })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        unsafe { (self.llvm.api.LLVMContextDispose)(self.raw) };
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        unsafe { (self.llvm.api.LLVMDisposeTargetMachine)(self.raw) };
    }
}
