//! The cloud-init drive: the files on it, and which changes it has not yet seen.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::disks::CLOUDINIT_SIZE;
use super::read::HIDDEN;
use super::values;
use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::{Vm, Volume, sha1};
use crate::schema::{Map, family};
use crate::{BootSource, CloudInit};

const KEYS: [&str; 8] = [
    "cicustom",
    "cipassword",
    "citype",
    "ciuser",
    "ciupgrade",
    "nameserver",
    "searchdomain",
    "sshkeys",
];

pub(super) fn is_key(key: &str) -> bool {
    KEYS.contains(&key) || family(key) == "ipconfig"
}

fn has_drive(vm: &Vm) -> bool {
    vm.drives().iter().any(|drive| drive.is_cloudinit())
}

/// Notes that a key of a running VM is about to differ from what its image was built with.
pub(super) fn record_change(vm: &mut Vm, key: &str, new: Option<&str>) {
    if vm.is_running() && (is_key(key) || key == "name" || family(key) == "net") && has_drive(vm) {
        let old = vm.get(key).map(String::from);
        if vm.cloudinit_built_with.entry(key.into()).or_insert(old).as_deref() == new {
            vm.cloudinit_built_with.remove(key);
        }
    }
}

/// Builds the image afresh. None if the VM has no cloud-init drive.
pub(super) fn rebuild(call: &Call) -> Result<Option<CloudInit>> {
    let vm = call.vm()?;
    let Some(drive) = vm.drives().into_iter().find(|it| it.is_cloudinit() && !it.is_unused())
    else {
        return Ok(None);
    };
    // A volume that is missing, as after a rollback, is made again.
    let (storage, _) = call.parse_volume(drive.file())?;
    call.activate(storage)?;
    let blank = || Volume::new(CLOUDINIT_SIZE, BootSource::Blank);
    call.cluster().volumes.entry(storage.key(&call.node, drive.file())).or_insert_with(blank);
    let files = generate(call, &vm);
    let custom = |part, generated| match vm.prop("cicustom", part) {
        Some(volid) => snippet(call, &volid),
        None => Ok(generated),
    };
    custom("vendor", String::new())?;
    let user_data = custom("user", files.user_data)?;
    let network_config = custom("network", files.network_config)?;
    let meta_data = custom("meta", meta_data(&user_data, &network_config))?;
    call.edit(|vm| vm.cloudinit_built_with.clear())?;
    Ok(Some(CloudInit { user_data, network_config, meta_data }))
}

fn snippet(call: &Call, volid: &str) -> Result<String> {
    if call.parse_volume(volid)?.1.content != "snippets" {
        fail!("{volid} is not in the snippets directory");
    }
    let file = call.existing_volume(volid)?.file;
    Ok(file.map(|file| std::fs::read_to_string(&*file)).transpose()?.unwrap_or_default())
}

fn generate(call: &Call, vm: &Vm) -> CloudInit {
    let (user_data, network_config) = (user_data(call.vmid, vm), network_config(call, vm));
    CloudInit { meta_data: meta_data(&user_data, &network_config), user_data, network_config }
}

fn meta_data(user_data: &str, network_config: &str) -> String {
    format!("instance-id: {}\n", sha1(&format!("{user_data}{network_config}")))
}

fn user_data(vmid: u32, vm: &Vm) -> String {
    let name = vm.get("name").map_or_else(|| format!("VM{vmid}"), String::from);
    let (host, fqdn) = match (name.split_once('.'), vm.get("searchdomain")) {
        (Some((host, _)), _) => (host, name.clone()),
        (None, Some(domain)) => (name.as_str(), format!("{name}.{domain}")),
        (None, None) => (name.as_str(), name.clone()),
    };
    let is_root = vm.get("ciuser") == Some("root");
    let keys = vm.get("sshkeys").map(|keys| {
        let items: String =
            values::ssh_keys(keys).iter().map(|key| format!("\n  - {key}")).collect();
        format!("ssh_authorized_keys:{items}")
    });
    let lines = [
        Some(format!("#cloud-config\nhostname: {host}\nmanage_etc_hosts: true\nfqdn: {fqdn}")),
        vm.get("ciuser").map(|user| format!("user: {user}")),
        is_root.then(|| "disable_root: False".into()),
        vm.get("cipassword").map(|password| format!("password: {password}")),
        keys,
        Some("chpasswd:\n  expire: False".into()),
        (!is_root).then(|| "users:\n  - default".into()),
        (vm.get("ciupgrade") != Some("0")).then(|| "package_upgrade: true".into()),
    ];
    lines.into_iter().flatten().map(|line| line + "\n").collect()
}

