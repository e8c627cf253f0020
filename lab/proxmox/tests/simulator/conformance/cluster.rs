//! Replays the exchanges recorded from a running two-node cluster, whose guests ran in QEMU.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use regex::Regex;
use serde_json::Value;
use slipway_lab_proxmox::{
    Effect, Fault, Gate, Grant, GuestOs, GuestSpec, Guests, Interface, Layout, Storage, StorageKind,
};

use super::handlers::{perform, recorded, stable};
use crate::files::serve_once;
use crate::lab::{Lab, Reply, qcow2, send};

/// The VM that ran Linux. The others ran a boot sector that halts.
const LINUX: u32 = 110;
const NEEDS_A_STOP: &str = "long shutdown";

/// What tells one installation, or one moment, from another.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        "^PVE:bob@pve:.*",
        "^[0-9A-F]{8}:[^:]+$",
        "^([0-9A-F]{2}:){31}[0-9A-F]{2}$",
        "^bc:24:11(:[0-9a-f]{2}){3}$",
        "got '[0-9a-f]{32}'",
    ];
    Regex::new(&parts.join("|")).unwrap()
});
const FIGURES: &str = "cpu disk netin netout uptime rx-bytes rx-packets tx-bytes tx-packets";

#[derive(Default)]
struct Recorded {
    has_booted: AtomicBool,
}

#[async_trait]
impl Guests for Recorded {
    async fn start(&self, spec: GuestSpec) -> io::Result<GuestOs> {
        Ok(if spec.vmid == LINUX { GuestOs::Running } else { GuestOs::Absent })
    }

    async fn stop(&self, _: u32) {}

    async fn destroy(&self, _: u32) {}

    async fn releases_devices(&self, vmid: u32) -> bool {
        vmid == LINUX
    }

    async fn agent(&self, spec: &GuestSpec) -> Option<Vec<Interface>> {
        let mut interfaces = spec.interfaces();
        interfaces[0].addresses.push("::1/128".parse().unwrap());
        let reported = ["10.9.0.185/24", "fe80::be24:11ff:fe3d:30b7/64"];
        interfaces[1].addresses = reported.map(|address| address.parse().unwrap()).into();
        self.has_booted.load(Ordering::SeqCst).then_some(interfaces)
    }
}

/// Beyond what [`stable`] masks: secrets, statistics, capacities, and the release, which is 9.1 here.
fn comparable(value: &Value) -> Value {
    fn mask(value: &Value) -> Value {
        let Value::Object(fields) = value else {
            return match value {
                Value::String(text) => VARYING.replace_all(text, "*").into(),
                Value::Array(items) => items.iter().map(mask).collect(),
                other => other.clone(),
            };
        };
        let field = |(name, field): (&String, &Value)| {
            let is_figure = FIGURES.split(' ').any(|figure| figure == name)
                || (name == "maxdisk" && value["type"] == "storage");
            let masked = match (name.as_str(), field) {
                (_, Value::Number(_)) if is_figure => 0.into(),
                ("release" | "version" | "repoid", Value::String(_)) => "*".into(),
                ("content", Value::String(list)) => {
                    list.split(',').collect::<std::collections::BTreeSet<_>>().into_iter().collect()
                }
                _ => mask(field),
            };
            (name.clone(), masked)
        };
        fields.iter().map(field).collect()
    }
    stable(&mask(value))
}

/// The privileges that the manual grants, but for two that the recorded users lacked.
fn recorded_role() -> Grant {
    let manual = include_str!("../../../../../docs/proxmox.md");
    let (_, rest) = manual.split_once("--privs \"").unwrap();
    let words = rest.split('"').next().unwrap().split_whitespace();
    let was_held = |word: &&str| !["\\", "Sys.Audit", "Mapping.Use"].contains(word);
    Grant::new("/", &words.filter(was_held).collect::<Vec<_>>())
}

async fn cluster(guests: Arc<Recorded>) -> Lab {
    let directory = |id, content: &[&str]| Storage::new(id, StorageKind::Directory, content);
    let storages = vec![
        directory("local", &["images", "import", "iso", "snippets", "vztmpl"]),
        directory("local-lvm", &["images"]),
        Storage { shared: true, ..directory("shared", &["images", "import", "iso"]) },
        directory("only1", &["images"]).only_on(&["pve01"]),
        directory("only2", &["images"]).only_on(&["pve02"]),
    ];
    let nodes = vec!["pve01".into(), "pve02".into()];
    let lab = Lab::with(|options| {
        (options.guests, options.qemu) = (guests, Some("10.0.13"));
        options.layout = Layout { nodes, storages, seeded: false, ..Layout::default() };
    })
    .await;
    lab.sim.add_file("pve01", "shared:import/halt.raw", &[1; 1 << 20]).unwrap();
    lab.sim.add_file("pve01", "shared:import/guest.qcow2", &qcow2(64 << 20, 512)).unwrap();
    lab.sim.call("POST", "/pools", &[("poolid", "team")]).await.unwrap();
    lab.sim.add_user("team@pve", &[Grant::all("/pool/team")]);
    lab
}

