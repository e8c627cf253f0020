//! What differs between two configs, and whether that takes a reboot.

use serde_json::Value;
use similar::TextDiff;

use super::Config;

const LIVE_SECTIONS: [&str; 2] = ["debug", "cluster"];
const LIVE_IN_MACHINE: [&str; 18] = [
    "ca",
    "acceptedCAs",
    "time",
    "certSANs",
    "install",
    "network",
    "sysfs",
    "sysctls",
    "logging",
    "controlPlane",
    "kubelet",
    "kernel",
    "registries",
    "pods",
    "seccompProfiles",
    "nodeAnnotations",
    "nodeLabels",
    "nodeTaints",
];
const LIVE_IN_FEATURES: [&str; 5] =
    ["kubernetesTalosAPIAccess", "kubePrism", "hostDNS", "imageCache", "nodeAddressSortAlgorithm"];

impl Config {
    /// Why going to `next` takes a reboot, if it does.
    pub fn reboot_reason(&self, next: &Self) -> Option<String> {
        let diff = diff(&[self.read_only_at_boot()], &[next.read_only_at_boot()])?;
        Some(format!("this config change can't be applied in immediate mode\ndiff:\n{diff}"))
    }

    /// Holds secrets, as Talos's own does.
    pub fn diff(&self, next: &Self) -> Option<String> {
        diff(&self.documents, &next.documents)
    }

    fn read_only_at_boot(&self) -> Value {
        let mut main = self.main_document().cloned().unwrap_or_default();
        let live: [(&str, &[&str]); 3] = [
            ("", &LIVE_SECTIONS),
            ("/machine", &LIVE_IN_MACHINE),
            ("/machine/features", &LIVE_IN_FEATURES),
        ];
        for (section, keys) in live {
            if let Some(Value::Object(fields)) = main.pointer_mut(section) {
                fields.retain(|key, value| !keys.contains(&key.as_str()) && !value.is_null());
            }
        }
        main
    }
}

fn diff(old: &[Value], new: &[Value]) -> Option<String> {
    (old != new).then(|| {
        let [old, new] = [old, new]
            .map(|documents| serde_saphyr::to_string_multiple(documents).unwrap_or_default());
        TextDiff::from_lines(&old, &new).unified_diff().header("a", "b").to_string()
    })
}
