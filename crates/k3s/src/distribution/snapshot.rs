//! Bringing a server's data to the machine that runs the apply.

use std::io;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{Context, SHA256};
use base64::prelude::{BASE64_STANDARD, Engine};
use slipway_api::{Error, Kind, Result};
use slipway_membership::Goal;
use slipway_snapshot::{SnapshotDraft, check_etcd_snapshot, save_beside};
use slipway_wait::Deadline;

use super::{Driver, Task};

const SQLITE: &str = include_str!("../shell/sqlite.sh");

impl Driver {
    pub(super) async fn save_snapshot(
        &self,
        folder: &Path,
        deadline: &Deadline,
    ) -> Result<PathBuf> {
        let Task { setup, address, goal, .. } = &self.task;
        let mut draft = SnapshotDraft::new(folder)?;
        let path = match &self.etcd {
            Some(etcd) => {
                // etcd's port may be open only to the other servers.
                self.task.host.log_in(deadline).await.ok();
                let copy = etcd.snapshot(address.as_str(), |bytes| draft.append(bytes));
                deadline.race("an etcd snapshot", copy).await??;
                draft.keep(&setup.cluster.name, "", check_etcd_snapshot)?
            }
            None => {
                let is_whole = self.copy_sqlite(&mut draft, deadline).await?;
                let damage =
                    io::Error::other("its checksum differs from the one computed on the host");
                draft.keep(&setup.cluster.name, ".tar.gz", |_| {
                    is_whole.then_some(()).ok_or(damage)
                })?
            }
        };
        // The snapshot's keys are encrypted with it, and the state is about to lose it.
        if *goal == Goal::Absent {
            save_beside(&path, ".token", &setup.cluster.server_password)?;
        }
        Ok(path)
    }

    /// Returns whether the archive arrived as the host made it.
    async fn copy_sqlite(&self, draft: &mut SnapshotDraft, deadline: &Deadline) -> Result<bool> {
        let Task { setup, host, .. } = &self.task;
        let packed =
            host.ask(setup.script().line(SQLITE).call("pack_sqlite", &[]), deadline).await?;
        let mut hash = Context::new(&SHA256);
        for part in 0.. {
            let script = setup.script().line(SQLITE).call("show_sqlite_part", &[&part.to_string()]);
            let bytes = BASE64_STANDARD.decode(host.run(script, deadline).await?.trim());
            let bytes = bytes.map_err(|cause| Error::from_cause(Kind::Unavailable, cause))?;
            if bytes.is_empty() {
                break;
            }
            hash.update(&bytes);
            draft.append(&bytes)?;
        }
        Ok(hex::encode(hash.finish()) == packed.text("sum"))
    }
}
