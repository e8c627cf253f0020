//! Background tasks and their logs.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::Effect;
use crate::call::Call;
use crate::error::{Result, fail};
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
    warnings: usize,
    /// When it ended, and its exit status.
    pub end: Option<(u64, String)>,
}

impl Task {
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

    fn finish(&self, result: Result<()>) {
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

/// `ok`, `warning` or `error`.
pub(crate) fn outcome(status: &str) -> &'static str {
    match status {
        "OK" => "ok",
        _ if status.starts_with("WARNINGS: ") => "warning",
        _ => "error",
    }
}

fn process_start(pid: usize) -> usize {
    140_000 + 7 * pid
}

impl Call {
    /// Runs `worker` as a task on the call's node.
    pub fn spawn<F>(
        &self,
        kind: &'static str,
        id: &str,
        worker: impl FnOnce(Call) -> F,
    ) -> Arc<Task>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let mut tasks = self.server.tasks.lock().unwrap();
        let (pid, started) = (1000 + tasks.len(), now());
        let (node, user) = (self.node.clone(), self.user.name.clone());
        let pstart = process_start(pid);
        let task = Arc::new(Task {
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
        });
        tasks.push(task.clone());
        drop(tasks);

        let call = Call { task: Some(task.clone()), ..self.clone() };
        let (work, running) = (worker(call.clone()), task.clone());
        self.server.spawn(async move {
            let result = async {
                for effect in &call.effects {
                    if let Effect::QueueTask(gate) = effect {
                        call.interruptible(gate.pass()).await?;
                    }
                }
                // No real task has ended by the time its UPID is known.
                call.server.sleep(0.2).await;
                work.await
            };
            running.finish(result.await);
        });
        task
    }

    /// Runs `worker` as a task about the call's VM, and returns its UPID.
    pub fn vm_task<F>(&self, kind: &'static str, worker: impl FnOnce(Call) -> F) -> Result<Value>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Ok(self.spawn(kind, &self.vmid.to_string(), worker).upid.as_str().into())
    }

    /// Null if the task succeeds within `seconds`, its error if it fails, and its UPID otherwise.
    pub async fn await_briefly(&self, task: &Task, seconds: Option<f64>) -> Result<Value> {
        if let Some(seconds) = seconds
            && tokio::time::timeout(self.server.scaled(seconds), task.finished()).await.is_ok()
            && let Some((_, status)) = task.end()
        {
            if outcome(&status) == "error" {
                fail!("{status}");
            }
            return Ok(Value::Null);
        }
        Ok(task.upid.as_str().into())
    }

    /// Marks the point where a task does its slow work. Injected faults strike here.
    pub async fn work(&self) -> Result<()> {
        for effect in self.effects.iter().filter(|_| self.task.is_some()) {
            match effect {
                Effect::SlowTask(time) => self.interruptible(tokio::time::sleep(*time)).await?,
                Effect::HoldTask(gate) => self.interruptible(gate.pass()).await?,
                Effect::FailTask(message) => fail!("{message}"),
                _ => {}
            }
        }
        Ok(())
    }

    /// Fails if the task is told to stop first.
    pub async fn interruptible<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        let interrupt = self.task.as_ref().map(|task| task.interrupt.clone()).unwrap_or_default();
        match interrupt.run_until_cancelled(wait).await {
            Some(value) => Ok(value),
            None => fail!("received interrupt"),
        }
    }

    pub fn log(&self, line: impl Into<String>) {
        if let Some(task) = &self.task {
            task.progress.lock().unwrap().log.push(line.into());
        }
    }

    /// Logs a line that turns the exit status `OK` into `WARNINGS: n`.
    pub fn warn(&self, line: &str) {
        self.log(format!("WARN: {line}"));
        if let Some(task) = &self.task {
            task.progress.lock().unwrap().warnings += 1;
        }
    }
}
