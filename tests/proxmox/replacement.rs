//! A replacement that is made before the old VM or file goes.

use slipway_lab::proxmox::{Effect, Fault};

use crate::hcl::{download, on_local};
use crate::site::Site;
use crate::support::Cli;
use crate::support::web::Web;
use crate::{block, vm};

const FILE: &str = "local:iso/a.iso";
const CREATE_FIRST: &str = "lifecycle { create_before_destroy = true }";

fn upload(name: &str, data: &str, more: &str) -> String {
    let source = block("source_raw", &format!(r#"data = "{data}"; file_name = "a.iso""#));
    on_local("file", name, &(source + more))
}

#[test]
fn no_iso_outlives_a_failed_create_or_a_replacement() {
    let site = Site::start();
    let body = "initialization { user_data = \"x\" }\nlifecycle { create_before_destroy = true }";
    let project = site.project(&vm("a", body));
    for call in ["config", "status/start"] {
        let path = format!("/nodes/*/qemu/*/{call}");
        site.inject(Fault::on("POST", &path, Effect::FailTask("out of memory".into())));
        project.try_apply().fails_with("out of memory");
        project.apply();
        assert_eq!((site.vm_ids().len(), site.new_isos()), (2, 1));
        project.run(&["apply", "-auto-approve", "-replace=proxmox_vm.a"]).ok();
        assert_eq!((site.vm_ids().len(), site.new_isos()), (2, 1));
        site.clean_up(&project);
    }
}

#[test]
fn a_vm_that_was_deleted_by_hand_is_made_again_with_the_same_id_uuid_and_iso() {
    let site = Site::start();
    let body = "smbios { uuid = \"8e1f3a52-0b7c-4d69-9a10-5c2e7f6b4d83\" }\nvm_id = 100\n\
                initialization { user_data = \"x\" }";
    let project = site.project(&vm("a", &format!("{body}\n{CREATE_FIRST}")));
    let delete_by_hand = || {
        site.by_hand("POST", "/nodes/pve01/qemu/100/status/stop", &[]);
        site.by_hand("DELETE", "/nodes/pve01/qemu/100", &[]);
    };
    project.apply();
    delete_by_hand();
    project.apply().says("no longer exists");
    assert_eq!((site.vm_ids(), site.new_isos()), (vec![100, 9000], 1));
    delete_by_hand();
    site.clean_up(&project);
}

#[test]
fn a_file_that_is_stored_before_its_old_resource_goes_stays() {
    for cli in [Cli::Tofu, Cli::Terraform] {
        let site = Site::start();
        let project = site.project_for(cli, &upload("a", "one", CREATE_FIRST));
        project.apply();
        project.edit("one", "two");
        project.apply().never_says("Warning");
        assert_eq!(site.bytes_of(FILE), b"two");

        // A failure in between leaves the old resource's delete to the next apply.
        let user = vm("a", &format!("cdrom {{ file_id = proxmox_file.a.id }}\n{CREATE_FIRST}"));
        project.write(&(upload("a", "three", CREATE_FIRST) + &user));
        site.inject(Fault::on("POST", "/nodes/*/qemu", Effect::Status(500, "out of order".into())));
        project.try_apply().fails_with("out of order");
        project.apply().says("deposed");
        assert_eq!(site.bytes_of(FILE), b"three");
        site.clean_up(&project);
    }
}

#[test]
fn a_download_that_comes_before_its_old_resource_goes_stays_or_is_refused() {
    let (site, web) = (Site::start(), Web::start());
    let [one, two] = ["one", "two"].map(|it| web.publish(&format!("{it}.iso"), it.as_bytes()));
    let more = format!(r#"file_name = "a.iso"; overwrite_unmanaged = false; {CREATE_FIRST}"#);
    let project = site.project(&download("a", "iso", &one, &more));
    project.apply();
    project.edit(&one, &two);
    let replace = || project.run(&["apply", "-auto-approve", "-replace=proxmox_download_file.a"]);
    replace().fails_with("A file of that name exists");
    assert_eq!(site.bytes_of(FILE), b"one");
    project.edit("= false", "= true");
    replace().ok();
    project.assert_settled();
    assert_eq!(site.bytes_of(FILE), b"two");
    site.clean_up(&project);
}

#[test]
fn a_file_whose_resource_is_renamed_stays_however_long_either_call_takes() {
    let site = Site::start();
    let project = site.project(&upload("a", "one", ""));
    project.apply();
    for (name, method, path) in
        [("b", "DELETE", "/nodes/*/storage/**"), ("c", "POST", "/nodes/*/storage/*/upload")]
    {
        let slow = Effect::SlowTask(std::time::Duration::from_secs(1));
        site.inject(Fault::on(method, path, slow));
        project.write(&upload(name, name, ""));
        project.apply();
        assert_eq!(site.bytes_of(FILE), name.as_bytes());
        site.clear_faults();
    }
    site.clean_up(&project);
}

#[test]
fn no_plan_takes_the_vm_that_it_replaces_for_one_that_a_killed_apply_left() {
    let site = Site::start();
    let project = site.project(&vm("a", CREATE_FIRST));
    project.apply();
    site.refresh_statistics();
    project.run(&["taint", "proxmox_vm.a"]).ok();
    project.run(&["plan", "-refresh=false", "-out=saved"]).ok().never_says("Warning");
    // The apply tells a provider nothing of the old VM until the new one is made.
    project.run(&["apply", "saved"]).ok().says("This is expected").never_says("delete it");
}
