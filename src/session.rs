//! What the stages of one link draw on. Results pass between them as values, never through here.

use crate::args::{Request, response};
use crate::cache::{Cache, Computed, Footprint, Key, Snapshot, Watch};
use crate::elf_linker::Uncacheable;
use crate::exec::{self, Jobs, Printed, Scratch};
use crate::llvm::worker::Setup;
use crate::llvm::{Job, Output, Pools};
use crate::report::Recorder;
use crate::settings::Settings;
use crate::toolchain::{Profile, Tool, Toolchain};
use crate::{lock, ui};
use anyhow::{Context, Result, anyhow};
use serde::{Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

/// Past this, arguments go into a response file.
const MAX_COMMAND_LINE: usize = 64 << 10;

/// Not an error of the link: offlink does not handle it, for this reason, and stock must.
#[derive(Debug)]
pub struct ForStock(pub String);

impl std::error::Error for ForStock {}

impl std::fmt::Display for ForStock {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "offlink does not handle {}", self.0)
    }
}

pub struct Session<'a> {
    pub settings: &'a Settings,
    pub request: &'a Request,
    pub cache: &'a Cache,
    pub recorder: &'a Recorder<'a>,
    pub watch: &'a Watch<'a>,
    pub toolchain: Toolchain,
    pub profile: &'static Profile,
    pub jobs: Jobs,
    pub scratch: Scratch,
    pub workers: Pools,
    tools: Mutex<BTreeMap<PathBuf, Arc<Tool>>>,
}

impl<'a> Session<'a> {
    pub fn open(
        settings: &'a Settings,
        request: &'a Request,
        clang: &Path,
        recorder: &'a Recorder<'a>,
        watch: &'a Watch<'a>,
        jobs: Jobs,
    ) -> Result<Self> {
        let toolchain = Toolchain::at(clang, watch)?;
        let profile = Profile::of(toolchain.major)
            .ok_or_else(|| ForStock(format!("LLVM {}", toolchain.major)))?;
        let host = request.host_triple();
        let is_known_host = host.contains("-linux")
            && (host.starts_with("x86_64-") || host.starts_with("aarch64-"))
            && !host.ends_with("x32");
        let unknown_host = (!is_known_host && !request.fatbin_only).then(|| format!("host {host}"));
        if let Some(reason) = request.for_stock.clone().or(unknown_host) {
            return Err(ForStock(reason).into());
        }
        let scratch = if request.save_temps {
            recorder.not_cacheable("--save-temps", None);
            Scratch::kept(&request.host.output().with_added_extension("temps"))?
        } else {
            Scratch::temporary_in(&std::path::absolute(std::env::temp_dir())?)?
        };
        let (cache, workers, tools) = (watch.cache(), Pools::default(), Mutex::default());
        Ok(Session {
            settings,
            request,
            cache,
            recorder,
            watch,
            toolchain,
            profile,
            jobs,
            scratch,
            workers,
            tools,
        })
    }

    /// The state in which a linker found its footprint. If that is in doubt, neither its result
    /// nor the program that contains it may be cached.
    pub fn seal(&self, footprint: Result<Footprint, Uncacheable>) -> Option<(Footprint, Snapshot)> {
        let changed = |file| ("a file that changed during the link".to_owned(), Some(file));
        let sealed = footprint
            .and_then(|footprint| Ok((self.watch.seal(&footprint).map_err(changed)?, footprint)));
        let refuse = |(reason, file): Uncacheable| {
            self.recorder.not_cacheable(&reason, file.map(|file| file.display().to_string()))
        };
        let (snapshot, footprint) = sealed.map_err(refuse).ok()?;
        let tools = lock(&self.tools);
        for (file, _, hash) in snapshot.files.iter().filter(|(file, ..)| !tools.contains_key(file))
        {
            self.recorder.fact(format!("file {}", file.display()), hash);
        }
        Some((footprint, snapshot))
    }

    pub fn tool(&self, path: &Path) -> Result<Arc<Tool>> {
        if let Some(tool) = lock(&self.tools).get(path) {
            return Ok(tool.clone());
        }
        let tool = Arc::new(Tool::at(path, self.watch)?);
        self.recorder.fact(format!("tool {}", path.display()), &tool.identity());
        lock(&self.tools).insert(path.to_owned(), tool.clone());
        Ok(tool)
    }

    pub fn llvm_tool(&self, name: &str) -> Result<Arc<Tool>> {
        self.tool(&self.toolchain.find(name, self.watch)?)
    }

    pub fn clang(&self) -> Result<Arc<Tool>> {
        self.tool(&self.toolchain.clang)
    }

    pub fn lib_llvm(&self) -> Result<Arc<Tool>> {
        let missing = || anyhow!(ForStock("a toolchain without a shared libLLVM".into()));
        self.tool(self.toolchain.lib_llvm.as_ref().ok_or_else(missing)?)
    }

    /// Runs a job that no LLVM option bears on. The caller holds a job slot.
    pub fn run_llvm(&self, job: &Job) -> Result<Output> {
        self.workers
            .run(&Setup { library: self.lib_llvm()?.path.clone(), options: Vec::new() }, job)
    }

    /// Whether results may be stored: not if a tool was replaced after it went into their keys.
    pub fn tools_are_unchanged(&self) -> bool {
        let tools: Vec<_> = lock(&self.tools).values().cloned().collect();
        tools.iter().all(|tool| tool.is_unchanged(self.watch))
    }

    pub fn cached<T: Serialize + DeserializeOwned>(
        &self,
        key: &Key,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.cache.get_or_compute(key, || {
            Ok(Computed { value: compute()?, keep: self.tools_are_unchanged() })
        })
    }

    /// Runs a tool. What it printed comes back without the scratch directory's random name.
    pub fn run(&self, command: &mut Command) -> Result<Printed> {
        if self.request.verbose {
            ui::relay(exec::describe(command).as_bytes());
        }
        let hide = |text: &[u8]| self.scratch.anonymise(text);
        // Its own temporary files then go when ours do.
        match exec::run(command.env("TMPDIR", self.scratch.dir())) {
            Ok(printed) => {
                Ok(Printed { stdout: hide(&printed.stdout), stderr: hide(&printed.stderr) })
            }
            Err(error) => Err(anyhow!("{}", hide(format!("{error:#}").as_bytes()))),
        }
    }

    /// Runs a tool that reads `@file`, which is written as `name` if the arguments are many.
    pub fn run_long(&self, tool: &Tool, args: &[OsString], name: &str) -> Result<Printed> {
        if args.iter().map(|arg| arg.len() + 1).sum::<usize>() <= MAX_COMMAND_LINE {
            return self.run(tool.command().args(args));
        }
        let file = self.scratch.write(&format!("{name}.rsp"), &response::join(args))?;
        self.run(tool.command().arg(exec::joined("@", file)))
    }

    pub fn host_linker(&self) -> Result<&Path> {
        self.request.linker.as_deref().context("no host linker was given with --linker-path")
    }
}
