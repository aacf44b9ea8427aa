//! Units run through a real one-node Slurm cluster on loopback.

use crate::support::*;
use rustix::process::{Pid, Signal, kill_process_group};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

const LINK: &str = "main.o part.o -o app";

struct Cluster {
    project: Project,
    _daemons: [Server; 2],
}

impl Cluster {
    fn start() -> Cluster {
        let project = Project::sample("nv19-lto");
        let (dir, root, ports) =
            (project.dir.display(), toolchains() + "/servers", [free_port(), free_port()]);
        let (user, host) = (project.run("id -un"), project.run("hostname -s"));
        let (user, host) = (user.trim(), host.trim());
        let settings = format!(
            "ClusterName=test SlurmctldHost={host}(127.0.0.1) SlurmctldPort={} SlurmdPort={} SlurmUser={user} SlurmdUser={user}
             AuthType=auth/none CredType=cred/none ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none
             CommunicationParameters=NoInAddrAny,NoCtldInAddrAny SelectType=select/cons_tres SelectTypeParameters=CR_CPU
             SlurmdParameters=config_overrides StateSaveLocation={dir}/state SlurmdSpoolDir={dir}/spool
             SlurmctldPidFile={dir}/ctld.pid SlurmdPidFile={dir}/d.pid MailProg=/bin/true",
            ports[0], ports[1]
        );
        let node =
            "NodeName=node NodeAddr=127.0.0.1 CPUs=2\nPartitionName=all Nodes=node Default=YES\n";
        project.write(
            "slurm.conf",
            settings.split_whitespace().map(|line| format!("{line}\n")).collect::<String>() + node,
        );
        project.run("mkdir state spool");
        let start = |daemon: &str, args: &str, port| {
            let mut command = project.command(format!("{root}/usr/sbin/{daemon}-wlm"));
            Server::start(command.env("SLURM_CONF", project.path("slurm.conf")).words(args), port)
        };
        let daemons = [
            start("slurmctld", "-D", ports[0]),
            start("slurmd", &format!("-D -N node -d {root}/usr/sbin/slurmstepd-wlm"), ports[1]),
        ];
        let cluster = Cluster { project, _daemons: daemons };
        eventually("the node", || cluster.ask("sinfo -ho %T") == "idle");
        cluster
    }

    fn ask(&self, line: &str) -> String {
        text(&self.on(self.project.command("env")).words(line).output().unwrap().stdout)
            .trim()
            .to_owned()
    }

    fn on(&self, mut command: Command) -> Command {
        command.env("SLURM_CONF", self.project.path("slurm.conf"));
        command
    }

    /// A cold link, behind the words of `prefix`.
    fn link(&self, prefix: &str) -> Command {
        self.project.offlink("cache clear").quietly();
        let mut link = self.on(self.project.command("env"));
        link.words(&format!("--default-signal OFFLINK_SLURM=on OFFLINK_JOBS=1 OFFLINK_SLURM_JOBS=2 {prefix} {OFFLINK} {}", self.project.line(LINK)));
        link
    }

    /// Has Slurm run `body` before each task, and returns the variable that says so.
    fn prolog(&self, body: &str) -> String {
        self.project.script("prolog", body);
        format!("SLURM_TASK_PROLOG={}", self.project.path("prolog").display())
    }

    fn jobs_done(&self) -> u64 {
        self.project.json("explain")["remote"]["slurm_jobs"].as_u64().unwrap()
    }
}

#[test]
fn a_link_through_slurm_equals_a_local_one_whatever_befalls_the_jobs() {
    let cluster = Cluster::start();
    let project = &cluster.project;
    let program = project.cold(project.link(LINK));

    // Three units, each optimised and then assembled.
    let inherited = "salloc --quiet -n2 env SLURM_LABELIO=1 SLURM_CPU_BIND=mask_cpu:0x100 SLURM_TRES_PER_TASK=cpu:8";
    for prefix in ["", "salloc --quiet -n2", inherited] {
        cluster.link(prefix).quietly();
        assert!(project.read("app") == program);
        assert_eq!(cluster.jobs_done(), 6, "{prefix}");
    }

    let hang = cluster
        .prolog(&format!("cd {}; [ -e go ] || {{ : >started; sleep 20; }}", project.dir.display()));
    let link = cluster.link(&hang).stderr(Stdio::piped()).spawn().unwrap();
    eventually("both jobs", || {
        project.path("started").exists() && cluster.ask("squeue -ho %T") == "RUNNING\nRUNNING"
    });
    project.write("go", "");
    cluster.ask("scancel --name=offlink --signal=KILL");
    let warning = text(&link.wait_with_output().unwrap().stderr);
    assert!(warning.contains("jobs locally") && warning.lines().count() == 1, "{warning}");
    assert!(project.read("app") == program);

    project.run("rm go started");
    let mut link = cluster.link(&hang).process_group(0).stderr(Stdio::null()).spawn().unwrap();
    eventually("a job", || project.path("started").exists());
    kill_process_group(Pid::from_child(&link), Signal::INT).unwrap();
    assert!(!link.wait().unwrap().success());
    eventually("the jobs to be cancelled", || {
        cluster.ask("squeue -h --states=PENDING,RUNNING").is_empty()
    });
    eventually("the job files to go", || {
        !project
            .run("ls ../cache")
            .lines()
            .any(|name| name.starts_with("offlink-") && !name.contains("index"))
    });
}

#[test]
fn a_node_with_another_toolchain_refuses_its_jobs() {
    let project = Project::sample("cpu22-lto");
    let program = project.cold(project.link(LINK));
    // This srun runs its task where another file stands in libLLVM's place.
    let elsewhere =
        "mount --bind /bin/true /usr/lib/x86_64-linux-gnu/libLLVM.so.22.1 && exec \"$@\"";
    let srun = format!(
        "while [ \"${{1#--}}\" != \"$1\" ]; do shift; done; exec unshare -rm sh -c '{elsewhere}' sh \"$@\""
    );
    project.script("bin/srun", &srun);
    let mut link = project.link(LINK);
    link.env("OFFLINK_SLURM", "on")
        .env("OFFLINK_JOBS", "1")
        .env("PATH", format!("{}/bin:/usr/bin", project.dir.display()));
    let warning = text(&link.passes().stderr);
    assert!(warning.contains("libLLVM.so.22.1 is not the same on this node"), "{warning}");
    assert!(project.read("app") == program);
}

#[test]
fn jobs_ask_for_memory_and_time_and_a_refusal_is_not_repeated() {
    let project = Project::sample("nv19-lto");
    project.script(
        "bin/srun",
        "echo \"$*\" >>\"$HOME/asked\"; echo 'srun: error: no account'; exit 1",
    );
    let mut link = project.link(LINK);
    link.envs([("OFFLINK_SLURM", "on"), ("OFFLINK_JOBS", "1"), ("OFFLINK_SLURM_JOBS", "1")]);
    link.env("PATH", format!("{}/bin:/usr/bin", project.dir.display()));
    let warning = text(&link.passes().stderr);
    assert!(warning.contains("no account") && warning.lines().count() == 1, "{warning}");
    let asked = text(&project.read("../asked"));
    assert!(
        asked.contains("--mem=") && asked.contains("--time=") && asked.lines().count() == 1,
        "{asked}"
    );
}
