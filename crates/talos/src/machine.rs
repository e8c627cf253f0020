//! The calls of the machine service.

use std::io::Read;

use secrecy::ExposeSecret;
use slipway_api::{Error, Kind, Result, Retry};
use slipway_membership::NodeRole;
use slipway_talos_config::{Kubeconfig, MachineConfig, MachineType};
use slipway_wait::Deadline;
use tonic::Code;

use crate::boot_time::changes_boot_setting;
use crate::connection::{READ_LIMIT, WRITE_LIMIT, machine_service};
use crate::proto::common::Data;
use crate::proto::machine::apply_configuration_request::Mode;
use crate::proto::machine::*;
use crate::status::has_code;
use crate::{TalosConnection, TalosRoute};

const ETCD_DIRECTORY: &str = "/var/lib/etcd";
const LARGEST_KUBECONFIG: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ApplyMode {
    Auto,
    Reboot,
    NoReboot,
    Staged,
    StagedIfNeedingReboot,
}

impl ApplyMode {
    /// Whether a config that is sent in this mode waits for the next boot.
    pub fn stages(self, needs_reboot: bool) -> bool {
        self == Self::Staged || (self == Self::StagedIfNeedingReboot && needs_reboot)
    }

    pub const NAMES: &[&str] =
        &["auto", "reboot", "no_reboot", "staged", "staged_if_needing_reboot"];
    const ALL: [Self; 5] =
        [Self::Auto, Self::Reboot, Self::NoReboot, Self::Staged, Self::StagedIfNeedingReboot];

    pub fn named(name: &str) -> Self {
        Self::NAMES.iter().position(|own| *own == name).map_or(Self::Auto, |at| Self::ALL[at])
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether a config may be saved for the next boot without being in force.
    pub fn may_stage(self) -> bool {
        matches!(self, Self::Staged | Self::StagedIfNeedingReboot)
    }

    /// Whether a config that waited for the next boot under `before` must now take effect.
    pub fn unstages(self, before: Self) -> bool {
        before.may_stage() && !self.may_stage()
    }
}

/// When a config that a node has taken comes into force.
pub(crate) enum Effect {
    Live,
    /// After the reboot that it has begun.
    Reboot,
    /// At its next boot.
    Staged,
}

pub fn role_of(config: &MachineConfig) -> NodeRole {
    match config.machine_type() {
        Some(MachineType::ControlPlane) => NodeRole::ControlPlane,
        _ => NodeRole::Worker,
    }
}

impl TalosConnection {
    /// The release of Talos, such as `v1.12.6`.
    pub async fn version(&self) -> Result<String> {
        let reply: Version = self.call("Version", (), READ_LIMIT).await?;
        Ok(reply.version.unwrap_or_default().tag)
    }

    async fn send_config(
        &self,
        config: &MachineConfig,
        mode: Mode,
        dry_run: bool,
    ) -> Result<ApplyConfiguration> {
        let data = config.text().expose_secret().into();
        let request =
            ApplyConfigurationRequest { data, mode: mode.into(), dry_run, try_mode_timeout: None };
        self.call("ApplyConfiguration", request, WRITE_LIMIT).await.map_err(|error| {
            // A refusal goes on with a diff of the config, secrets and all, so its cause is dropped too.
            let text = error.to_string();
            let reason = text.split("diff:").next().unwrap_or_default().trim_end();
            let is_unparsable = reason.starts_with("failed to parse config");
            Error::new(if is_unparsable { Kind::Refused } else { error.kind }, reason)
        })
    }

    /// Gives a machine in maintenance mode its config. Returns the node's warnings.
    pub async fn install(&self, config: &MachineConfig) -> Result<Vec<String>> {
        self.check_install_disk(config).await?;
        Ok(self.send_config(config, Mode::Auto, false).await?.warnings)
    }

    /// Whether this config would make the node reboot now. The node validates it too.
    pub async fn would_reboot(&self, config: &MachineConfig, mode: ApplyMode) -> Result<bool> {
        let needs_one = self.asks_for_reboot(config).await?
            || changes_boot_setting(&self.config(false).await?, config);
        Ok(mode == ApplyMode::Reboot || (mode == ApplyMode::Auto && needs_one))
    }

    async fn asks_for_reboot(&self, config: &MachineConfig) -> Result<bool> {
        Ok(self.send_config(config, Mode::Auto, true).await?.mode() == Mode::Reboot)
    }

    /// Changes the config of a node that has `live` in force. Returns its warnings too.
    pub(crate) async fn send_new_config(
        &self,
        live: &MachineConfig,
        config: &MachineConfig,
        mode: ApplyMode,
    ) -> Result<(Vec<String>, Effect)> {
        let mode = match mode {
            _ if !changes_boot_setting(live, config) => mode,
            ApplyMode::Auto if !self.asks_for_reboot(config).await? => ApplyMode::Reboot,
            ApplyMode::NoReboot => {
                let why = "the change needs a reboot, and `apply_mode` is `no_reboot`";
                return Err(Error::refused(why));
            }
            _ => mode,
        };
        let sent = match mode {
            ApplyMode::Auto => Mode::Auto,
            ApplyMode::NoReboot => Mode::NoReboot,
            // Talos 1.14 has no reboot mode, and this does the same on every release.
            ApplyMode::Staged | ApplyMode::Reboot => Mode::Staged,
            ApplyMode::StagedIfNeedingReboot => {
                match self.would_reboot(config, ApplyMode::Auto).await? {
                    true => Mode::Staged,
                    false => Mode::NoReboot,
                }
            }
        };
        let reply = self.send_config(config, sent, false).await?;
        if mode == ApplyMode::Reboot {
            self.reboot().await?;
        }
        let effect = match sent {
            _ if mode == ApplyMode::Reboot || reply.mode() == Mode::Reboot => Effect::Reboot,
            Mode::Staged => Effect::Staged,
            _ => Effect::Live,
        };
        let mut warnings = reply.warnings;
        if mode == ApplyMode::StagedIfNeedingReboot && sent == Mode::Staged {
            warnings.push(
                "The change needs a reboot, so the config was only staged. It takes effect when \
                 you reboot the node."
                    .into(),
            );
        }
        Ok((warnings, effect))
    }

