//! The configurations that a case's language gives it, and patterns of their names.

use std::path::Path;

const OPENMP: &str = "cpu19-lto cpu22-lto cpu22-lto-static amd19 amd22 amd22-static \
                      nv19-lto nv22-lto nv22-lto-static";
const HIP_AND_CUDA: &str = "hip19 hip22 hip22-static hipld19 hipld22 \
                            cuda19-lto cuda22 cuda22-lto cuda22-lto-static";

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    OpenMpC,
    OpenMpCxx,
    HipAndCuda,
}

impl Language {
    pub fn of(case: &Path) -> Language {
        match case.extension().and_then(|extension| extension.to_str()) {
            Some("c") => Language::OpenMpC,
            Some("cpp") => Language::OpenMpCxx,
            Some("cu" | "hip") => Language::HipAndCuda,
            _ => panic!("{} is not .c, .cpp, .cu or .hip", case.display()),
        }
    }

    pub fn configs(self) -> impl Iterator<Item = &'static str> {
        if self == Language::HipAndCuda { HIP_AND_CUDA } else { OPENMP }.split_whitespace()
    }
}

/// `*` stands for any text.
pub fn matches(pattern: &str, config: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == config };
    config
        .strip_prefix(start)
        .is_some_and(|tail| (0..=tail.len()).any(|at| matches(rest, &tail[at..])))
}
