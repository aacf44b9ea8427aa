//! The libraries of a CPU image, which may call anything that the program's libraries have.

use super::Driver;
use crate::args::linker::{Arg, Role};
use crate::device::held_back::HeldBack;
use crate::exec::joined;
use crate::format::FileType;
use crate::input::files::{self, InputFile};
use hashbrown::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct HostLibraries {
    /// For clang.
    pub args: Vec<OsString>,
    pub held_back: Vec<HeldBack>,
}

impl HostLibraries {
    pub fn of(driver @ Driver { request, group, inputs, .. }: &Driver) -> Self {
        let is_library = |path: &Path| is_library(driver, path);
        let mut archives = HashMap::<_, Vec<_>>::new();
        for file in inputs.iter().filter(|file| file.arg.is_none() || is_library(&file.path)) {
            archives.entry(file.arg.or(file.script_arg)).or_default().push(file);
        }
        let with_device_code: HashSet<&PathBuf> =
            group.modules.iter().map(|module| &inputs[module.input].path).collect();
        let is_in_image =
            |file: &&InputFile| with_device_code.contains(&file.path) && !is_library(&file.path);
        let mut libraries = HostLibraries::default();
        for (number, arg) in request.host.args.iter().enumerate() {
            match arg.role {
                Role::SearchDir => libraries.args.extend(["-L".into(), arg.value.clone()]),
                // Only for the linker: clang would look for GCC there, which need not be.
                Role::Sysroot => libraries.add(&[joined("--sysroot=", &arg.value)]),
                Role::Input | Role::MaybeInput if !is_library(arg.path()) => {}
                Role::Input | Role::MaybeInput | Role::Library | Role::Rpath => {
                    let archives = archives.remove(&Some(number)).unwrap_or_default();
                    if archives.iter().any(is_in_image) {
                        libraries.add_script(&archives, is_in_image);
                    } else {
                        libraries.add_as_stock_does(driver, arg, &archives);
                    }
                }
                _ => {}
            }
        }
        libraries.held_back.retain(|held| with_device_code.contains(&held.archive));
        libraries
    }

    /// `arg` leads the host link to `archives`. Stock's image goes by its words, and so prefers
    /// a shared library even under `-Bstatic`.
    fn add_as_stock_does(&mut self, driver: &Driver, arg: &Arg, archives: &[&InputFile]) {
        let twin = |file: &InputFile| {
            let is_sought = arg.role == Role::Library && !arg.value.as_bytes().starts_with(b":");
            let path = file.path.with_extension("so");
            (is_sought && driver.session.watch.is_file(&path)).then_some(path)
        };
        match archives {
            [file] if file.arg.is_some() && !file.is_lazy() => {
                self.hold(file, whole(&arg.words), twin(file))
            }
            [file] if file.arg.is_some() && twin(file).is_some() => {
                self.hold(file, arg.words.clone(), twin(file))
            }
            of_script => {
                for file in of_script.iter().filter(|file| !file.is_lazy()) {
                    if is_library(driver, &file.path) {
                        self.hold(file, whole(&[file.path.clone().into()]), None);
                    }
                }
                self.add(&arg.words);
            }
        }
    }

    /// Gives a script's files one by one, since the script would bring the host's copy of an object
    /// whose device code `is_in_image`.
    fn add_script(&mut self, files: &[&InputFile], is_in_image: impl Fn(&&InputFile) -> bool) {
        for file in files {
            match [file.path.clone().into()] {
                _ if is_in_image(file) => self.held_back.push(HeldBack::object(&file.path)),
                words if file.is_lazy() => self.add(&words),
                words => self.hold(file, whole(&words), None),
            }
        }
    }

    fn hold(&mut self, file: &InputFile, stocks_words: Vec<OsString>, twin: Option<PathBuf>) {
        self.add(&stocks_words);
        self.held_back.push(HeldBack { archive: file.path.clone(), stocks_words, twin });
    }

    fn add(&mut self, words: &[OsString]) {
        self.args.extend(words.iter().flat_map(|word| ["-Xlinker".into(), word.clone()]));
    }
}

fn is_library(driver: &Driver, path: &Path) -> bool {
    let found = files::watched_type(path, driver.session.watch);
    matches!(found, Ok(FileType::Archive | FileType::Linked))
}

fn whole(words: &[OsString]) -> Vec<OsString> {
    [&["--whole-archive".into()], words, &["--no-whole-archive".into()]].concat()
}
