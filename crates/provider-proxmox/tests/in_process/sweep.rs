//! Each request of a VM's create, update and destroy goes wrong in turn.

use slipway_lab_proxmox::{Effect, Fault};

use crate::life::{Stage, assert_converged, body};
use crate::site::Site;
use crate::{clone, vm};

/// The fewest requests that any step makes.
const FEWEST_REQUESTS: usize = 8;

fn converges_whichever_request_meets(effect: Effect, resource: fn(&str, &str) -> String) {
    let site = Site::start();
    let project = site.project("");
    let has_met = |stage, nth| {
        project.write(&resource("a", &body(stage)));
        let command =
            [if stage == Stage::Destroyed { "destroy" } else { "apply" }, "-auto-approve"];
        let fault = site.inject(Fault::on("*", "/**", effect.clone()).nth(nth));
        let ran = project.run(&command);
        println!("request {nth} on the way to {stage:?}: {}", ran.stderr);
        let ran = ran
            .never_says("Bug in the provider")
            .never_says("differs from the plan")
            .never_says("Provider produced");
        site.clear_faults();
        site.world.wait(site.settle());
        if ran.code != Some(0) {
            assert!(fault.hits() > 0, "it failed by itself");
            project.run(&command).ok();
        }
        if stage != Stage::Destroyed {
            project.assert_settled();
        }
        assert_converged(&site, &project, stage);
        fault.hits() > 0
    };
    let life = |nth| [Stage::Created, Stage::Updated, Stage::Destroyed].map(|it| has_met(it, nth));
    let lives = (1..200).map(life).take_while(|met| met.contains(&true));
    assert!(lives.count() >= FEWEST_REQUESTS);
}

#[test]
fn a_blank_vm_converges_whichever_request_is_refused() {
    let refusal = Effect::Status(500, "got no worker upid - start worker failed".into());
    converges_whichever_request_meets(refusal, vm);
}

#[test]
fn a_clone_converges_whichever_reply_is_lost() {
    converges_whichever_request_meets(Effect::LostReply, clone);
}
