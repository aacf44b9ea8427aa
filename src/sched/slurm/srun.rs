//! What to ask of `srun`.

use std::process::Command;

/// Variables that describe the step or job that we run in, or a program that the user means to
/// run. `srun` would take them for options of our step. Each stands for all that begin so.
const NOT_OURS: [&str; 20] = [
    "SLURM_CPU_BIND",
    "SLURM_MEM_BIND",
    "SLURM_GPU_BIND",
    "SLURM_TRES_BIND",
    "SLURM_TRES_PER_TASK",
    "SLURM_GPUS_PER_TASK",
    "SLURM_CPUS_PER_",
    "SRUN_CPUS_PER_TASK",
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_DISTRIBUTION",
    "SLURM_HINT",
    "SLURM_LABELIO",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
    // The nodes need no secrets.
    "OFFLINK_REMOTE_TOKEN",
    "AWS_",
];
/// For a worker and its library, and then for each byte of the largest job.
const BASE_MEMORY: u64 = 512 << 20;
const MEMORY_PER_BYTE: u64 = 100;

pub struct Request {
    pub launches: usize,
    options: Vec<String>,
    /// Apart, as a cluster that does not track memory refuses any request for it.
    pub memory: Option<String>,
}

impl Request {
    /// Within an allocation, one step spreads over its CPUs. Outside, small jobs start soonest.
    pub fn new(tasks: usize, largest_job: u64) -> Request {
        if let Some(cpus) = allocated_cpus() {
            let mut options = vec![format!("--ntasks={}", tasks.min(cpus))];
            options.extend(["--overlap", "--kill-on-bad-exit=0", "--wait=0"].map(String::from));
            return Request { launches: 1, options, memory: None };
        }
        // Left unsaid, these are often a whole node's memory and the partition's longest time.
        let is_set = |name| std::env::var_os(name).is_some();
        let mut options = vec!["--ntasks=1".to_owned()];
        if !is_set("SLURM_TIMELIMIT") {
            options.extend(["--time=30", "--time-min=5"].map(String::from));
        }
        let mebibytes = (BASE_MEMORY + MEMORY_PER_BYTE * largest_job) >> 20;
        let has_memory = is_set("SLURM_MEM_PER_CPU") || is_set("SLURM_MEM_PER_NODE");
        Request {
            launches: tasks,
            options,
            memory: (!has_memory).then(|| format!("--mem={mebibytes}M")),
        }
    }

    /// All but the program to run.
    pub fn command(&self) -> Command {
        let mut srun = Command::new("srun");
        srun.args(&self.options).args(&self.memory);
        srun.args([
            "--cpus-per-task=1",
            "--mpi=none",
            "--job-name=offlink",
            "--quiet",
            "--export=ALL",
        ]);
        for (name, _) in std::env::vars_os() {
            if NOT_OURS.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
                srun.env_remove(name);
            }
        }
        srun
    }
}

/// The CPUs of the allocation that we run in, from a list such as `64(x2),32`.
fn allocated_cpus() -> Option<usize> {
    let cpus = |nodes: &str| {
        let (each, times) = nodes.trim_end_matches(')').split_once("(x").unwrap_or((nodes, "1"));
        Some(each.parse::<usize>().ok()? * times.parse::<usize>().ok()?)
    };
    std::env::var("SLURM_JOB_CPUS_PER_NODE").ok()?.split(',').map(cpus).sum()
}
