//! The provider as a process: what it holds in memory, and what it leaves when it is killed.

use std::path::PathBuf;
use std::process::Command;

use slipway_lab::proxmox::{Effect, Fault, Gate};

use crate::hcl::download;
use crate::judges::compress;
use crate::site::Site;
use crate::support::web::Web;
use crate::support::{Project, is_soak};
use crate::{clone, vm};

/// The IDs of the provider processes that the project's CLI has running.
fn providers_of(project: &Project) -> Vec<u32> {
    let id_if_ours = |process: PathBuf| {
        let is_ours = process.join("cwd").read_link().ok()? == project.path("")
            && std::fs::read_to_string(process.join("comm")).ok()?.starts_with("slipway");
        process.file_name()?.to_str()?.parse().ok().filter(|_| is_ours)
    };
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| id_if_ours(entry.path()))
        .collect()
}

#[test]
fn what_a_killed_provider_made_is_named_with_the_way_to_import_it() {
    let fixed = "vm_id = 100";
    for (hcl, call, is_still_running, sign) in [
        (vm("a", ""), "/status/start", false, "VM 100 on pve01 has the same name"),
        (clone("a", ""), "/clone", true, "VM 100 on pve01 was never finished"),
        (clone("a", ""), "/clone", false, "VM 100 on pve01 was never finished"),
        (clone("a", fixed), "/clone", false, "import that VM as `100`"),
    ] {
        let site = Site::start();
        site.freeze_statistics(true);
        let project = site.project(&hcl);
        let gate = Gate::new();
        site.inject(Fault::on(
            "POST",
            &format!("/nodes/*/qemu/*{call}"),
            Effect::HoldTask(gate.clone()),
        ));
        let apply = project.start_apply();
        site.world.wait(gate.reached());
        for process in providers_of(&project) {
            Command::new("sh").args(["-c", &format!("kill -KILL {process}")]).status().unwrap();
        }
        assert_eq!((apply.finish().code, project.addresses()), (Some(1), vec![]));

        let let_it_end = || {
            gate.release();
            site.world.wait(site.settle());
        };
        if !is_still_running {
            let_it_end();
        }
        match hcl.contains(fixed) {
            true => project.try_apply().fails_with(sign),
            false => project.run(&["plan"]).ok().says(sign).says("import it as `pve01/100`"),
        };
        let_it_end();
        project.run(&["import", "proxmox_vm.a", "pve01/100"]).ok();
        project.apply().says("0 added").says("0 destroyed").never_says("may exist already");
        site.assert_config(100, "name: a");
        site.clean_up(&project);
    }
}

/// The most memory that any provider of the project has held so far, in KiB. That leaves out the
/// mapped pages of the binary, whose number depends on the page cache.
fn peak_of_providers(project: &Project) -> u64 {
    let peak = |process: u32| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let size = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            line.trim_end_matches("kB").trim().parse::<u64>().ok()
        };
        Some(size("VmHWM:")?.saturating_sub(size("RssFile:")?))
    };
    providers_of(project).into_iter().filter_map(peak).max().unwrap_or_default()
}

#[test]
fn a_large_image_takes_under_32_mib_of_memory() {
    let (site, web) = (Site::start(), Web::start());
    let mut noise = vec![0; 1 << 20];
    aws_lc_rs::rand::fill(&mut noise).unwrap();
    noise.resize(64 << 20, 0);
    let (parts, suffixes) =
        if is_soak() { (64, &["xz", "zst", "gz"][..]) } else { (2, &["xz"][..]) };
    for suffix in suffixes {
        let url =
            web.publish(&format!("big.raw.{suffix}"), &compress(&noise, suffix).repeat(parts));
        let project = site.project(&download("a", "import", &url, ""));
        let (mut apply, mut peak) = (project.start_apply(), 0);
        let started = std::time::Instant::now();
        while !apply.has_ended() && started.elapsed().as_secs() < 660 {
            peak = peak.max(peak_of_providers(&project));
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        apply.finish().ok();
        assert_eq!(project.state("proxmox_download_file.a")["size"], parts << 26);
        println!("{suffix}: {} MiB", peak.div_ceil(1024));
        assert!((1..32 << 10).contains(&peak));
        site.clean_up(&project);
    }
}
