//! Makes an image that is not in the cache: split if it can be, else whole.

use super::candidates::Unwanted;
use super::held_back::is_refusal;
use super::image_link::{Built, ImageLink};
use super::route::Caching;
use super::selection::{Selection, complained_of};
use super::split::Split;
use super::{Image, Unplanned};
use crate::args::linker::Role;
use crate::elf_linker::{Flavour, Linker};
use crate::exec::{ToolFailed, in_parallel};
use crate::format::symbols::Symbol;
use crate::format::target::Family;
use crate::llvm::Rejected;
use crate::obstacle::{Obstacle, Refusal};
use crate::plan::Grain;
use crate::session::ForStock;
use crate::stage::{Basis, Uncacheable};
use anyhow::{Result, anyhow};
use bstr::{BString, ByteSlice};

pub const FAILED_MEMBER: &str = "an archive member that failed to link";
const FAILED_TOOL: &str = "a tool that failed on the units";

/// Turning this many bytes of data into text and back takes as long as compiling one byte of code.
const DATA_PER_CODE: u64 = 50;

/// How an attempt to split ended.
enum Attempt {
    Done(Box<Built>),
    Refused(Refusal),
    /// The units failed, for a reason that may not come again.
    Failed(anyhow::Error),
}

impl ImageLink<'_> {
    fn symbols(&self) -> Result<Vec<Vec<Symbol>>> {
        in_parallel(self.session.jobs.limit(), &self.modules, |module| module.symbols(self.session))
    }

    pub(super) fn roots(&self) -> Vec<BString> {
        self.command
            .line
            .all(Role::Undefined)
            .map(|arg| arg.value.as_encoded_bytes().into())
            .collect()
    }

    /// `grain` is `None` for a whole image.
    pub(super) fn build(&self, grain: Option<Grain>) -> Result<Built> {
        let (symbols, roots) = (self.symbols()?, self.roots());
        let (mut unwanted, mut faults) = (Unwanted::default(), Vec::new());
        loop {
            let keeping =
                |more: &[_]| Selection::new(self, &symbols, &[&roots, more].concat(), &unwanted);
            let selection = keeping(&[]);
            let built = match &self.named_by_host_code(&selection)?[..] {
                [] => self.build_from(&selection, grain),
                names => match self.build_from(&keeping(names), grain) {
                    // A wrapper that optimises keeps none of them, and its link may work.
                    Err(error) if self.command.lto.is_the_wrappers && is_refusal(&error) => {
                        self.build_from(&selection, grain)
                    }
                    built => built,
                },
            };
            match built {
                Ok(mut built) => {
                    let left_out = &mut built.image.left_out;
                    (left_out.faults, left_out.is_loss) = (faults, unwanted.has_kernels());
                    // What the failed tries read is not known, and the host may take those yet.
                    if left_out.is_loss || built.linked.is_none() && !left_out.faults.is_empty() {
                        built.doubts.push(Uncacheable::because(FAILED_MEMBER));
                    }
                    return Ok(built);
                }
                Err(error) => {
                    // A member that nothing needs must not fail the link.
                    let culprits = selection.optional_members_behind(&error);
                    if !unwanted.add(self, &symbols, culprits) {
                        return Err(selection.explain(error));
                    }
                    faults = selection.faults(&error);
                }
            }
        }
    }

    fn build_from(&self, selection: &Selection, grain: Option<Grain>) -> Result<Built> {
        selection.check()?;
        if selection.is_empty() {
            return Ok(Built { image: selection.image(), linked: None, doubts: Vec::new() });
        }
        let Some(grain) = grain.filter(|_| selection.bitcode().next().is_some()) else {
            return self.build_whole(selection);
        };
        let (mut built, refusal) = match self.try_split(selection, grain)? {
            Attempt::Done(built) => return Ok(*built),
            Attempt::Refused(refusal) => (self.build_whole(selection)?, refusal),
            Attempt::Failed(error) => {
                (self.whole_after_fault(selection, &error)?, Obstacle::UnitsFailed.into())
            }
        };
        self.session.recorder.bypass(&format!("not split: {}", refusal.obstacle), None);
        built.image.refusal = Some(refusal);
        Ok(built)
    }

    /// The next link may split after all, so this image is stored only as a whole one.
    fn whole_after_fault(&self, selection: &Selection, fault: &anyhow::Error) -> Result<Built> {
        let mut built = match self.route.caching {
            Caching::ByKey if self.doubts()?.is_empty() => {
                let mut basis = Basis::default();
                let image: Image = self.cached_as_made(&mut basis, Some(self.key(None)?), None)?;
                Built { image, linked: None, doubts: basis.doubts }
            }
            _ => self.build_whole(selection)?,
        };
        built.doubts.push(Uncacheable::about(FAILED_TOOL, format!("{fault:#}")));
        Ok(built)
    }

    fn obstacle(&self, selection: &Selection) -> Option<Refusal> {
        // Native code would call into units and share their work-group memory. Its place among them
        // would decide between weak definitions, and the order of constructors.
        let native = selection.native().next();
        let native = native.map(|taken| Obstacle::NativeCode.in_module(taken.number));
        let of_linker = || self.is_cpu_lto_unlike_gnus().then(|| Obstacle::CpuLinker.into());
        let of_route = self.route.obstacle.clone().map(Refusal::from);
        of_route.or(native).or_else(|| bulk_data(selection)).or_else(of_linker)
    }

    /// lld and mold run the libraries' constructors before those of the code that they optimise, and
    /// lld optimises host bitcode together with it. Units cannot be made to do either.
    fn is_cpu_lto_unlike_gnus(&self) -> bool {
        let flavour =
            || anyhow::Ok(Linker::at(self.session, self.linker()?.path.as_ref())?.flavour());
        self.family == Family::Cpu
            && !self.command.lto.is_the_wrappers
            && flavour().is_ok_and(|flavour| !matches!(flavour, Flavour::Gnu | Flavour::Gold))
    }

    /// How many units the image would have.
    pub(super) fn count_units(&self) -> Result<Result<usize, Refusal>> {
        let symbols = self.symbols()?;
        let selection = Selection::new(self, &symbols, &self.roots(), &Unwanted::default());
        selection.check()?;
        Ok(match (self.session.settings.split, self.obstacle(&selection)) {
            (_, Some(refusal)) => Err(refusal),
            _ if selection.bitcode().next().is_none() => Ok(0),
            (None, _) => Ok(1),
            (Some(grain), _) => {
                Split::plan(self, &selection, grain)?.map(|split| split.plan.units.len())
            }
        })
    }

    fn try_split(&self, selection: &Selection, grain: Grain) -> Result<Attempt> {
        if let Some(refusal) = self.obstacle(selection) {
            return Ok(Attempt::Refused(refusal));
        }
        if self.family == Family::Amdgpu {
            self.expect_linker()?;
        }
        let mut split = match Split::plan(self, selection, grain) {
            Ok(Ok(split)) => split,
            Ok(Err(refusal)) => return Ok(Attempt::Refused(refusal)),
            // Damaged bitcode is the user's to hear of.
            Err(error) if error.is::<Rejected>() || error.is::<ForStock>() => return Err(error),
            Err(error) => return Ok(Attempt::Failed(error)),
        };
        loop {
            let attempt = self.link_units(selection, &mut split)?;
            let Attempt::Done(built) = &attempt else { return Ok(attempt) };
            match split.reconsider(&built.image.bytes) {
                Err(error) => return Ok(Attempt::Failed(error)),
                Ok(Ok(true)) if built.doubts.is_empty() => {}
                Ok(Ok(true)) => return Ok(Attempt::Failed(anyhow!(FAILED_TOOL))),
                Ok(Ok(false)) => return Ok(attempt),
                Ok(Err(refusal)) => return Ok(Attempt::Refused(refusal)),
            }
        }
    }

    fn link_units(&self, selection: &Selection, split: &mut Split) -> Result<Attempt> {
        let link = |split: &mut Split| self.link_objects(selection, split.compile()?);
        let mut built = link(split);
        if let Some(error) = built.as_ref().err().filter(|_| split.has_callees()) {
            let (why, is_lasting) = (format!("{error:#}"), is_lasting(error));
            if let Err(refusal) = split.stop_cutting() {
                return Ok(Attempt::Refused(refusal));
            }
            self.session.recorder.bypass("functions not split from their callers", Some(why));
            built = link(split).map(|mut built| {
                built.doubts.extend((!is_lasting).then(|| Uncacheable::because(FAILED_TOOL)));
                built
            });
        }
        let error = match built {
            Ok(mut built) => {
                built.image.units = split.plan.units.len();
                return Ok(Attempt::Done(Box::new(built)));
            }
            Err(error) => error,
        };
        // Only by knowing a value could the whole program drop a reference that a unit keeps.
        // A CPU image's linker may also need its own LTO, to read a library.
        let is_certain = !split.plan.hides_values && self.family != Family::Cpu;
        if is_certain && selection.undefined_in(&error).next().is_some() {
            return Err(error);
        }
        if is_lasting(&error) {
            self.session.recorder.note(format!("the units for {} failed: {error:#}", self.target));
            return Ok(Attempt::Refused(Obstacle::UnitsFailed.into()));
        }
        Ok(Attempt::Failed(error))
    }
}

/// Whether an error follows from the units alone, and so would happen again.
fn is_lasting(error: &anyhow::Error) -> bool {
    // nvlink says so if a callee has more registers than a kernel's launch bounds allow.
    let is_over_bounds = |failed: &ToolFailed| failed.output.contains_str("max regcount");
    error.is::<Rejected>()
        || error.downcast_ref().is_some_and(is_over_bounds)
        || error.is::<Unplanned>()
        || complained_of(error).next().is_some()
}

/// The module with the most data, if splitting would spend more on data than it could save on code.
fn bulk_data(selection: &Selection) -> Option<Refusal> {
    let scanned = || selection.bitcode().map(|taken| taken.module.scanned());
    let data: u64 = scanned().map(|module| module.data_size).sum();
    let code: u64 = scanned().map(|module| module.size - module.data_size).sum();
    let largest = selection.bitcode().max_by_key(|taken| taken.module.scanned().data_size)?;
    (data > code * DATA_PER_CODE).then(|| Obstacle::MostlyData.in_module(largest.number))
}
