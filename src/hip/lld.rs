//! Stands in for `lld`, when HIP's default driver has it link bitcode for an AMD GPU.

use super::{real_tool, run_real_tool};
use crate::args::linker::{LinkerLine, Role};
use crate::args::response;
use crate::cache::Watch;
use crate::device::{self, Command};
use crate::format::FileType;
use crate::format::target::Family;
use crate::input::files;
use crate::invocation::{Doorbell, Invocation};
use crate::output::OutputFile;
use crate::report::Outcome;
use crate::session::{ForStock, Session, Tracing};
use crate::settings::Settings;
use crate::toolchain::caller;
use crate::ui;
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::path::Path;

pub const NAME: &str = "lld";
/// The first LLVM whose HIP code has opaque pointers.
const OLDEST: u32 = 15;

pub fn run(args: &[OsString], jobserver: Option<jobserver::Client>) -> Result<()> {
    let words = response::expand(args.to_vec()).unwrap_or_default();
    let line = LinkerLine::parse(words.clone());
    let may_be_bitcode =
        |path: &Path| matches!(files::file_type(path), Ok(FileType::Bitcode | FileType::Archive));
    let is_device_lto = words.starts_with(&["-flavor", "gnu"].map(Into::into))
        && words
            .iter()
            .any(|word| word == "elf64_amdgpu" || word.to_string_lossy().contains("mcpu=gfx"))
        && words.iter().any(|word| word == "-shared")
        && line.args.iter().any(|arg| {
            matches!(arg.role, Role::Input | Role::MaybeInput) && may_be_bitcode(arg.path())
        });
    let Some((clang, driver_args)) =
        caller::parent_driver().filter(|_| is_device_lto && !Settings::is_disabled())
    else {
        return run_real_tool(NAME, args);
    };
    Doorbell::ring();
    let settings = &Settings::load()?;
    // The driver runs lld once for each architecture, and the user knows only the program's name.
    let output = caller::output_of(&driver_args);
    Invocation { settings, output, time_trace: None }.run(
        |cache, recorder| {
            recorder.is_part_of(caller::parent_identity());
            let watch = Watch::new(cache);
            let verbose = driver_args.iter().any(|arg| arg == "-v");
            let tracing = Tracing { verbose, keep_files_in: None };
            let session = Session::open(settings, &clang, tracing, recorder, &watch, jobserver)?;
            ensure!(
                session.toolchain.major >= OLDEST,
                ForStock(format!("LLVM {}", session.toolchain.major))
            );
            let command =
                Command::parse([vec![real_tool(NAME)?.into()], words].concat(), Family::Amdgpu)?;
            if let Some(option) = command.writes_beside_output() {
                return Err(ForStock(format!("device option {option}")).into());
            }
            let image = recorder.with_progress(|| device::link_command(&session, command))?;
            recorder.not_cached(&image.basis.doubts);
            ui::relay(&image.value.diagnostics);
            OutputFile::new(line.output(), image.value.bytes).write()?;
            Ok(Outcome::Linked)
        },
        || run_real_tool(NAME, args),
    )
}
