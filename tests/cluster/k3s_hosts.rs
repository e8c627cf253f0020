//! What only k3s has to deal with: host keys, and hosts that bring their own guards.

use serde_json::json;
use slipway_lab::hosts::Host;

use crate::distribution::Distribution::K3s;
use crate::site::{CLUSTER, Site};
use crate::story::step;
use crate::support::hosts::{Shell, judge};
use crate::support::{Cli, Ran, until};

#[test]
#[ignore = "needs root"]
fn only_the_machine_itself_gets_a_secret() {
    let site = Site::planned(K3s, Cli::Tofu, 1, Some(1)).running();
    step(&site, the_one_time_key_is_gone_and_a_restart_keeps_the_own);
    step(&site, an_impostor_gets_nothing_at_the_first_connection);
    step(&site, nor_at_a_later_one);
    step(&site, nor_does_a_server_with_another_key);
}

#[test]
#[ignore = "needs root"]
fn selinux_firewalld_and_dhcp_are_dealt_with() {
    let site = Site::planned(K3s, Cli::Terraform, 1, Some(0)).running();
    step(&site, a_host_is_refused_until_it_can_be_prepared);
    step(&site, a_pool_moves_to_dhcp);
}

/// Starts an apply that adds a machine, and hands its host over long before sshd runs there.
fn apply_meeting_the_new_host(site: &Site, meet: impl FnOnce(Host)) -> Ran {
    let hosts = || site.world.hosts().hosts();
    let known = Vec::from_iter(hosts().iter().map(Host::address));
    let new = || hosts().into_iter().find(|it| !known.contains(&it.address()));
    let running = site.start_apply();
    site.world.wait(until("the new host", || new().is_some()));
    meet(new().unwrap());
    running.finish()
}

/// Answers on the host's SSH port from now on. It would let Slipway in, and make it root.
fn impersonate(site: &Site, host: &Host) -> Host {
    let number = host.address().octets()[3] + 100;
    host.until(&format!(
        "iptables -t nat -A PREROUTING -p tcp --dport 22 -j REDIRECT --to-ports 2222
        echo 'stream {{ server {{ listen 2222; proxy_pass {}:22; }} }}' >/etc/nginx/modules-enabled/90.conf
        systemctl start nginx",
        site.world.lab().address(number)
    ));
    let public = site.exec(&judge("ssh-keygen"), &["-y", "-f", "login"]).ok().stdout;
    let config = json!({ "user": { "name": "slipway" }, "ssh_authorized_keys": [public.trim()] });
    site.world.boot(number, "impostor", &format!("#cloud-config\n{config}"))
}

fn logins(host: &Host) -> usize {
    host.sh("journalctl -t sshd -o cat").ok().stdout.matches("Accepted ").count()
}

