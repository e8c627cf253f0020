//! Contracts 1.0 to 1.13, in which the main document holds nearly everything.

use secrecy::ExposeSecret;
use serde_json::{Value as Json, json};

use super::recipe::{
    EXCLUDE_FROM_LOAD_BALANCERS, KUBEPRISM_PORT, Recipe, audit_policy, cluster_network,
    pod_security,
};
use crate::Contract;

pub(super) fn documents(recipe: &Recipe<'_>) -> Vec<Json> {
    let mut main = recipe.main();
    machine(&mut main["machine"], recipe);
    cluster(&mut main["cluster"], recipe);
    if recipe.is_control_plane() {
        control_plane(&mut main["cluster"], recipe);
    }
    let hostname = (recipe.input.contract >= Contract::V1_12).then(|| recipe.hostname_document());
    std::iter::once(main).chain(hostname).collect()
}

fn machine(machine: &mut Json, recipe: &Recipe<'_>) {
    let (input, contract) = (recipe.input, recipe.input.contract);
    machine["kubelet"] = json!({
        "image": recipe.kubelet_image(),
        "defaultRuntimeSeccompProfileEnabled": recipe.since(Contract::V1_2),
        "disableManifestsDirectory": recipe.since(Contract::V1_3),
    });
    machine["install"] = json!({
        "disk": input.install_disk,
        "image": input.install_image,
        "wipe": false,
        "grubUseUKICmdline": recipe.since(Contract::V1_12),
    });
    if contract <= Contract::V1_12 {
        machine["network"] =
            json!({ "hostname": input.hostname.filter(|_| contract < Contract::V1_12) });
    }
    if contract >= Contract::V1_8 && recipe.is_control_plane() {
        machine["nodeLabels"] = json!({ EXCLUDE_FROM_LOAD_BALANCERS: "" });
    }
    if contract == Contract::V1_2 {
        let endpoints = ["https://registry.k8s.io", "https://k8s.gcr.io"];
        machine["registries"] = json!({ "mirrors": { "k8s.gcr.io": { "endpoints": endpoints } } });
    }

    let features = &mut machine["features"];
    if contract >= Contract::V1_6 {
        features["kubePrism"] = json!({ "enabled": true, "port": KUBEPRISM_PORT });
    }
    if contract >= Contract::V1_7 {
        features["hostDNS"] =
            json!({ "enabled": true, "forwardKubeDNSToHost": recipe.since(Contract::V1_8) });
    }
    if contract < Contract::V1_12 {
        features["rbac"] = true.into();
        features["stableHostname"] = recipe.since(Contract::V1_2).into();
        features["apidCheckExtKeyUsage"] = recipe.since(Contract::V1_3).into();
    }
}

fn cluster(cluster: &mut Json, recipe: &Recipe<'_>) {
    let input = recipe.input;
    cluster["id"] = input.secrets.cluster.id.as_str().into();
    cluster["secret"] = input.secrets.cluster.secret.expose_secret().into();
    cluster["controlPlane"] = json!({ "endpoint": input.cluster_endpoint });
    cluster["network"] = cluster_network();
    cluster["ca"] = recipe.authority(&input.secrets.certs.k8s);
    cluster["discovery"] = json!({ "enabled": true });
    if input.contract >= Contract::V1_2 {
        cluster["discovery"]["registries"] = json!({ "kubernetes": { "disabled": true } });
    }
    if recipe.is_control_plane() || input.contract >= Contract::V1_8 {
        cluster["clusterName"] = input.cluster_name.into();
    }
}

fn control_plane(cluster: &mut Json, recipe: &Recipe<'_>) {
    let (input, secrets) = (recipe.input, recipe.input.secrets);
    let is_old = input.contract < Contract::V1_12;
    // The host as it was typed: the parsed URL has it in lower case, and its IPv6 form shortened.
    let authority = input.cluster_endpoint.split(['/', '?', '#']).nth(2).unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    let host = host
        .strip_prefix('[')
        .map_or_else(|| host.split(':').next(), |rest| rest.split(']').next());
    let sans: Vec<_> = host
        .filter(|_| is_old)
        .into_iter()
        .chain(input.extra_sans.iter().map(String::as_str))
        .collect();

    if input.contract >= Contract::V1_3 {
        cluster["secretboxEncryptionSecret"] =
            secrets.secrets.secretbox_encryption_secret.expose_secret().into();
    } else {
        let secret = secrets.secrets.aescbc_encryption_secret.as_ref();
        cluster["aescbcEncryptionSecret"] = secret.map(ExposeSecret::expose_secret).into();
    }
    cluster["aggregatorCA"] = secrets.certs.k8s_aggregator.to_json();
    cluster["serviceAccount"] =
        json!({ "key": secrets.certs.k8s_serviceaccount.key.expose_secret() });
    cluster["apiServer"] = json!({
        "image": recipe.image("apiserver"),
        "certSANs": sans,
        "disablePodSecurityPolicy": is_old.then_some(true),
        "admissionControl": recipe.since(Contract::V1_1).map(|_| [pod_security()]),
        "auditPolicy": recipe.since(Contract::V1_3).map(|_| audit_policy()),
    });
    cluster["controllerManager"] = json!({ "image": recipe.image("controller-manager") });
    cluster["proxy"] = json!({ "image": recipe.image("proxy") });
    cluster["scheduler"] = json!({ "image": recipe.image("scheduler") });
}
