//! What a plan says of the control plane or of a pool, and what it refuses.
//!
//! The planned values rest on the refreshed state alone. The servers are asked only to find faults,
//! and to name the hosts in the steps.

use slipway_cluster::{
    Component, Forecast, Freshness, Machine, ObservedPool, Permit, PoolSpec, Power, Scope, Step,
    check_versions, forecast,
};
use slipway_cluster_proxmox::Setting;
use slipway_membership::NodeRole;
use slipway_plugin::{Context, Diagnostic, Field, Path, Result, Value};

use crate::Slipway;
use crate::apply::{PERMIT, SHORT_LIMIT, last_observed};
use crate::arguments::MachineSize;
use crate::handle::Handle;
use crate::wiring::{Group, Wiring, path};

/// What an update does, and so which outputs are left to the apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    Nothing,
    InPlace,
    Machines,
}

pub(crate) struct Preview<'a> {
    pub group: &'a Group,
    pub wiring: Wiring,
    pub provider: &'a Slipway,
    pub cx: &'a Context,
    /// If not, a fault is only a warning. `destroy` makes such a plan first, and must get past it.
    is_edited: bool,
}

impl<'a> Preview<'a> {
    /// If anything `changes`, it checks all that needs no server. `None` if that has found an error.
    pub fn new(
        group: &'a Group,
        handle: &Handle,
        changes: bool,
        provider: &'a Slipway,
        cx: &'a Context,
    ) -> Result<Option<Self>> {
        let nodes = group.node_settings(handle, provider, cx)?;
        let is_valid = !changes || nodes.review(group, handle, cx)?;
        let wiring = is_valid.then(|| group.wire_with(nodes, handle, provider, cx)).transpose()?;
        Ok(wiring.map(|wiring| Self { group, wiring, provider, cx, is_edited: true }))
    }

    fn spec(&self) -> &PoolSpec {
        &self.wiring.pool.spec
    }

    pub async fn create(&self) -> Result<()> {
        let (name, pool) = (&self.spec().name, &self.wiring.pool);
        self.check_replace(&ObservedPool::default())?;
        let is_replacement = self.provider.is_protected(name).is_some();
        let is_cluster = name.role() == NodeRole::ControlPlane;
        let look = async {
            let scope = Scope { cluster: &name.cluster, pool: (!is_cluster).then_some(&name.pool) };
            let old = pool
                .infrastructure
                .list(scope, &[], Freshness::Recent, &self.cx.deadline(SHORT_LIMIT))
                .await?
                .machines;
            let mut taken_addresses = pool.infrastructure.marked_addresses().await?;
            taken_addresses.retain(|it| old.iter().all(|old| old.mark.address != Some(*it)));
            // They are deleted or adopted, so their room counts as free.
            let old: Vec<_> =
                old.into_iter().map(|it| Machine { power: Power::Off, ..it }).collect();
            let hosts = pool.infrastructure.hosts(&old).await?;
            Ok((old, ObservedPool { hosts, taken_addresses, ..ObservedPool::default() }))
        };
        if !self.review_servers(true).await {
            return Ok(());
        }
        let Some((old, mut observed)) = self.ask("Proxmox", look).await else { return Ok(()) };
        if !is_replacement && !old.is_empty() {
            pool.check_unfinished(&old)
                .map_err(|why| Diagnostic::invalid(why).at(path(&["name"])))?;
            let names = Vec::from_iter(old.iter().map(|it| it.mark.name.as_str())).join(", ");
            let fate = if is_cluster { "deletes them first" } else { "adopts them" };
            let detail = format!(
                "An earlier create did not finish, and has left {names}. Applying this plan \
                 {fate}."
            );
            self.cx.report(Diagnostic::warning(
                format!("VMs of {} already exist", self.wiring.label()),
                detail,
            ));
            if !is_cluster {
                observed = self
                    .ask("Proxmox", self.wiring.observe(self.provider, self.cx))
                    .await
                    .unwrap_or(observed);
            }
        }
        let ahead = match self.spec().cluster_id.is_empty() {
            true => self.provider.forecast_first(self.spec(), observed.clone()),
            false => forecast(self.spec(), &observed),
        };
        self.review_template(&ahead).await;
        self.tell(&ahead, &observed);
        Ok(())
    }

