//! The `host_link` stage. Its key covers the whole link, so a hit here is all that runs.

use crate::args::Request;
use crate::args::linker::Role;
use crate::cache::{Cache, Key};
use crate::device::Image;
use crate::elf_linker::{self, Flavour, Linked, Linker};
use crate::exec::Printed;
use crate::exec::interrupt::{Doomed, Temporary};
use crate::format::entries::Layout;
use crate::format::image_object::RECORD_PREFIX;
use crate::format::target::OffloadKind;
use crate::format::{container, depfile, names};
use crate::host::strip;
use crate::input::extract::{self, Module};
use crate::input::files::Inputs;
use crate::kinds;
use crate::output::OutputFile;
use crate::report::Recorder;
use crate::session::Session;
use crate::settings::Settings;
use crate::stage::{Basis, Staged, Uncacheable};
use crate::toolchain::environment;
use crate::ui;
use anyhow::{Context, Result, bail};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// All that a link leaves behind.
#[derive(Serialize, Deserialize)]
struct Outcome {
    files: Vec<OutputFile>,
    printed: Printed,
}

/// Everything that is known of a link before any file is read.
pub fn base_key(request: &Request, clang: &Path, settings: &Settings) -> Result<Key> {
    Ok(kinds::HOST_LINK
        .key()
        .field("arguments", &request.words)
        .field("targets", &request.wanted_targets)
        .field("directory", std::env::current_dir()?.as_os_str())
        .field("environment", &environment::variables(&environment::ALL))
        .field("clang", clang.as_os_str())
        .field("split", &settings.split)
        .finish())
}

/// The parts of [`base_key`], one by one, for `explain`.
pub fn record_base(session: &Session, request: &Request) {
    let recorder = session.recorder;
    let host: BTreeSet<_> = request.host.words().collect();
    let wrapper = request
        .words
        .iter()
        .filter(|word| !host.contains(*word))
        .map(|word| word.display().to_string());
    let linker =
        request.host.args.iter().map(|arg| arg.words.join(" ".as_ref()).display().to_string());
    wrapper.chain(linker).for_each(|option| recorder.fact(format!("argument {option}"), &()));
    recorder.fact("the command line".into(), &(&request.words, &request.wanted_targets));
    recorder.fact(
        "the working directory".into(),
        std::env::current_dir().unwrap_or_default().as_os_str(),
    );
    recorder.fact("setting OFFLINK_SPLIT".into(), &session.settings.split);
    environment::variables(&environment::ALL)
        .iter()
        .for_each(|(name, value)| recorder.fact(format!("variable {}", name.display()), value));
}

/// Puts a cached link's results in place. Returns whether there were any.
pub fn restore(cache: &Cache, recorder: &Recorder, base: &Key) -> bool {
    let _span = recorder.span("host_link", "look-up");
    let Some((outcome, key, _)) = kinds::HOST_LINK.get::<Outcome>(cache, base) else {
        return false;
    };
    // If they cannot be written, the linker will say why in its own words.
    let is_restored = outcome.files.iter().rev().try_for_each(OutputFile::write).is_ok();
    if is_restored {
        recorder.result_is(&key);
        show(&outcome.printed);
    }
    is_restored
}

fn show(printed: &Printed) {
    let _ = std::io::stdout().write_all(&printed.stdout);
    ui::relay(&printed.stderr);
}

pub struct HostLink<'a> {
    pub session: &'a Session<'a>,
    pub request: &'a Request,
    pub linker: &'a Linker,
    pub inputs: &'a Inputs,
    pub modules: &'a [Module],
    pub images: &'a [Image],
}

