//! Resource pools. The `/pools?poolid=` form is the only one that reaches nested pools.

use reqwest::Method;
use serde::Deserialize;
use slipway_api::{Kind, Result};

use crate::{Params, ProxmoxClient, loose};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResourcePool {
    #[serde(deserialize_with = "loose::parsed")]
    pub comment: String,
    pub members: Vec<PoolMember>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PoolMember {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub node: String,
    pub storage: String,
    #[serde(deserialize_with = "loose::parsed")]
    pub vmid: u32,
}

fn named(pool: &str) -> Params {
    Params::new().with("poolid", pool)
}

impl ProxmoxClient {
    pub async fn pool(&self, pool: &str) -> Result<Option<ResourcePool>> {
        match self.get::<Vec<ResourcePool>>(&["pools"], named(pool)).await {
            Err(error) if error.kind == Kind::Missing => Ok(None),
            found => found.map(|pools| pools.into_iter().next()),
        }
    }

    /// Those that the caller may audit.
    pub async fn pool_names(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Entry {
            #[serde(deserialize_with = "loose::parsed")]
            poolid: String,
        }
        let entries: Vec<Entry> = self.get(&["pools"], Params::new()).await?;
        Ok(entries.into_iter().map(|entry| entry.poolid).collect())
    }

    pub async fn create_pool(&self, pool: &str, comment: &str) -> Result<()> {
        let params = named(pool).maybe("comment", Some(comment).filter(|text| !text.is_empty()));
        self.call(Method::POST, &["pools"], &params).await
    }

    pub async fn set_pool_comment(&self, pool: &str, comment: &str) -> Result<()> {
        self.call(Method::PUT, &["pools"], &named(pool).with("comment", comment)).await
    }

    pub async fn delete_pool(&self, pool: &str) -> Result<()> {
        self.call(Method::DELETE, &["pools"], &named(pool)).await
    }

    /// Takes the VM out of any other pool.
    pub async fn add_to_pool(&self, pool: &str, id: u32) -> Result<()> {
        self.call(Method::PUT, &["pools"], &named(pool).with("vms", id).flag("allow-move", true))
            .await
    }

    pub async fn set_storage_in_pool(
        &self,
        pool: &str,
        storage: &str,
        is_member: bool,
    ) -> Result<()> {
        let params = named(pool).with("storage", storage).flag("delete", !is_member);
        self.call(Method::PUT, &["pools"], &params).await
    }

    pub async fn remove_from_pool(&self, pool: &str, id: u32) -> Result<()> {
        self.call(Method::PUT, &["pools"], &named(pool).with("vms", id).flag("delete", true)).await
    }
}
