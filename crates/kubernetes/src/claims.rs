//! Leases that never run out. Whoever creates one first has what it is named for.

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DeleteParams, ListParams, Preconditions};
use kube::{Api, ResourceExt};
use slipway_api::Result;

use crate::leases::NAMESPACE;
use crate::{Kubernetes, is_missing, transient};

const LABEL: &str = "slipway/claim";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    pub name: String,
    pub holder: String,
}

impl Claim {
    fn of(lease: &Lease) -> Self {
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.clone());
        Self { name: lease.name_any(), holder: holder.unwrap_or_default() }
    }
}

impl Kubernetes {
    pub async fn claims(&self) -> Result<Vec<Claim>> {
        let labelled = ListParams::default().labels(LABEL);
        let list =
            |client| async { Api::<Lease>::namespaced(client, NAMESPACE).list(&labelled).await };
        Ok(self.read(list).await?.0.iter().map(Claim::of).collect())
    }

    /// Returns whether the holder has it now. It is safe to repeat.
    pub async fn claim(&self, claim: &Claim) -> Result<bool> {
        let client = match self.find_lease(&claim.name).await? {
            (Some(lease), _) => return Ok(Claim::of(&lease) == *claim),
            (None, client) => client,
        };
        let lease = Lease {
            metadata: ObjectMeta {
                name: Some(claim.name.clone()),
                labels: Some([(LABEL.into(), String::new())].into()),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(claim.holder.clone()),
                ..LeaseSpec::default()
            }),
        };
        // After a conflict, the next try sees who has won.
        let created = Api::namespaced(client, NAMESPACE).create(&Default::default(), &lease).await;
        created.map(|_| true).map_err(transient)
    }

    /// Leaves another holder's claim alone.
    pub async fn release(&self, claim: &Claim) -> Result<()> {
        let (lease, client) = self.find_lease(&claim.name).await?;
        let Some(lease) = lease.filter(|it| Claim::of(it) == *claim) else { return Ok(()) };
        let same = Preconditions { uid: lease.uid(), resource_version: None };
        let options = DeleteParams::default().preconditions(same);
        match Api::<Lease>::namespaced(client, NAMESPACE).delete(&claim.name, &options).await {
            Err(error) if !is_missing(&error) => Err(transient(error)),
            _ => Ok(()),
        }
    }
}
