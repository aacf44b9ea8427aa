//! From what LLVM made to device objects: assembles PTX, and puts real names and lines back.

use super::diagnostics::Diagnostics;
use super::image_link::ImageLink;
use crate::cache::Kind;
use crate::exec::in_parallel;
use crate::format::{Elf, dwarf, elf_edit, ptx};
use crate::ir::StandIns;
use crate::kinds;
use crate::llvm::{Output, Product};
use crate::sched::work::{Action, Task, Work};
use crate::toolchain::environment;
use anyhow::Result;
use bstr::BString;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A cubin whose PTX has real paths in it, which other machines are not to see.
static LOCAL_CUBIN: Kind = Kind { remote: false, name: "with paths", ..kinds::ASSEMBLE };
static EMPTY_CUBIN: Kind = kinds::helper("assemble", "probe");
/// From this version of their format on, cubins spell names where they cannot be changed.
const NEW_CUBIN_ABI: u8 = 8;

/// What LLVM made of a unit, or of a whole image.
pub struct Compiled<'a> {
    pub output: Output,
    pub stand_ins: &'a StandIns,
    pub kernels: &'a [BString],
}

#[derive(Default)]
pub struct Objects {
    pub files: Vec<Vec<u8>>,
    pub diagnostics: Diagnostics,
}

impl ImageLink<'_> {
    /// `name` begins the names of the files that `--save-temps` keeps.
    pub(super) fn finish(
        &self,
        product: Product,
        mut compiled: Vec<Compiled>,
        name: &str,
    ) -> Result<Objects> {
        let mut objects = Objects::default();
        for Compiled { output, stand_ins, kernels } in &compiled {
            objects.diagnostics.add(&stand_ins.restore_message(&output.diagnostics), kernels);
        }
        let mut is_restored = vec![product == Product::Bitcode; compiled.len()];
        if product == Product::Ptx {
            let can_edit = self.cubins_can_be_edited(&compiled)?;
            for (unit, is_restored) in compiled.iter_mut().zip(&mut is_restored) {
                *is_restored = !can_edit || ptx::has_debug_data(&unit.output.bytes);
                if *is_restored {
                    unit.output.bytes = unit.stand_ins.restore_ptx(&unit.output.bytes).into();
                }
            }
            let cubins = self.assemble(&compiled, &is_restored, name)?;
            for (unit, cubin) in compiled.iter_mut().zip(cubins) {
                objects
                    .diagnostics
                    .add(&unit.stand_ins.restore_message(&cubin.diagnostics), unit.kernels);
                unit.output = cubin;
            }
        }
        let restore = |(Compiled { output, stand_ins, .. }, is_restored): &(Compiled, bool)| {
            let mut object = output.bytes.to_vec();
            if !is_restored && **stand_ins != StandIns::default() {
                if stand_ins.has_debug_info {
                    dwarf::restore(&mut object, *stand_ins)?;
                }
                elf_edit::rename(&mut object, |name| stand_ins.restore(name))?;
            }
            Ok(object)
        };
        let units = Vec::from_iter(compiled.into_iter().zip(is_restored));
        objects.files = in_parallel(self.session.jobs.limit(), &units, restore)?;
        Ok(objects)
    }

    fn ptxas_args(&self) -> Vec<OsString> {
        let usual = ["-m64", "-c", "--gpu-name", &self.target.arch].map(OsString::from);
        [&usual[..1], &self.command.ptxas.options, &usual[2..], &usual[1..2]].concat()
    }

    /// Whether names can be changed in a cubin, which saves assembling it again. ptxas is asked for
    /// an empty one, as its format depends on both its version and the architecture.
    fn cubins_can_be_edited(&self, compiled: &[Compiled]) -> Result<bool> {
        let has_stand_ins = compiled.iter().find(|unit| *unit.stand_ins != StandIns::default());
        let Some(unit) = has_stand_ins.filter(|_| !self.command.ptxas.has_own_options) else {
            return Ok(false);
        };
        let (ptxas, args, ptx) =
            (self.cuda_tool("ptxas")?, self.ptxas_args(), ptx::header(&unit.output.bytes));
        let key = EMPTY_CUBIN.key().field("ptxas", &ptxas.identity()).field("target", &self.target);
        let key = key.field("environment", &environment::variables(&[environment::OF_CUDA_TOOLS]));
        self.session.cached_if_made_by(&[&ptxas], &key.finish(), || {
            let work = Work {
                tool: ptxas.clone(),
                action: Action::Ptxas { args, ptx, names_files: false },
            };
            let cubin = work.perform(&self.session.workers, &self.session.scratch, false)?.bytes;
            Ok(Elf::parse(cubin.as_slice())?.elf_header().e_ident.abi_version < NEW_CUBIN_ABI)
        })
    }

    fn assemble(
        &self,
        compiled: &[Compiled],
        is_restored: &[bool],
        name: &str,
    ) -> Result<Vec<Output>> {
        let (session, ptxas, args) = (self.session, self.cuda_tool("ptxas")?, self.ptxas_args());
        let environment = environment::variables(&[environment::OF_CUDA_TOOLS]);
        let task = |(unit, is_restored): (&Compiled, &bool)| {
            let ptx = &unit.output.bytes;
            let sources = source_stamps(ptx);
            let has_paths = *is_restored && !sources.is_empty() || name != "unit";
            let key = if has_paths { &LOCAL_CUBIN } else { &kinds::ASSEMBLE }
                .key()
                .field("ptxas", &ptxas.identity())
                .field("options", &args)
                .field("environment", &environment)
                .field("PTX", &blake3::hash(ptx))
                .field("sources", &sources);
            (key.finish(), ptx.len() as u64)
        };
        let tasks = compiled.iter().zip(is_restored).map(task).zip(compiled);
        let tasks: Vec<_> =
            tasks.map(|((key, cost), unit)| Task { key, cost, kernels: unit.kernels }).collect();
        self.run(&tasks, |number| {
            let ptx = compiled[number].output.bytes.clone();
            if session.keeps_files() {
                session.scratch.write(self.file(&format!("{name}-{number}.s")), &ptx)?;
            }
            let (args, names_files) = (args.clone(), self.route.has_unseen_file);
            Ok(Work { tool: ptxas.clone(), action: Action::Ptxas { args, ptx, names_files } })
        })
    }
}

/// With line information, ptxas writes the size and time of each source file into the cubin.
fn source_stamps(ptx: &[u8]) -> Vec<Option<(u64, i64)>> {
    let stamp = |path: &Path| path.metadata().ok().map(|file| (file.len(), file.mtime()));
    ptx::source_files(ptx).map(stamp).collect()
}
