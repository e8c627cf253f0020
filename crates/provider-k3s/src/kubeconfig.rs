//! `k3s_kubeconfig`. The certificate is signed here, so no server has to be asked for one.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use slipway_k3s::{Credential, K3sCluster, K3sEndpoint, KubeconfigFile, await_api};
use slipway_pki::{Pair, renewal};
use slipway_plugin::{
    Context, DataSource, Diagnostic, Model, Parsed, Plan, Resource, Result, async_trait,
};
use slipway_wait::Deadline;

use crate::handle::Handle;
use crate::provider::{K3s, failed};

/// Declares a model with the fields that both forms have, after its own.
macro_rules! kubeconfig {
    ($(#[$meta:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Model, Clone)]
        pub struct $name {
            /// The cluster that the kubeconfig is for. Set it to the `handle` of a `k3s_cluster`. A
            /// change of the cluster's name, of its `server` or `client` CA, or of the endpoint in
            /// use issues a new certificate.
            cluster: Handle,
            /// The URL of the Kubernetes API to write into the kubeconfig. Defaults to the
            /// cluster's `endpoint`. A change issues a new certificate.
            endpoint: Option<Parsed<K3sEndpoint>>,
            /// The Kubernetes user name in the client certificate. A change issues a new
            /// certificate.
            #[tf(default = "admin")]
            user: String,
            /// The Kubernetes group in the client certificate. The group `system:masters` has
            /// unrestricted access. A change issues a new certificate.
            #[tf(default = "system:masters")]
            group: String,
            $($own)*
            /// The complete kubeconfig file, as YAML.
            #[tf(computed)]
            kubeconfig_raw: Option<SecretString>,
            /// The URL of the Kubernetes API.
            #[tf(computed)]
            host: Option<String>,
            /// The certificate of the CA that clients use to verify the Kubernetes API, as PEM.
            #[tf(computed)]
            ca_certificate: Option<String>,
            /// The client certificate, as PEM.
            #[tf(computed)]
            client_certificate: Option<String>,
            /// The private key of the client certificate, as PEM.
            #[tf(computed)]
            client_key: Option<SecretString>,
            /// When the client certificate expires, such as `2030-01-31T12:00:00Z`.
            #[tf(computed)]
            expires_at: Option<String>,
        }

        impl $name {
            fn issue(self) -> Result<Self> {
                let cluster = self.cluster.open()?.cluster;
                let issued = issue(&cluster, self.url(&cluster), &self.user, &self.group, self.lifetime);
                let issued = issued.map_err(failed("Cannot issue a certificate"))?;
                Ok(Self {
                    kubeconfig_raw: Some(issued.file),
                    host: Some(self.url(&cluster)),
                    ca_certificate: Some(cluster.authorities.server().to_string()),
                    client_certificate: Some(issued.pair.certificate),
                    client_key: Some(issued.pair.key),
                    expires_at: Some(issued.expires_at),
                    ..self
                })
            }

            fn url(&self, cluster: &K3sCluster) -> String {
                self.endpoint.as_deref().unwrap_or(&cluster.endpoint).to_string()
            }
        }
    };
}

kubeconfig!(
    /// A kubeconfig whose client certificate is signed locally with the cluster's CA, tested
    /// against the Kubernetes API, and renewed by an apply before it expires. Give it `depends_on`
    /// for the servers. Destroying it only removes it from the state: Kubernetes cannot revoke a
    /// certificate, so the kubeconfig works until it expires.
    StoredKubeconfig {
        /// How long each client certificate is valid, as a duration of at least 10 minutes. A
        /// change issues a new certificate.
        #[tf(default = "8760h", check = long_enough)]
        lifetime: Duration,
        /// How long before the certificate expires a plan renews it, as a duration. If a third of
        /// the certificate's lifetime is shorter, that is used instead.
        #[tf(default = "720h")]
        renew_before: Duration,
        /// How long to wait for the Kubernetes API to accept a new certificate, as a duration. Set
        /// `"0s"` to skip the test if the machine that runs the apply cannot reach the endpoint. A
        /// change takes effect when the next certificate is issued.
        #[tf(default = "5m")]
        wait: Duration,
    }
);

kubeconfig!(
    /// A short-lived kubeconfig that is never saved in a plan or in the state. Its certificate is
    /// signed locally with the cluster's CA, so a plan works while the cluster is down. Give it
    /// `depends_on` for the servers.
    EphemeralKubeconfig {
        /// How long the client certificate is valid, as a duration of at least 10 minutes. It must
        /// be longer than the apply takes.
        #[tf(default = "8h", check = long_enough)]
        lifetime: Duration,
    }
);

fn long_enough(lifetime: Duration) -> Result<(), String> {
    match lifetime.as_secs() {
        ..600 => Err("A certificate must last at least 10 minutes.".into()),
        _ => Ok(()),
    }
}

struct Issued {
    file: SecretString,
    pair: Pair,
    expires_at: String,
}

fn issue(
    cluster: &K3sCluster,
    url: String,
    user: &str,
    group: &str,
    lifetime: Duration,
) -> slipway_api::Result<Issued> {
    let pair = cluster.issue(user, group, lifetime)?;
    let (_, end) = slipway_pki::certificate_validity(&pair.certificate)?;
    // Names of their own let several such files be merged.
    let name = format!("{user}@{}", cluster.name);
    let file = KubeconfigFile {
        cluster: &cluster.name,
        context: &name,
        user: &name,
        namespace: "default",
        server: &url,
        ca_certificate: &cluster.authorities.server().to_string(),
        credential: Credential::Certificate(&pair),
    };
    let expires_at = humantime::format_rfc3339_seconds(end).to_string();
    Ok(Issued { file: file.write(), pair, expires_at })
}

impl StoredKubeconfig {
    /// All that the outputs are made from.
    fn ingredients(&self) -> Result<impl PartialEq + use<>> {
        let cluster = self.cluster.open()?.cluster;
        let names = [self.url(&cluster), cluster.name, self.user.clone(), self.group.clone()];
        Ok((names, cluster.authorities.server(), cluster.authorities.client(), self.lifetime))
    }

    async fn try_out(&self, cluster: &K3sCluster, deadline: &Deadline) -> slipway_api::Result<()> {
        let pair = Pair {
            certificate: self.client_certificate.clone().unwrap_or_default(),
            key: self.client_key.as_ref().map_or("", ExposeSecret::expose_secret).into(),
        };
        let (url, ca) = (self.url(cluster), cluster.authorities.server());
        await_api(&url, &ca, &pair, deadline).await
    }
}

#[async_trait]
impl Resource for StoredKubeconfig {
    type Provider = K3s;

    async fn plan(plan: &mut Plan<Self>, _: Option<&K3s>, cx: &Context) -> Result<()> {
        let Some(prior) = plan.prior() else { return Ok(()) };
        let planned = plan.planned();
        // With unknowns as null, an unknown argument would pass for its default.
        let is_known = planned.get(Self::ENDPOINT).is_some()
            && planned.get(Self::USER).is_some()
            && planned.get(Self::GROUP).is_some()
            && planned.get(Self::LIFETIME).is_some();
        let is_alike = match plan.planned_so_far().filter(|_| is_known) {
            Some(planned) => planned.ingredients()? == prior.ingredients()?,
            None => false,
        };
        let certificate = prior.client_certificate.as_deref().unwrap_or_default();
        let window = planned.get(Self::RENEW_BEFORE).unwrap_or(prior.renew_before);
        if renewal::is_due(certificate, window) {
            let end = prior.expires_at.as_deref().unwrap_or_default();
            let detail = format!("The old client certificate is valid until {end}.");
            cx.report(Diagnostic::warning("Applying this plan renews the kubeconfig", detail));
        } else if is_alike {
            return Ok(());
        }
        if !is_alike {
            plan.set_unknown(Self::HOST);
            plan.set_unknown(Self::CA_CERTIFICATE);
        }
        plan.set_unknown(Self::KUBECONFIG_RAW);
        plan.set_unknown(Self::CLIENT_CERTIFICATE);
        plan.set_unknown(Self::CLIENT_KEY);
        plan.set_unknown(Self::EXPIRES_AT);
        Ok(())
    }

    async fn create(self, _: &K3s, cx: &Context) -> Result<Self> {
        let issued = self.issue()?;
        if !issued.wait.is_zero() {
            let tried =
                issued.try_out(&issued.cluster.open()?.cluster, &cx.deadline(issued.wait)).await;
            tried.map_err(|error| {
                Diagnostic::error("The kubeconfig does not work", error).advise(
                    "Check that k3s_kubeconfig has `depends_on` for the servers. If this machine \
                     cannot reach the endpoint, set `wait = \"0s\"` to skip this check.",
                )
            })?;
        }
        Ok(issued)
    }

    async fn read(self, _: &K3s, _: &Context) -> Result<Option<Self>> {
        Ok(Some(self))
    }

    async fn update(self, _: Self, k3s: &K3s, cx: &Context) -> Result<Self> {
        if self.kubeconfig_raw.is_some() { Ok(self) } else { self.create(k3s, cx).await }
    }

    async fn delete(self, _: &K3s, _: &Context) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl DataSource for EphemeralKubeconfig {
    type Provider = K3s;

    async fn read(self, _: &K3s, _: &Context) -> Result<Self> {
        self.issue()
    }
}
