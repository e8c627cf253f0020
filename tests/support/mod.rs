//! Drives the real CLIs against a lab of the test's own.

// Each test binary uses its own part of this module.
#![allow(dead_code, unused_imports)]

pub mod acceptance;
pub mod cloud;
mod data;
pub mod hosts;
mod kubernetes;
pub mod manual;
mod project;
mod secrets;
pub mod sweep;
pub mod upstream;
pub mod web;

use std::future::Future;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use data::{DESTROYS_DATA, UNKNOWN_ADDRESSES};
pub use kubernetes::during;
pub use project::{Cli, Project, provider_names};
pub use slipway_driver::{Ran, ShownPlan, until};
use slipway_lab::proxmox::{Effect, Fault, Injected, Request};
use slipway_lab::{Lab, LoadBalancer, Namespace, Options};
use tokio::runtime::Runtime;

/// The folder of outside evidence, for the tests in a module `conformance`.
pub fn conformance_dir() -> PathBuf {
    std::env::var_os("CONFORMANCE_DIR").expect("this test needs CONFORMANCE_DIR").into()
}

/// Whether to try every case of a sweep, instead of a sample.
pub fn is_soak() -> bool {
    std::env::var_os("SLIPWAY_SOAK").is_some_and(|value| value == "1")
}

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A running lab. It stops when it is dropped.
pub struct World {
    lab: Option<Lab>,
    runtime: Runtime,
    _namespace: Option<Namespace>,
}

impl World {
    pub fn start() -> Self {
        Self::with(Options::default())
    }

    pub fn with(options: Options) -> Self {
        let _namespace = options.needs_namespace().then(|| Namespace::enter().unwrap());
        let runtime = Runtime::new().unwrap();
        let options = Options { slipway: env!("CARGO_BIN_EXE_slipway").into(), ..options };
        let lab = runtime.block_on(Lab::start(options)).expect("the lab starts; run `make test`");
        Self { lab: Some(lab), runtime, _namespace }
    }

    pub fn lab(&self) -> &Lab {
        self.lab.as_ref().unwrap()
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        let limited = async { tokio::time::timeout(project::LIMIT, work).await };
        self.runtime.block_on(limited).expect("the lab answers in time")
    }

    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(work);
    }

    /// Puts a load balancer before the API servers, at `NET.<host>:6443`.
    pub fn balance(&self, host: u8) {
        self.wait(self.lab().balance(LoadBalancer::at(self.lab().address(host)))).unwrap();
    }

    /// From now on, the reply to every third write is lost.
    pub fn lose_proxmox_replies(&self) -> Injected {
        self.lab().proxmox().inject(Fault::on("POST", "/nodes/**", Effect::LostReply).every(3))
    }

    /// The lines of the request log.
    pub fn requests(&self) -> Vec<serde_json::Value> {
        let log = std::fs::read_to_string(self.lab().request_log()).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// An initialised copy of an example.
    pub fn example(&self, cli: Cli, name: &str) -> Project {
        let project = self.copy_of(cli, &format!("examples/{name}"));
        project.init();
        project
    }

    /// A copy of a folder of the checkout, with the lab's subnet in the variable `subnet` and
    /// in place of the addresses for documentation.
    pub fn copy_of(&self, cli: Cli, folder: &str) -> Project {
        let mut project = self.empty_project(cli);
        project.copy_from(&in_checkout(folder));
        let main = std::fs::read_to_string(project.path("main.tf")).unwrap();
        project.put("main.tf", &main.replace("192.0.2.", "NET."));
        project.set_env("TF_VAR_subnet", self.lab().subnet().to_string());
        project
    }

    /// An initialised project. `hcl` may use the providers without declaring them, and `NET.` in
    /// it stands for the lab's subnet, as in `NET.11`.
    pub fn project(&self, cli: Cli, hcl: &str) -> Project {
        let project = self.empty_project(cli);
        project.write(hcl);
        project.init();
        project
    }

    pub fn empty_project(&self, cli: Cli) -> Project {
        let network = self.lab().address(0).to_string();
        Project::new(cli, self.lab().env(), network.trim_end_matches('0'))
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let requests = self.lab().proxmox().requests();
        self.runtime.block_on(self.lab.take().unwrap().stop());
        if !std::thread::panicking() {
            requests.iter().for_each(Request::assert_valid);
        }
    }
}
