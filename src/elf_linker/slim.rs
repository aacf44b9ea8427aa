//! Slim copies of the large libraries that GNU ld opens only because other libraries need them.
//!
//! OpenMP's runtime needs libLLVM, whose 57,000 symbols take six sevenths of a small link's time.
//! A definition that nothing else in the link names has no effect, so ld gets a copy without those.

mod names;

use super::{Flavour, Linked, Linker, needed};
use crate::args::linker::{Arg, LinkerLine, Role};
use crate::cache::Stamp;
use crate::exec::in_parallel;
use crate::format::FileType;
use crate::format::library_copy::Table;
use crate::input::files::{self, Inputs};
use crate::kinds;
use crate::session::Session;
use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};
use hashbrown::{HashMap, HashSet};
use names::{Name, Names};
use object::ReadCache;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// With fewer of them, a copy takes as long to make as it saves.
const MANY_NAMES: usize = 500;
/// With the first, ld links to such libraries. With the others, it does not open them.
const UNSUITABLE_OPTIONS: [&str; 6] = [
    "copy-dt-needed-entries",
    "shared",
    "Bshareable",
    "allow-shlib-undefined",
    "unresolved-symbols=ignore-all",
    "unresolved-symbols=ignore-in-shared-libs",
];
/// In the scratch directory.
const COPIES: &str = "needed-libraries";

pub struct Slim {
    /// To go before the linker's other arguments.
    pub args: Vec<OsString>,
    originals: Vec<PathBuf>,
    /// The files whose names the copies have kept.
    consulted: HashSet<Stamp>,
}

impl Slim {
    /// `None` if they would gain nothing, or cannot be shown to give the same program.
    pub fn make(
        session: &Session,
        linker: &Linker,
        line: &LinkerLine,
        inputs: &Inputs,
    ) -> Option<Slim> {
        let is_suitable = linker.flavour() == Flavour::Gnu
            && linker.traits.lists_its_inputs
            && linker.tool.doubt().is_none()
            && line.args.iter().all(is_suitable);
        let _span = is_suitable.then(|| session.recorder.span("host_link", "slim libraries"))?;
        let note = |error: anyhow::Error| {
            session.recorder.note(format!("GNU ld read the needed libraries whole: {error:#}"))
        };
        Slim::try_to_make(session, linker, line, inputs).map_err(note).ok()?
    }

    fn try_to_make(
        session: &Session,
        linker: &Linker,
        line: &LinkerLine,
        inputs: &Inputs,
    ) -> Result<Option<Slim>> {
        let is_library =
            |path: &&Path| files::watched_type(path, session.watch).ok() == Some(FileType::Linked);
        let (direct, scripts): (Vec<_>, Vec<_>) =
            inputs.other_files.iter().map(PathBuf::as_path).partition(is_library);
        let needed = needed::Needed::by(&direct, line, &linker.builtin_dirs());
        let mut consulted = Consulted::default();
        consulted.add(session, direct.iter().copied().chain(needed.files()))?;
        let is_large = |(_, path): &(_, &Path)| consulted.removable_from(path).len() >= MANY_NAMES;
        let large = Vec::from_iter(needed.replaceable().filter(is_large));
        if large.is_empty() {
            return Ok(None);
        }
        consulted.add(session, inputs.files.iter().map(|file| &*file.path))?;
        let texts = Vec::from_iter(line.all(Role::ReadsFile).map(Arg::path).chain(scripts));
        let mut named = consulted.named_beyond_one_library();
        for text in &texts {
            named.extend(names::in_text(&std::fs::read(text)?));
        }
        named.extend(line.args.iter().flat_map(|arg| names::in_text(arg.value.as_bytes())));

        std::fs::create_dir_all(session.scratch.path(COPIES))?;
        for (name, path) in &large {
            let mut unwanted = consulted.removable_from(path).to_vec();
            unwanted.retain(|name| !named.contains(name));
            let copy = copy_without(session, path, &unwanted)?;
            session.scratch.write(Path::new(COPIES).join(name), &copy)?;
        }
        let dirs =
            [session.scratch.path(COPIES)].into_iter().chain(needed::of_run_path_variable(line));
        Ok(Some(Slim {
            args: vec!["-rpath-link".into(), std::env::join_paths(dirs)?],
            originals: large.iter().map(|(_, path)| path.into()).collect(),
            consulted: consulted
                .0
                .into_keys()
                .chain(texts.into_iter().filter_map(Stamp::at))
                .collect(),
        }))
    }