/// It was dialled, and nobody logged in, though a client that trusts it can.
#[track_caller]
fn assert_got_nothing(site: &Site, impostor: &Host) {
    impostor.sh("journalctl -t sshd -o cat").ok().says("[preauth]").never_says("Accepted ");
    impostor.sh("test ! -e /etc/rancher").ok();
    let target = format!("slipway@{}", impostor.address());
    let trusting = ["-F/dev/null", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"];
    site.exec(&judge("ssh"), &[&trusting[..], &["-i", "login", &target, "sudo true"]].concat())
        .ok();
    impostor.until("journalctl -t sshd | grep -q Accepted");
}

fn the_one_time_key_is_gone_and_a_restart_keeps_the_own(site: &Site) {
    site.put("login", site.state(CLUSTER)["ssh_private_key"].as_str().unwrap());
    site.exec("chmod", &["600", "login"]).ok();
    // The lab's `seed` stands for the ISO.
    let copies = "grep -rl --exclude-dir=seed 'OPENSSH PRIVATE' /var/lib/cloud /run/cloud-init /var/log || true";
    assert_eq!(site.host("lab-general-1").sh(copies).ok().stdout, "");
    site.assert_whole();

    site.set("pool.machine.cores", 3);
    site.apply();
    let node = &site.state("slipway_node_pool.general")["nodes"]["lab-general-1"];
    let [address, key] = ["address", "host_key"].map(|it| node[it].as_str().unwrap());
    site.put("known", &format!("{address} {key}\n"));
    let strict = ["-F/dev/null", "-oStrictHostKeyChecking=yes", "-oUserKnownHostsFile=known"];
    let command = ["-i", "login", &format!("slipway@{address}"), "hostname"];
    site.exec(&judge("ssh"), &[&strict[..], &command].concat()).ok().says("lab-general-1");
}

fn an_impostor_gets_nothing_at_the_first_connection(site: &Site) {
    site.set("pool.size", 2);
    let mut impostor = None;
    let applied = apply_meeting_the_new_host(site, |it| impostor = Some(impersonate(site, &it)));
    applied.fails().says("host key").says("Another machine may have the address");
    site.set("pool.size", 1);
    site.apply();
    let impostor = impostor.unwrap();
    assert_got_nothing(site, &impostor);
    site.world.wait(site.world.hosts().remove(&impostor)).unwrap();
}

fn nor_at_a_later_one(site: &Site) {
    let impostor = impersonate(site, &site.host("lab-general-1"));
    impostor.wait_for_cloud_init();
    site.set("pool.k3s", json!({ "environment": { "NOTE": "new" } }));
    site.try_apply().fails().says("host key");
    site.set("pool.replace", json!(["lab-general-1"]));
    site.apply();
    assert_got_nothing(site, &impostor);
    site.assert_whole();
}

fn nor_does_a_server_with_another_key(site: &Site) {
    let server = site.host("lab-cp-1");
    let swap = "cd /etc/ssh; [ -f other ] || ssh-keygen -q -t ed25519 -N '' -f other
        for end in '' .pub; do
          mv ssh_host_ed25519_key$end held; mv other$end ssh_host_ed25519_key$end; mv held other$end
        done; systemctl restart ssh";
    server.sh(swap).ok();
    let before = logins(&server);
    site.put("secret.yaml", "etcd-s3-secret-key: S3cretOfMine");
    site.set("cluster.k3s.secret_config", "${file(\"secret.yaml\")}");
    site.try_apply().fails().says("host key");
    assert_eq!((logins(&server), site.config_of("lab-cp-1").contains("S3cret")), (before, false));
    server.sh(swap).ok();
    site.apply().never_says("S3cret");
    assert!(logins(&server) > before && site.config_of("lab-cp-1").contains("S3cret"));
}

/// The lab's hosts have neither, so scripts answer as their commands do.
fn a_host_is_refused_until_it_can_be_prepared(site: &Site) {
    let command = |host: &Host, name: &str, body: &str| {
        host.until(&format!("install /dev/stdin /usr/bin/{name} <<'END'\n#!/bin/sh\n{body}\nEND"));
    };
    site.set("pool.size", 1);
    let refused = apply_meeting_the_new_host(site, |host| {
        command(&host, "getenforce", "echo Enforcing");
        command(&host, "dnf", "echo 'Unable to find a match: k3s-selinux' >&2; exit 1");
    });
    refused.fails().says("SELinux is enforcing").says("Unable to find a match: k3s-selinux");

    let host = site.host("lab-general-1");
    command(&host, "dnf", "install -D /dev/null /usr/share/selinux/packages/k3s.pp");
    command(&host, "firewall-cmd", "case $* in *--add-*) exit 1 ;; --get-*) echo public ;; esac");
    site.try_apply().fails().says("firewalld is running, and refuses");
    host.sh("test ! -e /usr/local/bin/k3s").ok();

    command(
        &host,
        "firewall-cmd",
        "case $* in --get-*) echo public ;; *) echo \"$*\" >>/rules ;; esac",
    );
    site.apply();
    assert!(site.config_of("lab-general-1").contains("selinux: true"));
    let rules = host.sh("cat /rules").ok().never_says("2379");
    let rules = rules.says("--permanent --zone=trusted --add-source=10.42.0.0/16");
    rules.says("--quiet --zone=public --add-port=8472/udp");
}

fn a_pool_moves_to_dhcp(site: &Site) {
    site.set("pool.network", json!({ "dhcp": true }));
    site.loses_no_write(|| drop(site.apply()));
    site.assert_whole();
    assert!(site.address("lab-general-2").octets()[3] >= 150);
    site.set("pool.machine.cores", 3);
    site.apply();
    site.assert_whole();
}
