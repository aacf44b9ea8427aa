//! Running other programs: one at a time, many within limits, and cleaning up after them.

pub mod interrupt;
mod jobs;
mod memory;
mod scratch;
mod standby;
mod writing;

pub use jobs::{Jobs, Slot, file_threads, in_parallel, over_files};
pub use memory::free_memory;
pub use scratch::{Scratch, temporary_dirs};
pub use standby::Standby;
pub use writing::{PartialFile, close, write_file};

use anyhow::{Context, Result};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

/// What a tool printed.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Printed {
    pub stdout: BString,
    pub stderr: BString,
}

impl Printed {
    /// Passes it on to the user.
    pub fn show(&self) -> std::io::Result<()> {
        let mut stdout = std::io::stdout();
        stdout.write_all(&self.stdout).and_then(|()| stdout.flush())?;
        crate::ui::relay(&self.stderr);
        Ok(())
    }

    pub fn all(self) -> BString {
        [self.stdout.as_slice(), &self.stderr].concat().into()
    }
}

/// A tool ran, and did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("'{tool}' {}\n{output}", describe_exit(*status))]
pub struct ToolFailed {
    pub tool: String,
    pub status: ExitStatus,
    /// All that it printed.
    pub output: BString,
}

/// This very program, even if its file has been replaced since it started.
pub fn own_command(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("offlink").args(args);
    command
}

/// `prefix` and `value` as one argument.
pub fn joined(prefix: &str, value: impl AsRef<OsStr>) -> OsString {
    [prefix.as_ref(), value.as_ref()].into_iter().collect()
}

/// The command as stock's `--wrapper-verbose` prints it.
pub fn describe(command: &Command) -> String {
    let args = command.get_args().map(|arg| format!(" {}", arg.display())).collect::<String>();
    format!(" \"{}\"{args}\n", command.get_program().display())
}

pub fn describe_exit(status: ExitStatus) -> String {
    status.signal().map_or("failed".to_owned(), |signal| format!("was killed by signal {signal}"))
}

/// Runs a tool to its end. If it fails, the error is a [`ToolFailed`].
pub fn run(command: &mut Command) -> Result<Printed> {
    Running::start(command)?.finish()
}

struct Running {
    child: interrupt::Child,
    name: String,
}

impl Running {
    fn start(command: &mut Command) -> Result<Running> {
        let program = Path::new(command.get_program()).to_owned();
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = interrupt::spawn(command)
            .with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Running { child, name: program.file_name().unwrap_or_default().display().to_string() })
    }

    fn finish(self) -> Result<Printed> {
        let Running { mut child, name } = self;
        let (stdout, stderr) = (child.process.stdout.take(), child.process.stderr.take());
        let printed = std::thread::scope(|scope| -> Result<_> {
            let stdout = scope.spawn(|| drain(stdout));
            let stderr = drain(stderr)?;
            Ok(Printed { stderr, stdout: result_of(stdout)? })
        })?;
        let status = child.wait()?;
        if status.success() {
            return Ok(printed);
        }
        Err(ToolFailed { tool: name, status, output: printed.all() }.into())
    }
}

fn drain(pipe: Option<impl Read>) -> std::io::Result<BString> {
    let mut bytes = Vec::new();
    pipe.map(|mut pipe| pipe.read_to_end(&mut bytes)).transpose()?;
    Ok(bytes.into())
}

/// Waits for a thread. If it panicked, so does this one.
pub fn result_of<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
