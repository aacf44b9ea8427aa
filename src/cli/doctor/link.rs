//! Whether a link command would be split and cached. It plans the units, but compiles none.

use super::Checks;
use super::jobs::{self, Job};
use crate::args::Request;
use crate::cache::Watch;
use crate::cli::absence;
use crate::device::{self, Command, foresight};
use crate::elf_linker::{Flavour, Linker};
use crate::exec::{self, Scratch};
use crate::format::target::Family;
use crate::input::{extract, files, group};
use crate::report::{ImageReport, NotSplit, Recorder, advice};
use crate::session::{ForStock, Session, Tracing};
use crate::settings::Settings;
use crate::stage::{Staged, Uncacheable};
use crate::toolchain::caller;
use crate::{handover, ui};
use anyhow::{Result, ensure};
use bstr::ByteSlice;
use std::collections::BTreeSet;
use std::ffi::OsString;

/// The first LLVM for which offlink serves HIP's default driver.
pub const OLDEST_FOR_HIP: u32 = 15;

pub fn check(
    checks: &mut Checks,
    words: &[OsString],
    settings: &Settings,
    watch: &Watch,
) -> Result<()> {
    let (scratch, args) = (Scratch::temporary()?, absence::arguments(words));
    let jobs = jobs::of_command(words, &scratch)?;
    if jobs.iter().any(Job::compiles) {
        let cause = "this command compiles, so there are no objects to look into".into();
        checks.hindrance(
            "way in",
            cause,
            "compile with -c, and give doctor the command that links",
        );
        return Ok(());
    }
    let ours: Vec<_> = jobs.iter().filter(|job| job.is_wrapper() || job.is_device_lld()).collect();
    if ours.is_empty() || !ours.iter().all(|job| job.is_offlink()) {
        explain_absence(checks, words, ours.first().copied());
        return Ok(());
    }
    if settings.disable {
        checks.hindrance("way in", "OFFLINK_DISABLE sends every link to stock".into(), "unset it");
    }
    let clang = jobs::clang_of(words)?;
    let recorder =
        Recorder::new(watch.cache(), caller::output_of(&args), std::time::Instant::now());
    let session = Session::open(settings, &clang, Tracing::default(), &recorder, watch, None)?;
    checks.required("clang", Ok(format!("{} (LLVM {})", clang.display(), session.toolchain.major)));
    let checked = if ours[0].is_wrapper() {
        checks.required("way in", Ok("offlink takes the place of clang-linker-wrapper".into()));
        check_wrapper(checks, &session, ours[0], &args)
    } else {
        checks.required(
            "way in",
            Ok("offlink takes the place of lld, under HIP's default driver".into()),
        );
        check_hip(checks, &session, &jobs, &scratch)
    };
    match checked.as_ref().err().and_then(|error| error.downcast_ref()) {
        Some(ForStock(reason)) => {
            let remedy =
                if reason.starts_with("LLVM ") { "use LLVM 19 to 23" } else { "do without that" };
            checks.hindrance("link", format!("it would go to stock, because of {reason}"), remedy);
            Ok(())
        }
        None => checked,
    }
}

/// `instead` is the job that would do offlink's work.
fn explain_absence(checks: &mut Checks, words: &[OsString], instead: Option<&Job>) {
    match (instead, absence::diagnose(words, None)) {
        (Some(job), _) => {
            let cause = format!("the driver would run {}, not offlink", job.program.display());
            checks.hindrance("way in", cause, "put -B \"$(offlink shim)\" before any other -B");
        }
        (None, Some(NotSplit { cause, file, remedy })) => {
            checks.hindrance("way in", format!("offlink would take no part, because of {cause}"), &remedy);
            file.inspect(|file| checks.detail(format!("file: {file}")));
        }
        (None, None) => checks.hindrance(
            "way in",
            "offlink would take no part, as this command has no device link".into(),
            "link with clang and its offload options, such as --offload-link or -fgpu-rdc --hip-link",
        ),
    }
}

