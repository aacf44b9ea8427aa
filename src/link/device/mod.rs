//! The device stages: a group of modules to one linked image.

mod linker;
mod lto;
mod options;
mod selection;
pub mod slurm;
mod work;

use super::diagnostics::Diagnostics;
use super::extract::{self, Module};
use super::group::Group;
use super::output::OutputFile;
use super::report::ImageReport;
use super::{ForStock, Session, environment, inputs, kinds};
use crate::args::Scoped;
use crate::args::linker::Role;
use crate::cache::{Computed, KeyBuilder};
use crate::format::target::{Family, OffloadKind, Target};
use crate::llvm::WorkerFailed;
use crate::split::{self, Grain, Obstacle};
use crate::toolchain::{Tool, find_cuda_tool, libraries::dirs_in};
use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};
use lto::{Lto, Objects};
use options::Options;
use selection::Selection;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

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

/// The link of one image.
pub struct ImageLink<'a> {
    session: &'a Session<'a>,
    group: &'a Group,
    options: Options,
    /// Bitcode that the wrapper's options name, then the device linker's own inputs.
    libraries: Vec<Module>,
    linker_inputs: Vec<Module>,
    /// Why the toolchain's own LTO must be used, if it must.
    needs_their_lto: Option<String>,
}

/// Stock's tools add options of their own to LLVM's. The C API would ignore those in silence, and
/// those for LLVM's own LTO driver, which offlink does not use.
fn unknown_llvm_option(session: &Session, options: &[BString]) -> Result<Option<BString>> {
    if options.is_empty() || session.toolchain.lib_llvm.is_none() {
        return Ok(None);
    }
    let library = session.lib_llvm()?;
    let key = kinds::LLVM_OPTIONS.key().field("LLVM", &library.identity()).finish();
    let help = session.cached(&key, || {
        Ok(crate::exec::run(crate::exec::own_command(["llvm-options"]).arg(&library.path))?.stdout)
    })?;
    fn name(option: &[u8]) -> &[u8] {
        option
            .trim_start_with(|c| c == ' ' || c == '-')
            .fields_with(|c| " =[".contains(c))
            .next()
            .unwrap_or_default()
    }
    let is_known = |option: &&BString| {
        !name(option).contains_str("lto")
            && help.lines().any(|line| line.starts_with(b"  -") && name(line) == name(option))
    };
    Ok(options.iter().find(|option| !is_known(option)).cloned())
}

impl<'a> ImageLink<'a> {
    pub fn new(session: &'a Session<'a>, group: &'a Group) -> Result<Self> {
        let target = &group.target;
        let mut options = Options::new(session.request, session.profile, target, group.family)?;
        if let Some(unknown) = unknown_llvm_option(session, &options.llvm)? {
            options.leave_to_driver(OsStr::from_bytes(&unknown), false);
        }
        let named = session.request.device.libraries.iter().filter(|(of, _)| of.runs_on(target));
        let named: Vec<_> = named
            .map(|(_, path)| inputs::InputFile { path: path.clone(), is_lazy: false, arg: None })
            .collect();
        let libraries = extract::extract(session, &named, Some(target))?;

        let mut linker_inputs = Vec::new();
        if group.family != Family::Cpu {
            let from_environment =
                dirs_in("LIBRARY_PATH").into_iter().filter(|_| group.family == Family::Nvptx);
            let dirs: Vec<_> = from_environment
                .chain(session.toolchain.device_library_dirs(&target.triple))
                .collect();
            let found = inputs::find(&options.linker, &dirs, session.watch)?;
            if let Some(library) = found.missing_libraries.first() {
                options.leave_to_driver(&crate::exec::joined("-l", library), false);
            }
            linker_inputs = extract::extract(session, &found.files, Some(target))?;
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
                if session.profile.lto_in_wrapper
                    && options.uncacheable.is_none()
                    && linker_inputs.is_empty() =>
            {
                None
            }
            reason => reason.clone(),
        };
        let link = ImageLink { session, group, options, libraries, linker_inputs, needs_their_lto };
        match &link.options.uncacheable {
            Some(reason) if session.profile.lto_in_wrapper && link.has_bitcode() => {
                Err(ForStock(reason.clone()).into())
            }
            _ => Ok(link),
        }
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
        let given = Scoped::select(&self.session.request.device.features, &self.group.target)
            .filter_map(|list| list.to_str());
        // LLVM 19 leaves target-ID features to the functions' own attributes.
        let of_target =
            self.group.target.llvm_features().filter(|_| !self.session.profile.lto_in_wrapper);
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
            .then(|| std::path::absolute(session.request.host.output()))
            .transpose()?;
        Ok(key
            .field("target", &self.group.target)
            .field("version", &session.profile.major)
            .field("modules", &identities)
            .field("tools", &tools.collect::<Result<Vec<_>>>()?)
            .field(
                "options",
                &(
                    driver,
                    self.features().collect::<Vec<_>>(),
                    session.request.device.embed_bitcode,
                ),
            )
            .field("split", &session.settings.split)
            .field(
                "side files",
                &beside
                    .as_ref()
                    .map(|path| (path.as_os_str(), session.request.host.output().as_os_str())),
            )
            .field(
                "environment",
                &environment::variables(&[environment::OF_CLANG, environment::OF_CUDA_TOOLS]),
            ))
    }

