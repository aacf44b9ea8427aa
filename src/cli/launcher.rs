//! Gets clang to run offlink in the place of its own tools.

use super::absence;
use crate::cache::{digest, place};
use crate::exec::interrupt;
use crate::hip::{bundler, lld};
use crate::invocation::Doorbell;
use crate::settings::{Settings, xdg_dir};
use crate::toolchain::{WRAPPER, libraries::dirs_in};
use crate::ui;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// A directory in which this program has the names of the tools that it stands in for. Build files
/// keep its path, so it lies outside the cache, and each installation of offlink has its own.
pub fn shim() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    let name = &digest(program.as_os_str()).to_hex()[..12];
    let make = |parent: &Path| {
        let dir = parent.join("shim").join(name);
        for link in [WRAPPER, lld::NAME, bundler::NAME].map(|tool| dir.join(tool)) {
            let is_there = || link.read_link().is_ok_and(|target| target == program);
            if !is_there() {
                place::create_private(&dir)?;
                // Another offlink may be making it too.
                std::os::unix::fs::symlink(&program, &link)
                    .or_else(|e| is_there().then_some(()).ok_or(e))?;
            }
        }
        std::io::Result::Ok(dir)
    };
    // Compute nodes and containers often have no home directory to write to.
    let at_home = xdg_dir("XDG_DATA_HOME", ".local/share").and_then(|dir| make(&dir).ok());
    at_home.map_or_else(|| make(&place::node_dir()?), Ok).context("cannot make the shim directory")
}

/// `COMPILER_PATH` does what `-B` does, without touching the arguments, so it also works through
/// ccache and MPI's compiler wrappers.
pub fn search_path() -> Result<OsString> {
    let shim = shim()?;
    std::env::join_paths([&shim].into_iter().chain(&dirs_in("COMPILER_PATH")))
        .with_context(|| format!("cannot put {} into COMPILER_PATH", shim.display()))
}

/// Runs the driver, with the shim if that can be had.
pub fn launch(words: &[OsString]) -> Result<ExitCode> {
    let (driver, args) = words.split_first().context("no driver was given")?;
    let cannot_run = || {
        format!(
            "'{}' is neither an offlink command nor a program that can be run",
            driver.display()
        )
    };
    let mut command = Command::new(driver);
    command.args(args);
    let may_link = !args
        .iter()
        .any(|arg| ["-c", "-E", "-S", "-M", "-MM", "-###"].iter().any(|stop| arg == stop));
    let mut doorbell = None;
    if !Settings::is_disabled() {
        match search_path() {
            Ok(path) => {
                command.env("COMPILER_PATH", path);
                doorbell = may_link.then(|| Doorbell::fit(&mut command).ok()).flatten();
            }
            Err(error) if may_link => ui::warning(&format!("{error:#}; linking without offlink")),
            Err(_) => {}
        }
    }
    let Some(doorbell) = doorbell else { return Err(command.exec()).with_context(cannot_run) };

    // Only by waiting can the launcher tell that the driver linked device code without offlink.
    let status = interrupt::spawn(&mut command).with_context(cannot_run)?.wait()?;
    if status.success() && !doorbell.has_rung() {
        absence::record(words);
    }
    if let Some(signal) = status.signal() {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    Ok(status.code().map_or(ExitCode::FAILURE, |code| (code as u8).into()))
}
