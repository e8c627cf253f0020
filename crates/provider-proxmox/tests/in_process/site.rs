//! A cluster of a test's own, whose guests are puppets and whose requests are all judged.
//! The tests with real CLIs use it too, with their own `World` and `Project`.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::ops::Deref;
use std::sync::Arc;

use serde_json::Value;
use slipway_lab_proxmox::{Request, Simulator, SimulatorOptions, VolumeInfo};

use crate::guests::Puppets;
use crate::support::{Project, World};

pub struct Site {
    simulator: Simulator,
    pub guests: Arc<Puppets>,
    pub world: World,
    volumes_at_first: Vec<VolumeInfo>,
}

impl Site {
    pub fn start() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut SimulatorOptions)) -> Self {
        let (world, guests) = (World::start(), Arc::new(Puppets::default()));
        let mut options = SimulatorOptions::new(TcpListener::bind("127.0.0.1:0").unwrap());
        options.guests = guests.clone();
        adjust(&mut options);
        let simulator = world.wait(Simulator::start(options)).unwrap();
        Self { volumes_at_first: simulator.volumes(), simulator, guests, world }
    }

    /// Acts as an administrator would, behind the provider's back.
    #[track_caller]
    pub fn by_hand(&self, method: &str, path: &str, params: &[(&str, &str)]) -> Value {
        let reply = self.world.wait(self.call(method, path, params)).unwrap();
        self.refresh_statistics();
        reply
    }

    #[track_caller]
    pub fn set_by_hand(&self, id: u32, params: &[(&str, &str)]) {
        let node = self.vm(id).unwrap().node;
        self.by_hand("POST", &format!("/nodes/{node}/qemu/{id}/config"), params);
    }

    #[track_caller]
    pub fn config(&self, id: u32) -> BTreeMap<String, String> {
        self.vm(id).expect("the VM exists").config
    }

    /// Checks lines such as `scsi0: ssd=1,size=8G`: the key has at least those properties. A line
    /// with nothing after the colon says that the key is absent.
    #[track_caller]
    pub fn assert_config(&self, id: u32, lines: &str) {
        let config = self.config(id);
        let mut wrong = Vec::new();
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (key, wanted) = line.split_once(':').unwrap();
            let holds = match (config.get(key), wanted.trim()) {
                (found, "") => found.is_none(),
                (None, _) => false,
                (Some(found), wanted) => {
                    wanted.split(',').all(|part| found.split(',').any(|own| own == part))
                }
            };
            wrong.extend((!holds).then_some(line));
        }
        assert!(wrong.is_empty(), "VM {id} does not have {wrong:#?}, but {config:#?}");
    }

    /// The IDs of the volumes that were not there at first.
    pub fn new_volumes(&self) -> Vec<String> {
        let volumes = self.volumes().into_iter().filter(|it| !self.volumes_at_first.contains(it));
        volumes.map(|volume| volume.volid).collect()
    }

    pub fn new_isos(&self) -> usize {
        self.new_volumes().iter().filter(|volume| volume.contains(":iso/")).count()
    }

    #[track_caller]
    pub fn bytes_of(&self, file: &str) -> Vec<u8> {
        let found = self.volumes().into_iter().find(|volume| volume.volid == file);
        std::fs::read(found.expect("the file exists").path.unwrap()).unwrap()
    }

    /// The requests that `work` causes.
    pub fn requests_of<T>(&self, work: impl FnOnce() -> T) -> Vec<Request> {
        let before = self.requests().len();
        work();
        self.requests().split_off(before)
    }

    /// Checks that the command fails with the phrase, and has changed nothing.
    #[track_caller]
    pub fn assert_refused(&self, project: &Project, command: &[&str], phrase: &str) {
        let all = || {
            (
                self.vm_ids()
                    .into_iter()
                    .map(|id| format!("{:?}", self.vm(id)))
                    .collect::<Vec<_>>(),
                self.volumes(),
            )
        };
        let before = all();
        let ran = project.run(command);
        assert_eq!(all(), before);
        ran.fails_with(phrase);
    }

    /// Destroys the project, and checks that the cluster is as it was at first.
    #[track_caller]
    pub fn clean_up(&self, project: &Project) {
        project.destroy();
        assert_eq!((self.vm_ids(), self.new_volumes()), (vec![9000], vec![]));
    }
}

impl Deref for Site {
    type Target = Simulator;

    fn deref(&self) -> &Simulator {
        &self.simulator
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let requests = self.requests();
            let calls: Vec<_> = requests.iter().filter(|it| !it.is_task_poll()).collect();
            calls[calls.len().saturating_sub(25)..].iter().for_each(|call| println!("{call:?}"));
            return;
        }
        self.requests().iter().for_each(Request::assert_valid);
    }
}
