//! SSH to a node, for the two things that the API cannot do.

use slipway_api::{Error, Result};
use slipway_proxmox::{ProxmoxClient, Upload, VolumeId};
use slipway_ssh::{Session, Target};
use slipway_wait::Deadline;
use tokio::io::AsyncRead;

/// Where a node's SSH server listens.
#[derive(Debug, Clone)]
pub struct NodeAddress {
    /// The node's name in the cluster.
    pub name: String,
    pub host: String,
    pub port: u16,
}

pub(crate) struct SshAccess {
    /// With no host yet.
    pub target: Target,
    pub nodes: Vec<NodeAddress>,
    /// Any other node is found by its name in DNS, instead of through the API.
    pub by_name: bool,
}

/// A root shell on a node.
pub struct NodeShell {
    session: Session,
    node: String,
}

pub(super) fn failed(
    node: &str,
    cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
) -> Error {
    let cause = cause.into();
    Error::refused(format!("SSH to node {node} failed: {cause}")).with_cause(cause)
}

impl SshAccess {
    pub async fn connect(
        &self,
        client: &ProxmoxClient,
        node: &str,
        deadline: &Deadline,
    ) -> Result<NodeShell> {
        let (host, port) = match self.nodes.iter().find(|known| known.name == node) {
            Some(known) => (known.host.clone(), known.port),
            None if self.by_name => (node.to_owned(), 22),
            None => {
                let unknown = || {
                    failed(
                        node,
                        "the Proxmox API reports no address for the node. Add an \
                         `ssh.node` block to the provider",
                    )
                };
                (client.node_address(node).await?.ok_or_else(unknown)?, 22)
            }
        };
        let session =
            Session::connect(&Target { host, port, ..self.target.clone() }, deadline).await;
        Ok(NodeShell {
            session: session.map_err(|cause| failed(node, cause))?,
            node: node.to_owned(),
        })
    }
}

impl NodeShell {
    /// Runs a command as root, and returns what it printed.
    pub async fn run(&mut self, command: &[&str], deadline: &Deadline) -> Result<String> {
        self.feed(command, tokio::io::empty(), deadline).await
    }

    async fn feed(
        &mut self,
        command: &[&str],
        input: impl AsyncRead + Unpin + Send,
        deadline: &Deadline,
    ) -> Result<String> {
        let output = self.session.run_as_root(command, input, deadline).await;
        match output.map_err(|cause| failed(&self.node, cause))? {
            output if output.status == 0 => Ok(output.stdout),
            output => Err(failed(
                &self.node,
                format!("`{}` failed: {}", command[0], output.stderr.trim()),
            )),
        }
    }

    pub async fn path_of(&mut self, file: &str, deadline: &Deadline) -> Result<String> {
        let printed = self.run(&["pvesm", "path", file], deadline).await?;
        // A login script may print before it.
        let path = printed.lines().next_back().filter(|path| path.starts_with('/'));
        path.map(String::from)
            .ok_or_else(|| failed(&self.node, format!("`pvesm path` printed no path for {file}")))
    }

    pub async fn write(
        &mut self,
        file: &VolumeId,
        what: Upload<'_>,
        mode: u32,
        by_sftp: bool,
        deadline: &Deadline,
    ) -> Result<()> {
        let path = self.path_of(&file.to_string(), deadline).await?;
        let (input, size) = open(what).await.map_err(|cause| failed(&self.node, cause))?;
        if by_sftp {
            let written = self.session.sftp_write(&path, input, Some(mode), deadline).await;
            return written.map_err(|cause| failed(&self.node, cause));
        }
        // The size shows whether the input ended or was cut off, and the rename keeps a VM that
        // starts meanwhile from reading half a file.
        const SCRIPT: &str = r#"umask 077; part="$1.part"; trap 'rm -f "$part"' EXIT
            cat >"$part" && [ "$(wc -c <"$part")" -eq "$3" ] && chmod "$2" "$part" && mv "$part" "$1""#;
        let size = size.to_string();
        self.feed(&["sh", "-c", SCRIPT, "sh", &path, &format!("{mode:o}"), &size], input, deadline)
            .await
            .map(drop)
    }
}

/// The content, and its size.
async fn open(what: Upload<'_>) -> std::io::Result<(Box<dyn AsyncRead + Unpin + Send + '_>, u64)> {
    match what {
        Upload::Bytes(bytes) => Ok((Box::new(bytes), bytes.len() as u64)),
        Upload::File { path, .. } => {
            let file = tokio::fs::File::open(path).await?;
            let size = file.metadata().await?.len();
            Ok((Box::new(file), size))
        }
    }
}
