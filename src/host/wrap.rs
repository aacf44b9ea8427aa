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

pub struct Wrap<'a> {
    session: &'a Session<'a>,
    request: &'a Request,
    layout: Layout,
    images: &'a [Image],
}

impl<'a> Wrap<'a> {
    pub fn new(
        session: &'a Session<'a>,
        request: &'a Request,
        groups: &[Group],
        images: &'a [Image],
    ) -> Self {
        let (modules, profile) =
            (groups.iter().flat_map(|it| &it.modules), session.toolchain.profile);
        let layout = group::usual_layout(modules, profile).map_or(profile.usual_entries, |it| it.1);
        Wrap { session, request, layout, images }
    }

    fn models(&self) -> BTreeSet<OffloadKind> {
        self.images.iter().flat_map(|image| image.kinds.iter().copied()).collect()
    }

    fn images_of(&self, kind: OffloadKind) -> Vec<(&Target, &[u8])> {
        let images = self.images.iter().filter(|image| image.kinds.contains(&kind));
        images.map(|image| (&image.target, image.bytes.as_slice())).collect()
    }

    /// Returns the objects for the host link.
    pub fn objects(&self) -> Result<Vec<PathBuf>> {
        let (session, host) = (self.session, self.request.host_triple());
        let _span = session.recorder.span("wrap", "images");
        let mut objects = Vec::new();
        for kind in self.models() {
            let key = kinds::WRAP.key().field("code", &(&host, kind, self.layout)).finish();
            let write = || Ok(BString::from(registration::object(&host, kind, self.layout)?));
            let code = session.cached(&key, write)?;
            let object = ImageObject::new(&host, kind, self.layout.section(kind))?;
            let data = match kind {
                OffloadKind::OpenMp => {
                    object.with_openmp(&self.images_of(kind), self.request.host.is_relocatable())?
                }
                _ => object.with_fat_binary(&self.fat_binary(kind)?)?,
            };
            objects.push(session.scratch.write(format!("{}-registration.o", kind.name()), &code)?);
            objects.push(session.scratch.write(format!("{}-images.o", kind.name()), &data)?);
        }
        Ok(objects)
    }

    /// All that `--emit-fatbin-only` writes. `None` if there is no device code.
    pub fn sole_fat_binary(&self) -> Result<Option<BString>> {
        match (Vec::from_iter(self.models()).as_slice(), self.images) {
            ([], _) => Ok(None),
            ([OffloadKind::OpenMp], [image]) => {
                Ok(Some(container::write_openmp(&image.target, &image.bytes).0.into()))
            }
            ([kind @ (OffloadKind::Cuda | OffloadKind::Hip)], _) => {
                self.fat_binary(*kind).map(Some)
            }
            _ => bail!("--emit-fatbin-only takes one CUDA or HIP program, or one OpenMP image"),
        }
    }

    fn fat_binary(&self, kind: OffloadKind) -> Result<BString> {
        let (session, request, images) = (self.session, self.request, self.images_of(kind));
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
