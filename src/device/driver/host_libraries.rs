//! The libraries of a CPU image, which may call anything that the program's libraries have.

use super::Driver;
use crate::args::linker::Role;
use crate::exec::joined;
use crate::format::FileType;
use crate::input::files::{self, InputFile};
use hashbrown::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// As clang's arguments.
pub fn args(Driver { session, request, group, inputs }: &Driver) -> Vec<OsString> {
    let is_library = |path: &Path| {
        matches!(files::watched_type(path, session.watch), Ok(FileType::Archive | FileType::Linked))
    };
    let with_device_code: HashSet<_> =
        group.modules.iter().map(|module| &inputs[module.input].path).collect();
    let mut archives = HashMap::<_, Vec<_>>::new();
    for file in inputs.iter().filter(|file| is_library(&file.path)) {
        archives.entry(file.arg.or(file.script_arg)).or_default().push(file);
    }
    let to_linker = |words: Vec<OsString>| words.into_iter().flat_map(|it| ["-Xlinker".into(), it]);
    // Under `-Bstatic`, the program may do without such a twin, so the image must not load it in vain.
    let has_shared_twin = |file: &InputFile| {
        with_device_code.contains(&file.path)
            && session.watch.is_file(&file.path.with_extension("so"))
    };
    let (mut args, mut twins) = (Vec::new(), Vec::new());
    for (number, arg) in request.host.args.iter().enumerate() {
        match arg.role {
            Role::SearchDir => args.extend(["-L".into(), arg.value.clone()]),
            // Only for the linker: clang would look for GCC there, which need not be.
            Role::Sysroot => args.extend(["-Xlinker".into(), joined("--sysroot=", &arg.value)]),
            Role::Input | Role::MaybeInput if !is_library(arg.path()) => {}
            Role::Input | Role::MaybeInput | Role::Library | Role::Rpath => {
                let (words, archives) =
                    (arg.words.clone(), archives.remove(&Some(number)).unwrap_or_default());
                if arg.role == Role::Library
                    && matches!(archives[..], [file] if has_shared_twin(file))
                {
                    let words = under("as-needed", words);
                    twins.extend(words.clone());
                    args.extend(to_linker(words));
                } else {
                    args.extend(to_linker(for_linker(words, &archives, &with_device_code)));
                }
            }
            _ => {}
        }
    }
    // A later archive may need one.
    args.extend(to_linker(twins));
    args
}

fn under(option: &str, words: Vec<OsString>) -> Vec<OsString> {
    [vec![joined("--", option)], words, vec![joined("--no-", option)]].concat()
}

/// The user's `words` lead the host link to `archives`. Stock's image goes by the words too, so it
/// prefers a shared library even under `-Bstatic`. Unlike stock's, it takes no archive with device
/// code whole: that would add the host's copy of every device function.
fn for_linker(
    words: Vec<OsString>,
    archives: &[&InputFile],
    with_device_code: &HashSet<&PathBuf>,
) -> Vec<OsString> {
    let is_whole = |file: &InputFile| !file.is_lazy() && !with_device_code.contains(&file.path);
    match archives {
        [file] if file.arg.is_some() && is_whole(file) => under("whole-archive", words),
        of_script => {
            let whole = of_script.iter().filter(|file| is_whole(file));
            whole
                .flat_map(|it| under("whole-archive", vec![(&it.path).into()]))
                .chain(words)
                .collect()
        }
    }
}
