//! A control plane's real kube-apiserver.

use std::convert::Infallible;
use std::net::SocketAddrV4;
use std::path::Path;

use anyhow::{Context, Result};
use ipnet::IpNet;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{interceptor, manifest_apply, stand_ins};
use crate::clients::etcd::CLIENT_PORT;
use crate::clients::kubernetes::Kubernetes;
use crate::config::{Cluster, Config};
use crate::kubernetes_release::program_version;
use crate::logs::Log;
use crate::node::HIDDEN_PORT;
use crate::pki::{self, Authority, Identity, Subject};
use crate::process::{Exit, Process};
use crate::services::{config_files, etcd};
use crate::state::State;
use crate::static_pods::Manifest;
use crate::times::POLL;
use crate::{Node, manifests};

const ID: &str = "kube-apiserver";

pub(super) type Flags = Vec<(&'static str, String)>;

/// Says that the server is ready, until it is dropped.
struct Ready<'a>(&'a Node);

impl Drop for Ready<'_> {
    fn drop(&mut self) {
        self.0.update(|state| {
            (state.boot.has_passed_readyz, state.boot.is_api_server_ready) = (false, false);
        });
    }
}

/// `extra` comes after the lab's own flags: a repeated flag adds to a list, and replaces the rest.
pub(crate) async fn run(
    node: &Node,
    manifest: &Manifest,
    program: &Path,
    extra: &Flags,
    log: &Log,
) -> Result<Exit> {
    // A real one listens on every address. This one must start again to follow a change of them.
    loop {
        let addresses = node.read(|state| state.addresses.clone());
        tokio::select! {
            exit = serve(node, manifest, program, extra, log) => return exit,
            () = node.until(|state| state.addresses != addresses) => {}
        }
    }
}

async fn serve(
    node: &Node,
    manifest: &Manifest,
    program: &Path,
    extra: &Flags,
    log: &Log,
) -> Result<Exit> {
    let config = &manifest.config;
    let image = manifest.image();
    let claimed = node.site.tools.substitute(&image).and(program_version(&image));
    let is_intercepted = node.site.inventory().intercepts_kubernetes || claimed.is_some();
    let own = node.api_server_address();
    let own = if is_intercepted { SocketAddrV4::new(*own.ip(), HIDDEN_PORT) } else { own };
    let server = serving_identity(node, config)?;
    let flags = [
        vec![("secure-port", own.port().to_string())],
        identity_flags(node, config, &server)?,
        storage_flags(node, config)?,
        config_files::flags(node, &manifest.config_files)?,
        lab_flags(node)?,
        extra.clone(),
    ];
    let admin = Kubernetes::admin(node)?;
    let mut process = Process::start(program, &flags.concat(), log)?;
    node.update(|state| state.counts.api_server_starts += 1);
    let intercepted = is_intercepted.then_some((&server, claimed));
    tokio::select! {
        exit = process.exit() => exit,
        never = control(node, &admin, config) => match never {},
        Err(error) = interceptor::run(node, own, config.api_server_port(), intercepted) => Err(error),
    }
}

async fn control(node: &Node, admin: &Kubernetes, config: &Config) -> Infallible {
    while admin.get("/readyz").await.is_err() {
        sleep(POLL).await;
    }
    node.update(|state| state.boot.has_passed_readyz = true);
    let _ready = Ready(node);
    manifest_apply::create_missing(node, admin, manifests::built_in(config)).await;
    node.update(|state| state.boot.is_api_server_ready = true);
    let runs_controllers = node.site.inventory().runs_controllers;
    tokio::select! {
        never = stand_ins::watch_kubelets(node, admin), if !runs_controllers => never,
        never = manifest_apply::follow_config(node, admin) => never,
    }
}

fn write(node: &Node, name: &str, contents: &str) -> Result<String> {
    node.write(&format!("/system/secrets/kubernetes/kube-apiserver/{name}"), contents)
}

fn write_pair(node: &Node, name: &str, identity: &Identity) -> Result<(String, String)> {
    let certificate = write(node, &format!("{name}.crt"), &identity.certificate_pem())?;
    Ok((certificate, write(node, &format!("{name}.key"), &identity.key_pem())?))
}

fn serving_identity(node: &Node, config: &Config) -> Result<Identity> {
    let hosts = hosts(node, config, &service_subnets(&config.cluster)?);
    let subject = Subject { name: ID, group: Some("kube-master"), hosts, ..Subject::default() };
    Authority::load(&config.cluster.ca, "cluster.ca")?.issue(subject)
}

