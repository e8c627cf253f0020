//! What a hypervisor would be told to run for a project.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::Service::{Cinder, Glance, Neutron, Nova};
use crate::{Cloud, CloudApi, Tenant};

#[derive(Clone)]
pub struct Guest {
    pub hostname: String,
    /// The name of the image that its disk was made from, or nothing if that is gone.
    pub image: String,
    /// Its first fixed one.
    pub address: Option<Ipv4Addr>,
    pub user_data: Vec<u8>,
    pub public_key: Option<String>,
    pub is_on: bool,
    pub reboots: usize,
    pub rebuilds: usize,
}

pub struct ServerList {
    /// Only an administrator sees user data.
    admin: CloudApi,
    member: CloudApi,
    dir: PathBuf,
    user: String,
    /// Each server as it was last listed, and what was read of it then.
    known: HashMap<String, (Value, Guest)>,
}

impl ServerList {
    pub fn new(cloud: &Cloud, tenant: &Tenant) -> Self {
        let (admin, member) = (cloud.admin().clone(), tenant.api.clone());
        Self {
            admin,
            member,
            dir: cloud.dir().into(),
            user: tenant.name.clone(),
            known: HashMap::new(),
        }
    }

    /// A token lasts for an hour.
    pub async fn log_in_again(&mut self) -> Result<()> {
        self.admin = CloudApi::login(&self.dir, "admin").await?;
        self.member = CloudApi::login(&self.dir, &self.user).await?;
        Ok(())
    }

    /// By ID. A server in the middle of a task stays as it was before that.
    pub async fn guests(&mut self) -> Result<HashMap<String, Guest>> {
        let listed = self.member.get(Nova, "servers/detail").await?;
        let servers = || items(&listed["servers"]);
        self.known.retain(|id, _| servers().any(|server| server["id"] == *id));
        for server in servers().filter(|server| server["OS-EXT-STS:task_state"].is_null()) {
            let id = text(&server["id"]);
            if self.known.get(id).is_none_or(|(seen, _)| seen != server) {
                let guest = self.read(id).await?;
                self.known.insert(id.into(), (server.clone(), guest));
            }
        }
        Ok(self.known.iter().map(|(id, (_, guest))| (id.clone(), guest.clone())).collect())
    }

    /// The fixed address behind each floating one.
    pub async fn floating_addresses(&self) -> Result<BTreeMap<Ipv4Addr, Ipv4Addr>> {
        let listed = self.member.get(Neutron, "floatingips").await?;
        let pair =
            |it: &Value| address(&it["floating_ip_address"]).zip(address(&it["fixed_ip_address"]));
        Ok(items(&listed["floatingips"]).filter_map(pair).collect())
    }

    async fn read(&self, id: &str) -> Result<Guest> {
        let server = self.admin.get(Nova, &format!("servers/{id}")).await?["server"].take();
        let actions = self.member.get(Nova, &format!("servers/{id}/os-instance-actions")).await?;
        let count =
            |name| items(&actions["instanceActions"]).filter(|it| it["action"] == name).count();
        let (reboots, rebuilds) = (count("reboot"), count("rebuild"));
        let networks = server["addresses"].as_object().into_iter().flat_map(|it| it.values());
        let mut fixed = networks.flat_map(items).filter(|it| it["OS-EXT-IPS:type"] == "fixed");
        let address = fixed.find_map(|it| address(&it["addr"]));
        // A disk outlives its image and its key pair.
        let (image, public_key) = match self.known.get(id) {
            Some((_, old)) if old.rebuilds == rebuilds => {
                (old.image.clone(), old.public_key.clone())
            }
            _ => (self.image(&server).await.unwrap_or_default(), self.public_key(&server).await),
        };
        Ok(Guest {
            hostname: text(&server["OS-EXT-SRV-ATTR:hostname"]).into(),
            image,
            address,
            user_data: BASE64_STANDARD.decode(text(&server["OS-EXT-SRV-ATTR:user_data"]))?,
            public_key,
            is_on: matches!(text(&server["status"]), "ACTIVE" | "VERIFY_RESIZE"),
            reboots,
            rebuilds,
        })
    }

    async fn image(&self, server: &Value) -> Option<String> {
        if let Some(id) = server["image"]["id"].as_str() {
            let image = self.admin.get(Glance, &format!("images/{id}")).await.ok()?;
            return Some(text(&image["name"]).into());
        }
        for attached in items(&server["os-extended-volumes:volumes_attached"]) {
            let path = format!("volumes/{}", text(&attached["id"]));
            let volume = self.member.get(Cinder, &path).await.ok()?;
            if let Some(name) = volume["volume"]["volume_image_metadata"]["image_name"].as_str() {
                return Some(name.into());
            }
        }
        None
    }

    async fn public_key(&self, server: &Value) -> Option<String> {
        let path = format!("os-keypairs/{}", server["key_name"].as_str()?);
        Some(text(&self.member.get(Nova, &path).await.ok()?["keypair"]["public_key"]).trim().into())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn address(value: &Value) -> Option<Ipv4Addr> {
    text(value).parse().ok()
}
