//! Runs the heavy, independent jobs of a link: cached, longest first, here or on a cluster.

use super::programs::Programs;
use super::slurm;
use crate::cache::Key;
use crate::exec::{self, Scratch, in_parallel};
use crate::llvm::worker::Setup;
use crate::llvm::{Job, Output, Pools, Source};
use crate::session::Session;
use crate::toolchain::Tool;
use crate::ui;
use anyhow::{Context, Result};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::sync::Arc;

/// A job that needs nothing but its own bytes and one tool, and so can run on another machine.
#[derive(Serialize, Deserialize)]
pub struct Work {
    pub tool: Arc<Tool>,
    pub action: Action,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    Llvm { options: Vec<BString>, job: Job },
    Programs { programs: Programs, source: Source },
    Ptxas { args: Vec<OsString>, ptx: BString, names_files: bool },
}

impl Work {
    fn memory(&self) -> u64 {
        match &self.action {
            Action::Llvm { job, .. } => job.memory(),
            Action::Programs { source, .. } => source.memory(),
            Action::Ptxas { ptx, .. } => (64 << 20) + 100 * ptx.len() as u64,
        }
    }

    pub fn perform(&self, workers: &Pools, scratch: &Scratch, verbose: bool) -> Result<Output> {
        match &self.action {
            Action::Llvm { options, job } => workers
                .run(&Setup { library: self.tool.path.clone(), options: options.clone() }, job),
            Action::Programs { programs, source } => {
                programs.compile(&self.tool, source, scratch, verbose)
            }
            Action::Ptxas { args, ptx, names_files } => {
                // Newer cubins record the command line, so it names the same files every time,
                // unless the user's own options may need the working directory.
                let dir = Scratch::temporary_in(scratch.dir())?;
                dir.write("unit.s", ptx)?;
                let mut ptxas = self.tool.command();
                ptxas.args(args).arg("--output-file");
                if *names_files {
                    ptxas.args([dir.path("unit.cubin"), dir.path("unit.s")]);
                } else {
                    ptxas.args(["unit.cubin", "unit.s"]).current_dir(dir.dir());
                }
                if verbose {
                    ui::relay(exec::describe(&ptxas).as_bytes());
                }
                let diagnostics = exec::run(&mut ptxas)?.all();
                let bytes = dir.read("unit.cubin")?;
                crate::format::symbols::read_elf(&bytes).context("ptxas wrote a damaged cubin")?;
                Ok(Output { bytes, diagnostics })
            }
        }
    }
}

pub struct Task<'a> {
    pub key: Key,
    /// Orders the tasks; any measure of their time will do.
    pub cost: u64,
    /// For people: the kernels that it compiles.
    pub kernels: &'a [BString],
}

/// Returns each task's output, in order. `prepare` is called only for tasks that miss.
pub fn run(
    session: &Session,
    target: &str,
    tasks: &[Task],
    may_store: bool,
    prepare: impl Fn(usize) -> Result<Work> + Sync,
) -> Result<Vec<Output>> {
    let cache = session.cache;
    let prepare = |number| {
        let mut work = prepare(number)?;
        if !may_store {
            work.tool = Arc::new(work.tool.as_opaque());
        }
        anyhow::Ok(work)
    };
    cache.prefetch(tasks.iter().map(|task| &task.key));
    let mut outputs =
        in_parallel(session.jobs.limit(), tasks, |task| Ok(cache.get::<Output>(&task.key)))?;
    let mut missing: Vec<_> =
        (0..tasks.len()).filter(|number| outputs[*number].is_none()).collect();
    missing.sort_by_key(|number| std::cmp::Reverse(tasks[*number].cost));
    session.recorder.expect_jobs(missing.len());
    let on_compiled =
        |task: &Task| session.recorder.compiled(task.key.kind.stage, target, task.kernels);

    // Starting Slurm jobs pays only if there is more work than this machine can start at once.
    if let Some(most) = session.settings.slurm_jobs.filter(|_| missing.len() > session.jobs.limit())
        && prepare(missing[0])?.tool.doubt().is_none()
    {
        for (place, output, cost) in
            slurm::run(session, most, missing.len(), |place| prepare(missing[place]))
        {
            let task = &tasks[missing[place]];
            cache.count_miss(task.key.kind, cost);
            cache.put(&task.key, &output, cost);
            on_compiled(task);
            session.recorder.job_done();
            outputs[missing[place]] = Some(output);
        }
    }

    // What another link is computing is left to a second round, by when it is probably there.
    for is_last_round in [false, true] {
        missing.retain(|number| outputs[*number].is_none());
        let done = in_parallel(session.jobs.limit(), &missing, |number| {
            let task = &tasks[*number];
            let work = prepare(*number)?;
            // The slot comes before the key's lock, so that no holder of a lock waits for a slot.
            let _slot = session.jobs.acquire(work.memory());
            if !is_last_round && cache.is_being_computed(&task.key) {
                return Ok(None);
            }
            let output = session.cached_if_made_by(&[&work.tool], &task.key, || {
                let _span = session.recorder.span(task.key.kind.stage, target);
                work.perform(&session.workers, &session.scratch, session.tracing.verbose)
                    .inspect(|_| on_compiled(task))
            });
            session.recorder.job_done();
            output.map(Some)
        })?;
        missing.iter().zip(done).for_each(|(number, output)| outputs[*number] = output);
    }
    Ok(outputs.into_iter().flatten().collect())
}
