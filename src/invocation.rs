//! What surrounds every link, whichever tool offlink stands in for: the cache is opened, the link
//! is recorded, and what offlink does not handle is handed to the real tool.

use crate::cache::Cache;
use crate::output::OutputFile;
use crate::report::{self, Outcome, Recorder};
use crate::session::ForStock;
use crate::settings::Settings;
use crate::ui;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;

pub struct Invocation<'a> {
    pub settings: &'a Settings,
    /// The file that the user asked for, under whose name the link is recorded.
    pub output: &'a Path,
    pub time_trace: Option<&'a Path>,
}

impl Invocation<'_> {
    /// Runs `link`, and then `run_stock` if it declines.
    pub fn run(
        &self,
        link: impl FnOnce(&Cache, &Recorder) -> Result<Outcome>,
        run_stock: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let began = std::time::Instant::now();
        let cache = Cache::open(&self.settings.cache);
        let name = report::report_name(self.output);
        let recorder = Recorder::new(&cache, &name, began);
        let result = link(&cache, &recorder);

        let for_stock = result.as_ref().err().and_then(|error| error.downcast_ref::<ForStock>());
        let outcome = match (&result, for_stock) {
            (Ok(outcome), _) => *outcome,
            (Err(error), Some(ForStock(reason))) => {
                let cause = (error.chain().count() > 1).then(|| error.root_cause().to_string());
                recorder.bypass(&format!("stock: {reason}"), cause);
                Outcome::Stock
            }
            (Err(error), None) => {
                recorder.failed_with(error);
                Outcome::Failed
            }
        };
        let traced = self.time_trace.map(|path| OutputFile::new(path, recorder.trace()).write());
        cache.settle_remote();
        let cores = || std::thread::available_parallelism().map_or(1, Into::into);
        let (report, trouble) =
            recorder.finish(outcome, || self.settings.jobs.unwrap_or_else(cores));
        report.warn_of_differences();
        let saved = (name.as_os_str().as_encoded_bytes(), &*serde_json::to_string(&report)?);
        cache.finish(Some(saved)).or(trouble).inspect(|warning| ui::warning(warning));
        match for_stock {
            Some(reason) => run_stock().with_context(|| reason.to_string()),
            None => result.and(traced.transpose()).map(drop),
        }
    }
}

/// How offlink, when the driver starts it, tells the launcher that it has taken part.
pub struct Doorbell(std::fs::File);

impl Doorbell {
    const VARIABLE: &str = "OFFLINK_LAUNCHER";

    /// Lets all that `command` starts ring it.
    pub fn fit(command: &mut std::process::Command) -> Result<Doorbell> {
        let file = rustix::fs::memfd_create("doorbell", rustix::fs::MemfdFlags::CLOEXEC)?;
        command
            .env(Self::VARIABLE, format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()));
        Ok(Doorbell(file.into()))
    }

    pub fn ring() {
        let is_doorbell = |path: &OsString| {
            std::fs::read_link(path)
                .is_ok_and(|target| target.to_string_lossy().starts_with("/memfd:doorbell"))
        };
        // Without it, this link is merely counted as one that offlink took no part in.
        let _ = std::env::var_os(Self::VARIABLE)
            .filter(is_doorbell)
            .map(|path| crate::exec::write_file(path.as_ref(), b"rung"));
    }

    pub fn has_rung(&self) -> bool {
        self.0.metadata().map_or(true, |file| file.len() > 0)
    }
}

/// Replaces this process with `tool`. Returns only if that cannot be run.
pub fn become_tool(tool: &Path, args: &[OsString]) -> Result<()> {
    Err(std::process::Command::new(tool).args(args).exec())
        .with_context(|| format!("cannot run {}", tool.display()))
}
