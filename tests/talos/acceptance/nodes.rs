//! Four machines that the user lends: they are taken only blank, and given back blank.

use std::ops::Deref;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;

use crate::support::{Cli, Project, Ran, World, acceptance};

/// Servers can take minutes to get through their firmware.
const PATIENCE: Duration = Duration::from_secs(900);

pub struct Nodes {
    project: Project,
    pub control_planes: [String; 3],
    pub worker: String,
}

impl Deref for Nodes {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Nodes {
    /// Takes three control planes and a worker, given with commas between them.
    pub fn claim(world: &World, list: &str) -> Result<Self, String> {
        let addresses: Vec<_> = list.split(',').map(|it| it.trim().to_owned()).collect();
        let is_unique = |address| addresses.iter().filter(|it| *it == address).count() == 1;
        let ([first, second, third, worker], true) =
            (&addresses[..], addresses.iter().all(|it| !it.is_empty() && is_unique(it)))
        else {
            return Err(format!("{list:?} is not four different addresses with commas between"));
        };
        let mut project = world.project(Cli::Tofu, include_str!("cluster.tf"));
        acceptance::pass_on(&mut project, &[]);
        project.set_env("TALOSCONFIG", project.path("talosconfig"));
        project.set_env("TF_LOG_PROVIDER", "info");
        addresses.iter().try_for_each(|address| check_blank(&project, address))?;

        let control_planes = [first, second, third].map(String::clone);
        let nodes = Self { project, control_planes, worker: worker.clone() };
        nodes.set("name", acceptance::name());
        nodes.set("control_planes", &nodes.control_planes[..]);
        nodes.set("worker", &*nodes.worker);
        Ok(nodes)
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.control_planes.iter().chain([&self.worker])
    }

    /// Sets a variable of the configuration.
    pub fn set(&self, name: &str, value: impl Into<Value>) {
        let file = self.path(&format!("{name}.auto.tfvars.json"));
        fs::write(file, Value::from_iter([(name, value.into())]).to_string()).unwrap();
    }

    /// Runs `apply` or `destroy`. Only the resources' own timeouts bound it, since real machines
    /// may take longer than the lab allows a command.
    pub fn carry_out(&self, verb: &str) -> Ran {
        let mut running = self.spawn(self.cli.program(), &[verb, "-auto-approve"]);
        while !running.has_ended() {
            thread::sleep(Duration::from_millis(200));
        }
        running.finish()
    }

    /// Asks the first control plane, which is the one that stays.
    #[track_caller]
    pub fn talosctl(&self, arguments: &str) -> Ran {
        let node = &self.control_planes[0];
        let arguments = ["-e", node, "-n", node].into_iter().chain(arguments.split(' '));
        self.exec("talosctl", &arguments.collect::<Vec<_>>()).ok()
    }

    pub fn await_blank<'a>(
        &self,
        addresses: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), String> {
        let started = Instant::now();
        for address in addresses {
            while let Err(error) = check_blank(self, address) {
                if started.elapsed() > PATIENCE {
                    return Err(error);
                }
                thread::sleep(Duration::from_secs(2));
            }
        }
        Ok(())
    }
}

fn check_blank(project: &Project, address: &str) -> Result<(), String> {
    let stage = ["get", "machinestatus", "--insecure", "-o", "jsonpath={.spec.stage}"];
    let ran = project.exec("talosctl", &[&stage[..], &["-n", address]].concat());
    match ran.stdout.trim() {
        "maintenance" => Ok(()),
        _ => Err(format!("{address} is not a blank node in maintenance mode: {}", ran.text())),
    }
}

/// Wipes the nodes after a failure. If one stays configured, only the state can open it, so that
/// is kept.
impl Drop for Nodes {
    fn drop(&mut self) {
        if self.addresses().is_empty() {
            return;
        }
        let kept = tempfile::Builder::new().prefix("slipway-test-").tempfile().unwrap();
        fs::copy(self.path("terraform.tfstate"), &kept).unwrap();
        let destroyed = self.carry_out("destroy");
        let outcome = match destroyed.code {
            Some(0) => self.await_blank(self.all()),
            _ => Err(destroyed.stderr),
        };
        if let Err(error) = outcome {
            let path = kept.keep().unwrap().1;
            eprintln!("cannot wipe the nodes: {error}\nTheir secrets are in {}", path.display());
        }
    }
}
