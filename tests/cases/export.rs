//! Builds cases for a real GPU and its real runtime, for `scripts/test-gpu`.
//!
//! Each goes to `RUNTIME/CASE.CONFIG/`, where a program has what it must print in `PROGRAM.prints`.

use crate::build::Build;
use crate::case::Case;
use crate::support::{Project, toolchains};
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Clone)]
pub struct Export {
    arch: String,
    dir: PathBuf,
}

impl Export {
    pub fn from_environment() -> Option<Export> {
        let dir = std::env::var_os("OFFLINK_GPU_PROGRAMS")?.into();
        Some(Export { arch: std::env::var("OFFLINK_GPU_ARCH").unwrap(), dir })
    }

    fn is_amd(&self) -> bool {
        self.arch.starts_with("gfx")
    }

    pub fn can_run(&self, case: &Case) -> bool {
        let targets = if self.is_amd() { ["amd", "hip"] } else { ["nv", "cuda"] };
        let is_for_gpu = targets.iter().any(|target| case.config.starts_with(target));
        is_for_gpu && case.has("prints") && !case.has("cannot run")
    }

    pub fn write(&self, case: &Case, mut project: Project) {
        let (config, tools) = (&mut project.config, toolchains());
        let usual_arch = if self.is_amd() { "=gfx90a" } else { "=sm_80" };
        config.flags = config.flags.replace(usual_arch, &format!("={}", self.arch));
        let (runtime, libraries) = match (config.is_openmp(), self.is_amd()) {
            (true, _) if config.name.contains("19") => ("openmp19", String::new()),
            (true, _) => ("openmp22", String::new()),
            (false, true) => ("hip", format!("-L{tools}/rocm/lib -lamdhip64")),
            (false, false) => ("cuda", format!("-L{tools}/cuda/lib64 -lcudart")),
        };
        config.libraries = libraries;

        let build = Build::new(case, project);
        build.compile(|_| true);
        let dir = self.dir.join(runtime).join(format!("{}.{}", case.name, case.config));
        let keep = |built: &str, name: &str, prints: &str| {
            let expected = case.one(prints).unwrap_or_else(|| panic!("no `{prints}`"));
            std::fs::create_dir_all(&dir).unwrap();
            std::fs::copy(build.project.path(built), dir.join(name)).unwrap();
            std::fs::write(dir.join(name).with_extension("prints"), expected).unwrap();
        };
        let stock = |name: &str, prints: &str| {
            if !case.has("stock is wrong") && !case.has("stock cannot run") {
                build.link_with_stock("stock");
                keep("stock", name, prints);
            }
        };
        stock("stock", "prints");
        build.link_split("app", "on");
        keep("app", "split", "prints");
        let mut bypasses = BTreeSet::from_iter(build.bypasses());
        build.link_split("finest", "kernel");
        // A program that passes unsplit says nothing about splitting.
        bypasses.extend(build.bypasses());
        std::fs::write(dir.join("bypasses"), Vec::from_iter(bypasses).join("; ")).unwrap();
        keep("finest", "by-kernel", "prints");
        if build.edit() {
            stock("stock-edited", "then prints");
            build.link_split("app", "on");
            keep("app", "split-edited", "then prints");
            build.link_split("finest", "kernel");
            keep("finest", "by-kernel-edited", "then prints");
        }
    }
}
