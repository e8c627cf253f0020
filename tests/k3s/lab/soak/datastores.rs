use crate::by_hand::{dies, has_condition, hosts, shows, start};
use crate::support::World;
use crate::support::hosts::Shell;

const DATABASE: &str = r#"#!/bin/sh -e
printf '[mysqld]\nbind-address = 0.0.0.0\n' >/etc/mysql/mariadb.conf.d/90-open.cnf
systemctl enable --now mariadb
mariadb -e "CREATE USER k3s IDENTIFIED BY 'p@:/ss'; GRANT ALL ON cluster.* TO k3s"
"#;

#[test]
#[ignore = "long: run by make soak"]
fn servers_share_a_cluster_through_mariadb() {
    let world = World::with_hosts();
    let database = world.boot(10, "database", DATABASE);
    let [first, second] = hosts(&world, ["server", "server"]);
    database.wait_for_cloud_init();
    let dsn = format!("mysql://k3s:p@:/ss@tcp({}:3306)/cluster", database.address());
    let config = format!("token: secret\ndatastore-endpoint: {dsn}");

    dies(&first, &config.replace("p@:/ss", "p%40%3A%2Fss"), "Error 1045 (28000): Access denied");
    dies(&first, &config.replace("/cluster", "/other"), "Error 1044 (42000): Access denied");
    dies(&first, &config.replace(":3306", ":3307"), "connection refused");
    dies(&first, &config.replace("tcp(", "").replace(")", ""), "default addr for network");
    start(&first, &config);
    first.until("kubectl create configmap kept --from-literal a=b");
    database.sh("mariadb cluster -e 'SELECT name FROM kine'").says("/bootstrap/");

    world.wait(first.power_off());
    dies(&second, &config.replace("secret", "another"), "encrypted with different token");
    start(&second, &config);
    has_condition(&second, "n12", "Ready", "True");
    shows(&second, "configmap kept", "{.data.a}", "b");

    database.sh("systemctl stop mariadb").ok();
    second.until("! kubectl get configmap kept --request-timeout=2s");
    database.sh("systemctl start mariadb").ok();
    shows(&second, "configmap kept", "{.data.a}", "b");
}

#[test]
#[ignore = "long: run by make soak"]
fn a_server_keeps_its_data_in_an_external_etcd() {
    let world = World::with_hosts();
    let [host] = hosts(&world, ["server"]);
    let tools = "/opt/slipway-lab/tools/main/bin";
    let architecture = "--setenv ETCD_UNSUPPORTED_ARCH=arm64";
    host.sh(&format!("systemd-run {architecture} {tools}/etcd --data-dir /srv/etcd")).ok();
    host.until(&format!("{tools}/etcdctl endpoint health"));
    start(&host, "token: secret\ndatastore-endpoint: http://127.0.0.1:2379");
    has_condition(&host, "n11", "Ready", "True");
    let keys = host.sh(&format!("{tools}/etcdctl get --prefix --keys-only /"));
    keys.says("/bootstrap/").says("/registry/minions/n11");
    host.sh("k3s etcd-snapshot save").says("etcd datastore disabled");
}
