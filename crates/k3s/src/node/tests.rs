use std::time::Duration;

use secrecy::ExposeSecret;
use slipway_wait::{CancellationToken, Deadline};

use crate::*;

fn cluster() -> ClusterSpec {
    let mut spec = ClusterSpec {
        name: "lab".into(),
        endpoint: "https://127.0.0.1:1".parse().unwrap(),
        servers: vec!["127.0.0.1".parse().unwrap()],
        datastore: K3sDatastore::Etcd,
        config: K3sConfig::default(),
        token: None,
        agent_token: None,
        authorities: None,
    };
    spec.generate_missing_secrets().unwrap();
    spec
}

pub(super) fn agent() -> K3sNodeSpec {
    K3sNodeSpec {
        handle: ClusterHandle::new(cluster().to_cluster().unwrap()),
        name: "a1".into(),
        role: RoleSpec::Agent { max_unavailable: 1 },
        ssh: "k3s@127.0.0.1:1".parse().unwrap(),
        version: "v1.34.3+k3s9".parse().ok(),
        channel: None,
        machine_id: None,
        airgap: false,
        config: K3sConfig::default(),
        registries: None,
        environment: Default::default(),
        proxy: None,
        labels: Default::default(),
        taints: Vec::new(),
        drain_on_upgrade: true,
        drain_timeout: Duration::from_secs(1),
    }
}

pub(super) fn applied(spec: &K3sNodeSpec) -> PriorNode {
    PriorNode {
        name: spec.name.clone(),
        spec: Some(spec.clone()),
        settings: NodeSettings::default(),
        applied_config: None,
        facts: None,
        version: spec.version,
        host_keys: HostKeys::default(),
        drift: Vec::new(),
        has_joined: true,
    }
}

#[test]
fn only_what_k3s_reads_at_its_start_disrupts_a_node() {
    let spec = agent();
    let (prior, version) = (applied(&spec), spec.version);
    let labelled = K3sNodeSpec { labels: [("a".into(), "b".into())].into(), ..spec.clone() };
    assert_eq!(prior.disruption(Some(&labelled), version), None);

    let configured = K3sNodeSpec { config: "debug: true".parse().unwrap(), ..spec.clone() };
    let imported = PriorNode { spec: None, ..applied(&spec) };
    for disruption in [
        prior.disruption(Some(&configured), version),
        prior.disruption(None, version),
        prior.disruption(Some(&spec), None),
        imported.disruption(Some(&spec), version),
    ] {
        assert_eq!(disruption, Some(Disruption::Restart));
    }
    let drifted = PriorNode { drift: vec!["it has no Node".into()], ..applied(&spec) };
    assert_eq!(drifted.disruption(Some(&spec), version), Some(Disruption::Repair));

    let next: K3sVersion = "1.34.3+k3s10".parse().unwrap();
    assert_eq!(prior.disruption(Some(&spec), Some(next)), Some(Disruption::Upgrade(next)));
    let refusal = next.check_upgrade_to(version.unwrap()).unwrap_err();
    assert_eq!(refusal, "Going from v1.34.3+k3s10 to v1.34.3+k3s9 is a downgrade.");
}

#[tokio::test]
async fn a_change_that_does_not_concern_the_host_needs_no_login() {
    let releases = Releases::new("http://127.0.0.1:1", "http://127.0.0.1:1").unwrap();
    let (engine, spec) = (K3sEngine::new(releases, SshDefaults::default(), None), agent());
    let (prior, deadline) =
        (applied(&spec), Deadline::new(Duration::ZERO, CancellationToken::new()));
    let mut next = K3sNodeSpec { drain_on_upgrade: false, ..spec };
    assert!(engine.update(&next, &prior, false, &deadline).await.unwrap().is_none());

    next.ssh.host.credentials.password = Some("new".into());
    let tried = engine.update(&next, &prior, false, &deadline).await;
    assert!(matches!(tried, Err(NodeJobError::Host(_))));
}

#[test]
fn a_bastion_takes_the_nodes_user_and_key_but_not_its_port_or_password() {
    let mut ssh = agent().ssh;
    ssh.host.credentials.password = Some("password".into());
    let defaults = SshDefaults {
        credentials: SshCredentials { private_key: Some("key".into()), ..Default::default() },
        bastion: Some("127.0.0.2".parse::<SshSpec>().unwrap().host),
        ..Default::default()
    };
    let Login { target, bastion } = ssh.login(&defaults, &HostKeys::default()).unwrap();
    let bastion = bastion.unwrap();
    assert_eq!([target.to_string(), bastion.to_string()], ["k3s@127.0.0.1:1", "k3s@127.0.0.2:22"]);
    assert_eq!(bastion.private_key.unwrap().expose_secret(), "key");
    assert!(target.password.is_some() && bastion.password.is_none());
}

#[test]
fn a_full_token_must_be_of_the_clusters_ca() {
    let (mut spec, other) = (cluster(), cluster().to_cluster().unwrap());
    spec.agent_token = Some(spec.to_cluster().unwrap().agent_token().into());
    assert!(spec.to_cluster().is_ok());
    spec.agent_token = Some(other.agent_token().into());
    assert_eq!(spec.to_cluster().err().unwrap().secret, ClusterSecret::AgentToken);
}

#[test]
fn a_server_is_asked_for_a_snapshot_where_it_listens() {
    let url = |config: &str| {
        let mut spec = K3sNodeSpec { config: config.parse().unwrap(), ..agent() };
        spec.handle.cluster.config = "https-listen-port: 7443".parse().unwrap();
        spec.setup().local_url().to_string()
    };
    assert_eq!(url("bind-address: 0.0.0.0"), "https://127.0.0.1:7443");
    assert_eq!(url("bind-address: 'fd00::1'"), "https://[fd00::1]:7443");
}

#[test]
fn the_no_proxy_that_a_node_runs_with_decides_whether_a_new_server_restarts_it() {
    let proxy = Some(K3sProxy { url: "http://127.0.0.1:1".into(), exceptions: Vec::new() });
    let spec = K3sNodeSpec { proxy, ..agent() };
    let mut next = spec.clone();
    next.handle.cluster.servers.push("127.0.0.2".parse().unwrap());
    for (no_proxy, disruption) in [("127.0.0.0/24", None), ("127.0.0.1", Some(Disruption::Restart))]
    {
        let facts = Some(HostFacts { no_proxy: Some(no_proxy.into()), ..HostFacts::default() });
        let prior = PriorNode { facts, ..applied(&spec) };
        assert_eq!(prior.disruption(Some(&next), spec.version), disruption);
    }
}

#[test]
fn a_node_needs_an_address_in_each_family_of_the_pod_network() {
    let fits = |config: &str| {
        let mut spec = K3sNodeSpec { config: config.parse().unwrap(), ..agent() };
        spec.handle.cluster.config = "cluster-cidr: 10.42.0.0/16,fd00:42::/56".parse().unwrap();
        spec.check().is_ok()
    };
    assert!(fits("") && fits("node-ip: 127.0.0.1,fd00::1"));
    assert!(!fits("node-ip: 127.0.0.1"));
}
