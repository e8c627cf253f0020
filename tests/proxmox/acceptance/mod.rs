//! A VM's life on the user's own cluster: `make acceptance`.

mod api;
mod life;
mod stage;

use slipway_lab::proxmox::{Effect, Fault};

use self::life::Life;
use crate::site::Site;
use crate::support::{Cli, World, acceptance};

#[test]
#[ignore = "makes VMs on a real cluster; see `make acceptance`"]
fn on_your_own_cluster() {
    acceptance::require_consent(&["PROXMOX_VE_ENDPOINT"]);
    let world = World::start();
    for cli in Cli::BOTH {
        let mut life = Life::begin(&world, cli);
        life.add_and_grow_disks();
        life.leave_changes_pending();
        life.move_a_disk();
        life.restart();
        life.remove_disks();
        life.power_off_and_on();
        life.migrate();
        life.import();
        life.end();
    }
}

/// Whether the run passed, and what it printed.
fn run_on(site: &Site, consent: &str, more: &[(&str, &str)]) -> (bool, String) {
    let mut variables = vec![
        ("PROXMOX_VE_ENDPOINT", site.endpoint()),
        ("PROXMOX_VE_API_TOKEN", site.api_token()),
        ("PROXMOX_VE_CA_CERTIFICATE", site.ca_pem()),
    ];
    variables.extend(more.iter().map(|(name, value)| (*name, value.to_string())));
    let output = acceptance::try_run("acceptance::on_your_own_cluster", consent, &variables);
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into())
}

#[track_caller]
fn assert_only_these_remain(site: &Site, ids: &[u32]) {
    assert_eq!((&*site.vm_ids(), site.new_volumes()), (ids, vec![]));
    assert_eq!(site.by_hand("GET", "/pools", &[]), serde_json::json!([]));
}

#[test]
fn it_needs_an_endpoint_and_consent_and_touches_only_what_it_made() {
    let site = Site::start();
    site.by_hand("POST", "/nodes/pve01/qemu", &[("vmid", "100")]);
    for (consent, more) in [("", &[][..]), ("1", &[("PROXMOX_VE_ENDPOINT", "")])] {
        let (has_passed, said) = run_on(&site, consent, more);
        assert!(!has_passed && said.contains("it needs SLIPWAY_ACCEPTANCE=1"), "{said}");
    }
    assert!(site.requests().is_empty());

    let everything = [
        ("TF_VAR_second_node", "pve02"),
        ("TF_VAR_second_storage", "shared"),
        ("TF_VAR_import_storage", "local"),
    ];
    let (has_passed, said) = run_on(&site, "1", &everything);
    assert!(has_passed && !said.contains("skipped"), "{said}");
    let writes: Vec<_> = site.requests().into_iter().filter(|it| it.method != "GET").collect();
    let is_of_others = |path: &str| path.split('/').any(|part| ["100", "9000"].contains(&part));
    assert!(!writes.is_empty() && !writes.iter().any(|it| is_of_others(&it.path)), "{writes:#?}");
    assert_only_these_remain(&site, &[100, 9000]);
}

#[test]
fn it_names_what_it_skips_and_tidies_up_after_a_failure() {
    let site = Site::start();
    let failure = Effect::FailTask("no space left".into());
    site.inject(Fault::on("PUT", "/nodes/*/qemu/*/resize", failure).nth(2));
    let (has_passed, said) = run_on(&site, "1", &[]);
    assert!(!has_passed && said.contains("no space left"), "{said}");
    for variable in ["second_node", "second_storage", "import_storage"] {
        assert!(said.contains(&format!("needs TF_VAR_{variable}")), "{said}");
    }
    assert_only_these_remain(&site, &[9000]);
}
