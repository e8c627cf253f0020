//! The disk selectors that are CEL expressions.

use std::sync::Arc;

use cel::{Context, Program, Value};
use serde_json::json;
use wildmatch::WildMatch;

use crate::Disk;

/// The first disk for which the expression holds.
pub(crate) fn pick_disk<'a>(expression: &str, disks: &'a [Disk]) -> Option<&'a Disk> {
    let program = Program::compile(expression).ok()?;
    let matching = disks.iter().filter(|disk| holds(&program, disk) == Some(true));
    matching.min_by_key(|disk| &disk.name)
}

fn holds(program: &Program, disk: &Disk) -> Option<bool> {
    let fields = json!({
        "dev_path": disk.path(),
        "symlinks": [disk.symlink()],
        "size": disk.bytes,
        "model": disk.model(),
        "serial": disk.serial,
        "modalias": disk.modalias(),
        "bus_path": disk.bus_path(),
        "transport": "virtio",
        "rotational": disk.rotational,
        "readonly": false,
        "cdrom": false,
        "wwid": "",
    });
    let mut context = Context::default();
    context.add_variable("disk", fields).ok()?;
    context.add_variable("system_disk", false).ok()?;
    for (prefix, power) in ["k", "M", "G", "T"].into_iter().zip(1..) {
        context.add_variable(format!("{prefix}B"), 1000_u64.pow(power)).ok()?;
        context.add_variable(format!("{}iB", prefix.to_uppercase()), 1024_u64.pow(power)).ok()?;
    }
    let glob = |pattern: Arc<String>, text: Arc<String>| WildMatch::new(&pattern).matches(&text);
    context.add_function("glob", glob).ok()?;
    Some(program.execute(&context).ok()? == Value::Bool(true))
}