/// The `ipconfigN` of NIC `netN`. A gateway without a static address passes the schema, but voids the whole value.
pub(super) fn ip_config(call: &Call, vm: &Vm, nic: &str) -> Option<Map> {
    let key = nic.replace("net", "ipconfig");
    let mut config = call.schema().props(&key, vm.get(&key)?);
    let is_static = |ip: &str| config.get(ip).is_some_and(|address| address.contains('/'));
    if [("gw", "ip"), ("gw6", "ip6")]
        .iter()
        .any(|(gw, ip)| config.contains_key(*gw) && !is_static(ip))
    {
        config.clear();
    } else if config.is_empty() {
        config = [("ip".into(), "dhcp".into()), ("ip6".into(), "dhcp".into())].into();
    }
    Some(config)
}

fn network_config(call: &Call, vm: &Vm) -> String {
    let mut text = String::from("version: 1\nconfig:\n");
    for nic in vm.slots("net") {
        let Some(config) = ip_config(call, vm, &nic) else { continue };
        let mac = vm.prop(&nic, "macaddr").unwrap_or_default().to_lowercase();
        let name = nic.replace("net", "eth");
        text += &format!(
            "    - type: physical\n      name: {name}\n      mac_address: '{mac}'\n      subnets:\n"
        );
        for (ip, gateway, dhcp) in [("ip", "gw", "dhcp4"), ("ip6", "gw6", "dhcp6")] {
            let Some(address) = config.get(ip) else { continue };
            let subnet = match (address.as_str(), address.parse::<Ipv4Net>()) {
                ("dhcp", _) => dhcp.into(),
                ("auto", _) => "ipv6_slaac".into(),
                (_, Ok(net)) => {
                    format!(
                        "static\n        address: '{}'\n        netmask: '{}'",
                        net.addr(),
                        net.netmask()
                    )
                }
                _ => format!("static6\n        address: '{address}'"),
            };
            let gateway = config.get(gateway).map(|gw| format!("        gateway: '{gw}'\n"));
            text += &format!("      - type: {subnet}\n{}", gateway.unwrap_or_default());
        }
    }
    text += "    - type: nameserver\n";
    for (heading, key) in [("address", "nameserver"), ("search", "searchdomain")] {
        if let Some(list) = vm.get(key) {
            text += &format!("      {heading}:\n");
            text.extend(list.split_whitespace().map(|item| format!("      - '{item}'\n")));
        }
    }
    text
}

/// The generated files, whatever `cicustom` says.
pub(crate) fn dump(call: &Call) -> Result<Value> {
    let mut vm = call.vm()?;
    if call.require_on_vm(&["VM.Config.Cloudinit"]).is_err() {
        vm.config.entry("cipassword".into()).and_modify(|password| *password = HIDDEN.into());
    }
    let files = generate(call, &vm);
    Ok(match call.text("type") {
        "user" => files.user_data.into(),
        "network" => files.network_config.into(),
        _ => files.meta_data.into(),
    })
}

pub(crate) async fn regenerate(call: &Call) -> Result<Value> {
    let _lock = call.lock().await?;
    call.unlocked_vm()?;
    rebuild(call)?;
    Ok(Value::Null)
}

pub(crate) fn changes(call: &Call) -> Result<Value> {
    let vm = call.vm()?;
    let shown =
        |key: &str, value: &str| if key == "cipassword" { HIDDEN.to_owned() } else { value.into() };
    let untouched = KEYS.into_iter().filter(|key| !vm.cloudinit_built_with.contains_key(*key));
    let untouched =
        untouched.filter_map(|key| Some(json!({ "key": key, "value": shown(key, vm.get(key)?) })));
    let changed =
        vm.cloudinit_built_with.iter().filter_map(|(key, built)| match (built, vm.get(key)) {
            (_, None) => Some(json!({ "key": key, "delete": 1 })),
            (None, Some(now)) => Some(json!({ "key": key, "pending": shown(key, now) })),
            // The server leaves out a changed name, NIC or address.
            (Some(_), Some(_)) if !KEYS.contains(&key.as_str()) => None,
            (Some(built), Some(now)) => {
                Some(json!({ "key": key, "value": shown(key, built), "pending": shown(key, now) }))
            }
        });
    Ok(changed.chain(untouched).collect())
}
