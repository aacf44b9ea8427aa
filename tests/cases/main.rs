//! Runs each program in `programs/` in each of its configurations, against stock.
//!
//! A case is one file. `//! file: NAME` starts a source file within it, and these lines direct it:
//!
//! | directive | meaning |
//! |---|---|
//! | `configs: openmp hip22` | see [`Config`]; `openmp`, `cuda` and `hip` stand for several |
//! | `flags: …` | for compiling and linking |
//! | `compile: SOURCE FLAGS -o X.o` | in place of compiling each source once |
//! | `run: COMMAND` | after compiling, such as `ar` |
//! | `link: …` | the link's inputs, in place of all the objects |
//! | `prints: …` | the output on the CPU device; CUDA and HIP programs must match stock's |
//! | `image has: SYMBOL` | in the split GPU image |
//! | `stock is wrong: WHY` | so there is nothing to compare with |
//! | `unsplit differs on CONFIG: WHY` | from stock's image |
//! | `not split: REASON` | as counted |
//! | `edit: FILE: OLD => NEW` | then a relink, which must equal a cold link |
//! | `then prints: …`, `then misses: STAGE=N …` | after that edit, with LTO |

#[path = "../support/mod.rs"]
mod support;

use libtest_mimic::{Arguments, Trial};
use std::path::Path;
use support::{Project, Run, images};

#[derive(Clone)]
struct Case {
    directives: Vec<(String, String)>,
    files: Vec<(String, String)>,
}

impl Case {
    fn read(path: &Path) -> Case {
        let mut case = Case {
            directives: Vec::new(),
            files: vec![(path.file_name().unwrap().display().to_string(), String::new())],
        };
        for line in std::fs::read_to_string(path).unwrap().lines() {
            match line.strip_prefix("//! ").map(|directive| directive.split_once(": ").unwrap()) {
                Some(("file", name)) => case.files.push((name.into(), String::new())),
                Some((name, value)) => case.directives.push((name.into(), value.into())),
                None => case.files.last_mut().unwrap().1 += &format!("{line}\n"),
            }
        }
        // With several files, what stands before the first is only a comment.
        case.files.drain(..usize::from(case.files.len() > 1));
        case
    }

    fn all(&self, name: &str) -> Vec<&str> {
        self.directives
            .iter()
            .filter(|(found, _)| found == name)
            .map(|(_, value)| value.as_str())
            .collect()
    }

    fn one(&self, name: &str) -> Option<&str> {
        self.all(name).pop()
    }

    fn configs(&self) -> Vec<&str> {
        let expand = |name| match name {
            "openmp" => "cpu19-lto cpu22-lto amd19 nv19-lto",
            "cuda" => "cuda22 cuda22-lto cuda19-lto",
            "hip" => "hip22 hip19",
            name => name,
        };
        self.one("configs").unwrap().split(' ').flat_map(|name| expand(name).split(' ')).collect()
    }

    fn compile(&self, project: &Project, only: Option<&str>) -> String {
        let sources = self.files.iter().map(|(name, _)| name).filter(|name| !name.ends_with(".h"));
        let mut steps: Vec<_> = self.all("compile").into_iter().map(String::from).collect();
        if steps.is_empty() {
            steps = sources
                .map(|name| format!("{name} -o {}", Path::new(name).with_extension("o").display()))
                .collect();
        }
        steps
            .iter()
            .filter(|step| only.is_none_or(|file| step.starts_with(file)))
            .for_each(|step| project.compile(step));
        self.all("run").iter().for_each(|command| drop(project.run(command)));
        let objects: Vec<_> = steps.iter().map(|step| step.rsplit(' ').next().unwrap()).collect();
        self.one("link").map_or(objects.join(" "), String::from)
    }

