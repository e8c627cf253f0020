//! `slipway doctor`. Each kind of server has a file here, and a line in `examine`.

mod openstack;
mod proxmox;

use std::fmt::Display;

use anyhow::{Result, bail};

pub fn run() -> Result<()> {
    let mut report = Report::default();
    tokio::runtime::Runtime::new()?.block_on(examine(&mut report));
    match report {
        Report { findings: 0, .. } => bail!("nothing to check: no variable names a server"),
        Report { faults: 0, .. } => Ok(()),
        Report { faults: 1, .. } => bail!("found 1 fault"),
        Report { faults, .. } => bail!("found {faults} faults"),
    }
}

async fn examine(report: &mut Report) {
    proxmox::examine(report).await;
    openstack::examine(report).await;
}

/// Prints each finding as it is made.
#[derive(Default)]
struct Report {
    findings: usize,
    faults: usize,
}

impl Report {
    fn heading(&self, server: &str) {
        println!("{server}");
    }

    /// No variable names a server of this kind.
    fn skipped(&self, server: &str, variable: &str) {
        println!("{server}: skipped, since {variable} is not set");
    }

    fn ok(&mut self, check: &str, finding: impl Display) {
        self.print("ok", check, finding, "");
    }

    /// Something that only some configurations need.
    fn warning(&mut self, check: &str, finding: impl Display, fix: &str) {
        self.print("warning", check, finding, fix);
    }

    fn fault(&mut self, check: &str, finding: impl Display, fix: &str) {
        self.faults += 1;
        self.print("FAULT", check, finding, fix);
    }

    fn print(&mut self, verdict: &str, check: &str, finding: impl Display, fix: &str) {
        self.findings += 1;
        println!("  {verdict:<8} {check}: {finding}");
        fix.lines().for_each(|line| println!("             {line}"));
    }
}
