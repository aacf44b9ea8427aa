//! Reads a case: one file, in which `//! file: NAME` starts a source file.
//!
//! `.c` and `.cpp` cases are OpenMP. `.cu` and `.hip` cases are each built as both CUDA and HIP,
//! with `support/gpu.h`. A case runs in every configuration of its language; see [`crate::configs`].
//!
//! Lines of the form `//! DIRECTIVE: VALUE` direct it. `DIRECTIVE on CONFIGS: VALUE` holds only
//! there, as in `not split on amd19 nv*: REASON`.
//!
//! | directive | meaning |
//! |---|---|
//! | `only on CONFIGS: WHY`, `not on CONFIGS: WHY` | leaves configurations out |
//! | `also on CONFIGS: WHY` | adds some, by their whole names |
//! | `flags: …` | for compiling and linking |
//! | `libraries: yes` | HIP is compiled with ROCm's device libraries |
//! | `compile: SOURCE FLAGS -o X.o` | in place of compiling each source once |
//! | `run: COMMAND` | after compiling, such as `ar` |
//! | `link: …` | the link's inputs, in place of all the objects |
//! | `prints: …` | checked on the CPU device, and on GPUs by `scripts/test-gpu` |
//! | `image has: SYMBOL` | in the split GPU image |
//! | `image holds: 0xWORD` | 32 bits, anywhere in the split GPU image |
//! | `stock is wrong: WHY` | so there is nothing to compare with |
//! | `stock cannot run: WHY` | `scripts/test-gpu` leaves its program out |
//! | `cannot run: WHY` | `scripts/test-gpu` leaves the case out |
//! | `unsplit differs: WHY` | from stock's image |
//! | `needs more: WHAT` | some kernel needs more than stock's; the case fails once none does |
//! | `needs more by kernel: WHAT` | the same, with `OFFLINK_SPLIT=kernel` |
//! | `same as stock: WHY` | every kernel has stock's very figures, as even better ones would show a fault |
//! | `not split: REASON` | as counted |
//! | `edit: FILE: OLD => NEW` | then a relink, which must equal a cold link |
//! | `then prints: …`, `then misses: STAGE=N …` | after that edit, with LTO |

use crate::configs::{self, Language};
use std::path::Path;

const DIRECTIVES: [&str; 22] = [
    "only",
    "not",
    "also",
    "flags",
    "libraries",
    "compile",
    "run",
    "link",
    "prints",
    "image has",
    "image holds",
    "stock is wrong",
    "stock cannot run",
    "cannot run",
    "unsplit differs",
    "needs more",
    "needs more by kernel",
    "same as stock",
    "not split",
    "edit",
    "then prints",
    "then misses",
];

#[derive(Clone)]
struct Directive {
    name: String,
    /// Empty for every configuration.
    patterns: Vec<String>,
    value: String,
}

impl Directive {
    fn parse(line: &str) -> Option<Directive> {
        let (head, value) = line.split_once(": ")?;
        let (name, patterns) = head.split_once(" on ").unwrap_or((head, ""));
        let patterns = patterns.split_whitespace().map(String::from).collect();
        DIRECTIVES.contains(&name).then(|| Directive {
            name: name.into(),
            patterns,
            value: value.into(),
        })
    }

    fn holds_on(&self, config: &str) -> bool {
        self.patterns.is_empty()
            || self.patterns.iter().any(|pattern| configs::matches(pattern, config))
    }

    fn leaves_out(&self, config: &str) -> bool {
        match self.name.as_str() {
            "only" => !self.holds_on(config),
            "not" => self.holds_on(config),
            _ => false,
        }
    }
}

/// A case in one configuration.
pub struct Case {
    pub name: String,
    pub config: String,
    pub language: Language,
    /// Names and contents.
    pub files: Vec<(String, String)>,
    directives: Vec<Directive>,
}

impl Case {
    /// The case at `path`, once for each of its configurations.
    pub fn read(path: &Path) -> Vec<Case> {
        let (files, directives) = split(path);
        let language = Language::of(path);
        let added = directives.iter().filter(|directive| directive.name == "also");
        let mut configs: Vec<&str> = language.configs().collect();
        configs.extend(added.flat_map(|directive| &directive.patterns).map(String::as_str));
        for pattern in directives.iter().flat_map(|directive| &directive.patterns) {
            let is_used = configs.iter().any(|config| configs::matches(pattern, config));
            assert!(is_used, "{}: no configuration is {pattern}", path.display());
        }
        configs.retain(|config| !directives.iter().any(|directive| directive.leaves_out(config)));
        assert!(!configs.is_empty(), "{}: every configuration is left out", path.display());
        let case = |config: &str| Case {
            name: path.file_stem().unwrap().display().to_string(),
            config: config.into(),
            language,
            files: files.clone(),
            directives: directives.iter().filter(|d| d.holds_on(config)).cloned().collect(),
        };
        configs.into_iter().map(case).collect()
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        assert!(DIRECTIVES.contains(&name));
        let named = self.directives.iter().filter(|directive| directive.name == name);
        named.map(|directive| directive.value.as_str()).collect()
    }

    /// The last of that name, so that one for some configurations can follow one for all.
    pub fn one(&self, name: &str) -> Option<&str> {
        self.all(name).pop()
    }

    pub fn has(&self, name: &str) -> bool {
        self.one(name).is_some()
    }
}

fn split(path: &Path) -> (Vec<(String, String)>, Vec<Directive>) {
    let mut files = vec![(path.file_name().unwrap().display().to_string(), String::new())];
    let mut directives = Vec::new();
    for line in std::fs::read_to_string(path).unwrap().lines() {
        if let Some(name) = line.strip_prefix("//! file: ") {
            files.push((name.into(), String::new()));
        } else if let Some(text) = line.strip_prefix("//! ") {
            let unknown = || panic!("{}: unknown directive: {text}", path.display());
            directives.push(Directive::parse(text).unwrap_or_else(unknown));
        } else {
            files.last_mut().unwrap().1 += &format!("{line}\n");
        }
    }
    // With several files, what stands before the first is only a comment.
    files.drain(..usize::from(files.len() > 1));
    (files, directives)
}