fn identity_flags(node: &Node, config: &Config, server: &Identity) -> Result<Flags> {
    let cluster = &config.cluster;
    let (server_certificate, server_key) = write_pair(node, "apiserver", server)?;
    let client_cas = pki::certificates_pem(&config.trusted_kubernetes_cas()?);

    let proxy = Authority::load(&cluster.aggregator_ca, "cluster.aggregatorCA")?
        .issue(Subject { name: "front-proxy-client", ..Subject::default() })?;
    let (proxy_certificate, proxy_key) = write_pair(node, "front-proxy-client", &proxy)?;
    let aggregator_ca = pki::certificates_pem(&[pki::certificate(&cluster.aggregator_ca.crt)?]);

    let signing_key = pki::private_key(&cluster.service_account.key)
        .context("failed to load cluster.serviceAccount")?;
    let signing_key = write(node, "service-account.key", &pem::encode(&signing_key))?;
    let subnets: Vec<String> = service_subnets(cluster)?.iter().map(IpNet::to_string).collect();
    Ok(vec![
        ("tls-cert-file", server_certificate),
        ("tls-private-key-file", server_key),
        ("client-ca-file", write(node, "ca.crt", &client_cas)?),
        ("anonymous-auth", "false".into()),
        ("enable-bootstrap-token-auth", "true".into()),
        ("enable-admission-plugins", "NodeRestriction".into()),
        ("allow-privileged", "true".into()),
        ("requestheader-client-ca-file", write(node, "aggregator-ca.crt", &aggregator_ca)?),
        ("requestheader-allowed-names", "front-proxy-client".into()),
        ("requestheader-username-headers", "X-Remote-User".into()),
        ("requestheader-group-headers", "X-Remote-Group".into()),
        ("proxy-client-cert-file", proxy_certificate),
        ("proxy-client-key-file", proxy_key),
        ("service-account-issuer", cluster.control_plane.endpoint.to_string()),
        ("service-account-key-file", signing_key.clone()),
        ("service-account-signing-key-file", signing_key),
        ("service-cluster-ip-range", subnets.join(",")),
    ])
}

pub(super) fn service_subnets(cluster: &Cluster) -> Result<Vec<IpNet>> {
    let mut subnets: Vec<&str> = cluster.network.service_subnets.iter().map(|net| &**net).collect();
    if subnets.is_empty() {
        subnets.push("10.96.0.0/12");
    }
    let parse = |net: &str| net.parse().with_context(|| format!("invalid service subnet {net:?}"));
    subnets.into_iter().map(parse).collect()
}

fn hosts(node: &Node, config: &Config, service_subnets: &[IpNet]) -> Vec<String> {
    let domain = config.cluster.network.dns_domain.given().unwrap_or("cluster.local");
    let fixed =
        ["kubernetes", "kubernetes.default", "kubernetes.default.svc", "localhost", "127.0.0.1"];
    let mut hosts = node.read(State::own_names);
    hosts.extend(fixed.map(String::from));
    hosts.push(format!("kubernetes.default.svc.{domain}"));
    let endpoint_host = config.endpoint().and_then(|url| url.host_str());
    hosts.extend(endpoint_host.map(|host| host.trim_matches(['[', ']']).to_owned()));
    hosts.extend(config.cluster.api_server.cert_sans.iter().map(|name| name.to_string()));
    let first_addresses =
        service_subnets.iter().filter_map(|net| net.hosts().find(|at| *at != net.network()));
    hosts.extend(first_addresses.map(|address| address.to_string()));
    hosts
}

fn storage_flags(node: &Node, config: &Config) -> Result<Flags> {
    let cluster = &config.cluster;
    let client = Authority::load(&cluster.etcd.ca, "cluster.etcd.ca")?
        .issue(Subject { name: ID, ..Subject::default() })?;
    let (certificate, key) = write_pair(node, "etcd-client", &client)?;
    let ca = pki::certificates_pem(&[pki::certificate(&cluster.etcd.ca.crt)?]);

    let ciphers = [
        ("secretbox", "key2", &cluster.secretbox_encryption_secret),
        ("aescbc", "key1", &cluster.aescbc_encryption_secret),
    ];
    let providers = ciphers.into_iter().filter_map(|(cipher, name, secret)| {
        Some(json!({cipher: {"keys": [{"name": name, "secret": secret.given()?}]}}))
    });
    let providers: Vec<Value> = providers.chain([json!({"identity": {}})]).collect();
    let encryption = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets"], "providers": providers}],
    });
    Ok(vec![
        ("etcd-servers", etcd::url(node, CLIENT_PORT)),
        ("etcd-cafile", write(node, "etcd-client-ca.crt", &ca)?),
        ("etcd-certfile", certificate),
        ("etcd-keyfile", key),
        ("encryption-provider-config", write(node, "encryption.json", &encryption.to_string())?),
    ])
}

/// Where the lab departs from Talos.
fn lab_flags(node: &Node) -> Result<Flags> {
    // Calls to webhooks, aggregated APIs and kubelets go to a socket that does not exist, so no
    // object that a user creates can make the server dial out.
    let nowhere = json!({
        "proxyProtocol": "HTTPConnect",
        "transport": {"uds": {"udsName": node.path("/no-egress")}},
    });
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [
            {"name": "cluster", "connection": nowhere},
            {"name": "controlplane", "connection": nowhere},
        ],
    });
    let mut flags = vec![
        ("bind-address", node.address().to_string()),
        ("advertise-address", node.address().to_string()),
        ("egress-selector-config-file", write(node, "egress.json", &egress.to_string())?),
        // Kubernetes refuses a loopback address as a Service's endpoint.
        ("endpoint-reconciler-type", "none".into()),
        // These only make the start cheaper.
        ("watch-cache", "false".into()),
        ("enable-priority-and-fairness", "false".into()),
        ("etcd-count-metric-poll-period", "0".into()),
        ("etcd-db-metric-poll-interval", "0".into()),
        ("profiling", "false".into()),
    ];
    if !node.site.inventory().runs_controllers {
        // Each of these relies on a controller.
        flags.push(("disable-admission-plugins", "ServiceAccount,TaintNodesByCondition".into()));
    }
    Ok(flags)
}
