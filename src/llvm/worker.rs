//! The worker process: loads libLLVM, then answers jobs until its input ends.
//!
//! No diagnostic handler is installed, as LLVM would then report success after an error. Left to
//! itself, it prints to standard error, which the parent collects, and exits on errors.

use super::machines::Machines;
use super::{Job, compile, host_bitcode};
use crate::ffi::Llvm;
use crate::format::FileType;
use anyhow::Result;
use bstr::BString;
use rustix::event::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;

/// The first message to a worker. It answers with `()` once it is ready.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Setup {
    pub library: OsString,
    /// LLVM's own command-line options.
    pub options: Vec<BString>,
}

pub(super) type Reply = Result<BString, String>;

pub(super) fn send(to: &mut impl Write, message: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_stdvec(message)?;
    to.write_all(&(bytes.len() as u64).to_le_bytes())?;
    Ok(to.write_all(&bytes)?)
}

pub(super) fn receive<T: DeserializeOwned>(from: &mut impl Read) -> Result<T> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let mut bytes = Vec::new();
    from.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    Ok(postcard::from_bytes(&bytes)?)
}

pub fn serve() -> Result<()> {
    // Some LLVM options print to standard output, which must not mix with replies.
    let mut replies = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdout(std::io::stderr())?;
    std::thread::spawn(exit_with_parent);

    let mut jobs = std::io::stdin().lock();
    let setup: Setup = receive(&mut jobs)?;
    let llvm = Llvm::load(setup.library.as_ref(), &setup.options)?;
    send(&mut replies, &())?;
    let mut machines = Machines::default();
    while let Ok(job) = receive(&mut jobs) {
        let reply: Reply = perform(llvm, &mut machines, &job).map_err(|error| format!("{error:#}"));
        send(&mut replies, &reply)?;
    }
    Ok(())
}

/// Has LLVM list its command-line options, which ends the process.
pub fn list_options(library: &std::path::Path) -> Result<()> {
    Llvm::load(library, &["--help-list-hidden".into()]).map(drop)
}

/// A job can take an hour, and must not outlive a link that was killed.
fn exit_with_parent() {
    let jobs = std::io::stdin();
    let hung_up = || poll(&mut [PollFd::new(&jobs, PollFlags::empty())], None);
    if rustix::io::retry_on_intr(hung_up).is_ok() {
        let _ =
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}

fn perform(llvm: &'static Llvm, machines: &mut Machines, job: &Job) -> Result<BString> {
    let context = llvm.context();
    match job {
        Job::Compile(job) => compile::compile(llvm, machines, job),
        Job::Disassemble(bitcode) => {
            context.discard_value_names(FileType::of(bitcode) == FileType::Bitcode);
            Ok(context.parse(bitcode)?.to_text())
        }
        Job::Assemble(text) => {
            llvm.load_backend(if cfg!(target_arch = "aarch64") { "AArch64" } else { "X86" });
            Ok(context.parse(text)?.to_bitcode())
        }
        Job::ReadHost(bitcode) => {
            Ok(postcard::to_stdvec(&host_bitcode::read(&context.open_bitcode(bitcode)?))?.into())
        }
        Job::StripHost(bitcode) => {
            let mut module = context.parse(bitcode)?;
            host_bitcode::strip(&mut module);
            Ok(module.to_bitcode())
        }
    }
}
