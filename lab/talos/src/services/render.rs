//! Talos's controllers that turn the config into the kubelet's spec and the static pods. They run
//! after ApplyConfiguration has returned, and one after another.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::json;

use super::{config_files, extra_args};
use crate::config::Config;
use crate::state::{Phase, Rendered, State};
use crate::static_pods::{Manifest, NAMESPACE, StaticPod, digest};
use crate::{Node, network, times};

const KUBELET_SPEC: &str = "k8s.KubeletSpecController";
const FILES: &str = "k8s.RenderConfigsStaticPodController";
const PODS: &str = "k8s.ControlPlaneStaticPodController";
/// From Talos 1.14 on.
const FINALS: [(StaticPod, &str); 3] = [
    (StaticPod::ApiServer, "k8s.ControlPlaneAPIServerFinalController"),
    (StaticPod::ControllerManager, "k8s.ControlPlaneControllerManagerFinalController"),
    (StaticPod::Scheduler, "k8s.ControlPlaneSchedulerFinalController"),
];

/// What the control plane's secrets are made from. A change restarts all three pods.
const SECRETS: [&str; 12] = [
    "clusterName",
    "controlPlane",
    "apiServer/certSANs",
    "network/dnsDomain",
    "network/serviceSubnets",
    "ca",
    "acceptedCAs",
    "aggregatorCA",
    "serviceAccount",
    "aescbcEncryptionSecret",
    "secretboxEncryptionSecret",
    "token",
];

pub(crate) async fn run(node: &Node) -> Infallible {
    let from_config = |_| async {
        node.pause(times::MOMENT).await;
        render(node);
    };
    let pod_inputs = |state: &State| {
        let etcd = state.boot.services.get("etcd").filter(|it| it.phase == Phase::Running);
        let rendered = &state.boot.rendered;
        let sources = (rendered.config.identity(), rendered.files.as_ref().map(|it| it.1.clone()));
        let sources = (sources, rendered.finals.values().map(|it| it.version).sum::<u64>());
        (sources, rendered.asleep.contains(PODS), etcd.map(|it| it.announced == Some(true)))
    };
    let pods = |(_, _, is_etcd_healthy)| async move {
        node.pause(times::MOMENT).await;
        match is_etcd_healthy {
            None => node.update_resources(|state| state.boot.rendered.static_pods.clear()),
            Some(false) => {}
            Some(true) => reconcile(node, PODS, |state| render_pods(&mut state.boot.rendered)),
        }
    };
    tokio::select! {
        never = node.follow(|state| state.boot.config.identity(), from_config) => never,
        never = node.follow(pod_inputs, pods) => never,
        never = restart_failed(node) => never,
    }
}

async fn restart_failed(node: &Node) -> Infallible {
    loop {
        node.until(|state| !state.boot.rendered.asleep.is_empty()).await;
        node.pause(times::CONTROLLER_BACK_OFF).await;
        for controller in node.update(|state| std::mem::take(&mut state.boot.rendered.asleep)) {
            node.log_controller_debug(controller, "controller starting");
        }
        render(node);
    }
}

/// All that follows from the config alone.
pub(crate) fn render(node: &Node) {
    let config = node.config();
    let addresses = network::configured(&node.hardware(), &config, node.site.subnet);
    if addresses.is_empty() {
        node.warn("the config leaves the machine no address in the lab");
    }
    node.update_resources(|state| {
        state.addresses = addresses;
        state.boot.rendered.config = config.clone();
        render_settings(&mut state.boot.rendered, &config);
    });
    reconcile(node, KUBELET_SPEC, |state| render_kubelet(state, &config));
    reconcile(node, FILES, |state| render_files(&mut state.boot.rendered, &config));
    if config.is_control_plane() && node.read(|state| state.boot.release.is_from(14)) {
        for (pod, controller) in FINALS {
            reconcile(node, controller, |state| render_final(&mut state.boot.rendered, pod));
        }
    }
}

/// The API server's also changes with the issuers, so its version parts from that of its source.
fn render_final(rendered: &mut Rendered, pod: StaticPod) -> Result<()> {
    let mut spec = rendered.components[&pod].spec.clone();
    extra_args::given(&spec["extraArgs"], extra_args::denied_to(pod))?;
    if pod == StaticPod::ApiServer
        && let Some(accounts) = rendered.config.documents_of("KubeServiceAccountConfig").next()
    {
        let accepted = &accounts["accepted"];
        spec["issuers"] = json!([accounts["issuer"]["issuerURL"], accepted["issuers"]]);
        spec["audiences"] = accepted["audiences"].clone();
    }
    rendered.finals.entry(pod).or_default().set(spec);
    Ok(())
}

/// A controller that fails leaves its outputs as they were, and says so only in its log.
fn reconcile(node: &Node, controller: &'static str, work: impl FnOnce(&mut State) -> Result<()>) {
    if node.read(|state| state.boot.rendered.asleep.contains(controller)) {
        return;
    }
    if let Err(error) = node.update_resources(work) {
        node.update(|state| state.boot.rendered.asleep.insert(controller));
        node.log_controller_failure(controller, &format!("{error:#}"));
        let sleep = times::CONTROLLER_BACK_OFF;
        node.log_controller_debug(controller, &format!("restarting controller in {sleep:?}"));
        node.warn(format!("{controller}: {error:#}"));
    }
}

