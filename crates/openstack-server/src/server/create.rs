//! Making a server.

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;
use serde_json::{Value as Json, json};
use slipway_api::Result;
use slipway_openstack::Request;

use super::change::set_tags;
use super::observed::{MARK_PLACE, Server};
use super::ports::{ServerPort, ports};
use super::read::{OF, at_rest, get};
use super::spec::{
    DiskSource, InjectedFile, SchedulerHints, ServerDisk, ServerInterface, ServerNetworks,
    ServerSpec,
};
use super::status::ServerStatus;
use super::{action, groups, power, user_data};
use crate::entries::{extended, without_empty};
use crate::mark::CreationMark;
use crate::operation::Operation;
use crate::volume;

pub struct BootedServer {
    pub server: Server,
    pub ports: Vec<ServerPort>,
}

/// Makes exactly one server, whatever replies are lost, and returns its ID. It refuses if a killed
/// run has left a marked server of that name.
pub async fn create(spec: &ServerSpec, op: &Operation<'_>) -> Result<String> {
    let borrowed =
        spec.disks.iter().filter(|it| it.source == DiskSource::Volume && !it.multiattach);
    for id in borrowed.filter_map(|it| it.source_id.as_ref()).collect::<Vec<_>>() {
        volume::until_free(id, op).await?;
    }
    // Nova takes the name for a pattern.
    let words = spec.name.split(|it: char| !it.is_ascii_alphanumeric());
    let pattern = words.filter(|it| !it.is_empty()).collect::<Vec<_>>().join(".+");
    let listing = OF.all().join("detail").filter("name", pattern);
    let mark = CreationMark::new(MARK_PLACE, op);
    Ok(mark.create(OF, request(spec, mark.text()), listing, &spec.name, op).await?.field("id"))
}

/// Waits for a new server, and gives it the groups, tags and power state of `spec`.
pub async fn finish_boot(id: &str, spec: &ServerSpec, op: &Operation<'_>) -> Result<BootedServer> {
    let mut server = at_rest(id, op).await?;
    if server.status != ServerStatus::Active {
        return Err(action::failure("the server did not boot", &server, op).await);
    }
    let ports = ports(&server, op).await?;
    // Nova gives its groups only to the ports that it makes.
    let has_new_groups = match &spec.security_groups {
        Some(wanted) => groups::set(&server, wanted, op).await?,
        None => false,
    };
    if set_tags(&server, &[], &spec.tags, op).await? || has_new_groups {
        server = get(id, op).await?;
    }
    Ok(BootedServer { server: power::set(server, spec.power, op).await?, ports })
}

/// Call it once the ID is saved, even if the boot has failed.
pub async fn clear_mark(id: &str, op: &Operation<'_>) -> Result<()> {
    op.call(OF.update(id, json!({"description": null}))).await.map(drop)
}

fn request(spec: &ServerSpec, mark: &str) -> Request {
    let any_disk = |has: fn(&ServerDisk) -> bool| spec.disks.iter().any(has);
    let needs = [
        (true, 37, "Creating a server"),
        (any_disk(|it| it.multiattach), 60, "`multiattach`"),
        (any_disk(|it| it.volume_type.is_some()), 67, "`volume_type`"),
        (spec.hypervisor.is_some(), 74, "`hypervisor_hostname`"),
    ];
    let needs = needs.into_iter().filter(|(is_needed, ..)| *is_needed);
    needs.fold(OF.all().post(body(spec, mark)), |request, (_, minor, feature)| {
        request.needs(minor, feature)
    })
}

