//! A host link with only the images that stock would make. The program may take no other kernel
//! from its archives, and may have no runtime to register a further image with.

use super::link::HostLink;
use super::missing::Lacking;
use crate::args::linker::Arg;
use crate::cache::Key;
use crate::exec::ToolFailed;
use crate::input::files;
use crate::stage::{Basis, Uncacheable};
use bstr::{BString, ByteSlice};
use hashbrown::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub enum Trial {
    /// The program needs no further image, and is finished.
    Linked,
    /// It needs images with these kernels and variables.
    Registers(HashSet<BString>),
    Unknown,
}

impl HostLink<'_> {
    /// The further images must be among its own, as absent ones.
    pub fn try_it(&self, base: &Key, basis: &mut Basis) -> Trial {
        if !self.can_be_tried() {
            return Trial::Unknown;
        }
        let Err(error) = self.run(base, basis.clone()) else { return Trial::Linked };
        if error.is::<ToolFailed>() {
            basis.doubts.push(Uncacheable::because("a host link that failed once"));
        }
        error
            .downcast()
            .map_or(Trial::Unknown, |Lacking { in_program, .. }| Trial::Registers(in_program))
    }

    /// Whether a link that may prove wrong can be tried, checked and done again.
    pub(super) fn can_be_tried(&self) -> bool {
        let line = &self.request.host;
        // A pipe can be read or written only once.
        let is_pipe = |word: &[u8]| {
            let path = Path::new(OsStr::from_bytes(word));
            word == b"-" || files::is_special(path) && !path.is_dir() && path != "/dev/null"
        };
        let names_pipe = |arg: &Arg| {
            let parts = arg.words.iter().flat_map(|word| word.as_bytes().split_str("="));
            parts.chain([arg.value.as_bytes()]).any(is_pipe)
        };
        !(line.args.iter().any(names_pipe) || self.is_input(line.output()))
    }
}
