//! A machine's life from power on: boot, maintenance, install, and the sequences that end a boot.

use std::time::Duration;

use anyhow::{Context, Result};
use rand::distr::{Alphanumeric, SampleString};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{apid, install, startup, volumes};
use crate::installer::run_installer;
use crate::os_image::OsImage;
use crate::proto::resources::MachineStage;
use crate::services::etcd;
use crate::state::{Boot, Sequence, Wipe};
use crate::{Mode, Node, logs, times, validation};

const CORDON_TIMEOUT: Duration = Duration::from_secs(2);

enum Then {
    Reboot,
    PowerOff,
}

/// Returns when the machine powers itself off.
pub(super) async fn run(node: &Node) {
    loop {
        match boot(node).await {
            Ok(Then::Reboot) => {}
            Ok(Then::PowerOff) => return,
            Err(error) => {
                node.warn(error.context("rebooting after a fatal error"));
                node.update(|state| state.boot = Boot { mode: Mode::Booting, ..Boot::default() });
                node.pause(times::FATAL_ERROR).await;
            }
        }
    }
}

async fn boot(node: &Node) -> Result<Then> {
    let id = Uuid::new_v4().to_string();
    node.write("/proc/sys/kernel/random/boot_id", &format!("{id}\n"))?;
    node.update(|state| {
        state.boots += 1;
        state.boot = Boot { mode: Mode::Booting, id, ..Boot::default() };
    });
    for service in logs::SERVICES {
        std::fs::remove_file(node.service_log(service).path).ok();
    }
    let address = node.hardware().address;
    let boot_time = node.site.inventory().boot_times.get(&address).copied();
    match boot_time {
        Some(time) => sleep(time).await,
        None => node.pause(times::BOOT).await,
    }

    let image = node.read(|state| {
        let (hardware, installed) = (&state.hardware, state.disk.installation.as_ref());
        let iso = hardware.iso.map(|release| OsImage { release, schematic: hardware.schematic });
        installed.map(|it| it.image).or(iso)
    });
    let Some(image @ OsImage { release, .. }) = image else {
        node.warn("no bootable device");
        return std::future::pending().await;
    };
    let customization = image.customization(&node.site);
    node.update(|state| {
        (state.boot.release, state.boot.customization) = (release, customization);
        state.boot.config = state.disk.config.clone();
    });
    if !node.config().is_complete() {
        acquire_config(node).await?;
        if node.installed_release().is_none() && node.config().unattended_install().is_none() {
            install::before_boot(node).await.context("the install failed")?;
            return Ok(Then::Reboot);
        }
    }

    node.update(|state| {
        state.boot.mode = Mode::Configured;
        state.boot.stage = MachineStage::Booting;
        state.disk.stable_hostname.get_or_insert_with(stable_hostname);
        state.disk.node_id.get_or_insert_with(|| Uuid::new_v4().to_string());
    });
    let sequence = tokio::select! {
        Err(error) = Box::pin(startup::run(node)) => return Err(error),
        sequence = wind_down(node) => sequence?,
    };
    node.update(|state| state.boot = Boot { mode: Mode::Booting, release, ..Boot::default() });
    finish(node, sequence).await
}

async fn acquire_config(node: &Node) -> Result<()> {
    if let Some(text) = node.hardware().config {
        let Ok((config, _)) = validation::accept(node, text.as_bytes()).await else {
            // Talos retries for ever. Its reason can quote the config, so it is left out.
            node.warn("the platform's config is not valid: check it with `talosctl validate`");
            return std::future::pending().await;
        };
        node.update(|state| state.adopt_config(config));
    }
    if node.config().is_complete() { Ok(()) } else { maintenance(node).await }
}

async fn maintenance(node: &Node) -> Result<()> {
    node.update(|state| state.addresses = vec![state.hardware.address]);
    let configured = async {
        node.until(|state| state.boot.config.is_complete()).await;
        node.pause(times::SERVICE_STOP).await;
    };
    tokio::select! {
        Err(error) = apid::run_in_maintenance(node) => return Err(error),
        () = configured => {}
    }
    node.update(|state| {
        state.boot.api = None;
        state.boot.mode = Mode::Booting;
    });
    node.pause(times::MOMENT).await;
    Ok(())
}

/// Waits for a sequence, and does the part of it that needs the services.
async fn wind_down(node: &Node) -> Result<Sequence> {
    loop {
        let requested = node.read(|state| state.boot.requested);
        let taken_over = node.until(|state| state.boot.requested != requested);
        match requested {
            None => taken_over.await,
            Some(sequence) => tokio::select! {
                result = leave_cluster(node, sequence) => {
                    let outcome = result.as_ref().map_err(|error| format!("{error:#}")).copied();
                    node.update(|state| state.boot.wound_down = Some(outcome));
                    node.pause(times::MOMENT).await;
                    node.update(|state| state.boot.is_machined_gone = true);
                    node.pause(times::MOMENT).await;
                    return result.map(|()| sequence);
                }
                () = taken_over => {}
            },
        }
    }
}

async fn leave_cluster(node: &Node, sequence: Sequence) -> Result<()> {
    if let Sequence::Reset { graceful: true, .. } | Sequence::Upgrade { drain: true, .. } = sequence
    {
        // Talos cordons the Node when it sees the stage. The lab evicts no pods here.
        let cordoned = node
            .until(|state| state.boot.kubernetes_node.as_ref().is_none_or(|it| it.unschedulable));
        timeout(CORDON_TIMEOUT, cordoned).await.ok();
    }
    node.dismiss_kubelet();
    node.pause(match node.config().is_control_plane() {
        true => times::STOP_CONTROL_PLANE_PODS,
        false => times::STOP_WORKER_PODS,
    })
    .await;
    if let Sequence::Reset { graceful: true, .. } | Sequence::Upgrade { preserve: false, .. } =
        sequence
        && etcd::is_member(node)
    {
        etcd::leave(node).await.context("the reset failed, and nothing was wiped")?;
    }
    Ok(())
}

/// The part of a sequence that comes after the services have stopped.
async fn finish(node: &Node, sequence: Sequence) -> Result<Then> {
    match sequence {
        Sequence::Reboot => Ok(Then::Reboot),
        Sequence::Upgrade { installer, preserve, .. } => {
            run_installer(node, installer).context("the upgrade failed")?;
            if !preserve {
                volumes::wipe(node, Wipe::of(|label| label == "EPHEMERAL"))?;
            }
            Ok(Then::Reboot)
        }
        Sequence::Reset { reboot, wipe, .. } => {
            node.pause(times::WIPE).await;
            volumes::wipe(node, wipe)?;
            Ok(if reboot { Then::Reboot } else { Then::PowerOff })
        }
    }
}

fn stable_hostname() -> String {
    let part = || Alphanumeric.sample_string(&mut rand::rng(), 3).to_lowercase();
    format!("talos-{}-{}", part(), part())
}