    pub fn link(&self) -> Result<Image> {
        let session = self.session;
        let image = if let Some(reason) = self.options.uncacheable.as_ref() {
            session.recorder.not_cacheable(reason, None);
            self.build(None)?.value
        } else if self.group.family == Family::Cpu && self.links_directly() {
            self.link_for_cpu()?
        } else if session.request.save_temps
            || self.group.family == Family::Cpu && !session.request.device.embed_bitcode
        {
            // The files to be saved must be made; and only the driver knows what its CPU link reads.
            session.recorder.not_cacheable(
                self.options
                    .needs_driver
                    .as_deref()
                    .or(self.needs_their_lto.as_deref())
                    .unwrap_or("--save-temps"),
                None,
            );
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
        self.options.needs_driver.is_none()
            && !uses_their_lto
            && !self.session.request.device.embed_bitcode
    }

    /// `cpu` is the command that links a CPU image.
    fn build(&self, cpu: Option<&linker::CpuLink>) -> Result<Computed<Image>> {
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
        let selection = select(self.session.profile.takes_all_members);
        let built = self.build_from(&selection, cpu);
        // A member that nothing needs must not fail the link with its own undefined symbols.
        if built.is_err() && self.session.profile.takes_all_members {
            let needed = select(false);
            if needed.modules.len() < selection.modules.len() {
                return self.build_from(&needed, cpu);
            }
        }
        built
    }

    fn build_from(
        &self,
        selection: &Selection,
        cpu: Option<&linker::CpuLink>,
    ) -> Result<Computed<Image>> {
        let session = self.session;
        selection.check_versions(session.profile)?;
        // Where stock takes the first of two definitions in silence, its users may rely on that.
        if !session.profile.lto_in_wrapper && self.group.family != Family::Nvptx {
            selection.check_duplicates()?;
        }
        let mut image =
            Image::new(self.group.target.clone(), selection.kinds(), BString::default());
        image.left_out = selection.left_out.clone();
        let mut keep = true;
        if !image.kinds.is_empty() {
            let made = match self.make(selection, cpu, &mut image) {
                Err(error) if error.is::<WorkerFailed>() && session.profile.lto_in_wrapper => {
                    return Err(error.context(ForStock("an LLVM worker that failed".into())));
                }
                Err(error) if error.is::<WorkerFailed>() => {
                    session
                        .recorder
                        .not_cacheable("an LLVM worker that failed", Some(error.to_string()));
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

    fn make(
        &self,
        selection: &Selection,
        cpu: Option<&linker::CpuLink>,
        image: &mut Image,
    ) -> Result<()> {
        let session = self.session;
        if selection.bitcode().next().is_none() {
            ensure!(
                !session.request.device.embed_bitcode,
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
            && !session.profile.lto_in_wrapper
            && !session.request.device.embed_bitcode
        {
            return self.leave_lto_to_driver(selection, image);
        }
        self.link_objects(selection, lto.whole()?, cpu, image)
    }

    fn obstacle_to_splitting(&self, selection: &Selection) -> Option<Obstacle> {
        let obstacles = [
            (self.session.profile.is_original, "LLVM 14"),
            (self.session.request.device.embed_bitcode, "bitcode embedded for JIT"),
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
        cpu: Option<&linker::CpuLink>,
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
        let plan = match split::plan(&summaries, &selection.resolution, self.group.family, grain) {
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
