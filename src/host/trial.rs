//! A host link without images, for a program whose offload code is all in archives and for which stock
//! would make none. It may take no kernel from them, and have no runtime to register an image with.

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
    /// The program needs no image, and is finished.
    Linked,
    /// It needs images with these kernels and variables.
    Registers(HashSet<BString>),
    Unknown,
}

impl HostLink<'_> {
    /// Its images must all be absent.
    pub fn try_it(&self, base: &Key, basis: &mut Basis) -> Trial {
        if !self.can_be_tried() {
            return Trial::Unknown;
        }
        let Err(error) = self.run(&[], b"", base, basis.clone()) else { return Trial::Linked };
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
        !(line.is_relocatable() || line.args.iter().any(names_pipe) || self.is_input(line.output()))
    }
}
