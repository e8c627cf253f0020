//! `make bench`. Each measure is a ratio to a reference from the same run. See docs/performance.md.

#[path = "../../tests/support/mod.rs"]
mod support;

mod cluster;
mod nodes;
mod openstack;
mod plugin;
mod proxmox;
mod upstream;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use support::{Cli, Project, World};

type Measure = fn(&Subject);

/// The release build that is measured.
struct Subject(PathBuf);

impl Subject {
    /// Has the project use the binary as a user would, installed whole, so that hashing it counts.
    fn install(&self, project: &mut Project) {
        project.exec(self.0.to_str().unwrap(), &["install", "--dir", "mirror"]).ok();
        let (ours, theirs) = (project.path("mirror"), tools().join("main/plugins"));
        let mirrors =
            [ours, theirs].map(|path| format!("filesystem_mirror {{ path = {path:?} }}\n"));
        project.put("cli.tfrc", &format!("provider_installation {{\n{}}}", mirrors.concat()));
        // The tests tune Go's collector, and users do not.
        project.set_env("GOGC", "100");
        project.set_env("GOMEMLIMIT", "off");
        project.set_env("TF_CLI_CONFIG_FILE", project.path("cli.tfrc"));
        let _ = std::fs::remove_file(project.path(".terraform.lock.hcl"));
        let _ = std::fs::remove_dir_all(project.path(".terraform"));
        project.init();
    }

    fn project(&self, world: &World, hcl: &str) -> Project {
        let mut project = world.empty_project(Cli::Terraform);
        project.write(hcl);
        self.install(&mut project);
        project
    }
}

fn tools() -> PathBuf {
    slipway_lab::Options::default().tools
}

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// The median of each, from rounds in which they take turns.
fn medians<const N: usize>(rounds: usize, measures: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..rounds).map(|_| measures.map(|measure| measure())).collect();
    std::array::from_fn(|index| {
        let mut values: Vec<_> = rounds.iter().map(|round| round[index]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}

#[derive(Default, Clone, Copy)]
struct Usage {
    seconds: f64,
    cpu_seconds: f64,
    peak_mib: f64,
}

/// Runs a command, and samples the busiest process in its folder whose name starts with `name`.
fn usage(project: &Project, name: &str, program: &str, arguments: &[&str]) -> Usage {
    let sample = |process: &Path| {
        let read = |file| std::fs::read_to_string(process.join(file)).ok();
        (process.join("cwd").read_link().ok()? == project.path("")
            && read("comm")?.starts_with(name))
        .then_some(())?;
        let status = read("status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        // `stat` counts in steps of 10 ms, and a whole plan may take five of those.
        let threads = std::fs::read_dir(process.join("task")).ok()?.flatten();
        let nanoseconds = threads.filter_map(|thread| {
            let times = std::fs::read_to_string(thread.path().join("schedstat")).ok()?;
            times.split(' ').next()?.parse::<f64>().ok()
        });
        Some((
            nanoseconds.sum::<f64>() / 1e9,
            peak.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0,
        ))
    };
    let (mut most, started) = (Usage::default(), Instant::now());
    let mut running = project.spawn(program, arguments);
    while !running.has_ended() {
        for (cpu, peak) in
            std::fs::read_dir("/proc").unwrap().flatten().filter_map(|it| sample(&it.path()))
        {
            (most.cpu_seconds, most.peak_mib) =
                (most.cpu_seconds.max(cpu), most.peak_mib.max(peak));
        }
        std::thread::sleep(Duration::from_millis(15));
    }
    most.seconds = started.elapsed().as_secs_f64();
    running.finish().ok();
    most
}

fn report(measure: &str, value: f64, target: f64, detail: &str) {
    let verdict = if value <= target { "met" } else { "MISSED" };
    println!("{measure}: {value:.2}, at most {target:.2}: {verdict} ({detail})");
}

fn main() {
    let mut arguments = std::env::args().skip(1).filter(|it| !it.starts_with('-'));
    let subject = Subject(arguments.next().expect("run `make bench`").into());
    let only: Vec<_> = arguments.collect();
    let measures: [(&str, Measure); _] = [
        ("handshake", plugin::handshake),
        ("schematics", plugin::many_resources),
        ("refresh", proxmox::refresh),
        ("tasks", proxmox::slow_tasks),
        ("pool", cluster::refresh),
        ("rollout", cluster::rollout),
        ("patches", nodes::patches),
        ("unreachable", nodes::unreachable),
        ("openstack", openstack::example),
        ("bpg", upstream::bpg),
        ("telmate", upstream::telmate),
        ("siderolabs", upstream::siderolabs),
        ("official-openstack", upstream::openstack),
    ];
    for (name, measure) in measures {
        if only.is_empty() || only.iter().any(|it| it == name) {
            measure(&subject);
        }
    }
}
