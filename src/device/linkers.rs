//! The `device_link` stage: objects or modules to an image, by lld, nvlink or the system's linker.

use super::assemble::Objects;
use super::command::MODULES;
use super::diagnostics::Diagnostics;
use super::held_back::is_refusal;
use super::image_link::{Built, ImageLink};
use super::route::{self, Caching};
use super::selection::{Selection, Taken};
use crate::args::linker::Role;
use crate::cache::{Footprint, Stamp};
use crate::elf_linker::{Flavour, Linked, Linker};
use crate::exec::ToolFailed;
use crate::format::target::Family;
use crate::format::{FileType, symbols};
use crate::output::OutputFile;
use crate::stage::Uncacheable;
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

const IMAGE: &str = "img";

/// A module's file, and the user's name for it.
type Written = (PathBuf, String);

impl ImageLink<'_> {
    /// Writes modules out. Their names say nothing of where they came from, as images may hold them.
    fn write_modules<'m>(
        &self,
        modules: impl Iterator<Item = Taken<'m>>,
        extension: &str,
    ) -> Result<Vec<Written>> {
        let (session, slot) = (self.session, self.session.jobs.acquire(0));
        let write = |(place, Taken { module, .. }): (usize, Taken)| {
            let name = self.file(&format!("input-{place}.{extension}"));
            Ok((session.scratch.write(&name, &module.bytes(session, &slot)?)?, self.origin(module)))
        };
        modules.enumerate().map(write).collect()
    }

    /// Links what offlink has compiled with the modules that needed no compiling.
    pub(super) fn link_objects(&self, selection: &Selection, objects: Objects) -> Result<Built> {
        let Objects { mut files, diagnostics } = objects;
        if self.command.embeds_bitcode {
            let mut image = selection.image();
            (image.bytes, image.diagnostics) =
                (files.swap_remove(0).into(), diagnostics.into_text());
            return Ok(Built { image, linked: None, doubts: Vec::new() });
        }
        let is_nvlink = self.family == Family::Nvptx && self.route.is_plain_link;
        let extension = if self.family == Family::Nvptx { "cubin" } else { "o" };
        let write = |(number, bytes): (usize, Vec<u8>)| {
            self.session.scratch.write(self.file(&format!("unit-{number}.{extension}")), &bytes)
        };
        let mut paths: Vec<_> = files.into_iter().enumerate().map(write).collect::<Result<_>>()?;
        // Where offlink does not know all the command's inputs, the linker gets them again.
        let keeps_inputs = self.family == Family::Cpu
            || !self.route.is_plain_link && self.route.obstacle.is_some();
        let native =
            selection.native().filter(|taken| taken.number < self.extracted || !keeps_inputs);
        let native = self.write_modules(native, extension)?;
        paths.extend(native.iter().map(|(path, _)| path.clone()));
        if is_nvlink {
            return self.finish_link(selection, &native, diagnostics, || self.run_nvlink(&paths));
        }
        let (words, members) =
            (self.words_for_objects(keeps_inputs), self.for_dead_calls(selection)?);
        let link = |words: &[OsString]| {
            self.link_with_archives(selection, words, |words| self.run_linker(words, &paths))
        };
        // Where the wrapper optimises, stock links without those members.
        let are_spare = self.command.lto.is_the_wrappers && !members.is_empty();
        self.finish_link(selection, &native, diagnostics, || {
            match link(&[&words[..], &members].concat()) {
                Err(error) if are_spare && is_refusal(&error) => link(&words),
                result => result,
            }
        })
    }

    /// The command's words, without those for its own LTO.
    fn words_for_objects(&self, keeps_inputs: bool) -> Vec<OsString> {
        let is_for_objects = |arg: &&crate::args::linker::Arg| {
            (keeps_inputs || !route::is_input(arg))
                && !(self.family == Family::Nvptx && arg.role == Role::Undefined)
        };
        let options =
            self.command.line.args.iter().filter(is_for_objects).flat_map(|arg| arg.words.clone());
        let mut words: Vec<_> = self.command.opening.iter().cloned().chain(options).collect();
        words.extend(
            self.command.cuda_path.iter().map(|path| crate::exec::joined("--cuda-path=", path)),
        );
        words.extend(self.command.ptxas.is_debug.then(|| "-g".into()));
        words.extend((self.family == Family::Amdgpu).then(|| "--threads=1".into()));
        words.extend((self.extracted == 0).then(|| MODULES.into()));
        words
    }

    /// A linker takes archive members before it optimises, even for calls that then go. A wrapper that
    /// optimises does not, so there these are asked for only if they may replace a weak definition.
    fn for_dead_calls(&self, selection: &Selection) -> Result<Vec<OsString>> {
        if self.family != Family::Cpu
            || self.command.lto.is_the_wrappers && !self.may_host_code_replace_weak(selection)?
        {
            return Ok(Vec::new());
        }
        let needed = selection.left_to_libraries();
        Ok(needed.flat_map(|name| ["-u".into(), OsStr::from_bytes(name).into()]).collect())
    }

    /// Runs the command as it is, with the linker's own LTO.
    pub(super) fn run_command(&self, selection: &Selection) -> Result<Built> {
        let extracted =
            selection.modules.iter().copied().filter(|taken| taken.number < self.extracted);
        let inputs = self.write_modules(extracted, "o")?;
        let paths: Vec<_> = inputs.iter().map(|(path, _)| path.clone()).collect();
        let mut words = self.command.words.clone();
        words.extend(self.command.embeds_bitcode.then(|| "--lto-emit-llvm".into()));
        self.finish_link(selection, &inputs, Diagnostics::default(), || {
            self.link_with_archives(selection, &words, |words| self.run_linker(words, &paths))
        })
    }

    /// Runs `link`, and reads what it wrote.
    fn finish_link(
        &self,
        selection: &Selection,
        written: &[Written],
        mut diagnostics: Diagnostics,
        link: impl FnOnce() -> Result<Linked>,
    ) -> Result<Built> {
        let session = self.session;
        let _span = session.recorder.span("device_link", &self.target.to_string());
        let began = SystemTime::now();
        let linked = link().map_err(|mut error| {
            if let Some(failed) = error.downcast_mut::<ToolFailed>() {
                failed.output = with_origins(&failed.output, written);
            }
            error
        })?;
        diagnostics.add(&linked.printed.clone().all(), &[]);
        let mut image = selection.image();
        image.diagnostics = diagnostics.into_text();
        image.bytes = self.linked_image()?;
        if FileType::of(&image.bytes) != FileType::Bitcode {
            symbols::read_elf(&image.bytes).context("the linker wrote a damaged image")?;
        }
        if let Some(prefix) = &self.command.side_files {
            image.side_files = side_files(prefix, began)?;
        }
        Ok(Built { image, linked: Some(linked), doubts: Vec::new() })
    }

    /// What the linker last wrote.
    pub(super) fn linked_image(&self) -> Result<BString> {
        self.session.scratch.read(&self.file(IMAGE))
    }

    /// Lets the linker load while the units compile.
    pub(super) fn expect_linker(&self) -> Result<()> {
        self.session.expect_linker(&*self.linker()?, &self.command.opening, &self.file("ld"));
        Ok(())
    }

    /// Runs the command's linker on `words`, with `inputs` in the place of the modules.
    fn run_linker(&self, words: &[OsString], inputs: &[PathBuf]) -> Result<Linked> {
        // Its messages are searched for English words.
        let (session, tool) = (self.session, Arc::new(self.linker()?.untranslated()));
        let expand = |word: &OsString| {
            if word == MODULES {
                inputs.iter().map(Into::into).collect()
            } else {
                vec![word.clone()]
            }
        };
        let mut args: Vec<_> = words.iter().flat_map(expand).collect();
        args.extend(["-o".into(), session.scratch.path(self.file(IMAGE)).into()]);
        // Its messages are searched for the names in the modules' symbol tables.
        args.extend((self.family != Family::Nvptx).then(|| "--no-demangle".into()));
        if self.route.caching == Caching::ByFootprint {
            let mut linker = Linker::at(session, tool.path.as_ref())?;
            linker.tool = tool;
            // Without a name for the image, gold writes its temporary path into it.
            args.extend((linker.flavour() == Flavour::Gold).then(|| "-soname=device-image".into()));
            return linker.run(session, args, &self.file("ld"));
        }
        let _slot = session.jobs.acquire(0);
        Ok(Linked { printed: session.run_linker(&tool, &args, &self.file("ld"))?, read: None })
    }

    /// nvlink has its own kind of response file, and may record its command line in the image.
    fn run_nvlink(&self, cubins: &[PathBuf]) -> Result<Linked> {
        let session = self.session;
        let names =
            cubins.iter().filter_map(|path| path.file_name()).map(|name| name.as_encoded_bytes());
        let list = self.file("nvlink.txt");
        session.scratch.write(&list, &bstr::join("\n", names))?;
        let mut nvlink = self.cuda_tool("nvlink")?.command();
        nvlink.args(["-o", &self.file(IMAGE), "-arch", &self.target.arch]);
        nvlink.args(self.command.ptxas.is_debug.then_some("-g")).args(["--options-file", &list]);
        let _slot = session.jobs.acquire(0);
        Ok(Linked { printed: session.run(nvlink.current_dir(session.scratch.dir()))?, read: None })
    }

    /// All that the linker read or looked for.
    pub(super) fn footprint(&self, linked: &Linked) -> Result<Result<Footprint, Uncacheable>> {
        let mut line = self.command.line.clone();
        // The route has found that these name no file.
        line.args.retain(|arg| !matches!(arg.role, Role::Unknown | Role::MaybeInput));
        let linker = Linker::at(self.session, self.linker()?.path.as_ref())?;
        let mut footprint = linker.footprint(self.session, &line, linked);
        if let Ok(footprint) = &mut footprint {
            let named = line.all(Role::Input).map(|arg| arg.path());
            for path in named.filter(|path| self.is_only_modules(path)) {
                footprint.files.remove(path.as_os_str());
            }
            let twins = self.command.held_back.iter().filter_map(|held| held.twin.clone());
            footprint.files.extend(twins.map(Into::into));
        }
        let plugin = self.command.words.iter().skip_while(|word| *word != "-plugin").nth(1);
        if let (Ok(footprint), Some(plugin)) = (&mut footprint, plugin) {
            footprint.files.insert(plugin.clone());
        }
        Ok(footprint)
    }
}