    /// `before` is the spec of the last apply. `is_unguarding` if this one lifts the protection.
    pub fn work(&mut self, before: Option<&PoolSpec>, is_unguarding: bool) -> Result<Work> {
        self.is_edited = before != Some(self.spec());
        let Some(observed) = last_observed(self.cx) else { return Ok(Work::Machines) };
        if let Some(before) = before.filter(|_| self.is_edited) {
            let size = MachineSize::or_usual(self.group.machine.as_ref());
            size.check_kept_disks(&before.hardware, &self.group.path("machine"))?;
            self.check_replace(&observed)?;
        }
        let ahead = forecast(self.spec(), &observed);
        // A repair that cannot succeed must not stand in the way of a destroy.
        let is_beyond_repair = ahead.refusal.is_some() || observed.api_silence.is_some();
        Ok(match ahead.has_work() {
            true if is_unguarding && is_beyond_repair && !self.is_edited => Work::Nothing,
            true if ahead.changes_machines() => Work::Machines,
            true => Work::InPlace,
            false => Work::Nothing,
        })
    }

    /// Lists the steps of an update, and finds what would stop them.
    pub async fn update(&self, work: Work) {
        let (pool, mut observed) = (&self.wiring.pool, last_observed(self.cx).unwrap_or_default());
        if work == Work::Nothing && !self.is_edited {
            return;
        }
        if !observed.unadopted.is_empty() {
            if self.review_servers(true).await {
                self.adopt(observed).await.unwrap_or_else(|fault| self.cx.report(fault));
            }
            return;
        }
        if let Err(fault) = check_versions(self.spec(), &observed) {
            return self.fault(
                "Unsupported version",
                fault.reason,
                match fault.component {
                    Component::Kubernetes => path(&["kubernetes_version"]),
                    Component::System => path(&["talos", "version"]),
                },
            );
        }
        if !self.review_servers(self.is_edited).await
            || work == Work::Nothing
            || last_observed(self.cx).is_none()
        {
            return;
        }
        let machines: Vec<_> = observed.machines().cloned().collect();
        if let Some(hosts) = self.ask("Proxmox", pool.infrastructure.hosts(&machines)).await {
            observed.hosts = hosts;
        }
        let ahead = forecast(self.spec(), &observed);
        let deadline = self.cx.deadline(SHORT_LIMIT);
        if let Some(why) =
            self.ask("Kubernetes", pool.check_volumes(&ahead, &observed, &deadline)).await.flatten()
        {
            self.fault(
                "This plan would lose a volume",
                why,
                self.group.path("discard_local_volumes"),
            );
        }
        self.review_template(&ahead).await;
        self.review_endpoint(&ahead, &observed);
        self.tell(&ahead, &observed);
    }

    /// One that has been retired stands in the way of nothing but a new machine.
    async fn review_template(&self, ahead: &Forecast) {
        let mut hosts = ahead.steps.iter().filter_map(|it| match it {
            Step::Create { host, .. } => Some(host),
            _ => None,
        });
        let Some(host) = hosts.next() else { return };
        if let Some(why) =
            self.ask("Proxmox", self.wiring.proxmox.template_fault(host)).await.flatten()
        {
            self.fault("Unusable template", why, path(&["k3s", "template"]));
        }
    }

    /// A node that has been replaced may stay in the list, since no later one gets its name.
    fn check_replace(&self, observed: &ObservedPool) -> Result<()> {
        let imported = self.group.imported()?;
        let has_existed = |node: &&String| {
            imported.has_node(node)
                || self
                    .spec()
                    .name
                    .number_of(node)
                    .is_some_and(|it| (1..=observed.last_number).contains(&it))
        };
        let Some(node) = self.spec().replace.iter().find(|it| !has_existed(it)) else {
            return Ok(());
        };
        let nodes = Vec::from_iter(observed.members.iter().map(|it| it.name())).join(", ");
        let choices =
            if nodes.is_empty() { "It has no nodes yet".into() } else { format!("It has {nodes}") };
        let detail =
            format!("The {} has never had a node {node:?}. {choices}.", self.wiring.label());
        Err(Diagnostic::invalid(detail).at(self.group.path("replace")))
    }

    /// Returns whether they have all that the arguments name.
    async fn review_servers(&self, asks_source: bool) -> bool {
        let deadline = self.cx.deadline(SHORT_LIMIT);
        let nodes = &self.wiring.nodes;
        let image = async {
            let review = nodes.review_source(self.provider, &deadline);
            if asks_source { self.ask(nodes.source(), review).await } else { None }
        };
        let (settings, image) =
            tokio::join!(self.ask("Proxmox", self.wiring.proxmox.review()), image);
        let settings =
            settings.into_iter().flatten().map(|it| (it.reason, self.path_of(&it.setting)));
        let faults: Vec<_> = settings.chain(image.into_iter().flatten()).collect();
        faults
            .iter()
            .for_each(|(reason, at)| self.fault("Invalid value", reason.clone(), at.clone()));
        faults.is_empty() || !self.is_edited
    }

