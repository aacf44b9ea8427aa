//! One link, from stock's command line to the program. [`run_stages`] lists its stages.

use crate::args::Request;
use crate::cache::{Cache, Key, Watch};
use crate::device::{Image, ImageLink};
use crate::elf_linker::Linker;
use crate::exec::{self, Jobs, in_parallel};
use crate::format::target::{OffloadKind, Target};
use crate::host::link::{self as host, HostLink};
use crate::host::wrap;
use crate::input::extract::{self, Module};
use crate::input::files;
use crate::input::group::{self, Group};
use crate::output::OutputFile;
use crate::report::{self, Recorder};
use crate::session::{ForStock, Session};
use crate::settings::Settings;
use crate::toolchain::{self, Tool, caller};
use crate::ui;
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// Does what `clang-linker-wrapper` would do with `args`.
pub fn link(
    args: Vec<OsString>,
    settings: &Settings,
    jobserver: Option<jobserver::Client>,
) -> Result<()> {
    let began = Instant::now();
    let mut request = Request::parse(args.clone())?;
    let clang = find_clang(&mut request, settings)?;
    if settings.disable {
        return hand_to_stock(&clang, &args);
    }
    let cache = Cache::open(&settings.cache);
    let recorder = Recorder::new(&cache, began);

    let result = host::base_key(&request, &clang, settings).and_then(|base| {
        let may_hit = !(request.dry_run || request.fatbin_only || request.save_temps);
        let restore = || may_hit && host::restore(&cache, &recorder, &base);
        if restore() {
            return Ok("hit");
        }
        // A twin of this link may be running, in which case its result is worth waiting for.
        let has_twin = cache.is_being_computed(&base);
        let _linking = cache.lock_key(&base.hash);
        if has_twin && restore() {
            return Ok("hit");
        }
        let watch = Watch::new(&cache);
        let jobs = Jobs::new(settings.jobs, jobserver);
        let session = Session::open(settings, &request, &clang, &recorder, &watch, jobs)?;
        std::thread::scope(|scope| {
            // A toolchain that is new to the cache takes a while to hash, so clang gets its own thread.
            scope.spawn(|| drop(Tool::at(&clang, &Watch::new(&cache))));
            recorder.with_progress(|| run_stages(&session, &base, began)).map(|()| "linked")
        })
    });

    let for_stock = result.as_ref().err().and_then(|error| error.downcast_ref::<ForStock>());
    let outcome = match (&result, for_stock) {
        (Ok(outcome), _) => outcome,
        (Err(error), Some(ForStock(reason))) => {
            recorder.bypass(
                &format!("stock: {reason}"),
                (error.chain().count() > 1).then(|| error.root_cause().to_string()),
            );
            "stock"
        }
        (Err(_), None) => "failed",
    };
    let traced =
        request.time_trace.as_ref().map(|path| OutputFile::new(path, recorder.trace()).write());
    cache.settle_remote();
    let name = report::report_name(request.host.output());
    let (report, trouble) = recorder.finish(&name, outcome);
    report.warn_of_differences();
    let complaint =
        cache.finish(Some((name.as_os_str().as_encoded_bytes(), &serde_json::to_string(&report)?)));
    complaint.or(trouble).inspect(|warning| ui::warning(warning));
    match for_stock {
        Some(reason) => hand_to_stock(&clang, &args).with_context(|| reason.to_string()),
        None => result.and(traced.transpose()).map(drop),
    }
}

fn run_stages(session: &Session, base: &Key, began: Instant) -> Result<()> {
    let request = session.request;
    host::record_base(session);

    // Find the input files as the host linker will, and the device code in them.
    let linker =
        (!request.fatbin_only).then(|| Linker::at(session, session.host_linker()?)).transpose()?;
    let inputs = files::find(
        &request.host,
        &linker.as_ref().map(Linker::builtin_dirs).unwrap_or_default(),
        session.watch,
    )?;
    let scanned = if request.override_images.is_empty() { &inputs.files[..] } else { &[] };
    let modules = extract::extract(session, scanned, None)?;

    // One image for each target.
    let groups = group::group(&modules, &request.wanted_targets)?;
    if request.dry_run {
        session.recorder.not_cacheable("--dry-run", None);
        return print_commands(session, &groups, linker.as_ref(), &inputs);
    }
    let overrides = read_overrides(session)?;
    let (mut images, registration) =
        link_images(session, &inputs.files, &groups, models(&modules, &overrides))?;
    images.extend(overrides);
    let warnings = warnings(session, &groups, &images);
    ui::relay(&warnings);

    let Some(linker) = &linker else {
        let fat_binary = wrap::sole_fat_binary(session, &images)?;
        return fat_binary
            .map_or(Ok(()), |bytes| OutputFile::new(request.host.output(), bytes).write());
    };

    // Put the images into host objects, and link the program.
    let objects = wrap::wrap(session, &images, &registration)?;
    HostLink { session, linker, inputs: &inputs, modules: &modules, images: &images }
        .run(&objects, &warnings, base, began)
}

