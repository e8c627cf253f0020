//! Whether the parts of k3s have come up since it started. Pure.
//!
//! k3s tells systemd that it is ready before it starts its kubelet, scheduler and controller
//! manager, and a Node stays Ready for most of a minute with no kubelet. Neither is evidence.

use crate::Probe;

/// A kubelet renews its Lease once before it sets up its containers, which may end it.
const RENEWALS_NEEDED: usize = 2;

/// A kubelet's Lease, as seen under one process of k3s. Times are only told apart, never compared.
#[derive(Default)]
pub struct Heartbeats {
    process: String,
    /// The first may be from an earlier process.
    seen: Vec<Option<String>>,
}

impl Heartbeats {
    /// Takes the process, and the Lease's time as read after that. Returns whether this process
    /// has renewed it often enough. Its latest time counts once the process is seen again.
    pub fn note(&mut self, process: &str, renewed_at: Option<String>) -> bool {
        if self.process != process {
            *self = Self { process: process.into(), seen: Vec::new() };
        }
        let is_alive = self.seen.len() > RENEWALS_NEEDED;
        if !is_alive && self.seen.last() != Some(&renewed_at) {
            self.seen.push(renewed_at);
        }
        is_alive
    }
}

struct Component {
    name: &'static str,
    switched_off_by: &'static str,
    argument_keys: &'static [&'static str],
    usual_port: u16,
}

const COMPONENTS: [Component; 2] = [
    Component {
        name: "controller manager",
        switched_off_by: "disable-controller-manager",
        argument_keys: &["kube-controller-manager-arg", "kube-controller-arg"],
        usual_port: 10257,
    },
    Component {
        name: "scheduler",
        switched_off_by: "disable-scheduler",
        argument_keys: &["kube-scheduler-arg"],
        usual_port: 10259,
    },
];

/// Which of a server's components has not started. Each listens once it has accepted its settings,
/// whether it leads or not, and takes k3s with it if it ends.
pub fn missing_component(probe: &Probe) -> Option<String> {
    let config = probe.whole_config();
    COMPONENTS.iter().find_map(|component| {
        let arguments = component.argument_keys.iter().flat_map(|key| config.items(key));
        let mut ports = arguments
            .filter_map(|it| it.trim_start_matches('-').strip_prefix("secure-port=")?.parse().ok());
        let port = ports.next_back().unwrap_or(component.usual_port);
        let is_off = config.text(component.switched_off_by).is_some_and(|it| it == "true");
        (!is_off && port != 0 && !probe.listens_on(port))
            .then(|| format!("its {} does not listen on port {port}", component.name))
    })
}
