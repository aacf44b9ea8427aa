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
    let groups = group::group(&modules, request, session.toolchain.profile)?;
    if request.dry_run {
        return print_commands(session, request, &groups, linker.as_ref(), &inputs);
    }
    let (mut optional, mut groups): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|it| it.is_optional);
    let link_images = |groups: &[Group], are_spare: bool, basis: &mut Basis| {
        let images = in_parallel(session.jobs.limit(), groups, |group| {
            device::link_group(session, request, group, are_spare, &inputs.files)
        })?;
        anyhow::Ok(Vec::from_iter(images.into_iter().map(|image| basis.take(image))))
    };
    let overrides = device::read_overrides(session, request)?;
    let mut images = link_images(&groups, false, &mut basis)?;

    // Of the archive members that stock's images would lack, the host linker tells which are needed.
    let (inputs, modules) = (&inputs, &modules);
    let has_such = groups.iter().flat_map(|it| &it.modules).any(extract::Module::awaits_host);
    let mut in_program = None;
    if let Some(linker) = linker.as_ref().filter(|_| has_such || !optional.is_empty()) {
        let absent = Vec::from_iter(optional.iter().map(Image::absent));
        let images = &[&images[..], &overrides, &absent].concat();
        let trial = HostLink { session, request, linker, inputs, modules, groups: &groups, images };
        match trial.try_it(base, &mut basis) {
            Trial::Linked => return Ok(()),
            Trial::Registers(names) => {
                group::keep_complete(&mut optional, in_program.insert(names))
            }
            Trial::Unknown => {}
        }
    }
    let may_be_in_program = |name: &_| in_program.as_ref().is_none_or(|names| names.contains(name));
    if group::admit_members(&mut groups, may_be_in_program) {
        images = link_images(&groups, false, &mut basis)?;
    }
    images.extend(overrides);
    images.extend(link_images(&optional, optional.len() > 1, &mut basis)?);
    groups.extend(optional);
    session.workers.release();

    // Put the images into host objects, and link the program.
    let (groups, images) = (&groups, &images);
    let warn = || ui::relay(&device::warnings(request, groups, images));
    let Some(linker) = &linker else {
        warn();
        session.recorder.not_cached(&basis.doubts);
        let fat_binary = Wrap::new(session, request, groups, images).sole_fat_binary()?;
        return fat_binary
            .map_or(Ok(()), |bytes| OutputFile::new(request.host.output(), bytes).write());
    };
    let host = HostLink { session, request, linker, inputs, modules, groups, images };
    host.run(base, basis).inspect_err(|_| warn())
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
        let args = HostLink { session, request, linker, inputs, modules: &[], groups, images: &[] }
            .args(&objects, &Default::default());
        ui::relay(exec::describe(linker.tool.command().args(args)).as_bytes());
    }
    Ok(())
}
