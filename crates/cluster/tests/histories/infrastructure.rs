//! The model's hosts, as an infrastructure.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use slipway_api::{Error, Kind, Result};
use slipway_cluster::{
    Freshness, Hardware, Host, Infrastructure, Inventory, Machine, Mark, Power, Scope,
};
use slipway_wait::Deadline;

use crate::world::{Shared, Vm, World};

pub struct Hypervisors {
    pub world: Shared,
    pub pool: String,
}

fn machine(id: u32, vm: &Vm) -> Machine {
    Machine {
        id: id.to_string(),
        host: vm.host.clone(),
        power: if vm.up_at.is_some() { Power::On } else { Power::Off },
        mark: vm.mark.clone(),
        hardware: vm.hardware.clone(),
        has_host_devices: false,
    }
}

fn reach(world: &World, host: &str) -> Result<()> {
    match world.dead_hosts.contains(host) {
        true => Err(Error::new(Kind::Unreachable, "the host is down")),
        false => Ok(()),
    }
}

fn fit(world: &World, host: &str, memory: u32) -> Result<()> {
    let fits = world.committed(host) + u64::from(memory) <= world.memory[host];
    fits.then_some(()).ok_or_else(|| Error::refused("the host is out of memory"))
}

fn vm<'a>(world: &'a mut World, machine: &Machine) -> Result<&'a mut Vm> {
    let id = machine.id.parse().unwrap();
    let found = world.vms.get(&id).filter(|it| it.mark.uuid == machine.mark.uuid);
    reach(world, &found.ok_or_else(|| Error::refused("it was deleted"))?.host)?;
    Ok(world.vms.get_mut(&id).unwrap())
}

impl Hypervisors {
    async fn change<T>(
        &self,
        verb: &str,
        machine: &Machine,
        effect: impl FnOnce(&mut World) -> Result<T>,
    ) -> Result<T> {
        self.world.write(format!("{verb} {}", machine.mark.name), effect).await
    }
}

#[async_trait]
impl Infrastructure for Hypervisors {
    async fn list(
        &self,
        scope: Scope<'_>,
        known: &[Machine],
        _: Freshness,
        _: &Deadline,
    ) -> Result<Inventory> {
        let (world, mut inventory) = (self.world.request().await, Inventory::default());
        for (id, vm) in
            world.vms.iter().filter(|(_, vm)| scope.pool.is_none_or(|it| it == vm.mark.pool))
        {
            let candidates: Vec<_> = known.iter().filter(|it| it.id == id.to_string()).collect();
            if reach(&world, &vm.host).is_ok() {
                inventory.machines.push(machine(*id, vm));
            } else if candidates.is_empty() {
                inventory.unidentified.push(id.to_string());
            } else {
                inventory.machines.extend(candidates.into_iter().map(|known| Machine {
                    power: Power::Unreachable("its host is down".into()),
                    host: vm.host.clone(),
                    ..known.clone()
                }));
            }
        }
        let gone = known
            .iter()
            .filter(|known| inventory.machines.iter().all(|it| it.mark.uuid != known.mark.uuid));
        let gone: Vec<_> = gone.map(|it| Machine { power: Power::Gone, ..it.clone() }).collect();
        inventory.machines.extend(gone);
        Ok(inventory)
    }

    async fn hosts(&self, _: &[Machine]) -> Result<Vec<Host>> {
        let world = self.world.now();
        let host = |(name, memory): (&String, &u64)| Host {
            name: name.clone(),
            unfit: world.dead_hosts.contains(name).then(|| "is down".into()),
            memory: Some(*memory),
            committed: world.committed(name),
            device_sets: None,
        };
        Ok(world.memory.iter().map(host).collect())
    }

    async fn marked_addresses(&self) -> Result<BTreeSet<Ipv4Addr>> {
        let world = self.world.request().await;
        Ok(world
            .vms
            .values()
            .filter(|vm| reach(&world, &vm.host).is_ok())
            .filter_map(|vm| vm.mark.address)
            .collect())
    }

    async fn fetch_boot_image(&self, host: &str, _: &Deadline) -> Result<()> {
        let fetch = |world: &mut World| {
            reach(world, host).map(|()| _ = world.images.insert((self.pool.clone(), host.into())))
        };
        self.world.write(format!("download on {host}"), fetch).await
    }

    async fn delete_boot_images(&self, scope: Scope<'_>, _: &Deadline) -> Result<()> {
        let delete = |World { images, vms, dead_hosts, .. }: &mut World| {
            let is_used = |pool: &str, host: &str| {
                vms.values().any(|vm| vm.has_image && vm.mark.pool == pool && vm.host == host)
            };
            images.retain(|(pool, host)| {
                scope.pool.is_some_and(|it| it != pool)
                    || dead_hosts.contains(host)
                    || is_used(pool, host)
            });
            Ok(())
        };
        self.world.write("delete images".into(), delete).await
    }

