use std::time::Duration;

use secrecy::SecretString;
use slipway_api::Kind;
use slipway_k3s::{Basis, Bundle, CaHash, Discovery, is_dns_name};
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Parsed, Result, async_trait};
use url::Url;

use crate::kubeconfig;
use crate::provider::K8sBootstrap;

/// Waits until a cluster takes a token, and returns the cluster's CA and a kubeconfig. The token is
/// sent only to a server that has been verified against that CA.
#[derive(Model)]
pub struct Auth {
    /// The API's URL.
    #[tf(default = "https://localhost:6443", check = is_https)]
    server: String,
    /// A bearer token, such as a bootstrap token. In k3s's form `K10<hash>::<token>` it pins the CA.
    #[tf(check = kubeconfig::is_bearer_token)]
    token: SecretString,
    /// The PEM of the cluster's CA, if it is known.
    ca_certificate: Option<Parsed<Bundle>>,
    /// The CA's hash: k3s's 64 hex digits, or kubeadm's `sha256:...`.
    ca_hash: Option<Parsed<CaHash>>,
    /// Whether to take the CA that the server shows, with a warning, when nothing vouches for it.
    /// Nothing is pinned: each plan sends the token to whoever then answers at `server`.
    #[tf(default = false)]
    trust_on_first_use: bool,
    /// With false, and with no CA or hash, the server is verified against the system's roots. True
    /// never skips a check that the other arguments allow.
    #[tf(default = true)]
    insecure: bool,
    /// With `insecure = false`: the Secret whose `tls.crt` holds the CA, if `/cacerts` does not.
    #[tf(default = "k3s-serving", check = is_name)]
    secret_name: String,
    /// That Secret's namespace. It is also the kubeconfig's namespace, and its user's name.
    #[tf(default = "kube-system", check = is_name)]
    namespace: String,
    /// How many seconds to wait for the cluster.
    #[tf(default = 300, range = 1..=86400)]
    timeout: u32,
    /// The PEM of the cluster's CA.
    #[tf(computed)]
    ca_crt: Option<String>,
    /// A kubeconfig with the token.
    #[tf(computed)]
    kubeconfig: Option<SecretString>,
    /// What vouches for the CA: `ca_certificate`, `hash`, `signature`, `system_roots` or `first_use`.
    #[tf(computed)]
    trusted_by: Option<String>,
    /// The value of `secret_name`.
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
        false => Err(format!("{name:?} cannot name an object of Kubernetes.")),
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
            Kind::Untrusted => Diagnostic::error("The server is not trusted", error)
                .advise("The token was not sent to it."),
            _ => Diagnostic::error("Cannot log in to the cluster", error),
        })?;
        let trusted_by = match basis {
            Basis::Given => "ca_certificate",
            Basis::Hash => "hash",
            Basis::Signature => "signature",
            Basis::SystemRoots => "system_roots",
            Basis::FirstUse => {
                let detail = format!(
                    "Whoever can intercept {} gets the token. Check the CA on a server, and \
                     replace `trust_on_first_use` with `ca_hash = \"{}\"`.",
                    self.server,
                    ca.hash()
                );
                cx.report(Diagnostic::warning("Nothing vouches for the cluster's CA", detail));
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
