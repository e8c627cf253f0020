//! Whether a control plane serves: its three pods run as Talos wants them, and its own API server
//! passes `/readyz`. Talos's `ready` shows neither, since a pod is Ready as soon as it starts.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::{join_all, select_ok};
use slipway_api::{Error, Kind, Result};
use slipway_kubernetes::{Kubernetes, KubernetesCredentials, Readiness};
use slipway_membership::Presence;
use slipway_talos_config::MachineConfig;
use tokio::time::Instant;

use crate::probe::Probe;
use crate::static_pods::{API_SERVER, NAMESPACE, StaticPod};
use crate::{Reached, TalosAddress, TalosConnection, TalosRoute};

/// How long an API server that cannot be asked must have run, to count as ready.
const UNSEEN_START: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    /// It has just been changed.
    Changed,
    Untouched,
}

/// What one job has learnt of the API servers.
#[derive(Default)]
pub(crate) struct Serving(Mutex<Learnt>);

#[derive(Default)]
struct Learnt {
    /// The nodes whose own API server has answered us, so that its silence means that it is down.
    answered: HashSet<String>,
    /// When each container of an API server that is out of reach was first seen running.
    unseen_since: HashMap<String, Instant>,
}

impl Serving {
    /// Marks each control plane that Talos calls healthy, and that does not serve, as unhealthy.
    pub(crate) async fn examine(
        &self,
        probes: Vec<(&mut Probe, Subject)>,
        kubernetes: &Kubernetes,
    ) {
        let healthy = probes.into_iter().filter(|(probe, _)| probe.machine.is_healthy());
        join_all(healthy.map(async |(probe, subject)| {
            let problem = self.check(probe, subject, kubernetes).await.err();
            probe.machine.presence =
                Presence::Installed { problem: problem.map(|it| it.to_string()) };
        }))
        .await;
    }

    /// One look at a control plane, for a caller that has no client of Kubernetes.
    pub async fn problem_of(probe: &Probe) -> Option<String> {
        let check = async {
            let kubernetes = probe.kubernetes(&[]).await?;
            Self::default().check(probe, Subject::Untouched, &kubernetes).await
        };
        check.await.err().map(|it| it.to_string())
    }

    /// For when a node had to be judged without an answer from its API server.
    pub(crate) fn warning(&self) -> Option<String> {
        (!self.learnt().unseen_since.is_empty()).then(|| {
            format!(
                "The node's Kubernetes API server is unreachable from the machine that runs the \
                 apply, so Slipway assumed that it was ready once it had run for {} s. To have \
                 its readiness checked, allow connections to the API server's port or to the \
                 cluster endpoint.",
                UNSEEN_START.as_secs()
            )
        })
    }

    pub(crate) async fn check(
        &self,
        probe: &Probe,
        subject: Subject,
        kubernetes: &Kubernetes,
    ) -> Result<()> {
        let (connection, node_name) = probe.named_connection()?;
        probe.rejection().await.map_or(Ok(()), not_yet)?;
        let mut pods = connection.static_pods(node_name).await?;
        for pod in &mut pods {
            if !connection.has_rendered(pod).await? {
                return not_yet(format!(
                    "Talos has not rendered {} from its config",
                    pod.component
                ));
            }
            if pod.status.is_none()
                && let Ok(Some(mirror)) = kubernetes.pod(NAMESPACE, &pod.name).await
            {
                pod.adopt_mirror(mirror);
            }
            if !connection.is_held_back(pod).await {
                pod.problem().map_or(Ok(()), not_yet)?;
            }
        }
        let Some(pod) = pods.iter().find(|pod| pod.component == API_SERVER) else {
            return not_yet(format!("Talos has not rendered {API_SERVER} yet"));
        };
        let config = connection.config(false).await?;
        let server = ApiServer { route: &probe.route, connection, pod, config: &config };
        self.check_api_server(&server, subject, kubernetes).await
    }

