//! The server engine, called with no provider in front of it.

use std::time::Duration;

use serde_json::json;
use slipway_api::Result;
use slipway_lab::cloud::Service::Neutron;
use slipway_openstack_server::server::{
    self, ResizeConfirmation, ServerDeletion, ServerInterface, ServerNetworks, ServerPower,
    ServerProperties, ServerSpec, ServerStatus,
};
use slipway_openstack_server::{OpenStackSettings, Operation, lookup};
use slipway_wait::Deadline;

use crate::support::cloud::Site;

#[test]
#[ignore = "needs root"]
fn a_server_is_made_changed_rebuilt_and_deleted_from_plain_values() {
    let site = Site::start();
    let member = site.member();
    let network = member.get(Neutron, "networks?name=lab")["networks"][0]["id"].take();
    let port = member.create(Neutron, "ports", "port", json!({"network_id": network}));
    let group = member.create(Neutron, "security-groups", "security_group", json!({"name": "b"}));
    let (image, before) = (site.admin().add_image(&site.own("next")), site.inventory());
    let environment = site.openstack().tenant.env(&site.openstack().front).into_iter().collect();
    let connection = OpenStackSettings::default().connect(&environment).unwrap();

    let life = async {
        let deadline = Deadline::new(Duration::from_secs(500), Default::default());
        let op = &Operation::new(&connection, None, deadline);
        let network_id = Some(lookup::network_id("lab", op).await?);
        let interface = ServerInterface { network_id, ..Default::default() };
        let spec = ServerSpec {
            name: "a".into(),
            image_id: Some(lookup::image_id("lab-image", op).await?),
            flavor_id: lookup::flavor_id("m1.small", op).await?,
            networks: ServerNetworks::Interfaces(vec![interface]),
            ..Default::default()
        };
        let id = &server::create(&spec, op).await?;
        let booted = server::finish_boot(id, &spec, op).await?;
        assert!(booted.server.is_marked);
        assert_eq!(booted.ports[0].network_name.as_deref(), Some("lab"));
        server::clear_mark(id, op).await?;

        let rebuilt = server::rebuild(id, &image, op).await?;
        assert_eq!((rebuilt.image_id.as_ref(), rebuilt.is_marked), (Some(&image), false));
        server::attach_port(id, &port, op).await?;
        assert_eq!(server::ports(&rebuilt, op).await?.len(), 2);
        server::detach_port(id, &port, op).await?;
        assert_eq!(server::ports(&rebuilt, op).await?, booted.ports);

        let prior =
            ServerProperties { name: spec.name, flavor_id: spec.flavor_id, ..Default::default() };
        let wanted = ServerProperties {
            security_groups: Some(vec![group]),
            power: Some(ServerPower::Paused),
            ..prior.clone()
        };
        let changed =
            server::change(rebuilt, &prior, &wanted, ResizeConfirmation::ByUs, op).await?;
        assert_eq!(changed.status, ServerStatus::Paused);
        assert_eq!(changed.security_groups.unwrap(), ["b"]);

        server::delete(id, &ServerDeletion::default(), &mut Vec::new(), op).await?;
        assert!(server::find(id, op).await?.is_none());
        Result::<()>::Ok(())
    };
    site.wait(life).unwrap();
    assert_eq!(site.inventory(), before);
}
