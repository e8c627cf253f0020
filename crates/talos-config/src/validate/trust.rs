//! CAs, keys and tokens.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::review::Review;
use crate::{
    MachineType,
    identity::{AGGREGATOR_CA, ETCD_CA, KUBERNETES_CA, Material, TALOS_CA},
    pki::{check_authority, read_key},
};

pub(super) fn check(review: &mut Review<'_>) {
    let (config, main) = (review.config, review.config.main());
    for (setting, accepted) in
        [(TALOS_CA, "machine.acceptedCAs"), (KUBERNETES_CA, "cluster.acceptedCAs")]
    {
        let ca = config.authority(setting);
        if review.is_control_plane || ca.certificate.is_some() || main.at(accepted).is_null() {
            authority(review, ca);
        }
    }
    if review.is_control_plane {
        control_plane(review);
    } else if config.machine_type() == Some(MachineType::Worker)
        && !main.at("cluster.etcd").is_null()
    {
        review.error("cluster.etcd", "is allowed only on a control plane");
    }

    for path in ["machine.token", "cluster.token"] {
        if main.at(path).text().is_none() {
            review.error(path, "is missing");
        }
    }
    review.expect(
        "cluster.token",
        main.at("cluster.token"),
        "6 characters, a dot and 16 more, from a-z and 0-9",
        |token| {
            let is_part = |part: &str, length| {
                part.len() == length && part.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'))
            };
            token.split_once('.').is_some_and(|(id, secret)| is_part(id, 6) && is_part(secret, 16))
        },
    );
}

fn control_plane(review: &mut Review<'_>) {
    let config = review.config;
    authority(review, config.authority(AGGREGATOR_CA));
    authority(review, config.authority(ETCD_CA));

    let account = config.service_account();
    match account.key.as_deref().map(read_key) {
        None => review.error(account.path, "is missing"),
        Some(Err(error)) => review.error(account.path, error.message),
        Some(Ok(_)) => {}
    }

    let keys = config.encryption_keys();
    if keys.is_empty() && config.document("KubeEtcdEncryptionConfig").is_null() {
        let message =
            "is missing, so Secrets are stored unencrypted, and encrypted ones cannot be read";
        review.warn("cluster.secretboxEncryptionSecret", message);
    }
    for key in keys.into_iter().filter(|key| key.provider == "secretbox") {
        if !BASE64_STANDARD
            .decode(key.secret.unwrap_or_default())
            .is_ok_and(|bytes| bytes.len() == 32)
        {
            review.error(key.path, "a secretbox key must be 32 bytes in base64");
        }
    }
}

fn authority(review: &mut Review<'_>, Material { path, certificate, key }: Material) {
    let Some(certificate) = certificate else {
        return review.error(path, "the CA certificate is missing");
    };
    match (review.config.machine_type(), &key) {
        (Some(MachineType::ControlPlane), None) => {
            review.error(&path, "a control plane needs the CA's key")
        }
        (Some(MachineType::Worker), Some(_)) => {
            review.error(&path, "a worker must not hold the CA's key")
        }
        _ => {}
    }
    if let Err(error) = check_authority(&certificate, key.as_deref()) {
        review.error(path, error.message);
    }
}
