//! Proxmox as a pool's infrastructure, through the trait alone. The guests only halt, so the same
//! steps run on the simulator and on Proxmox's own code.

use std::sync::Arc;
use std::time::Duration;

use slipway_cluster::{
    CONTROL_PLANE, Digests, Freshness, Hardware, Infrastructure, MARK_FORMAT, Machine, Mark,
    ObservedPool, PoolName, PoolSpec, Power, Scope, Stage, Step, Versions, forecast,
};
use slipway_cluster_proxmox::{
    BootImage, ImportedVm, NetworkCard, ProxmoxPool, System, VmSettings, find_vms,
};
use slipway_input::Environment;
use slipway_proxmox::Params;
use slipway_proxmox_vm::{ProxmoxCluster, ProxmoxSettings};
use slipway_wait::{CancellationToken, Deadline};

use crate::support::web::Web;
use crate::support::{World, acceptance};

#[test]
fn marks_placement_resizing_migration_and_deletion_work_on_the_simulator() {
    let world = World::start();
    world.wait(Stand::new(&world.lab().env().into_iter().collect()).exercise());
    assert_eq!(world.lab().proxmox().vm_ids(), [9000]);
}

#[test]
#[ignore = "makes VMs on a real cluster; see docs/contributing/tests-clusters.md"]
fn on_your_own_proxmox() {
    acceptance::require_consent(&["PROXMOX_VE_ENDPOINT"]);
    tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(Stand::new(&Environment::of_process()).exercise());
}

struct Stand {
    proxmox: Arc<ProxmoxCluster>,
    settings: VmSettings,
    _web: Web,
}

fn deadline() -> Deadline {
    Deadline::new(Duration::from_secs(240), CancellationToken::new())
}

fn hardware(cores: u32, memory: u32, disk: u32, extra_disks: &[(&str, u32)]) -> Hardware {
    Hardware {
        cores,
        memory,
        disk,
        extra_disks: extra_disks.iter().map(|(name, size)| (name.to_string(), *size)).collect(),
    }
}

impl Stand {
    fn new(environment: &Environment) -> Self {
        let (web, name) = (Web::start(), acceptance::name());
        let settings = VmSettings {
            name: PoolName { cluster: name.clone(), pool: CONTROL_PLANE.into() },
            hosts: Some(vec!["pve01".into(), "pve02".into()]),
            cores: 1,
            memory: 128,
            disk: 1,
            memory_overcommit: 1.0,
            datastore: "local-lvm".into(),
            iso_datastore: "local".into(),
            disk_datastores: Default::default(),
            kept_disks: Default::default(),
            cards: vec![NetworkCard { bridge: "vmbr0".into(), vlan: None, mtu: None }],
            gateway: Some("192.0.2.1/24".parse().unwrap()),
            cpu_type: "x86-64-v2-AES".into(),
            uses_uefi: None,
            pci_mappings: Vec::new(),
            tags: vec!["first".into()],
            resource_pool: Some(name),
            system: System::Image(BootImage {
                url: web.publish("blank.iso", &[0; 1 << 16]),
                label: "blank".into(),
            }),
        };
        Self {
            proxmox: Arc::new(ProxmoxSettings::default().connect(environment).unwrap()),
            settings,
            _web: web,
        }
    }

