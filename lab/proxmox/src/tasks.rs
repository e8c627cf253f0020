//! Background tasks and their logs.

use std::sync::Mutex;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::error::Result;
use crate::model::now;

pub(crate) struct Task {
    pub upid: String,
    pub node: String,
    pub kind: &'static str,
    pub id: String,
    pub user: String,
    pub started: u64,
    pid: usize,
    pub progress: Mutex<Progress>,
    pub interrupt: CancellationToken,
    done: CancellationToken,
}

#[derive(Default)]
pub(crate) struct Progress {
    pub log: Vec<String>,
    pub warnings: usize,
    /// Its process outlives its work, as a zombie.
    pub is_unreaped: bool,
    /// When it ended, and its exit status.
    pub end: Option<(u64, String)>,
}

impl Task {
    pub fn new(pid: usize, node: String, user: String, kind: &'static str, id: &str) -> Self {
        let started = now();
        let pstart = process_start(pid);
        Self {
            upid: format!("UPID:{node}:{pid:08X}:{pstart:08X}:{started:08X}:{kind}:{id}:{user}:"),
            node,
            kind,
            id: id.into(),
            user,
            started,
            pid,
            progress: Mutex::default(),
            interrupt: CancellationToken::new(),
            done: CancellationToken::new(),
        }
    }

    pub fn end(&self) -> Option<(u64, String)> {
        self.progress.lock().unwrap().end.clone()
    }

    /// The fields that the UPID encodes.
    pub fn describe(&self) -> Value {
        let mut fields = json!({
            "upid": self.upid, "node": self.node, "type": self.kind, "id": self.id, "user": self.user,
            "pid": self.pid, "pstart": process_start(self.pid), "starttime": self.started,
        });
        if let Some((user, token)) = self.user.split_once('!') {
            fields["user"] = user.into();
            fields["tokenid"] = token.into();
        }
        fields
    }

    pub fn finish(&self, result: Result<()>) {
        let mut progress = self.progress.lock().unwrap();
        let status = match &result {
            Ok(()) if progress.warnings == 0 => "OK".into(),
            Ok(()) => format!("WARNINGS: {}", progress.warnings),
            Err(error) => error.to_string(),
        };
        progress.log.push(format!("TASK {}{status}", if result.is_err() { "ERROR: " } else { "" }));
        progress.end = Some((now(), status));
        self.done.cancel();
    }

    pub async fn finished(&self) {
        self.done.cancelled().await;
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Ok,
    Warning,
    Error,
}

impl Outcome {
    pub fn of(exit_status: &str) -> Self {
        match exit_status {
            "OK" => Self::Ok,
            _ if exit_status.starts_with("WARNINGS: ") => Self::Warning,
            _ => Self::Error,
        }
    }

    /// As `statusfilter` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

fn process_start(pid: usize) -> usize {
    140_000 + 7 * pid
}
