//! From an empty Proxmox to a running cluster, and back.

use std::fs;

use crate::support::hosts::{Shell, SshKey};
use crate::support::{Cli, Project, World};

fn example(world: &World, cli: Cli, name: &str) -> Project {
    let (project, key) = (world.example(cli, name), SshKey::generate());
    project.put(".ssh/id_ed25519", &key.private);
    project.put(".ssh/id_ed25519.pub", &key.public);
    project
}

fn assert_leaves_nothing(world: &World, project: &Project) {
    project.traced("destroy");
    assert_eq!(world.lab().proxmox().vm_ids(), [9000]);
    assert!(world.hosts().hosts().is_empty());
}

#[test]
#[ignore = "needs root"]
fn servers_share_mariadb_behind_nginx_and_another_database_or_token_is_explained() {
    let world = World::with_hosts();
    let mut project = example(&world, Cli::Terraform, "k3s-proxmox-external-db");
    project.set_env("TF_VAR_database_password", "MARKER@:/'\"\\ $(x)");
    let lost_replies = world.lose_proxmox_replies();
    project.traced("apply").never_says("Warning").never_says("MARKER");
    assert!(lost_replies.hits() > 0);
    project.assert_settled();
    project.save_output("kubeconfig");
    project.kubectl("config view").says("https://198.18.77.10:6443");
    assert_eq!(project.node_names(), ["agent1", "server1", "server2"]);
    world.host(10).sh("mariadb k3s -e 'SELECT name FROM kine'").says("/bootstrap/");

    // k3s would start a new cluster in an empty database, and look healthy.
    world.host(10).sh("mariadb -e 'GRANT ALL ON moved.* TO k3s'").ok();
    project.kubectl("create configmap kept");
    project.edit(":3306)/k3s", ":3306)/moved");
    project
        .try_apply()
        .fails()
        .says("moves the servers to another database")
        .says("does not hold this cluster")
        .says("configuration files were restored");
    for server in [11, 12] {
        world.host(server).until("kubectl get configmap kept");
    }
    world.host(10).sh("mariadb-dump k3s | mariadb moved").ok();
    project.apply().never_says("MARKER");
    project.kubectl("get configmap kept");

    let endpoint = project.state("k3s_cluster.this")["datastore_endpoint"].take();
    let other = format!(
        r#"resource "k3s_cluster" "other" {{
             name               = "other"
             endpoint           = "https://NET.13:6443"
             servers            = ["NET.13"]
             datastore_endpoint = {endpoint}
           }}
           resource "k3s_server" "other" {{
             cluster = k3s_cluster.other.handle
             name    = "other"
             version = local.k3s_version
             ssh     = {{ host = "NET.13" }}
           }}"#
    );
    project.put("other.tf", &other);
    let key = fs::read_to_string(project.path(".ssh/id_ed25519.pub")).unwrap();
    let user_data = format!("#cloud-config\nuser: {{name: k3s}}\nssh_authorized_keys: [{key}]");
    let other_host = world.boot(13, "other", &user_data);
    project
        .try_apply()
        .fails_with("The datastore holds a cluster that has another token")
        .never_says("MARKER");
    project.run(&["destroy", "-auto-approve", "-target=k3s_cluster.other"]).ok();
    world.wait(world.hosts().remove(&other_host)).unwrap();
    assert_leaves_nothing(&world, &project);
}

mod conformance {
    use slipway_lab::Options;

    use super::*;
    use crate::support::hosts::judge;
    use crate::support::{conformance_dir, in_checkout, until};

    mod soak {
        use super::*;

        #[test]
        #[ignore = "long, and needs CONFORMANCE_DIR"]
        fn a_real_users_module_applies_with_its_provisioners() {
            let dir = conformance_dir();
            let world = World::with_hosts();
            let (mut project, key) = (world.empty_project(Cli::Terraform), SshKey::generate());
            let macaddress = regex_lite::Regex::new(r#"resource "macaddress" [^}]*\}"#).unwrap();
            let defaults = regex_lite::Regex::new(r"defaults\((var\.\w+), (\{[^}]*\})\)").unwrap();
            for name in ["k3s-proxmox-servers.tf", "k3s-proxmox-support.tf"] {
                let theirs = fs::read_to_string(dir.join("reference").join(name)).unwrap();
                let text = macaddress.replace(&theirs, "");
                let text = (defaults.replace(&text, "merge($2, $1)"))
                    .replace(
                        "macaddress.k3s-masters[count.index].address",
                        "\"02:00:00:00:01:0${count.index}\"",
                    )
                    .replace("macaddress.k3s-support.address", "\"02:00:00:00:02:00\"");
                project.put(name, &text);
            }
            let ours = in_checkout("tests/k3s/reference");
            for name in [
                "main.tf",
                "scripts/install-k3s-server.sh.tftpl",
                "scripts/install-support-apps.sh.tftpl",
                "config/nginx.conf.tftpl",
            ] {
                project.put(name, &fs::read_to_string(ours.join(name)).unwrap());
            }
            project.put("authorized_keys", &key.public);
            project.add_mirror(&Options::default().tools.join("peers/plugins"));
            let socket = project.path("agent.sock");
            let _agent =
                project.spawn(&judge("ssh-agent"), &["-D", "-a", socket.to_str().unwrap()]);
            world.wait(until("the agent", || socket.exists()));
            project.set_env("SSH_AUTH_SOCK", socket);
            project.exec(&judge("ssh-add"), &[key.path().to_str().unwrap()]).ok();

            project.init();
            project.apply();
            project.save_output("kubeconfig");
            project.kubectl("config view").says("https://198.18.77.8:6443");
            project.kubectl("wait node/lab-master-0 --for=create --timeout=60s");
            assert_leaves_nothing(&world, &project);
        }
    }
}
