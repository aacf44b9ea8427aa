//! Asks a driver what it would run for a link command.

use crate::args::{response, split_option};
use crate::cli::launcher;
use crate::exec::{self, Scratch};
use crate::hip::{bundler, lld};
use crate::toolchain::{WRAPPER, caller};
use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Job {
    pub program: PathBuf,
    pub args: Vec<OsString>,
}

/// The driver names its temporary files in `scratch`.
pub fn of_command(words: &[OsString], scratch: &Scratch) -> Result<Vec<Job>> {
    let mut driver = Command::new(&words[0]);
    driver.args(&words[1..]).arg("-###");
    driver.env("COMPILER_PATH", launcher::search_path()?).env("TMPDIR", scratch.dir());
    let printed = exec::run(&mut driver)?.all();
    // Older drivers succeed with `-###`, whatever they have complained of.
    let complaint =
        printed.lines().find(|line| !line.starts_with(b" ") && line.contains_str(": error: "));
    ensure!(complaint.is_none(), "{}", complaint.unwrap_or_default().as_bstr());
    let jobs = printed.lines().filter(|line| line.starts_with(b" ")).filter_map(|line| {
        let mut words = response::split(line).into_iter();
        Some(Job { program: words.next()?.into(), args: words.collect() })
    });
    Ok(jobs.collect())
}

/// The clang behind a command, which may start with ccache or a compiler wrapper.
pub fn clang_of(words: &[OsString]) -> Result<PathBuf> {
    let ask = || {
        let answer =
            exec::run(Command::new(&words[0]).args(&words[1..]).arg("-print-prog-name=clang"))?
                .stdout;
        caller::resolve(OsStr::from_bytes(answer.trim().lines().next_back().unwrap_or_default()))
    };
    ask().or_else(|_| caller::resolve(&words[0])).context("cannot tell which clang this is")
}

impl Job {
    fn has(&self, word: &str) -> bool {
        self.args.iter().any(|arg| arg == word)
    }

    fn paths_after(&self, option: &str) -> Vec<&Path> {
        let options = self.args.iter().map(|arg| split_option(arg));
        options
            .filter(|(name, _)| name == option)
            .filter_map(|(_, value)| Some(Path::new(value?)))
            .collect()
    }

    pub fn compiles(&self) -> bool {
        self.has("-cc1") || self.has("-fc1")
    }

    pub fn is_wrapper(&self) -> bool {
        self.program.file_name().is_some_and(|name| name.as_bytes().contains_str(WRAPPER))
    }

    /// Whether it is the device link of HIP's default driver.
    pub fn is_device_lld(&self) -> bool {
        let is_for_amd = |arg: &OsString| arg.as_bytes().contains_str("mcpu=gfx");
        self.program.ends_with(lld::NAME) && self.has("-shared") && self.args.iter().any(is_for_amd)
    }

    pub fn is_offlink(&self) -> bool {
        self.program.canonicalize().ok() == std::env::current_exe().ok()
    }

    /// Runs the job if all that it does is copy code out of an object or archive, into `scratch`.
    pub fn run_if_it_unbundles(&self, clang: &Path, scratch: &Scratch) -> Result<()> {
        let outputs = self.paths_after("-output");
        let is_harmless = outputs.iter().all(|output| output.starts_with(scratch.dir()));
        if self.program.ends_with(bundler::NAME) && self.has("-unbundle") && is_harmless {
            if let Some(gone) = self.paths_after("-input").iter().find(|input| !input.exists()) {
                // Some versions of hipcc unpack each archive, and tidy up as they end.
                bail!(
                    "{} was a compiler wrapper's temporary file; name objects, not archives",
                    gone.display()
                );
            }
            outputs
                .iter()
                .filter_map(|output| output.parent())
                .try_for_each(std::fs::create_dir_all)?;
            // With no driver above it, offlink's bundler finds the real one by this variable.
            exec::run(
                Command::new(&self.program)
                    .args(&self.args)
                    .env("COMPILER_PATH", clang.with_file_name("")),
            )?;
        }
        Ok(())
    }
}
