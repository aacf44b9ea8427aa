//! Which linker this is, and what it can do.

use crate::exec::{self, ToolFailed};
use crate::format::script::{self, Command};
use crate::kinds;
use crate::session::{ForStock, Session};
use crate::toolchain::Tool;
use anyhow::{Result, ensure};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flavour {
    Gnu,
    Gold,
    Lld,
    Mold,
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub struct Traits {
    pub flavour: Flavour,
    pub lists_its_inputs: bool,
    pub builtin_dirs: Vec<OsString>,
}

impl Traits {
    pub fn of(linker: &Tool, session: &Session) -> Result<Traits> {
        if linker.doubt().is_some() {
            return Ok(Traits::ask(linker, session).0);
        }
        // Asking lld would cost as much as a small link.
        if linker.is_lld() {
            let builtin_dirs = Vec::new();
            return Ok(Traits { flavour: Flavour::Lld, lists_its_inputs: true, builtin_dirs });
        }
        let key = kinds::LINKER_TRAITS.key().field("linker", &linker.identity()).finish();
        session.cached(&key, || match Traits::ask(linker, session) {
            (traits, None) => Ok(traits),
            (_, Some(fault)) => {
                Err(fault.context(ForStock("a linker that does not say what it is".into())))
            }
        })
    }

    /// What the linker says of itself, and the first fault in asking, which leaves that incomplete.
    fn ask(linker: &Tool, session: &Session) -> (Traits, Option<anyhow::Error>) {
        let mut fault = None;
        let mut ask = |option| {
            let mut command = linker.command();
            command.arg(option).arg("-o").arg(session.scratch.path("probe")).env("LC_ALL", "C");
            // A link's own `-m` overrides these, and the answer is to serve every link.
            command.env_remove("LDEMULATION").env_remove("GNUTARGET");
            let mut attempt = || -> Result<_> {
                let answer = exec::run(&mut command)?.stdout;
                ensure!(!answer.is_empty(), "it printed nothing for {option}");
                Ok(answer)
            };
            attempt().or_else(|_| attempt()).unwrap_or_else(|error| {
                // A wrapper that adds inputs gets its answer, and then fails to link them.
                let printed = error.downcast_ref::<ToolFailed>().map(|tool| tool.output.clone());
                fault.get_or_insert(error);
                printed.unwrap_or_default()
            })
        };
        let version = ask("--version");
        let names = [
            ("mold ", Flavour::Mold),
            ("LLD ", Flavour::Lld),
            ("GNU gold", Flavour::Gold),
            ("GNU ld", Flavour::Gnu),
        ];
        let flavour = names
            .iter()
            .find(|(name, _)| version.contains_str(name))
            .map_or(Flavour::Unknown, |row| row.1);
        let search_dir =
            |command| if let Command::SearchDir(dir) = command { Some(dir) } else { None };
        let multiarch = format!("{}-linux-gnu", std::env::consts::ARCH);
        let traits = Traits {
            flavour,
            lists_its_inputs: flavour != Flavour::Unknown
                && ask("--help").contains_str("--dependency-file"),
            builtin_dirs: match flavour {
                Flavour::Gnu => {
                    script::parse(&ask("--verbose")).into_iter().filter_map(search_dir).collect()
                }
                Flavour::Gold => ["=/lib", "=/usr/lib"]
                    .iter()
                    .flat_map(|dir| [format!("{dir}/{multiarch}").into(), dir.into()])
                    .collect(),
                _ => Vec::new(),
            },
        };
        (traits, fault)
    }
}
