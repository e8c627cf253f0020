//! A VM's life against the simulated cluster, with no type of Terraform's.

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::value::RawValue;
use slipway_input::Environment;
use slipway_lab_proxmox::{Simulator, SimulatorOptions, TEMPLATE_ID};
use slipway_proxmox_vm::edit::{Capacity, CloudInitData, CloudInitDrive, DiskSpec, SeedData};
use slipway_proxmox_vm::{
    CloneSpec, Naming, ProxmoxCluster, ProxmoxSettings, VmCaller, VmCheckpoint, VmConfig,
    VmDeletion, VmIdentity, VmLookup, VmSpec, VmWarning,
};
use slipway_wait::{CancellationToken, Deadline};

const LIMIT: Duration = Duration::from_secs(60);
const DELETION: VmDeletion =
    VmDeletion { grace: None, purges: true, deletes_unreferenced_disks: true, limit: LIMIT };

#[derive(Default)]
struct Recorder {
    notes: Mutex<HashMap<String, Box<RawValue>>>,
    claimed: Mutex<Option<VmIdentity>>,
}

impl VmCaller for Recorder {
    fn deadline(&self, limit: Duration) -> Deadline {
        Deadline::new(limit, CancellationToken::new())
    }

    fn warn(&self, warning: VmWarning) {
        panic!("{warning:?}");
    }

    fn checkpoint(&self, checkpoint: VmCheckpoint<'_>) {
        if let VmCheckpoint::Claimed(identity) = checkpoint {
            *self.claimed.lock().unwrap() = Some(identity.clone());
        }
    }

    fn note(&self, name: &str) -> Option<Box<RawValue>> {
        self.notes.lock().unwrap().get(name).cloned()
    }

    fn set_note(&self, name: &str, value: &RawValue) {
        self.notes.lock().unwrap().insert(name.into(), value.to_owned());
    }
}

async fn start() -> (Simulator, ProxmoxCluster) {
    let mut options = SimulatorOptions::new(TcpListener::bind("127.0.0.1:0").unwrap());
    options.time_scale = 0.005;
    let simulator = Simulator::start(options).await.unwrap();
    let environment = Environment::from_iter([
        ("PROXMOX_VE_ENDPOINT", simulator.endpoint()),
        ("PROXMOX_VE_API_TOKEN", simulator.api_token()),
        ("PROXMOX_VE_CA_CERTIFICATE", simulator.ca_pem()),
    ]);
    (simulator, ProxmoxSettings::default().connect(&environment).unwrap())
}

fn spec(node: &str, cores: u32, gibibytes: f64) -> VmSpec {
    let mut config = VmConfig::default();
    config.keys.set("cores", cores.to_string());
    config.keys.set("net0", "virtio,bridge=vmbr0");
    config.keys.set("ipconfig0", "ip=127.0.77.10/24");
    config.keys.set("scsi0", "discard=on");
    config.disks.push(DiskSpec {
        slot: "scsi0".into(),
        storage: Some("local-lvm".into()),
        format: None,
        capacity: Capacity::Exactly(gibibytes),
        volume: None,
        image: None,
    });
    let seed = SeedData {
        storage: "local".into(),
        user_data: "#cloud-config\n".into(),
        meta_data: None,
        network_data: None,
    };
    config.cloud_init = Some(CloudInitDrive { slot: None, data: CloudInitData::Seed(seed) });
    VmSpec { name: Naming::Named("worker".into()), ..VmSpec::new(node, config, LIMIT) }
}

#[tokio::test]
async fn a_vm_is_created_changed_and_deleted() {
    let template = CloneSpec {
        id: Some(TEMPLATE_ID),
        name: None,
        node: None,
        storage: Some("local-lvm".into()),
        full: true,
        tries: 1,
    };
    for source in [None, Some(template)] {
        let ((simulator, cluster), caller) = (start().await, Recorder::default());
        let volumes = simulator.volumes().len();

        let first = VmSpec { source, ..spec("pve01", 2, 8.0) };
        let created = cluster.create_vm(&first, &caller).await.unwrap();
        let record = created.record();
        assert_eq!(caller.claimed.lock().unwrap().as_ref(), Some(&record.identity));
        assert_eq!(created.ipv4, "127.0.77.10".parse().ok());
        assert!(record.seed_iso.is_some() && record.identity.uuid.is_some());
        assert!(simulator.vm(created.id).unwrap().running);

        let before = simulator.requests().len();
        cluster.change_vm(&first, &record, &caller).await.unwrap();
        assert!(simulator.requests()[before..].iter().all(|request| request.method == "GET"));

        let changed = cluster.change_vm(&spec("pve02", 4, 12.0), &record, &caller).await.unwrap();
        let on_server = simulator.vm(created.id).unwrap();
        assert_eq!((&*on_server.node, &*on_server.config["cores"]), ("pve02", "4"));
        assert!(on_server.running && on_server.pending.is_empty());
        assert_eq!(changed.config.property("scsi0", "size").as_deref(), Some("12G"));
        assert_eq!(changed.config.property("scsi0", "discard").as_deref(), Some("on"));
        assert_eq!(changed.macs, created.macs);

        let record = changed.record();
        let refused = cluster.change_vm(&spec("pve02", 4, 8.0), &record, &caller).await;
        let why = refused.err().unwrap().message;
        assert_eq!(
            why,
            "scsi0 has 12 GiB, and a disk cannot shrink to 8 GiB. Set a size of at least 12 GiB"
        );

        cluster.delete_vm(&record, &DELETION, &caller).await.unwrap();
        assert!(matches!(cluster.read_vm(&record, false, &caller).await, Ok(VmLookup::Gone)));
        assert_eq!(simulator.volumes().len(), volumes);
    }
}
