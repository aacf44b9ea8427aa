//! Compiles a case, links it, and applies its edit.

use crate::case::Case;
use crate::configs::Language;
use crate::support::{Project, Run, SUPPORT, text, toolchains};
use std::path::Path;
use std::process::Command;

pub struct Build<'a> {
    pub case: &'a Case,
    pub project: Project,
    /// The arguments of each compilation, ending with its object.
    steps: Vec<String>,
    /// What an earlier trial left in the cache.
    old_report: Vec<u8>,
}

impl<'a> Build<'a> {
    /// Writes the sources.
    pub fn new(case: &'a Case, mut project: Project) -> Build<'a> {
        let config = &mut project.config;
        config.flags += &format!(" {}", case.all("flags").join(" "));
        if case.has("libraries") {
            let path = format!("--rocm-device-lib-path={}/conda/lib/amdgcn/bitcode", toolchains());
            config.flags = config.flags.replace("-nogpulib", &path);
        }
        match case.language {
            Language::OpenMpC => config.compile_flags = "-x c".into(),
            Language::OpenMpCxx => {}
            Language::HipAndCuda => config.compile_flags += &format!(" -include {SUPPORT}/gpu.h"),
        }
        case.files.iter().for_each(|(name, source)| project.write(name, source));
        let old_report = last_report(&project);
        Build { case, project, steps: compile_steps(case), old_report }
    }

    pub fn compile(&self, is_wanted: impl Fn(&str) -> bool) {
        self.steps
            .iter()
            .filter(|step| is_wanted(step))
            .for_each(|step| self.project.compile(step));
        self.case.all("run").iter().for_each(|command| drop(self.project.run(command)));
    }

    /// The driver's arguments for linking `program`.
    pub fn args(&self, program: &str) -> String {
        let objects = Vec::from_iter(self.steps.iter().filter_map(|step| step.rsplit(' ').next()));
        format!("{} -o {program}", self.case.one("link").unwrap_or(&objects.join(" ")))
    }

    pub fn link(&self, program: &str) -> Command {
        self.project.link(&self.args(program))
    }

    /// Links with a setting of `OFFLINK_SPLIT`.
    pub fn link_split(&self, program: &str, split: &str) {
        self.link(program).env("OFFLINK_SPLIT", split).passes();
    }

    pub fn link_with_stock(&self, program: &str) {
        self.project.stock(&self.args(program)).passes();
    }

    /// Why the last link was not split or not cached.
    pub fn bypasses(&self) -> Vec<String> {
        if last_report(&self.project) == self.old_report {
            return vec!["offlink took no part".into()];
        }
        self.project.bypasses()
    }

    /// Makes the case's edit and compiles again. False if it has none.
    pub fn edit(&self) -> bool {
        let Some(edit) = self.case.one("edit") else { return false };
        let (file, change) = edit.split_once(": ").unwrap();
        let (old, new) = change.split_once(" => ").unwrap();
        let source = text(&self.project.read(file));
        assert!(source.contains(old), "no {old:?} in {file}");
        self.project.write(file, format!("// Every line moves.\n\n{}", source.replace(old, new)));
        self.compile(|step| file.ends_with(".h") || step.starts_with(file));
        true
    }
}

fn last_report(project: &Project) -> Vec<u8> {
    project.offlink("explain --json").output().unwrap().stdout
}

fn compile_steps(case: &Case) -> Vec<String> {
    if case.has("compile") {
        return case.all("compile").into_iter().map(String::from).collect();
    }
    let sources = case.files.iter().map(|(name, _)| name).filter(|name| !name.ends_with(".h"));
    sources
        .map(|name| format!("{name} -o {}", Path::new(name).with_extension("o").display()))
        .collect()
}
