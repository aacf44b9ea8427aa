//! Images for the CPU device, which are shared libraries made by the system's linker.

use super::{Image, ImageLink};
use crate::args::linker::{LinkerLine, Role};
use crate::args::response;
use crate::cache::Footprint;
use crate::exec::{self, joined};
use crate::format::FileType;
use crate::link::elf_linker::{Linked, Linker};
use crate::link::{environment, inputs, kinds};
use crate::lock;
use crate::toolchain::find_program;
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

/// Holds the place of a CPU image's objects, while clang is asked how it would link them.
const PLACEHOLDER: &str = "objects.o";

/// The command by which clang would link a CPU image.
pub struct CpuLink {
    linker: Linker,
    line: LinkerLine,
    linked: Mutex<Option<Linked>>,
}

impl ImageLink<'_> {
    /// A CPU image may call anything that the program's libraries have. Unlike stock, it takes no
    /// archive whole: that would add the host's copy of every device function.
    pub(super) fn host_libraries(&self) -> Vec<OsString> {
        let is_library = |path: &Path| {
            matches!(inputs::file_type(path), Ok(FileType::Archive | FileType::Linked))
        };
        let mut args = Vec::new();
        for arg in &self.session.request.host.args {
            match arg.role {
                Role::SearchDir => args.extend(["-L".into(), arg.value.clone()]),
                Role::Sysroot => args.push(joined("--sysroot=", &arg.value)),
                Role::Static(_) if arg.name() == "-static" => {}
                Role::Input if !is_library(arg.path()) => {}
                Role::Input
                | Role::Library
                | Role::Rpath
                | Role::Static(_)
                | Role::PushState
                | Role::PopState => {
                    args.extend(
                        arg.words.iter().flat_map(|word| ["-Xlinker".into(), word.clone()]),
                    );
                }
                _ => {}
            }
        }
        args.push("-Wl,-Bdynamic".into());
        args
    }

    /// Only clang knows which start-up files and libraries a shared object needs here, so it is asked.
    fn cpu_link(&self) -> Result<CpuLink> {
        let session = self.session;
        let placeholder = session.scratch.write(&self.file(PLACEHOLDER), b"")?;
        let answer = exec::run(
            session.clang()?.command().arg("-###").args(self.driver_args(&[placeholder], false)),
        )?
        .stderr;
        let mut words = response::split(
            answer.lines().rfind(|line| line.starts_with(b" \"")).unwrap_or_default(),
        )
        .into_iter();
        let linker = PathBuf::from(
            words.next().with_context(|| format!("clang gave no link command:\n{answer}"))?,
        );
        let line = LinkerLine::parse(words);

        // A later hit does not ask again, so it must notice a new GCC or linker that clang would pick.
        let gcc = line
            .all(Role::Input)
            .find(|arg| arg.path().ends_with("crtbeginS.o"))
            .and_then(|arg| arg.path().parent()?.parent());
        session.watch.include(Footprint {
            listings: gcc.into_iter().map(Into::into).collect(),
            ..Footprint::default()
        });
        let dirs = [
            crate::toolchain::libraries::dirs_in("COMPILER_PATH"),
            vec![session.toolchain.clang.with_file_name("")],
        ]
        .concat();
        find_program(linker.file_name().unwrap_or_default(), &dirs, session.watch);
        Ok(CpuLink { linker: Linker::at(session, &linker)?, line, linked: Mutex::default() })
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
        let command: Vec<_> = cpu
            .line
            .words()
            .map(|word| session.scratch.anonymise(word.as_encoded_bytes()))
            .collect();
        let base = self
            .key(traced.key())?
            .field("linker", &cpu.linker.tool.identity())
            .field("command", &command)
            .field("linker environment", &environment::variables(&[environment::OF_LINKERS]))
            .finish();
        let _computing = session.cache.lock_key(&base.hash);
        if let Some((image, _, footprint)) =
            traced.get(session.cache, &base).filter(|_| !session.request.save_temps)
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
        if let Some((footprint, snapshot)) =
            session.seal(cpu.linker.footprint(session, &cpu.line, &linked))
        {
            traced.put(
                session.cache,
                &base,
                (&footprint, &snapshot),
                &built.value,
                began.elapsed(),
            );
            session.watch.include(footprint);
        }
        Ok(built.value)
    }
}