fn body(spec: &ServerSpec, mark: &str) -> Json {
    let networks = match &spec.networks {
        ServerNetworks::Auto => json!("auto"),
        ServerNetworks::None => json!("none"),
        ServerNetworks::Interfaces(all) => all.iter().map(interface).collect(),
    };
    let file = |it: &InjectedFile| json!({"path": it.path, "contents": BASE64_STANDARD.encode(&it.content)});
    let groups = spec.security_groups.iter().flatten().map(|name| json!({"name": name}));
    let mut body = OF.wrap(without_empty(json!({
        "name": spec.name,
        "description": mark,
        "imageRef": spec.image_id,
        "flavorRef": spec.flavor_id,
        "networks": networks,
        "security_groups": groups.collect::<Json>(),
        "user_data": spec.user_data.as_ref().map(|it| user_data::encoded(it.expose_secret())),
        "config_drive": spec.config_drive.then_some(true),
        "key_name": spec.key_pair,
        "adminPass": spec.admin_password.as_ref().map(ExposeSecret::expose_secret),
        "availability_zone": spec.availability_zone,
        "hypervisor_hostname": spec.hypervisor,
        "metadata": spec.metadata,
        "block_device_mapping_v2": spec.disks.iter().map(disk).collect::<Json>(),
        "personality": spec.files.iter().map(file).collect::<Json>(),
    })));
    if let Some(written) = &spec.scheduler_hints {
        body["os:scheduler_hints"] = hints(written);
    }
    body
}

fn interface(it: &ServerInterface) -> Json {
    match &it.port_id {
        Some(port) => json!({"port": port}),
        None => {
            let address = it.ipv4.as_ref().or(it.ipv6.as_ref());
            without_empty(json!({"uuid": it.network_id, "fixed_ip": address}))
        }
    }
}

fn disk(it: &ServerDisk) -> Json {
    without_empty(json!({
        "source_type": it.source.name(),
        "uuid": it.source_id,
        "destination_type": it.destination.name(),
        "boot_index": it.boot_index,
        "delete_on_termination": it.delete_on_termination,
        "guest_format": it.guest_format,
        "volume_type": it.volume_type,
        "device_type": it.device_type,
        "disk_bus": it.bus,
        "volume_size": it.size_gib,
    }))
}

fn hints(it: &SchedulerHints) -> Json {
    let known = without_empty(json!({
        "group": it.group,
        "different_host": it.different_host,
        "same_host": it.same_host,
        "target_cell": it.target_cell,
        "different_cell": it.different_cell,
    }));
    let mut hints = extended(known, &it.more);
    if !it.query.is_empty() {
        hints["query"] = json!(it.query).to_string().into();
    }
    if let Some(near) = &it.near_host {
        hints["build_near_host_ip"] = near.as_str().into();
        if let Some((address, length)) = near.split_once('/') {
            hints["build_near_host_ip"] = address.into();
            hints["cidr"] = format!("/{length}").into();
        }
    }
    hints
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_set_is_sent() {
        let spec = ServerSpec {
            name: "a".into(),
            flavor_id: "1".into(),
            networks: ServerNetworks::Interfaces(vec![ServerInterface {
                network_id: Some("net".into()),
                ipv6: Some("fd00::2".into()),
                ..Default::default()
            }]),
            disks: vec![ServerDisk { size_gib: Some(2), ..Default::default() }],
            user_data: Some("#cloud".into()),
            scheduler_hints: Some(SchedulerHints {
                query: vec![">=".into(), "$free_ram_mb".into(), "1024".into()],
                near_host: Some("10.0.0.1/24".into()),
                ..Default::default()
            }),
            ..Default::default()
        };
        let disk = json!({
            "source_type": "blank", "destination_type": "volume", "boot_index": 0,
            "delete_on_termination": false, "volume_size": 2,
        });
        let server = json!({
            "name": "a", "description": "mark", "flavorRef": "1", "user_data": "I2Nsb3Vk",
            "networks": [{"uuid": "net", "fixed_ip": "fd00::2"}], "block_device_mapping_v2": [disk],
        });
        let query = r#"[">=","$free_ram_mb","1024"]"#;
        let hints = json!({"query": query, "build_near_host_ip": "10.0.0.1", "cidr": "/24"});
        assert_eq!(body(&spec, "mark"), json!({"server": server, "os:scheduler_hints": hints}));
    }
}
