//! How much may run at once: within the job limit, make's jobserver, and the free memory.

use super::{free_memory, interrupt};
use crate::lock;
use anyhow::Result;
use jobserver::{Acquired, Client, HelperThread};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

/// For a job that needs less, it is not worth asking the system what is free now.
const SMALL_JOB: u64 = 16 << 20;

pub struct Jobs {
    limit: usize,
    memory: u64,
    shared: Arc<Shared>,
    /// Fetches tokens from make. The first job needs none: make gave us one to start with.
    jobserver: Option<HelperThread>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    running: usize,
    waiting: usize,
    memory_in_use: u64,
    tokens: Vec<Acquired>,
    tokens_requested: usize,
    is_dying: bool,
}

impl State {
    fn return_spare_tokens(&mut self) {
        let jobs = if self.is_dying { 0 } else { self.running + self.waiting };
        self.tokens.truncate(jobs.saturating_sub(1));
    }
}

/// The right to run one job, until it is dropped.
pub struct Slot<'a> {
    jobs: &'a Jobs,
    memory: u64,
}

impl Jobs {
    pub fn new(limit: Option<usize>, jobserver: Option<Client>) -> Jobs {
        let shared = Arc::<Shared>::default();
        let receiver = shared.clone();
        let on_token = move |token: std::io::Result<Acquired>| {
            let mut state = lock(&receiver.state);
            // After an error the request stays open, so a broken jobserver is not asked again.
            state.tokens_requested -= usize::from(token.is_ok());
            state.tokens.extend(token);
            state.return_spare_tokens();
            receiver.changed.notify_all();
        };
        // A token that dies with us is lost to the rest of the build.
        if jobserver.is_some() {
            let holder = shared.clone();
            interrupt::before_dying(move || {
                let mut state = lock(&holder.state);
                state.is_dying = true;
                state.return_spare_tokens();
            });
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        Jobs {
            limit: limit.unwrap_or_else(|| cores().min(make_job_limit().unwrap_or(usize::MAX))),
            memory: free_memory("/".as_ref()),
            shared,
            jobserver: jobserver.and_then(|client| client.into_helper_thread(on_token).ok()),
        }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Other links of the same build may have taken what was free when this one began.
    fn has_memory(&self, in_use: u64, wanted: u64) -> bool {
        in_use + wanted <= self.memory
            && (wanted < SMALL_JOB || wanted <= free_memory("/".as_ref()))
    }

    /// Waits for room for a job that may need `memory` bytes. One job always has room.
    pub fn acquire(&self, memory: u64) -> Slot<'_> {
        let mut state = lock(&self.shared.state);
        state.waiting += 1;
        while state.running > 0 {
            let has_room =
                state.running < self.limit && self.has_memory(state.memory_in_use, memory);
            match &self.jobserver {
                _ if !has_room => {}
                Some(make) if state.tokens.len() < state.running => {
                    if state.tokens_requested == 0 && !state.is_dying {
                        state.tokens_requested += 1;
                        make.request_token();
                    }
                }
                _ => break,
            }
            state = self.shared.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        state.waiting -= 1;
        state.running += 1;
        state.memory_in_use += memory;
        Slot { jobs: self, memory }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.jobs.shared.state);
        state.running -= 1;
        state.memory_in_use -= self.memory;
        state.return_spare_tokens();
        self.jobs.shared.changed.notify_all();
    }
}

/// The `-j` that make was given. It shares its jobserver only with recipes marked `+`.
fn make_job_limit() -> Option<usize> {
    let flags = std::env::var("MAKEFLAGS").ok()?;
    flags.split(' ').find_map(|flag| flag.strip_prefix("-j")?.parse().ok().filter(|n| *n > 0))
}

/// Maps `items` on up to `threads` threads, starting them in order. After a failure no more are
/// started; the error returned is that of the earliest item, whatever the timing.
pub fn in_parallel<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let results = Mutex::new(Vec::with_capacity(items.len()));
    let take_turns = || {
        while !failed.load(Ordering::Relaxed) {
            let number = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(number) else { break };
            let result = work(item);
            failed.fetch_or(result.is_err(), Ordering::Relaxed);
            lock(&results).push((number, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(items.len()) {
            scope.spawn(take_turns);
        }
        take_turns();
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}

/// For work that mostly waits on the filesystem, and so takes no job slot.
pub fn file_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(8)
}

/// Maps `files`, on several threads if they are enough to pay for starting those.
pub fn over_files<T: Sync, R: Send>(files: &[T], look: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let batches = Vec::from_iter(files.chunks(512));
    let threads = if batches.len() > 1 { file_threads() } else { 1 };
    let found = in_parallel(threads, &batches, |batch| Ok(Vec::from_iter(batch.iter().map(&look))));
    found.into_iter().flatten().flatten().collect()
}
