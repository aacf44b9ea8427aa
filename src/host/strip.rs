//! Copies of the inputs without their original-style device sections, which are allocatable and
//! would otherwise end up in the program. Later containers are dropped by the linker itself.

use crate::exec::{self, Slot, in_parallel};
use crate::format::{FileType, archive, bitcode, container, host_object};
use crate::input::extract;
use crate::input::extract::Module;
use crate::input::files::{InputFile, file_type};
use crate::input::scan::{self, read_range};
use crate::kinds;
use crate::llvm::Job;
use crate::session::Session;
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use hashbrown::HashMap;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Returns the copy of each file that needs one.
pub fn strip(
    session: &Session,
    files: &[InputFile],
    modules: &[Module],
) -> Result<HashMap<PathBuf, PathBuf>> {
    let has_sections = modules.iter().filter(|module| module.object.has_legacy_sections);
    let inputs = Vec::from_iter(has_sections.map(|module| module.input).collect::<BTreeSet<_>>());
    let copies = in_parallel(session.jobs.limit(), &inputs, |input| {
        let path = &files[*input].path;
        // The linker may write a base name into its output or messages, so the copy has the same.
        let dir = format!("stripped-{input}");
        std::fs::create_dir_all(session.scratch.path(&dir))?;
        let copy = session.scratch.path(&dir).join(path.file_name().unwrap_or_default());
        let bytes = stripped(session, path, &dir)
            .with_context(|| format!("cannot strip {}", path.display()))?;
        exec::write_file(&copy, &bytes)
            .with_context(|| format!("cannot write {}", copy.display()))?;
        Ok((path.clone(), copy))
    })?;
    Ok(copies.into_iter().collect())
}

fn stripped(session: &Session, path: &Path, dir: &str) -> Result<BString> {
    let is_archive = file_type(path)? == FileType::Archive;
    let sources =
        [vec![path.to_owned()], if is_archive { extract::thin_members(path)? } else { Vec::new() }]
            .concat();
    let hashes: Vec<_> =
        sources.iter().map(|source| session.watch.hash(source)).collect::<Result<_, _>>()?;
    let mut tools = vec![session.llvm_tool("llvm-objcopy")?];
    tools.extend(is_archive.then(|| session.llvm_tool("llvm-ranlib")).transpose()?);
    let tools = Vec::from_iter(tools.iter().map(|tool| &**tool));
    let key = kinds::STRIPPED
        .key()
        .field("files", &hashes)
        .field("tools", &Vec::from_iter(tools.iter().map(|tool| tool.identity())))
        // It strips bitcode.
        .field("libLLVM", &session.lib_llvm().ok().map(|library| library.identity()));
    session.cached_if_made_by(&tools, &key.finish(), || {
        let slot = &session.jobs.acquire(0);
        let bytes = if is_archive {
            strip_archive(session, slot, path, dir)?
        } else {
            strip_object(session, slot, std::fs::read(path)?.into(), dir)?
        };
        anyhow::ensure!(
            sources.iter().all(|source| session.watch.is_unchanged(source)),
            "it changed during the link"
        );
        Ok(bytes)
    })
}

fn strip_object(session: &Session, slot: &Slot, object: BString, dir: &str) -> Result<BString> {
    match FileType::of(&object) {
        FileType::Bitcode if bitcode::may_name_section(&object, container::SECTION)? => {
            Ok(session.run_llvm(slot, &Job::StripHost(object))?.bytes)
        }
        FileType::Object if host_object::parse(object.as_slice(), false)?.has_legacy_sections => {
            let name = format!("{dir}/.object");
            let sections = format!("--remove-section={}.*", container::SECTION);
            let objcopy = session.llvm_tool("llvm-objcopy")?;
            session.run(
                objcopy
                    .command()
                    .args(["--wildcard", &sections])
                    .arg(session.scratch.write(&name, &object)?),
            )?;
            session.scratch.read(&name)
        }
        _ => Ok(object),
    }
}

fn strip_archive(session: &Session, slot: &Slot, path: &Path, dir: &str) -> Result<BString> {
    let file = std::fs::File::open(path)?;
    let members = scan::members(&file, 0..file.metadata()?.len())?;
    let base_name = |name: &BString| name.rsplit_str("/").next().unwrap_or_default().to_vec();
    let mut stripped = Vec::new();
    for (name, range) in members {
        let bytes = match range {
            Some(range) => read_range(&file, range)?,
            None => std::fs::read(scan::thin_member_path(path, &name))?.into(),
        };
        let bytes =
            strip_object(session, slot, bytes, dir).with_context(|| format!("member {name}"))?;
        stripped.push((base_name(&name), bytes.into()));
    }
    let name = format!("{dir}/.archive");
    // Linkers want a symbol index, which only LLVM can make for bitcode members.
    session.run(
        session
            .llvm_tool("llvm-ranlib")?
            .command()
            .arg(session.scratch.write(&name, &archive::write(&stripped)?)?),
    )?;
    session.scratch.read(&name)
}