/// Serves the file that the recorded URL names.
async fn serve(url: &str) -> String {
    let iso = vec![1; 358_400];
    match url.rsplit('/').next().unwrap() {
        "small.iso" | "tiny.raw.zst" => serve_once("200 OK", iso).await,
        "tiny.qcow2" => serve_once("200 OK", qcow2(64 << 20, 24_248_320)).await,
        "small.iso.gz" => {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            packer.write_all(&iso).unwrap();
            serve_once("200 OK", packer.finish().unwrap()).await
        }
        _ => serve_once("404 File not found", Vec::new()).await,
    }
}

/// Sends the request without the token: with a login's ticket, if there is one.
async fn perform_as(lab: &Lab, request: &Value, login: Option<&Value>, has_csrf: bool) -> Reply {
    let (method, path) = (request["method"].as_str().unwrap(), request["path"].as_str().unwrap());
    let mut sent = lab.anonymous(method, path, &[]);
    if request["form"].is_object() {
        sent = sent.form(&request["form"]);
    }
    if let Some(login) = login {
        sent =
            sent.header("Cookie", format!("PVEAuthCookie={}", login["ticket"].as_str().unwrap()));
        if has_csrf {
            sent =
                sent.header("CSRFPreventionToken", login["CSRFPreventionToken"].as_str().unwrap());
        }
    }
    send(sent).await.unwrap()
}

async fn log_in(lab: &Lab, user: &str, password: &str) -> Value {
    let form = [("username", user), ("password", password)];
    send(lab.anonymous("POST", "/access/ticket", &form)).await.unwrap().data()
}

/// The recorded QEMU did not answer the server's question about its disks' traffic.
fn without_disk_traffic(mut body: Value, request: &Value) -> Value {
    if request["path"].as_str().unwrap().ends_with("/status/current") {
        body["data"]
            .as_object_mut()
            .unwrap()
            .retain(|name, _| !matches!(&**name, "diskread" | "diskwrite"));
    }
    body
}

#[tokio::test]
#[ignore = "needs CONFORMANCE_DIR"]
async fn answers_as_the_real_cluster_did() {
    let exchanges = recorded("pve-9.2-recorded-exchanges-2.json");
    assert_eq!(exchanges.len(), 77);
    let guests = Arc::new(Recorded::default());
    let mut lab = cluster(guests.clone()).await;
    let token = lab.sim.add_token("terraform@pve!slipway", &[recorded_role()]);
    let password = lab.sim.add_user("bob@pve", &[recorded_role()]);
    let bob = log_in(&lab, "bob@pve", &password).await;
    let root = log_in(&lab, "root@pam", &lab.sim.root_password()).await;

    let mut differences = Vec::new();
    let mut compare = |exchange: &Value, part: &str, seen: Value, real: &Value| {
        let (seen, real) = (comparable(&seen), comparable(real));
        if seen != real {
            differences
                .push(format!("{}, {part}:\n  here {seen}\n  real {real}", exchange["name"]));
        }
    };
    let mut tasks = Vec::new();
    for exchange in &exchanges {
        let mut request = exchange["request"].clone();
        match request["form"]["password"].as_str() {
            Some("wrong") | None => {}
            Some(ticket) if ticket.starts_with("PVE:") => {
                request["form"]["password"] = bob["ticket"].clone()
            }
            Some(_) => request["form"]["password"] = password.as_str().into(),
        }
        if let Some(url) = exchange["request"]["form"]["url"].as_str() {
            request["form"]["url"] = serve(url).await.into();
        }
        let note = exchange["before"].as_str().unwrap_or_default();
        if note.contains("ha-manager add") {
            let resource = [("sid", "vm:102"), ("state", "stopped")];
            lab.sim.call("POST", "/cluster/ha/resources", &resource).await.unwrap();
        }
        if note.contains("has booted") {
            guests.has_booted.store(true, Ordering::SeqCst);
        }
        // However slow this machine is, that shutdown must still be running when the stop comes.
        let is_held = exchange["name"] == NEEDS_A_STOP;
        let gate = Gate::new();
        if is_held {
            lab.sim.inject(Fault::on("POST", "/**", Effect::HoldTask(gate.clone())));
        }
        lab.sim.refresh_statistics();

        lab.token = token.clone();
        let reply = match note {
            _ if note.starts_with("no token") => perform_as(&lab, &request, None, false).await,
            _ if note.starts_with("ticket") => perform_as(&lab, &request, Some(&bob), false).await,
            _ if note.starts_with("as root") => perform_as(&lab, &request, Some(&root), true).await,
            _ => perform(&lab, &request).await,
        };
        // That token may not follow root's task.
        lab.token = lab.sim.api_token();
        compare(exchange, "status", reply.status.into(), &exchange["status"]);
        compare(exchange, "reason", reply.reason.into(), &exchange["reason"]);
        let body = without_disk_traffic(reply.body.clone(), &request);
        compare(exchange, "body", body, &exchange["body"]);
        if exchange["task"].is_object() && reply.status == 200 {
            if is_held {
                gate.reached().await;
            } else {
                lab.finished(&reply.body["data"]).await;
            }
            tasks.push((exchange, reply.body["data"].clone()));
        }
    }
    for (exchange, upid) in tasks {
        compare(exchange, "task", lab.finished(&upid).await, &exchange["task"]);
        let real = exchange["task_log"].as_array().unwrap().last().unwrap();
        compare(exchange, "log", lab.log(&upid).await.pop().into(), real);
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
