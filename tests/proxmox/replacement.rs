//! A replacement that is made before the old VM goes.

use slipway_lab::proxmox::{Effect, Fault};

use crate::site::Site;
use crate::vm;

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
