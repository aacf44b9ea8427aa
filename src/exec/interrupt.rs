//! Ctrl-C and its kin: end the children, remove the temporary files, then die of the same signal.

use crate::lock;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, Once, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};
use std::{fs, io};

/// Long enough for `srun` to cancel its job.
const TIME_TO_END: Duration = Duration::from_secs(3);

struct Leftovers {
    children: Vec<Pid>,
    paths: Vec<Doomed>,
    last_tasks: Vec<Box<dyn Fn() + Send>>,
}

static LEFTOVERS: Mutex<Leftovers> =
    Mutex::new(Leftovers { children: Vec::new(), paths: Vec::new(), last_tasks: Vec::new() });
static POSTPONED: RwLock<()> = RwLock::new(());

/// Starts listening, on first need: a link that hits has nothing to clean up.
fn listen() {
    static LISTENING: Once = Once::new();
    LISTENING.call_once(|| {
        let wanted = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| !is_ignored(*signal));
        if let Ok(mut signals) = signal_hook::iterator::Signals::new(wanted) {
            std::thread::spawn(move || signals.forever().next().map(clean_up_and_die));
        }
    });
}

/// Under `nohup`, a hang-up must stay ignored.
fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:\t"));
    mask.and_then(|hex| u64::from_str_radix(hex, 16).ok())
        .is_some_and(|m| m >> (signal - 1) & 1 == 1)
}

fn clean_up_and_die(signal: i32) {
    // Held to the end, so that other threads start and write nothing more.
    let _stopped = POSTPONED.write();
    let leftovers = lock(&LEFTOVERS);
    for child in &leftovers.children {
        let _ = kill_process(*child, Signal::TERM);
    }
    let began = Instant::now();
    for child in &leftovers.children {
        let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        while matches!(waitid(WaitId::Pid(*child), look), Ok(None)) && began.elapsed() < TIME_TO_END
        {
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = kill_process(*child, Signal::KILL);
    }
    leftovers.paths.iter().for_each(Doomed::remove);
    leftovers.last_tasks.iter().for_each(|task| task());
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}

#[derive(Clone, PartialEq)]
pub enum Doomed {
    /// A path that the user named. It is spared unless it is a regular file.
    Output(PathBuf),
    /// A directory that this process made.
    OwnDirectory(PathBuf),
}

impl Doomed {
    fn remove(&self) {
        let is_file = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_file());
        match self {
            Doomed::OwnDirectory(dir) => drop(fs::remove_dir_all(dir)),
            Doomed::Output(path) if is_file(path) => drop(fs::remove_file(path)),
            Doomed::Output(_) => {}
        }
    }
}

/// On a signal, runs `task` once the children have ended.
pub fn before_dying(task: impl Fn() + Send + 'static) {
    listen();
    lock(&LEFTOVERS).last_tasks.push(Box::new(task));
}

/// Keeps a signal waiting while a short write finishes. Never nest these.
pub fn postpone() -> RwLockReadGuard<'static, ()> {
    listen();
    POSTPONED.read().unwrap_or_else(PoisonError::into_inner)
}

/// A file or directory that is removed on drop and on a signal.
pub struct Temporary(Option<Doomed>);

impl Temporary {
    pub fn new(path: Doomed) -> Temporary {
        listen();
        lock(&LEFTOVERS).paths.push(path.clone());
        Temporary(Some(path))
    }

    fn release(&mut self) {
        let path = self.0.take();
        lock(&LEFTOVERS).paths.retain(|listed| Some(listed) != path.as_ref());
    }

    pub fn keep(mut self) {
        self.release();
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        self.0.iter().for_each(Doomed::remove);
        self.release();
    }
}

/// A child process that is ended on drop and on a signal.
pub struct Child {
    pub process: std::process::Child,
}

pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let _until_listed = postpone();
    let process = command.spawn()?;
    lock(&LEFTOVERS).children.push(Pid::from_child(&process));
    Ok(Child { process })
}

impl Child {
    /// Asks it to end, so that it can tidy up.
    pub fn terminate(&self) {
        let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
    }

    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        // Unlist it before reaping it: after that, its id may be another process's.
        let id = Pid::from_child(&self.process);
        let ended = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(id), ended));
        lock(&LEFTOVERS).children.retain(|listed| *listed != id);
        self.process.wait()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if lock(&LEFTOVERS).children.contains(&Pid::from_child(&self.process)) {
            let _ = self.process.kill();
            let _ = self.wait();
        }
    }
}
