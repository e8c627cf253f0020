//! How a release reaches a host.

use std::fs;

use crate::by_hand;
use crate::cluster::{Cluster, OLD};
use crate::support::Cli;
use crate::support::hosts::Shell;

#[test]
#[ignore = "needs root"]
fn a_release_is_verified_however_it_reaches_the_host() {
    let mut cluster = Cluster::planned(Cli::Terraform, &[11]);
    let (host, mirror) = (cluster.host(11), cluster.world.hosts().release_url().to_owned());
    let binary = cluster.world.hosts().releases().join(OLD).join("k3s");
    let genuine = fs::read(&binary).unwrap();
    let downloaders = |cluster: &Cluster, file: &str| -> Vec<_> {
        let requests = cluster.world.requests().into_iter();
        let requests = requests.filter(|it| it["path"].as_str().unwrap().ends_with(file));
        requests.map(|mut it| it["client"].take()).collect()
    };
    cluster.add("cluster", "sqlite = true");
    cluster.edit(&format!("version    = \"{OLD}\""), "channel = \"stable\"");
    host.wait_for_cloud_init();

    by_hand::put(&host, "/usr/local/bin/uname", "#!/bin/sh\necho aarch64");
    fs::write(binary.with_file_name("k3s-arm64"), "tampered").unwrap();
    cluster.try_apply().fails_with("the SHA-256 checksum of k3s-arm64 is");
    by_hand::put(&host, "/usr/local/bin/uname", "#!/bin/sh\necho x86_64");

    // The mirror serves as the proxy, so only a download through that finds this name.
    fs::write(&binary, "tampered").unwrap();
    cluster.set_env("K3S_RELEASE_URL", "http://releases.invalid");
    cluster.add("server", &format!("proxy = {{ url = \"{mirror}\" }}"));
    cluster.try_apply().fails_with("the SHA-256 checksum of k3s is");
    cluster.set_env("K3S_RELEASE_URL", &mirror);
    cluster.add("server", "airgap = true");
    cluster.try_apply().fails_with("sha256");
    assert!(!cluster.is_installed(11));

    fs::write(&binary, genuine).unwrap();
    cluster.bootstrap();
    assert_eq!(downloaders(&cluster, "/k3s"), ["198.18.77.11", "198.18.77.1", "198.18.77.1"]);
    host.sh("ls /var/lib/rancher/k3s/agent/images").says("k3s-airgap-images-amd64.tar.zst");
    host.sh("cat /etc/systemd/system/k3s.service.env")
        .says("NO_PROXY=\"127.0.0.1,198.18.77.10,198.18.77.11,");
    assert_eq!(cluster.state("k3s_server.node[\"11\"]")["version"], OLD);
    let lookups = downloaders(&cluster, "/stable").len();
    cluster.assert_settled();
    assert_eq!(downloaders(&cluster, "/stable").len(), lookups);
}
