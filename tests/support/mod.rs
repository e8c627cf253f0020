//! Drives the real CLIs against a lab of the test's own.

// Each test binary uses its own part of this module.
#![allow(dead_code, unused_imports)]

pub mod acceptance;
pub mod cloud;
pub mod hosts;
mod kubernetes;
mod project;
mod secrets;
pub mod sweep;
pub mod web;

use std::future::Future;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use kubernetes::during;
pub use project::{Cli, Plan, Project, Ran};
use slipway_lab::proxmox::{Effect, Fault, Injected, Request, Version};
use slipway_lab::{Lab, Namespace, Options};
use tokio::runtime::Runtime;

/// The folder of outside evidence, or `None` after saying that the test is skipped.
pub fn conformance_dir() -> Option<PathBuf> {
    let dir = std::env::var_os("CONFORMANCE_DIR").map(PathBuf::from);
    if dir.is_none() {
        println!("skipped: CONFORMANCE_DIR is not set");
    }
    dir
}

/// Whether to try every case of a sweep, instead of a sample.
pub fn is_soak() -> bool {
    std::env::var_os("SLIPWAY_SOAK").is_some_and(|value| value == "1")
}

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Checks each request against the API schemas of both versions. The simulator's own tests compare
/// those with the published ones.
pub fn check_proxmox_requests(requests: &[Request]) {
    // The parameters of a request that was turned away at the door are never read.
    for request in requests.iter().filter(|request| request.status != 401) {
        for version in [Version::V8, Version::V9] {
            if let Err(error) = request.check(version) {
                panic!("{request:?} breaks the schema of {version:?}: {error:?}");
            }
        }
    }
}

pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = slipway_wait::Deadline::new(Duration::from_secs(120), Default::default());
    let mut wait = deadline.waiting_for(what);
    while !holds() {
        wait.pause("not yet").await.unwrap();
    }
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

    /// From now on, the reply to every third write is lost.
    pub fn lose_proxmox_replies(&self) -> Injected {
        self.lab().proxmox().inject(Fault::on("POST", "/nodes/**", Effect::LostReply).every(3))
    }

    /// The lines of the request log.
    pub fn requests(&self) -> Vec<serde_json::Value> {
        let log = std::fs::read_to_string(self.lab().request_log()).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// An initialised copy of an example, which finds the modules in the checkout.
    pub fn example(&self, cli: Cli, name: &str) -> Project {
        let mut project = self.empty_project(cli);
        project.copy_from(&in_checkout(&format!("examples/{name}")));
        std::os::unix::fs::symlink(in_checkout("modules"), project.path("modules")).unwrap();
        let main = std::fs::read_to_string(project.path("main.tf")).unwrap();
        project.put("main.tf", &main.replace("../../modules/", "./modules/"));
        project.set_env("TF_VAR_subnet", self.lab().subnet().to_string());
        project.init();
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
            check_proxmox_requests(&requests);
        }
    }
}
