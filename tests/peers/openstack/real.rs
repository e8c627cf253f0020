//! The official provider's own binary, on the lab's cloud.

mod as_root {
    use std::path::Path;

    use slipway_lab::cloud::Service::Nova;

    use crate::openstack::generator::{self, EXCHANGED};
    use crate::support::Cli;
    use crate::support::cloud::Site;
    use crate::support::upstream::{OPENSTACK, Side, Switching, seed_or};

    fn made_by(side: Side, cli: Cli, seed: u64, site: &Site, binary: &Path) -> Switching {
        let hcl = include_str!("stack.tf");
        let stack = Switching::new(site.empty_project(cli), OPENSTACK, binary, side, hcl);
        stack.put("disk.raw", &"x".repeat(4096));
        stack.put("generated.tf", &generator::objects(seed, false));
        stack.apply();
        stack
    }

    /// Applies a plan that replaces nothing, and returns how many it creates, updates and deletes.
    #[track_caller]
    fn apply_in_place(stack: &Switching) -> [usize; 3] {
        let changes = stack.plan().changes();
        let count = |action| changes.iter().filter(|it| it.ends_with(action)).count();
        let counts = [": create", ": update", ": delete"].map(count);
        assert_eq!(counts.iter().sum::<usize>(), changes.len(), "{:?}: {changes:#?}", stack.side());
        stack.run(&["apply", "saved.plan"]).ok();
        stack.assert_settled();
        counts
    }

    #[track_caller]
    fn switch(stack: &mut Switching) {
        stack.switch();
        stack.assert_settled().never_says("Warning");
    }

    /// The other provider edits the stack, and the first one takes it back.
    #[track_caller]
    fn edit_and_return(stack: &mut Switching, seed: u64) {
        switch(stack);
        stack.put("terraform.tfvars", "edited = true");
        stack.put("generated.tf", &generator::objects(seed, true));
        let [added, changed, removed] = apply_in_place(stack);
        assert_eq!([added, removed], [2 + EXCHANGED; 2]);
        assert!(changed > 12, "only {changed} objects were changed");
        switch(stack);
    }

    fn assert_no_restart(site: &Site) {
        let servers = site.member().get(Nova, "servers")["servers"].take();
        assert_eq!(servers.as_array().unwrap().len(), 5);
        for server in servers.as_array().unwrap() {
            let path = format!("servers/{}/os-instance-actions", server["id"].as_str().unwrap());
            for action in site.member().get(Nova, &path)["instanceActions"].as_array().unwrap() {
                let name = action["action"].as_str().unwrap();
                assert!(name == "create" || name.ends_with("_volume"), "{name} on {server}");
            }
        }
    }

    fn import_everything(stack: &Switching) {
        let mut addresses = stack.addresses();
        addresses.retain(|it| it.starts_with("openstack_"));
        let block = |it: &String| format!("import {{\nto = {it}\nid = {:?}\n}}\n", stack.id(it));
        stack.put("imports.tf", &addresses.iter().map(block).collect::<String>());
        let forget = ["state", "rm"].into_iter().chain(addresses.iter().map(String::as_str));
        stack.run(&forget.collect::<Vec<_>>()).ok();
        assert!(matches!(apply_in_place(stack), [0, _, 0]));
        stack.put("imports.tf", "");
    }

    #[test]
    #[ignore = "needs PEER_OPENSTACK"]
    fn its_stack_is_edited_here_and_goes_back() {
        for binary in OPENSTACK.required_binaries() {
            let site = Site::start();
            let (before, seed) = (site.inventory(), seed_or(1));
            let mut stack = made_by(Side::Upstream, Cli::Terraform, seed, &site, &binary);
            edit_and_return(&mut stack, seed);
            assert_no_restart(&site);
            switch(&mut stack);
            stack.destroy();
            assert_eq!(site.inventory(), before);
        }
    }

    #[test]
    #[ignore = "needs PEER_OPENSTACK"]
    fn our_stack_is_edited_there_comes_back_and_goes_there_again_after_an_import() {
        for binary in OPENSTACK.required_binaries() {
            let site = Site::start();
            let (before, seed) = (site.inventory(), seed_or(2));
            let mut stack = made_by(Side::Slipway, Cli::Tofu, seed, &site, &binary);
            edit_and_return(&mut stack, seed);
            import_everything(&stack);
            switch(&mut stack);
            assert_no_restart(&site);
            stack.destroy();
            assert_eq!(site.inventory(), before);
        }
    }
}
