//! Reading and stopping tasks.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::schema::{regex, split_list};
use crate::tasks::{Outcome, Task};

/// A user owns the tasks of their tokens, but not the other way round.
fn check_access(call: &Call, task: &Task, privilege: &str) -> Result<()> {
    if task.user == call.user.name || task.user.split('!').next() == Some(&call.user.name) {
        return Ok(());
    }
    call.require(&format!("/nodes/{}", task.node), &[privilege])
}

fn find(call: &Call, privilege: &str) -> Result<Arc<Task>> {
    let upid = call.text("upid");
    let shape = regex!(r"^UPID:[a-zA-Z0-9-]+(:[0-9A-Fa-f]{8,9}){3}:[^:\s]+:[^:\s]*:[^:\s]+:$");
    if !shape.is_match(upid) {
        return Err(ApiError::parameter("upid", "unable to parse worker upid"));
    }
    let task = matching(call, |task| task.upid == upid && task.node == call.node).pop();
    let task = task.ok_or_else(|| ApiError::parameter("upid", "no such task"))?;
    check_access(call, &task, privilege)?;
    Ok(task)
}

/// Newest first.
fn matching(call: &Call, wanted: impl Fn(&Task) -> bool) -> Vec<Arc<Task>> {
    call.server.tasks.lock().unwrap().iter().rev().filter(|task| wanted(task)).cloned().collect()
}

fn page(call: &Call, rows: Vec<Value>, limit: usize) -> Value {
    call.total.get_or_init(|| rows.len());
    rows.into_iter().skip(call.number("start").unwrap_or(0)).take(limit).collect()
}

fn row(task: &Task) -> Value {
    let mut row = task.describe();
    if let Some((time, status)) = task.end() {
        row["endtime"] = time.into();
        row["status"] = status.into();
    }
    row
}

pub(super) fn status(call: &Call) -> Result<Value> {
    let task = find(call, "Sys.Audit")?;
    let mut reply = task.describe();
    reply["status"] = "running".into();
    let is_unreaped = task.progress.lock().unwrap().is_unreaped;
    if let Some((_, status)) = task.end().filter(|_| !is_unreaped) {
        reply["status"] = "stopped".into();
        reply["exitstatus"] = status.into();
    }
    Ok(reply)
}

pub(super) fn log(call: &Call) -> Result<Value> {
    call.refuse_unsimulated(&["download"])?;
    let mut lines = find(call, "Sys.Audit")?.progress.lock().unwrap().log.clone();
    if lines.is_empty() {
        lines.push("no content".into());
    }
    let rows = lines.into_iter().zip(1..).map(|(text, n)| json!({ "n": n, "t": text })).collect();
    let limit = call.number("limit").unwrap_or(50);
    Ok(page(call, rows, if limit == 0 { usize::MAX } else { limit }))
}

pub(super) fn stop(call: &Call) -> Result<Value> {
    find(call, "Sys.Modify")?.interrupt.cancel();
    Ok(Value::Null)
}

/// Running tasks are left out unless `source` asks for them.
pub(super) fn list(call: &Call) -> Value {
    let wanted = |task: &Task| {
        let status = task.end().map(|(_, status)| Outcome::of(&status));
        let by_source = match call.get("source").unwrap_or("archive") {
            "archive" => status.is_some(),
            "active" => status.is_none(),
            _ => true,
        };
        let name = status.map_or("unknown", Outcome::name);
        let by_status = match call.get("statusfilter") {
            _ if call.flag("errors") => status != Some(Outcome::Ok),
            Some(list) => split_list(list).any(|wanted| wanted.eq_ignore_ascii_case(name)),
            None => true,
        };
        by_source
            && by_status
            && task.node == call.node
            && call.get("typefilter").is_none_or(|kind| kind == task.kind)
            && call.get("userfilter").is_none_or(|user| task.user.contains(user))
            && call.get("vmid").is_none_or(|vmid| vmid == task.id)
            && call.number("since").is_none_or(|since| task.started >= since)
            && call.number("until").is_none_or(|until| task.started <= until)
    };
    let mut rows = rows_for(call, wanted);
    for row in rows.iter_mut().filter(|row| row.get("status").is_none()) {
        row["status"] = "RUNNING".into();
    }
    page(call, rows, call.number("limit").unwrap_or(50))
}

pub(super) fn recent(call: &Call) -> Value {
    rows_for(call, |_| true).into()
}

fn rows_for(call: &Call, wanted: impl Fn(&Task) -> bool) -> Vec<Value> {
    let tasks = matching(call, wanted).into_iter();
    tasks
        .filter(|task| check_access(call, task, "Sys.Audit").is_ok())
        .map(|task| row(&task))
        .collect()
}
