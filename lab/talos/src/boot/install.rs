//! Putting Talos on an empty disk, and going back from an image that fails.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::config::pick_disk;
use crate::installer::{Installer, pull_installer};
use crate::os_image::OsImage;
use crate::proto::resources::UnattendedInstallStatusSpec;
use crate::proto::resources::unattended_install_status_spec::Phase;
use crate::state::{Installation, Sequence};
use crate::{Disk, Mode, Node, times};

/// By `machine.install`. On failure the config is lost, as there is no STATE partition to keep it on.
pub(super) async fn before_boot(node: &Node) -> Result<()> {
    node.update(|state| state.boot.mode = Mode::Installing);
    node.pause(times::INSTALL).await;
    let (config, hardware) = (node.config(), node.hardware());
    let wanted = &config.machine.install;
    let disk = match &wanted.disk_selector {
        Some(selector) => selector.pick(&hardware.disks)?,
        None => hardware
            .disk(&wanted.disk)
            .with_context(|| format!("lstat {}: no such file or directory", &*wanted.disk))?,
    };
    let plain = OsImage { release: node.read(|state| state.boot.release), schematic: None };
    write(node, disk, &wanted.image, plain)
}

/// By an `UnattendedInstallConfig`, as `pkg/controllers/runtime/unattended_install.go` does: the
/// stage is Booting and the API answers, and a failure is tried again. Returns if the boot goes on.
pub(super) async fn during_boot(node: &Node) {
    loop {
        let config = node.config();
        let Some(document) = config.unattended_install() else { return };
        let image = document["installer"]["image"].as_str().unwrap_or_default();
        let report = |phase: Phase, error: String| {
            let status =
                UnattendedInstallStatusSpec { image: image.into(), phase: phase.into(), error };
            node.update_resources(|state| state.boot.unattended_install = Some(status));
        };
        if node.installed_release().is_some() {
            return report(Phase::Installed, String::new());
        }
        let disks = node.hardware().disks;
        let Some(disk) = pick_disk(selector_of(document), &disks) else {
            report(Phase::Pending, "no disk matched the selector".into());
            node.until(|state| state.boot.config.identity() != config.identity()).await;
            continue;
        };
        report(Phase::Installing, String::new());
        match install_unattended(node, disk, image).await {
            Err(error) => {
                report(Phase::Failed, format!("{error:#}"));
                node.warn(error.context("failed to run installer"));
                node.pause(times::CONTROLLER_BACK_OFF).await;
            }
            Ok(()) if document["reboot"].as_bool().unwrap_or(!image.is_empty()) => {
                report(Phase::WaitingForReboot, String::new());
                node.update(|state| state.boot.request(Sequence::Reboot));
                return std::future::pending().await;
            }
            Ok(()) => {}
        }
    }
}

fn selector_of(document: &Value) -> &str {
    document["provisioning"]["diskSelector"]["match"].as_str().unwrap_or_default()
}

async fn install_unattended(node: &Node, disk: &Disk, image: &str) -> Result<()> {
    node.pause(times::PULL + times::INSTALL).await;
    let booted = OsImage { release: node.read(|it| it.boot.release), schematic: node.schematic() };
    if image.is_empty() && booted.schematic.is_none() {
        bail!("failed to determine installer image: failed to get image factory schematic");
    }
    write(node, disk, image, booted)
}

/// Installs `default` if the reference names no release.
fn write(node: &Node, disk: &Disk, reference: &str, default: OsImage) -> Result<()> {
    let installer = pull_installer(node, reference)?;
    let installer = installer.unwrap_or(Installer { image: default, fault: None });
    node.update(|state| {
        installer.check(state.boot.release, &state.boot.config)?;
        let (device, image) = (Some(disk.path()), installer.image);
        state.disk.installation = Some(Installation { device, image, fallback: None });
        state.disk.config = state.boot.config.clone();
        Ok(())
    })
}

/// A fatal error before a new image has been ready once makes the boot loader go back to the old.
pub(super) async fn roll_back_if_broken(node: &Node) -> Result<()> {
    let Some(old) = node.read(|state| state.disk.installation.as_ref()?.fallback) else {
        return Ok(());
    };
    node.pause(times::FATAL_ERROR).await;
    node.update(|state| {
        if let Some(installed) = &mut state.disk.installation {
            (installed.image, installed.fallback) = (old, None);
        }
    });
    bail!("the new image failed to boot, so the boot loader was reverted")
}