    fn scope(&self) -> Scope<'_> {
        Scope { cluster: &self.settings.name.cluster, pool: Some(CONTROL_PLANE) }
    }

    fn pool(&self) -> ProxmoxPool {
        ProxmoxPool::new(self.proxmox.clone(), self.settings.clone())
    }

    async fn list(&self, known: &[Machine]) -> Vec<Machine> {
        let mut machines = self
            .pool()
            .list(self.scope(), known, Freshness::Settled, &deadline())
            .await
            .unwrap()
            .machines;
        machines.sort_by_key(|it| it.mark.name.clone());
        machines
    }

    async fn images(&self) -> usize {
        let mut count = 0;
        for host in ["pve01", "pve02"] {
            let images = self.proxmox.client.iso_images(host, "local").await.unwrap();
            count +=
                images.iter().filter(|it| it.volid.contains(&self.settings.name.cluster)).count();
        }
        count
    }

    async fn exercise(self) {
        let (client, name) = (&self.proxmox.client, &self.settings.name.cluster);
        assert_eq!(self.pool().review().await.unwrap().len(), 1);
        client.create_pool(name, "").await.unwrap();
        assert_eq!(self.pool().review().await.unwrap(), []);
        let machines = self.create_where_the_planner_says().await;
        let [old, new] = &self.marks_find_them_and_no_copy(machines).await[..] else { panic!() };
        self.images_stay_only_while_they_are_attached(old, new).await;
        self.resize_and_configure(old).await;
        self.migrate_and_hand_over(old, new).await;
        self.delete(&[old.clone(), new.clone()]).await;
        self.clone_a_template_and_find_it_as_an_import_does().await;
        client.delete_pool(name).await.unwrap();
    }

    async fn create_where_the_planner_says(&self) -> Vec<Machine> {
        let (pool, name) = (self.pool(), &self.settings.name);
        let mut spec = PoolSpec {
            name: name.clone(),
            cluster_id: "id".into(),
            size: 3,
            max_surge: 1,
            max_unavailable: 1,
            generation: String::new(),
            replace: Default::default(),
            hardware: hardware(1, u32::MAX, 1, &[]),
            kept_disks: Default::default(),
            digests: Digests { node: "config".into(), ..Digests::default() },
            versions: Versions { kubernetes: slipway_version::Version::new(34, 3), system: None },
            installs_cni: true,
            hosts: self.settings.hosts.clone(),
            addresses: None,
            endpoint: None,
            has_external_datastore: false,
        };
        let observed =
            ObservedPool { hosts: pool.hosts(&[]).await.unwrap(), ..ObservedPool::default() };
        assert!(forecast(&spec, &observed).refusal.unwrap().contains("MiB free"));
        spec.hardware.memory = 128;
        let ahead = forecast(&spec, &observed);
        assert!(ahead.caveats[0].contains("cannot be spread"));
        let mut machines = Vec::new();
        for (step, host_number) in ahead.steps[..2].iter().zip(11..) {
            let Step::Create { node, host, hardware, .. } = step else { panic!("{step}") };
            let mark = Mark {
                format: MARK_FORMAT,
                cluster: name.cluster.clone(),
                pool: name.pool.clone(),
                name: node.clone(),
                uuid: uuid::Uuid::new_v4().to_string(),
                address: Some([192, 0, 2, host_number].into()),
                generation: "text: \"100%\"\n#, ünï;".into(),
                ..Mark::default()
            };
            pool.fetch_boot_image(host, &deadline()).await.unwrap();
            machines.push(pool.create(&mark, host, hardware, None, &deadline()).await.unwrap());
        }
        assert_ne!(machines[0].host, machines[1].host);
        machines
    }

    async fn marks_find_them_and_no_copy(&self, mut machines: Vec<Machine>) -> Vec<Machine> {
        let (pool, client) = (self.pool(), &self.proxmox.client);
        assert_eq!(self.list(&[]).await, machines);
        for machine in &mut machines {
            let id = machine.id.clone();
            let edit = |mark: &mut Mark| (mark.id, mark.stage) = (Some(id.clone()), Stage::Joined);
            machine.mark = pool.edit_mark(machine, &edit, &deadline()).await.unwrap();
        }
        let (original, copy) = (&machines[0], client.next_id().await.unwrap());
        let clone = client
            .qemu(&original.host, original.id.parse().unwrap())
            .clone_to(copy, Params::new())
            .await;
        clone.unwrap().finish(&deadline()).await.unwrap();
        // As a restore from a backup would leave it.
        let (copy, same) = (
            client.qemu(&original.host, copy),
            Params::new().with("smbios1", format!("uuid={}", original.mark.uuid)),
        );
        copy.configure(&Default::default(), same).await.unwrap().finish(&deadline()).await.unwrap();
        assert_eq!(self.list(&[]).await, machines);
        copy.destroy(true, false).await.unwrap().finish(&deadline()).await.unwrap();

        let addresses = pool.marked_addresses().await.unwrap();
        assert!(machines.iter().all(|it| addresses.contains(&it.mark.address.unwrap())));
        let committed = async |machines: &[Machine]| {
            pool.hosts(machines).await.unwrap().iter().map(|it| it.committed).sum::<u64>()
        };
        let before = committed(&self.list(&[]).await).await;
        for machine in &machines {
            pool.start(machine, &deadline()).await.unwrap();
        }
        let running = self.list(&machines).await;
        assert!(running.iter().all(|it| it.power == Power::On));
        assert_eq!(committed(&running).await, before + 256);
        running
    }

    async fn images_stay_only_while_they_are_attached(&self, old: &Machine, new: &Machine) {
        let pool = self.pool();
        for (machine, left) in [(old, 2), (new, 0)] {
            pool.release_boot_image(machine, &deadline()).await.unwrap();
            pool.delete_boot_images(self.scope(), &deadline()).await.unwrap();
            assert_eq!(self.images().await, left);
        }
    }

    async fn resize_and_configure(&self, machine: &Machine) {
        let (pool, larger) = (self.pool(), hardware(2, 192, 2, &[("data", 1), ("log", 1)]));
        pool.stop(machine, false, &deadline()).await.unwrap();
        pool.resize(machine, &larger, &deadline()).await.unwrap();
        pool.start(machine, &deadline()).await.unwrap();
        let disk_datastores = [("log".into(), "shared".into())].into();
        let settings = VmSettings {
            tags: vec!["second".into()],
            resource_pool: None,
            disk_datastores,
            ..self.settings.clone()
        };
        ProxmoxPool::new(self.proxmox.clone(), settings)
            .configure(machine, &deadline())
            .await
            .unwrap();
        let now = self.list(&[]).await.remove(0);
        assert_eq!(
            (now.hardware, now.power, now.mark.own_settings),
            (larger, Power::On, ["tag second".into()].into())
        );
        let seen = self
            .proxmox
            .client
            .qemu(&machine.host, machine.id.parse().unwrap())
            .snapshot()
            .await
            .unwrap();
        assert!(
            seen.pending.is_empty() && seen.config.get("virtio2").unwrap().starts_with("shared:")
        );
        assert!(seen.config.get("tags").unwrap().starts_with("second;slipway."));
        assert_eq!(
            self.proxmox
                .client
                .pool(&self.settings.name.cluster)
                .await
                .unwrap()
                .unwrap()
                .members
                .len(),
            1
        );
    }

    /// Each ends up on the other's host, so that the old one has to follow its heir.
    async fn migrate_and_hand_over(&self, old: &Machine, new: &Machine) {
        let pool = self.pool();
        pool.migrate(old, &new.host, &deadline()).await.unwrap();
        pool.migrate(new, &old.host, &deadline()).await.unwrap();
        let places: Vec<_> =
            self.list(&[]).await.into_iter().map(|it| (it.host, it.power)).collect();
        assert_eq!(places, [(new.host.clone(), Power::On), (old.host.clone(), Power::On)]);

        pool.stop(old, false, &deadline()).await.unwrap();
        for _ in 0..2 {
            pool.move_disks(&["data".into(), "log".into()], old, new, &deadline()).await.unwrap();
        }
        // A guest that only halts may leave a new disk pending.
        pool.stop(new, false, &deadline()).await.unwrap();
        let disks: Vec<_> =
            self.list(&[]).await.iter().map(|it| it.hardware.extra_disks.len()).collect();
        assert_eq!(disks, [0, 2]);
    }

    async fn clone_a_template_and_find_it_as_an_import_does(&self) {
        let (client, name) = (&self.proxmox.client, &self.settings.name);
        let id = client.next_id().await.unwrap();
        let template = client.qemu("pve01", id);
        let params = Params::new().with("scsi0", "local-lvm:1").with("ide2", "local-lvm:cloudinit");
        let params = params.with("scsihw", "virtio-scsi-single").with("boot", "order=scsi0");
        // A clone must keep none of these.
        let params = params.with("net0", "virtio,bridge=vmbr0,tag=20").with("protection", 1);
        let params = params.with("net1", "virtio,bridge=vmbr0").with("ipconfig1", "ip=dhcp");
        let params = params.with("scsi1", "local-lvm:1");
        template.create(params).await.unwrap().finish(&deadline()).await.unwrap();
        template.make_template().await.unwrap().finish(&deadline()).await.unwrap();

        let dns_servers = vec![[192, 0, 2, 53].into()];
        let system = System::Template { source: Some(id.to_string()), dns_servers };
        let cards = vec![NetworkCard { bridge: "vmbr0".into(), vlan: None, mtu: Some(1) }];
        let (uses_uefi, kept_disks) = (Some(true), ["scsi1".into()].into());
        let settings = VmSettings { system, cards, disk: 2, uses_uefi, ..self.settings.clone() };
        let keeping =
            ProxmoxPool::new(self.proxmox.clone(), VmSettings { kept_disks, ..settings.clone() });
        self.proxmox.listing(true).await.unwrap();
        assert!(keeping.template_fault("pve02").await.unwrap().unwrap().contains("a disk scsi1"));
        let pool = ProxmoxPool::new(self.proxmox.clone(), settings);
        let mark = Mark {
            format: MARK_FORMAT,
            cluster: name.cluster.clone(),
            pool: name.pool.clone(),
            name: name.node(3),
            uuid: uuid::Uuid::new_v4().to_string(),
            address: Some([192, 0, 2, 13].into()),
            ..Mark::default()
        };
        // The template's disk is local to the other host.
        let (size, user_data) =
            (hardware(1, 128, 2, &[("data", 1), ("scsi1", 1)]), "#cloud-config\n".into());
        let made = pool.create(&mark, "pve02", &size, Some(&user_data), &deadline()).await.unwrap();
        assert_eq!((&made.hardware, self.list(&[]).await), (&size, vec![made.clone()]));
        let vm_id = made.id.parse().unwrap();
        let clone = client.qemu("pve02", vm_id);
        let drive =
            async || clone.snapshot().await.unwrap().config.get("scsi2").unwrap().to_owned();
        assert!(drive().await.contains(&mark.uuid) && self.images().await == 1);
        let network = clone.network_data().await.unwrap();
        assert!(["192.0.2.13", "192.0.2.53"].iter().all(|it| network.contains(it)), "{network}");

        pool.start(&made, &deadline()).await.unwrap();
        let named = [ImportedVm { id: vm_id, address: None }];
        let found = find_vms(&self.proxmox, &named).await.unwrap().remove(0);
        assert_eq!((found.cards.len(), found.cards[0].vlan), (1, None));
        assert_eq!(
            (found.machine.hardware, Some(found.address), found.gateway, found.cards[0].mtu),
            (size, mark.address, self.settings.gateway, Some(1))
        );
        pool.release_boot_image(&made, &deadline()).await.unwrap();
        pool.delete_boot_images(self.scope(), &deadline()).await.unwrap();
        assert_eq!((&*drive().await, self.images().await), ("none,media=cdrom", 0));
        pool.delete(&made, &deadline()).await.unwrap();
        assert!(client.disks_of("pve02", "local-lvm", vm_id).await.unwrap().is_empty());
        let lift =
            template.configure(&Default::default(), Params::new().with("protection", 0)).await;
        lift.unwrap().finish(&deadline()).await.unwrap();
        template.destroy(true, false).await.unwrap().finish(&deadline()).await.unwrap();
    }

    async fn delete(&self, machines: &[Machine]) {
        let (pool, client) = (self.pool(), &self.proxmox.client);
        let impostor = Machine { mark: machines[1].mark.clone(), ..machines[0].clone() };
        pool.delete(&impostor, &deadline()).await.unwrap();
        assert_eq!(self.list(&[]).await.len(), 2);
        pool.start(&machines[1], &deadline()).await.unwrap();
        for machine in machines.iter().chain(machines) {
            pool.delete(machine, &deadline()).await.unwrap();
        }
        assert!(self.list(machines).await.iter().map(|it| &it.power).eq([&Power::Gone; 2]));
        for (host, storage) in [("pve01", "local-lvm"), ("pve02", "local-lvm"), ("pve01", "shared")]
        {
            for machine in machines {
                assert!(
                    client
                        .disks_of(host, storage, machine.id.parse().unwrap())
                        .await
                        .unwrap()
                        .is_empty()
                );
            }
        }
        assert_eq!(pool.take_warnings(), [""; 0]);
    }
}
