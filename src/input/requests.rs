//! The libraries that objects ask the linker for, as by `#pragma comment(lib, …)`.

use super::files::library_names;
use crate::stage::Uncacheable;
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Requests {
    names: BTreeSet<BString>,
    /// Bitcode lists them in its symbol table, which it need not have.
    may_be_more: bool,
}

impl Requests {
    /// `None` stands for a list that could not be read.
    pub fn new(names: Option<Vec<BString>>) -> Requests {
        Requests { may_be_more: names.is_none(), names: names.into_iter().flatten().collect() }
    }

    pub fn merge(&mut self, other: &Requests) {
        self.names.extend(other.names.iter().cloned());
        self.may_be_more |= other.may_be_more;
    }

    /// What lld seeks in its directories: each request as a library's name, and then as a file's.
    pub fn file_names(&self) -> impl Iterator<Item = OsString> {
        let names = self.names.iter().map(|name| OsStr::from_bytes(name));
        names.flat_map(|name| library_names(name, false).into_iter().chain([name.into()]))
    }

    /// Why watching [`Requests::file_names`] is not enough, for a link that has `input`.
    pub fn doubt(&self, input: &Path) -> Option<Uncacheable> {
        // lld lists a path without its dots, so there is no telling which file that was.
        let reason = match self.names.iter().any(|name| name.contains(&b'/')) {
            true => "an object that asks for a library by its path",
            false if self.may_be_more => "host bitcode without a symbol table",
            false => return None,
        };
        Some(Uncacheable::about(reason, input.display()))
    }
}
