//! Leases in `kube-system`, as locks between processes.

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, Client};
use slipway_api::Result;

use crate::{Kubernetes, transient};

pub(crate) const NAMESPACE: &str = "kube-system";

/// The default is that of a Lease that does not exist.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LeaseState {
    pub holder: Option<String>,
    /// It changes with every write.
    pub version: Option<String>,
}

impl Kubernetes {
    pub async fn lease(&self, name: &str) -> Result<LeaseState> {
        let Some(lease) = self.find_lease(name).await?.0 else { return Ok(LeaseState::default()) };
        let holder = lease.spec.and_then(|spec| spec.holder_identity);
        Ok(LeaseState { holder, version: lease.metadata.resource_version })
    }

    /// Sets the holder, if the Lease still has the version in `next`. Returns whether it had.
    pub async fn write_lease(&self, name: &str, next: LeaseState) -> Result<bool> {
        let api = Api::<Lease>::namespaced(self.find_lease(name).await?.1, NAMESPACE);
        let lease = Lease {
            metadata: ObjectMeta {
                name: Some(name.into()),
                resource_version: next.version,
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: next.holder,
                renew_time: Some(MicroTime(Timestamp::now())),
                ..LeaseSpec::default()
            }),
        };
        let written = match lease.metadata.resource_version {
            None => api.create(&Default::default(), &lease).await,
            Some(_) => api.replace(name, &Default::default(), &lease).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            written => written.map(|_| true).map_err(transient),
        }
    }

    pub(crate) async fn find_lease(&self, name: &str) -> Result<(Option<Lease>, Client)> {
        self.read(|client| async {
            Api::<Lease>::namespaced(client, NAMESPACE).get_opt(name).await
        })
        .await
    }
}
