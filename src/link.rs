//! One link, from the wrapper's command line to the program. [`run_stages`] lists its stages.

use crate::args::Request;
use crate::cache::{Key, Watch};
use crate::device::{self, Image};
use crate::elf_linker::Linker;
use crate::exec::{self, in_parallel};
use crate::handover::{self, run_stock};
use crate::host::cached;
use crate::host::link::HostLink;
use crate::host::trial::Trial;
use crate::host::wrap::Wrap;
use crate::input::group::{self, Group};
use crate::input::{extract, files};
use crate::invocation::Invocation;
use crate::output::OutputFile;
use crate::report::Outcome;
use crate::session::{Session, Tracing};
use crate::settings::Settings;
use crate::stage::Basis;
use crate::toolchain::caller;
use crate::ui;
use anyhow::Result;
use std::ffi::OsString;

/// Does what `clang-linker-wrapper` would do with `args`.
pub fn link(args: &[OsString], jobserver: Option<jobserver::Client>) -> Result<()> {
    if Settings::is_disabled() {
        let mut request = Request::parse(args.to_vec()).unwrap_or_default();
        return run_stock(&caller::find_clang(&mut request, Settings::chosen_clang())?, args);
    }
    let settings = &Settings::load()?;
    let mut request = Request::parse(args.to_vec())?;
    let clang = caller::find_clang(&mut request, settings.clang.clone())?;
    let (output, time_trace) = (request.host.output(), request.time_trace.as_deref());
    Invocation { settings, output, time_trace }.run(
        |cache, recorder| {
            let base = cached::base_key(&request, &clang, settings)?;
            let may_hit = !(request.dry_run || request.fatbin_only || request.save_temps);
            let restore = || may_hit && cached::restore(cache, recorder, &base);
            if restore() {
                return Ok(Outcome::Hit);
            }
            // A twin of this link may be running, in which case its result is worth waiting for.
            let has_twin = cache.is_being_computed(&base);
            let _linking = cache.lock_key(&base.hash);
            if has_twin && restore() {
                return Ok(Outcome::Hit);
            }
            let watch = Watch::new(cache);
            let keep_files_in = request.save_temps.then(|| output.with_added_extension("temps"));
            let tracing = Tracing { verbose: request.verbose, keep_files_in };
            let session = Session::open(settings, &clang, tracing, recorder, &watch, jobserver)?;
            handover::check(&session, &request)?;
            recorder.with_progress(|| run_stages(&session, &request, &base))?;
            Ok(Outcome::Linked)
        },
        || run_stock(&clang, args),
    )
}

fn run_stages(session: &Session, request: &Request, base: &Key) -> Result<()> {
    cached::record_base(session, request);
    let mut basis = Basis::default();

    // Find the input files as the host linker will, and the device code in them.
    let linker =
        (!request.fatbin_only).then(|| Linker::at(session, request.host_linker()?)).transpose()?;
    linker.iter().for_each(|linker| session.expect_linker(&linker.tool, &[], HostLink::NAME));
    let builtin_dirs = linker.as_ref().map(Linker::builtin_dirs).unwrap_or_default();
    let inputs = files::find(&request.host, &builtin_dirs, session.watch)?;
    let scanned = if request.override_images.is_empty() { &inputs.files[..] } else { &[] };
    let modules = basis.take(extract::extract(session, scanned, None)?);

    // One image for each target.
    let mut groups = group::group(&modules, request)?;
    if request.dry_run {
        return print_commands(session, request, &groups, linker.as_ref(), &inputs);
    }
    // If only archives have offload code, the host linker tells which of it is needed.
    if let Some(linker) = linker.as_ref().filter(|_| group::are_all_optional(&groups)) {
        let (inputs, images) = (&inputs, &Vec::from_iter(groups.iter().map(Image::absent)));
        let bare = HostLink { session, request, linker, inputs, modules: &modules, images };
        match bare.try_it(base, &mut basis) {
            Trial::Linked => return Ok(()),
            Trial::Registers(names) => {
                groups = group::without_incomplete(groups, |it| names.contains(it))
            }
            Trial::Unknown => {}
        }
    }
    let overrides = device::read_overrides(session, request)?;
    let wrap = Wrap::new(session, request, &groups, &overrides);
    let images = in_parallel(session.jobs.limit(), &groups, |group| {
        let is_spare = group.is_optional && groups.len() > 1;
        device::link_group(session, request, group, is_spare, &inputs.files)
    })?;
    session.workers.release();
    let images: Vec<_> =
        images.into_iter().map(|image| basis.take(image)).chain(overrides).collect();
    let warnings = warnings(request, &groups, &images);
    ui::relay(&warnings);

    let Some(linker) = &linker else {
        session.recorder.not_cached(&basis.doubts);
        let fat_binary = wrap.sole_fat_binary(&images)?;
        return fat_binary
            .map_or(Ok(()), |bytes| OutputFile::new(request.host.output(), bytes).write());
    };

    // Put the images into host objects, and link the program.
    let objects = wrap.objects(&images, &wrap.registration_code()?)?;
    HostLink { session, request, linker, inputs: &inputs, modules: &modules, images: &images }
        .run(&objects, &warnings, base, basis)
}

fn warnings(request: &Request, groups: &[Group], images: &[Image]) -> Vec<u8> {
    let unmet = group::unmet_wishes(groups, &request.wanted_targets);
    let ours =
        unmet.iter().flat_map(|warning| format!("offlink: warning: {warning}\n").into_bytes());
    ours.chain(images.iter().flat_map(|image| image.diagnostics.iter().copied())).collect()
}

/// `--dry-run`: for each image the clang command that its link is equivalent to, then the host link.
fn print_commands(
    session: &Session,
    request: &Request,
    groups: &[Group],
    linker: Option<&Linker>,
    inputs: &files::Inputs,
) -> Result<()> {
    session.recorder.bypass("not cached: --dry-run", None);
    for group in groups {
        ui::relay(device::describe_group(session, request, group, &inputs.files)?.as_bytes());
    }
    if let Some(linker) = linker {
        let objects =
            Vec::from_iter((!groups.is_empty()).then(|| session.scratch.path("images.o")));
        let args = HostLink { session, request, linker, inputs, modules: &[], images: &[] }
            .args(&objects, &Default::default());
        ui::relay(exec::describe(linker.tool.command().args(args)).as_bytes());
    }
    Ok(())
}
