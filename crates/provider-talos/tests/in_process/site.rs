//! A project, an Image Factory and simulated machines, on a subnet of their own.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use ipnet::Ipv4Net;
use serde_json::Value;
use slipway_driver::{Clock, Project};
use slipway_lab_factory::Factory;
use slipway_lab_talos::{Fleet, FleetOptions, Hardware, Mode, Node};
use slipway_provider_talos::Talos;

pub const SECRETS: &str = "talos_machine_secrets.this";
pub const STATIC_ADDRESS: &str = r#"config_patches = [yamlencode({ machine = { network = {
    interfaces = [{ interface = "eth0", addresses = ["NET.${each.key}/24"] }] } } })]"#;

pub struct Site {
    pub project: Project,
    pub fleet: Fleet,
    pub factory: Arc<Factory>,
    posts: Arc<Mutex<Vec<u16>>>,
    /// Keeps other tests out of the subnet.
    _claim: TcpListener,
    subnet: u8,
    pub clock: Clock,
}

impl Deref for Site {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Site {
    /// `NET.` in `hcl` stands for the subnet, as in `NET.11`.
    pub fn new(hcl: &str) -> Self {
        let gateway = |subnet| Ipv4Addr::new(127, 79, subnet, 1);
        let claim = |subnet| Some((subnet, TcpListener::bind((gateway(subnet), 8006)).ok()?));
        let (subnet, _claim) = (0..=u8::MAX).find_map(claim).expect("a subnet is free");

        let (clock, posts) = (Clock::paused(), Arc::<Mutex<Vec<u16>>>::default());
        let heard = posts.clone();
        let on_request = move |method: &str, _: &str, status| {
            heard.lock().unwrap().extend((method == "POST").then_some(status));
        };
        let factory = clock.wait(Factory::start(gateway(subnet), Arc::new(on_request))).unwrap();
        let project = project(&clock, subnet, &factory, hcl);
        let options = FleetOptions {
            request_log: Some(project.path("requests.jsonl")),
            ..FleetOptions::new(tools(), Ipv4Net::new(gateway(subnet), 24).unwrap().trunc())
        };
        let fleet = clock.wait(async { Fleet::start(options) }).unwrap();
        let factory = Arc::new(factory);
        fleet.pull_through(factory.clone());
        Self { project, fleet, factory, posts, _claim, subnet, clock }
    }

    /// `hcl` gets the hosts as `local.hosts`. No machine is powered on.
    pub fn declaring(hcl: &str, hosts: &[u8]) -> Self {
        let hosts: Vec<_> = hosts.iter().map(u8::to_string).collect();
        Self::new(&format!("locals {{ hosts = toset({hosts:?}) }}\n{hcl}"))
    }

    /// Each host is a machine in maintenance mode.
    pub fn with_machines(hcl: &str, hosts: &[u8]) -> Self {
        let site = Self::declaring(hcl, hosts);
        hosts.iter().for_each(|host| drop(site.add_machine(site.hardware(*host))));
        site
    }

    /// The same configuration, with no state.
    pub fn other_project(&self) -> Project {
        project(&self.clock, self.subnet, &self.factory, &self.read("main.tf"))
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Adds arguments at `# more`.
    pub fn add(&self, arguments: &str) {
        self.edit("# more", &format!("{arguments}\n# more"));
    }

    pub fn address(&self, host: u8) -> Ipv4Addr {
        Ipv4Addr::new(127, 79, self.subnet, host)
    }

    pub fn hardware(&self, host: u8) -> Hardware {
        Hardware::new(self.address(host))
    }

    pub fn add_machine(&self, hardware: Hardware) -> Node {
        let machine = self.clock.wait(self.fleet.add(hardware)).unwrap();
        self.clock.wait(machine.wait_for(Mode::Maintenance));
        machine
    }

    pub fn config_of(&self, host: u8) -> String {
        self.fleet.node(self.address(host)).unwrap().applied_config().unwrap()
    }

    /// How often a method of the Talos API has succeeded.
    pub fn calls(&self, method: &str) -> usize {
        let log = self.read("requests.jsonl");
        let calls = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        calls.filter(|call| call["method"] == method && call["status"] == 0).count()
    }

    /// The status of each POST to the factory.
    pub fn posts(&self) -> Vec<u16> {
        self.posts.lock().unwrap().clone()
    }
}

fn project(clock: &Clock, subnet: u8, factory: &Factory, hcl: &str) -> Project {
    let mut project = Project::new(clock).with::<Talos>();
    project.set_network(&format!("127.79.{subnet}."));
    project.set_env("TALOS_IMAGE_FACTORY_URL", factory.url());
    project.write(hcl);
    project
}

pub fn tools() -> PathBuf {
    std::env::var_os("SLIPWAY_TOOLS").expect("no pinned tools: run `make check`").into()
}
