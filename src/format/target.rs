//! Offload kinds and device targets.

use object::elf;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OffloadKind {
    /// Library code that any model may call.
    None,
    OpenMp,
    Cuda,
    Hip,
    Sycl,
}

impl OffloadKind {
    const ALL: [OffloadKind; 5] = [Self::None, Self::OpenMp, Self::Cuda, Self::Hip, Self::Sycl];

    pub fn name(self) -> &'static str {
        ["none", "openmp", "cuda", "hip", "sycl"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<OffloadKind> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// HIP is 3 up to LLVM 20, and 4 after it.
    pub fn from_code(code: u16) -> Option<OffloadKind> {
        match code {
            0..=3 => Some(Self::ALL[usize::from(code)]),
            4 => Some(Self::Hip),
            8 => Some(Self::Sycl),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    Amdgpu,
    Nvptx,
    Cpu,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Target {
    pub triple: String,
    /// With any AMD target-ID features, as in `gfx90a:xnack+`. Empty if the code suits them all.
    pub arch: String,
}

impl Target {
    pub fn new(triple: &str, arch: &str) -> Target {
        let arch = if arch == "generic" { "" } else { arch };
        Target { triple: triple.to_owned(), arch: arch.to_owned() }
    }

    /// The target that a linked image's own header names.
    pub fn of_elf(image: &[u8]) -> anyhow::Result<Target> {
        let file = super::Elf::parse(image)?;
        let (header, endian) = (file.elf_header(), file.endian());
        Ok(match header.e_machine.get(endian) {
            elf::EM_CUDA => {
                // The architecture moved up a byte in version 8 of the cubin format.
                let shift = if header.e_ident.abi_version >= 8 { 8 } else { 0 };
                Target::new(
                    "nvptx64-nvidia-cuda",
                    &format!("sm_{}", header.e_flags.get(endian).0 >> shift & 0xff),
                )
            }
            elf::EM_AMDGPU => {
                let id = super::amdgpu_note::target_id(image)?;
                let (triple, arch) = id.split_once("--").unwrap_or(("amdgcn-amd-amdhsa", ""));
                Target::new(triple, arch)
            }
            elf::EM_AARCH64 => Target::new("aarch64-unknown-linux-gnu", ""),
            elf::EM_X86_64 => Target::new("x86_64-unknown-linux-gnu", ""),
            other => anyhow::bail!("its ELF machine is {}", other.0),
        })
    }

    /// The first part of the triple.
    pub fn machine(&self) -> &str {
        self.triple.split('-').next().unwrap_or_default()
    }

    /// `None` for targets that offlink does not link.
    pub fn family(&self) -> Option<Family> {
        match self.machine() {
            _ if self.arch == "amdgcnspirv" => None,
            "nvptx64" => Some(Family::Nvptx),
            "x86_64" | "aarch64" => Some(Family::Cpu),
            machine => {
                (machine == "amdgcn" || machine.starts_with("amdgpu")).then_some(Family::Amdgpu)
            }
        }
    }

    pub fn processor(&self) -> &str {
        self.arch.split(':').next().unwrap_or_default()
    }

    fn id_features(&self) -> impl Iterator<Item = &str> {
        self.arch.split(':').skip(1)
    }

    /// The target-ID features as LLVM spells them: `+xnack` for `xnack+`.
    pub fn llvm_features(&self) -> impl Iterator<Item = String> {
        self.id_features().filter_map(|feature| {
            let (name, sign) = feature.split_at_checked(feature.len().checked_sub(1)?)?;
            Some(format!("{sign}{name}"))
        })
    }

    /// Whether code built for `self` may go into an image for `image`.
    pub fn runs_on(&self, image: &Target) -> bool {
        let fits = || {
            self.processor() == image.processor()
                && self.id_features().all(|needed| image.id_features().any(|has| has == needed))
        };
        self.triple == image.triple && (self.arch.is_empty() || fits())
    }

    /// The target with the features of both, if they are of one processor and do not conflict.
    pub fn narrowed_to(&self, other: &Target) -> Option<Target> {
        let features: BTreeSet<_> = self.id_features().chain(other.id_features()).collect();
        let names: BTreeSet<_> = features.iter().map(|f| f.trim_end_matches(['+', '-'])).collect();
        let is_alike = self.triple == other.triple && self.processor() == other.processor();
        let arch = [self.processor()].into_iter().chain(features.iter().copied());
        (is_alike && names.len() == features.len())
            .then(|| Target::new(&self.triple, &Vec::from_iter(arch).join(":")))
    }

    /// A name for files, free of anything that a tool could misread.
    pub fn file_stem(&self) -> String {
        let name = format!("{}-{}", self.triple, self.arch);
        let odd = |c: char| !c.is_ascii_alphanumeric() && !"+-_".contains(c);
        name.strip_suffix('-').filter(|_| self.arch.is_empty()).unwrap_or(&name).replace(odd, "_")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.arch.is_empty() { &self.triple } else { &self.arch })
    }
}