    fn run(&self, config: &str) {
        let mut project = Project::new(config);
        project.config.flags += &format!(" {}", self.one("flags").unwrap_or_default());
        self.files.iter().for_each(|(name, source)| project.write(name, source));
        let inputs = self.compile(&project, None);
        let link = format!("{inputs} -o app");

        let cold_messages = project.link(&link).passes().stderr;
        let cold = project.read("app");
        let has_lto = project.counts("lto") != (0, 0);
        let not_split = self
            .one("not split")
            .or((config == "nv19").then_some("device code compiled without -foffload-lto"));
        assert_eq!(
            project.bypasses(),
            Vec::from_iter(not_split.map(|reason| format!("not split: {reason}")))
        );

        std::fs::remove_file(project.path("app")).unwrap();
        assert_eq!(project.link(&link).passes().stderr, cold_messages);
        assert!(project.was_hit() && project.read("app") == cold);
        assert_eq!(project.tools_run_by(&link), [""; 0]);
        assert_eq!(project.temporary_files(), Vec::<std::path::PathBuf>::new());

        project.link(&format!("{inputs} -o whole")).env("OFFLINK_SPLIT", "off").passes();
        // Kernels of one small file would otherwise share a unit, and prove nothing.
        project.link(&format!("{inputs} -o finest")).env("OFFLINK_SPLIT", "kernel").passes();
        assert_eq!(project.bypasses().len(), usize::from(not_split.is_some()));
        self.check(&project, self.one("prints"));
        if self.one("stock is wrong").is_none() {
            project.stock(&format!("{inputs} -o stock")).passes();
            self.compare_with_stock(&project);
        }
        if let Some((file, change)) = self.one("edit").and_then(|edit| edit.split_once(": ")) {
            self.edit(&project, file, change, &link, has_lto && not_split.is_none());
        }
    }

    fn check(&self, project: &Project, expected: Option<&str>) {
        if project.config.is_cpu() {
            assert_eq!(Some(&*project.output_of("app")), expected);
        } else {
            let symbols = images::exported(&project.images("app")[0]);
            self.all("image has")
                .iter()
                .for_each(|name| assert!(symbols.contains(*name), "no {name} in {symbols:?}"));
        }
    }

    fn compare_with_stock(&self, project: &Project) {
        if project.config.is_cpu() || !project.config.is_openmp() {
            for program in ["app", "whole", "finest"] {
                assert_eq!(project.output_of(program), project.output_of("stock"), "{program}");
            }
        }
        if !project.config.is_cpu() {
            project.assert_kernels_match("app", "stock");
            project.assert_no_kernel_needs_more("app", "stock");
            // Not its resources: stock too compiles a kernel differently once its neighbours are gone.
            project.assert_kernels_match("finest", "stock");
            let bytes = |program| {
                Vec::from_iter(project.images(program).into_iter().map(|image| image.bytes))
            };
            let must_differ =
                self.one(&format!("unsplit differs on {}", project.config.name)).is_some();
            assert_eq!(
                bytes("whole") != bytes("stock"),
                must_differ,
                "whether the unsplit image differs from stock's"
            );
        }
    }

    fn edit(&self, project: &Project, file: &str, change: &str, link: &str, is_split: bool) {
        let (old, new) = change.split_once(" => ").unwrap();
        let source = support::text(&project.read(file));
        assert!(source.contains(old));
        project.write(file, format!("// Every line moves.\n\n{}", source.replace(old, new)));
        self.compile(project, Some(file));
        project.link(link).passes();
        for expected in
            self.one("then misses").filter(|_| is_split).iter().flat_map(|list| list.split(' '))
        {
            let (stage, misses) = expected.split_once('=').unwrap();
            assert_eq!(project.counts(stage).1.to_string(), misses, "misses in {stage}");
        }
        self.check(project, self.one("then prints"));
        let mut cold = project.link(link);
        cold.env("OFFLINK_JOBS", "1");
        assert!(project.read("app") == project.cold(cold));
    }
}

fn main() {
    let mut trials = Vec::new();
    let programs =
        walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/programs"));
    for path in programs
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
    {
        let case = Case::read(&path);
        for config in case.configs() {
            let (name, case, config) =
                (path.file_stem().unwrap().display(), case.clone(), config.to_owned());
            trials.push(Trial::test(format!("{name}::{config}"), move || {
                case.run(&config);
                Ok(())
            }));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
