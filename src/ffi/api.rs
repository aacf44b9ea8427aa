//! The functions of libLLVM that offlink calls. Each has had the same signature from LLVM 14 on.

use libloading::Library;
use llvm_sys::analysis::LLVMVerifierFailureAction;
use llvm_sys::error::LLVMErrorRef;
use llvm_sys::prelude::*;
use llvm_sys::target_machine::*;
use llvm_sys::transforms::pass_builder::LLVMPassBuilderOptionsRef;
use llvm_sys::{LLVMLinkage, LLVMThreadLocalMode, LLVMUnnamedAddr, LLVMVisibility};
use std::ffi::{c_char, c_int, c_uint};

type Text = *const c_char;
type Message = *mut *mut c_char;
type Buffer = LLVMMemoryBufferRef;
type Module = LLVMModuleRef;
type Type = LLVMTypeRef;
type Value = LLVMValueRef;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            /// # Safety
            /// `library` must be a libLLVM, and must outlive the result.
            pub unsafe fn load(library: &Library) -> Result<Api, libloading::Error> {
                Ok(Api { $($name: unsafe { *library.get(stringify!($name))? },)* })
            }
        }
    };
}

functions! {
    LLVMParseCommandLineOptions(c_int, *const Text, Text);
    LLVMDisposeMessage(*mut c_char);
    LLVMGetErrorMessage(LLVMErrorRef) -> *mut c_char;
    LLVMDisposeErrorMessage(*mut c_char);

    LLVMContextCreate() -> LLVMContextRef;
    LLVMContextDispose(LLVMContextRef);
    LLVMContextSetDiscardValueNames(LLVMContextRef, LLVMBool);

    LLVMCreateMemoryBufferWithMemoryRangeCopy(Text, usize, Text) -> Buffer;
    LLVMGetBufferStart(Buffer) -> Text;
    LLVMGetBufferSize(Buffer) -> usize;
    LLVMDisposeMemoryBuffer(Buffer);

    LLVMModuleCreateWithNameInContext(Text, LLVMContextRef) -> Module;
    LLVMParseIRInContext(LLVMContextRef, Buffer, *mut Module, Message) -> LLVMBool;
    LLVMGetBitcodeModuleInContext(LLVMContextRef, Buffer, *mut Module, Message) -> LLVMBool;
    LLVMGetModuleContext(Module) -> LLVMContextRef;
    LLVMDisposeModule(Module);
    LLVMLinkModules2(Module, Module) -> LLVMBool;
    LLVMVerifyModule(Module, LLVMVerifierFailureAction, Message) -> LLVMBool;
    LLVMPrintModuleToString(Module) -> *mut c_char;
    LLVMWriteBitcodeToMemoryBuffer(Module) -> Buffer;
    LLVMGetModuleFlag(Module, Text, usize) -> LLVMMetadataRef;
    LLVMMetadataAsValue(LLVMContextRef, LLVMMetadataRef) -> Value;
    LLVMGetMDNodeOperands(Value, *mut Value);

    LLVMGetFirstGlobal(Module) -> Value;
    LLVMGetNextGlobal(Value) -> Value;
    LLVMGetFirstGlobalAlias(Module) -> Value;
    LLVMGetNextGlobalAlias(Value) -> Value;
    LLVMGetNamedGlobal(Module, Text) -> Value;
    LLVMGetNamedFunction(Module, Text) -> Value;
    LLVMGetNamedGlobalAlias(Module, Text, usize) -> Value;
    LLVMAddGlobalInAddressSpace(Module, Type, Text, c_uint) -> Value;
    LLVMAddFunction(Module, Text, Type) -> Value;
    LLVMDeleteGlobal(Value);
    LLVMReplaceAllUsesWith(Value, Value);

    LLVMIsAGlobalValue(Value) -> Value;
    LLVMIsAGlobalVariable(Value) -> Value;
    LLVMIsAGlobalAlias(Value) -> Value;
    LLVMIsAConstantExpr(Value) -> Value;
    LLVMIsAConstantInt(Value) -> Value;
    LLVMIsAConstantDataArray(Value) -> Value;
    LLVMGetValueName2(Value, *mut usize) -> Text;
    LLVMSetValueName2(Value, Text, usize);
    LLVMIsDeclaration(Value) -> LLVMBool;
    LLVMGetLinkage(Value) -> LLVMLinkage;
    LLVMSetLinkage(Value, LLVMLinkage);
    LLVMGetVisibility(Value) -> LLVMVisibility;
    LLVMSetVisibility(Value, LLVMVisibility);
    LLVMSetUnnamedAddress(Value, LLVMUnnamedAddr);
    LLVMSetComdat(Value, LLVMComdatRef);
    LLVMGetSection(Value) -> Text;
    LLVMSetSection(Value, Text);
    LLVMSetAlignment(Value, c_uint);
    LLVMGetThreadLocalMode(Value) -> LLVMThreadLocalMode;
    LLVMSetThreadLocalMode(Value, LLVMThreadLocalMode);
    LLVMGetInitializer(Value) -> Value;
    LLVMSetInitializer(Value, Value);
    LLVMAliasGetAliasee(Value) -> Value;
    LLVMAliasSetAliasee(Value, Value);
    LLVMGetNumOperands(Value) -> c_int;
    LLVMGetOperand(Value, c_uint) -> Value;
    LLVMConstIntGetZExtValue(Value) -> u64;
    LLVMGetAsString(Value, *mut usize) -> Text;
    LLVMConstArray(Type, *mut Value, c_uint) -> Value;

    LLVMTypeOf(Value) -> Type;
    LLVMGlobalGetValueType(Value) -> Type;
    // A plain number, as later LLVMs add kinds that llvm-sys's enum may lack.
    LLVMGetTypeKind(Type) -> c_int;
    LLVMGetPointerAddressSpace(Type) -> c_uint;

    LLVMGetTargetFromTriple(Text, *mut LLVMTargetRef, Message) -> LLVMBool;
    LLVMCreateTargetMachine(
        LLVMTargetRef, Text, Text, Text, LLVMCodeGenOptLevel, LLVMRelocMode, LLVMCodeModel
    ) -> LLVMTargetMachineRef;
    LLVMDisposeTargetMachine(LLVMTargetMachineRef);
    LLVMTargetMachineEmitToMemoryBuffer(
        LLVMTargetMachineRef, Module, LLVMCodeGenFileType, Message, *mut Buffer
    ) -> LLVMBool;
    LLVMCreatePassBuilderOptions() -> LLVMPassBuilderOptionsRef;
    LLVMDisposePassBuilderOptions(LLVMPassBuilderOptionsRef);
    LLVMPassBuilderOptionsSetSLPVectorization(LLVMPassBuilderOptionsRef, LLVMBool);
    LLVMRunPasses(Module, Text, LLVMTargetMachineRef, LLVMPassBuilderOptionsRef) -> LLVMErrorRef;
}
