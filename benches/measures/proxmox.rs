//! Many VMs.

use std::fs;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::Value;
use slipway_lab::Options;
use slipway_lab::proxmox::{Effect, Fault};

use crate::support::World;
use crate::{Subject, report, seconds, usage};

const FIRST_ID: u32 = 10_000;
const SLOW_VMS: u32 = 50;
const TASK_DELAY: Duration = Duration::from_secs(3);

fn vms(count: u32, body: &str) -> String {
    format!(
        "resource \"proxmox_vm\" \"a\" {{\ncount = {count}\nvm_id = {FIRST_ID} + count.index\n\
         name = \"a\"\nnode_name = \"pve01\"\n{body}\n}}"
    )
}

/// The CLI saves its whole state after each create, so one VM is applied and the rest are copies.
pub fn refresh(subject: &Subject) {
    let body = "started = false\ncpu { cores = 2 }\nmemory { dedicated = 2048 }\nnetwork_device { bridge = \"vmbr0\" }";
    let [few, many] = [200, 2000].map(|count| {
        let world =
            World::with(Options { latency: Duration::from_millis(20), ..Options::default() });
        let (project, proxmox) = (subject.project(&world, &vms(1, body)), world.lab().proxmox());
        project.apply();
        let (path, config) =
            (project.path("terraform.tfstate"), proxmox.vm(FIRST_ID).unwrap().config);
        let mut state: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let instances = state["resources"][0]["instances"].as_array_mut().unwrap();
        for index in 1..count {
            let id = (FIRST_ID + index).to_string();
            let settings =
                config.iter().filter(|(key, _)| !["meta", "digest"].contains(&key.as_str()));
            let params: Vec<_> = settings
                .map(|(key, value)| (key.as_str(), value.as_str()))
                .chain([("vmid", &*id)])
                .collect();
            world.wait(proxmox.call("POST", "/nodes/pve01/qemu", &params)).unwrap();
            let mut copy = instances[0].clone();
            copy["index_key"] = index.into();
            (copy["attributes"]["vm_id"], copy["attributes"]["id"]) =
                ((FIRST_ID + index).into(), id.into());
            instances.push(copy);
        }
        world.wait(proxmox.settle());
        proxmox.refresh_statistics();
        fs::write(path, state.to_string()).unwrap();
        project.write(&vms(count, body));
        let before = proxmox.requests().len();
        let used = usage(&project, "terraform-provi", "terraform", &["plan", "-detailed-exitcode"]);
        (used, (proxmox.requests().len() - before) as f64)
    });
    report(
        "Requests for each of 200 unchanged VMs",
        few.1 / 200.0,
        1.05,
        &format!("{:.1} s", few.0.seconds),
    );
    report(
        "The provider's peak MiB for them",
        few.0.peak_mib,
        30.0,
        &format!("{:.1} for 2,000", many.0.peak_mib),
    );
    let detail = format!("{:.2} and {:.2} s", many.0.cpu_seconds, few.0.cpu_seconds);
    report(
        "Its CPU time for 2,000, against 200",
        many.0.cpu_seconds / few.0.cpu_seconds,
        11.0,
        &detail,
    );
    report(
        "Its requests for 2,000, against 200",
        many.1 / few.1,
        11.0,
        &format!("{} and {}", many.1, few.1),
    );
}

/// Ten VMs at a time, as the CLI runs them, and each call as soon as the task before it has ended.
fn critical_path(nodes: u32) -> f64 {
    let world = World::start();
    let proxmox = world.lab().proxmox();
    let make = async |index: u32| {
        let (path, id) = (format!("/nodes/pve0{}/qemu", index % nodes + 1), FIRST_ID + index);
        let vm = [("vmid", &*id.to_string()), ("scsi0", "local-lvm:1")];
        // Direct calls meet no faults, so the delay is added here.
        proxmox.call("POST", &path, &vm).await.unwrap();
        tokio::time::sleep(TASK_DELAY).await;
        proxmox.call("POST", &format!("{path}/{id}/status/start"), &[]).await.unwrap();
        tokio::time::sleep(TASK_DELAY).await;
    };
    seconds(|| world.wait(stream::iter(0..SLOW_VMS).for_each_concurrent(10, make)))
}

pub fn slow_tasks(subject: &Subject) {
    for nodes in [3, 1] {
        let world = World::start();
        let hcl = vms(SLOW_VMS, "disk {\ninterface = \"scsi0\"\nsize = 1\n}");
        let hcl = hcl.replace("pve01", &format!("pve0${{count.index % {nodes} + 1}}"));
        let project = subject.project(&world, &hcl);
        for path in ["/nodes/*/qemu", "/nodes/*/qemu/*/status/start"] {
            let slow = Fault::on("POST", path, Effect::SlowTask(TASK_DELAY));
            world.lab().proxmox().inject(slow.always());
        }
        let (ours, floor) = (seconds(|| project.try_apply().ok()), critical_path(nodes));
        report(
            &format!("Seconds to apply {SLOW_VMS} VMs with slow tasks on {nodes} nodes"),
            ours,
            floor * 1.15 + 1.0,
            &format!("direct calls take {floor:.1} s"),
        );
    }
}
