//! A project for one test or one command.

use anyhow::Result;
use serde_json::json;

use crate::Service::{Keystone, Neutron};
use crate::api::PASSWORD;
use crate::{Cloud, CloudApi, Front, Method, seed};

/// A project, and a user of the same name who holds only `member` in it.
pub struct Tenant {
    pub name: String,
    pub project_id: String,
    pub user_id: String,
    pub api: CloudApi,
}

/// A network with one subnet, joined to `public` by a router.
pub struct Network {
    pub id: String,
    pub subnet_id: String,
}

impl Cloud {
    /// A new, empty project, with a user who is a plain member of it.
    pub async fn add_tenant(&self) -> Result<Tenant> {
        let name = format!("lab-{:.8}", uuid::Uuid::new_v4().to_string());
        let admin = self.admin();
        let project_id =
            admin.create(Keystone, "projects", "project", json!({"name": name})).await?;
        let user = json!({"name": name, "password": PASSWORD});
        let user_id = admin.create(Keystone, "users", "user", user).await?;
        seed::grant(admin, &project_id, &user_id, "member").await?;
        let api = CloudApi::login(self.dir(), &name).await?;
        Ok(Tenant { name, project_id, user_id, api })
    }
}

impl Tenant {
    pub async fn add_network(&self, cidr: &str) -> Result<Network> {
        let api = &self.api;
        let id = api.create(Neutron, "networks", "network", json!({"name": "lab"})).await?;
        let subnet = json!({"network_id": id, "name": "lab", "cidr": cidr, "ip_version": 4});
        let subnet_id = api.create(Neutron, "subnets", "subnet", subnet).await?;
        let public = api.get(Neutron, "networks?name=public").await?;
        let gateway = json!({"network_id": public["networks"][0]["id"]});
        let router = json!({"name": "lab", "external_gateway_info": gateway});
        let router = api.create(Neutron, "routers", "router", router).await?;
        let path = format!("routers/{router}/add_router_interface");
        api.call(Neutron, Method::PUT, &path, json!({"subnet_id": subnet_id})).await?;
        Ok(Network { id, subnet_id })
    }

    /// What an openrc file would set.
    pub fn env(&self, front: &Front) -> Vec<(&'static str, String)> {
        vec![
            ("OS_AUTH_URL", format!("{}/v3", front.origin(Keystone))),
            ("OS_USERNAME", self.name.clone()),
            ("OS_PASSWORD", PASSWORD.into()),
            ("OS_PROJECT_NAME", self.name.clone()),
            ("OS_USER_DOMAIN_NAME", "Default".into()),
            ("OS_PROJECT_DOMAIN_NAME", "Default".into()),
            ("OS_REGION_NAME", seed::REGION.into()),
        ]
    }
}
