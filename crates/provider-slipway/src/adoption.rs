//! The plan of the first apply after an import, which may do nothing but adopt the machines.

use slipway_cluster::{CONTROL_PLANE, ObservedPool, Step, forecast};
use slipway_plugin::{Diagnostic, Result};

use crate::preview::Preview;

impl Preview<'_> {
    pub(crate) async fn adopt(&self, stored: ObservedPool) -> Result<()> {
        let (wiring, label) = (&self.wiring, self.wiring.label());
        let mut departures = wiring.nodes.departures()?;
        // A pool's import has not seen its cluster.
        let observed =
            self.ask("Proxmox", wiring.observe(self.provider, self.cx)).await.unwrap_or(stored);
        let ahead = forecast(&wiring.pool.spec, &observed);
        if departures.is_empty() {
            let is_harmless = |it: &&Step| matches!(it, Step::Adopt { .. } | Step::Forget { .. });
            let others = ahead.steps.iter().filter(|it| !is_harmless(it));
            let first = others.map(ToString::to_string).chain(ahead.refusal.clone()).next();
            departures.extend(first.map(|it| {
                format!("an argument that would cause this: {}", it.trim_end_matches('.'))
            }));
        }
        if !departures.is_empty() {
            let lines = Vec::from_iter(departures.iter().map(|it| format!(" - {it}"))).join("\n");
            let detail = format!(
                "The first apply after an import may only adopt the VMs, but these arguments \
                 differ from what was imported, and would change them:\n\n{lines}"
            );
            let advice = "Write the arguments as `plan -generate-config-out` generates them, \
                apply, and make your change afterwards. Leave arguments that may hold secrets \
                unset: the nodes then keep the values that they have. A pool also inherits the \
                settings that the cluster has for all nodes, so import the pools before you add \
                such settings.";
            return Err(Diagnostic::error(
                format!("The arguments of {label} are not as it was imported"),
                detail,
            )
            .advise(advice));
        }
        if wiring.pool.spec.name.pool == CONTROL_PLANE {
            self.check_endpoint().await?;
        }
        self.tell(&ahead, &observed);
        let [kept, lost] = wiring.nodes.inheritance();
        let sentence = |start: &str, all: Vec<String>| {
            (!all.is_empty()).then(|| format!("{start}: {}.", all.join(", ")))
        };
        let kept = sentence(
            "In addition to the arguments, new VMs inherit these settings from the imported nodes",
            kept,
        );
        let detail =
            Vec::from_iter(kept.into_iter().chain(sentence("New VMs do not inherit these", lost)));
        if !detail.is_empty() {
            self.cx.report(Diagnostic::warning(
                format!("Imported settings of {label} that no argument describes"),
                detail.join("\n\n"),
            ));
        }
        Ok(())
    }

    /// The endpoint cannot change later, and that of k3s is a guess.
    async fn check_endpoint(&self) -> Result<()> {
        let answer = async { self.wiring.pool.distribution.api(&[])?.nodes().await }.await;
        answer.map(drop).map_err(|silence| {
            let error = Diagnostic::error("The cluster does not answer at its `endpoint`", silence);
            error.advise(
                "Check that the endpoint is reachable from this machine. On k3s, the import can \
                 only guess the endpoint, and you can correct `endpoint` until the first apply.",
            )
        })
    }
}
