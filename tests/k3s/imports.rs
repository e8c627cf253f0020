//! What an import makes of a server that another installer set up. Its files are enough.

use serde_json::json;

use crate::by_hand::{self, put};
use crate::cluster::Cluster;
use crate::story::step;
use crate::support::hosts::Shell;
use crate::support::{Cli, Ran};

const SERVER: &str = "k3s_server.node[\"11\"]";
const FLAGS: &str = "server --data-dir /srv/k3s --node-label a=1 --node-label b=2";

const DATA: &str = "mkdir -p /srv/k3s/server/{tls/etcd,db/etcd/member/wal}; cd /srv/k3s/server
    echo from-before >token
    for ca in server-ca client-ca etcd/server-ca; do
      openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca \
        -keyout tls/$ca.key -out tls/$ca.crt
    done
    cp tls/client-ca.crt tls/client-kube-apiserver.crt";

#[test]
#[ignore = "needs root"]
fn an_import_shows_every_setting_or_refuses_the_host() {
    let cluster = Cluster::planned(Cli::Tofu, &[11]);
    let host = cluster.host(11);
    by_hand::install(&cluster.world, &host, FLAGS);
    host.sh(DATA).ok();
    let drop_in = "node-taint: a=b:NoSchedule\ncluster-domain: lab.test";
    put(&host, "/etc/rancher/k3s/config.yaml.d/own.yml", drop_in);
    step(&cluster, the_data_folder_of_a_flag_and_a_yml_drop_in_are_read);
    step(&cluster, a_node_that_would_become_another_is_refused);
    step(&cluster, labels_and_taints_become_arguments);
    step(&cluster, a_config_that_lacks_the_data_folder_is_refused);
}

fn import(cluster: &Cluster, address: &str) -> Ran {
    cluster.run(&["import", address, "198.18.77.11"])
}

fn the_data_folder_of_a_flag_and_a_yml_drop_in_are_read(cluster: &Cluster) {
    import(cluster, "k3s_cluster.this").ok();
    let state = cluster.state("k3s_cluster.this");
    assert_eq!(state["sqlite"], false);
    assert!(state["config"].as_str().unwrap().contains("lab.test"));
    cluster.add("cluster", "config = \"cluster-domain: lab.test\"");
}

fn a_node_that_would_become_another_is_refused(cluster: &Cluster) {
    let (host, file) = (cluster.host(11), "/etc/rancher/k3s/config.yaml");
    for key in ["with-node-id", "disable-agent", "disable-apiserver", "disable-etcd"] {
        put(&host, file, &format!("{key}: true"));
        import(cluster, SERVER).fails_with(&format!("it runs with `{key}`"));
    }
    cluster.add("server", "config = \"data-dir: /srv/k3s\"");
    cluster.try_apply().fails_with("was not changed, because it runs with `disable-etcd`");
    put(&host, file, "disable-etcd: false");
}

fn labels_and_taints_become_arguments(cluster: &Cluster) {
    import(cluster, SERVER).ok();
    let state = cluster.state(SERVER);
    assert_eq!(state["labels"], json!({ "a": "1", "b": "2" }));
    assert_eq!(state["taints"], json!(["a=b:NoSchedule"]));
}

fn a_config_that_lacks_the_data_folder_is_refused(cluster: &Cluster) {
    cluster.edit("data-dir: /srv/k3s", "debug: true");
    cluster.run(&["plan"]).fails_with("The node's data is in /srv/k3s");
}
