//! The examples. No Talos node boots on OpenStack.

use slipway_lab::cloud::Service::Glance;

use crate::support::Cli;
use crate::support::cloud::Site;

#[test]
#[ignore = "needs root"]
fn the_k3s_example_plans_its_servers() {
    let site = Site::start();
    let changes = site.k3s_example(Cli::Terraform, "10.6.0.0/24").plan().changes();
    let servers = changes.iter().filter(|it| it.contains("openstack_compute_instance_v2."));
    assert_eq!(servers.count(), 4, "{changes:?}");
}

#[test]
#[ignore = "needs root"]
fn talos_gets_its_image_network_and_servers() {
    let site = Site::start();
    let before = site.inventory();
    let mut project = site.example(Cli::Tofu, "talos-openstack");
    project.set_env("TF_VAR_subnet", "10.5.0.0/24");
    project.set_env("TF_VAR_admin_cidr", "192.0.2.0/24");
    // No node answers at a floating IP, so none is ever created, and nothing is dialled.
    let target = "-target=openstack_compute_instance_v2.node";
    let traced = ["TF_LOG=trace", "tofu", "apply", "-auto-approve", target];
    project.keeping_secrets(|| project.exec("env", &traced)).ok();
    let image = site
        .member()
        .get(Glance, &format!("images/{}", project.id("openstack_images_image_v2.talos")));
    assert_eq!(image["size"], 1 << 20);
    let rest = project.plan().changes();
    assert!(rest.len() == 6 && rest.iter().all(|change| change.starts_with("talos_")), "{rest:?}");
    project.traced("destroy");
    assert_eq!(site.inventory(), before);
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn k3s_installs_itself_from_the_user_data_that_nova_holds() {
        let site = Site::with_hosts();
        let project = site.k3s_example(Cli::Terraform, "10.6.0.0/24");
        let before = site.inventory();
        project.traced("apply").never_says("Warning");
        project.save_output("kubeconfig");
        for name in ["server1", "server2", "server3", "agent1"] {
            project.kubectl(&format!("wait node/{name} --for=create --timeout=240s"));
        }
        project.kubectl(
        "wait node/server1 node/server2 node/server3 --for=condition=EtcdIsVoter --timeout=240s",
    );
        project.assert_settled();

        let secrets =
            "get -n kube-system secrets --field-selector type=bootstrap.kubernetes.io/token";
        project.kubectl(&format!("{secrets} -o yaml")).says("expiration");
        assert!(project.output("setup_kubeconfig").is_string());
        // Once the token has expired, no plan uses it, and no server is replaced.
        project.edit("\"1h\"", "\"25h\"");
        assert_eq!(project.plan().changes(), [""; 0]);
        project.traced("destroy");
        assert_eq!(site.inventory(), before);
    }
}
