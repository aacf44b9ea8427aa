//! The device stages: a target's modules to one linked image.
//!
//! Either way in, [`link_group`] for the wrapper or [`link_command`] for lld, comes down to a device
//! linker's command and its inputs. The [`route`] says who does what with them, and `image_link`
//! lists the steps.

mod assemble;
mod build;
mod callees;
mod candidates;
mod command;
pub mod coverage;
mod diagnostics;
mod driver;
pub mod foresight;
mod held_back;
mod host_symbols;
mod image_key;
mod image_link;
mod linkers;
mod llvm_options;
mod misplaced;
mod own_inputs;
mod reasons;
mod route;
mod selection;
mod split;
mod stubs;
mod summaries;
mod tools;
mod unit_texts;
mod whole;

pub use command::Command;

use crate::args::Request;
use crate::format::target::{Family, OffloadKind, Target};
use crate::input::extract;
use crate::input::files::{InputFile, Taking};
use crate::input::group::{self, Group};
use crate::output::OutputFile;
use crate::report::ImageReport;
use crate::session::Session;
use crate::stage::{Basis, Staged, Uncacheable};
use anyhow::{Context, Result};
use bstr::BString;
use driver::Driver;
use image_link::ImageLink;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The finished units are not what was planned, or do not fit together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unplanned(String);

#[derive(Clone, Serialize, Deserialize)]
pub struct Image {
    pub target: Target,
    /// The offload models that register it. None, if no module was needed after all.
    pub kinds: Vec<OffloadKind>,
    pub bytes: BString,
    pub diagnostics: BString,
    pub side_files: Vec<OutputFile>,
    pub left_out: LeftOut,
    units: usize,
    /// Why it was not split, and the number among the link's modules of the one at fault.
    refusal: Option<crate::obstacle::Refusal>,
}

/// The archive members that an image lacks.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct LeftOut {
    /// What they would register, were the host link to take them.
    pub names: Vec<BString>,
    /// If they were tried: the start of a line on each fault, and the number of its module.
    faults: Vec<(String, usize)>,
    /// The first of those lines, with this link's names for the files.
    #[serde(skip)]
    pub described: Vec<String>,
    /// Whether it would not do that another image has them.
    pub is_loss: bool,
}

impl Image {
    /// In the place of `group`'s image, if the program is to do without.
    pub fn absent(group: &Group) -> Image {
        let names = group.registered().map(|(_, name)| name.clone()).collect();
        let empty = Image::new(group.target.clone(), Vec::new(), BString::default());
        Image { left_out: LeftOut { names, ..LeftOut::default() }, ..empty }
    }

    pub fn new(target: Target, kinds: Vec<OffloadKind>, bytes: BString) -> Image {
        let (diagnostics, side_files, left_out, units, refusal) = Default::default();
        Image { target, kinds, bytes, diagnostics, side_files, left_out, units, refusal }
    }
}

/// Links one of the wrapper's images. `inputs` are the host link's. One that `is_spare` is given up
/// if it cannot have all its kernels; the host link's check then tells whether the others will do.
pub fn link_group(
    session: &Session,
    request: &Request,
    group: &Group,
    is_spare: bool,
    inputs: &[InputFile],
) -> Result<Staged<Image>> {
    let (link, basis) = prepare_group(session, request, group, inputs)?;
    let cause = match link.link(basis) {
        Ok(image) if is_spare && image.value.left_out.is_loss => {
            image.value.left_out.described.join("\n")
        }
        Err(error) if is_spare && error.is::<selection::Undefined>() => {
            error.root_cause().to_string()
        }
        result => return result,
    };
    let cause = cause.lines().next().unwrap_or_default();
    let warning =
        format!("offlink: warning: the program gets no image for {}: {cause}\n", group.target);
    let doubts = vec![Uncacheable::because(build::FAILED_MEMBER)];
    let image = Image { diagnostics: warning.into(), ..Image::absent(group) };
    Ok(Basis { doubts, ..Basis::default() }.with(image))
}

/// All that the device stages have to tell the user.
pub fn warnings(request: &Request, groups: &[Group], images: &[Image]) -> Vec<u8> {
    let unmet = group::unmet_wishes(groups, &request.wanted_targets);
    let ours =
        unmet.iter().flat_map(|warning| format!("offlink: warning: {warning}\n").into_bytes());
    ours.chain(images.iter().flat_map(|image| image.diagnostics.iter().copied())).collect()
}

/// What [`link_group`] would do, without doing it.
pub fn foresee_group(
    session: &Session,
    request: &Request,
    group: &Group,
    inputs: &[InputFile],
) -> Result<Staged<ImageReport>> {
    let (link, basis) = prepare_group(session, request, group, inputs)?;
    link.foresee(basis)
}

fn prepare_group<'a>(
    session: &'a Session<'a>,
    request: &Request,
    group: &Group,
    inputs: &[InputFile],
) -> Result<(ImageLink<'a>, Basis)> {
    let mut basis = Basis::default();
    let named = request.device.libraries.iter().filter(|(of, _)| of.runs_on(&group.target));
    let named: Vec<_> =
        named.map(|(_, path)| InputFile::apart(path.clone(), Taking::Always)).collect();
    let libraries = basis.take(extract::extract(session, &named, Some(&group.target))?);
    let modules = [&group.modules[..], &libraries].concat();
    let command = basis.take(Driver { session, request, group, inputs }.command()?);
    if group.family == Family::Cpu {
        // The system's linker may compile host bitcode from these into the image.
        let archives: Vec<_> = inputs.iter().filter(|file| file.is_lazy()).cloned().collect();
        basis.take(extract::extract(session, &archives, None)?);
    }
    Ok((ImageLink::new(session, &group.target, group.family, modules, command)?, basis))
}

/// Does what lld would do with `command`, whose inputs are all the device code.
pub fn link_command(session: &Session, command: Command) -> Result<Staged<Image>> {
    let target = command.amd_target();
    ImageLink::new(session, &target, Family::Amdgpu, Vec::new(), command)?.link(Basis::default())
}

/// The clang command with which stock would link a group.
pub fn describe_group(
    session: &Session,
    request: &Request,
    group: &Group,
    inputs: &[InputFile],
) -> Result<String> {
    let origins = group.modules.iter().map(|module| module.origin().into()).collect();
    let args = Driver { session, request, group, inputs }.args(origins);
    Ok(crate::exec::describe(std::process::Command::new(&session.toolchain.clang).args(args)))
}

/// The images of `--override-image`, which are used as they are.
pub fn read_overrides(session: &Session, request: &Request) -> Result<Vec<Image>> {
    let read = |(kind, path): &(OffloadKind, PathBuf)| {
        let image =
            session.watch.hash(path).and_then(|_| std::fs::read(path)).map_err(anyhow::Error::from);
        let image = image.and_then(|bytes| Ok((Target::of_elf(&bytes)?, bytes)));
        let (target, bytes) =
            image.with_context(|| format!("cannot use {} as a device image", path.display()))?;
        Ok(Image::new(target, vec![*kind], bytes.into()))
    };
    request.override_images.iter().map(read).collect()
}
