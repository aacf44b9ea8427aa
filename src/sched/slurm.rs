//! Spreads jobs over a Slurm cluster.
//!
//! The jobs lie as files in a shared directory. `srun` starts a few copies of offlink, each of which
//! claims job after job by renaming it, and says on its output what it has finished. Whatever is
//! not reported, for any reason, the caller does locally.

mod srun;

use super::work::Work;
use crate::cache::blob;
use crate::exec::{self, Scratch, interrupt};
use crate::llvm::{Output, Pools};
use crate::session::Session;
use anyhow::{Context, Result, ensure};
use srun::Request;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// With no word for this long, the jobs are taken to be stuck in the queue, suspended or lost.
const PATIENCE: Duration = Duration::from_secs(30);
const ALIVE: &str = "offlink-alive";
const DONE: &str = "offlink-done ";

/// A cluster that has let this link down is not waited for again at its later stages.
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// Goes into the checksum of a job or result file, so that another build of offlink, or damage, is noticed.
fn file_key(name: &str) -> blake3::Hash {
    crate::cache::digest(&(env!("OFFLINK_BUILD"), name))
}

fn write(dir: &Path, name: &str, cost: Duration, value: &impl serde::Serialize) -> Result<()> {
    let file = File::create(dir.join(name))?;
    blob::write(&file, &file_key(name), "slurm", cost, value)?;
    Ok(exec::close(file)?)
}

fn read<T: serde::de::DeserializeOwned>(path: &Path, name: &str) -> Result<(T, Duration)> {
    let blob = blob::decode(&fs::read(path)?, &file_key(name), u64::MAX)
        .context("not a job of this build of offlink")?;
    Ok((postcard::from_bytes(&blob.payload)?, blob.cost))
}

/// Runs jobs `0..count` on at most `most` CPUs, and returns those that were done, with their times.
pub fn run(
    session: &Session,
    most: usize,
    count: usize,
    prepare: impl Fn(usize) -> Result<Work>,
) -> Vec<(usize, Output, Duration)> {
    if HAS_FAILED.load(Ordering::Relaxed) {
        return Vec::new();
    }
    let _span = session.recorder.span("slurm", "jobs");
    let mut results = Vec::new();
    let outcome = dispatch(session, most.min(count), count, prepare, &mut results);
    session.cache.count("remote", "slurm_jobs", results.len() as u64);
    if let Err(error) = outcome {
        HAS_FAILED.store(true, Ordering::Relaxed);
        let left = count - results.len();
        session.recorder.trouble(format!("Slurm: {error:#}; doing {left} of {count} jobs locally"));
    }
    results
}

fn dispatch(
    session: &Session,
    tasks: usize,
    count: usize,
    prepare: impl Fn(usize) -> Result<Work>,
    results: &mut Vec<(usize, Output, Duration)>,
) -> Result<()> {
    // The cache is in the home directory unless the user moved it, and so is seen by every node.
    let shared = Scratch::temporary_in(session.cache.dir())?;
    let mut largest_job = 0;
    for number in 0..count {
        let (work, name) = (prepare(number)?, format!("job-{number}"));
        let _before_any_removal = interrupt::postpone();
        write(shared.dir(), &name, Duration::ZERO, &work)?;
        let header = blob::Header::read(File::open(shared.dir().join(name))?)?;
        largest_job = header.payload_len().max(largest_job);
    }

    let mut request = Request::new(tasks, largest_job);
    launch(&request, shared.dir(), count, results).or_else(|error| {
        let is_about_memory =
            results.is_empty() && error.to_string().contains("Memory specification");
        if !is_about_memory || request.memory.take().is_none() {
            return Err(error);
        }
        launch(&request, shared.dir(), count, results)
    })
}

fn launch(
    request: &Request,
    dir: &Path,
    count: usize,
    results: &mut Vec<(usize, Output, Duration)>,
) -> Result<()> {
    let (sender, lines) = mpsc::channel();
    let mut sruns = Vec::new();
    for _ in 0..request.launches {
        let (output, writer) = std::io::pipe()?;
        let mut srun = request.command();
        srun.arg(std::env::current_exe()?).arg("slurm-task").arg(dir).arg(count.to_string());
        srun.current_dir(dir).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        sruns.push(interrupt::spawn(&mut srun).context("cannot run srun")?);
        forward_lines(output, sender.clone());
    }
    drop(sender);

    let outcome = collect(dir, count, &lines, results);
    // Cancels whatever still waits in the queue.
    sruns.iter().for_each(interrupt::Child::terminate);
    sruns.iter_mut().for_each(|srun| drop(srun.wait()));
    outcome
}

fn forward_lines(output: impl Read + Send + 'static, sender: mpsc::Sender<String>) {
    std::thread::spawn(move || {
        BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
}

fn collect(
    dir: &Path,
    count: usize,
    lines: &mpsc::Receiver<String>,
    results: &mut Vec<(usize, Output, Duration)>,
) -> Result<()> {
    let mut waiting: BTreeSet<_> = (0..count).collect();
    let mut complaint = None;
    while !waiting.is_empty() {
        let line = lines.recv_timeout(PATIENCE).map_err(|error| match error {
            mpsc::RecvTimeoutError::Timeout => {
                anyhow::anyhow!("no job answered for {} s", PATIENCE.as_secs())
            }
            mpsc::RecvTimeoutError::Disconnected => {
                anyhow::anyhow!(complaint.take().unwrap_or("its jobs ended early".to_owned()))
            }
        })?;
        match line.strip_prefix(DONE).and_then(|number| number.parse().ok()) {
            Some(number) if waiting.remove(&number) => {
                let name = format!("result-{number}");
                // A job that failed has no result. Doing it again locally gives the proper error.
                results.extend(
                    read(&dir.join(&name), &name).map(|(output, cost)| (number, output, cost)),
                );
            }
            _ if line == ALIVE => {}
            _ => complaint = complaint.or(Some(line)),
        }
    }
    Ok(())
}

/// What `srun` runs on each CPU.
pub fn serve(dir: &Path, count: usize) -> Result<()> {
    ensure!(
        dir.is_dir(),
        "this node cannot see {}; OFFLINK_DIR must be on a shared filesystem",
        dir.display()
    );
    std::thread::spawn(|| {
        while writeln!(std::io::stdout(), "{ALIVE}").is_ok() {
            std::thread::sleep(HEARTBEAT);
        }
    });
    let (workers, scratch) = (Pools::default(), Scratch::temporary()?);
    let mut checked = BTreeSet::new();
    for number in 0..count {
        let (name, claimed) = (format!("job-{number}"), dir.join(format!("claimed-{number}")));
        if fs::rename(dir.join(&name), &claimed).is_err() {
            continue;
        }
        let (work, _): (Work, _) = read(&claimed, &name)?;
        for (path, hash) in work.tool.files.iter().filter(|(path, _)| checked.insert(path.clone()))
        {
            let here = File::open(path)
                .and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
            ensure!(
                here.is_ok_and(|here| here == *hash),
                "{} is not the same on this node",
                path.display()
            );
        }
        let began = Instant::now();
        if let Ok(output) = work.perform(&workers, &scratch, false) {
            write(dir, &format!("result-{number}"), began.elapsed(), &output)?;
        }
        writeln!(std::io::stdout(), "{DONE}{number}")?;
    }
    Ok(())
}
