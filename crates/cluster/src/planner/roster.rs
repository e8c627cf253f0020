//! How each member stands to the spec: whether it must go, who takes its place, and what it lacks.

use std::collections::{HashMap, HashSet};

use crate::{Hardware, Health, Member, ObservedPool, PoolSpec, Power, Stage};

pub(super) struct Roster<'a> {
    pub spec: &'a PoolSpec,
    pub observed: &'a ObservedPool,
    /// The members that count towards the size.
    pub serving: Vec<&'a Member>,
    /// Those of them that need a new machine.
    outdated: HashSet<&'a str>,
    /// For a member that goes, the one that takes its place, and the other way round.
    heirs: HashMap<&'a str, &'a Member>,
    predecessors: HashMap<&'a str, &'a Member>,
}

impl<'a> Roster<'a> {
    pub fn new(spec: &'a PoolSpec, observed: &'a ObservedPool) -> Self {
        let serving: Vec<_> = observed.members.iter().filter(|it| it.is_in_service()).collect();
        let outdated =
            serving.iter().filter(|it| needs_new_machine(spec, it)).map(|it| it.name()).collect();
        let (heirs, predecessors) = Default::default();
        let mut roster = Self { spec, observed, serving, outdated, heirs, predecessors };
        let by_name: HashMap<_, _> = observed.members.iter().map(|it| (it.name(), it)).collect();
        for heir in roster.serving.clone() {
            let old = heir.machine.mark.replaces.as_deref().and_then(|name| by_name.get(name));
            let Some(&old) = old.filter(|it| it.machine.power != Power::Gone) else { continue };
            // Once the old one has left there is no way back, and even an outdated heir gets its disks.
            let takes_its_place =
                !old.is_in_service() || roster.is_outdated(old) && !roster.is_outdated(heir);
            let disks = &heir.machine.hardware.extra_disks;
            let has_its_own =
                roster.disks_to_hand_over(old).iter().any(|it| disks.contains_key(it));
            if takes_its_place && !has_its_own && !roster.heirs.contains_key(old.name()) {
                roster.heirs.insert(old.name(), heir);
                roster.predecessors.insert(heir.name(), old);
            }
        }
        roster
    }

    pub fn is_outdated(&self, member: &Member) -> bool {
        self.outdated.contains(member.name())
    }

    pub fn is_named(&self, member: &Member) -> bool {
        self.spec.replace.contains(member.name())
    }

