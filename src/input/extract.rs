//! The `extract` stage: the device modules of the input files.

use crate::cache::{Footprint, Key, Stamp};
use crate::exec::{Slot, in_parallel};
use crate::format::container::Label;
use crate::format::entries::Layout;
use crate::format::symbols::{self, Symbol};
use crate::format::target::Target;
use crate::format::{FileType, assembly};
use crate::input::files::{InputFile, Taking, watched_type};
use crate::input::requests::Requests;
use crate::input::scan::{self, Scan, ScannedModule, ScannedObject, Scanner};
use crate::kinds;
use crate::llvm::Job;
use crate::session::ForStock;
use crate::session::Session;
use crate::stage::{Basis, Staged, Uncacheable};
use anyhow::{Context, Result, ensure};
use blake3::Hash;
use bstr::BString;
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

const MAX_THIN_DEPTH: usize = 8;

/// One piece of device code. Its bytes are read only when a stage misses.
#[derive(Clone)]
pub struct Module {
    pub path: PathBuf,
    pub object: Arc<ScannedObject>,
    index: usize,
    pub taking: Taking,
    /// See [`InputFile::is_missed_by_stock`].
    pub is_missed_by_stock: bool,
    /// For such a member: whether the host link has taken it, or may do so unseen.
    pub is_admitted: bool,
    /// The input file that led to it, which differs from `path` for a thin archive.
    pub input: usize,
}

impl Module {
    pub fn scanned(&self) -> &ScannedModule {
        &self.object.modules[self.index]
    }

    pub fn label(&self) -> &Label {
        &self.scanned().label
    }

    /// Whether the host link may do without its object.
    pub fn is_lazy(&self) -> bool {
        self.taking != Taking::Always
    }

    /// Whether stock, too, takes it for a member of an archive.
    pub fn is_member(&self) -> bool {
        self.taking == Taking::IfNeeded
    }

    /// Whether it is a member that stock's image would lack, and that the host link may register.
    pub fn awaits_host(&self) -> bool {
        self.is_member() && self.is_missed_by_stock && self.registered().next().is_some()
    }

    pub fn origin(&self) -> String {
        scan::origin(&self.path, self.object.member.as_ref())
    }

    /// The kernels and variables that its host object registers.
    pub fn registered(&self) -> impl Iterator<Item = &BString> {
        let kind = self.label().kind;
        self.object.entries.names.iter().filter(move |(of, _)| *of == kind).map(|(_, name)| name)
    }

    /// Those of its host object's entries.
    pub fn layouts(&self) -> impl Iterator<Item = Layout> {
        self.object.entries.layouts.iter().copied()
    }

    /// All that an image can depend on. Its path is no part of that.
    pub fn identity(&self) -> impl Serialize {
        (
            self.scanned().hash,
            self.label(),
            (self.taking, self.is_missed_by_stock, self.is_admitted),
            &self.object.entries,
            self.object.is_merged,
        )
    }

    /// Within host bitcode, it takes a job to read them.
    pub fn bytes(&self, session: &Session, slot: &Slot) -> Result<BString> {
        let read = || {
            let run_llvm = &|job: &Job| session.run_llvm(slot, job);
            Scanner { run_llvm, device_code_for: None, finished: false }
                .read_module(&self.path, &self.object, self.scanned())
                .with_context(|| self.origin())
        };
        if self.scanned().offset.is_some() {
            return read();
        }
        session.cached(&kinds::SECTION.key().field("module", &self.scanned().hash).finish(), read)
    }

    pub fn symbols(&self, session: &Session) -> Result<Vec<Symbol>> {
        let key = kinds::SYMBOLS.key().field("module", &self.scanned().hash).finish();
        if let Some(symbols) = session.cache.get(&key) {
            return Ok(symbols);
        }
        // The slot comes before the key's lock, so that no holder of a lock waits for a slot.
        let slot = session.jobs.acquire(self.scanned().size);
        session.cached(&key, || {
            let bytes = self.bytes(session, &slot)?;
            if self.scanned().is_bitcode && assembly::includes_files(&bytes) {
                return Err(ForStock("device assembly that includes a file".into()).into());
            }
            let symbols = symbols::read(&bytes)
                .context("in its device code")
                .with_context(|| self.origin())?;
            Ok(symbols.ok_or_else(|| {
                ForStock("device bitcode that is not one module with a symbol table".into())
            })?)
        })
    }
}

/// What one input file led to.
#[derive(Default)]
struct Found {
    objects: Vec<(PathBuf, Arc<ScannedObject>)>,
    /// Scans that are stored only once every input has proved sound.
    unsaved: Vec<(Key, Scan, Duration)>,
    doubts: Vec<Uncacheable>,
}

