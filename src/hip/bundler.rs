//! Stands in for `clang-offload-bundler`. The driver starts it twice for each object of a link,
//! and the real one takes 25 ms to start and then starts `llvm-objcopy`.

use super::run_real_tool;
use crate::args::{response, split_option};
use crate::format::bundle::{self, SECTION_PREFIX};
use crate::format::{Elf, FileType, archive, elf_edit};
use crate::input::scan;
use crate::output::OutputFile;
use crate::settings::Settings;
use crate::toolchain::environment;
use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectSection, ReadCache, ReadRef};
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

pub const NAME: &str = "clang-offload-bundler";

#[derive(Default)]
struct Job {
    is_archive: bool,
    unbundles: bool,
    allows_missing: bool,
    targets: Vec<String>,
    inputs: Vec<PathBuf>,
    outputs: Vec<PathBuf>,
}

pub fn run(args: &[OsString]) -> Result<()> {
    // Whatever goes wrong, the real one either does better or says why in its own words.
    match Job::parse(args).and_then(|job| job.perform()) {
        Ok(()) => Ok(()),
        Err(_) => run_real_tool(NAME, args),
    }
}

impl Job {
    fn parse(args: &[OsString]) -> Result<Job> {
        let has_settings = !environment::variables(&[&["OFFLOAD_BUNDLER_"]]).is_empty();
        ensure!(!has_settings && !Settings::is_disabled(), "it is the real one's job");
        let mut job = Job::default();
        for arg in response::expand(args.to_vec())? {
            let (name, value) = split_option(&arg);
            let text = value.unwrap_or_default().to_string_lossy();
            match (&*name, value) {
                ("-type", _) if text == "o" || text == "a" => job.is_archive = text == "a",
                ("-unbundle", None) => job.unbundles = true,
                ("-allow-missing-bundles", None) => job.allows_missing = true,
                ("-hip-openmp-compatible", None) => {}
                ("-bundle-align", _) if text == bundle::ALIGNMENT.to_string() => {}
                ("-targets", _) => job.targets = text.split(',').map(String::from).collect(),
                ("-input", Some(path)) => job.inputs.push(path.into()),
                ("-output", Some(path)) => job.outputs.push(path.into()),
                _ => bail!("unknown option"),
            }
        }
        Ok(job)
    }

    fn perform(&self) -> Result<()> {
        let contents = match (&self.inputs[..], &self.targets[..]) {
            ([input], [target]) if self.unbundles && self.allows_missing && self.is_archive => {
                vec![device_archive(input, target)?]
            }
            ([input], targets) if self.unbundles && self.allows_missing && !self.is_archive => {
                unbundle(&std::fs::read(input)?, targets)?
            }
            // An empty host part marks a fat binary. With an object there, the result is an object.
            ([host, images @ ..], [host_id, ids @ ..])
                if !self.unbundles
                    && host == Path::new("/dev/null")
                    && images.len() == ids.len() =>
            {
                let images: Vec<_> = images.iter().map(std::fs::read).collect::<Result<_, _>>()?;
                ensure!(
                    images.iter().all(|image| FileType::of(image) == FileType::Linked),
                    "not images"
                );
                let items = ids.iter().cloned().zip(images.iter().map(Vec::as_slice));
                vec![bundle::write_items(&bundle::full_host_id(host_id), items)]
            }
            _ => bail!("unknown job"),
        };
        ensure!(contents.len() == self.outputs.len(), "outputs do not match targets");
        let mut files = self.outputs.iter().zip(contents);
        files.try_for_each(|(path, bytes)| OutputFile::in_place(path, bytes).write())
    }
}

/// What each target gets of an object: the host its own code, and a device nothing if it has none.
fn unbundle(object: &[u8], targets: &[String]) -> Result<Vec<Vec<u8>>> {
    ensure!(FileType::of(object) == FileType::Object, "not an object");
    let file = Elf::parse(object)?;
    let part = |target: &String| {
        if !target.starts_with("host-") {
            return Ok(device_code(&file, target)?.unwrap_or_default().to_vec());
        }
        // A linker drops these sections anyway, but `-r` and static libraries would keep them.
        let mut host = object.to_vec();
        for section in file
            .sections()
            .filter(|section| section.name().is_ok_and(|name| name.starts_with(SECTION_PREFIX)))
        {
            elf_edit::replace_contents(&mut host, section.index().0, &[])?;
        }
        let unbundled = |name: &[u8]| {
            name.starts_with(SECTION_PREFIX.as_bytes()).then(|| b".unbundled".to_vec())
        };
        elf_edit::rename(&mut host, unbundled).map(|()| host)
    };
    targets.iter().map(part).collect()
}

/// An object's code for `target`. It is an error if only the real bundler can tell which that is.
fn device_code<'a, R: ReadRef<'a>>(file: &Elf<'a, R>, target: &str) -> Result<Option<&'a [u8]>> {
    let wanted = bundle::hip_arch(target).context("not a HIP target")?;
    let processor = |arch: &str| arch.split(':').next().map(String::from);
    let mut found = None;
    for section in file.sections() {
        let Some(id) =
            section.name()?.strip_prefix(SECTION_PREFIX).filter(|id| !id.starts_with("host-"))
        else {
            continue;
        };
        let arch = bundle::hip_arch(id).context("not HIP code")?;
        if processor(arch) == processor(wanted) {
            ensure!(arch == wanted && found.is_none(), "the features differ");
            found = Some(section.data()?);
        }
    }
    ensure!(found.is_none_or(|code| FileType::of(code) != FileType::Other), "it is compressed");
    Ok(found)
}

/// An archive of the members' code for `target`. The driver has lld take all, so it needs no index.
fn device_archive(path: &Path, target: &str) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut members = Vec::new();
    for (name, range) in scan::members(&file, 0..file.metadata()?.len())? {
        let (range, reader) = (range.context("a thin archive")?, ReadCache::new(&file));
        let object = Elf::parse(reader.range(range.start, range.end - range.start))?;
        members.extend(device_code(&object, target)?.map(|code| (Vec::from(name), code.to_vec())));
    }
    archive::write(&members)
}
