//! A cluster's secrets, and the keys that follow from them. Each derivation is frozen.

use std::net::Ipv4Addr;

use aws_lc_rs::hmac;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use slipway_api::Result;
use slipway_cluster::Mark;
use slipway_k3s::{
    K3sAuthorities, K3sCluster, K3sConfig, K3sDatastore, K3sEndpoint, SshCredentials, SshEndpoint,
    SshSpec, Token, new_password, write_yaml,
};
use slipway_ssh::KeyPair;

/// The account that Slipway logs in to.
pub const LOGIN_USER: &str = "slipway";
/// With an external datastore the CAs follow from the token, and anyone may read their certificates.
pub const SHORTEST_TOKEN: usize = 32;

fn derive(secret: &str, purpose: &str) -> [u8; 32] {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), purpose.as_bytes());
    tag.as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// An external datastore outlives a create that is killed, and holds its CAs from then on. So they
/// follow from the user's token, and the next create has them too.
pub fn new_cluster(
    name: &str,
    endpoint: K3sEndpoint,
    datastore: K3sDatastore,
    token: Option<&SecretString>,
) -> Result<K3sCluster> {
    let token = token.cloned().unwrap_or_else(new_password);
    let password = token.expose_secret().parse::<Token>()?.password()?.to_owned();
    let (authorities, agent_password) = match datastore {
        K3sDatastore::External(_) => (
            K3sAuthorities::derive(|name| derive(&password, name))?,
            hex::encode(derive(&password, "agent token")),
        ),
        _ => (K3sAuthorities::generate()?, new_password().expose_secret().into()),
    };
    Ok(K3sCluster {
        name: name.into(),
        endpoint,
        servers: Vec::new(),
        datastore,
        config: K3sConfig::default(),
        server_password: password,
        agent_password,
        authorities,
    })
}

/// The secret behind the login key and the one-time host keys. None of them gives it away.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LoginSeed(String);

impl LoginSeed {
    /// An import of a cluster that has lost its state finds the same seed.
    pub fn of(cluster: &K3sCluster) -> Self {
        Self(hex::encode(derive(&cluster.authorities.all()["client"].key, "SSH")))
    }

    pub fn login_key(&self) -> Result<KeyPair> {
        KeyPair::from_seed(&derive(&self.0, "login"))
    }

    pub(crate) fn one_time_key(&self, uuid: &str) -> Result<KeyPair> {
        KeyPair::from_seed(&derive(&self.0, &format!("host {uuid}")))
    }

    /// k3s refuses a name that has registered with another password.
    pub(crate) fn node_password(&self, name: &str) -> String {
        hex::encode(&derive(&self.0, &format!("node {name}"))[..16])
    }

    /// A machine that has no recorded key must show its one-time key.
    pub(crate) fn login(
        &self,
        address: Ipv4Addr,
        uuid: &str,
        key: Option<&str>,
    ) -> Result<SshSpec> {
        let one_time = || self.one_time_key(uuid).map(|it| it.public);
        let key = key.map_or_else(one_time, |it| Ok(it.to_owned()))?;
        let credentials = SshCredentials {
            port: Some(22),
            user: Some(LOGIN_USER.into()),
            private_key: Some(self.login_key()?.private),
            agent: Some(false),
            ..SshCredentials::default()
        };
        let address = address.to_string().parse()?;
        let host = SshEndpoint { address, host_key: Some(key.parse()?), credentials };
        Ok(SshSpec { host, sudo_password: None, bastion: None })
    }

    pub(crate) fn user_data(&self, mark: &Mark) -> Result<SecretString> {
        let KeyPair { private, public } = self.one_time_key(&mark.uuid)?;
        let start_agent = "systemctl start --no-block qemu-guest-agent || \
                           { rc-update add qemu-guest-agent; rc-service qemu-guest-agent start; } || :";
        let config = json!({
            "hostname": mark.name,
            "manage_etc_hosts": true,
            "users": [{
                "name": LOGIN_USER,
                "shell": "/bin/sh",
                "sudo": "ALL=(ALL) NOPASSWD:ALL",
                // No password matches it. A locked one would bar the key too, where sshd lacks PAM.
                "hashed_passwd": "*",
                "lock_passwd": false,
                "ssh_authorized_keys": [self.login_key()?.public],
            }],
            "ssh_deletekeys": true,
            "ssh_keys": { "ed25519_private": private.expose_secret(), "ed25519_public": public },
            "packages": ["qemu-guest-agent"],
            "runcmd": [start_agent],
        });
        Ok(format!("#cloud-config\n{}", write_yaml(&config)).into())
    }
}

#[cfg(test)]
mod tests {
    use slipway_k3s::External;

    use super::*;

    fn cluster(datastore: K3sDatastore, token: &str) -> K3sCluster {
        let endpoint = "https://192.0.2.10:6443".parse().unwrap();
        new_cluster("lab", endpoint, datastore, Some(&token.into())).unwrap()
    }

    fn external() -> K3sDatastore {
        let (endpoint, [ca_certificate, client_certificate, client_key]) = Default::default();
        K3sDatastore::External(External {
            endpoint,
            ca_certificate,
            client_certificate,
            client_key,
        })
    }

    #[test]
    fn a_token_gives_the_same_keys_in_every_release_but_only_with_an_external_datastore() {
        let made = cluster(external(), "one");
        assert_eq!(
            made.authorities.server().hash().to_string(),
            "b6b0de22582a58f304b8708ef9d7730da1ca2c57d4ee6d236999e711bf7144a5"
        );
        assert_eq!(
            LoginSeed::of(&made).login_key().unwrap().public,
            "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEQCJpYcOOvb8UxJ0iRrE2Jr1g5ZNAfrIIt71mbJktEB"
        );
        assert_eq!(json!(made), json!(cluster(external(), "one")));
        made.issue("admin", "admins", std::time::Duration::from_secs(60)).unwrap();
        for other in [cluster(external(), "two"), cluster(K3sDatastore::Etcd, "one")] {
            assert!(!other.authorities.server().overlaps(&made.authorities.server()));
            assert_ne!(other.agent_password, made.agent_password);
        }
    }

    #[test]
    fn user_data_holds_a_key_of_its_machine_and_none_of_the_cluster() {
        let made = cluster(K3sDatastore::Etcd, "the-token");
        let seed = LoginSeed::of(&made);
        let text = seed.user_data(&Mark { uuid: "a".into(), ..Mark::default() }).unwrap();
        let text = text.expose_secret();
        assert_eq!(text.matches("BEGIN").count(), 1);
        assert!(text.contains(&seed.one_time_key("a").unwrap().public));
        let other = seed.one_time_key("b").unwrap().public;
        for secret in [&made.server_password, &made.agent_password, &seed.0, &other] {
            assert!(!text.contains(secret));
        }
    }
}
