//! The admin kubeconfig.

use anyhow::{Context, Result};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use tonic::Status;

use super::call::{require_control_plane, unknown};
use crate::Node;
use crate::config::Config;
use crate::pki::{self, Authority, Subject};
use crate::proto::common::Data;

pub(super) fn archive(node: &Node) -> Result<Data, Status> {
    require_control_plane(node, "kubeconfig")?;
    let bytes = render(&node.config()).and_then(|text| pack(&text)).map_err(unknown)?;
    Ok(Data { metadata: None, bytes })
}

fn render(config: &Config) -> Result<String> {
    let cluster = &config.cluster;
    let lifetime = cluster.admin_kubeconfig.cert_lifetime.given().map(humantime::parse_duration);
    let lifetime = lifetime.transpose().context("cluster.adminKubeconfig.certLifetime")?;
    let admin = Authority::load(&cluster.ca, "cluster.ca")?.issue(Subject {
        name: "admin",
        group: Some("system:masters"),
        lifetime: lifetime.filter(|lifetime| !lifetime.is_zero()),
        ..Subject::default()
    })?;
    // Talos writes the key as SEC1.
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &admin.pkcs8)?;
    let key = pki::to_pem("EC PRIVATE KEY", key.private_key().as_der()?.as_ref());
    let authorities = pki::certificates_pem(&config.trusted_kubernetes_cas()?);

    let name = &*cluster.cluster_name;
    let user = format!("admin@{name}");
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": {
            "server": &*cluster.control_plane.endpoint,
            "certificate-authority-data": BASE64_STANDARD.encode(authorities),
        }}],
        "users": [{"name": user, "user": {
            "client-certificate-data": BASE64_STANDARD.encode(admin.certificate_pem()),
            "client-key-data": BASE64_STANDARD.encode(key),
        }}],
        "contexts": [{"name": user, "context": {
            "cluster": name,
            "namespace": "default",
            "user": user,
        }}],
        "current-context": user,
    });
    let unfolded = serde_saphyr::ser_options! { prefer_block_scalars: false };
    Ok(serde_saphyr::to_string_with_options(&kubeconfig, unfolded)?)
}

fn pack(kubeconfig: &str) -> Result<Vec<u8>> {
    let mut header = tar::Header::new_ustar();
    header.set_size(kubeconfig.len().try_into()?);
    header.set_mode(0o600);
    let mut archive = Vec::new();
    let mut tar = tar::Builder::new(&mut archive);
    tar.append_data(&mut header, "kubeconfig", kubeconfig.as_bytes())?;
    drop(tar);
    // Talos never closes its tar writer, so the file has no padding and the archive no end marker.
    archive.truncate(size_of::<tar::Header>() + kubeconfig.len());

    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    std::io::Write::write_all(&mut gzip, &archive)?;
    Ok(gzip.finish()?)
}
