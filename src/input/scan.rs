//! Lists the device code in one file, reading no more of it than that takes.

use super::requests::Requests;
use crate::format::container::{self, Label};
use crate::format::entries::Entries;
use crate::format::target::{OffloadKind, Target};
use crate::format::{Elf, FileType, assembly, bitcode, host_object};
use crate::llvm::{HostBitcode, Job, Output};
use anyhow::{Context, Result, anyhow, bail, ensure};
use blake3::Hash;
use bstr::BString;
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::read::{ReadCache, ReadRef};
use object::{LittleEndian as LE, Object, elf};
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const LARGE_MODULE: usize = 1 << 20;

const MAX_ARCHIVE_DEPTH: usize = 8;
/// Up to this size, one read of a whole object is quicker than several of its parts.
const SMALL_OBJECT: u64 = 16 << 10;

/// Runs a job in an LLVM worker.
pub type RunLlvm<'a> = &'a (dyn Fn(&Job) -> Result<Output> + Sync);

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Scan {
    /// The objects that have device code: the file itself, or members of it.
    pub objects: Vec<ScannedObject>,
    /// The names of a thin archive's members, which are files in their own right.
    pub thin_members: Vec<BString>,
    /// Whether the host linker, as it compiles bitcode here, reads files without saying so.
    pub includes_files: bool,
    pub requests: Requests,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct ScannedObject {
    pub member: Option<BString>,
    /// Where the object lies in the file.
    pub range: Range<u64>,
    pub modules: Vec<ScannedModule>,
    pub entries: Entries,
    pub has_legacy_sections: bool,
    pub is_merged: bool,
    includes_files: bool,
    requests: Requests,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ScannedModule {
    pub label: Label,
    pub hash: Hash,
    pub is_bitcode: bool,
    /// Whether it may ask the device linker for a library.
    pub has_requests: bool,
    pub size: u64,
    /// How much of that is the values of variables, if it is bitcode and large enough to matter.
    pub data_size: u64,
    /// Its offset in the file, unless it is encoded within host bitcode.
    pub offset: Option<u64>,
}

pub struct Scanner<'a> {
    pub run_llvm: RunLlvm<'a>,
    /// The file is itself device code for this target, as the device linker's libraries are.
    pub device_code_for: Option<&'a Target>,
    /// Also list the images that an earlier link finished.
    pub finished: bool,
}

/// `file` or `file(member)`.
pub fn origin(path: &Path, member: Option<&BString>) -> String {
    member.map_or(path.display().to_string(), |member| format!("{}({member})", path.display()))
}

pub fn thin_member_path(archive: &Path, member: &[u8]) -> PathBuf {
    archive.with_file_name(OsStr::from_bytes(member))
}

pub fn read_range(file: &File, range: Range<u64>) -> Result<BString> {
    ensure!(range.end <= file.metadata()?.len(), "it is truncated");
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start)?;
    Ok(bytes.into())
}

/// Whether this is a sound ELF object with no device code and no requests, going by its section table alone.
pub fn is_plain_object(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let length = file.metadata().map_or(0, |found| found.len());
    let is_plain = match length {
        ..=SMALL_OBJECT => {
            let mut bytes = vec![0; length as usize];
            file.read_exact_at(&mut bytes, 0).ok().and_then(|()| has_plain_sections(&bytes[..]))
        }
        _ => has_plain_sections(&ReadCache::new(file)),
    };
    is_plain == Some(true)
}

fn has_plain_sections<'data>(data: impl ReadRef<'data>) -> Option<bool> {
    let header = elf::FileHeader64::<LE>::parse(data).ok()?;
    let sections = header.section_headers(LE, data).ok()?;
    let names = sections.get(header.shstrndx(LE, data).ok()? as usize)?.data(LE, data).ok()?;
    let length = data.len().ok()?;
    let is_plain = |section: &elf::SectionHeader64<LE>| {
        let (offset, size) = section.file_range(LE).unwrap_or_default();
        section.sh_type(LE) != host_object::SHT_LLVM_OFFLOADING
            && offset.saturating_add(size) <= length
    };
    let has = |section: &str| memchr::memmem::find(names, section.as_bytes()).is_some();
    Some(
        !has(container::SECTION)
            && !has(host_object::REQUESTS_SECTION)
            && sections.iter().all(is_plain),
    )
}

/// The members of an archive that lies in `range`: each one's name, and its range unless it is thin.
pub fn members(file: &File, range: Range<u64>) -> Result<Vec<(BString, Option<Range<u64>>)>> {
    let reader = ReadCache::new(file);
    let archive = ArchiveFile::parse(reader.range(range.start, range.end - range.start))?;
    let mut members = Vec::new();
    for member in archive.members() {
        let member = member?;
        let (offset, size) = member.file_range();
        let place = range.start + offset..(range.start + offset).saturating_add(size);
        let name = BString::from(member.name());
        ensure!(member.is_thin() || place.end <= range.end, "member {name} is truncated");
        members.push((name, (!member.is_thin()).then_some(place)));
    }
    Ok(members)
}

/// Where the members of an archive lie, or else all of the file.
pub fn parts(file: &File, file_type: FileType) -> Result<Vec<Range<u64>>> {
    let whole = 0..file.metadata()?.len();
    Ok(match file_type {
        FileType::Archive => members(file, whole)?.into_iter().filter_map(|it| it.1).collect(),
        _ => vec![whole],
    })
}

