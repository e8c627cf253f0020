use std::time::Duration;

use secrecy::SecretString;
use slipway_api::Kind;
use slipway_k3s::{Basis, Bundle, CaHash, Discovery, is_dns_name};
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Parsed, Result, async_trait};
use url::Url;

use crate::kubeconfig;
use crate::provider::K8sBootstrap;

/// Waits until a Kubernetes cluster accepts a token, and returns the cluster's CA certificate and a
/// kubeconfig. Slipway sends the token only after it has verified the server's certificate.
#[derive(Model)]
pub struct Auth {
    /// The URL of the Kubernetes API.
    #[tf(default = "https://localhost:6443", check = is_https)]
    server: String,
    /// A bearer token, such as a bootstrap token. A token in k3s's format `K10<hash>::<token>` also
    /// pins the CA, because it contains the CA's hash.
    #[tf(check = kubeconfig::is_bearer_token)]
    token: SecretString,
    /// The cluster's CA certificate in PEM format, if you already have it. Without it, Slipway
    /// fetches the CA from the server, and verifies it with `ca_hash`, the hash in the token, or
    /// the token's signature on the `cluster-info` ConfigMap.
    ca_certificate: Option<Parsed<Bundle>>,
    /// The hash that the cluster's CA must have, in k3s's format (64 hex digits) or kubeadm's
    /// (`sha256:...`). Without it, the hash in a `K10` token still applies.
    ca_hash: Option<Parsed<CaHash>>,
    /// Whether to accept the CA that the server presents, with a warning, when there is no way to
    /// verify it. Slipway does not remember that CA, so every plan sends the token to whichever
    /// server answers at `server`.
    #[tf(default = false)]
    trust_on_first_use: bool,
    /// With `false`, and with neither a CA certificate nor a hash, Slipway verifies the server
    /// against the system's CAs. Despite the name, `true` does not turn off any verification that
    /// the other arguments make possible.
    #[tf(default = true)]
    insecure: bool,
    /// The name of the Secret whose `tls.crt` holds the CA certificate. It is read only with
    /// `insecure = false`, when the server does not serve `/cacerts`.
    #[tf(default = "k3s-serving", check = is_name)]
    secret_name: String,
    /// The namespace of the Secret that `secret_name` names. It is also the namespace and the user
    /// name in the kubeconfig.
    #[tf(default = "kube-system", check = is_name)]
    namespace: String,
    /// How long to wait for the cluster, in seconds.
    #[tf(default = 300, range = 1..=86400)]
    timeout: u32,
    /// The cluster's CA certificate, in PEM format.
    #[tf(computed)]
    ca_crt: Option<String>,
    /// A kubeconfig that authenticates with the token.
    #[tf(computed)]
    kubeconfig: Option<SecretString>,
    /// How the CA was verified: `ca_certificate`, `hash`, `signature` or `system_roots`. It is
    /// `first_use` if the CA was accepted without verification.
    #[tf(computed)]
    trusted_by: Option<String>,
    /// The name of the token's Secret, as in `secret_name`.
    #[tf(computed)]
    id: Option<String>,
}

fn is_https(server: String) -> Result<(), String> {
    let is_plain = |url: Url| {
        (url.scheme(), url.username(), url.query(), url.fragment()) == ("https", "", None, None)
    };
    match Url::parse(&server).is_ok_and(is_plain) {
        true => Ok(()),
        false => Err("Expected a URL like \"https://192.0.2.10:6443\".".into()),
    }
}

fn is_name(name: String) -> Result<(), String> {
    match is_dns_name(&name) {
        true => Ok(()),
        false => Err(format!("{name:?} is not a valid name for a Kubernetes object.")),
    }
}

#[async_trait]
impl DataSource for Auth {
    type Provider = K8sBootstrap;

    async fn read(self, _: &K8sBootstrap, cx: &Context) -> Result<Self> {
        let token = kubeconfig::bearer_token(&self.token).map_err(Diagnostic::invalid)?;
        let discovery = Discovery {
            server: &self.server,
            token: &token,
            ca: self.ca_certificate.as_deref(),
            ca_hash: self.ca_hash.as_deref(),
            system_roots: !self.insecure,
            trust_on_first_use: self.trust_on_first_use,
            secret: (&self.namespace, &self.secret_name),
        };
        let found = discovery.run(&cx.deadline(Duration::from_secs(self.timeout.into()))).await;
        let (ca, basis) = found.map_err(|error| match error.kind {
            Kind::Untrusted => Diagnostic::error("Cannot verify the Kubernetes API server", error)
                .advise("The token was not sent to the server."),
            _ => Diagnostic::error("Cannot log in to the cluster", error),
        })?;
        let trusted_by = match basis {
            Basis::Given => "ca_certificate",
            Basis::Hash => "hash",
            Basis::Signature => "signature",
            Basis::SystemRoots => "system_roots",
            Basis::FirstUse => {
                let detail = format!(
                    "Anyone who can intercept the connection to {} can steal the token. Check the \
                     CA on a control plane, then replace `trust_on_first_use` with `ca_hash = \
                     \"{}\"`.",
                    self.server,
                    ca.hash()
                );
                cx.report(Diagnostic::warning("The cluster's CA was not verified", detail));
                "first_use"
            }
        };
        let ca = ca.to_string();
        Ok(Self {
            kubeconfig: Some(kubeconfig::write(&self.server, &ca, &self.namespace, &token)),
            ca_crt: Some(ca),
            trusted_by: Some(trusted_by.into()),
            id: Some(self.secret_name.clone()),
            ..self
        })
    }
}