    async fn check_api_server(
        &self,
        server: &ApiServer<'_>,
        subject: Subject,
        kubernetes: &Kubernetes,
    ) -> Result<()> {
        let node = server.route.node.to_string();
        let own = match server.own_url().await {
            Some(url) => kubernetes.readiness(&url).await,
            None => Readiness::OutOfReach("the node cannot be reached directly".into()),
        };
        let silence = match &own {
            Readiness::Ready(_) | Readiness::NotReady(_) => {
                self.learnt().answered.insert(node);
                return server.judge(own);
            }
            Readiness::Refused => "its API server refuses connections".into(),
            Readiness::OutOfReach(why) => format!("its API server does not answer: {why}"),
        };
        if self.learnt().answered.contains(&node) {
            return not_yet(silence);
        }
        // A firewall may leave only the cluster's endpoint open.
        match kubernetes.readiness(server.config.cluster_endpoint().unwrap_or_default()).await {
            Readiness::Ready(_) => match server.is_listed(kubernetes).await? {
                Some(true) => return Ok(()),
                Some(false) => {
                    return not_yet(format!(
                        "{silence}, and is not listed among the endpoints of the `kubernetes` \
                         Service"
                    ));
                }
                None => {}
            },
            Readiness::NotReady(why) => {
                return not_yet(format!("{silence}, and the cluster's endpoint says: {why}"));
            }
            Readiness::Refused | Readiness::OutOfReach(_) => {}
        }
        match (own, subject) {
            (Readiness::Refused, _) => not_yet(silence),
            (_, Subject::Untouched) => Ok(()),
            (_, Subject::Changed) => {
                let container = server.pod.container_id().unwrap_or_default().to_owned();
                let since = *self.learnt().unseen_since.entry(container).or_insert(Instant::now());
                if since.elapsed() < UNSEEN_START { not_yet(silence) } else { Ok(()) }
            }
        }
    }

    fn learnt(&self) -> MutexGuard<'_, Learnt> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct ApiServer<'a> {
    route: &'a TalosRoute,
    connection: &'a TalosConnection,
    pod: &'a StaticPod,
    config: &'a MachineConfig,
}

impl ApiServer<'_> {
    fn judge(&self, readiness: Readiness) -> Result<()> {
        match readiness {
            Readiness::NotReady(why) => not_yet(format!("its API server is not ready: {why}")),
            Readiness::Ready(Some(old)) if self.pod.version().is_some_and(|new| new != old) => {
                not_yet(format!("its API server still runs {old}"))
            }
            _ => Ok(()),
        }
    }

    /// At an address that leads to this machine, and to no other.
    async fn own_url(&self) -> Option<String> {
        let TalosRoute { node, endpoint, .. } = self.route;
        let own = if self.connection.is_forwarded() {
            let candidates = [node].into_iter().chain(endpoint);
            select_ok(candidates.map(|it| Box::pin(self.if_own(it)))).await.ok()?.0
        } else {
            node
        };
        own.has_usual_port().then(|| own.https_url(self.config.api_server_port()))
    }

    async fn if_own<'a>(&self, address: &'a TalosAddress) -> Result<&'a TalosAddress> {
        let cluster_endpoint = self.config.cluster_endpoint().and_then(TalosAddress::of_url);
        // A load balancer may lead to this machine on one port, and to another on the next.
        let may_balance = cluster_endpoint.is_some_and(|it| it.host == address.host)
            && *address != self.route.node
            && self.connection.etcd_members().await?.len() > 1;
        if !may_balance
            && let Reached::Configured(there) = self.route.dial(address).await?
            && there.boot_id().await? == self.connection.boot_id().await?
        {
            return Ok(address);
        }
        Err(Error::new(Kind::Untrusted, "it leads to another machine"))
    }

    /// Whether it is among the cluster's ready API servers, if the cluster keeps that list.
    async fn is_listed(&self, kubernetes: &Kubernetes) -> Result<Option<bool>> {
        let listed = kubernetes.api_server_addresses().await?;
        let mut own = self.connection.addresses().await?;
        own.extend(self.pod.flag("advertise-address").and_then(|it| it.parse::<IpAddr>().ok()));
        Ok((!listed.is_empty()).then(|| own.iter().any(|ip| listed.contains(ip))))
    }
}

impl Probe {
    /// A client of Kubernetes, with credentials that this control plane issues.
    /// It asks the API servers of `others` too.
    pub(crate) async fn kubernetes(&self, others: &[TalosAddress]) -> Result<Kubernetes> {
        let (connection, _) = self.named_connection()?;
        let (issued, config) = tokio::try_join!(connection.kubeconfig(), connection.config(false))?;
        let credentials = KubernetesCredentials {
            ca: issued.credentials.ca_pem,
            certificate: issued.credentials.certificate_pem,
            key: issued.credentials.key_pem,
        };
        let hosts = [&self.route.node].into_iter().chain(&self.route.endpoint).chain(others);
        let urls = hosts.map(|it| it.https_url(config.api_server_port())).chain([issued.host]);
        Kubernetes::new(urls.map(|url| (String::new(), url)), &credentials).map_err(Error::refused)
    }
}

fn not_yet(problem: String) -> Result<()> {
    Err(Error::new(Kind::Unavailable, problem))
}