    fn path_of(&self, setting: &Setting) -> Path {
        let name = match setting {
            Setting::DiskDatastore(_) => {
                return self.group.path("machine").attribute("extra_disks");
            }
            Setting::Hosts => "hosts",
            Setting::Datastore => "datastore_id",
            Setting::IsoDatastore => "iso_datastore_id",
            Setting::Bridge(0) => "bridge",
            Setting::Bridge(_) => "extra_cards",
            Setting::CpuType => "cpu_type",
            Setting::PciMappings => "pci_mappings",
            Setting::ResourcePool => "pool_id",
        };
        match *self.group.proxmox.encode().get(name) {
            Value::Null => path(&["proxmox", name]),
            _ => self.group.path("proxmox").attribute(name),
        }
    }

    /// A plan works while a server is down. The apply meets the same faults.
    pub async fn ask<T>(
        &self,
        server: &str,
        question: impl Future<Output = slipway_api::Result<T>>,
    ) -> Option<T> {
        let answer = self.cx.deadline(SHORT_LIMIT * 2).race("an answer", question).await;
        let silence = match answer.map_err(slipway_api::Error::from).and_then(|it| it) {
            Ok(answer) => return Some(answer),
            Err(silence) => silence,
        };
        let detail = format!(
            "{silence}.\n\nSlipway skipped the checks of the plan for {} that need this server, \
             so the apply may find errors that the plan does not show.",
            self.wiring.label()
        );
        self.cx.report(Diagnostic::warning(format!("{server} did not answer the plan"), detail));
        None
    }

    pub fn fault(&self, summary: &str, detail: String, at: Path) {
        self.cx.report(match self.is_edited {
            true => Diagnostic::error(summary, detail).at(at),
            false => Diagnostic::warning(summary, detail)
                .advise("An apply fails on this problem until it is fixed.")
                .at(at),
        });
    }

    pub fn tell(&self, ahead: &Forecast, observed: &ObservedPool) {
        self.cx.remember(PERMIT, &Permit::of(ahead, self.spec()));
        let is_blind = observed.hosts.iter().any(|it| it.unfit.is_none() && it.memory.is_none());
        if is_blind && ahead.steps.iter().any(|it| matches!(it, Step::Create { .. })) {
            let detail = "Slipway may therefore place a VM on a host that is full. Give the \
                Proxmox user or token the privilege `Sys.Audit` on /nodes.";
            self.cx.report(Diagnostic::warning(
                "Proxmox does not show how much memory its hosts have",
                detail,
            ));
        }
        if let Some(why) = &ahead.refusal {
            let summary = format!("Cannot bring {} to its configured state", self.wiring.label());
            let advice = why.contains("MiB free").then_some(
                "\n\nTo let a host's VMs have more memory than the host has, set \
                 `proxmox.memory_overcommit`.",
            );
            self.fault(
                &summary,
                format!("{why}{}", advice.unwrap_or_default()),
                self.group.path("size"),
            );
        }
        if !ahead.steps.is_empty() && (ahead.refusal.is_none() || !self.is_edited) {
            report_steps(&self.wiring, ahead, self.cx);
        }
    }
}

pub(crate) fn report_steps(wiring: &Wiring, ahead: &Forecast, cx: &Context) {
    // The CLIs wrap no line that starts with a space.
    let lines: Vec<_> =
        (1..).zip(&ahead.steps).map(|(number, step)| format!(" {number}. {step}.")).collect();
    let detail =
        Vec::from_iter([lines.join("\n")].into_iter().chain(ahead.caveats.iter().cloned()));
    cx.report(Diagnostic::warning(
        format!("The steps for {}", wiring.label()),
        detail.join("\n\n"),
    ));
}

pub(crate) fn steps_unknown(label: &str) -> Diagnostic {
    let detail = "An argument's value is not known until the apply, so the plan cannot list the \
        steps. Applying this plan may restart nodes, or replace VMs and delete their disks. To \
        see the steps, first apply what that argument depends on, with `-target`.";
    Diagnostic::warning(format!("The steps for {label} are not known"), detail)
}
