//! Links that have device code, but in which the driver never called offlink.

use crate::args::response;
use crate::format::bundle::SECTION_PREFIX;
use crate::format::container;
use crate::format::image_object::{CUDA_SECTION, HIP_SECTION};
use crate::invocation::Invocation;
use crate::report::{NotSplit, Outcome};
use crate::settings::Settings;
use crate::toolchain::caller;
use object::{Object, ObjectSection, ReadCache};
use std::ffi::OsString;
use std::path::Path;

/// The sections that hold device code, by their first letters, and what each says of a link that
/// offlink did not see.
const SIGNS: [(&[&str], &str, &str); 4] = [
    (
        &[container::SECTION],
        "a driver that did not run offlink's wrapper",
        "link with clang and its offload options, such as --offload-link; put the shim before any other -B",
    ),
    (
        &[SECTION_PREFIX],
        "a driver that did not run offlink's lld",
        "link with clang and -fgpu-rdc --hip-link; put the shim before any other -B",
    ),
    (
        &["__nv_relfatbin"],
        "CUDA code for nvlink",
        "compile and link with clang and -fgpu-rdc --offload-new-driver -foffload-lto",
    ),
    (
        &[CUDA_SECTION, HIP_SECTION],
        "device code that was linked as it was compiled",
        "none is needed; only code compiled with -fgpu-rdc has a device link",
    ),
];

/// The arguments of a driver's command, less those that would block as they are read again.
pub fn arguments(words: &[OsString]) -> Vec<OsString> {
    response::expand(words[1..].iter().filter(|word| caller::can_be_read_again(word)).cloned())
        .unwrap_or_default()
}

/// Looks for device code in the first few objects of a command, and in `output`.
pub fn diagnose(words: &[OsString], output: Option<&Path>) -> Option<NotSplit> {
    const MOST_OBJECTS: usize = 32;
    let args = arguments(words);
    let objects =
        args.iter().map(Path::new).filter(|path| path.extension().is_some_and(|e| e == "o"));
    let examine = |path: &Path| {
        let reader = ReadCache::new(std::fs::File::open(path).ok().filter(|_| path.is_file())?);
        let file = object::File::parse(&reader).ok()?;
        let names: Vec<_> = file.sections().filter_map(|section| section.name().ok()).collect();
        let is_there = |prefix: &&str| names.iter().any(|name| name.starts_with(prefix));
        let (_, cause, remedy) =
            SIGNS.iter().find(|(prefixes, ..)| prefixes.iter().any(is_there))?;
        let file = Some(path.display().to_string());
        Some(NotSplit { cause: (*cause).into(), remedy: (*remedy).into(), file })
    };
    objects.take(MOST_OBJECTS).chain(output).find_map(examine)
}

/// Counts a finished link if it had device code, and keeps the cause for `explain`.
pub fn record(words: &[OsString]) {
    let args = arguments(words);
    let output = caller::output_of(&args);
    let (Some(absence), Ok(settings)) = (diagnose(words, Some(output)), Settings::load()) else {
        return;
    };
    let note = |_: &_, recorder: &crate::report::Recorder| {
        recorder.absent(absence);
        Ok(Outcome::Absent)
    };
    let _ = Invocation { settings: &settings, output, time_trace: None }.run(note, || Ok(()));
}
