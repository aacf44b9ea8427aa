//! Which clang is this link for? Stock knows by where it is installed; offlink has to find out.

use super::libraries::dirs_in;
use crate::args::linker::Role;
use crate::args::{Request, response};
use anyhow::{Context, Result};
use bstr::ByteSlice;
use object::{Object, ObjectSection};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The clang that started this process, or else `chosen`, or else the one that `request` suggests.
pub fn find_clang(request: &mut Request, chosen: Option<PathBuf>) -> Result<PathBuf> {
    if let Some((clang, args)) = parent_driver() {
        request.add_driver_args(&args);
        return Ok(clang);
    }
    match chosen {
        Some(clang) => resolve(clang.as_os_str()).context("OFFLINK_CLANG"),
        None => guess(request),
    }
}

/// The driver that started this process, and its arguments.
pub fn parent_driver() -> Option<(PathBuf, Vec<OsString>)> {
    let process = PathBuf::from(format!("/proc/{}", std::os::unix::process::parent_id()));
    let clang = clang_of(&process.join("exe").read_link().ok()?)?;
    let line = std::fs::read(process.join("cmdline")).unwrap_or_default();
    let args = line.split_str("\0").map(|arg| OsStr::from_bytes(arg).to_owned());
    Some((clang, response::expand(args.filter(|arg| can_be_read_again(arg))).unwrap_or_default()))
}

/// Whether an argument is not a response file that is a pipe, which has been read already.
pub fn can_be_read_again(arg: &OsStr) -> bool {
    arg.as_bytes()
        .strip_prefix(b"@")
        .is_none_or(|name| Path::new(OsStr::from_bytes(name)).is_file())
}

/// Tells the process that started this one from any other, earlier or later.
pub fn parent_identity() -> String {
    let id = std::os::unix::process::parent_id();
    let status = std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    // The start time is the twentieth field after the program's name.
    let started = status.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(19));
    format!("{id} {}", started.unwrap_or_default())
}

/// The values that a driver is given as `-xVALUE`, `-x VALUE`, `--long=VALUE` or `--long VALUE`.
pub fn option_values<'a>(
    args: &'a [OsString],
    short: &'a str,
    long: &'a str,
) -> impl Iterator<Item = &'a OsStr> {
    args.iter().enumerate().filter_map(move |(place, arg)| {
        if arg == short || arg == long {
            return args.get(place + 1).map(OsString::as_os_str);
        }
        let after_long =
            arg.as_bytes().strip_prefix(long.as_bytes()).and_then(|rest| rest.strip_prefix(b"="));
        after_long.or(arg.as_bytes().strip_prefix(short.as_bytes())).map(OsStr::from_bytes)
    })
}

/// The file that a driver with these arguments writes.
pub fn output_of(args: &[OsString]) -> &Path {
    option_values(args, "-o", "--output").last().map_or("a.out".as_ref(), Path::new)
}

/// The clang of the toolchain that `driver`, a real file and not a link, belongs to.
fn clang_of(driver: &Path) -> Option<PathBuf> {
    let name = driver.file_name()?.as_bytes();
    let is_named = |base: &str| {
        let suffix = name.strip_prefix(base.as_bytes());
        suffix.is_some_and(|suffix| suffix.iter().all(|c| c.is_ascii_digit() || b"-.+".contains(c)))
    };
    if is_named("clang") {
        return Some(driver.to_owned());
    }
    name.contains_str("flang").then(|| driver.with_file_name("clang").canonicalize().ok())?
}

/// The real clang behind a name or path that the user gave.
pub fn resolve(driver: &OsStr) -> Result<PathBuf> {
    let on_path = || dirs_in("PATH").iter().map(|dir| dir.join(driver)).find(|path| path.is_file());
    let path = if driver.as_bytes().contains(&b'/') { Some(driver.into()) } else { on_path() };
    let real = path.as_ref().and_then(|path| path.canonicalize().ok());
    let (path, real) =
        path.zip(real).with_context(|| format!("cannot find {}", driver.display()))?;
    if let Some(clang) = clang_of(&real) {
        return Ok(clang);
    }
    // A wrapper, such as ccache's or an MPI library's.
    let answer =
        crate::exec::run(std::process::Command::new(path).arg("-print-prog-name=clang"))?.stdout;
    let named = Path::new(OsStr::from_bytes(answer.trim())).canonicalize().ok();
    named
        .and_then(|path| clang_of(&path))
        .with_context(|| format!("{} is not a clang driver", driver.display()))
}

/// `chosen`, or else the newest clang on `PATH`.
pub fn chosen_or_newest(chosen: Option<&Path>) -> Result<PathBuf> {
    if let Some(driver) = chosen {
        return resolve(driver.as_os_str());
    }
    let names = (14..40).rev().map(|major| format!("clang-{major}")).chain(["clang".into()]);
    names
        .into_iter()
        .find_map(|name| resolve(name.as_ref()).ok())
        .context("there is no clang on PATH; set OFFLINK_CLANG")
}

/// For `offlink link` run by hand: the toolchain whose libraries or linker the command line names,
/// or else the version that compiled the objects.
fn guess(request: &Request) -> Result<PathBuf> {
    let beside_libraries =
        request.host.all(Role::SearchDir).rev().map(|dir| dir.path().join("../bin/clang"));
    let beside_linker = request.linker.iter().map(|linker| linker.with_file_name("clang"));
    let version = request.host.all(Role::Input).find_map(|input| producer_version(input.path()));
    let is_that_version = |clang: &PathBuf| {
        version
            .as_ref()
            .is_none_or(|major| clang.with_file_name(format!("../lib/clang/{major}")).exists())
    };
    let mut hinted = beside_libraries
        .chain(beside_linker)
        .filter_map(|path| clang_of(&path.canonicalize().ok()?));
    hinted
        .find(is_that_version)
        .or_else(|| resolve(format!("clang-{}", version.as_ref()?).as_ref()).ok())
        .or_else(|| resolve("clang".as_ref()).ok())
        .context("cannot tell which clang this link is for; set OFFLINK_CLANG")
}

fn producer_version(object: &Path) -> Option<String> {
    let data = object::read::ReadCache::new(
        std::fs::File::open(object).ok().filter(|_| object.is_file())?,
    );
    let comment = object::File::parse(&data).ok()?.section_by_name(".comment")?.data().ok()?;
    let version = comment.split_once_str("clang version ")?.1;
    Some(version.split_once_str(".")?.0.to_str().ok()?.to_owned())
}
