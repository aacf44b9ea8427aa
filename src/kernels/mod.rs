//! What each kernel of a linked image asks of the GPU, and how two programs differ in that.

pub mod amdgpu;
mod comparison;
mod cubin;
mod hardware;

pub use comparison::{Compared, Verdict, compare};

use crate::format::target::{Family, Target};
use crate::format::{Elf, symbols};
use anyhow::Result;
use bstr::BString;
use hashbrown::{HashMap, HashSet};
use object::{Object, ObjectSection, ObjectSymbol};
use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Kernel {
    pub symbol: String,
    /// Only a linked GPU image has them.
    #[serde(flatten)]
    pub figures: Option<Figures>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Figures {
    /// Only OpenMP's kernels have one.
    pub mode: Option<Mode>,
    /// For each thread. On AMD GPUs these are the vector registers, with the accumulation registers.
    pub registers: u64,
    /// `registers`, rounded up to the step in which the hardware hands them out.
    pub allocated_registers: u64,
    pub scalar_registers: Option<u64>,
    /// For each work-group.
    pub shared_bytes: u64,
    /// For each thread.
    pub stack_bytes: u64,
    /// Recursion or calls through pointers need more than `stack_bytes`, by an unknown amount.
    pub has_dynamic_stack: bool,
    /// Spilled registers on AMD GPUs; instructions that spill or refill on NVIDIA's.
    pub spills: u64,
    /// The most waves on a SIMD unit, or warps on a multiprocessor, that the figures above allow.
    pub occupancy: u64,
    /// The same, by the scalar registers alone.
    #[serde(skip)]
    pub scalar_occupancy: Option<u64>,
}

/// How OpenMP runs a kernel, from the slowest to the fastest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// One thread runs the region, and wakes the others for each parallel part.
    Generic,
    /// Written as generic, and made SPMD by the optimiser.
    GenericSpmd,
    /// All threads run the region from its start.
    Spmd,
    /// SPMD, with one iteration for each thread.
    NoLoop,
    /// It runs without OpenMP's runtime.
    Bare,
}

impl Mode {
    fn from_code(code: u8) -> Option<Mode> {
        Some(match code {
            0 => Mode::Bare,
            1 => Mode::Generic,
            2 => Mode::Spmd,
            3 => Mode::GenericSpmd,
            6 => Mode::NoLoop,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        ["generic", "generic-spmd", "spmd", "no-loop", "bare"][self as usize]
    }
}

impl Figures {
    /// Each figure's name, and its value as people read it.
    pub fn described(&self) -> [(&'static str, Option<String>); 7] {
        let more = if self.has_dynamic_stack { "+" } else { "" };
        [
            ("mode", self.mode.map(|mode| mode.name().to_owned())),
            ("registers", Some(self.registers.to_string())),
            ("scalar", self.scalar_registers.map(|count| count.to_string())),
            ("shared", Some(self.shared_bytes.to_string())),
            ("stack", Some(format!("{}{more}", self.stack_bytes))),
            ("spills", Some(self.spills.to_string())),
            ("occupancy", Some(self.occupancy.to_string())),
        ]
    }
}

/// The kernels of a linked image, in the order of their symbols.
pub fn read(image: &[u8]) -> Result<Vec<Kernel>> {
    let (file, target) = (Elf::parse(image)?, Target::of_elf(image)?);
    let figures = match target.family() {
        Some(Family::Amdgpu) => amdgpu::figures(image, target.processor())?,
        Some(Family::Nvptx) => cubin::figures(&file, target.processor())?,
        _ => HashMap::new(),
    };
    let modes = modes(&file);
    let kernel = |symbol: String| {
        let mode = modes.get(&*symbol).copied();
        Kernel { figures: figures.get(&symbol).map(|found| Figures { mode, ..*found }), symbol }
    };
    Ok(symbols::elf_kernels(image)?.iter().map(|symbol| kernel(symbol.to_string())).collect())
}

/// The symbols of the kernels whose stacks the runtime must guess.
pub fn without_stack_bound(image: &[u8]) -> Result<HashSet<BString>> {
    let has_no_bound =
        |kernel: &Kernel| kernel.figures.is_some_and(|found| found.has_dynamic_stack);
    Ok(read(image)?.into_iter().filter(has_no_bound).map(|kernel| kernel.symbol.into()).collect())
}

/// The runtime reads a kernel's mode from a variable that is named after the kernel.
fn modes<'a>(file: &Elf<'a>) -> HashMap<&'a str, Mode> {
    // Each name's ending, and the mode's offset in the variable. The second is LLVM 14's.
    const PLACES: [(&str, u64); 2] = [("_kernel_environment", 2), ("_exec_mode", 0)];
    let symbols = file.symbols().chain(file.dynamic_symbols());
    let modes = symbols.filter_map(|symbol| {
        let name = symbol.name().ok()?;
        let (kernel, offset) =
            PLACES.iter().find_map(|(end, offset)| Some((name.strip_suffix(end)?, offset)))?;
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let at = symbol.address().checked_sub(section.address())?.checked_add(*offset)?;
        Some((kernel, Mode::from_code(*section.data().ok()?.get(at as usize)?)?))
    });
    modes.collect()
}