impl HostLink<'_> {
    /// The user's arguments, with our objects ahead of all others and stripped copies for originals.
    pub fn args(&self, objects: &[PathBuf], copies: &HashMap<PathBuf, PathBuf>) -> Vec<OsString> {
        let line = &self.request.host;
        let copies: HashMap<_, _> = self
            .inputs
            .files
            .iter()
            .filter_map(|file| Some((file.arg?, copies.get(&file.path)?)))
            .collect();
        let ours = || objects.iter().map(OsString::from);
        let after = line.args.iter().position(|arg| arg.role == Role::Output);
        let mut args = Vec::from_iter(ours().filter(|_| after.is_none()));
        for (number, arg) in line.args.iter().enumerate() {
            args.extend(
                copies.get(&number).map_or_else(|| arg.words.clone(), |copy| vec![copy.into()]),
            );
            args.extend(ours().filter(|_| after == Some(number)));
        }
        // Nothing refers to an offload entry but the bounds of its section.
        if line.collects_garbage() && !objects.is_empty() && self.linker.flavour() == Flavour::Lld {
            args.extend(["-z".into(), "nostart-stop-gc".into()]);
        }
        args
    }

    /// `warnings` are those of the earlier stages, which have been shown already.
    pub fn run(
        &self,
        objects: &[PathBuf],
        warnings: &[u8],
        base: &Key,
        mut basis: Basis,
    ) -> Result<()> {
        let (session, line) = (self.session, &self.request.host);
        let span = session.recorder.span("host_link", "linker");
        let to_strip = if self.request.keep_legacy_sections { &[] } else { self.modules };
        let args = self.args(objects, &strip::strip(session, &self.inputs.files, to_strip)?);
        // A failed link leaves no output, but must not take an input of the same name with it.
        let real = line.output().canonicalize().ok();
        let named = line.args.iter().filter(|arg| arg.role != Role::Output).map(|arg| arg.path());
        let is_input = real.is_some()
            && named.chain(self.inputs.files.iter().map(|file| &*file.path)).any(|path| {
                path.file_name() == line.output().file_name() && path.canonicalize().ok() == real
            });
        let partial = (!is_input).then(|| Temporary::new(Doomed::Output(line.output().into())));
        let linking = Instant::now();
        let mut linked = self.linker.run(session, args, "host")?;
        if line.is_relocatable() && !objects.is_empty() {
            self.make_private()?;
        }
        let program = OutputFile::read(line.output()).ok();
        self.check_nothing_is_missing(
            &linked,
            program.as_ref().map_or(&[], |program| &program.bytes),
        )?;
        let side_files = basis.take(self.side_files(&mut linked)?);
        partial.into_iter().for_each(Temporary::keep);
        show(&linked.printed);
        session.cache.count_miss(kinds::HOST_LINK.result, linking.elapsed());
        drop(span);

        let _span = session.recorder.span("host_link", "store");
        basis.doubts.extend(session.opaque_tools());
        basis.doubts.extend(session.keeps_files().then(|| Uncacheable::because("--save-temps")));
        let state = self.linker.footprint(session, line, &linked).and_then(|footprint| {
            basis.read.merge(footprint);
            basis.read.merge(session.watch.footprint());
            let program =
                program.ok_or(Uncacheable::because("an output that is not a regular file"))?;
            Ok((program, elf_linker::snapshot(session, &basis.read)?))
        });
        match state {
            Ok((program, snapshot)) if basis.is_cacheable() => {
                let device_files =
                    self.images.iter().flat_map(|image| image.side_files.iter().cloned());
                let printed = Printed {
                    stderr: [warnings, &linked.printed.stderr].concat().into(),
                    ..linked.printed
                };
                let files = [program].into_iter().chain(side_files).chain(device_files).collect();
                let (state, cost) = ((&basis.read, &snapshot), session.recorder.elapsed());
                let outcome = Outcome { files, printed };
                let key = kinds::HOST_LINK.put(session.cache, base, state, &outcome, cost);
                session.recorder.result_is(&key);
            }
            state => basis.doubts.extend(state.err()),
        }
        session.recorder.not_cached(&basis.doubts);
        Ok(())
    }

    /// The map and the dependency file, rid of our temporary files.
    fn side_files(&self, linked: &mut Linked) -> Result<Staged<Vec<OutputFile>>> {
        let (session, line) = (self.session, &self.request.host);
        let (mut files, mut basis) = (Vec::new(), Basis::default());
        match line.last(Role::MapFile) {
            Some(path) if path.symlink_metadata().is_ok_and(|found| found.is_file()) => {
                files.push(OutputFile::in_place(
                    path,
                    session.scratch.anonymise(&std::fs::read(path)?),
                ));
            }
            // A pipe, /dev/stdout, a link or a directory: only the linker knows where the map went.
            Some(_) => basis.doubts.push(Uncacheable::because("a map that is not a regular file")),
            None => {}
        }
        if let (Some(path), Some(read)) = (line.last(Role::DependencyFile), &linked.read) {
            // The linker does not know of thin archives' members, or of originals that were stripped.
            let ours: BTreeSet<_> = self
                .modules
                .iter()
                .map(|module| &module.path)
                .filter(|path| !read.contains(path))
                .collect();
            let inputs: Vec<_> = read.iter().chain(ours).cloned().collect();
            let rule = depfile::write(line.output(), &inputs);
            // To the other linkers, `-` is a name like any other.
            if path == "-" && self.linker.flavour() == Flavour::Lld {
                linked.printed.stdout.extend(rule);
            } else {
                files.push(OutputFile::in_place(path, rule));
            }
        }
        files.iter().try_for_each(OutputFile::write)?;
        Ok(basis.with(files))
    }

    /// The host linker may have taken an object whose device code is in no image.
    fn check_nothing_is_missing(&self, linked: &Linked, program: &[u8]) -> Result<()> {
        let session = self.session;
        if !self.request.override_images.is_empty() {
            return Ok(());
        }
        let mut unforeseen = linked.unforeseen(&self.inputs.files, session.watch);
        unforeseen.retain(|file| !self.modules.iter().any(|module| module.path == file.path));
        let unforeseen = extract::extract(session, &unforeseen, None)?.value;
        let left_out: BTreeSet<_> = self.images.iter().flat_map(|image| &image.left_out).collect();
        let skipped = self
            .modules
            .iter()
            .filter(|_| !left_out.is_empty())
            .flat_map(|module| module.registered().map(move |name| (module, name)));
        let unseen = unforeseen
            .iter()
            .flat_map(|module| module.registered().map(move |name| (module, name)));
        let is_registered = |name: &BString| {
            memchr::memmem::find(program, &[name.as_slice(), b"\0"].concat()).is_some()
        };
        let is_in_image = |name: &BString| {
            self.images.iter().any(|image| memchr::memmem::find(&image.bytes, name).is_some())
        };
        let mut suspects = skipped.filter(|(_, name)| left_out.contains(name)).chain(unseen);
        if let Some((module, name)) =
            suspects.find(|(_, name)| is_registered(name) && !is_in_image(name))
        {
            bail!(
                "the host linker took {}, which registers {}, but its device code could not be linked; \
                 name it on the command line, and check that no other file defines its device symbols",
                module.origin(),
                names::for_people(name)
            );
        }
        Ok(())
    }

    /// After `-r`, the object registers its own images and entries, and no later link may see them.
    fn make_private(&self) -> Result<()> {
        let (session, output) = (self.session, self.request.host.output());
        let bytes =
            std::fs::read(output).with_context(|| format!("cannot read {}", output.display()))?;
        let suffix = &blake3::hash(&bytes).to_hex()[..16];
        let mut objcopy = session.llvm_tool("llvm-objcopy")?.command();
        objcopy.args(["--remove-section", container::SECTION]);
        let models = [OffloadKind::OpenMp, OffloadKind::Cuda, OffloadKind::Hip];
        objcopy
            .args(models.map(|kind| format!("--localize-symbol={RECORD_PREFIX}{}", kind.name())));
        let sections =
            [Layout::Short, Layout::Unified].map(|layout| models.map(|kind| layout.section(kind)));
        for section in BTreeSet::from_iter(sections.concat()) {
            objcopy.arg(format!("--rename-section={section}={section}_{suffix}"));
            objcopy.args(
                ["start", "stop"].map(|end| {
                    format!("--redefine-sym=__{end}_{section}=__{end}_{section}_{suffix}")
                }),
            );
        }
        session.run(objcopy.arg(std::path::absolute(output)?)).map(drop)
    }
}