fn find_clang(request: &mut Request, settings: &Settings) -> Result<PathBuf> {
    if let Some((clang, args)) = caller::parent_driver() {
        request.add_driver_args(&args);
        return Ok(clang);
    }
    match &settings.clang {
        Some(clang) => caller::resolve(clang.as_os_str()).context("OFFLINK_CLANG"),
        None => caller::guess(request),
    }
}

/// Returns only if stock cannot be run.
fn hand_to_stock(clang: &Path, args: &[OsString]) -> Result<()> {
    let stock = toolchain::stock_wrapper(clang);
    let stock = stock.with_context(|| {
        format!("there is no {} beside {} to hand the link to", toolchain::WRAPPER, clang.display())
    })?;
    Err(std::process::Command::new(&stock).args(args).exec())
        .with_context(|| format!("cannot run {}", stock.display()))
}

fn models(modules: &[Module], overrides: &[Image]) -> BTreeSet<OffloadKind> {
    let kinds = modules
        .iter()
        .map(|module| module.label().kind)
        .chain(overrides.iter().flat_map(|image| image.kinds.clone()));
    kinds.filter(|kind| !matches!(kind, OffloadKind::None | OffloadKind::Sycl)).collect()
}

/// Links the images side by side, while the code that will register them is compiled.
fn link_images(
    session: &Session,
    inputs: &[files::InputFile],
    groups: &[Group],
    models: BTreeSet<OffloadKind>,
) -> Result<(Vec<Image>, wrap::Code)> {
    let needs_code = !(session.request.fatbin_only
        || groups.is_empty() && session.request.override_images.is_empty());
    std::thread::scope(|scope| {
        let compile = |kind| Ok((kind, wrap::registration_code(session, kind)?));
        let registration = scope.spawn(move || {
            models.into_iter().filter(|_| needs_code).map(compile).collect::<Result<_>>()
        });
        let images = in_parallel(session.jobs.limit(), groups, |group| {
            ImageLink::new(session, group, inputs)?.link()
        })?;
        session.workers.release();
        Ok((images, registration.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?))
    })
}

/// The images of `--override-image`, which are used as they are.
fn read_overrides(session: &Session) -> Result<Vec<Image>> {
    let read = |(kind, path): &(OffloadKind, PathBuf)| {
        let image =
            session.watch.hash(path).and_then(|_| std::fs::read(path)).map_err(anyhow::Error::from);
        let image = image.and_then(|bytes| Ok((Target::of_elf(&bytes)?, bytes)));
        let (target, bytes) =
            image.with_context(|| format!("cannot use {} as a device image", path.display()))?;
        Ok(Image::new(target, vec![*kind], bytes.into()))
    };
    session.request.override_images.iter().map(read).collect()
}

fn warnings(session: &Session, groups: &[Group], images: &[Image]) -> Vec<u8> {
    let unmet = group::unmet_wishes(groups, &session.request.wanted_targets);
    let ours =
        unmet.iter().flat_map(|warning| format!("offlink: warning: {warning}\n").into_bytes());
    ours.chain(images.iter().flat_map(|image| image.diagnostics.iter().copied())).collect()
}

/// `--dry-run`: for each image the clang command that its link is equivalent to, then the host link.
fn print_commands(
    session: &Session,
    groups: &[Group],
    linker: Option<&Linker>,
    inputs: &files::Inputs,
) -> Result<()> {
    for group in groups {
        let origins: Vec<_> = group.modules.iter().map(|module| module.origin().into()).collect();
        let args = ImageLink::new(session, group, &inputs.files)?.driver_args(&origins, true);
        ui::relay(
            exec::describe(std::process::Command::new(&session.toolchain.clang).args(args))
                .as_bytes(),
        );
    }
    if let Some(linker) = linker {
        let objects =
            Vec::from_iter((!groups.is_empty()).then(|| session.scratch.path("images.o")));
        let args = HostLink { session, linker, inputs, modules: &[], images: &[] }
            .args(&objects, &Default::default());
        ui::relay(exec::describe(linker.tool.command().args(args)).as_bytes());
    }
    Ok(())
}
