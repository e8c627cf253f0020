//! How a call runs as a task.

use std::sync::Arc;

use serde_json::Value;

use super::Call;
use crate::Effect;
use crate::error::{Result, fail};
use crate::tasks::{Outcome, Task};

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
        let (node, user) = (self.node.clone(), self.user.name.clone());
        let task = Arc::new(Task::new(1000 + tasks.len(), node, user, kind, id));
        task.progress.lock().unwrap().is_unreaped =
            self.effects.iter().any(|effect| matches!(effect, Effect::UnreapedTask));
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
        self.check_worker()?;
        Ok(self.spawn(kind, &self.vmid.to_string(), worker).upid.as_str().into())
    }

    /// pve-common's `fork_worker` kills a child whose first words it misses.
    pub fn check_worker(&self) -> Result<()> {
        if self.effects.iter().any(|effect| matches!(effect, Effect::NoWorker)) {
            fail!("got no worker upid - start worker failed");
        }
        Ok(())
    }

    /// Null if the task succeeds within `seconds`, its error if it fails, and its UPID otherwise.
    pub async fn await_briefly(&self, task: &Task, seconds: Option<f64>) -> Result<Value> {
        if let Some(seconds) = seconds
            && tokio::time::timeout(self.server.scaled(seconds), task.finished()).await.is_ok()
            && let Some((_, status)) = task.end()
        {
            if Outcome::of(&status) == Outcome::Error {
                fail!("{status}");
            }
            return Ok(Value::Null);
        }
        Ok(task.upid.as_str().into())
    }

    /// Marks the point where a task does its slow work. Injected faults take effect here.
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