    async fn create(
        &self,
        mark: &Mark,
        host: &str,
        hardware: &Hardware,
        user_data: Option<&SecretString>,
        _: &Deadline,
    ) -> Result<Machine> {
        let create = |world: &mut World| {
            reach(world, host)?;
            let vm = Vm {
                mark: mark.clone(),
                host: host.into(),
                hardware: hardware.clone(),
                data: BTreeMap::from_iter(
                    hardware.extra_disks.keys().map(|it| (it.clone(), world.next_number())),
                ),
                up_at: None,
                boots: 0,
                has_image: true,
                host_key: user_data.map(|it| it.expose_secret().into()),
                config: None,
                member: None,
                has_left_etcd: false,
                has_registered: false,
            };
            // The lowest free ID, so that IDs are used again.
            let id = (100..).find(|it| !world.vms.contains_key(it)).unwrap();
            Ok(machine(id, world.vms.entry(id).or_insert(vm)))
        };
        self.world.write(format!("create {} on {host}", mark.name), create).await
    }

    async fn edit_mark(
        &self,
        machine: &Machine,
        edit: &(dyn for<'m> Fn(&'m mut Mark) + Send + Sync),
        _: &Deadline,
    ) -> Result<Mark> {
        let write = |world: &mut World| {
            let mark = &mut vm(world, machine)?.mark;
            edit(mark);
            Ok(mark.clone())
        };
        self.change("mark", machine, write).await
    }

    async fn start(&self, machine: &Machine, _: &Deadline) -> Result<()> {
        let start = |world: &mut World| {
            let own = vm(world, machine)?.clone();
            assert!(own.mark.id.is_some(), "it booted without its ID in its mark");
            assert!(
                !own.has_image || world.images.contains(&(own.mark.pool, own.host.clone())),
                "its image is gone"
            );
            if own.up_at.is_none() {
                fit(world, &own.host, own.hardware.memory)?;
                vm(world, machine)?.boot();
            }
            Ok(())
        };
        self.change("start", machine, start).await
    }

    async fn stop(&self, machine: &Machine, _: bool, _: &Deadline) -> Result<()> {
        let stop = |world: &mut World| {
            let own = vm(world, machine)?.clone();
            let has_joined = own.mark.stage == slipway_cluster::Stage::Joined;
            assert!(!has_joined || !world.takes_pods(&own), "it was stopped without a drain");
            vm(world, machine)?.up_at = None;
            Ok(())
        };
        self.change("stop", machine, stop).await
    }

    async fn leased_address(&self, _: &Machine) -> Result<Option<Ipv4Addr>> {
        unreachable!("no pool of the model uses DHCP")
    }

    async fn release_boot_image(&self, machine: &Machine, _: &Deadline) -> Result<()> {
        self.change("eject", machine, |world| vm(world, machine).map(|vm| vm.has_image = false))
            .await
    }

    async fn resize(&self, machine: &Machine, to: &Hardware, _: &Deadline) -> Result<()> {
        let resize = |world: &mut World| {
            let (number, vm) = (world.next_number(), vm(world, machine)?);
            assert!(vm.up_at.is_none() && to.disk >= vm.hardware.disk, "it cannot be resized so");
            to.extra_disks
                .keys()
                .for_each(|name| _ = vm.data.entry(name.clone()).or_insert(number));
            vm.hardware = to.clone();
            Ok(())
        };
        self.change("resize", machine, resize).await
    }

    async fn configure(&self, machine: &Machine, _: &Deadline) -> Result<()> {
        self.change("configure", machine, |world| vm(world, machine).map(drop)).await
    }

    async fn migrate(&self, machine: &Machine, host: &str, _: &Deadline) -> Result<()> {
        let migrate = |world: &mut World| {
            assert!(!vm(world, machine)?.has_image, "a local image blocks its migration");
            reach(world, host).and(fit(world, host, machine.hardware.memory))?;
            vm(world, machine).map(|vm| vm.host = host.into())
        };
        self.change("migrate", machine, migrate).await
    }

    async fn move_disks(
        &self,
        names: &[String],
        from: &Machine,
        to: &Machine,
        _: &Deadline,
    ) -> Result<()> {
        for name in names {
            let reassign = |world: &mut World| {
                assert!(!vm(world, to)?.data.contains_key(name), "both have the disk");
                let source = vm(world, from)?;
                assert!(source.up_at.is_none(), "its disk was taken while it ran");
                let (data, size) = (
                    source.data.remove(name).unwrap(),
                    source.hardware.extra_disks.remove(name).unwrap(),
                );
                let target = vm(world, to)?;
                target.data.insert(name.clone(), data);
                target.hardware.extra_disks.insert(name.clone(), size);
                Ok(())
            };
            self.change("move a disk of", from, reassign).await?;
        }
        Ok(())
    }

    async fn delete(&self, machine: &Machine, _: &Deadline) -> Result<()> {
        let delete = |world: &mut World| {
            let has_data = vm(world, machine)?.data.contains_key("data");
            world.losses.extend(has_data.then(|| machine.mark.name.clone()));
            world.vms.remove(&machine.id.parse().unwrap());
            Ok(())
        };
        self.change("delete", machine, delete).await
    }
}