impl Scanner<'_> {
    pub fn scan(&self, path: &Path) -> Result<Scan> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut scan = Scan::default();
        self.part(path, &file, None, 0..file.metadata()?.len(), 0, &mut scan)?;
        Ok(scan)
    }

    fn part(
        &self,
        path: &Path,
        file: &File,
        member: Option<BString>,
        range: Range<u64>,
        depth: usize,
        scan: &mut Scan,
    ) -> Result<()> {
        let name = || origin(path, member.as_ref());
        let head =
            read_range(file, range.start..range.end.min(range.start + FileType::HEAD as u64))
                .with_context(name)?;
        if FileType::of(&head) != FileType::Archive {
            let object =
                self.object(file, FileType::of(&head), range, &mut |_, _| ()).with_context(name)?;
            scan.includes_files |= object.includes_files;
            scan.requests.merge(&object.requests);
            scan.objects
                .extend((!object.modules.is_empty()).then_some(ScannedObject { member, ..object }));
            return Ok(());
        }
        ensure!(
            depth < MAX_ARCHIVE_DEPTH,
            "{}: archives are nested more than {MAX_ARCHIVE_DEPTH} deep",
            name()
        );
        for (member, range) in members(file, range).context("damaged archive").with_context(name)? {
            match range {
                Some(range) => self.part(path, file, Some(member), range, depth + 1, scan)?,
                None => scan.thin_members.push(member),
            }
        }
        Ok(())
    }

    /// Reads one object, and shows each module's bytes to `on_module`.
    fn object(
        &self,
        file: &File,
        file_type: FileType,
        range: Range<u64>,
        on_module: &mut dyn FnMut(&Hash, &[u8]),
    ) -> Result<ScannedObject> {
        let reader = ReadCache::new(file);
        let data = reader.range(range.start, range.end - range.start);
        let whole = || {
            data.read_bytes_at(0, range.end - range.start).map_err(|()| anyhow!("cannot read it"))
        };
        let mut object = ScannedObject { range: range.clone(), ..ScannedObject::default() };
        let mut add = |label: Label, offset: Option<u64>, bytes: &[u8]| {
            let (hash, is_bitcode) =
                (blake3::hash(bytes), FileType::of(bytes) == FileType::Bitcode);
            let is_large = is_bitcode && bytes.len() >= LARGE_MODULE;
            let data_size = is_large.then(|| bitcode::data_size(bytes).ok()).flatten();
            on_module(&hash, bytes);
            let offset = offset.map(|offset| range.start + offset);
            object.modules.push(ScannedModule {
                label,
                hash,
                is_bitcode,
                has_requests: match is_bitcode {
                    true => bitcode::requests(bytes).is_ok_and(|names| !names.is_empty()),
                    false => Elf::parse(bytes).is_ok_and(|elf| {
                        elf.section_by_name(host_object::REQUESTS_SECTION).is_some()
                    }),
                },
                size: bytes.len() as u64,
                data_size: data_size.unwrap_or(0),
                offset,
            });
        };
        match (file_type, self.device_code_for) {
            (FileType::Object | FileType::Bitcode, Some(target)) => {
                let own =
                    Target::of_elf(whole()?).ok().filter(|own| own.family() != target.family());
                let label = Label {
                    kind: OffloadKind::None,
                    target: own.unwrap_or(target.clone()),
                    features: String::new(),
                };
                add(label, Some(0), whole()?);
            }
            (FileType::Container, _) => {
                for found in container::parse_section(container::SECTION, whole()?)? {
                    add(found.label, Some(found.range.start as u64), &whole()?[found.range]);
                }
            }
            (FileType::Bitcode, _) if bitcode::may_name_section(whole()?, container::SECTION)? => {
                let reply = (self.run_llvm)(&Job::ReadHost(whole()?.into()))?;
                let host: HostBitcode = postcard::from_bytes(&reply.bytes)?;
                for (section, bytes) in &host.sections {
                    object.has_legacy_sections |= FileType::of(bytes) != FileType::Container;
                    for found in container::parse_section(section, bytes)? {
                        add(found.label, None, &bytes[found.range]);
                    }
                }
                object.entries = host.entries;
            }
            (FileType::Object, _) | (FileType::Linked, _)
                if self.finished || file_type == FileType::Object =>
            {
                let host = host_object::parse(data, self.finished).context("damaged object")?;
                host.device_code
                    .into_iter()
                    .for_each(|code| add(code.label, Some(code.offset), code.bytes));
                (object.entries, object.is_merged) = (host.entries, host.is_merged);
                object.has_legacy_sections = host.has_legacy_sections;
                object.requests = Requests::new(Some(host.requests));
            }
            _ => {}
        }
        let is_host_bitcode = file_type == FileType::Bitcode && self.device_code_for.is_none();
        object.includes_files = is_host_bitcode && assembly::includes_files(whole()?);
        if is_host_bitcode {
            object.requests = Requests::new(bitcode::requests(whole()?).ok());
        }
        Ok(object)
    }

    /// The very bytes that `module` had when `path` was scanned.
    pub fn read_module(
        &self,
        path: &Path,
        object: &ScannedObject,
        module: &ScannedModule,
    ) -> Result<BString> {
        let file = File::open(path)?;
        let mut found = None;
        match module.offset {
            Some(offset) => {
                found = read_range(&file, offset..offset + module.size)
                    .ok()
                    .filter(|bytes| blake3::hash(bytes) == module.hash)
            }
            None => {
                let mut keep = |hash: &Hash, bytes: &[u8]| {
                    found = found.take().or((*hash == module.hash).then(|| bytes.into()))
                };
                self.object(&file, FileType::Bitcode, object.range.clone(), &mut keep)?;
            }
        }
        match found {
            Some(bytes) => Ok(bytes),
            None => bail!("it changed during the link"),
        }
    }
}