fn render_kubelet(state: &mut State, config: &Config) -> Result<()> {
    let own = |key: &str| config.at(&format!("/machine/kubelet/{key}"));
    let extra = extra_args::given(own("extraArgs"), &extra_args::DENIED_TO_KUBELET)
        .context("error merging arguments")?;
    let name = state.nodename();
    let mut args =
        vec![format!("--hostname-override={name}"), format!("--node-ip={}", state.address())];
    if config.at("/cluster/externalCloudProvider/enabled") == true {
        args.push("--cloud-provider=external".into());
    }
    args.extend(extra.clone());
    let mut settings = json!({
        "clusterDNS": own("clusterDNS"),
        "clusterDomain": config.cluster.network.dns_domain.given().unwrap_or("cluster.local"),
        "registerNode": own("skipNodeRegistration") != true,
        "seccompDefault": own("defaultRuntimeSeccompProfileEnabled") == true,
    });
    if own("disableManifestsDirectory") != true {
        settings["staticPodPath"] = "/etc/kubernetes/manifests".into();
    }
    for (key, value) in own("extraConfig").as_object().into_iter().flatten() {
        settings[key] = value.clone();
    }

    let rendered = &mut state.boot.rendered;
    rendered.kubelet_extra_args = extra;
    rendered.kubelet.set(json!({
        "image": config.kubelet_image(),
        "args": args,
        "extraMounts": own("extraMounts"),
        "expectedNodename": name,
        "config": settings,
        "credentialProviderConfig": own("credentialProviderConfig"),
    }));
    let endpoint = match config.machine.features.kube_prism.enabled {
        Some(true) => "/machine/features/kubePrism",
        _ if config.is_control_plane() => "/cluster/controlPlane/localAPIServerPort",
        _ => "/cluster/controlPlane/endpoint",
    };
    let secrets = [endpoint, "/cluster/token", "/cluster/ca/crt", "/cluster/acceptedCAs"];
    rendered.kubelet_secrets.set(json!(secrets.map(|path| config.at(path))));
    Ok(())
}

fn render_settings(rendered: &mut Rendered, config: &Config) {
    if !config.is_control_plane() {
        return;
    }
    for pod in StaticPod::ALL {
        rendered.components.entry(pod).or_default().set(pod.settings(config));
    }
    rendered.secrets.set(json!(SECRETS.map(|path| config.at(&format!("/cluster/{path}")))));
    let files = config_files::of(config);
    rendered.admission.set(files["admission"].clone());
    rendered.audit.set(files["audit"].clone());
    rendered.authorization.set(json!([config.api_server_image(), files["authorization"]]));
}

fn render_files(rendered: &mut Rendered, config: &Config) -> Result<()> {
    if !config.is_control_plane() {
        return Ok(());
    }
    let files = config_files::of(config);
    config_files::check(&files)
        .context(r#"error generating configuration "auditpolicy.yaml" for "kube-apiserver""#)?;
    let scheduler = &rendered.components[&StaticPod::Scheduler];
    let sources = [&rendered.admission, &rendered.audit, &rendered.authorization, scheduler];
    rendered.files = Some((files, sources.map(|source| source.version.to_string()).concat()));
    Ok(())
}

fn render_pods(rendered: &mut Rendered) -> Result<()> {
    for pod in StaticPod::ALL {
        let failed = || format!("error updating static pod for {:?}", pod.resource_type());
        let Some(manifest) = manifest(pod, rendered).with_context(failed)? else {
            rendered.static_pods.remove(&pod);
            continue;
        };
        if rendered.static_pods.get(&pod).is_none_or(|old| old.digest != manifest.digest) {
            rendered.static_pods.insert(pod, Arc::new(manifest));
        }
    }
    Ok(())
}

/// As Talos's `pkg/controllers/k8s/control_plane_static_pod.go` makes it.
fn manifest(kind: StaticPod, rendered: &Rendered) -> Result<Option<Manifest>> {
    let (config, name) = (rendered.config.clone(), kind.name());
    let component = rendered.finals.get(&kind).or(rendered.components.get(&kind));
    let component = component.filter(|_| kind.is_enabled(&config));
    let (Some(component), Some((files, files_version))) = (component, &rendered.files) else {
        return Ok(None);
    };
    let extra_args = extra_args::given(&component.spec["extraArgs"], extra_args::denied_to(kind))?;
    let mut annotations = json!({
        "talos.dev/config-version": component.version.to_string(),
        "talos.dev/secrets-version": rendered.secrets.version.to_string(),
    });
    if kind == StaticPod::ApiServer {
        annotations["talos.dev/config-file-version"] = json!(files_version);
    }
    let command = [&[format!("/usr/local/bin/{name}")], &extra_args[..]].concat();
    let object = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": NAMESPACE,
            "labels": {"tier": "control-plane", "k8s-app": name, "component": name},
            "annotations": annotations,
        },
        "spec": {
            "hostNetwork": true,
            "containers": [{"name": name, "image": kind.image(&config), "command": command}],
        },
    });
    let digest = digest(&json!([object, component.spec]));
    Ok(Some(Manifest { kind, object, digest, extra_args, config, config_files: files.clone() }))
}
