//! The examples of k3s, with embedded etcd and with the user's database.

use std::time::Duration;

use crate::distribution::Distribution::K3s;
use crate::site::Site;
use crate::story::step;
use crate::support::hosts::Shell;
use crate::support::{Cli, until};

const PASSWORD: &str = "MARKER@:/\" $(x)";

fn destroy(site: &Site) -> crate::support::Ran {
    site.edit("proxmox  ", "deletion_protection = false\nproxmox ");
    site.apply();
    let destroyed = site.traced("destroy");
    site.assert_nothing_is_left();
    destroyed
}

#[test]
#[ignore = "needs root"]
fn embedded_etcd_takes_25_lines_and_no_server_is_special() {
    assert!(include_str!("../../examples/cluster-k3s/main.tf").lines().count() <= 25);
    let site = Site::example(K3s, Cli::Tofu, "cluster-k3s");
    site.edit("size    = 2", "size = 1");
    site.traced("apply").never_says("Error");
    site.assert_settled().never_says("Warning");
    site.log_in();
    site.assert_whole();
    assert!(site.config_of("lab-general-1").contains("max-pods=200"));

    // The one that began the cluster, and so far holds its address.
    site.loses_no_write(|| {
        site.delete_by_hand("lab-cp-1");
        site.apply();
    });
    assert_eq!(site.names("cp"), ["lab-cp-2", "lab-cp-3", "lab-cp-4"]);
    site.assert_whole();
    destroy(&site);
}

#[test]
#[ignore = "needs root"]
fn a_database_outlives_a_killed_create_and_every_server() {
    let mut site = Site::example(K3s, Cli::Terraform, "cluster-k3s-external-db");
    site.project.set_env("TF_VAR_database_password", PASSWORD);
    site.project.set_env("TF_VAR_token", uuid::Uuid::new_v4().to_string());
    let database = site.world.boot(5, "database", "");
    database.wait_for_cloud_init();
    let script = format!(
        "printf '[mysqld]\\nbind-address = 0.0.0.0\\n' >/etc/mysql/mariadb.conf.d/90-k3s.cnf
        systemctl start mariadb; mariadb <<'END'
        CREATE DATABASE k3s; CREATE USER k3s IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON k3s.* TO k3s;\nEND"
    );
    database.sh(&script).ok();
    step(&site, a_killed_create_has_put_its_keys_in_the_database);
    step(&site, every_server_is_replaced);
    step(&site, every_server_is_lost);
    destroy(&site).never_says("MARKER").never_says("etcd-snapshots/");
}

fn a_killed_create_has_put_its_keys_in_the_database(site: &Site) {
    let running = site.start_apply();
    site.world.host(5).until("mariadb k3s -e 'SELECT name FROM kine' | grep -q /bootstrap/");
    std::thread::sleep(Duration::from_secs(10));
    running.kill();
    site.traced("apply").says("Applying this plan deletes them first").never_says("MARKER");
    site.assert_settled();
    site.log_in();
    site.assert_whole();
    site.kubectl("create configmap kept");
}

fn every_server_is_replaced(site: &Site) {
    site.edit("{ size = 2 }", "{ size = 2, generation = \"2\" }");
    site.loses_no_write(|| drop(site.apply()));
    assert_eq!(site.names("cp"), ["lab-cp-3", "lab-cp-4"]);
    site.assert_whole();
}

fn every_server_is_lost(site: &Site) {
    site.names("cp").iter().for_each(|it| site.delete_by_hand(it));
    site.apply();
    site.kubectl("get configmap kept");
    site.world.wait(until("the agent to be back", || {
        site.kubectl("get node lab-general-1").stdout.contains(" Ready")
    }));
    site.assert_whole();
}
