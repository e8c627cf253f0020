//! The ways to log in, against a real sshd and sudo.

use crate::by_hand::put;
use crate::cluster::Cluster;
use crate::support::hosts::{Shell, judge};
use crate::support::{Cli, until};

const PROVIDERS: &str = "ssh = { user = \"k3s\", private_key = file(\"id\") }";

#[test]
#[ignore = "needs root"]
fn every_way_in_works_and_a_new_host_key_does_not() {
    let mut cluster = Cluster::planned(Cli::Tofu, &[11]);
    let (host, bastion) = (cluster.host(11), cluster.host(30));
    let keygen = |arguments: &[&str]| cluster.exec(&judge("ssh-keygen"), arguments).ok();
    keygen(&["-t", "rsa", "-b", "2048", "-N", "MARKER phrase", "-f", "rsa"]);
    keygen(&["-t", "ed25519", "-N", "", "-f", "ca"]);
    keygen(&["-t", "ecdsa", "-N", "", "-f", "signed"]);
    keygen(&["-s", "ca", "-I", "test", "-n", "ops", "signed.pub"]);
    let read = |name| std::fs::read_to_string(cluster.path(name)).unwrap();
    [&host, &bastion].into_iter().for_each(Shell::wait_for_cloud_init);
    host.sh("useradd -m -G sudo ops; echo 'ops:MARKER $(x)' | chpasswd").ok();
    put(&host, "/etc/ssh/keys/ops", &read("rsa.pub"));
    put(&host, "/etc/ssh/users-ca.pub", &read("ca.pub"));
    let settings = "PasswordAuthentication yes\nTrustedUserCAKeys /etc/ssh/users-ca.pub\n\
                    AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/keys/%u";
    put(&host, "/etc/ssh/sshd_config.d/00-test.conf", settings);
    host.sh("systemctl restart ssh; iptables -A INPUT -s 198.18.77.1 -p tcp --dport 22 -j REJECT")
        .ok();
    let pin = host.sh("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub | cut -d' ' -f2").stdout;

    cluster.add("cluster", "sqlite = true");
    cluster.edit(PROVIDERS, "");
    cluster.edit(
        "{ host = \"NET.${each.key}\" }",
        "merge(local.login, { host = \"NET.${each.key}\", user = \"ops\" })",
    );
    let log_in = |cluster: &Cluster, arguments: &str| {
        let bastion = "{ host = \"NET.30\", user = \"k3s\", private_key = file(\"id\") }";
        cluster.put(
            "login.tf",
            &format!("locals {{\nlogin = {{ bastion = {bastion}, {arguments} }}\n}}"),
        );
        cluster.try_apply().never_says("MARKER")
    };
    let (rsa, sudo) = (
        "private_key = file(\"rsa\"), passphrase = \"MARKER phrase\"",
        "sudo_password = \"MARKER $(x)\"",
    );
    log_in(&cluster, rsa).fails_with("sudo_password");
    let wrong_host_key = format!("host_key = {:?}", cluster.key.public);
    log_in(&cluster, &format!("{rsa}, {sudo}, {wrong_host_key}")).fails_with(pin.trim());
    log_in(&cluster, &format!("{rsa}, {sudo}, host_key = {:?}", pin.trim())).ok();
    host.sh("kubectl get node n11").says("Ready");

    let certificate = "private_key = file(\"signed\"), certificate = file(\"signed-cert.pub\")";
    for (arguments, logged) in
        [("password = \"MARKER $(x)\"", "Accepted password"), (certificate, "ECDSA-CERT")]
    {
        log_in(&cluster, &format!("{arguments}, {sudo}")).ok().says("1 changed");
        host.sh("journalctl -u ssh").says(logged);
    }
    let socket = cluster.path("agent.sock");
    let _agent = cluster.spawn(&judge("ssh-agent"), &["-D", "-a", socket.to_str().unwrap()]);
    cluster.world.wait(until("the agent", || socket.exists()));
    cluster.set_env("SSH_AUTH_SOCK", socket);
    cluster.exec(&judge("ssh-add"), &["signed"]).ok();
    log_in(&cluster, sudo).ok();
    cluster.assert_settled().never_says("Warning");

    host.sh("rm /etc/ssh/ssh_host_*; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key; systemctl restart ssh").ok();
    cluster.assert_settled().says("The SSH host key of node");
    cluster.add("server", "labels = { zone = \"a\" }");
    cluster.try_apply().fails_with("give the node a new `machine_id`");
    cluster.destroy().says("The machine was not wiped");
    assert!(cluster.is_installed(11));
}
