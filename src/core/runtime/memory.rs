//! How much memory this process and its container use. It needs Linux.

use std::fs::read_to_string;
use std::path::Path;

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Allowance {
    pub limit: u64,
    /// Less the cached files that the kernel would drop before it kills a process.
    pub used: u64,
}

/// Where one version of cgroups is mounted, and its names for the limit, the use and the idle cache.
type Layout = [&'static str; 4];

const CGROUP_V1: Layout =
    ["sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"];
const CGROUP_V2: Layout = ["sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"];

pub(crate) fn resident_bytes() -> Option<u64> {
    let pages: u64 = read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

/// The host's memory, and that of each cgroup around this process that has a limit.
pub(crate) fn allowances() -> Vec<Allowance> {
    allowances_under(Path::new("/"))
}

fn allowances_under(root: &Path) -> Vec<Allowance> {
    let Some(host) = of_host(root) else { return Vec::new() };
    let memberships = read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let groups = memberships.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
        ("", group) => Some((CGROUP_V2, group)),
        (controllers, group) => controllers.split(',').any(|name| name == "memory").then_some((CGROUP_V1, group)),
    });
    // In a container, the mount's top is often its own cgroup, and the folders of the path do not exist.
    let limited = groups.flat_map(|(layout, group)| {
        Path::new(group).ancestors().filter_map(move |group| of_cgroup(&root.join(layout[0]).join(group), layout, host))
    });
    limited.chain([host]).collect()
}

fn of_host(root: &Path) -> Option<Allowance> {
    let info = read_to_string(root.join("proc/meminfo")).ok()?;
    let (total, available) = (field(&info, "MemTotal:")?, field(&info, "MemAvailable:")?);
    Some(Allowance { limit: total << 10, used: total.saturating_sub(available) << 10 })
}

fn of_cgroup(folder: &Path, [_, limit, used, cache]: Layout, host: Allowance) -> Option<Allowance> {
    let number = |name| read_to_string(folder.join(name)).ok()?.trim().parse::<u64>().ok();
    let limit = number(limit).filter(|limit| *limit < host.limit)?;
    let cache = read_to_string(folder.join("memory.stat")).ok().and_then(|stat| field(&stat, cache));
    Some(Allowance { limit, used: number(used)?.saturating_sub(cache.unwrap_or(0)) })
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.split_whitespace().next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(files: &[(&str, &str)]) -> Vec<(u64, u64)> {
        let root = std::env::temp_dir().join(format!("oxide-memory-{}", rand::random::<u64>()));
        for (name, text) in files.iter().chain(&[("proc/meminfo", "MemTotal:   8 kB\nMemAvailable:   6 kB\n")]) {
            std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            std::fs::write(root.join(name), text).unwrap();
        }
        let allowances = allowances_under(&root);
        std::fs::remove_dir_all(root).unwrap();
        allowances.iter().map(|each| (each.limit, each.used)).collect()
    }

    #[test]
    fn finds_a_limit_above_its_own_cgroup_and_leaves_out_the_idle_cache() {
        let files = [
            ("proc/self/cgroup", "0::/pod/worker\n"),
            ("sys/fs/cgroup/pod/worker/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.max", "1000\n"),
            ("sys/fs/cgroup/pod/memory.current", "700\n"),
            ("sys/fs/cgroup/pod/memory.stat", "active_file 5\ninactive_file 200\n"),
        ];
        assert_eq!(found(&files), [(1000, 500), (8192, 2048)]);
    }

    #[test]
    fn finds_the_limit_of_an_older_container_unless_it_stands_for_none() {
        let with = |limit| {
            found(&[
                ("proc/self/cgroup", "5:cpu:/docker/a\n4:memory:/docker/a\n"),
                ("sys/fs/cgroup/memory/memory.limit_in_bytes", limit),
                ("sys/fs/cgroup/memory/memory.usage_in_bytes", "700\n"),
            ])
        };
        assert_eq!(with("1000\n"), [(1000, 700), (8192, 2048)]);
        assert_eq!(with("9223372036854771712\n"), [(8192, 2048)]);
    }
}
