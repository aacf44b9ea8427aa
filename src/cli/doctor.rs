//! `offlink doctor`.

mod jobs;
mod link;

use super::{launcher, print};
use crate::cache::{Cache, Watch, place};
use crate::llvm::worker::Setup;
use crate::llvm::{Job, Pools};
use crate::settings::Settings;
use crate::toolchain::{self, Profile, Toolchain, caller, find_cuda_tool, find_program};
use crate::ui;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Default)]
struct Checks {
    rows: Vec<Vec<String>>,
    has_failed: bool,
}

impl Checks {
    /// Something that every link needs.
    fn required(&mut self, what: &str, found: Result<String>) {
        self.has_failed |= found.is_err();
        self.add(what, found.map_err(|error| ("FAILED", format!("{error:#}"))));
    }

    /// Something that would keep a link from being split or cached.
    fn hindrance(&mut self, what: &str, cause: String, remedy: &str) {
        self.has_failed = true;
        self.add(what, Err(("NO", cause)));
        self.detail(format!("remedy: {remedy}"));
    }

    fn detail(&mut self, text: String) {
        self.add("", Err(("", text)));
    }

    fn optional(&mut self, what: &str, needed_for: &str, found: Option<PathBuf>) {
        self.add(
            what,
            found
                .map(|path| path.display().to_string())
                .ok_or(("missing", format!("needed for {needed_for}"))),
        );
    }

    fn add(&mut self, what: &str, found: Result<String, (&str, String)>) {
        let (verdict, text) = found.map_or_else(|failure| failure, |text| ("ok", text));
        self.rows.push(vec![verdict.to_owned(), what.to_owned(), text]);
    }
}

pub fn run(command: &[OsString], settings: &Settings) -> Result<ExitCode> {
    let cache = Cache::open(&settings.cache);
    let watch = Watch::new(&cache);
    let mut checks = Checks::default();
    // A command that was copied from a build's log may have the launcher before it.
    let is_launcher = command.first().is_some_and(|word| Path::new(word).ends_with("offlink"));
    let command = &command[usize::from(is_launcher)..];
    if command.len() > 1 {
        if let Err(error) = link::check(&mut checks, command, settings, &watch) {
            checks.required("link", Err(error));
        }
    } else {
        let chosen = command.first().map(Path::new).or(settings.clang.as_deref());
        match caller::chosen_or_newest(chosen).and_then(|clang| Toolchain::at(&clang, &watch)) {
            Ok(toolchain) => check_toolchain(&mut checks, &toolchain, &watch),
            Err(error) => checks.required("clang", Err(error)),
        }
    }
    checks.required("shim", launcher::shim().map(|dir| dir.display().to_string()));
    let file = Settings::file().map(|file| {
        format!("{}{}", file.display(), if file.exists() { "" } else { " (not there; optional)" })
    });
    checks.required(
        "settings",
        Ok(file.unwrap_or_default()
            + if settings.disable { "; OFFLINK_DISABLE sends every link to stock" } else { "" }),
    );
    checks.required("cache", check_cache(&cache, settings));
    if let Some(remote) = cache.remote() {
        checks.required("remote", remote.probe().map(|()| remote.settings().url.to_string()));
    }
    if settings.slurm_jobs.is_some() {
        checks.required(
            "srun",
            find_program("srun".as_ref(), &[], &watch)
                .map(|path| path.display().to_string())
                .context("not on PATH"),
        );
    }
    // The summaries that a link command had read count towards the cache's size.
    drop(watch);
    cache.finish(None);
    print(ui::table(&checks.rows, 3))?;
    Ok(if checks.has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn check_toolchain(checks: &mut Checks, toolchain: &Toolchain, watch: &Watch) {
    let treatment = match toolchain.profile {
        Profile { is_handled: false, .. } if toolchain.major >= link::OLDEST_FOR_HIP => {
            "only HIP's default driver is split and cached; other links go to stock"
        }
        Profile { is_handled: false, .. } => {
            "not a version that offlink knows: links go to stock, uncached"
        }
        Profile { is_llvm_14: true, .. } => "images are cached whole",
        _ => "images are split and cached by unit",
    };
    checks.required(
        "clang",
        Ok(format!("{} (LLVM {}; {treatment})", toolchain.clang.display(), toolchain.major)),
    );
    match &toolchain.lib_llvm {
        Some(library) => {
            let library = library.path();
            let setup = Setup { library: library.into(), options: Vec::new() };
            let loaded = Pools::default().run(&setup, &Job::Disassemble("".into()));
            checks.required("libLLVM", loaded.map(|_| library.display().to_string()));
        }
        None => checks.required("libLLVM", Ok("none, so clang and lld compile the units".into())),
    }
    checks.optional(
        "stock wrapper",
        "links that offlink does not handle",
        toolchain::stock_wrapper(&toolchain.clang),
    );
    let llvm_tools = [
        ("ld.lld", "AMD GPUs, and for splitting CPU images without libLLVM"),
        ("llvm-objcopy", "-r and LLVM 14 objects"),
        ("clang-offload-bundler", "compressed HIP bundles"),
    ];
    for (name, needed_for) in llvm_tools {
        checks.optional(name, needed_for, toolchain.find(name, watch).ok());
    }
    for (name, needed_for) in
        [("ptxas", "NVIDIA GPUs"), ("nvlink", "NVIDIA GPUs"), ("fatbinary", "CUDA")]
    {
        checks.optional(
            name,
            &format!("{needed_for}, unless links pass --cuda-path"),
            find_cuda_tool(name, None, watch).ok(),
        );
    }
}

fn check_cache(cache: &Cache, settings: &Settings) -> Result<String> {
    let size = ui::size(cache.stats()?.size_bytes);
    let dir = cache.dir().display();
    ensure!(
        rustix::fs::access(cache.dir(), rustix::fs::Access::WRITE_OK).is_ok(),
        "{dir} is not writable"
    );
    let mut text = format!("{dir} ({size} of {})", ui::size(settings.cache.max_size));
    if !place::is_local(rustix::fs::statfs(cache.dir())) {
        text += &format!(
            "; not a local filesystem, so this node's index is {}",
            cache.index_path().display()
        );
    }
    Ok(text)
}