/// With `device_code_for`, the files are that target's own objects and libraries.
pub fn extract(
    session: &Session,
    files: &[InputFile],
    device_code_for: Option<&Target>,
) -> Result<Staged<Vec<Module>>> {
    let _span = session.recorder.span("extract", "inputs");
    let run_llvm = |job: &Job| session.run_llvm(&session.jobs.acquire(job.memory()), job);
    let scanner = Scanner { run_llvm: &run_llvm, device_code_for, finished: false };
    // Libraries are often listed twice. A second mention adds nothing, unless it forces them in.
    let mut seen = hashbrown::HashSet::new();
    let is_archive = |file: &InputFile| {
        watched_type(&file.path, session.watch).is_ok_and(|found| found == FileType::Archive)
    };
    let is_new = |(_, file): &(usize, &InputFile)| {
        !is_archive(file) || seen.insert((file.path.clone(), file.taking))
    };
    let files: Vec<_> = files.iter().enumerate().filter(is_new).collect();

    session.watch.expect_to_hash(files.iter().map(|(_, file)| file.path.as_path()));
    let scans = in_parallel(session.jobs.limit(), &files, |(input, file)| {
        let mut found = Found::default();
        scan_file(session, &scanner, &file.path, 0, &mut found)?;
        let objects = std::mem::take(&mut found.objects);
        let modules =
            objects.into_iter().flat_map(|(path, object): (PathBuf, Arc<ScannedObject>)| {
                (0..object.modules.len()).map(move |index| Module {
                    path: path.clone(),
                    object: object.clone(),
                    index,
                    taking: file.taking,
                    is_missed_by_stock: file.is_missed_by_stock,
                    is_admitted: false,
                    input: *input,
                })
            });
        Ok((modules.collect::<Vec<_>>(), found))
    })?;
    let (mut modules, mut basis) = (Vec::new(), Basis::default());
    for (of_file, found) in scans {
        modules.extend(of_file);
        basis.doubts.extend(found.doubts);
        for (key, scan, cost) in found.unsaved {
            session.cache.count_miss(key.kind, cost);
            session.cache.put(&key, &scan, cost);
        }
    }
    Ok(basis.with(modules))
}

fn scan_file(
    session: &Session,
    scanner: &Scanner,
    path: &Path,
    depth: usize,
    found: &mut Found,
) -> Result<()> {
    let name = || path.display().to_string();
    ensure!(
        depth < MAX_THIN_DEPTH,
        "{}: thin archives are nested more than {MAX_THIN_DEPTH} deep",
        name()
    );
    let hash = || session.watch.hash(path).with_context(|| format!("cannot read {}", name()));
    // Only its hash can tell whether a file that is this new changes during the link.
    if !session.watch.is_older_than_work(path) {
        hash()?;
    }
    // Most objects of a large program have no device code, and looking costs less than a look-up.
    if scanner.device_code_for.is_none() && scan::is_plain_object(path) {
        return Ok(());
    }
    let key = scan_key(&hash()?, scanner.device_code_for);
    let scan = match session.cache.get::<Scan>(&key) {
        Some(scan) => scan,
        None => {
            let began = Instant::now();
            let scan = scanner.scan(path)?;
            if session.watch.is_unchanged(path) {
                found.unsaved.push((key, scan.clone(), began.elapsed()));
            }
            scan
        }
    };
    let names = scan.requests.file_names().collect();
    session.watch.include(Footprint { names, ..Footprint::default() });
    found.doubts.extend(scan.requests.doubt(path));
    if scan.includes_files {
        found.doubts.push(includes_a_file(path));
    }
    found
        .objects
        .extend(scan.objects.into_iter().map(|object| (path.to_owned(), Arc::new(object))));
    for member in &scan.thin_members {
        let member = scan::thin_member_path(path, member);
        scan_file(session, scanner, &member, depth + 1, found).with_context(name)?;
    }
    Ok(())
}

fn scan_key(file: &Hash, device_code_for: Option<&Target>) -> Key {
    kinds::EXTRACT.key().field("file", file).field("device code for", &device_code_for).finish()
}

pub fn includes_a_file(input: &Path) -> Uncacheable {
    Uncacheable::about("host assembly that includes a file", input.display())
}

/// What a linker reads or seeks for an archive or a bitcode file, and does not list.
#[derive(Default)]
pub struct HiddenReads {
    pub thin_members: Vec<PathBuf>,
    /// Whether its assembly names other files, which we cannot follow.
    pub includes_files: bool,
    pub requests: Requests,
}

/// Fit for use after the linker has run: it does not vouch for the file to the link's watch.
pub fn hidden_reads(session: &Session, input: &Path) -> Result<HiddenReads> {
    let run_llvm = |job: &Job| session.run_llvm(&session.jobs.acquire(job.memory()), job);
    let scanner = Scanner { run_llvm: &run_llvm, device_code_for: None, finished: false };
    let (mut hidden, mut pending) = (HiddenReads::default(), vec![(input.to_owned(), 0)]);
    while let Some((path, depth)) = pending.pop() {
        ensure!(depth < MAX_THIN_DEPTH, "thin archives are nested too deep");
        if !matches!(watched_type(&path, session.watch)?, FileType::Archive | FileType::Bitcode) {
            continue;
        }
        let stamp = Stamp::at(&path).context("it has gone")?;
        let key = scan_key(&session.cache.hash_file(&path, stamp)?, None);
        let scan = session.cache.peek(&key).map(Ok).unwrap_or_else(|| {
            let began = Instant::now();
            scanner.scan(&path).inspect(|scan| {
                if session.watch.is_older_than_work(&path) && session.watch.is_unchanged(&path) {
                    session.cache.put(&key, scan, began.elapsed());
                }
            })
        })?;
        hidden.includes_files |= scan.includes_files;
        hidden.requests.merge(&scan.requests);
        for member in scan.thin_members.iter().map(|name| scan::thin_member_path(&path, name)) {
            hidden.thin_members.push(member.clone());
            pending.push((member, depth + 1));
        }
    }
    Ok(hidden)
}

/// The files that stand behind `archive`, if it is a thin one.
pub fn thin_members(archive: &Path) -> Result<Vec<PathBuf>> {
    let file = std::fs::File::open(archive)?;
    if scan::read_range(&file, 0..8)? != "!<thin>\n" {
        return Ok(Vec::new());
    }
    let members = scan::members(&file, 0..file.metadata()?.len())?;
    Ok(members.iter().map(|(name, _)| scan::thin_member_path(archive, name)).collect())
}
