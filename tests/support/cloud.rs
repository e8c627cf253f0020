//! A project of the test's own, in a real OpenStack that all tests of a binary share.

use std::ops::Deref;
use std::sync::LazyLock;

use serde_json::Value;
use slipway_lab::cloud::{Cloud, CloudApi, Method, Service, missing_requirement};
use slipway_lab::{OpenStack, Options};

use super::hosts::with_hosts;
use super::{Cli, Project, World};

/// It ends with the process.
static CLOUD: LazyLock<Cloud> = LazyLock::new(|| {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(Cloud::start(&Options::default().tools)).unwrap()
});

pub struct Site(World);

impl Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Site {
    pub fn start() -> Self {
        Self::with(Options::default())
    }

    pub fn with_hosts() -> Self {
        Self::with(with_hosts())
    }

    pub fn with(options: Options) -> Self {
        if let Some(cause) = missing_requirement(&options.tools) {
            panic!("{cause}");
        }
        let running_cloud = options.running_cloud.clone().or_else(|| Some(CLOUD.dir().into()));
        Self(World::with(Options { openstack: true, running_cloud, ..options }))
    }

    pub fn openstack(&self) -> &OpenStack {
        self.lab().openstack().unwrap()
    }

    pub fn member(&self) -> Caller<'_> {
        Caller(self, &self.openstack().tenant.api)
    }

    pub fn admin(&self) -> Caller<'_> {
        Caller(self, self.openstack().cloud.admin())
    }

    /// A name that no other test's is, for what all projects see.
    pub fn own(&self, name: &str) -> String {
        format!("{name}-{}", self.openstack().tenant.name)
    }

    /// Everything that the project owns, as `servers/web`.
    pub fn inventory(&self) -> Vec<String> {
        let project = &self.openstack().tenant.project_id;
        let neutron = ["networks", "subnets", "ports", "routers", "floatingips", "security-groups"];
        let neutron =
            neutron.map(|kind| (Service::Neutron, format!("{kind}?project_id={project}")));
        let others = [
            (Service::Nova, "servers".to_owned()),
            (Service::Nova, "os-server-groups".into()),
            (Service::Nova, "os-keypairs".into()),
            (Service::Cinder, "volumes".into()),
            (Service::Glance, format!("images?owner={project}")),
        ];
        let mut owned = Vec::new();
        for (service, path) in neutron.into_iter().chain(others) {
            let Value::Object(page) = self.member().get(service, &path) else { panic!("{path}") };
            for (kind, list) in page.iter().filter(|(kind, _)| !kind.ends_with("_links")) {
                let names = list
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|it| it["name"].as_str().unwrap_or_default());
                // Neutron makes this group when it first needs it.
                owned.extend(
                    names.filter(|name| *name != "default").map(|name| format!("{kind}/{name}")),
                );
            }
        }
        owned.sort();
        owned
    }

    /// examples/k3s-openstack, on a new network of this range.
    pub fn k3s_example(&self, cli: Cli, range: &str) -> Project {
        let network = self.wait(self.openstack().tenant.add_network(range)).unwrap();
        let project = self.example(cli, "k3s-openstack");
        let (id, subnet) = (network.id, network.subnet_id);
        project.put(
            "terraform.tfvars",
            &format!("network_id = {id:?}\nsubnet_id = {subnet:?}\nimage_name = \"lab-image\"\nadmin_cidr = \"192.0.2.0/24\""),
        );
        project
    }
}

/// Calls that go past the provider and the proxy.
pub struct Caller<'a>(&'a World, &'a CloudApi);

impl Caller<'_> {
    #[track_caller]
    pub fn call(&self, service: Service, method: Method, path: &str, body: Value) -> Value {
        self.0.wait(self.1.call(service, method, path, body)).unwrap()
    }

    #[track_caller]
    pub fn get(&self, service: Service, path: &str) -> Value {
        self.call(service, Method::GET, path, Value::Null)
    }

    #[track_caller]
    pub fn delete(&self, service: Service, path: &str) {
        self.call(service, Method::DELETE, path, Value::Null);
    }

    #[track_caller]
    pub fn create(&self, service: Service, path: &str, key: &str, fields: Value) -> String {
        self.0.wait(self.1.create(service, path, key, fields)).unwrap()
    }

    pub fn add_image(&self, name: &str) -> String {
        self.0.wait(self.1.add_image(name)).unwrap()
    }

    /// Polls an object until `holds`. One that is gone is null.
    #[track_caller]
    pub fn until(&self, service: Service, path: &str, holds: impl Fn(&Value) -> bool) {
        self.0.wait(async {
            while !holds(&self.1.get(service, path).await.unwrap_or_default()) {
                tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            }
        });
    }
}
