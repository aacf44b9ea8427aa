//! Links an image as one module, as stock does.

use super::assemble::{Compiled, Objects};
use super::image_link::{Built, ImageLink};
use super::selection::Selection;
use super::tools::Step;
use crate::format::bitcode;
use crate::format::target::Family;
use crate::ir::StandIns;
use crate::kinds;
use crate::llvm::{Input, Rejected, Source, WorkerFailed};
use crate::sched::work::Task;
use crate::session::ForStock;
use crate::stage::Uncacheable;
use anyhow::{Context, Result, ensure};

impl ImageLink<'_> {
    pub(super) fn build_whole(&self, selection: &Selection) -> Result<Built> {
        ensure!(
            !self.command.embeds_bitcode || selection.native().next().is_none(),
            "only bitcode can be embedded; compile with -foffload-lto"
        );
        // HIP's default driver links empty archives for a GPU that has no code.
        if selection.modules.is_empty() {
            return self.run_command(selection);
        }
        if selection.bitcode().next().is_none() {
            return self.link_objects(selection, Objects::default());
        }
        // The nvlink wrapper cannot be told to keep a symbol unless it stops before nvlink.
        let is_ours = self.route.compiles_whole
            || self.family == Family::Nvptx
                && (selection.keeps_hidden_symbols()
                    || self.command.line.last(crate::args::linker::Role::Undefined).is_some())
                && !self.has_thin_lto(selection)?;
        let mut built = match is_ours.then(|| self.compile_whole(selection)) {
            None => self.run_command(selection)?,
            Some(Ok(objects)) => self.link_objects(selection, objects)?,
            Some(Err(error)) if error.is::<WorkerFailed>() || error.is::<Rejected>() => {
                if self.command.lto.is_the_wrappers {
                    return Err(error).context(ForStock("an LLVM worker that failed".into()));
                }
                let mut built = self.run_command(selection)?;
                built.doubts.push(Uncacheable::about("an LLVM worker that failed", error));
                built
            }
            Some(Err(error)) => return Err(error),
        };
        built.image.units = 1;
        Ok(built)
    }

    /// A linker compiles each such module by itself, and so writes no single result.
    fn has_thin_lto(&self, selection: &Selection) -> Result<bool> {
        let slot = self.session.jobs.acquire(0);
        let is_thin = selection
            .bitcode()
            .map(|taken| bitcode::is_thin(&taken.module.bytes(self.session, &slot)?));
        Ok(is_thin.collect::<Result<Vec<_>>>()?.contains(&true))
    }

    fn compile_whole(&self, selection: &Selection) -> Result<Objects> {
        let (session, backend) = (self.session, self.backend(Step::Both)?);
        let (modules, fates) = (Vec::from_iter(selection.bitcode().enumerate()), selection.fates());
        let hashes: Vec<_> = modules.iter().map(|(_, taken)| taken.module.scanned().hash).collect();
        let key =
            backend.add_to_key(kinds::LTO.key()).field("modules", &hashes).field("fates", &fates);
        let kernels: Vec<_> =
            modules.iter().flat_map(|(_, taken)| taken.module.registered()).cloned().collect();
        let tasks = [Task { key: key.finish(), cost: 0, kernels: &kernels }];
        let outputs = self.run(&tasks, |_| {
            let slot = session.jobs.acquire(0);
            let input = |(number, taken): &(usize, super::selection::Taken)| {
                Ok(Input {
                    code: taken.module.bytes(session, &slot)?,
                    fates: fates[*number].clone(),
                })
            };
            Ok(backend.work(Source::Modules(modules.iter().map(input).collect::<Result<_>>()?)))
        })?;
        let stand_ins = &StandIns::default();
        let compiled =
            outputs.into_iter().map(|output| Compiled { output, stand_ins, kernels: &kernels });
        self.finish(backend.product(), compiled.collect(), "unit")
    }
}
