//! Gets clang to run offlink as its linker wrapper.

use crate::cache::{digest, place};
use crate::settings::xdg_dir;
use crate::toolchain::{WRAPPER, libraries::dirs_in};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

/// A directory whose `clang-linker-wrapper` is this program. Build files keep its path, so it lies
/// outside the cache, and each installation of offlink has its own.
pub fn shim() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    let name = &digest(program.as_os_str()).to_hex()[..12];
    let make = |parent: &Path| {
        let dir = parent.join("shim").join(name);
        if dir.join(WRAPPER).read_link().is_ok_and(|target| target == program) {
            return Ok(dir);
        }
        place::create_private(&dir)?;
        match std::os::unix::fs::symlink(&program, dir.join(WRAPPER)) {
            Err(error) if !dir.join(WRAPPER).read_link().is_ok_and(|target| target == program) => {
                Err(error)
            }
            _ => Ok(dir),
        }
    };
    // Compute nodes and containers often have no home directory to write to.
    let at_home = xdg_dir("XDG_DATA_HOME", ".local/share").and_then(|dir| make(&dir).ok());
    at_home.map_or_else(|| make(&place::node_dir()?), Ok).context("cannot make the shim directory")
}

/// Becomes the driver. `COMPILER_PATH` does what `-B` does, without touching the arguments, so it
/// also works through ccache and MPI's compiler wrappers.
pub fn launch(command: &[OsString]) -> Result<()> {
    let (driver, args) = command.split_first().context("no driver was given")?;
    let shim = shim()?;
    let search_path = std::env::join_paths([&shim].into_iter().chain(&dirs_in("COMPILER_PATH")))
        .with_context(|| format!("cannot put {} into COMPILER_PATH", shim.display()))?;
    let error =
        std::process::Command::new(driver).args(args).env("COMPILER_PATH", search_path).exec();
    Err(error).with_context(|| {
        format!(
            "'{}' is neither an offlink command nor a program that can be run",
            driver.display()
        )
    })
}
