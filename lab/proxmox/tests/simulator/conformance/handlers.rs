//! Replays the exchanges recorded from Proxmox's own code.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use slipway_lab_proxmox::{Grant, Layout, Storage, StorageKind};

use crate::lab::{Lab, Reply, qcow2, send};

/// What differs between two runs of the real server too.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        "BC:24:11(:[0-9A-F]{2}){3}",
        "'bc:24:11(:[0-9a-f]{2}){3}'",
        "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        "^[0-9a-f]{40}$",
        "(:[0-9A-F]{8}){3}",
        "ctime=[0-9]+",
        r"\$5\$[^$]{8}\$\S{43}",
        "^(TASK ERROR: )?base volume '[^']+'",
    ];
    Regex::new(&parts.join("|")).unwrap()
});

/// Masks what varies and sorts lists. All other values, and every JSON type, must match exactly.
pub fn stable(value: &Value) -> Value {
    match value {
        Value::String(text) => VARYING.replace_all(text, "*").into(),
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(stable).collect();
            items.sort_by_key(|item| format!("{}{}{}", item["key"], item["volid"], item["id"]));
            items.into()
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| match name.as_str() {
                "pid" | "pstart" | "starttime" | "ctime" if value.is_u64() => (name, 0.into()),
                _ => (name, stable(value)),
            })
            .collect(),
        other => other.clone(),
    }
}

pub async fn perform(lab: &Lab, request: &Value) -> Reply {
    let (method, path) = (request["method"].as_str().unwrap(), request["path"].as_str().unwrap());
    if let Some(name) = request["upload"]["filename"].as_str() {
        let bytes =
            if name.ends_with(".qcow2") { qcow2(100 << 20, 196_616) } else { vec![1; 366 << 10] };
        let content = request["upload"]["content"].as_str().unwrap();
        return lab
            .upload(path.trim_end_matches("/upload"), &[("content", content)], name, &bytes)
            .await;
    }
    if request["json"].is_object() {
        return send(lab.request(method, path, &[]).json(&request["json"])).await.unwrap();
    }
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let form: Vec<_> =
        request["form"].as_object().into_iter().flatten().map(|(k, v)| (k, text(v))).collect();
    let form: Vec<_> = form.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    lab.ask(method, path, &form).await
}

pub fn recorded(file: &str) -> Vec<Value> {
    let folder = std::env::var_os("CONFORMANCE_DIR").expect("this test needs CONFORMANCE_DIR");
    let file = Path::new(&folder).join("data/proxmox").join(file);
    let recording: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    recording["exchanges"].as_array().unwrap().clone()
}

#[tokio::test]
#[ignore = "needs CONFORMANCE_DIR"]
async fn answers_as_the_real_handlers_did() {
    let exchanges = recorded("pve-9.2-recorded-exchanges.json");
    assert_eq!(exchanges.len(), 88);

    let mut lab = Lab::with(|options| {
        // Leaves `background_delay` ample time on a busy machine.
        options.time_scale = 0.1;
        let content = ["iso", "images", "import", "snippets"];
        options.layout = Layout {
            nodes: vec!["pve1".into(), "pve2".into()],
            storages: vec![Storage::new("local", StorageKind::Directory, &content)],
            seeded: false,
            ..Layout::default()
        };
    })
    .await;
    let token = lab.sim.add_token("tf@pve!test", &[Grant::all("/")]);

    for exchange in &exchanges {
        let name = &exchange["name"];
        lab.token = token.clone();
        match exchange["before"].as_str() {
            None => {}
            Some(note) if note.contains("wrong token") => lab.token = "tf@pve!test=wrong".into(),
            Some(note) => {
                let action = if note.ends_with("running") { "start" } else { "stop" };
                let path = format!("/nodes/pve1/qemu/100/status/{action}");
                lab.sim.call("POST", &path, &[]).await.unwrap();
            }
        }
        let reply = perform(&lab, &exchange["request"]).await;
        assert_eq!(stable(&reply.body), stable(&exchange["body"]), "{name}");
        assert_eq!(exchange["status"], reply.status, "{name}");
        assert_eq!(exchange["reason"], reply.reason, "{name}");
        if let Some(log) = exchange["task_log"].as_array() {
            let upid = &reply.body["data"];
            assert_eq!(stable(&lab.finished(upid).await), stable(&exchange["task"]), "{name}");
            let last_line = lab.log(upid).await.pop().into();
            assert_eq!(stable(&last_line), stable(log.last().unwrap()), "{name}");
        }
    }
}
