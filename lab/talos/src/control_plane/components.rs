//! A control plane's real kube-controller-manager and kube-scheduler.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::api_server::{Flags, service_subnets};
use crate::Node;
use crate::config::Config;
use crate::logs::Log;
use crate::pki::{self, Authority, Subject};
use crate::process::{Exit, Process};
use crate::state::State;
use crate::static_pods::{Manifest, StaticPod};

/// Kubernetes allows 50 s. Less than this would lose Nodes on a busy host.
const NODE_GRACE_PERIOD: &str = "30s";

/// Each talks to its own machine's API server, and exits when it loses its leader's lease.
pub(crate) async fn run(
    node: &Node,
    manifest: &Manifest,
    program: &Path,
    log: &Log,
) -> Result<Exit> {
    loop {
        node.until(State::serves_kubernetes).await;
        let address = node.address();
        let mut flags = vec![
            ("kubeconfig", kubeconfig(node, manifest)?),
            ("leader-elect", "true".into()),
            // The nodes share one host, and the lab plays the probes.
            ("secure-port", "0".into()),
        ];
        if manifest.kind == StaticPod::ControllerManager {
            flags.extend(controller_flags(node, &manifest.config)?);
        }
        let mut process = Process::start(program, &flags, log)?;
        tokio::select! {
            exit = process.exit() => return exit,
            () = node.until(|state| state.address() != address) => {}
        }
    }
}

fn write(node: &Node, kind: StaticPod, name: &str, contents: &str) -> Result<String> {
    node.write(&format!("/system/secrets/kubernetes/{}/{name}", kind.name()), contents)
}

fn kubeconfig(node: &Node, Manifest { kind, config, .. }: &Manifest) -> Result<String> {
    let name = &format!("system:{}", kind.name());
    let subject = Subject { name, group: Some(name), ..Subject::default() };
    let identity = Authority::load(&config.cluster.ca, "cluster.ca")?.issue(subject)?;
    let trusted = pki::certificates_pem(&config.trusted_kubernetes_cas()?);
    let cluster = json!({
        "server": format!("https://{}", node.api_server_address()),
        "certificate-authority": write(node, *kind, "trusted.crt", &trusted)?,
    });
    let user = json!({
        "client-certificate": write(node, *kind, "client.crt", &identity.certificate_pem())?,
        "client-key": write(node, *kind, "client.key", &identity.key_pem())?,
    });
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "own", "cluster": cluster}],
        "users": [{"name": "own", "user": user}],
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        "current-context": "own",
    });
    write(node, *kind, "kubeconfig", &kubeconfig.to_string())
}

/// As in Talos's `pkg/controllers/k8s/control_plane_static_pod.go`.
fn controller_flags(node: &Node, config: &Config) -> Result<Flags> {
    let cluster = &config.cluster;
    let write = |name, contents: &str| write(node, StaticPod::ControllerManager, name, contents);
    let key = |name, encoded: &str| write(name, &pem::encode(&pki::private_key(encoded)?));
    let ca = write("ca.crt", &pki::certificates_pem(&[pki::certificate(&cluster.ca.crt)?]))?;
    let pods = config.at("/cluster/network/podSubnets").as_array().into_iter().flatten();
    let pods = Vec::from_iter(pods.filter_map(|net| net.as_str())).join(",");
    let services: Vec<_> = service_subnets(cluster)?.iter().map(ToString::to_string).collect();
    Ok(vec![
        ("controllers", "*,tokencleaner".into()),
        ("use-service-account-credentials", "true".into()),
        ("service-account-private-key-file", key("account.key", &cluster.service_account.key)?),
        ("root-ca-file", ca.clone()),
        ("cluster-signing-cert-file", ca),
        ("cluster-signing-key-file", key("ca.key", &cluster.ca.key)?),
        ("allocate-node-cidrs", "true".into()),
        ("cluster-cidr", if pods.is_empty() { "10.244.0.0/16".into() } else { pods }),
        ("service-cluster-ip-range", services.join(",")),
        ("configure-cloud-routes", "false".into()),
        ("node-monitor-grace-period", NODE_GRACE_PERIOD.into()),
        // It would make this folder on the host.
        ("flex-volume-plugin-dir", node.path("/flex-volumes").display().to_string()),
    ])
}
