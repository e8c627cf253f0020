use std::time::Duration;

use reqwest::Method;
use slipway_api::{Error, Kind, Result};
use slipway_wait::Deadline;

use crate::failure::worded;
use crate::url_secrets::hide_url_secrets;
use crate::{Params, ProxmoxClient, retry};

/// How often the log of a task that still runs is read.
const LOG_PERIOD: Duration = Duration::from_secs(10);
const LOG_PAGE: usize = 5000;

/// Work that the server does after it has replied.
#[must_use = "a task can still fail"]
pub struct ProxmoxTask<'a> {
    client: &'a ProxmoxClient,
    /// `UPID:node:pid:pstart:starttime:type:id:user:`, or nothing if the work is already done.
    upid: Option<String>,
}

#[derive(serde::Deserialize)]
struct Status {
    status: String,
    exitstatus: Option<String>,
}

#[derive(serde::Deserialize)]
struct Line {
    /// From 1.
    n: usize,
    t: String,
}

impl Line {
    /// The exit status, if this is the line that a task ends with.
    fn verdict(&self) -> Option<&str> {
        let status = self.t.strip_prefix("TASK ")?;
        let is_success = status == "OK" || status.starts_with("WARNINGS: ");
        status.strip_prefix("ERROR: ").or(is_success.then_some(status))
    }
}

impl ProxmoxClient {
    /// Makes a call that answers with a task, or with nothing once it is done.
    pub(crate) async fn submit(
        &self,
        method: Method,
        path: &[&str],
        params: &Params,
    ) -> Result<ProxmoxTask<'_>> {
        Ok(ProxmoxTask::new(self, self.call(method, path, params).await?))
    }
}

impl<'a> ProxmoxTask<'a> {
    pub(crate) fn new(client: &'a ProxmoxClient, upid: Option<String>) -> Self {
        Self { client, upid }
    }

    pub async fn finish(self, deadline: &Deadline) -> Result<()> {
        self.warns(deadline).await.map(drop)
    }

    /// Waits for the task to succeed, and returns whether it did so with warnings.
    pub async fn warns(self, deadline: &Deadline) -> Result<bool> {
        let Some(upid) = &self.upid else { return Ok(false) };
        let ["UPID", node, _, _, _, kind, id, ..] = upid.split(':').collect::<Vec<_>>()[..] else {
            return Err(Error::new(Kind::Uncertain, format!("{upid:?} is not a task's ID")));
        };
        let mut wait = deadline.waiting_for(format!("the Proxmox task {kind} {id} on {node}"));
        let path = ["nodes", node, "tasks", upid, "status"];
        let (mut log_due, mut lines_read) = (LOG_PERIOD, 0);
        let verdict = loop {
            match wait.race(self.client.get::<Status>(&path, Params::new())).await? {
                Ok(Status { status, exitstatus }) if status == "stopped" => {
                    break exitstatus.unwrap_or_default();
                }
                // A process that nobody reaps counts as running for good, so its log has a say.
                Ok(_) if wait.elapsed() >= log_due => {
                    let log = wait.race(self.log(node, upid, lines_read)).await?;
                    if let Some(last) = log.unwrap_or_default().last() {
                        if let Some(verdict) = last.verdict() {
                            break verdict.to_owned();
                        }
                        lines_read = last.n.saturating_sub(1);
                    }
                    log_due = wait.elapsed() + LOG_PERIOD;
                }
                Ok(Status { status, .. }) => wait.pause(status).await?,
                // The task goes on whether or not we can see it.
                Err(error) if error.is_outage() => wait.pause(error).await?,
                Err(error) => {
                    let error = error.context(format!("cannot follow task {upid}"));
                    return Err(error.with_kind(Kind::Uncertain));
                }
            }
        };
        if verdict == "OK" || verdict.starts_with("WARNINGS:") {
            return Ok(verdict != "OK");
        }
        let mut error = worded(&verdict);
        if error.kind == Kind::Refused {
            error.message += &self.last_words(node, upid, &verdict, deadline).await;
            if worded(&error.message).kind == Kind::Busy {
                error.kind = Kind::Busy;
            }
        }
        Err(error)
    }

    async fn log(&self, node: &str, upid: &str, skipped: usize) -> Result<Vec<Line>> {
        let page = Params::new().with("start", skipped).with("limit", LOG_PAGE);
        self.client.get(&["nodes", node, "tasks", upid, "log"], page).await
    }

    /// A verdict such as "migration aborted" has its cause only in the log.
    async fn last_words(
        &self,
        node: &str,
        upid: &str,
        verdict: &str,
        deadline: &Deadline,
    ) -> String {
        let read = || self.log(node, upid, 0);
        let log = retry(deadline, "a task's log").run(read).await.unwrap_or_default();
        let lines: Vec<_> = log.iter().filter(|line| !line.t.ends_with(verdict)).collect();
        lines[lines.len().saturating_sub(5)..]
            .iter()
            .map(|line| format!("\n  {}", hide_url_secrets(&line.t)))
            .collect()
    }
}
