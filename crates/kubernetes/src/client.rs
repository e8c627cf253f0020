//! The connections to a cluster's API servers.

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::FutureExt;
use futures_util::future::select_ok;
use hyper::Request;
use k8s_openapi::api::core::v1::Pod;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Api, Client, Config};
use secrecy::{ExposeSecret, SecretString};
use slipway_api::{Error, Kind, Result};
use slipway_version::Version;

use crate::transient;

pub(crate) const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const REPLY_LIMIT: Duration = Duration::from_secs(15);

/// PEM texts.
pub struct KubernetesCredentials {
    pub ca: String,
    pub certificate: String,
    pub key: SecretString,
}

pub struct Kubernetes {
    pub(crate) servers: Vec<(String, Client)>,
    /// Those of every client, but for its URL.
    pub(crate) settings: Config,
}

pub(crate) fn client_of(url: hyper::Uri, settings: &Config) -> kube::Result<Client> {
    let mut config = settings.clone();
    config.cluster_url = url;
    Client::try_from(config)
}

/// The body of any path, such as `/readyz`, from one server.
pub async fn get_text(client: &Client, path: &str) -> kube::Result<String> {
    let request = Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?;
    client.request_text(request).await
}

impl Kubernetes {
    /// Each server is a control plane's declared address, and the URL of its API server. The
    /// cluster's endpoint is no use here: it may lead to the very node that is being changed.
    pub fn new(
        servers: impl IntoIterator<Item = (String, String)>,
        credentials: &KubernetesCredentials,
    ) -> Result<Self> {
        let roots = pem::parse_many(&credentials.ca).map_err(|cause| {
            Error::invalid(format!("the Kubernetes CA certificate is not valid PEM: {cause}"))
                .with_cause(cause)
        })?;
        let mut settings = Config::new(Default::default());
        settings.root_cert = Some(roots.iter().map(|root| root.contents().to_vec()).collect());
        // Every API server has this name, whatever address leads to it.
        settings.tls_server_name = Some("kubernetes".into());
        settings.connect_timeout = Some(CONNECT_LIMIT);
        settings.read_timeout = Some(REPLY_LIMIT);
        // A refused eviction is a 429, which is an answer and not a reason to ask again.
        settings.default_retry = false;
        let login = &mut settings.auth_info;
        login.client_certificate_data = Some(BASE64_STANDARD.encode(&credentials.certificate));
        login.client_key_data =
            Some(BASE64_STANDARD.encode(credentials.key.expose_secret()).into());
        let connect = |(address, url): (String, String)| {
            let cluster_url = url
                .parse::<hyper::Uri>()
                .map_err(|cause| Error::invalid(format!("{url}: {cause}")).with_cause(cause))?;
            let client = client_of(cluster_url, &settings);
            Ok((address, client.map_err(|cause| Error::invalid(&cause).with_cause(cause))?))
        };
        let servers = servers.into_iter().map(connect).collect::<Result<_>>()?;
        Ok(Self { servers, settings })
    }

    /// The server of a kubeconfig's context. Without `path`, it is found as kubectl finds it.
    pub async fn from_kubeconfig(path: Option<&Path>, context: Option<String>) -> Result<Self> {
        let file = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(unusable)?;
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let mut settings =
            Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)?;
        settings.connect_timeout = Some(CONNECT_LIMIT);
        settings.read_timeout = Some(REPLY_LIMIT);
        let client = Client::try_from(settings.clone()).map_err(Error::invalid)?;
        Ok(Self { servers: vec![(String::new(), client)], settings })
    }

    /// Each server's address and client, in the order given to [`new`](Self::new).
    pub fn servers(&self) -> &[(String, Client)] {
        &self.servers
    }

    /// Asks all servers, and takes the first that answers.
    pub async fn read<T, F>(&self, ask: impl Fn(Client) -> F) -> Result<(T, Client)>
    where
        F: Future<Output = kube::Result<T>> + Send,
    {
        if self.servers.is_empty() {
            return Err(Error::new(
                Kind::Unavailable,
                "Slipway does not know the address of any Kubernetes API server yet",
            ));
        }
        let tries = self.servers.iter().map(|(_, client)| {
            let answer = ask(client.clone());
            async move { Ok((answer.await?, client.clone())) }.boxed()
        });
        select_ok(tries).await.map(|(answer, _)| answer).map_err(transient)
    }

    pub async fn pod(&self, namespace: &str, name: &str) -> Result<Option<Pod>> {
        let get = |client| async { Api::<Pod>::namespaced(client, namespace).get_opt(name).await };
        Ok(self.read(get).await?.0)
    }

    /// The version of the API server at a control plane's address.
    pub async fn server_version(&self, address: &str) -> Option<Version> {
        let (_, client) = self.servers.iter().find(|(own, _)| own == address)?;
        Version::of(&client.apiserver_version().await.ok()?.git_version)
    }
}

fn unusable(cause: KubeconfigError) -> Error {
    match cause {
        // The parser would quote the file, which holds keys.
        KubeconfigError::Parse(_) => {
            Error::invalid("it is not valid YAML in the form of a kubeconfig")
        }
        cause => Error::invalid(cause),
    }
}
