//! Why a running VM did not take a change. The server keeps the change pending in any case.

use slipway_api::Error;

const MARK: &str = "hotplug problem - ";

/// Words of the failures that come of the VM's running, and not of the new value.
const CURED_BY_A_START: &[&str] = &[
    "unplug",
    "hotplugging",
    "error on hotplug device",
    "more vcpus than maxcpus",
    "does not match its configuration",
    "memory can't be lower",
    "unable to change media type",
    // What is left in QEMU of a device whose removal the guest did not finish.
    "Duplicate ",
    "duplicate property",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HotplugFailure {
    /// The VM will take the change when it next starts.
    NeedsRestart,
    /// The change may well keep the VM from starting.
    BadValue,
}

impl HotplugFailure {
    pub fn of(error: &Error) -> Option<Self> {
        let problems: Vec<_> = error.message.split(MARK).skip(1).collect();
        let is_cured = |problem: &&str| {
            let words = problem.lines().next().unwrap_or_default();
            CURED_BY_A_START.iter().any(|phrase| words.contains(phrase))
        };
        match problems.iter().all(is_cured) {
            _ if problems.is_empty() => None,
            true => Some(Self::NeedsRestart),
            false => Some(Self::BadValue),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bad_value_among_the_problems_forbids_a_restart() {
        let busy =
            "net0: hotplug problem - error on hot-unplugging device 'net0' - still busy in guest?";
        let bad = "net1: hotplug problem - bridge 'vmbr9' does not exist";
        let of = |words: String| HotplugFailure::of(&Error::refused(words));
        assert_eq!(of(busy.into()), Some(HotplugFailure::NeedsRestart));
        assert_eq!(of(format!("{bad} {busy}")), Some(HotplugFailure::BadValue));
        assert_eq!(of("cannot unplug".into()), None);
    }
}
