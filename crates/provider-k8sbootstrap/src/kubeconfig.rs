use secrecy::{ExposeSecret, SecretString};
use slipway_k3s::{Credential, KubeconfigFile, Token};
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Result, async_trait};

use crate::provider::K8sBootstrap;

/// Builds a kubeconfig from a URL, a token and a CA certificate. It contacts no server, so it also
/// works while the cluster is down.
#[derive(Model)]
pub struct Offline {
    /// The URL of the Kubernetes API.
    #[tf(default = "https://localhost:6443")]
    server: String,
    /// The namespace of the kubeconfig's context. It is also the user name in the kubeconfig.
    #[tf(default = "default")]
    namespace: String,
    /// The bearer token to authenticate with. For a token in k3s's format `K10<hash>::<token>`, the
    /// kubeconfig gets the part after `::`.
    #[tf(check = is_bearer_token)]
    token: SecretString,
    /// The CA certificate that clients verify the API server against, in PEM format.
    ca_crt: String,
    /// The text of the kubeconfig.
    #[tf(computed)]
    kubeconfig: Option<SecretString>,
    /// The values of `server` and `namespace`, joined with a hyphen.
    #[tf(computed)]
    id: Option<String>,
}

pub fn bearer_token(text: &SecretString) -> Result<Token, String> {
    match text.expose_secret().parse::<Token>() {
        Ok(Token { user: Some(_), .. }) => {
            Err("This is a token for joining k3s nodes, which the Kubernetes API does not accept. \
                 Use a bootstrap token, such as one from `k3s token create`."
                .into())
        }
        outcome => outcome.map_err(|error| format!("{error}.")),
    }
}

pub fn is_bearer_token(text: SecretString) -> Result<(), String> {
    bearer_token(&text).map(drop)
}

pub fn write(server: &str, ca_certificate: &str, namespace: &str, token: &Token) -> SecretString {
    let file = KubeconfigFile {
        cluster: "default-cluster",
        context: "default-context",
        user: namespace,
        namespace,
        server,
        ca_certificate,
        credential: Credential::Token(&token.secret),
    };
    file.write()
}

#[async_trait]
impl DataSource for Offline {
    type Provider = K8sBootstrap;

    async fn read(self, _: &K8sBootstrap, _: &Context) -> Result<Self> {
        let token = bearer_token(&self.token).map_err(Diagnostic::invalid)?;
        Ok(Self {
            kubeconfig: Some(write(&self.server, &self.ca_crt, &self.namespace, &token)),
            id: Some(format!("{}-{}", self.server, self.namespace)),
            ..self
        })
    }
}
