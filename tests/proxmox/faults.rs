//! Each request of a VM's create, update and destroy goes wrong in turn.

use std::cell::RefCell;

use slipway_lab::proxmox::{Effect, Fault, Gate, Injected};

use crate::site::Site;
use crate::support::Project;
use crate::support::sweep::{HOLD, Mishap, Step, Subject, sweep};
use crate::{block, clone, vm};

struct Vm {
    project: Project,
    site: Site,
    resource: fn(&str, &str) -> String,
    fault: RefCell<Option<Injected>>,
}

impl Vm {
    fn of(resource: fn(&str, &str) -> String) -> Self {
        let site = Site::start();
        Self { project: site.project(&resource("a", "")), site, resource, fault: None.into() }
    }
}

impl Subject for Vm {
    const MISHAPS: &[Mishap] =
        &[Mishap::Error, Mishap::ErrorPage, Mishap::LostReply, Mishap::CtrlC];
    const REQUESTS: [usize; 3] = [8, 10, 8];

    fn project(&self) -> &Project {
        &self.project
    }

    fn prepare(&self, step: Step) -> &'static str {
        let disk = |slot, size| block("disk", &format!("interface = \"{slot}\"; size = {size}"));
        let data = |text| block("initialization", &format!("user_data = \"{text}\""));
        let body = match step {
            Step::Create => disk("scsi0", 5) + &data("one") + "cpu { cores = 1 }",
            _ => disk("scsi0", 6) + &disk("scsi1", 1) + &data("two") + "cpu { cores = 2 }",
        };
        self.project.write(&(self.resource)("a", &body));
        if step == Step::Destroy { "destroy" } else { "apply" }
    }

    fn inject(&self, mishap: Mishap, nth: usize) {
        let effect = match mishap {
            Mishap::Error => Effect::Status(500, "got no worker upid - start worker failed".into()),
            Mishap::ErrorPage => Effect::Html(503),
            Mishap::LostReply => Effect::LostReply,
            Mishap::CtrlC => {
                let gate = Gate::new();
                let held = gate.clone();
                self.site.world.spawn(async move {
                    held.reached().await;
                    tokio::time::sleep(HOLD).await;
                    held.release();
                });
                Effect::HoldReply(gate)
            }
        };
        self.fault.replace(Some(self.site.inject(Fault::on("*", "/**", effect).nth(nth))));
    }

    fn has_struck(&self) -> bool {
        self.fault.borrow().as_ref().is_some_and(|fault| fault.hits() > 0)
    }

    fn clear(&self) {
        self.site.clear_faults();
        self.site.world.wait(self.site.settle());
    }

    fn assert_converged(&self, step: Step) {
        let Self { site, project, .. } = self;
        let mut volumes = site.new_volumes();
        let mut expected = vec![9000];
        if step != Step::Destroy {
            let config = match step {
                Step::Create => "scsi0: size=5G",
                _ => "scsi0: size=6G\nscsi1: size=1G\ncores: 2",
            };
            let id = project.state("proxmox_vm.a")["vm_id"].as_u64().unwrap() as u32;
            site.assert_config(id, &format!("name: a\nunused0:\nlock:\n{config}"));
            let made = site.vm(id).unwrap();
            assert!(made.running && made.pending.is_empty(), "{made:#?}");
            let attached: Vec<_> =
                made.config.values().filter_map(|it| it.split(',').next()).collect();
            assert!(volumes.iter().any(|volume| made.config["ide2"].starts_with(volume)), "no ISO");
            volumes.retain(|volume| !attached.contains(&volume.as_str()));
            expected.insert(0, id);
        }
        assert_eq!(project.addresses().len(), expected.len() - 1);
        assert_eq!((site.vm_ids(), volumes), (expected, vec![]));
    }
}

#[test]
fn a_blank_vm_converges_whichever_request_fails() {
    sweep(&Vm::of(vm), 1);
}

#[test]
fn a_clone_converges_whichever_request_fails() {
    sweep(&Vm::of(clone), 2);
}
