//! Upgrading Talos. An installer image is known by its tag alone; nothing is downloaded.

use std::net::SocketAddrV4;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use tonic::Status;

use super::call::unknown;
use super::machine;
use crate::clients::etcd::{Etcd, Target};
use crate::installer::{Installer, pull_installer, run_installer};
use crate::proto::machine::containerd_instance::{Driver, Namespace};
use crate::proto::machine::lifecycle_service_install_progress::Response as Progress;
use crate::proto::machine::{
    ContainerdInstance, EtcdMember, ImageServicePullRequest, ImageServicePullResponse,
    LifecycleServiceInstallProgress, LifecycleServiceUpgradeRequest,
    LifecycleServiceUpgradeResponse, Upgrade, UpgradeRequest,
};
use crate::state::{Sequence, Store};
use crate::{Node, Release, images};

/// Talos gives each member 15 s.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn upgrade(node: &Node, request: &UpgradeRequest) -> Result<Upgrade, Status> {
    machine::require_machine(node)?;
    let host = node.read(|state| state.boot.release);
    if host.has_unified_api() && node.installed_release().is_none() {
        return Err(Status::failed_precondition("Talos is not installed"));
    }
    let installer = resolve(node, &request.image)
        .with_context(|| format!("error validating installer image {:?}", request.image))
        .map_err(unknown)?;
    let preserve = request.preserve || host.is_from(8);
    let skips_etcd = request.force || (request.preserve && host.is_from(12));
    if node.config().is_control_plane() && !skips_etcd {
        let checked = check_etcd(node, preserve).await;
        checked.context("error validating etcd for upgrade").map_err(unknown)?;
    }
    let sequence = Sequence::Upgrade { installer, drain: !request.stage, preserve };
    let actor_id = machine::start(node, sequence);
    Ok(Upgrade { metadata: None, ack: "Upgrade request received".into(), actor_id })
}

async fn check_etcd(node: &Node, preserve: bool) -> Result<()> {
    let members = Etcd::new(node, Target::AnyKnown)?.members().await?;
    ensure!(
        preserve || members.len() != 1,
        "only 1 etcd member found; assuming this is not an HA setup and refusing to upgrade; \
         if this is a single-node cluster, use --preserve to upgrade"
    );
    ensure!(
        members.len() != 2,
        "etcd member count(2) is insufficient to maintain quorum if upgrade commences"
    );
    for member in &members {
        let id = member.id;
        ensure!(
            !member.hostname.is_empty(),
            "etcd member {id:016x} is not started, \
             all members must be running to perform an upgrade"
        );
        check_member(node, member).await.with_context(|| {
            format!(
                "etcd member {id:016x} is not healthy; \
                 all members must be healthy to perform an upgrade"
            )
        })?;
    }
    Ok(())
}

async fn check_member(node: &Node, member: &EtcdMember) -> Result<()> {
    let url = member.client_urls.first().context("it has no client URL")?;
    let server: SocketAddrV4 = url.trim_start_matches("https://").parse()?;
    let etcd = Etcd::new(node, Target::Member(*server.ip()))?;
    let checked = tokio::time::timeout(MEMBER_TIMEOUT, etcd.check_quorum()).await;
    checked.map_err(|_| anyhow!("context deadline exceeded"))?
}

pub(super) async fn pull(
    node: &Node,
    request: &ImageServicePullRequest,
) -> Result<ImageServicePullResponse, Status> {
    let store = store(request.containerd)?;
    let image = &request.image_ref;
    let not_found = |error| Status::not_found(format!("error pulling image: {error:#}"));
    if images::is_kubernetes(image) || image == node.config().etcd_image() {
        let store = if store.namespace() == Namespace::NsCri { Store::Pods } else { Store::System };
        images::pull(node, store, image).await.map_err(not_found)?;
        return Ok(ImageServicePullResponse { name: image.clone() });
    }
    let installer = resolve(node, image).map_err(not_found)?;
    let name = match image.rsplit_once(':') {
        Some((repository, _)) if !image.contains('@') => {
            format!("{repository}@sha256:{}", hex::encode(digest(&SHA256, image.as_bytes())))
        }
        _ => image.clone(),
    };
    let names = [image.clone(), name.clone()];
    node.update(|state| state.boot.images.extend(names.map(|name| ((store, name), installer))));
    Ok(ImageServicePullResponse { name })
}

