//! The commands that people type.

mod absence;
mod cache;
mod compare;
mod doctor;
mod explain;
mod images;
mod inspect;
mod launcher;
mod page;

use crate::settings::Settings;
use crate::toolchain::WRAPPER;
use crate::{hip, link, llvm, ui};
use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

/// A caching, incremental linker for OpenMP, CUDA and HIP offload programs.
///
/// Put offlink before a clang command, and it takes the place of clang-linker-wrapper:
///
///     offlink clang++ -fopenmp --offload-arch=gfx90a *.o -o app
#[derive(Parser)]
#[command(name = "offlink", version, verbatim_doc_comment, arg_required_else_help = true)]
#[command(override_usage = "offlink <DRIVER> [ARGS]...\n       offlink <COMMAND>", after_long_help = SETTINGS_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const SETTINGS_HELP: &str = "\
Settings (each is also a key, in small letters and without OFFLINK_, in ~/.config/offlink/config.toml):
  OFFLINK_DIR              the cache directory (~/.cache/offlink)
  OFFLINK_MAX_SIZE         its size limit (5G; 0 for none)
  OFFLINK_JOBS             the most jobs at once (the number of cores)
  OFFLINK_SPLIT=off        optimise each image as a whole, as stock does
  OFFLINK_SPLIT=kernel     make each kernel a unit of its own
  OFFLINK_VERIFY=1         recompute cached results, and compare
  OFFLINK_DISABLE=1        run stock
  OFFLINK_CLANG            the driver, for `offlink link`
  OFFLINK_REMOTE           a file://, http(s):// or s3:// cache to share
  OFFLINK_REMOTE_READONLY  never upload to it
  OFFLINK_REMOTE_TOKEN     its bearer token
  OFFLINK_SLURM=on         run missed units through srun";

#[derive(Subcommand)]
enum Command {
    /// Print a directory to pass to clang's -B, to make it link with offlink
    Shim,
    /// Link, given the arguments of clang-linker-wrapper
    Link {
        #[arg(required = true, allow_hyphen_values = true)]
        wrapper_args: Vec<OsString>,
    },
    /// Show, trim, check or empty the cache
    #[command(subcommand)]
    Cache(cache::Command),
    /// Show what the last link reused, what it redid and why
    Explain {
        /// The file that the link wrote, or just its name [default: that of the latest link]
        output: Option<PathBuf>,
        /// Leave nothing out, however long
        #[arg(long)]
        all: bool,
        /// List the recorded links, the latest first
        #[arg(long)]
        list: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the kernels that differ between two programs; exit with 1 if any is missing or worse
    Compare {
        /// The program to judge by, such as one that stock linked
        old: PathBuf,
        new: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the device images and kernels in objects, archives, bitcode files or programs
    Inspect {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Write each image into this directory
        #[arg(long, value_name = "DIR")]
        extract: Option<PathBuf>,
    },
    /// Check the toolchain and the cache, or say whether a link would be split and cached
    Doctor {
        /// A clang, or a whole link command [default: OFFLINK_CLANG, or the newest clang on PATH]
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<OsString>,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    #[command(hide = true)]
    Worker,
    #[command(hide = true)]
    LlvmOptions { library: PathBuf },
    #[command(hide = true)]
    SlurmTask { dir: PathBuf, count: usize },
    #[command(external_subcommand)]
    Launch(Vec<OsString>),
}

pub fn main() -> ExitCode {
    run(std::env::args_os().collect()).inspect_err(show_error).unwrap_or(ExitCode::FAILURE)
}

/// Says nothing if the reader has merely gone.
fn show_error(error: &anyhow::Error) {
    let kind = error.downcast_ref().map(std::io::Error::kind);
    if kind != Some(std::io::ErrorKind::BrokenPipe) {
        ui::error(&format!("{error:#}"));
    }
}

fn run(mut args: Vec<OsString>) -> Result<ExitCode> {
    let name = args.first().and_then(|path| std::path::Path::new(path).file_name());
    if name.is_some_and(|name| name == hip::lld::NAME) {
        let jobserver = crate::ffi::inherited_jobserver();
        return hip::lld::run(&args[1..], jobserver).map(|()| ExitCode::SUCCESS);
    } else if name.is_some_and(|name| name == hip::bundler::NAME) {
        return hip::bundler::run(&args[1..]).map(|()| ExitCode::SUCCESS);
    }
    // The wrapper's arguments bypass clap, which would take a `--` among them for its own.
    let is_wrapper =
        args.first().is_some_and(|name| name.as_encoded_bytes().ends_with(WRAPPER.as_bytes()));
    let is_link = args.get(1).is_some_and(|command| command == "link");
    let wrapper_args = args.get(1 + usize::from(!is_wrapper)..).filter(|_| is_wrapper || is_link);
    let command = match wrapper_args {
        Some([only]) if only == "--version" || only == "-version" => {
            Cli::parse_from(["offlink", "--version"]).command
        }
        Some([only]) if only == "--help" || only == "-h" => {
            Cli::parse_from(["offlink", "link", "--help"]).command
        }
        Some(rest @ [_, ..]) => {
            Command::Link { wrapper_args: args.split_off(args.len() - rest.len()) }
        }
        _ => Cli::parse_from(args).command,
    };
    match command {
        Command::Launch(command) => return launcher::launch(&command),
        Command::Shim => print([launcher::shim()?.as_os_str().as_encoded_bytes(), b"\n"].concat())?,
        Command::Link { wrapper_args } => {
            let jobserver = crate::ffi::inherited_jobserver();
            crate::invocation::Doorbell::ring();
            link::link(&wrapper_args, jobserver)?;
        }
        Command::Cache(command) => return cache::run(command, &Settings::load()?),
        Command::Explain { output, all, list, json } => explain::run(
            output.as_deref(),
            explain::Options { all, list, json },
            &Settings::load()?,
        )?,
        Command::Compare { old, new, json } => return Ok(compare::run(old, new, json)),
        Command::Inspect { files, json, extract } => {
            inspect::run(&files, json, extract.as_deref(), &Settings::load()?)?
        }
        Command::Doctor { command } => return doctor::run(&command, &Settings::load()?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "offlink", &mut script);
            print(script)?;
        }
        Command::Man => clap_mangen::Man::new(Cli::command()).render(&mut std::io::stdout())?,
        Command::Worker => llvm::worker::serve()?,
        Command::LlvmOptions { library } => llvm::worker::list_options(&library)?,
        Command::SlurmTask { dir, count } => crate::sched::slurm::serve(&dir, count)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Unlike `print!`, does not panic when the reader has gone.
fn print(text: impl AsRef<[u8]>) -> Result<()> {
    Ok(std::io::stdout().write_all(text.as_ref())?)
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

/// The given stages in the order in which they run, with any that never ran filled in.
fn in_stage_order(
    stats: &mut crate::cache::Stats,
) -> Vec<(&'static str, crate::cache::StageStats)> {
    crate::kinds::STAGES
        .iter()
        .map(|name| (*name, stats.stages.entry((*name).to_owned()).or_default().clone()))
        .collect()
}
