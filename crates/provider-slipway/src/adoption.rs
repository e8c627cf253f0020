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
            departures.extend(
                first.map(|it| format!("what leads to this: {}", it.trim_end_matches('.'))),
            );
        }
        if !departures.is_empty() {
            let lines = Vec::from_iter(departures.iter().map(|it| format!(" - {it}"))).join("\n");
            let detail = format!(
                "The first apply after an import changes no machine, and these would:\n\n{lines}"
            );
            let advice = "Write the arguments as `plan -generate-config-out` does, apply, and then make the change. \
                          What may be secret is kept from the nodes while its argument is unset. \
                A pool also gets what the cluster sets for all nodes, so import it before you add that.";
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
        let kept =
            sentence("Beside the arguments, new machines get these from the imported ones", kept);
        let detail =
            Vec::from_iter(kept.into_iter().chain(sentence("New machines do not get these", lost)));
        if !detail.is_empty() {
            self.cx.report(Diagnostic::warning(
                format!("What {label} keeps of its import"),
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
            error.advise("On k3s, you may set another `endpoint` until the first apply.")
        })
    }
}
