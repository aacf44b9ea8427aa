//! Makes an image that is not in the cache: split if it can be, else whole, else by the toolchain.

use super::cpu::CpuLink;
use super::lto::{Lto, Objects};
use super::{Image, ImageLink, Selection};
use crate::args::linker::Role;
use crate::cache::Computed;
use crate::device::diagnostics::Diagnostics;
use crate::format::target::Family;
use crate::ir::Obstacle;
use crate::llvm::WorkerFailed;
use crate::plan::{self, Grain};
use crate::session::ForStock;
use anyhow::{Context, Result, ensure};
use bstr::BString;

impl ImageLink<'_> {
    /// `cpu` is the command that links a CPU image.
    pub(super) fn build(&self, cpu: Option<&CpuLink>) -> Result<Computed<Image>> {
        let symbols = crate::exec::in_parallel(
            self.session.jobs.limit(),
            &self.modules().collect::<Vec<_>>(),
            |m| m.symbols(self.session),
        )?;
        let roots: Vec<_> = self
            .options
            .linker
            .all(Role::Undefined)
            .map(|arg| BString::from(arg.value.as_encoded_bytes()))
            .collect();
        let select =
            |take_all| Selection::new(self.modules().zip(&symbols).collect(), &roots, take_all);
        // On the CPU device, stock gets the same effect by linking each host archive whole.
        let takes_all =
            self.session.toolchain.profile.takes_all_members || self.group.family == Family::Cpu;
        let selection = select(takes_all);
        let built = self.build_from(&selection, cpu);
        // A member that nothing needs must not fail the link with its own undefined symbols.
        if built.is_err() && takes_all {
            let needed = select(false);
            if needed.modules.len() < selection.modules.len() {
                return self.build_from(&needed, cpu);
            }
        }
        built
    }

    fn build_from(&self, selection: &Selection, cpu: Option<&CpuLink>) -> Result<Computed<Image>> {
        let session = self.session;
        selection.check_versions()?;
        // Where stock takes the first of two definitions in silence, its users may rely on that.
        let is_strict =
            !session.toolchain.profile.lto_in_wrapper && self.group.family != Family::Nvptx;
        if is_strict && self.options.needs_driver.is_none() {
            selection.check_duplicates()?;
        }
        let mut image =
            Image::new(self.group.target.clone(), selection.kinds(), BString::default());
        image.left_out = selection.left_out.clone();
        let mut keep = true;
        if !image.kinds.is_empty() {
            let made = match self.make(selection, cpu, &mut image) {
                Err(error)
                    if error.is::<WorkerFailed>() && session.toolchain.profile.lto_in_wrapper =>
                {
                    return Err(error.context(ForStock("an LLVM worker that failed".into())));
                }
                Err(error) if error.is::<WorkerFailed>() => {
                    self.doubt(crate::stage::Uncacheable::about(
                        "an LLVM worker that failed",
                        &error,
                    ));
                    keep = false;
                    self.leave_lto_to_driver(selection, &mut image)
                }
                made => made,
            };
            made.map_err(|error| selection.explain(error))
                .with_context(|| format!("device link for {}", self.name()))?;
        }
        if let Some(reason) = &image.not_split {
            session.recorder.bypass(&format!("not split: {reason}"), None);
        }
        Ok(Computed { value: image, keep: keep && session.tools_are_unchanged() })
    }

    fn make(&self, selection: &Selection, cpu: Option<&CpuLink>, image: &mut Image) -> Result<()> {
        let session = self.session;
        if selection.bitcode().next().is_none() {
            ensure!(
                !self.request.device.embed_bitcode,
                "there is no bitcode to embed; compile with -foffload-lto"
            );
            return self.link_objects(
                selection,
                Objects { files: Vec::new(), diagnostics: Diagnostics::default() },
                cpu,
                image,
            );
        }
        if let Some(reason) = &self.needs_their_lto {
            image.not_split = Some(reason.clone());
            return self.leave_lto_to_driver(selection, image);
        }
        let lto = Lto::new(self, selection);
        if let Some(grain) = session.settings.split {
            let Err(obstacle) = self.make_split(&lto, grain, selection, cpu, image)? else {
                return Ok(());
            };
            image.not_split = Some(obstacle);
        }
        image.units = 1;
        // lld gives each function a section, which the C API cannot, so only lld has stock's bytes.
        if self.group.family == Family::Amdgpu
            && !session.toolchain.profile.lto_in_wrapper
            && !self.request.device.embed_bitcode
        {
            return self.leave_lto_to_driver(selection, image);
        }
        self.link_objects(selection, lto.whole()?, cpu, image)
    }

    fn obstacle_to_splitting(&self, selection: &Selection) -> Option<Obstacle> {
        let obstacles = [
            (self.session.toolchain.profile.is_llvm_14, "LLVM 14"),
            (self.request.device.embed_bitcode, "bitcode embedded for JIT"),
            (self.options.opt_level == 0, "-O0"),
            (
                selection.bitcode().count() < selection.modules.len(),
                "device code compiled without -foffload-lto",
            ),
        ];
        obstacles
            .iter()
            .find(|(applies, _)| *applies)
            .map(|(_, reason)| (*reason).into())
            .or_else(|| self.options.whole_program_option())
    }

    fn make_split(
        &self,
        lto: &Lto,
        grain: Grain,
        selection: &Selection,
        cpu: Option<&CpuLink>,
        image: &mut Image,
    ) -> Result<Result<(), Obstacle>> {
        let summaries = match self
            .obstacle_to_splitting(selection)
            .map_or_else(|| lto.summaries(), |obstacle| Ok(Err(obstacle)))?
        {
            Ok(summaries) => summaries,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let summaries: Vec<_> = summaries.iter().collect();
        let span = self.session.recorder.span("plan", &self.name());
        let plan = match plan::plan(&summaries, &selection.resolution, self.group.family, grain) {
            Ok(plan) if plan.units.is_empty() => return Ok(Err("no kernels".into())),
            Ok(plan) => plan,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        drop(span);
        image.units = plan.units.len();
        match lto
            .split(&plan, &summaries)
            .and_then(|objects| self.link_objects(selection, objects, cpu, image))
        {
            Ok(()) => Ok(Ok(())),
            // Only by knowing a variable's value could the whole program drop a reference that a unit keeps.
            Err(error) if !plan.hides_values && selection.undefined_in(&error).next().is_some() => {
                Err(error)
            }
            Err(error) if error.is::<WorkerFailed>() => Err(error),
            Err(error) => {
                self.session
                    .recorder
                    .note(format!("the units for {} failed: {error:#}", self.name()));
                Ok(Err("its units failed to compile or link".into()))
            }
        }
    }
}
