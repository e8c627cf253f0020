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
            /// The `handle` of a `k3s_cluster`.
            cluster: Handle,
            /// The URL to put in the kubeconfig, if not the cluster's `endpoint`.
            endpoint: Option<Parsed<K3sEndpoint>>,
            /// Who Kubernetes takes the holder for.
            #[tf(default = "admin")]
            user: String,
            /// The holder's group. The default may do anything.
            #[tf(default = "system:masters")]
            group: String,
            $($own)*
            /// The whole file.
            #[tf(computed)]
            kubeconfig_raw: Option<SecretString>,
            /// The API's URL.
            #[tf(computed)]
            host: Option<String>,
            /// PEM.
            #[tf(computed)]
            ca_certificate: Option<String>,
            /// PEM.
            #[tf(computed)]
            client_certificate: Option<String>,
            /// PEM.
            #[tf(computed)]
            client_key: Option<SecretString>,
            /// When the certificate ends, as in `2030-01-31T12:00:00Z`.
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
    /// A kubeconfig that is tried before it is returned, and renews itself. Give it
    /// `depends_on` for the servers. Kubernetes cannot revoke it: it works until it expires.
    StoredKubeconfig {
        /// How long each certificate lasts.
        #[tf(default = "8760h", check = long_enough)]
        lifetime: Duration,
        /// A plan renews the certificate when it has this long left, or a third of its life if
        /// that is less.
        #[tf(default = "720h")]
        renew_before: Duration,
        /// How long to wait for the API to take a new certificate. `"0s"` does not try it, for an
        /// endpoint that this machine cannot reach.
        #[tf(default = "5m")]
        wait: Duration,
    }
);

kubeconfig!(
    /// A short-lived kubeconfig that is in no plan and no state. It needs no server, so a plan
    /// works while the cluster is down. Give it `depends_on` for the servers.
    EphemeralKubeconfig {
        /// How long the certificate lasts. It must outlast the apply.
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
            let detail = format!("Its certificate expires at {end}.");
            cx.report(Diagnostic::warning("The kubeconfig will be renewed", detail));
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
                    "It needs `depends_on` for the servers. If this machine cannot reach the \
                     endpoint, set `wait = \"0s\"`.",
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
