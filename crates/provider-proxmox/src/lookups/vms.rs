use regex::Regex;
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Partial, Result, async_trait};
use slipway_proxmox_vm::config::{split_group_tags, split_list};

use super::look_up::look_up;
use crate::provider::Proxmox;
use crate::vm::values::Tags;

/// Lists the VMs and templates that match all of the given conditions. As in bpg's provider,
/// `proxmox_vms` sorts them by ID, and `proxmox_virtual_environment_vms` sorts them by node and
/// then by ID.
#[derive(Model)]
pub(crate) struct Vms {
    /// Lists only VMs on this node. Without it, the VMs of every online node are listed.
    node_name: Option<String>,
    /// Lists only VMs that have all of these tags. Case is ignored.
    tags: Option<Tags>,
    /// Further conditions. A VM is listed only if it matches every `filter` block.
    #[tf(block)]
    filter: Vec<Filter>,
    /// Always `vms`.
    #[tf(computed)]
    id: Option<String>,
    /// The VMs and templates that match.
    #[tf(computed)]
    vms: Option<Vec<ListedVm>>,
}

#[derive(Model)]
struct Filter {
    /// The property of the VM to compare with `values`.
    #[tf(one_of = &["name", "template", "status", "node_name"])]
    name: String,
    /// The accepted values. A VM matches if its property equals at least one of them.
    values: Vec<String>,
    /// Whether `values` are regular expressions instead of exact values.
    #[tf(default = false)]
    regex: bool,
}

#[derive(Model)]
pub(super) struct ListedVm {
    /// The name of the node that the VM is on.
    node_name: String,
    /// The ID of the VM.
    vm_id: u32,
    /// The ID of the VM, as a string.
    id: String,
    /// The name of the VM.
    name: String,
    /// The VM's power state: `running` or `stopped`.
    pub status: String,
    /// The VM's tags, sorted.
    pub tags: Vec<String>,
    /// Whether the VM is a template.
    pub template: bool,
}

/// Reads the name, power state and tags of one VM or template. The `proxmox_vm` data source also
/// returns its hardware.
#[derive(Model)]
pub(crate) struct OneVm {
    /// The name of the node that the VM is on.
    node_name: String,
    /// The ID of the VM.
    vm_id: u32,
    /// The VM's power state: `running` or `stopped`. Defaults to the value that is read from the
    /// VM, and setting it has no effect.
    #[tf(optional, computed)]
    status: Option<String>,
    /// Whether the VM is a template. Defaults to the value that is read from the VM, and setting it
    /// has no effect.
    #[tf(optional, computed)]
    template: Option<bool>,
    /// The ID of the VM, as a string.
    #[tf(computed)]
    id: Option<String>,
    /// The name of the VM.
    #[tf(computed)]
    name: Option<String>,
    /// The VM's tags, sorted.
    #[tf(computed)]
    tags: Option<Vec<String>>,
}

impl ListedVm {
    fn new(node: &str, guest: slipway_proxmox::Guest) -> Self {
        let mut tags =
            Vec::from_iter(split_list(&split_group_tags(&guest.tags).0).map(String::from));
        tags.sort();
        Self {
            node_name: node.to_owned(),
            vm_id: guest.vmid,
            id: guest.vmid.to_string(),
            name: guest.name.unwrap_or_default(),
            status: guest.status,
            tags,
            template: guest.template,
        }
    }
}

/// Asks the node itself: the cluster's listing does not know a new VM's name and tags yet.
async fn vms_on(node: &str, proxmox: &Proxmox, cx: &Context) -> Result<Vec<ListedVm>> {
    let guests =
        look_up(&format!("the VMs on {node}"), cx, || proxmox.cluster.client.vms_on(node)).await?;
    Ok(guests.into_iter().map(|guest| ListedVm::new(node, guest)).collect())
}

pub(super) async fn find_vm(
    node: &str,
    id: u32,
    proxmox: &Proxmox,
    cx: &Context,
) -> Result<ListedVm> {
    let found = vms_on(node, proxmox, cx).await?.into_iter().find(|vm| vm.vm_id == id);
    let detail = format!(
        "VM {id} does not exist on {node}, or the provider's credentials lack VM.Audit on it."
    );
    found.ok_or_else(|| Diagnostic::error(format!("Cannot read VM {id}"), detail))
}

impl Filter {
    fn patterns(&self) -> Result<Vec<Regex>> {
        let pattern = |value: &String| match self.regex {
            true => Regex::new(value),
            false => Regex::new(&format!("^{}$", regex::escape(value))),
        };
        let patterns = self.values.iter().map(pattern).collect::<Result<_, _>>();
        patterns.map_err(|cause| {
            Diagnostic::invalid(format!("Not a regular expression: {cause}.")).at(Vms::FILTER)
        })
    }

    fn subject(&self, vm: &ListedVm) -> String {
        match self.name.as_str() {
            "name" => vm.name.clone(),
            "status" => vm.status.clone(),
            "template" => vm.template.to_string(),
            _ => vm.node_name.clone(),
        }
    }
}

#[async_trait]
impl DataSource for Vms {
    type Provider = Proxmox;

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let mut vms = Vec::new();
        if let Some(node) = self.node_name.as_ref().filter(|node| !node.is_empty()) {
            vms = vms_on(node, proxmox, cx).await?;
        } else {
            for node in look_up("the nodes", cx, || proxmox.cluster.client.nodes()).await? {
                if node.status == "online" {
                    vms.extend(vms_on(&node.node, proxmox, cx).await?);
                } else {
                    cx.report(Diagnostic::warning(
                        format!("Node {} is down", node.node),
                        "The VMs on this node are missing from the result.",
                    ));
                }
            }
        }
        let tags = self.tags.as_ref().map(Tags::normalised).unwrap_or_default();
        vms.retain(|vm| {
            tags.iter().all(|tag| vm.tags.iter().any(|own| own.eq_ignore_ascii_case(tag)))
        });
        for filter in &self.filter {
            let patterns = filter.patterns()?;
            vms.retain(|vm| patterns.iter().any(|pattern| pattern.is_match(&filter.subject(vm))));
        }
        vms.sort_by_key(|vm| vm.vm_id);
        if cx.is_type("proxmox_virtual_environment_vms") {
            vms.sort_by(|a, b| a.node_name.cmp(&b.node_name));
        }
        Ok(Self { id: Some("vms".into()), vms: Some(vms), ..self })
    }
}

#[async_trait]
impl DataSource for OneVm {
    type Provider = Proxmox;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        if config.is_set(Self::STATUS) || config.is_set(Self::TEMPLATE) {
            let detail = "Both values are read from the VM. To select VMs by them, use a \
                 `filter` block of the `proxmox_vms` data source.";
            cx.report(Diagnostic::warning("`status` and `template` have no effect", detail));
        }
    }

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let found = find_vm(&self.node_name, self.vm_id, proxmox, cx).await?;
        Ok(Self {
            status: Some(found.status),
            template: Some(found.template),
            id: Some(found.id),
            name: Some(found.name),
            tags: Some(found.tags),
            ..self
        })
    }
}