/// A linker's message, with the user's names for the files that offlink wrote.
fn with_origins(message: &BString, written: &[Written]) -> BString {
    let rename = |text: Vec<u8>, (path, origin): &Written| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        text.replace(format!("<offlink>/{name}"), origin).replace(&*name, origin)
    };
    written.iter().fold(message.to_vec(), rename).into()
}

/// The files whose names begin with `prefix`, and that have been written since then.
fn side_files(prefix: &Path, since: SystemTime) -> Result<Vec<OutputFile>> {
    let stem = prefix.file_name().unwrap_or_default().as_encoded_bytes();
    let walk = walkdir::WalkDir::new(prefix.with_file_name(".")).sort_by_file_name().into_iter();
    let ours = walk.filter_entry(|entry| {
        entry.depth() != 1 || entry.file_name().as_encoded_bytes().starts_with(stem)
    });
    let is_new = |entry: &walkdir::DirEntry| {
        entry
            .path()
            .metadata()
            .is_ok_and(|found| found.is_file() && !Stamp::of(&found).settled_before(since))
    };
    let read = |entry: walkdir::DirEntry| {
        let mut file = OutputFile::read(entry.path())?;
        file.needs_dir = entry.depth() > 1;
        Ok(file)
    };
    ours.flatten().filter(is_new).map(read).collect()
}
