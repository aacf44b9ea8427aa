//! Starts lld before its arguments are known. Loading libLLVM is half of a small link's time.
//!
//! lld is given two response files. The first is an empty pipe, which holds it up until the second
//! has been written.

use super::{Printed, Running, joined};
use anyhow::Result;
use std::ffi::OsString;
use std::io::{PipeReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;

pub struct Standby {
    running: Running,
    /// The program, and the arguments that it was started with.
    pub opening: Vec<OsString>,
    gate: (PipeReader, PipeWriter),
    /// The name of the pipe, for lld.
    pub gate_path: String,
}

impl Standby {
    /// `arguments` is the second file. `None` if lld must be started in the usual way, later.
    pub fn start(lld: &mut Command, arguments: &Path) -> Option<Standby> {
        let (id, gate) = (std::process::id().to_string(), std::io::pipe().ok()?);
        // A container may have another namespace's /proc.
        (std::fs::read_link("/proc/self").ok()? == Path::new(&id)).then_some(())?;
        let gate_path = format!("/proc/{id}/fd/{}", gate.0.as_raw_fd());
        let opening =
            [lld.get_program()].into_iter().chain(lld.get_args()).map(Into::into).collect();
        lld.args([joined("@", &gate_path), joined("@", arguments)]);
        Some(Standby { running: Running::start(lld).ok()?, opening, gate, gate_path })
    }

    /// Lets lld read its arguments, and waits for it.
    pub fn finish(self) -> Result<Printed> {
        let (_still_named, writer) = self.gate;
        drop(writer);
        self.running.finish()
    }
}
