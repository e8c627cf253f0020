//! Each request of a VM's create, update and destroy goes wrong in turn.

use std::cell::RefCell;

use slipway_lab::proxmox::{Effect, Fault, Gate, Injected};

use crate::life::{self, Stage};
use crate::site::Site;
use crate::support::Project;
use crate::support::sweep::{FaultKind, HOLD, Step, Subject, sweep};
use crate::{clone, vm};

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

fn stage(step: Step) -> Stage {
    match step {
        Step::Create => Stage::Created,
        Step::Update => Stage::Updated,
        Step::Destroy => Stage::Destroyed,
    }
}

impl Subject for Vm {
    const FAULTS: &[FaultKind] =
        &[FaultKind::Error, FaultKind::ErrorPage, FaultKind::LostReply, FaultKind::CtrlC];
    const REQUESTS: [usize; 3] = [8, 10, 8];

    fn project(&self) -> &Project {
        &self.project
    }

    fn prepare(&self, step: Step) -> &'static str {
        self.project.write(&(self.resource)("a", &life::body(stage(step))));
        if step == Step::Destroy { "destroy" } else { "apply" }
    }

    fn inject(&self, kind: FaultKind, nth: usize) {
        let effect = match kind {
            FaultKind::Error => {
                Effect::Status(500, "got no worker upid - start worker failed".into())
            }
            FaultKind::ErrorPage => Effect::Html(503),
            FaultKind::LostReply => Effect::LostReply,
            FaultKind::CtrlC => {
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
        life::assert_converged(&self.site, &self.project, stage(step));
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
