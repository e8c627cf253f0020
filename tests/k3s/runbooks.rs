//! `docs/runbooks` for `k3s_server`, word for word, each after the failure that it is about.

use crate::cluster::{Cluster, voters};
use crate::support::Cli;
use crate::support::hosts::{Shell, judge};
use crate::support::manual::{Reader, command_with};

const SERVERS: [u8; 3] = [11, 12, 13];

/// The runbook's command that restores a snapshot of etcd from this file.
pub fn restore_command(snapshot: &str) -> String {
    command_with("docs/runbooks/total-loss.md", "--cluster-reset-restore-path")
        .replace("/var/tmp/backup.snapshot", snapshot)
}

#[track_caller]
fn assert_recovered(cluster: &Cluster) {
    cluster.kubectl("get secret kept -o jsonpath={.data.a}").says("Yg==");
    assert_eq!(voters(&cluster.host(12)), ["n11", "n12", "n13"]);
    cluster.assert_settled();
}

#[test]
#[ignore = "needs root"]
fn a_lost_quorum_and_a_total_loss() {
    let cluster = Cluster::running(Cli::Tofu, &[11, 12, 13, 21]);
    cluster.kubectl("create secret generic kept --from-literal=a=b");
    cluster.edit("    resource \"k3s_server\"", "resource \"k3s_server\"");
    let scp = format!(
        "{} -S {} -F none -i {} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null ",
        judge("scp"),
        judge("ssh"),
        cluster.key.path().display()
    );
    let reader = Reader::new(&cluster.world, &cluster).with("$ scp ", format!("$ {scp}"));
    let reader = [("server1", 11), ("server2", 12), ("server3", 13), ("agent1", 21)]
        .into_iter()
        .fold(reader, |reader, (name, host)| reader.on(name, cluster.host(host)));
    let lose_data = |host: &u8| {
        cluster.host(*host).sh("systemctl stop k3s; rm -r /var/lib/rancher/k3s/server/db").ok();
    };

    SERVERS[1..].iter().for_each(lose_data);
    reader.follow("docs/runbooks/lost-quorum.md", "Recover k3s from the survivor");
    assert_recovered(&cluster);

    let save = "k3s etcd-snapshot save --name backup
        install -m 644 /var/lib/rancher/k3s/server/db/snapshots/backup* /srv/backup.snapshot";
    cluster.host(11).sh(save).ok();
    let fetch = format!("{scp} k3s@{}:/srv/backup.snapshot .", cluster.host(11).address());
    cluster.exec("sh", &["-c", &fetch]).ok();
    SERVERS.iter().for_each(|host| drop(cluster.host(*host).sh("k3s-uninstall.sh").ok()));
    reader.follow("docs/runbooks/total-loss.md", "Restore k3s");
    assert_recovered(&cluster);
}
