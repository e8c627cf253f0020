use regex::Regex;
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Result, async_trait};
use slipway_proxmox_vm::config::split_group_tags;

use super::look_up::look_up;
use crate::provider::Proxmox;
use crate::vm::values::{Setting, Tags};

/// The VMs and templates that match, in the order of their IDs.
#[derive(Model)]
pub(crate) struct Vms {
    /// Only those on this node.
    node_name: Option<String>,
    /// Only those with all of these tags.
    tags: Option<Tags>,
    /// Only those that pass every filter.
    #[tf(block)]
    filter: Vec<Filter>,
    /// Always `vms`.
    #[tf(computed)]
    id: Option<String>,
    /// The VMs.
    #[tf(computed)]
    vms: Option<Vec<OneVm>>,
}

#[derive(Model)]
struct Filter {
    /// What to look at.
    #[tf(one_of = &["name", "template", "status", "node_name"])]
    name: String,
    /// The VM passes if it has one of these.
    values: Vec<String>,
    /// Whether the values are regular expressions.
    #[tf(default = false)]
    regex: bool,
}

/// One VM or template.
#[derive(Model)]
pub(crate) struct OneVm {
    /// Its node.
    node_name: String,
    /// Its ID.
    vm_id: u32,
    /// `vm_id`, as a string.
    #[tf(computed)]
    id: Option<String>,
    /// Its name.
    #[tf(computed)]
    name: Option<String>,
    /// `running` or `stopped`.
    #[tf(computed)]
    status: Option<String>,
    /// Its tags.
    #[tf(computed)]
    tags: Option<Tags>,
    /// Whether it is a template.
    #[tf(computed)]
    template: Option<bool>,
}

impl From<(String, slipway_proxmox::Guest)> for OneVm {
    fn from((node_name, guest): (String, slipway_proxmox::Guest)) -> Self {
        Self {
            node_name,
            vm_id: guest.vmid,
            id: Some(guest.vmid.to_string()),
            name: Some(guest.name.unwrap_or_default()),
            status: Some(guest.status),
            tags: Tags::parse(&split_group_tags(&guest.tags).0),
            template: Some(guest.template),
        }
    }
}

/// Asks the node itself: the cluster's listing does not know a new VM's name and tags yet.
async fn vms_on(node: &str, proxmox: &Proxmox, cx: &Context) -> Result<Vec<OneVm>> {
    let guests =
        look_up(&format!("the VMs on {node}"), cx, || proxmox.cluster.client.vms_on(node)).await?;
    Ok(guests.into_iter().map(|guest| (node.to_owned(), guest).into()).collect())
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

    fn subject(&self, vm: &OneVm) -> String {
        match self.name.as_str() {
            "name" => vm.name.clone().unwrap_or_default(),
            "status" => vm.status.clone().unwrap_or_default(),
            "template" => (vm.template == Some(true)).to_string(),
            _ => vm.node_name.clone(),
        }
    }
}

#[async_trait]
impl DataSource for Vms {
    type Provider = Proxmox;

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let mut vms = Vec::new();
        if let Some(node) = &self.node_name {
            vms = vms_on(node, proxmox, cx).await?;
        } else {
            for node in look_up("the nodes", cx, || proxmox.cluster.client.nodes()).await? {
                if node.status == "online" {
                    vms.extend(vms_on(&node.node, proxmox, cx).await?);
                } else {
                    cx.report(Diagnostic::warning(
                        format!("Node {} is down", node.node),
                        "Its VMs are left out.",
                    ));
                }
            }
        }
        let tags = self.tags.as_ref().map(Tags::normalised).unwrap_or_default();
        vms.retain(|vm| vm.tags.as_ref().is_some_and(|own| own.normalised().is_superset(&tags)));
        for filter in &self.filter {
            let patterns = filter.patterns()?;
            vms.retain(|vm| patterns.iter().any(|pattern| pattern.is_match(&filter.subject(vm))));
        }
        vms.sort_by_key(|vm| vm.vm_id);
        Ok(Self { id: Some("vms".into()), vms: Some(vms), ..self })
    }
}

#[async_trait]
impl DataSource for OneVm {
    type Provider = Proxmox;

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let Self { node_name, vm_id, .. } = self;
        let found = vms_on(&node_name, proxmox, cx).await?.into_iter().find(|vm| vm.vm_id == vm_id);
        let detail = format!("{node_name} has no such VM, or VM.Audit on it is missing.");
        found.ok_or_else(|| Diagnostic::error(format!("Cannot read VM {vm_id}"), detail))
    }
}
