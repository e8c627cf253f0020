//! Pulling the images of etcd and Kubernetes. Nothing is downloaded, but it takes time and can fail.

use anyhow::{Result, anyhow};

use crate::kubernetes_release::program_version;
use crate::node::Catalog;
use crate::state::Store;
use crate::{Node, times};

/// A pull that is dropped leaves nothing for the next one to resume.
pub(crate) async fn pull(node: &Node, store: Store, image: &str) -> Result<()> {
    let key = (store, image.to_owned());
    if node.read(|state| state.disk.images.contains(&key)) {
        return Ok(());
    }
    let (is_removed, time) = {
        let Catalog { pull_times, removed } = &node.site.inventory().catalog;
        let time = pull_times.iter().rfind(|(text, _)| image.contains(text)).map(|(_, time)| *time);
        (removed.iter().any(|text| image.contains(text)), time)
    };
    let lacking = is_kubernetes(image).then(|| node.site.tools.kubernetes(image).err()).flatten();
    if is_removed || lacking.is_some() {
        node.pause(times::MOMENT).await;
        let error = anyhow!(
            "failed to pull image {image:?}: failed to resolve reference {image:?}: {image}: not found"
        );
        node.warn(lacking.as_ref().unwrap_or(&error));
        return Err(error);
    }
    if let Some((wanted, substitute)) =
        program_version(image).zip(node.site.tools.substitute(image))
        && is_kubernetes(image)
    {
        node.warn(format!("the lab lacks Kubernetes {wanted}, and runs {substitute} in its place"));
    }
    match time {
        Some(time) => tokio::time::sleep(time).await,
        None => node.pause(times::PULL).await,
    }
    node.update(|state| state.disk.images.insert(key));
    Ok(())
}

pub(crate) fn is_kubernetes(image: &str) -> bool {
    image.rsplit('/').next().is_some_and(|name| name.starts_with("kube"))
}
