//! The Kubernetes side: endpoint, versions, subnets, CNI and manifests.

use std::collections::HashSet;

use ipnet::IpNet;

use super::review::Review;
use crate::{
    KubernetesVersion,
    config::{ENDPOINT, Setting, image_tag},
    images::{CONTROL_PLANE_IMAGES, KUBELET_IMAGE},
    network::{check_endpoint, is_dns_name, node_addresses},
    value::Value,
    yaml,
};

pub(super) fn check(review: &mut Review<'_>) {
    let (path, endpoint) = review.config.setting(ENDPOINT);
    if let Err(error) = check_endpoint(endpoint.text().unwrap_or_default()) {
        review.error(path, error.message);
    }
    let (path, domain) = review.config.setting(Setting(
        "cluster.network.dnsDomain",
        "KubeNetworkConfig",
        "dnsDomain",
    ));
    review.expect(&path, domain, "a DNS name", is_dns_name);

    version(review, KUBELET_IMAGE);
    subnets(review);
    if review.is_control_plane {
        CONTROL_PLANE_IMAGES.into_iter().for_each(|image| version(review, image));
        cni(review);
    }
    manifests(review);
}

fn version(review: &mut Review<'_>, image: Setting) {
    let (path, image) = review.config.setting(image);
    let Some(image) = image.text() else { return };
    let Some(version) = image_tag(image).and_then(|tag| tag.parse::<KubernetesVersion>().ok())
    else {
        return review.error(path, "the image's tag must be a Kubernetes version, such as v1.34.3");
    };
    // Without an install image the OS is unknown, but it is no older than the contract.
    let Some(talos) = review.release.or(review.config.contract) else { return };
    let (oldest, newest) = talos.kubernetes_minors().into_inner();
    if version.minor < oldest || (version.minor > newest && review.release.is_some()) {
        review.error(
            path,
            format!("Talos {talos} runs Kubernetes 1.{oldest} to 1.{newest}, not {version}"),
        );
    }
}

fn subnets(review: &mut Review<'_>) {
    let pods = cluster_subnets(
        review,
        Setting("cluster.network.podSubnets", "KubeNetworkConfig", "podSubnets"),
    );
    let services = cluster_subnets(
        review,
        Setting("cluster.network.serviceSubnets", "KubeNetworkConfig", "serviceSubnets"),
    );
    for (path, service) in &services {
        for (pod_path, pod) in
            pods.iter().filter(|(_, pod)| pod.contains(service) || service.contains(pod))
        {
            review.error(path, format!("{service} overlaps {pod} in {pod_path}"));
        }
    }
    let families = |nets: &[(String, IpNet)]| {
        nets.iter().map(|(_, net)| net.addr().is_ipv4()).collect::<HashSet<_>>()
    };
    if let Some((path, _)) = services
        .first()
        .filter(|_| !pods.is_empty() && families(&pods).is_disjoint(&families(&services)))
    {
        review.error(path, "pods and services have no IP family in common");
    }
    for (path, address) in node_addresses(&review.config.documents) {
        for (subnet_path, subnet) in
            pods.iter().chain(&services).filter(|(_, subnet)| subnet.contains(&address))
        {
            review.warn(&path, format!("{address} lies inside {subnet} in {subnet_path}, so the kubelet will not use it"));
        }
    }
}

/// The valid subnets of a list, which Kubernetes limits to one of each family.
fn cluster_subnets(review: &mut Review<'_>, setting: Setting) -> Vec<(String, IpNet)> {
    let (list_path, list) = review.config.setting(setting);
    let mut subnets: Vec<(String, IpNet)> = Vec::new();
    for (index, item) in list.items().iter().enumerate() {
        let path = format!("{list_path}[{index}]");
        match item.text().and_then(|text| text.parse::<IpNet>().ok()) {
            None => review.error(path, "expected a subnet, such as 10.244.0.0/16"),
            Some(net)
                if subnets
                    .iter()
                    .any(|(_, other)| other.addr().is_ipv4() == net.addr().is_ipv4()) =>
            {
                review.error(path, "Kubernetes takes at most one IPv4 and one IPv6 subnet");
            }
            Some(net) => subnets.push((path, net)),
        }
    }
    subnets
}

fn cni(review: &mut Review<'_>) {
    let cni = review.config.main().at("cluster.network.cni");
    match (cni.key("name").text(), cni.key("urls").is_null()) {
        _ if cni.is_null() => {}
        (Some("flannel" | "none"), true) | (Some("custom"), false) => {}
        (Some("flannel" | "none"), false) => {
            review.error("cluster.network.cni.urls", "is allowed only with `name: custom`")
        }
        (Some("custom"), true) => {
            review.warn("cluster.network.cni.urls", "is empty, so no CNI is installed")
        }
        _ => review.error("cluster.network.cni.name", "expected flannel, custom or none"),
    }
}

fn manifests(review: &mut Review<'_>) {
    let mut names = HashSet::new();
    for (index, manifest) in
        review.config.main().at("cluster.inlineManifests").items().iter().enumerate()
    {
        let path = format!("cluster.inlineManifests[{index}]");
        match manifest.key("name").text() {
            None => review.error(format!("{path}.name"), "is missing"),
            Some(name) if !names.insert(name) => {
                review.error(format!("{path}.name"), "is also the name of an earlier manifest")
            }
            Some(_) => {}
        }
        manifest_body(review, format!("{path}.contents"), manifest.key("contents"));
    }
    for document in review
        .config
        .documents
        .iter()
        .filter(|document| document.id.kind == "KubeInlineManifestConfig")
    {
        manifest_body(
            review,
            format!("{}.manifest", document.id.label()),
            document.body.key("manifest"),
        );
    }
}

/// Only a warning, because Kubernetes' YAML reader forgives more than ours.
fn manifest_body(review: &mut Review<'_>, path: String, body: &Value) {
    let problem = match yaml::read(body.text().unwrap_or_default()) {
        Err(error) => Some((error.line, error.message)),
        Ok(objects) => objects
            .iter()
            .find(|object| object.get("apiVersion").is_none() || object.get("kind").is_none())
            .map(|object| {
                (object.line, "expected a Kubernetes object with `apiVersion` and `kind`".into())
            }),
    };
    if let Some((line, message)) = problem {
        review.warn(path, format!("on its line {}: {message}", line.unwrap_or(1)));
    }
}
