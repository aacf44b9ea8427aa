//! The `wrap` stage: for each offload model, one host object with its images and one with the code
//! that registers them. That code is the same for every program.

use super::registration;
use crate::args::Request;
use crate::device::Image;
use crate::exec::joined;
use crate::format::entries::Layout;
use crate::format::image_object::ImageObject;
use crate::format::target::{OffloadKind, Target};
use crate::format::{bundle, container};
use crate::input::group::{self, Group};
use crate::kinds;
use crate::session::Session;
use crate::toolchain::find_cuda_tool;
use anyhow::{Result, bail};
use bstr::BString;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// What [`Wrap::registration_code`] gave for each model.
pub type Code = Vec<(OffloadKind, BString)>;

fn of_kind(images: &[Image], kind: OffloadKind) -> Vec<(&Target, &[u8])> {
    images
        .iter()
        .filter(|image| image.kinds.contains(&kind))
        .map(|image| (&image.target, image.bytes.as_slice()))
        .collect()
}

fn kinds_of(images: &[Image]) -> BTreeSet<OffloadKind> {
    images.iter().flat_map(|image| image.kinds.iter().copied()).collect()
}

pub struct Wrap<'a> {
    session: &'a Session<'a>,
    request: &'a Request,
    layout: Layout,
    /// The offload models whose registration code may be needed.
    models: BTreeSet<OffloadKind>,
}

impl<'a> Wrap<'a> {
    pub fn new(
        session: &'a Session<'a>,
        request: &'a Request,
        groups: &[Group],
        overrides: &[Image],
    ) -> Self {
        let modules = || groups.iter().flat_map(|group| &group.modules);
        let profile = session.toolchain.profile;
        let layout =
            group::usual_layout(modules(), profile).map_or(profile.usual_entries, |it| it.1);
        let mut models = kinds_of(overrides);
        models.extend(modules().map(|module| module.label().kind));
        models.retain(|kind| *kind != OffloadKind::None && !request.fatbin_only);
        Wrap { session, request, layout, models }
    }

    /// Returns the objects for the host link.
    pub fn objects(&self, images: &[Image], code: &Code) -> Result<Vec<PathBuf>> {
        let session = self.session;
        let _span = session.recorder.span("wrap", "images");
        let mut objects = Vec::new();
        for (kind, code) in code.iter().filter(|(kind, _)| kinds_of(images).contains(kind)) {
            let object =
                ImageObject::new(&self.request.host_triple(), *kind, self.layout.section(*kind))?;
            let data = match kind {
                OffloadKind::OpenMp => object
                    .with_openmp(&of_kind(images, *kind), self.request.host.is_relocatable())?,
                _ => object.with_fat_binary(&self.fat_binary(images, *kind)?)?,
            };
            objects.push(session.scratch.write(format!("{}-registration.o", kind.name()), code)?);
            objects.push(session.scratch.write(format!("{}-images.o", kind.name()), &data)?);
        }
        Ok(objects)
    }

    pub fn registration_code(&self) -> Result<Code> {
        let (host, layout) = (self.request.host_triple(), self.layout);
        let code = |kind: &OffloadKind| {
            let key = kinds::WRAP.key().field("code", &(&host, kind, layout)).finish();
            let write = || Ok(registration::object(&host, *kind, layout)?.into());
            Ok((*kind, self.session.cached(&key, write)?))
        };
        self.models.iter().map(code).collect()
    }

    /// All that `--emit-fatbin-only` writes. `None` if there is no device code.
    pub fn sole_fat_binary(&self, images: &[Image]) -> Result<Option<BString>> {
        match (Vec::from_iter(kinds_of(images)).as_slice(), images) {
            ([], _) => Ok(None),
            ([OffloadKind::OpenMp], [image]) => {
                Ok(Some(container::write_openmp(&image.target, &image.bytes).0.into()))
            }
            ([kind @ (OffloadKind::Cuda | OffloadKind::Hip)], _) => {
                self.fat_binary(images, *kind).map(Some)
            }
            _ => bail!("--emit-fatbin-only takes one CUDA or HIP program, or one OpenMP image"),
        }
    }

    fn fat_binary(&self, images: &[Image], kind: OffloadKind) -> Result<BString> {
        let (session, request, images) = (self.session, self.request, of_kind(images, kind));
        let is_compressed = request.compress
            || std::env::var_os("OFFLOAD_BUNDLER_COMPRESS").is_some_and(|value| value == "1");
        if kind == OffloadKind::Hip && !is_compressed {
            return Ok(bundle::write(session.toolchain.profile.bundle_host, &images).into());
        }
        let name = |target: &Target| format!("{}.{}.image", target.file_stem(), kind.name());
        images
            .iter()
            .try_for_each(|(target, image)| session.scratch.write(name(target), image).map(drop))?;
        let output = format!("{}.fatbin", kind.name());
        let mut command;
        if kind == OffloadKind::Hip {
            command = session.llvm_tool("clang-offload-bundler")?.command();
            let ids: Vec<_> = images.iter().map(|(target, _)| bundle::id(target)).collect();
            command.args([
                "-type=o",
                "-compress",
                &format!("-bundle-align={}", bundle::ALIGNMENT),
                "-input=/dev/null",
            ]);
            command.arg(format!(
                "-targets={},{}",
                session.toolchain.profile.bundle_host,
                ids.join(",")
            ));
            command.args(
                request.compression_level.iter().map(|level| joined("-compression-level=", level)),
            );
            command
                .args(images.iter().map(|(target, _)| joined("-input=", name(target))))
                .arg(joined("-output=", &output));
        } else {
            command = session
                .tool(&find_cuda_tool("fatbinary", request.cuda_path(), session.watch)?)?
                .command();
            command.args(["-64", "--create", &output]);
            // CUDA 13 has dropped the older `--image`.
            command.args(images.iter().map(|(target, _)| {
                let number = target.arch.trim_start_matches("sm_");
                format!("--image3=kind=elf,sm={number},file={}", name(target))
            }));
        }
        session.run(command.current_dir(session.scratch.dir()))?;
        session.scratch.read(&output)
    }
}
