//! Images for the CPU device, which are shared libraries made by the system's linker.

use super::{Image, ImageLink};
use crate::args::linker::{LinkerLine, Role};
use crate::args::response;
use crate::cache::Footprint;
use crate::elf_linker::{Linked, Linker};
use crate::exec::{self, joined};
use crate::format::FileType;
use crate::input::files;
use crate::kinds;
use crate::lock;
use crate::toolchain::environment;
use crate::toolchain::libraries::dirs_in;
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Holds the place of a CPU image's objects, while clang is asked how it would link them.
const PLACEHOLDER: &str = "objects.o";

/// clang picks default linker options by what these say.
const DISTRIBUTION_FILES: [&str; 3] =
    ["/etc/os-release", "/etc/lsb-release", "/etc/debian_version"];

/// The command by which clang would link a CPU image.
pub struct CpuLink {
    linker: Linker,
    line: LinkerLine,
    /// The same, without the scratch directory's name.
    command: Vec<BString>,
    linked: Mutex<Option<Linked>>,
}

impl ImageLink<'_> {
    /// A CPU image may call anything that the program's libraries have. Unlike stock, it takes no
    /// archive with device code whole: that would add the host's copy of every device function.
    pub(super) fn host_libraries(&self) -> Vec<OsString> {
        let is_library = |path: &Path| {
            matches!(files::file_type(path), Ok(FileType::Archive | FileType::Linked))
        };
        let with_device_code: HashSet<_> =
            self.group.modules.iter().map(|module| &self.host_inputs[module.input].path).collect();
        let mut args = vec!["-Wl,--start-group".into()];
        for (number, arg) in self.request.host.args.iter().enumerate() {
            match arg.role {
                Role::SearchDir => args.extend(["-L".into(), arg.value.clone()]),
                Role::Sysroot => args.push(joined("--sysroot=", &arg.value)),
                Role::Input | Role::MaybeInput if !is_library(arg.path()) => {}
                Role::Input | Role::MaybeInput | Role::Library | Role::Rpath => {
                    let words = match self.host_inputs.iter().find(|file| file.arg == Some(number))
                    {
                        // The very archive, whatever shared library lies beside it.
                        Some(file) if with_device_code.contains(&file.path) => {
                            vec![(&file.path).into()]
                        }
                        Some(file) if !file.is_lazy => vec![
                            "--whole-archive".into(),
                            (&file.path).into(),
                            "--no-whole-archive".into(),
                        ],
                        _ => arg.words.clone(),
                    };
                    args.extend(words.into_iter().flat_map(|word| ["-Xlinker".into(), word]));
                }
                _ => {}
            }
        }
        args.push("-Wl,--end-group".into());
        args
    }

    /// Only clang knows which start-up files and libraries a shared object needs here, so it is
    /// asked. Its answer stands until the system, or the GCC or linker that it would pick, changes.
    fn cpu_link(&self) -> Result<CpuLink> {
        let (session, traced) = (self.session, &kinds::CPU_COMMAND);
        let (scratch, clang) = (&session.scratch, session.clang()?);
        let args = self.driver_args(&[scratch.write(&self.file(PLACEHOLDER), b"")?], false);
        let anonymous = |word: &OsString| scratch.anonymise(word.as_encoded_bytes());
        let base = traced
            .key()
            .field("clang", &(&clang.path, clang.identity()))
            .field("arguments", &Vec::from_iter(args.iter().map(anonymous)))
            .field("environment", &environment::variables(&environment::ALL))
            .finish();
        let (command, footprint) = match traced.get::<Vec<BString>>(session.cache, &base) {
            Some((command, _, footprint)) => (command, footprint),
            None => {
                let words = last_job(clang.command().arg("-###").args(&args))?;
                let (command, footprint) =
                    (Vec::from_iter(words.iter().map(anonymous)), self.grounds_for(&words));
                if let Ok(snapshot) = session.watch.seal(&footprint) {
                    let state = (&footprint, &snapshot);
                    traced.put(session.cache, &base, state, &command, Duration::ZERO);
                }
                (command, footprint)
            }
        };
        session.watch.include(footprint);
        let mut words = command.iter().map(|word| scratch.reveal(word));
        let linker = Linker::at(session, words.next().unwrap_or_default().as_ref())?;
        Ok(CpuLink { linker, line: LinkerLine::parse(words), command, linked: Mutex::default() })
    }

    /// Where clang looked to arrive at this link command.
    fn grounds_for(&self, command: &[OsString]) -> Footprint {
        let paths = || command.iter().map(Path::new);
        let gcc = paths().find(|path| path.ends_with("crtbeginS.o"));
        let linker = paths().next().and_then(Path::file_name).unwrap_or_default();
        let beside_clang = vec![self.session.toolchain.clang.with_file_name("")];
        let dirs = [dirs_in("COMPILER_PATH"), beside_clang, dirs_in("PATH")].concat();
        Footprint {
            listings: gcc
                .and_then(|file| Some(file.parent()?.parent()?.into()))
                .into_iter()
                .collect(),
            files: DISTRIBUTION_FILES.map(Into::into).into(),
            dirs: dirs.into_iter().map(Into::into).collect(),
            names: [joined(&format!("{}-", self.group.target.triple), linker), linker.into()]
                .into(),
        }
    }

    pub(super) fn run_cpu_linker(&self, cpu: &CpuLink, objects: &[PathBuf]) -> Result<BString> {
        let placeholder = self.session.scratch.path(&self.file(PLACEHOLDER));
        let expand = |word: OsString| {
            if word == placeholder { objects.iter().map(Into::into).collect() } else { vec![word] }
        };
        let linked = cpu.linker.run(
            self.session,
            cpu.line.words().flat_map(expand).collect(),
            &self.file("ld"),
        )?;
        Ok(lock(&cpu.linked).insert(linked).printed.clone().all())
    }

    /// A CPU image depends on the system's libraries as a host program does, and is cached likewise.
    pub(super) fn link_for_cpu(&self) -> Result<Image> {
        let (session, traced) = (self.session, &kinds::CPU_IMAGE);
        let mut cpu = self.cpu_link()?;
        let base = self
            .key(traced.key())?
            .field("linker", &cpu.linker.tool.identity())
            .field("command", &cpu.command[1..])
            .field("linker environment", &environment::variables(&[environment::OF_LINKERS]))
            .finish();
        let _computing = session.cache.lock_key(&base.hash);
        if let Some((image, _, footprint)) =
            traced.get(session.cache, &base).filter(|_| !self.request.save_temps)
        {
            session.watch.include(footprint);
            return Ok(image);
        }
        let began = Instant::now();
        let built = self.build(Some(&cpu))?;
        session.cache.count_miss(traced.result, began.elapsed());
        let Some(linked) = lock(&cpu.linked).take().filter(|_| built.keep) else {
            return Ok(built.value);
        };
        cpu.line.args.retain(|arg| !arg.path().starts_with(session.scratch.dir()));
        let state = cpu.linker.footprint(session, &cpu.line, &linked).and_then(|footprint| {
            Ok((crate::elf_linker::snapshot(session, &footprint)?, footprint))
        });
        match state {
            Ok((snapshot, footprint)) => {
                traced.put(
                    session.cache,
                    &base,
                    (&footprint, &snapshot),
                    &built.value,
                    began.elapsed(),
                );
                session.watch.include(footprint);
            }
            Err(doubt) => self.doubt(doubt),
        }
        Ok(built.value)
    }
}

/// The words of the last command that a driver prints for `-###`.
fn last_job(driver: &mut Command) -> Result<Vec<OsString>> {
    let answer = exec::run(driver)?.stderr;
    let job = answer.lines().rfind(|line| line.starts_with(b" \""));
    Ok(response::split(job.with_context(|| format!("clang gave no link command:\n{answer}"))?))
}
