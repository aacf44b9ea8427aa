//! The files that a device linker's command names, beside the modules that the wrapper extracts.

use super::route::Circumstances;
use crate::args::linker::{Arg, LinkerLine, Role};
use crate::format::target::{Family, Target};
use crate::input::extract::{self, Module};
use crate::input::files::{self, InputFile};
use crate::session::{ForStock, Session};
use anyhow::{Result, ensure};
use hashbrown::{HashMap, HashSet};

#[derive(Default)]
pub struct OwnInputs {
    pub modules: Vec<Module>,
    /// For each file that is named again: how many modules come before its first mention, and before this.
    pub repeats: Vec<[usize; 2]>,
}

impl OwnInputs {
    /// Marks the arguments of `line` that turn out to be inputs, and notes in `given` what is no module.
    pub fn read(
        session: &Session,
        target: &Target,
        line: &mut LinkerLine,
        given: &mut Circumstances,
    ) -> Result<OwnInputs> {
        // A CPU image's libraries are the host's, with no device code of their own.
        if given.family == Family::Cpu {
            return Ok(OwnInputs::default());
        }
        // NVIDIA's wrapper passes over one that is not there.
        let is_there = |arg: &Arg| session.watch.is_file(arg.path());
        ensure!(
            given.family != Family::Nvptx || line.all(Role::Input).all(is_there),
            ForStock("a device input that is missing".into())
        );
        let found = files::find(line, &[], session.watch)?;
        let with_modules: HashSet<_> = found.files.iter().filter_map(|file| file.arg).collect();
        for (number, arg) in line.args.iter_mut().enumerate() {
            // The bundler leaves an empty file for an object without device code.
            let is_empty = || arg.path().metadata().is_ok_and(|file| file.len() == 0);
            match arg.role {
                Role::MaybeInput if with_modules.contains(&number) => arg.role = Role::Input,
                Role::Input | Role::Library if !with_modules.contains(&number) => {
                    given.has_other_input |= arg.role == Role::Library || !is_empty()
                }
                _ => {}
            }
        }
        given.lacks_library = !found.missing_libraries.is_empty();
        let modules = extract::extract(session, &found.files, Some(target))?.value;
        // NVIDIA's libraries are host objects, which only nvlink can look into.
        given.has_fat_library = modules.iter().any(|module| module.label().target != *target);
        Ok(OwnInputs { repeats: repeats(&found.files, &modules), modules })
    }
}

fn repeats(files: &[InputFile], modules: &[Module]) -> Vec<[usize; 2]> {
    let mut first_mentions = HashMap::new();
    let place = |input: usize| modules.partition_point(|module| module.input < input);
    let repeat = |(input, path)| {
        let first = *first_mentions.entry(path).or_insert(input);
        (first != input).then(|| [first, input].map(place))
    };
    files.iter().map(|file| &file.path).enumerate().filter_map(repeat).collect()
}
