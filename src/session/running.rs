//! How a link runs its tools.

use super::Session;
use crate::args::response;
use crate::exec::{self, Printed, Standby, ToolFailed};
use crate::toolchain::Tool;
use crate::{lock, ui};
use anyhow::Result;
use bstr::ByteSlice;
use std::ffi::OsString;
use std::process::Command;

/// Past this, arguments go into a response file.
const MAX_COMMAND_LINE: usize = 64 << 10;

impl Session<'_> {
    /// Runs a tool. What it printed comes back without the scratch directory's random name.
    pub fn run(&self, command: &mut Command) -> Result<Printed> {
        if self.tracing.verbose {
            ui::relay(exec::describe(command).as_bytes());
        }
        self.anonymised(exec::run(self.with_scratch(command)))
    }

    /// The tool's own temporary files then go when ours do.
    fn with_scratch<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env("TMPDIR", self.scratch.dir())
    }

    fn anonymised(&self, result: Result<Printed>) -> Result<Printed> {
        let hide = |text: &[u8]| self.scratch.anonymise(text);
        match result {
            Ok(printed) => {
                Ok(Printed { stdout: hide(&printed.stdout), stderr: hide(&printed.stderr) })
            }
            Err(mut error) => {
                if let Some(failed) = error.downcast_mut::<ToolFailed>() {
                    failed.output = hide(&failed.output);
                }
                Err(error)
            }
        }
    }

    /// Says that [`Session::run_linker`] will be called for `name`, so that lld can load meanwhile.
    /// `flavour` is the option that its arguments will begin with, if any.
    pub fn expect_linker(&self, tool: &Tool, flavour: &[OsString], name: &str) {
        let is_shown = self.tracing.verbose || self.keeps_files();
        if tool.is_lld() && self.jobs.limit() > 1 && !is_shown {
            let arguments = self.scratch.path(response_file(name));
            let standby =
                Standby::start(self.with_scratch(tool.command().args(flavour)), &arguments);
            lock(&self.standbys).extend(standby.map(|new| (name.to_owned(), new)));
        }
    }

    /// Runs a tool that reads `@file`. `name` tells this run from the link's others.
    pub fn run_linker(&self, tool: &Tool, args: &[OsString], name: &str) -> Result<Printed> {
        // lld reads this option before any response file.
        let (flavour, rest) = args.split_at(if args[0] == "-flavor" { 2 } else { 0 });
        let write = || self.scratch.write(response_file(name), &response::join(rest));
        let standby = lock(&self.standbys).remove(name);
        // In a response file, an empty argument would be lost.
        let fits = |standby: &Standby| {
            standby.opening.iter().eq([&tool.path].into_iter().chain(flavour))
                && !args.contains(&OsString::new())
        };
        if let Some(standby) = standby.filter(fits) {
            write()?;
            let gate = standby.gate_path.clone();
            let is_gates = |failed: &ToolFailed| failed.output.contains_str(&gate);
            match standby.finish() {
                // A security policy may keep it from the pipe.
                Err(error) if error.downcast_ref().is_some_and(is_gates) => {}
                result => return self.anonymised(result),
            }
        }
        if args.iter().map(|arg| arg.len() + 1).sum::<usize>() <= MAX_COMMAND_LINE {
            return self.run(tool.command().args(args));
        }
        self.run(tool.command().args(flavour).arg(exec::joined("@", write()?)))
    }
}

fn response_file(name: &str) -> String {
    format!("{name}.rsp")
}