    pub fn heir_of(&self, member: &Member) -> Option<&'a Member> {
        self.heirs.get(member.name()).copied()
    }

    pub fn is_heir(&self, member: &Member) -> bool {
        self.predecessors.contains_key(member.name())
    }

    /// The serving members whose heir is there already.
    pub fn relieved(&self) -> impl Iterator<Item = &'a Member> {
        self.serving.iter().copied().filter(|it| self.heir_of(it).is_some())
    }

    /// The serving members that the pool has once every replacement under way has ended.
    pub fn staying(&self) -> impl Iterator<Item = &'a Member> {
        self.serving.iter().copied().filter(|it| self.heir_of(it).is_none())
    }

    /// Those beyond the pool's size, in the order in which they go.
    pub fn surplus(&self) -> Vec<&'a Member> {
        let mut staying: Vec<_> = self.staying().collect();
        let mut surplus = Vec::new();
        while staying.len() > self.spec.size && surplus.len() < self.spec.disruption_limit() {
            let mut crowds = HashMap::<_, usize>::new();
            staying.iter().for_each(|it| *crowds.entry(&it.machine.host).or_default() += 1);
            let urgency = |it: &Member| {
                let is_retired = !self.spec.allows_host(&it.machine.host);
                let first = (!self.is_heir(it), self.is_named(it), self.is_unwanted_heir(it));
                let crowd = crowds[&it.machine.host];
                let is_spare = !self.spec.is_at_endpoint(&it.machine.mark);
                (
                    first,
                    sickness(it),
                    is_spare,
                    self.is_outdated(it),
                    it.is_interrupted(),
                    is_retired,
                    crowd,
                )
            };
            // Of equals, that is the newest.
            let next = (0..staying.len()).max_by_key(|at| urgency(staying[*at]));
            surplus.extend(next.map(|at| staying.remove(at)));
        }
        surplus
    }

    /// Those that still need an heir, the least healthy first, and then the oldest.
    pub fn awaiting_replacement(&self) -> Vec<&'a Member> {
        let mut waiting: Vec<_> = self.staying().filter(|it| self.is_outdated(it)).collect();
        waiting.sort_by_key(|it| {
            let is_last = self.spec.is_at_endpoint(&it.machine.mark);
            (std::cmp::Reverse((sickness(it), it.is_interrupted())), is_last)
        });
        waiting
    }

    /// It was made for a replacement that has been taken back.
    fn is_unwanted_heir(&self, member: &Member) -> bool {
        let old = member.machine.mark.replaces.as_deref().and_then(|it| self.observed.member(it));
        old.is_some_and(Member::is_in_service) && !self.is_heir(member)
    }

    /// Its kept disks, unless the user has given up a machine that cannot be reached.
    pub fn disks_to_hand_over(&self, member: &Member) -> Vec<String> {
        let is_given_up = !member.machine.is_reachable() && self.is_named(member);
        let held = member.machine.hardware.extra_disks.keys().filter(|_| !is_given_up);
        held.filter(|it| self.spec.kept_disks.contains(*it)).cloned().collect()
    }

    /// The pool's hardware, without the disks that are to come from `old`.
    pub fn hardware_after(&self, old: Option<&Member>) -> Hardware {
        let mut hardware = self.spec.hardware.clone();
        let coming = old.map(|it| self.disks_to_hand_over(it));
        hardware.extra_disks.retain(|name, _| !coming.iter().flatten().any(|it| it == name));
        hardware
    }

    /// What it must be given while it is off, if anything.
    pub fn resize_of(&self, member: &Member) -> Option<Hardware> {
        let wanted = self.hardware_after(self.predecessors.get(member.name()).copied());
        let held = &member.machine.hardware;
        Some(held.brought_to(&wanted)).filter(|next| next != held)
    }

    /// Names each thing that an update in place would change.
    pub fn changes_of(&self, member: &Member) -> Vec<String> {
        let (spec, machine) = (self.spec, &member.machine);
        let mut changes = Vec::new();
        if let Some(next) = self.resize_of(member) {
            let held = &machine.hardware;
            let sizes = [
                ("cores".into(), held.cores, next.cores, ""),
                ("memory".into(), held.memory, next.memory, " MiB"),
                ("disk".into(), held.disk, next.disk, " GiB"),
            ];
            let extra = next.extra_disks.iter().map(|(name, size)| {
                let old = held.extra_disks.get(name).copied().unwrap_or_default();
                (format!("disk {name}"), old, *size, " GiB")
            });
            let changed = sizes.into_iter().chain(extra).filter(|(_, old, new, _)| old != new);
            changes.extend(
                changed.map(|(what, old, new, unit)| format!("{what} from {old} to {new}{unit}")),
            );
        }
        let upgrades = self.upgrades_of(member);
        if member.is_interrupted() {
            changes.push("finish the change that was interrupted".into());
        } else if upgrades.is_empty() && machine.mark.digests.node != spec.digests.node {
            changes.push("its config or image, with a drain and a reboot if that needs one".into());
        }
        changes.extend(upgrades);
        if !machine.mark.has_settings(spec) {
            changes.push("the settings of its machine".into());
        }
        changes
    }

    pub fn upgrades_of(&self, member: &Member) -> Vec<String> {
        let Some(node) = &member.node else { return Vec::new() };
        let wanted = self.spec.versions;
        let versions = [
            ("its OS", node.system_version(), wanted.system, ", with a drain and a reboot"),
            ("Kubernetes", node.kubernetes(), Some(wanted.kubernetes), ""),
        ];
        let upgrade = |(what, old, new, how): (&str, Option<_>, Option<_>, &str)| {
            let (old, new) = old.zip(new).filter(|(old, new)| old < new)?;
            Some(format!("{what} from {old} to {new}{how}"))
        };
        versions.into_iter().filter_map(upgrade).collect()
    }
}

fn sickness(member: &Member) -> u8 {
    match member.health {
        Health::Down(_) => 3,
        Health::Ailing(_) => 2,
        _ => u8::from(member.stage() == Stage::New),
    }
}

fn needs_new_machine(spec: &PoolSpec, member: &Member) -> bool {
    let (machine, mark) = (&member.machine, &member.machine.mark);
    let (asked, held, wanted) = (&mark.hardware, &machine.hardware, &spec.hardware);
    // A disk that was grown or attached by hand is no reason.
    let loses_space = wanted.disk < asked.disk.min(held.disk)
        || asked.extra_disks.iter().any(|(name, size)| {
            let is_smaller =
                wanted.extra_disks.get(name) < held.extra_disks.get(name).min(Some(size));
            is_smaller && !spec.kept_disks.contains(name)
        });
    let has_its_address = match (&spec.addresses, mark.static_address()) {
        (Some(ranges), Some(address)) => ranges.contains(address) || spec.is_at_endpoint(mark),
        (ranges, address) => ranges.is_none() && address.is_none(),
    };
    spec.replace.contains(member.name())
        || mark.generation != spec.generation
        || !mark.digests.has_shape_of(&spec.digests)
        || loses_space
        || !has_its_address
        || is_stranded(spec, member)
}

/// Its host is retired, and it cannot be migrated from there.
pub(super) fn is_stranded(spec: &PoolSpec, member: &Member) -> bool {
    let machine = &member.machine;
    !machine.is_reachable() && !machine.host.is_empty() && !spec.allows_host(&machine.host)
}
