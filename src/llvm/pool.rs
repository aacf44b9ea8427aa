//! Worker processes, started on demand and kept for the next job.

use super::worker::{self, Reply, Setup};
use super::{Job, Output};
use crate::exec::{self, interrupt};
use crate::lock;
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use hashbrown::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::sync::Mutex;

/// A worker could not start, or crashed twice. Unlike an error from LLVM, this says nothing about
/// the program, so the toolchain's own tools get their turn.
#[derive(Debug, thiserror::Error)]
#[error("an LLVM worker {0}")]
pub struct WorkerFailed(pub String);

/// LLVM has found fault with a module, and would do so again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(pub String);

/// Idle workers, by the library and options that they were started with.
#[derive(Default)]
pub struct Pools {
    idle: Mutex<HashMap<Setup, Vec<Worker>>>,
    /// Those that were told to end. Waiting for them is left until the link is done.
    ending: Mutex<Vec<Worker>>,
}

struct Worker {
    child: interrupt::Child,
    is_ready: bool,
    stderr: File,
    stderr_read: u64,
}

impl Pools {
    /// The caller limits how many of these run at once.
    pub fn run(&self, setup: &Setup, job: &Job) -> Result<Output> {
        match self.attempt(setup, job) {
            Err(error) if error.is::<WorkerFailed>() => self.attempt(setup, job),
            result => result,
        }
    }

    /// Ends the idle workers, to give their memory to the linkers that come next.
    pub fn release(&self) {
        let idle = std::mem::take(&mut *lock(&self.idle));
        let told = idle.into_values().flatten().inspect(|worker| worker.child.terminate());
        lock(&self.ending).extend(told);
    }

    fn attempt(&self, setup: &Setup, job: &Job) -> Result<Output> {
        let is_apart = job.leaves_traces();
        let idle = lock(&self.idle).get_mut(setup).filter(|_| !is_apart).and_then(Vec::pop);
        let mut worker = idle.map_or_else(|| Worker::start(setup), Ok)?;
        let Ok(reply) = worker.ask(job) else { return Err(worker.cause_of_death()) };
        let diagnostics = worker.new_stderr();
        if !is_apart {
            lock(&self.idle).entry(setup.clone()).or_default().push(worker);
        }
        match reply {
            Ok(_) if diagnostics.lines().any(|line| line.starts_with(b"error:")) => {
                Err(Rejected(diagnostics.to_string()).into())
            }
            Ok(bytes) => Ok(Output { bytes, diagnostics }),
            Err(message) => Err(Rejected(format!("{diagnostics}{message}")).into()),
        }
    }
}

impl Worker {
    fn start(setup: &Setup) -> Result<Worker> {
        let stderr =
            File::from(rustix::fs::memfd_create("stderr", rustix::fs::MemfdFlags::CLOEXEC)?);
        let mut command = exec::own_command(["worker"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.try_clone()?);
        let mut child = interrupt::spawn(&mut command)
            .map_err(|e| WorkerFailed(format!("cannot start: {e}")))?;
        // If this fails, so does the first job, which then finds out why.
        let _ = child.process.stdin.as_mut().map(|jobs| worker::send(jobs, setup));
        Ok(Worker { child, is_ready: false, stderr, stderr_read: 0 })
    }

    fn ask(&mut self, job: &Job) -> Result<Reply> {
        if !self.is_ready {
            worker::receive::<()>(self.child.process.stdout.as_mut().context("no pipe")?)?;
            // It carries on after refusing an option's value.
            if self.new_stderr().contains_str("for the -") {
                self.child.terminate();
                anyhow::bail!("bad option");
            }
            self.is_ready = true;
        }
        let process = &mut self.child.process;
        let (jobs, replies) =
            process.stdin.as_mut().zip(process.stdout.as_mut()).context("no pipes")?;
        worker::send(jobs, job)?;
        worker::receive(replies)
    }

    fn new_stderr(&mut self) -> BString {
        let length = self.stderr.metadata().map_or(0, |file| file.len());
        let mut text = vec![0; length.saturating_sub(self.stderr_read) as usize];
        let _ = self.stderr.read_exact_at(&mut text, self.stderr_read);
        self.stderr_read = length;
        text.into()
    }

    fn cause_of_death(mut self) -> anyhow::Error {
        let status = match self.child.wait() {
            Ok(status) => status,
            Err(error) => return error.into(),
        };
        let stderr = self.new_stderr();
        let has_verdict = stderr.starts_with(b"error: ")
            || stderr.contains_str("\nerror: ")
            || stderr.contains_str("LLVM ERROR");
        if self.is_ready && has_verdict && !stderr.contains_str("out of memory") {
            return Rejected(
                stderr.strip_prefix(b"error: ").unwrap_or(&stderr).as_bstr().to_string(),
            )
            .into();
        }
        let first_line = stderr.lines().next().unwrap_or_default().as_bstr();
        WorkerFailed(format!("{} {first_line}", exec::describe_exit(status)).trim_end().to_owned())
            .into()
    }
}
