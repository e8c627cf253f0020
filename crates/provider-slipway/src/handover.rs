//! An imported cluster's endpoint, on its way from one machine's own address to a virtual one.

use slipway_cluster::{CONTROL_PLANE, Forecast, ObservedPool, Step};
use slipway_plugin::Diagnostic;

use crate::preview::Preview;

impl Preview<'_> {
    pub(crate) fn review_endpoint(&self, ahead: &Forecast, observed: &ObservedPool) {
        let spec = &self.wiring.pool.spec;
        let Some(vip) = spec.endpoint.filter(|_| spec.name.pool == CONTROL_PLANE) else { return };
        let removed = ahead.removed_nodes();
        if let Some(holder) = observed.holder_of(vip) {
            if !removed.contains(&holder.name()) {
                return;
            }
            let detail = format!(
                "The cluster's endpoint, {vip}, is the address of node {}, which this plan \
                 removes. The address then becomes a virtual IP of the control plane. The \
                 endpoint is unreachable between the removal and that takeover.",
                holder.name()
            );
            self.cx.report(Diagnostic::warning("The endpoint moves off its machine", detail));
        }

        let unable = self.wiring.nodes.unable_to_announce(vip);
        let staying = observed.members.iter().filter(|it| it.is_in_service()).map(|it| it.name());
        let (unable, able): (Vec<_>, Vec<_>) =
            staying.filter(|it| !removed.contains(it)).partition(|it| unable.contains(it));
        if unable.is_empty() {
            return;
        }
        let detail = format!(
            "These control planes were imported with their own network settings, and cannot hold \
             the virtual IP {vip}: {}. Add them to `control_plane.replace`.",
            unable.join(", ")
        );
        if able.is_empty() && !ahead.steps.iter().any(|it| matches!(it, Step::Create { .. })) {
            return self.fault("No node would hold the endpoint", detail, self.group.path("size"));
        }
        self.cx.report(Diagnostic::warning("Only some nodes can hold the endpoint", detail));
    }
}