/// Only installs: draining and rebooting are left to the client.
pub(super) fn install(
    node: &Node,
    request: LifecycleServiceUpgradeRequest,
) -> Result<[LifecycleServiceUpgradeResponse; 2], Status> {
    machine::require_machine(node)?;
    if node.installed_release().is_none() {
        return Err(Status::failed_precondition("machine is not installed"));
    }
    let image = request.source.unwrap_or_default().image_name;
    if image.is_empty() {
        return Err(Status::invalid_argument("installer image name is required"));
    }
    let failed = |why: &str| Status::internal(format!("upgrade failed: {why}"));
    let store = store(request.containerd).map_err(|status| failed(status.message()))?;
    let installer =
        node.read(|state| state.boot.images.get(&(store, image.clone())).copied()).ok_or_else(
            || failed(&format!("installer image {image:?} not found in containerd store")),
        )?;
    let (message, exit_code) = match run_installer(node, installer) {
        Ok(()) => (format!("installation of {} complete\n", installer.image.release), 0),
        Err(error) => (format!("Error: {error:#}\n"), 1),
    };
    Ok([Progress::Message(message), Progress::ExitCode(exit_code)].map(|progress| {
        let progress = LifecycleServiceInstallProgress { response: Some(progress) };
        LifecycleServiceUpgradeResponse { progress: Some(progress) }
    }))
}

fn resolve(node: &Node, image: &str) -> Result<Installer> {
    pull_installer(node, image)?.with_context(|| {
        format!(
            "failed to pull image {image:?}: the lab needs a tag such as {}",
            Release::default()
        )
    })
}

fn store(instance: Option<ContainerdInstance>) -> Result<ContainerdInstance, Status> {
    let instance = instance.unwrap_or_default();
    match (instance.driver(), instance.namespace()) {
        (_, Namespace::NsUnknown) => {
            Err(Status::invalid_argument("invalid containerd namespace NS_UNKNOWN"))
        }
        (Driver::Containerd, Namespace::NsCri) => {
            Err(Status::invalid_argument("cannot use CRI namespace with containerd driver"))
        }
        _ => Ok(instance),
    }
}

// No pinned talosctl makes these two calls.
#[cfg(test)]
mod tests {
    use tonic::Code;

    use super::*;
    use crate::proto::machine::InstallArtifactsSource;
    use crate::{Fleet, FleetOptions, Hardware};

    #[tokio::test]
    async fn the_lifecycle_upgrade_installs_only_what_was_pulled_and_does_not_reboot() {
        let tools = std::env::var_os("SLIPWAY_TOOLS").expect("run `make test`");
        let fleet =
            Fleet::start(FleetOptions::new(tools, "127.79.0.0/24".parse().unwrap())).unwrap();
        let address = [127, 79, 0, 2].into();
        // It never finishes booting, so it opens no port.
        fleet.set_boot_time(address, Duration::MAX);
        let disk_image = "v1.13.0".parse().ok();
        let node = fleet.add(Hardware { disk_image, ..Hardware::new(address) }).await.unwrap();

        let containerd =
            Some(ContainerdInstance { driver: 0, namespace: Namespace::NsSystem.into() });
        let pull_image = async |image: &str| {
            pull(&node, &ImageServicePullRequest { containerd, image_ref: image.into() }).await
        };
        let run = |image: &str| {
            let source = Some(InstallArtifactsSource { image_name: image.into() });
            install(&node, LifecycleServiceUpgradeRequest { containerd, source })
        };
        assert_eq!(pull_image("installer:v9.0.0").await.unwrap_err().code(), Code::NotFound);
        assert_eq!(run("").unwrap_err().code(), Code::InvalidArgument);
        assert_eq!(run("installer:v1.13.2").unwrap_err().code(), Code::Internal);
        assert_eq!(node.installed_release(), disk_image);

        let pinned = pull_image("installer:v1.13.2").await.unwrap().name;
        assert!(pinned.starts_with("installer@sha256:"), "{pinned}");
        let [_, last] = run(&pinned).unwrap();
        assert_eq!(last.progress.unwrap().response, Some(Progress::ExitCode(0)));
        assert_eq!(node.installed_release(), "v1.13.2".parse().ok());
        assert!(node.read(|state| state.boot.requested.is_none()));
    }
}
