//! The device stages: a group of modules to one linked image.

mod build;
mod cpu;
mod diagnostics;
mod linker;
mod llvm_options;
mod lto;
mod options;
mod selection;

use crate::args::Request;
use crate::args::Scoped;
use crate::cache::KeyBuilder;
use crate::format::target::{Family, OffloadKind, Target};
use crate::input::extract::{self, Module};
use crate::input::files;
use crate::input::files::InputFile;
use crate::input::group::Group;
use crate::ir::Obstacle;
use crate::kinds;
use crate::output::OutputFile;
use crate::report::ImageReport;
use crate::session::ForStock;
use crate::session::Session;
use crate::stage::{Basis, Staged, Uncacheable};
use crate::toolchain::environment;
use crate::toolchain::{Tool, find_cuda_tool, libraries::dirs_in};
use anyhow::Context;
use anyhow::{Result, ensure};
use bstr::BString;
use options::Options;
use selection::Selection;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};

#[derive(Clone, Serialize, Deserialize)]
pub struct Image {
    pub target: Target,
    /// The offload models that register it. None, if no module was needed after all.
    pub kinds: Vec<OffloadKind>,
    pub bytes: BString,
    pub diagnostics: BString,
    pub side_files: Vec<OutputFile>,
    /// What archive members that were left out would register, were the host link to take them.
    pub left_out: Vec<BString>,
    units: usize,
    not_split: Option<Obstacle>,
}

impl Image {
    pub fn new(target: Target, kinds: Vec<OffloadKind>, bytes: BString) -> Image {
        let (diagnostics, side_files, left_out) = Default::default();
        Image { target, kinds, bytes, diagnostics, side_files, left_out, units: 0, not_split: None }
    }
}

pub fn link_group(
    session: &Session,
    request: &Request,
    group: &Group,
    inputs: &[InputFile],
) -> Result<Staged<Image>> {
    let link = ImageLink::new(session, request, group, inputs)?;
    let image = link.link()?;
    Ok(std::mem::take(&mut *crate::lock(&link.basis)).with(image))
}

pub fn describe_group(
    session: &Session,
    request: &Request,
    group: &Group,
    inputs: &[InputFile],
) -> Result<String> {
    let origins: Vec<_> = group.modules.iter().map(|module| module.origin().into()).collect();
    let args = ImageLink::new(session, request, group, inputs)?.driver_args(&origins, true);
    Ok(crate::exec::describe(std::process::Command::new(&session.toolchain.clang).args(args)))
}

/// The images of `--override-image`, which are used as they are.
pub fn read_overrides(session: &Session, request: &Request) -> Result<Vec<Image>> {
    let read = |(kind, path): &(OffloadKind, std::path::PathBuf)| {
        let image =
            session.watch.hash(path).and_then(|_| std::fs::read(path)).map_err(anyhow::Error::from);
        let image = image.and_then(|bytes| Ok((Target::of_elf(&bytes)?, bytes)));
        let (target, bytes) =
            image.with_context(|| format!("cannot use {} as a device image", path.display()))?;
        Ok(Image::new(target, vec![*kind], bytes.into()))
    };
    request.override_images.iter().map(read).collect()
}

/// The link of one image.
pub struct ImageLink<'a> {
    session: &'a Session<'a>,
    request: &'a Request,
    basis: Mutex<Basis>,
    group: &'a Group,
    host_inputs: &'a [InputFile],
    options: Options,
    /// Bitcode that the wrapper's options name, then the device linker's own inputs.
    libraries: Vec<Module>,
    linker_inputs: Vec<Module>,
    /// Why the toolchain's own LTO must be used, if it must.
    needs_their_lto: Option<String>,
}

impl<'a> ImageLink<'a> {
    pub fn new(
        session: &'a Session<'a>,
        request: &'a Request,
        group: &'a Group,
        host_inputs: &'a [InputFile],
    ) -> Result<Self> {
        let target = &group.target;
        let mut options = Options::new(request, &session.toolchain.profile, target, group.family)?;
        if let Some(unknown) = llvm_options::unknown_option(session, &options.llvm)? {
            options.leave_to_driver(OsStr::from_bytes(&unknown), false);
        }
        let named = request.device.libraries.iter().filter(|(of, _)| of.runs_on(target));
        let named: Vec<_> = named
            .map(|(_, path)| InputFile { path: path.clone(), is_lazy: false, arg: None })
            .collect();
        let libraries = extract::extract(session, &named, Some(target))?.value;

        let mut linker_inputs = Vec::new();
        if group.family != Family::Cpu {
            let from_environment =
                dirs_in("LIBRARY_PATH").into_iter().filter(|_| group.family == Family::Nvptx);
            let dirs: Vec<_> = from_environment
                .chain(session.toolchain.device_library_dirs(&target.triple))
                .collect();
            let found = files::find(&options.linker, &dirs, session.watch)?;
            if let Some(library) = found.missing_libraries.first() {
                options.leave_to_driver(&crate::exec::joined("-l", library), false);
            }
            linker_inputs = extract::extract(session, &found.files, Some(target))?.value;
            // NVIDIA's libraries are host objects, which only nvlink can look into.
            if linker_inputs.iter().any(|module| module.label().target != *target) {
                options.needs_driver.get_or_insert("a device library of fat binaries".into());
            }
        }
        let needs_their_lto = match &options.needs_driver {
            _ if session.toolchain.lib_llvm.is_none() => {
                Some("a toolchain without a shared libLLVM".to_owned())
            }
            // Where stock's wrapper does LTO itself, the driver's options cannot bear on it.
            Some(_)
                if session.toolchain.profile.lto_in_wrapper
                    && options.uncacheable.is_none()
                    && linker_inputs.is_empty() =>
            {
                None
            }
            reason => reason.clone(),
        };
        let link = ImageLink {
            session,
            request,
            basis: Mutex::default(),
            group,
            host_inputs,
            options,
            libraries,
            linker_inputs,
            needs_their_lto,
        };
        match &link.options.uncacheable {
            Some(reason) if session.toolchain.profile.lto_in_wrapper && link.has_bitcode() => {
                Err(ForStock(reason.clone()).into())
            }
            _ => Ok(link),
        }
    }

