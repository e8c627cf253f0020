//! What is compared of an answer. Things that change independently of one another are separate
//! facts, and each fact must take its recorded values in the recorded order.
//!
//! Left out everywhere: IDs, PIDs, sizes, times and versions of resources, which differ between any
//! two runs; the Node's labels, which the recording cuts short; and what `staticPods` says of the
//! controller manager and the scheduler, whose short states Talos's slow poll catches by chance.

use serde_json::{Value, json};

/// Each is a name and a value.
pub fn facts(subject: &str, answer: &Value) -> Vec<(String, String)> {
    let whole = |value: Value| vec![(subject.to_owned(), value.to_string())];
    if answer["code"] != "OK" {
        return whole(json!([answer["code"], answer["message"]]));
    }
    let (reply, entry) = (&answer["reply"], &answer["reply"][0][0]);
    let items = || reply.as_array().into_iter().flatten();
    match subject {
        "ServiceList" => items().map(service).collect(),
        "MachineStatuses" => machine_status(&spec(&reply[0])),
        "AddressStatuses" => {
            items().map(|it| (text(&it["id"]).into(), sorted(&spec(it)))).collect()
        }
        "Nodenames" => whole(items().map(|it| sorted(&spec(it))).collect()),
        "NodeStatuses" => {
            whole(items().map(|it| lines(it, &["nodeReady:", "unschedulable:"])).collect())
        }
        "APIServerConfigs" => {
            whole(items().map(|it| lines(it, &["image:", "localPort:", "no-such-flag:"])).collect())
        }
        "MachineConfigs" | "SystemInformations" | "StaticPodStatuses" => {
            whole(items().map(|it| any_control_plane(text(&it["id"]))).collect())
        }
        "Disks" => {
            whole(json!([items().filter(|it| it["id"].is_string()).count(), entry["disks"]]))
        }
        "ApplyConfiguration" => {
            let details = text(&reply[0]["modeDetails"]).split("diff:").next();
            whole(json!([reply[0]["mode"], details, reply[0]["warnings"]]))
        }
        "List" => whole(reply.clone()),
        "Read" => whole(
            items().map(|it| text(it).replace(|c: char| c.is_ascii_hexdigit(), "x")).collect(),
        ),
        "Version" => {
            let version = pick(&entry["version"], &["tag", "os", "arch"]);
            whole(json!([version, pick(&entry["platform"], &["name", "mode"]), entry["features"]]))
        }
        "EtcdMemberList" => {
            let members = entry["members"].as_array().unwrap().iter();
            let fields = ["peerUrls", "hostname", "clientUrls", "isLearner"];
            let mut members: Vec<_> = members.map(|member| pick(member, &fields)).collect();
            members.sort_by_key(Value::to_string);
            whole(members.into())
        }
        "EtcdStatus" => whole(pick(&entry["memberStatus"], &["isLearner", "errors"])),
        "EtcdForfeitLeadership" => whole(any_control_plane(text(&entry["member"])).into()),
        _ => whole("OK".into()),
    }
}

fn service(service: &Value) -> (String, String) {
    let health = pick(&service["health"], &["unknown", "healthy", "lastMessage"]);
    let words = text(&service["last_event"]).split_whitespace();
    let event: Vec<_> = words.map(|word| word.replace(|c: char| c.is_ascii_digit(), "")).collect();
    (
        text(&service["id"]).into(),
        format!("{} {health} {}", text(&service["state"]), event.join(" ")),
    )
}

fn machine_status(spec: &Value) -> Vec<(String, String)> {
    let unmet = spec["status"]["unmetConditions"].as_array().unwrap();
    assert_eq!(spec["status"]["ready"], unmet.is_empty());
    let reason = |name: &str| {
        let condition = unmet.iter().find(|condition| condition["name"] == name);
        condition.map_or("met".into(), |it| any_control_plane(text(&it["reason"])))
    };
    let pods = reason("staticPods");
    let api_server = pods.split(", ").find(|it| it.contains("kube-apiserver")).unwrap_or("met");
    vec![
        ("services".into(), format!("{}: {}", text(&spec["stage"]), reason("services"))),
        ("staticPods".into(), api_server.into()),
        ("nodeReady".into(), reason("nodeReady")),
    ]
}

/// To save starting more of them, one control plane plays the part of another.
fn any_control_plane(text: &str) -> String {
    ["cp1", "cp2", "cp3"].iter().fold(text.into(), |text, name| text.replace(name, "cp"))
}

/// For a spec that the recording cuts short. An image's registry is left out.
fn lines(resource: &Value, keys: &[&str]) -> Value {
    let lines = || text(&resource["spec"]).lines().map(str::trim);
    let value =
        |key: &&str| lines().find_map(|line| line.strip_prefix(key)?.trim().rsplit('/').next());
    keys.iter().map(|key| value(key).map(|it| it.trim_matches('"'))).collect()
}

fn spec(resource: &Value) -> Value {
    serde_saphyr::from_str(text(&resource["spec"])).unwrap()
}

fn sorted(object: &Value) -> String {
    let mut fields: Vec<_> = object.as_object().unwrap().iter().collect();
    fields.sort_by_key(|(key, _)| *key);
    json!(fields).to_string()
}

fn pick(object: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| object[key].clone()).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