fn check_wrapper(
    checks: &mut Checks,
    session: &Session,
    job: &Job,
    driver_args: &[OsString],
) -> Result<()> {
    let mut request = Request::parse(job.args.clone())?;
    request.add_driver_args(driver_args);
    handover::check(session, &request)?;
    let linker = Linker::at(session, request.host_linker()?)?;
    let inputs = files::find(&request.host, &linker.builtin_dirs(), session.watch)?;
    let Staged { value: modules, basis } = extract::extract(session, &inputs.files, None)?;
    let groups = group::group(&modules, &request, session.toolchain.profile)?;
    if groups.is_empty() {
        checks.add("images", Err(("note", "no input has device code".into())));
    }
    for wish in group::unmet_wishes(&groups, &request.wanted_targets) {
        checks.add("images", Err(("note", wish)));
    }
    let mut doubts = basis.doubts;
    for group in &groups {
        let image = device::foresee_group(session, &request, group, &inputs.files)?;
        doubts.extend(describe_image(checks, session, image));
    }
    doubts.extend(host_doubts(&request, &linker));
    doubts.extend(session.opaque_tools());
    describe_caching(checks, doubts, "units, images and the program would be stored");
    if matches!(linker.flavour(), Flavour::Gnu) {
        checks.add("linker", Err(("note", format!("GNU ld is slow; {}", advice::FASTER_LINKER))));
    }
    Ok(())
}

fn host_doubts(request: &Request, linker: &Linker) -> Vec<Uncacheable> {
    let unknown = request.host.args.iter().filter(|arg| !arg.is_understood());
    let mut reasons: Vec<_> = unknown.map(|arg| format!("linker option {}", arg.name())).collect();
    reasons.extend(request.save_temps.then(|| "--save-temps".into()));
    let help = exec::run(linker.tool.command().arg("--help"));
    if linker.tool.doubt().is_none()
        && !help.is_ok_and(|help| help.stdout.contains_str("--dependency-file"))
    {
        reasons.push("a linker that does not list its inputs".into());
    }
    reasons.into_iter().map(Uncacheable::because).collect()
}

fn check_hip(
    checks: &mut Checks,
    session: &Session,
    jobs: &[Job],
    scratch: &Scratch,
) -> Result<()> {
    let toolchain = &session.toolchain;
    ensure!(toolchain.major >= OLDEST_FOR_HIP, ForStock(format!("LLVM {}", toolchain.major)));
    let mut doubts = Vec::new();
    for job in jobs {
        job.run_if_it_unbundles(&toolchain.clang, scratch)?;
        if job.is_device_lld() {
            let lld = toolchain.find(crate::hip::lld::NAME, session.watch)?;
            let command = Command::parse([&[lld.into()], &job.args[..]].concat(), Family::Amdgpu)?;
            if let Some(option) = command.writes_beside_output() {
                return Err(ForStock(format!("device option {option}")).into());
            }
            doubts.extend(describe_image(
                checks,
                session,
                foresight::foresee_command(session, command)?,
            ));
        }
    }
    describe_caching(
        checks,
        doubts,
        "units and images would be stored; the driver links the host code itself",
    );
    Ok(())
}

/// Returns the image's doubts.
fn describe_image(
    checks: &mut Checks,
    session: &Session,
    image: Staged<ImageReport>,
) -> Vec<Uncacheable> {
    let ImageReport { target, units, not_split, file, remedy } = image.value;
    match not_split {
        Some(cause) => {
            checks.hindrance(
                &target,
                format!("not split, because of {cause}"),
                &remedy.unwrap_or_default(),
            );
            file.inspect(|file| checks.detail(format!("file: {file}")));
        }
        None if units == 0 => {
            checks.hindrance(&target, "not split, as it has no bitcode".into(), advice::USE_LTO)
        }
        None if session.settings.split.is_none() => {
            checks.hindrance(&target, "not split, because OFFLINK_SPLIT is off".into(), "unset it")
        }
        None => checks.required(&target, Ok(format!("split into {}", ui::counted(units, "unit")))),
    }
    image.basis.doubts
}

fn describe_caching(checks: &mut Checks, doubts: Vec<Uncacheable>, if_none: &str) {
    if doubts.is_empty() {
        checks.required("caching", Ok(if_none.into()));
    }
    for Uncacheable { reason, detail } in BTreeSet::from_iter(doubts) {
        let cause = format!("not every stage would be cached, because of {reason}");
        checks.hindrance("caching", cause, advice::for_caching(&reason));
        detail.inspect(|detail| checks.detail(format!("file: {detail}")));
    }
}
