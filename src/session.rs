//! What the stages of one link draw on. Results pass between them as values, never through here.

mod running;
mod same_build;

use crate::cache::{Cache, Computed, Key, Watch};
use crate::exec::{Jobs, Scratch, Slot, Standby};
use crate::llvm::worker::Setup;
use crate::llvm::{Job, Output, Pools};
use crate::lock;
use crate::report::Recorder;
use crate::settings::Settings;
use crate::stage::Uncacheable;
use crate::toolchain::{LibLlvm, Tool, Toolchain};
use anyhow::{Context, Result, anyhow};
use serde::{Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

/// Not an error of the link: offlink does not handle it, for this reason, and stock must.
#[derive(Debug, thiserror::Error)]
#[error("offlink does not handle {0}")]
pub struct ForStock(pub String);

/// How much of its work a link shows.
#[derive(Default)]
pub struct Tracing {
    /// Whether each tool's command is printed.
    pub verbose: bool,
    /// Where intermediate files are to stay.
    pub keep_files_in: Option<PathBuf>,
}

pub struct Session<'a> {
    pub settings: &'a Settings,
    pub cache: &'a Cache,
    pub recorder: &'a Recorder<'a>,
    pub watch: &'a Watch<'a>,
    pub toolchain: Toolchain,
    pub tracing: Tracing,
    pub jobs: Jobs,
    /// By the names of the runs that they wait for. They must end before the scratch directory does.
    standbys: Mutex<BTreeMap<String, Standby>>,
    pub scratch: Scratch,
    pub workers: Pools,
    has_lib_llvm: OnceLock<bool>,
    tools: Mutex<BTreeMap<PathBuf, Arc<Tool>>>,
}

impl<'a> Session<'a> {
    pub fn open(
        settings: &'a Settings,
        clang: &Path,
        tracing: Tracing,
        recorder: &'a Recorder<'a>,
        watch: &'a Watch<'a>,
        jobserver: Option<jobserver::Client>,
    ) -> Result<Self> {
        let scratch = match &tracing.keep_files_in {
            Some(dir) => Scratch::kept(dir)?,
            None => Scratch::temporary()
                .context(ForStock("a link without a temporary directory".into()))?,
        };
        Ok(Session {
            settings,
            cache: watch.cache(),
            recorder,
            watch,
            toolchain: Toolchain::at(clang, watch)?,
            tracing,
            jobs: Jobs::new(settings.jobs, jobserver),
            standbys: Mutex::default(),
            scratch,
            workers: Pools::default(),
            has_lib_llvm: OnceLock::new(),
            tools: Mutex::default(),
        })
    }

    pub fn keeps_files(&self) -> bool {
        self.tracing.keep_files_in.is_some()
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

    pub fn is_tool(&self, path: &Path) -> bool {
        lock(&self.tools).contains_key(path)
    }

    pub fn llvm_tool(&self, name: &str) -> Result<Arc<Tool>> {
        self.tool(&self.toolchain.find(name, self.watch)?)
    }

    pub fn clang(&self) -> Result<Arc<Tool>> {
        self.tool(&self.toolchain.clang)
    }

    pub fn has_lib_llvm(&self) -> bool {
        *self.has_lib_llvm.get_or_init(|| match &self.toolchain.lib_llvm {
            None => false,
            Some(LibLlvm::Needed(_)) => true,
            Some(LibLlvm::Beside(path)) => same_build::is_clangs_own(self, path).unwrap_or(false),
        })
    }

    pub fn lib_llvm(&self) -> Result<Arc<Tool>> {
        let library = self.toolchain.lib_llvm.as_ref().filter(|_| self.has_lib_llvm());
        let missing = || anyhow!(ForStock("host bitcode, with no shared libLLVM".into()));
        self.tool(library.ok_or_else(missing)?.path())
    }

    /// Runs a job that no LLVM option bears on.
    pub fn run_llvm(&self, _: &Slot, job: &Job) -> Result<Output> {
        let setup = Setup { library: self.lib_llvm()?.path.clone(), options: Vec::new() };
        self.workers.run(&setup, job)
    }

    /// Whether results may be stored: not if a tool was replaced after it went into their keys.
    pub fn tools_are_unchanged(&self) -> bool {
        let tools: Vec<_> = lock(&self.tools).values().cloned().collect();
        tools.iter().all(|tool| tool.is_unchanged(self.watch))
    }

    /// A doubt for each tool of this link that may read what no key holds.
    pub fn opaque_tools(&self) -> Vec<Uncacheable> {
        lock(&self.tools).values().filter_map(|tool| tool.doubt()).collect()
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

    /// As [`Session::cached`], for a result that `tools` make. With an opaque one, it is not stored.
    pub fn cached_if_made_by<T: Serialize + DeserializeOwned>(
        &self,
        tools: &[&Tool],
        key: &Key,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let is_transparent = tools.iter().all(|tool| tool.doubt().is_none());
        self.cache.get_or_compute(key, || {
            Ok(Computed { value: compute()?, keep: is_transparent && self.tools_are_unchanged() })
        })
    }
}
