use crate::support::World;
use crate::support::hosts::Shell;

#[test]
#[ignore = "long: run by make soak"]
fn the_mirror_is_laid_out_as_the_releases_are() {
    let world = World::with_hosts();
    let host = world.boot(11, "one", "");
    let url = world.hosts().release_url();
    for (channel, version) in [
        ("stable", "v1.33.4+k3s1"),
        ("v1.33", "v1.33.4+k3s1"),
        ("latest", "v1.34.3+k3s1"),
        ("v1.34", "v1.34.3+k3s1"),
    ] {
        let script = format!(
            r#"page=$(curl -fsSL -o /dev/null -w '%{{url_effective}}' {url}/channels/{channel})
            version=${{page##*/}}; cd "$(mktemp -d -p /srv)"; arch=$(dpkg --print-architecture)
            curl -fsS --remote-name-all "{url}/${{version/+/%2B}}/"{{k3s,k3s-arm64,k3s-armhf}} \
              "{url}/$version/"{{sha256sum-{{amd64,arm64,arm}}.txt,k3s-airgap-images-{{amd64,arm64,arm}}.tar.zst}}
            sha256sum --check --quiet sha256sum-*.txt
            tar -tf k3s-airgap-images-$arch.tar.zst
            chmod +x k3s*; ./k3s --version || ./k3s-arm64 --version"#
        );
        host.sh(&script).ok().says("manifest.json").says(&format!("k3s version {version} ("));
    }
    for path in ["channels/v1.3", "v1.35.0+k3s1/k3s", "v1.33.4+k3s1/..%2f..%2fpower.sh", ""] {
        host.sh(&format!("curl -fsS {url}/{path}")).says("error: 404");
    }
    let log = std::fs::read_to_string(world.lab().request_log()).unwrap();
    assert!(log.contains("k3s-release") && log.contains("/v1.34.3%2Bk3s1/k3s"), "{log}");
}
