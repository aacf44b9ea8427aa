//! Why an image is linked whole, and what its user can do about that.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Its text is counted, so it names no file or symbol.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Obstacle {
    Llvm14,
    EmbeddedBitcode,
    NativeCode,
    FatLibrary,
    LinkerOption(String),
    LlvmOption(String),
    LinkerInput,
    NoLld,
    HugeModule,
    MostlyData,
    UnknownIr,
    UnknownMetadata(String),
    SymbolInMetadata,
    ReservedName,
    ModuleAssembly,
    AssemblyNamesSymbol,
    NamedSection,
    Ifunc,
    VariableAlias,
    WeakAlias,
    CpuLinker,
    ConstructedConstant,
    PointerToSharedMemory,
    Sanitiser,
    Profiling,
    TypeTests,
    CodeModel,
    OpenClPrintf,
    UnevenCommons,
    ClashingFlags,
    NoKernels,
    UnitsFailed,
    ConstructedBound,
    CrowdedLaunch,
    OverlookedMemory,
    RuntimeInConstructor,
}

impl Obstacle {
    /// What to change so that the image is split.
    pub fn remedy(&self) -> &'static str {
        use Obstacle::*;
        match self {
            Llvm14 => "use LLVM 19 or later",
            OverlookedMemory => "use LLVM 20 or later",
            RuntimeInConstructor => "set that variable in a target region instead",
            EmbeddedBitcode => "link without -fopenmp-target-jit",
            NativeCode => "compile it with -foffload-lto",
            LinkerOption(_) | LlvmOption(_) | LinkerInput | FatLibrary => {
                "leave it out of the links that you wait for"
            }
            CpuLinker => "have GNU ld link the device code",
            NoLld => "install lld beside clang",
            HugeModule | MostlyData => "move its large tables to the host, or divide the file",
            Sanitiser | Profiling | TypeTests | CodeModel => "compile device code without that",
            OpenClPrintf => "use HIP's or OpenMP's own printf",
            ClashingFlags => "compile all device code with the same ABI options",
            UnevenCommons => "compile with -fno-common",
            UnitsFailed => "see the note below",
            NoKernels => "none is needed",
            UnknownIr | UnknownMetadata(_) | SymbolInMetadata => "report this to offlink's authors",
            ReservedName
            | ModuleAssembly
            | AssemblyNamesSymbol
            | NamedSection
            | Ifunc
            | VariableAlias
            | WeakAlias
            | ConstructedConstant
            | ConstructedBound
            | CrowdedLaunch
            | PointerToSharedMemory => {
                "avoid that in device code, or move it into a shared library of its own"
            }
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        use Obstacle::*;
        f.write_str(match self {
            LinkerOption(name) => return write!(f, "device option {name}"),
            LlvmOption(name) => return write!(f, "LLVM option {name}"),
            UnknownMetadata(name) => return write!(f, "unknown metadata !{name}"),
            Llvm14 => "LLVM 14",
            EmbeddedBitcode => "bitcode embedded for JIT",
            NativeCode => "device code compiled without -foffload-lto",
            FatLibrary => "a device library of fat binaries",
            LinkerInput => "a device linker input that is no module",
            NoLld => "a toolchain with neither libLLVM nor lld",
            HugeModule => "a module of over 256 MiB",
            MostlyData => "a module that is mostly data",
            UnknownIr => "IR that offlink does not understand",
            SymbolInMetadata => "metadata that refers to symbols",
            ReservedName => "reserved symbol names",
            ModuleAssembly => "module-level assembly",
            AssemblyNamesSymbol => "assembly that names a symbol",
            NamedSection => "a named section",
            Ifunc => "ifuncs",
            VariableAlias => "an alias of something other than a function",
            ConstructedConstant => "a constructor of a variable in constant memory",
            ConstructedBound => "one of several constructors that may bound a kernel's stack",
            CrowdedLaunch => {
                "a kernel with dynamic shared memory that might get more static memory"
            }
            OverlookedMemory => "shared memory that LLVM may overlook",
            RuntimeInConstructor => "a device constructor that uses the OpenMP runtime",
            CpuLinker => "a CPU image that lld or mold links",
            WeakAlias => "a weak alias that a library may replace",
            PointerToSharedMemory => "a variable that points to shared memory",
            Sanitiser => "sanitisers",
            Profiling => "profiling",
            TypeTests => "type tests",
            CodeModel => "a code model",
            OpenClPrintf => "OpenCL-style printf",
            UnevenCommons => "common symbols of different sizes or alignments",
            ClashingFlags => "module flags that clash",
            NoKernels => "no kernels",
            UnitsFailed => "its units failed to compile or link",
        })
    }
}

/// An obstacle, and the number of the module that has it, if one has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub obstacle: Obstacle,
    pub module: Option<usize>,
}

impl Obstacle {
    pub fn in_module(self, module: usize) -> Refusal {
        Refusal { obstacle: self, module: Some(module) }
    }
}

impl From<Obstacle> for Refusal {
    fn from(obstacle: Obstacle) -> Refusal {
        Refusal { obstacle, module: None }
    }
}