    pub async fn kubeconfig(&self) -> Result<Kubeconfig> {
        let archive = self.read_bytes("Kubeconfig", ()).await?;
        let unpack = || -> Result<Kubeconfig, Box<dyn std::error::Error>> {
            // The archive has no end marker, so nothing may be read past its one file.
            let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive.as_slice()));
            let file = archive.entries()?.next().ok_or("the archive is empty")??;
            Ok(Kubeconfig::parse(&std::io::read_to_string(file.take(LARGEST_KUBECONFIG))?)?)
        };
        unpack().map_err(|cause| {
            Error::refused(format!("the node sent an unusable kubeconfig: {cause}"))
        })
    }

    pub(crate) async fn read_bytes(
        &self,
        method: &str,
        request: impl prost::Message + 'static,
    ) -> Result<Vec<u8>> {
        let chunks: Vec<Data> = self.collect(&machine_service(method), request, READ_LIMIT).await?;
        Ok(chunks.into_iter().flat_map(|chunk| chunk.bytes).collect())
    }

    pub async fn boot_id(&self) -> Result<Vec<u8>> {
        self.read_bytes("Read", ReadRequest { path: "/proc/sys/kernel/random/boot_id".into() })
            .await
    }

    pub(crate) async fn services(&self) -> Result<Vec<ServiceInfo>> {
        Ok(self.call::<_, ServiceList>("ServiceList", (), READ_LIMIT).await?.services)
    }

    /// Talos's own test of whether it may bootstrap. `false` means little before /var is mounted.
    pub(crate) async fn has_etcd_files(&self) -> Result<bool> {
        Ok(self.list_files(ETCD_DIRECTORY).await?.iter().any(|name| name != ETCD_DIRECTORY))
    }

    /// A path and what is in it, or nothing if it does not exist.
    pub(crate) async fn list_files(&self, root: &str) -> Result<Vec<String>> {
        let request = ListRequest { root: root.into(), ..ListRequest::default() };
        match self.collect::<_, FileInfo>(&machine_service("List"), request, READ_LIMIT).await {
            Ok(files) => Ok(files.into_iter().map(|file| file.name).collect()),
            Err(error) if error.to_string().contains("no such file or directory") => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn etcd_members(&self) -> Result<Vec<EtcdMember>> {
        let request = EtcdMemberListRequest { query_local: true };
        Ok(self.call::<_, EtcdMembers>("EtcdMemberList", request, READ_LIMIT).await?.members)
    }

    pub(crate) async fn etcd_status(&self) -> Result<EtcdMemberStatus> {
        let reply: EtcdStatus = self.call("EtcdStatus", (), READ_LIMIT).await?;
        Ok(reply.member_status.unwrap_or_default())
    }

    pub(crate) async fn forfeit_leadership(&self) -> Result<()> {
        self.call("EtcdForfeitLeadership", (), WRITE_LIMIT).await
    }

    pub(crate) async fn leave_etcd(&self) -> Result<()> {
        self.call("EtcdLeaveCluster", (), WRITE_LIMIT).await
    }

    pub(crate) async fn remove_member(&self, member_id: u64) -> Result<()> {
        let request = EtcdRemoveMemberByIdRequest { member_id };
        match self.call::<_, ()>("EtcdRemoveMemberByID", request, WRITE_LIMIT).await {
            Err(error) if has_code(&error, Code::NotFound) => Ok(()),
            outcome => outcome,
        }
    }

    pub(crate) async fn reboot(&self) -> Result<()> {
        self.call("Reboot", RebootRequest::default(), WRITE_LIMIT).await
    }

    pub(crate) async fn restart_kubelet(&self) -> Result<()> {
        self.call("ServiceRestart", ServiceRestartRequest { id: "kubelet".into() }, WRITE_LIMIT)
            .await
    }

    pub async fn role(&self) -> Result<NodeRole> {
        Ok(role_of(&self.config(false).await?))
    }
}

impl TalosRoute {
    /// Waits until the node answers from another boot than `old`.
    pub async fn await_reboot(&self, old: &[u8], deadline: &Deadline) -> Result<()> {
        Retry::new(deadline, format!("{} to reboot", self.node))
            .race(|| async {
                let is_new = self.configured().await?.boot_id().await? != old;
                if is_new {
                    Ok(())
                } else {
                    Err(Error::new(Kind::Unavailable, "the node has not shut down yet"))
                }
            })
            .await
    }
}