    fn doubt(&self, doubt: Uncacheable) {
        crate::lock(&self.basis).doubts.push(doubt);
    }

    fn name(&self) -> String {
        self.group.target.to_string()
    }

    /// A name in the scratch directory.
    fn file(&self, name: &str) -> String {
        format!("{}.{name}", self.group.target.file_stem())
    }

    fn modules(&self) -> impl Iterator<Item = &Module> {
        self.group.modules.iter().chain(&self.libraries).chain(&self.linker_inputs)
    }

    fn has_bitcode(&self) -> bool {
        self.modules().any(|module| module.scanned().is_bitcode)
    }

    fn features(&self) -> impl Iterator<Item = String> {
        let given = Scoped::select(&self.request.device.features, &self.group.target)
            .filter_map(|list| list.to_str());
        // LLVM 19 leaves target-ID features to the functions' own attributes.
        let of_target = self
            .group
            .target
            .llvm_features()
            .filter(|_| !self.session.toolchain.profile.lto_in_wrapper);
        given.flat_map(|list| list.split(',')).map(String::from).chain(of_target)
    }

    fn cuda_tool(&self, name: &str) -> Result<Arc<Tool>> {
        self.session.tool(&find_cuda_tool(
            name,
            self.options.cuda_path.as_deref(),
            self.session.watch,
        )?)
    }

    /// Adds all that the image depends on, but for the files that a CPU image's linker reads.
    fn key(&self, key: KeyBuilder) -> Result<KeyBuilder> {
        let (session, options) = (self.session, &self.options);
        let identities: Vec<_> = self.modules().map(Module::identity).collect();
        for module in self.modules() {
            session.recorder.fact(
                format!("device code for {} in {}", self.name(), module.origin()),
                &module.scanned().hash,
            );
        }
        let lib_llvm = session
            .toolchain
            .lib_llvm
            .as_ref()
            .filter(|_| self.has_bitcode())
            .map(|_| session.lib_llvm());
        let tools = self
            .linking_tools()?
            .into_iter()
            .map(Ok)
            .chain(lib_llvm)
            .map(|tool| Ok(tool?.identity()));
        // Paths are left out where they only lead to tools and libraries that count by content.
        let driver: Vec<_> = options
            .driver
            .iter()
            .filter(|arg| !arg.as_encoded_bytes().starts_with(b"--cuda-path="))
            .collect();
        let beside = options
            .has_side_files
            .then(|| std::path::absolute(self.request.host.output()))
            .transpose()?;
        Ok(key
            .field("target", &self.group.target)
            .field("version", &session.toolchain.major)
            .field("modules", &identities)
            .field("tools", &tools.collect::<Result<Vec<_>>>()?)
            .field(
                "options",
                &(driver, self.features().collect::<Vec<_>>(), self.request.device.embed_bitcode),
            )
            .field("split", &session.settings.split)
            .field(
                "side files",
                &beside
                    .as_ref()
                    .map(|path| (path.as_os_str(), self.request.host.output().as_os_str())),
            )
            .field(
                "environment",
                &environment::variables(&[environment::OF_CLANG, environment::OF_CUDA_TOOLS]),
            ))
    }

    pub fn link(&self) -> Result<Image> {
        let session = self.session;
        let image = if let Some(reason) = self.options.uncacheable.as_ref() {
            self.doubt(Uncacheable::because(reason));
            self.build(None)?.value
        } else if self.group.family == Family::Cpu && self.links_directly() {
            self.link_for_cpu()?
        } else if self.request.save_temps
            || self.group.family == Family::Cpu && !self.request.device.embed_bitcode
        {
            // The files to be saved must be made; and only the driver knows what its CPU link reads.
            self.doubt(Uncacheable::because(
                self.options
                    .needs_driver
                    .as_deref()
                    .or(self.needs_their_lto.as_deref())
                    .unwrap_or("--save-temps"),
            ));
            self.build(None)?.value
        } else {
            let is_whole = (self.needs_their_lto.is_some() || session.settings.split.is_none())
                && !self.options.has_side_files;
            let key = self
                .key(if is_whole { &kinds::WHOLE_IMAGE } else { &kinds::IMAGE }.key())?
                .finish();
            let image: Image = session.cache.get_or_compute(&key, || self.build(None))?;
            ensure!(
                image.side_files.is_empty() || self.options.has_side_files,
                "a cached image names files that this link does not write"
            );
            image.side_files.iter().try_for_each(OutputFile::write)?;
            image
        };
        session.recorder.image(ImageReport {
            target: self.name(),
            units: image.units,
            not_split: image.not_split.clone(),
        });
        Ok(image)
    }

    fn links_directly(&self) -> bool {
        let uses_their_lto = self.needs_their_lto.is_some() && self.has_bitcode();
        self.options.needs_driver.is_none() && !uses_their_lto && !self.request.device.embed_bitcode
    }
}