    /// A link with the copies, as if it had read the originals. `None` if it must be done with those.
    pub fn vouch_for(&self, mut linked: Linked) -> Option<Linked> {
        let read = linked.read.as_mut()?;
        let was_consulted = |path: &PathBuf| {
            Stamp::at(path).is_some_and(|stamp| self.consulted.contains(&stamp))
                || needed::is_passed_over(path)
        };
        let is_sound =
            read.iter().all(was_consulted) && !linked.printed.stderr.contains_str(COPIES);
        read.extend(self.originals.iter().cloned());
        is_sound.then_some(linked)
    }
}

fn is_suitable(arg: &Arg) -> bool {
    let option = arg.words[0].to_string_lossy();
    !matches!(arg.role, Role::Unknown | Role::Plugin | Role::MapFile | Role::Relocatable)
        && !UNSUITABLE_OPTIONS.contains(&option.trim_start_matches('-'))
}

/// The names in each file, which counts once under whatever paths.
#[derive(Default)]
struct Consulted(HashMap<Stamp, Names>);

impl Consulted {
    fn add<'a>(&mut self, session: &Session, files: impl Iterator<Item = &'a Path>) -> Result<()> {
        let mut waiting = Vec::from_iter(files.map(PathBuf::from));
        while !waiting.is_empty() {
            let stamped = waiting.drain(..).filter_map(|path| Some((Stamp::at(&path)?, path)));
            let new: HashMap<_, _> =
                stamped.filter(|(stamp, _)| !self.0.contains_key(stamp)).collect();
            session.watch.expect_to_hash(new.values().map(PathBuf::as_path));
            let new = Vec::from_iter(new);
            let read =
                in_parallel(session.jobs.limit(), &new, |it| names::in_file(session, &it.1))?;
            for ((stamp, _), (names, thin_members)) in new.into_iter().zip(read) {
                self.0.insert(stamp, names);
                waiting.extend(thin_members);
            }
        }
        Ok(())
    }

    fn removable_from(&self, library: &Path) -> &[Name] {
        let names = Stamp::at(library).and_then(|stamp| self.0.get(&stamp));
        names.map_or(&[], |names| &names.removable)
    }

    /// All but the names that just one library defines, and that nothing else has.
    fn named_beyond_one_library(&self) -> HashSet<Name> {
        let mut defined = Vec::from_iter(self.0.values().flat_map(|it| &it.removable).copied());
        defined.sort();
        let repeated = defined.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        repeated.chain(self.0.values().flat_map(|it| &it.others).copied()).collect()
    }
}

/// `unwanted` is sorted.
fn copy_without(session: &Session, library: &Path, unwanted: &[Name]) -> Result<BString> {
    let origin = std::path::absolute(library)?.with_file_name(".");
    let key = kinds::SLIM_LIBRARY
        .key()
        .field("library", &session.watch.hash(library)?)
        .field("origin", origin.as_os_str())
        .field("without", &blake3::hash(object::pod::bytes_of_slice(unwanted)));
    session.cached(&key.finish(), || {
        let reader = ReadCache::new(std::fs::File::open(library)?);
        let is_unwanted = |text: &[u8]| {
            names::is_removable(text) && unwanted.binary_search(&names::name(text)).is_ok()
        };
        let copy =
            Table::parse(&reader)?.copy_without(is_unwanted, origin.as_os_str().as_bytes())?;
        ensure!(session.watch.is_unchanged(library), "{} has changed", library.display());
        Ok(copy.into())
    })
}
