//! Saving etcd to a file on this machine, and starting a cluster from one.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use slipway_api::{Error, Result};
use slipway_snapshot::{SnapshotDraft, check_etcd_snapshot};

use crate::TalosConnection;
use crate::connection::machine_service;
use crate::proto::common::Data;
use crate::status::from_status;

const CHUNK: u64 = 256 << 10;

impl TalosConnection {
    pub(crate) async fn save_snapshot(&self, folder: &Path, cluster: &str) -> Result<PathBuf> {
        let mut draft = SnapshotDraft::new(folder)?;
        let mut stream = self.stream::<_, Data>(&machine_service("EtcdSnapshot"), ()).await?;
        while let Some(chunk) = stream.message().await.map_err(from_status)? {
            draft.append(&chunk.bytes)?;
        }
        draft.keep(cluster, "", check_etcd_snapshot)
    }

    /// Leaves a snapshot on the node, for a Bootstrap to restore.
    pub(crate) async fn upload_snapshot(&self, snapshot: &Path) -> Result<()> {
        // A node finds the damage only after its Bootstrap has succeeded.
        let file =
            check_etcd_snapshot(snapshot).and_then(|()| File::open(snapshot)).map_err(|cause| {
                Error::refused(format!("cannot restore {}: {cause}", snapshot.display()))
            })?;
        let chunks = std::iter::from_fn(move || {
            let mut bytes = Vec::new();
            (&file).take(CHUNK).read_to_end(&mut bytes).ok().filter(|count| *count > 0)?;
            Some(Data { metadata: None, bytes })
        });
        let upload = futures_util::stream::iter(chunks);
        let mut reply = self.exchange::<_, ()>(&machine_service("EtcdRecover"), upload).await?;
        reply.message().await.map_err(from_status)?;
        Ok(())
    }
}
