//! How much more memory this process may use.

use std::path::Path;

/// Where a version of control groups keeps its figures.
struct Layout {
    root: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The lines of `memory.stat` for cached files, which count as used but are given up on demand.
    cached: [&'static str; 2],
}

const VERSION_1: Layout = Layout {
    root: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cached: ["total_active_file", "total_inactive_file"],
};
const VERSION_2: Layout = Layout {
    root: "sys/fs/cgroup",
    limit: "memory.max",
    usage: "memory.current",
    cached: ["active_file", "inactive_file"],
};

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// The number after `name` on its line of `table`.
fn figure(table: &str, name: &str) -> Option<u64> {
    let mut words = table.split_whitespace().skip_while(|word| *word != name);
    words.nth(1)?.parse().ok()
}

/// What the machine has free, or less if a control group (a container, a Slurm job) has less left.
/// `root` holds `proc` and `sys`.
pub fn free_memory(root: &Path) -> u64 {
    let available = figure(&read(&root.join("proc/meminfo")), "MemAvailable:");
    let mut bounds = Vec::from_iter(available.map(|kib| kib << 10));
    for line in read(&root.join("proc/self/cgroup")).lines() {
        let (layout, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (VERSION_2, group),
            [_, "memory", group] => (VERSION_1, group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        bounds.extend(groups.filter_map(|dir| layout.left_in(&root.join(layout.root).join(dir))));
    }
    bounds.into_iter().min().unwrap_or(u64::MAX / 2)
}

impl Layout {
    fn left_in(&self, group: &Path) -> Option<u64> {
        let number = |file| read(&group.join(file)).trim().parse::<u64>().ok();
        let (limit, table) = (number(self.limit)?, read(&group.join("memory.stat")));
        let cached = self.cached.iter().filter_map(|name| figure(&table, name)).sum();
        Some(limit.saturating_sub(number(self.usage).unwrap_or(0).saturating_sub(cached)))
    }
}
