//! Starting a cluster on one control plane.
//!
//! Each Bootstrap stops the etcd that the last one started, and cancels its image's pull. Each
//! upload truncates the file that a restore has mapped, which crashes the node. So a request that
//! the node has accepted, from this run or an earlier one, is only watched.

use std::path::Path;
use std::time::Duration;

use slipway_api::{Error, Kind, Result, Retry};
use slipway_wait::Deadline;
use tonic::Code;

use crate::connection::{READ_LIMIT, WRITE_LIMIT, decode, machine_service, within};
use crate::diagnosis::Diagnosis;
use crate::proto::diagnostics::ServiceStateEvent;
use crate::proto::diagnostics::service_state_event::Action;
use crate::proto::machine::{BootstrapRequest, Event, EventsRequest};
use crate::status::{from_status, has_code};
use crate::{TalosConnection, TalosRoute};

const UPLOADED_SNAPSHOT: &str = "/var/lib/etcd.snapshot";
/// The stream of events has no end. Its past comes at once, and then it goes quiet.
const END_OF_HISTORY: Duration = Duration::from_millis(400);
/// How long a request whose reply was lost may take to show among the events.
const LOST_REPLY_LIMIT: Duration = Duration::from_secs(10);

impl TalosRoute {
    /// Starts a cluster, empty or from a snapshot, and returns once the node holds its data. The
    /// caller has asked every other control plane, and must ask again after a transient error.
    pub(crate) async fn bootstrap(
        &self,
        snapshot: Option<&Path>,
        deadline: &Deadline,
    ) -> Result<()> {
        let connection = self.configured().await?;
        let boot = connection.boot_id().await?;
        let is_under_way = connection.is_bootstrapping().await?
            && (snapshot.is_none() || !connection.list_files(UPLOADED_SNAPSHOT).await?.is_empty());
        if !is_under_way && !connection.has_etcd_files().await? {
            if let Some(snapshot) = snapshot {
                deadline
                    .race("the snapshot to upload", connection.upload_snapshot(snapshot))
                    .await??;
            }
            match connection.request_bootstrap(snapshot.is_some()).await {
                Err(lost) if lost.kind == Kind::Uncertain && snapshot.is_some() => {
                    self.await_acceptance(&deadline.within(LOST_REPLY_LIMIT))
                        .await
                        .or(Err(lost))?;
                }
                sent => sent?,
            }
        }
        self.await_etcd_data(&boot, deadline).await
    }

    async fn await_acceptance(&self, deadline: &Deadline) -> Result<()> {
        Retry::new(deadline, "the node to accept the bootstrap request")
            .race(|| async {
                let is_accepted = self.configured().await?.is_bootstrapping().await?;
                is_accepted
                    .then_some(())
                    .ok_or(Error::new(Kind::Unavailable, "its events show no bootstrap request"))
            })
            .await
    }

    async fn await_etcd_data(&self, boot: &[u8], deadline: &Deadline) -> Result<()> {
        let diagnosis = Diagnosis::default();
        let what = format!("etcd to start on {}", self.node);
        let has_data = Retry::new(deadline, &what).race(|| async {
            let connection = self.configured().await?;
            if connection.boot_id().await? != boot {
                return Ok(false);
            }
            let services = connection.services().await?;
            if connection.has_etcd_files().await? {
                return Ok(true);
            }
            let cause = match services.iter().find(|service| service.id == "etcd") {
                Some(etcd) => diagnosis.of_service(etcd, &connection).await?,
                None => "etcd has not started".into(),
            };
            Err(Error::new(Kind::Unavailable, cause))
        });
        let forgotten = Error::new(
            Kind::Unavailable,
            "the node rebooted before etcd started, so the bootstrap request was lost",
        );
        has_data.await?.then_some(()).ok_or(forgotten)
    }
}

impl TalosConnection {
    /// The node checks only that it holds no data itself.
    async fn request_bootstrap(&self, recover_etcd: bool) -> Result<()> {
        let request = BootstrapRequest { recover_etcd, recover_skip_hash_check: false };
        match self.call::<_, ()>("Bootstrap", request, WRITE_LIMIT).await {
            Err(error) if has_code(&error, Code::AlreadyExists) => Ok(()),
            outcome => outcome,
        }
    }

    /// Whether the node has accepted a Bootstrap in this boot, and its etcd has not ended since.
    pub(crate) async fn is_bootstrapping(&self) -> Result<bool> {
        let (mut events, mut next) = within(READ_LIMIT, async {
            let history = EventsRequest { tail_events: -1 };
            let mut events = self.stream::<_, Event>(&machine_service("Events"), history).await?;
            let first = events.message().await.map_err(from_status)?;
            Ok((events, first))
        })
        .await?;
        let mut is_bootstrapping = false;
        while let Some(event) = next {
            if let Some(data) = event.data.filter(|it| it.type_url.ends_with(".ServiceStateEvent"))
                && let change = decode::<ServiceStateEvent>(&data.value)?
                && change.service == "etcd"
                && matches!(change.action(), Action::Finished | Action::Failed)
            {
                is_bootstrapping = change.message == "Bootstrap requested";
            }
            let later = tokio::time::timeout(END_OF_HISTORY, events.message()).await;
            next = later.unwrap_or(Ok(None)).map_err(from_status)?;
        }
        Ok(is_bootstrapping)
    }
}
