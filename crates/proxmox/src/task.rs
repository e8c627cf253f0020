use slipway_wait::Deadline;

use crate::{Client, Error, Kind, Params, Result, Retry};

/// Work that the server does after it has replied.
#[must_use = "a task can still fail"]
pub struct Task<'a> {
    client: &'a Client,
    /// `UPID:node:pid:pstart:starttime:type:id:user:`, or nothing if the work is already done.
    upid: Option<String>,
}

#[derive(serde::Deserialize)]
struct Status {
    status: String,
    exitstatus: Option<String>,
}

impl<'a> Task<'a> {
    pub(crate) fn new(client: &'a Client, upid: Option<String>) -> Self {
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
                    let message = format!("cannot follow task {upid}: {error}");
                    return Err(Error::new(Kind::Uncertain, message));
                }
            }
        };
        if verdict == "OK" || verdict.starts_with("WARNINGS:") {
            return Ok(verdict != "OK");
        }
        let mut error = Error::worded(&verdict);
        if error.kind == Kind::Refused {
            error.message += &self.last_words(node, upid, &verdict, deadline).await;
            if Error::worded(&error.message).kind == Kind::Busy {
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
        let log: Vec<Line> =
            Retry::new(deadline, "a task's log").run(read).await.unwrap_or_default();
        let lines: Vec<_> = log.iter().filter(|line| !line.t.ends_with(verdict)).collect();
        lines[lines.len().saturating_sub(5)..]
            .iter()
            .map(|line| format!("\n  {}", line.t))
            .collect()
    }
}
