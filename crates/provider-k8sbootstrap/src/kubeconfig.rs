use secrecy::{ExposeSecret, SecretString};
use slipway_k3s::{Credential, KubeconfigFile, Token};
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Result, async_trait};

use crate::provider::K8sBootstrap;

/// A kubeconfig from its parts. It asks no server, so it works while the cluster is down.
#[derive(Model)]
pub struct Offline {
    /// The API's URL.
    #[tf(default = "https://localhost:6443")]
    server: String,
    /// The context's namespace, and the user's name in the file.
    #[tf(default = "default")]
    namespace: String,
    /// A bearer token. Of a full k3s token, the file gets the part after `::`.
    #[tf(check = is_bearer_token)]
    token: SecretString,
    /// The PEM of the CA that the API's certificate is checked against.
    ca_crt: String,
    /// The whole file.
    #[tf(computed)]
    kubeconfig: Option<SecretString>,
    /// The server and the namespace.
    #[tf(computed)]
    id: Option<String>,
}

pub fn bearer_token(text: &SecretString) -> Result<Token, String> {
    match text.expose_secret().parse::<Token>() {
        Ok(Token { user: Some(_), .. }) => Err("This token joins nodes, and the Kubernetes API \
            does not take it. Use a bootstrap token, such as one from `k3s token create`."
            .into()),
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
