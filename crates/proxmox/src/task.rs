use reqwest::Method;
use slipway_api::{Error, Kind, Result};
use slipway_wait::Deadline;

use crate::failure::worded;
use crate::url_secrets::hide_url_secrets;
use crate::{Params, ProxmoxClient, retry};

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
        let mut wait = deadline.waiting_for(format!("task {kind} {id} on {node}"));
        let path = ["nodes", node, "tasks", upid, "status"];
        let verdict = loop {
            match wait.race(self.client.get::<Status>(&path, Params::new())).await? {
                Ok(Status { status, exitstatus }) if status == "stopped" => {
                    break exitstatus.unwrap_or_default();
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

    /// A verdict such as "migration aborted" has its cause only in the log.
    async fn last_words(
        &self,
        node: &str,
        upid: &str,
        verdict: &str,
        deadline: &Deadline,
    ) -> String {
        #[derive(serde::Deserialize)]
        struct Line {
            t: String,
        }
        let path = ["nodes", node, "tasks", upid, "log"];
        let read = || self.client.get(&path, Params::new().with("limit", 5000));
        let log: Vec<Line> = retry(deadline, "a task's log").run(read).await.unwrap_or_default();
        let lines: Vec<_> = log.iter().filter(|line| !line.t.ends_with(verdict)).collect();
        lines[lines.len().saturating_sub(5)..]
            .iter()
            .map(|line| format!("\n  {}", hide_url_secrets(&line.t)))
            .collect()
    }
}
