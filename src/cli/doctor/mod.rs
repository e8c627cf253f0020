//! `slipway doctor`. Each kind of server has a file here, and a line in `examine`.

mod openstack;
mod proxmox;
mod report;

use anyhow::{Result, bail};
use report::Report;

pub fn run() -> Result<()> {
    let mut report = Report::default();
    tokio::runtime::Runtime::new()?.block_on(examine(&mut report));
    match report {
        Report { findings: 0, .. } => bail!(
            "nothing to check: set PROXMOX_VE_ENDPOINT for Proxmox, or OS_AUTH_URL or OS_CLOUD \
             for OpenStack. The doctor reads environment variables, not provider blocks"
        ),
        Report { faults: 0, .. } => Ok(()),
        Report { faults: 1, .. } => bail!("found 1 error"),
        Report { faults, .. } => bail!("found {faults} errors"),
    }
}

async fn examine(report: &mut Report) {
    proxmox::examine(report).await;
    openstack::examine(report).await;
}
