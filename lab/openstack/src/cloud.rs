//! Starts a control plane, or attaches to one.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::supervisor::Supervisor;
use crate::{CloudApi, Service, seed};

/// The first start migrates the databases, maybe on a busy machine.
const START_LIMIT: Duration = Duration::from_secs(900);
const POLL: Duration = Duration::from_millis(300);

/// A running control plane. It ends when it is dropped, or with this process.
pub struct Cloud {
    dir: PathBuf,
    admin: CloudApi,
    supervisor: Option<Supervisor>,
}

impl Cloud {
    /// Returns once servers and volumes can be made. `tools` is the folder that `scripts/setup` fills.
    pub async fn start(tools: &Path) -> Result<Self> {
        let supervisor = Supervisor::spawn(tools)?;
        let dir = supervisor.dir.clone();
        let admin = until(&supervisor, || CloudApi::login(&dir, "admin")).await?;
        seed::catalog(&admin).await?;
        supervisor.start_workers()?;
        until(&supervisor, || can_schedule(&admin)).await?;
        seed::offerings(&admin).await?;
        Ok(Self { dir, admin, supervisor: Some(supervisor) })
    }

    /// Uses the cloud that another process runs in `dir`.
    pub async fn attach(dir: &Path) -> Result<Self> {
        let admin = CloudApi::login(dir, "admin").await;
        let admin = admin.with_context(|| format!("no cloud answers in {}", dir.display()))?;
        Ok(Self { dir: dir.to_owned(), admin, supervisor: None })
    }

    /// Holds the sockets, and each service's log under `log`.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn admin(&self) -> &CloudApi {
        &self.admin
    }

    pub async fn stop(self) {
        if let Some(supervisor) = self.supervisor {
            supervisor.stop().await;
        }
    }
}

async fn until<T, F: Future<Output = Result<T>>>(
    supervisor: &Supervisor,
    attempt: impl Fn() -> F,
) -> Result<T> {
    let started = Instant::now();
    loop {
        let outcome = tokio::time::timeout(START_LIMIT, attempt()).await;
        match outcome.unwrap_or_else(|late| Err(late.into())) {
            Ok(done) => return Ok(done),
            Err(error) if supervisor.has_ended() || started.elapsed() > START_LIMIT => {
                bail!("OpenStack did not start: {error:#}{}", supervisor.last_words())
            }
            Err(_) => tokio::time::sleep(POLL).await,
        }
    }
}

/// An open port says little: the schedulers must have heard of their hosts.
async fn can_schedule(admin: &CloudApi) -> Result<()> {
    for (service, path, list, wanted) in [
        (Service::Placement, "resource_providers?resources=VCPU:1", "resource_providers", 2),
        (Service::Nova, "os-hypervisors", "hypervisors", 2),
        (Service::Cinder, "scheduler-stats/get_pools", "pools", 1),
    ] {
        let found = admin.get(service, path).await?[list].as_array().map_or(0, Vec::len);
        ensure!(found == wanted, "{service:?} lists {found} of {wanted} {list}");
    }
    Ok(())
}
