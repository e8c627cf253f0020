//! What an operator would set up.

use anyhow::Result;
use serde_json::json;

use crate::CloudApi;
use crate::Method;
use crate::Service::{Cinder, Glance, Keystone, Neutron, Nova, Placement};

pub(crate) const REGION: &str = "RegionOne";

pub(crate) async fn catalog(admin: &CloudApi) -> Result<()> {
    for (service, kind, path) in [
        (Glance, "image", ""),
        (Placement, "placement", ""),
        (Nova, "compute", "/v2.1"),
        (Neutron, "network", ""),
        (Cinder, "block-storage", "/v3"),
        (Cinder, "volumev3", "/v3"),
    ] {
        let entry = json!({"name": service.name(), "type": kind});
        let id = admin.create(Keystone, "services", "service", entry).await?;
        let url = format!("{}{path}", service.origin());
        let endpoint =
            json!({"service_id": id, "interface": "public", "region_id": REGION, "url": url});
        admin.create(Keystone, "endpoints", "endpoint", endpoint).await?;
    }
    // The services call each other as this same administrator.
    let token = admin.request(Keystone, Method::GET, "auth/tokens");
    let token: serde_json::Value =
        token.header("x-subject-token", admin.token()).send().await?.json().await?;
    let id = |of: &str| token["token"][of]["id"].as_str().unwrap_or_default();
    grant(admin, id("project"), id("user"), "service").await
}

pub(crate) async fn grant(admin: &CloudApi, project: &str, user: &str, role: &str) -> Result<()> {
    let roles = admin.get(Keystone, &format!("roles?name={role}")).await?;
    let role = roles["roles"][0]["id"].as_str().unwrap_or_default();
    let path = format!("projects/{project}/users/{user}/roles/{role}");
    admin.call(Keystone, Method::PUT, &path, json!(null)).await.map(drop)
}

pub(crate) async fn offerings(admin: &CloudApi) -> Result<()> {
    for (name, vcpus, ram, disk) in [("m1.small", 1, 2048, 20), ("m1.medium", 2, 4096, 40)] {
        let flavor = json!({"name": name, "vcpus": vcpus, "ram": ram, "disk": disk});
        admin.create(Nova, "flavors", "flavor", flavor).await?;
    }
    admin.add_image("lab-image").await?;
    let public = json!({"name": "public", "router:external": true});
    let public = admin.create(Neutron, "networks", "network", public).await?;
    // A range that is set aside for tests. The subnet behind it is a row in a database.
    let subnet = json!({"network_id": public, "name": "public", "cidr": "198.19.0.0/22", "ip_version": 4, "enable_dhcp": false});
    admin.create(Neutron, "subnets", "subnet", subnet).await.map(drop)
}
