//! The `host_link` stage: runs the host linker, and tidies and stores what it wrote.

use super::cached::{self, Results};
use super::wrap::Wrap;
use super::{missing, relocatable, strip};
use crate::args::Request;
use crate::args::linker::Role;
use crate::cache::{Finished, Key};
use crate::device::{self, Image};
use crate::elf_linker::{self, Flavour, Linked, Linker, Slim};
use crate::exec::ToolFailed;
use crate::exec::interrupt::{Doomed, Temporary};
use crate::format::depfile;
use crate::format::image_object::{ANCHOR, ImageObject};
use crate::input::extract::{self, Module};
use crate::input::files::{InputFile, Inputs};
use crate::input::group::Group;
use crate::kinds;
use crate::output::{Destination, OutputFile};
use crate::session::Session;
use crate::stage::{Basis, Staged, Uncacheable};
use anyhow::{Context, Result, bail};
use bstr::ByteVec;
use hashbrown::{HashMap, HashSet};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

pub struct HostLink<'a> {
    pub session: &'a Session<'a>,
    pub request: &'a Request,
    pub linker: &'a Linker,
    pub inputs: &'a Inputs,
    pub modules: &'a [Module],
    pub groups: &'a [Group],
    pub images: &'a [Image],
}

impl HostLink<'_> {
    /// Of its scratch files.
    pub const NAME: &'static str = "host";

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

    /// If it succeeds, it shows the warnings of the earlier stages too.
    pub fn run(&self, base: &Key, mut basis: Basis) -> Result<()> {
        let (session, line) = (self.session, &self.request.host);
        let objects = &Wrap::new(session, self.request, self.groups, self.images).objects()?[..];
        let span = session.recorder.span("host_link", "linker");
        let to_strip = if self.request.keep_legacy_sections { &[] } else { self.modules };
        let copies = strip::strip(session, &self.inputs.files, to_strip)?;
        let anchor = self.anchor()?;
        let mut args = self.args(&[objects, anchor.as_slice()].concat(), &copies);
        args.extend(anchor.iter().flat_map(|_| ["-u".into(), ANCHOR.into()]));
        // A failed link leaves no output, but must not take an input of the same name with it.
        let output = line.output();
        let partial =
            (!self.is_input(output)).then(|| Temporary::new(Doomed::Output(output.into())));
        let linking = Instant::now();
        let linked = self.run_linker(args);
        // What the host lacks, the device often lacks too.
        let mut linked = linked.map_err(|mut error| {
            if let (Some(failed), Some(faults)) =
                (error.downcast_mut::<ToolFailed>(), missing::faults(self.images))
            {
                failed.output.push_str(format!("offlink: note: also {faults}\n"));
            }
            error
        })?;
        let cost = linking.elapsed();
        if self.request.override_images.is_empty() {
            let unforeseen = basis.take(self.unforeseen_modules(&linked)?);
            missing::check(output, self.modules, &unforeseen, self.images)?;
        }
        if line.is_relocatable() && !objects.is_empty() {
            relocatable::make_private(session, output)?;
        }
        let program = output.metadata().ok().zip(Finished::open(output).ok());
        let map = basis.take(self.tidy_map()?);
        let rule = self.write_dependency_file(&mut linked)?;
        linked
            .printed
            .stderr
            .insert_str(0, device::warnings(self.request, self.groups, self.images));
        linked.printed.show().context("cannot pass on the linker's output")?;
        partial.into_iter().for_each(Temporary::keep);
        session.cache.count_miss(kinds::HOST_LINK.result, cost);
        drop(span);

        let _span = session.recorder.span("host_link", "store");
        basis.doubts.extend(session.opaque_tools());
        basis.doubts.extend(session.keeps_files().then(|| Uncacheable::because("--save-temps")));
        let stored = self.linker.footprint(session, line, &linked).and_then(|footprint| {
            basis.read.merge(footprint);
            basis.read.merge(session.watch.footprint());
            let (found, program) =
                program.ok_or(Uncacheable::because("an output that is not a regular file"))?;
            let of_images = self.images.iter().flat_map(|image| image.side_files.iter().cloned());
            let results = Results {
                linked: [(Destination::like(output, &found), program)]
                    .into_iter()
                    .chain(map)
                    .collect(),
                side_files: of_images.chain(rule).collect(),
                printed: linked.printed,
                cost,
            };
            cached::store(session, base, &basis, results)
        });
        basis.doubts.extend(stored.err());
        session.recorder.not_cached(&basis.doubts);
        Ok(())
    }

    fn run_linker(&self, args: Vec<OsString>) -> Result<Linked> {
        let HostLink { session, request, linker, inputs, .. } = self;
        let slim = self.can_be_tried().then(|| Slim::make(session, linker, &request.host, inputs));
        let with_copies = slim.flatten().and_then(|slim| {
            slim.vouch_for(linker.run(session, [&slim.args[..], &args].concat(), Self::NAME).ok()?)
        });
        with_copies.map_or_else(|| linker.run(session, args, Self::NAME), Ok)
    }

    /// What keeps the entries by which [`missing::check`] sees that the host took a member, where
    /// no registration code is sure to.
    fn anchor(&self) -> Result<Option<PathBuf>> {
        let lacks_any = self.images.iter().any(|image| !image.left_out.names.is_empty());
        let write = || {
            let object = ImageObject::anchor(&self.request.host_triple())?;
            self.session.scratch.write("anchor.o", &object)
        };
        (lacks_any && !self.request.host.is_relocatable()).then(write).transpose()
    }

    pub(super) fn is_input(&self, output: &Path) -> bool {
        let (name, Ok(real)) = (output.file_name(), output.canonicalize()) else { return false };
        let may_be_read =
            [Role::Input, Role::MaybeInput, Role::Script, Role::ReadsFile, Role::Unknown];
        let args = self.request.host.args.iter().filter(|arg| may_be_read.contains(&arg.role));
        let mut inputs =
            args.map(|arg| arg.path()).chain(self.inputs.files.iter().map(|f| &*f.path));
        inputs
            .any(|path| path.file_name() == name && path.canonicalize().is_ok_and(|to| to == real))
    }

    /// The device code in the files that the linker found by rules of its own.
    fn unforeseen_modules(&self, linked: &Linked) -> Result<Staged<Vec<Module>>> {
        let watch = self.session.watch;
        let known: HashSet<_> = self.modules.iter().map(|module| &module.path).collect();
        let mut files = linked.unforeseen(&self.inputs.files, watch);
        files.retain(|file| !known.contains(&file.path));
        self.check_for_namesakes(&files, linked)?;
        // Hashing a new file now would not tell what the linker saw.
        let new = files.iter().find(|file| !watch.is_vouched_for(&file.path));
        let doubt = new.map(|file| elf_linker::changed(&file.path));
        let mut modules = extract::extract(self.session, &files, None)?;
        modules.basis.doubts.extend(doubt);
        Ok(modules)
    }

    /// Linkers differ in where they first seek a name that a script gives.
    fn check_for_namesakes(&self, unforeseen: &[InputFile], linked: &Linked) -> Result<()> {
        let sources = self.modules.iter().map(|module| &self.inputs.files[module.input]);
        for InputFile { path, .. } in sources.filter(|file| file.arg.is_none()) {
            let namesake = unforeseen.iter().find(|file| file.path.file_name() == path.file_name());
            if let Some(taken) = namesake.filter(|_| !linked.has_read(path)) {
                bail!(
                    "the host linker took {}, but the device code came from {}; \
                     give its full path in the linker script",
                    taken.path.display(),
                    path.display()
                );
            }
        }
        Ok(())
    }

    /// Takes the scratch directory's name out of the map.
    fn tidy_map(&self) -> Result<Staged<Option<(Destination, Finished)>>> {
        let mut basis = Basis::default();
        let Some(path) = self.request.host.last(Role::MapFile) else { return Ok(basis.with(None)) };
        // A pipe, /dev/stdout, a link or a directory: only the linker knows where the map went.
        if !path.symlink_metadata().is_ok_and(|found| found.is_file()) {
            basis.doubts.push(Uncacheable::because("a map that is not a regular file"));
            return Ok(basis.with(None));
        }
        let tidied = self.session.scratch.anonymise_file(path);
        tidied.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(basis.with(Some((Destination::in_place(path), Finished::open(path)?))))
    }

    /// The user's own `--dependency-file`, which ours displaced, without our temporary files.
    fn write_dependency_file(&self, linked: &mut Linked) -> Result<Option<OutputFile>> {
        let line = &self.request.host;
        let (Some(path), Some(read)) = (line.last(Role::DependencyFile), &linked.read) else {
            return Ok(None);
        };
        // The linker does not know of thin archives' members, or of originals that were stripped.
        let listed: HashSet<_> = read.iter().collect();
        let ours = self.modules.iter().map(|module| &module.path);
        let ours: BTreeSet<_> = ours.filter(|path| !listed.contains(path)).collect();
        let rule = depfile::write(line.output(), &Vec::from_iter(read.iter().chain(ours).cloned()));
        // To the other linkers, `-` is a name like any other.
        if path == "-" && self.linker.flavour() == Flavour::Lld {
            linked.printed.stdout.extend(rule);
            return Ok(None);
        }
        let file = OutputFile::in_place(path, rule);
        file.write().map(|()| Some(file))
    }
}
