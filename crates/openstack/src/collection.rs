use serde_json::{Value, json};

use crate::Service::{self, Cinder, Glance, Neutron, Nova};
use crate::{Object, Request};

/// Where the objects of one kind are, and how they are wrapped.
#[derive(Debug, Clone, Copy)]
pub struct Collection {
    service: Service,
    path: &'static str,
    /// The key around one object. Glance has none.
    key: Option<&'static str>,
    microversion: u32,
}

impl Collection {
    /// 2.46 is the last microversion that shows a server's flavor by its ID.
    pub const SERVERS: Self = Self::new(Nova, "servers", "server", 46);
    pub const FLAVORS: Self = Self::new(Nova, "flavors", "flavor", 61);
    /// From 2.92 on, Nova generates no keys.
    pub const KEYPAIRS: Self = Self::new(Nova, "os-keypairs", "keypair", 10);
    pub const SERVER_GROUPS: Self = Self::new(Nova, "os-server-groups", "server_group", 15);
    pub const VOLUMES: Self = Self::new(Cinder, "volumes", "volume", 0);
    pub const VOLUME_TYPES: Self = Self::new(Cinder, "types", "volume_type", 0);
    pub const IMAGES: Self = Self { service: Glance, path: "images", key: None, microversion: 0 };
    pub const NETWORKS: Self = Self::new(Neutron, "networks", "network", 0);
    pub const SUBNETS: Self = Self::new(Neutron, "subnets", "subnet", 0);
    pub const PORTS: Self = Self::new(Neutron, "ports", "port", 0);
    pub const ROUTERS: Self = Self::new(Neutron, "routers", "router", 0);
    pub const FLOATING_IPS: Self = Self::new(Neutron, "floatingips", "floatingip", 0);
    pub const NETWORK_QUOTAS: Self = Self::new(Neutron, "quotas", "quota", 0);
    pub const COMPUTE_LIMITS: Self = Self::new(Nova, "limits", "limits", 0);
    pub const VOLUME_LIMITS: Self = Self::new(Cinder, "limits", "limits", 0);
    pub const GROUPS: Self = Self::new(Neutron, "security-groups", "security_group", 0);
    pub const RULES: Self = Self::new(Neutron, "security-group-rules", "security_group_rule", 0);

    const fn new(service: Service, path: &'static str, key: &'static str, minor: u32) -> Self {
        Self { service, path, key: Some(key), microversion: minor }
    }

    pub fn all(self) -> Request {
        Request::new(self.service, self.path, self.microversion)
    }

    pub fn one(self, id: &str) -> Request {
        self.all().join(id)
    }

    pub fn create(self, fields: Value) -> Request {
        self.all().post(self.wrap(fields))
    }

    pub fn update(self, id: &str, fields: Value) -> Request {
        self.one(id).put(self.wrap(fields))
    }

    pub fn wrap(self, fields: Value) -> Value {
        match self.key {
            Some(key) => json!({key: fields}),
            None => fields,
        }
    }

    /// The object in a reply.
    pub fn open(self, reply: Object) -> Object {
        match self.key {
            Some(key) => reply.child(key),
            None => reply,
        }
    }

    /// What one object is called in a message.
    pub fn noun(self) -> String {
        self.key.unwrap_or("image").replace('_', " ")
    }

    pub(crate) fn plural(self) -> String {
        self.key.map_or_else(|| self.path.to_owned(), |key| format!("{key}s"))
    }
}
