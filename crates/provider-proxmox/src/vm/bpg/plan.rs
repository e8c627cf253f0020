//! What bpg's provider leaves as it is where the configuration is silent.

use slipway_plugin::{Context, Diagnostic, Field, Key, Model, Partial, Path, Plan};

use crate::vm::devices::cloud_init::{Dns, Initialization, UserAccount};
use crate::vm::devices::compute::Cpu;
use crate::vm::devices::firmware::{EfiDisk, TpmState};
use crate::vm::model::Vm;

/// The fields that the configuration leaves unset, and that the state has no value for.
struct Inherited(Vec<Path>);

impl Inherited {
    fn add<M: Model, T: Field>(
        &mut self,
        blocks: &[Partial<'_, M>],
        prior: Option<&M>,
        key: Key<M, T>,
    ) {
        let unset = blocks.iter().filter(|block| prior.is_none() && !block.is_set(key));
        self.0.extend(unset.map(|block| block.path(key)));
    }
}

/// What a clone's new blocks inherit. The rest of what they leave unset has its default.
pub fn leave_to_source(plan: &mut Plan<Vm>) {
    let (config, prior) = (plan.config(), plan.prior());
    let mut inherited = Inherited(Vec::new());
    inherited.add(&config.nested(Vm::CPU), prior.and_then(|vm| vm.cpu.as_ref()), Cpu::UNITS);
    let (blocks, before) = (config.nested(Vm::EFI_DISK), prior.and_then(|vm| vm.efi_disk.as_ref()));
    inherited.add(&blocks, before, EfiDisk::PRE_ENROLLED_KEYS);
    let before = prior.and_then(|vm| vm.tpm_state.as_ref());
    inherited.add(&config.nested(Vm::TPM_STATE), before, TpmState::VERSION);

    let blocks = config.nested(Vm::INITIALIZATION);
    let before = prior.and_then(|vm| vm.initialization.as_ref());
    inherited.add(&blocks, before, Initialization::TYPE);
    inherited.add(&blocks, before, Initialization::UPGRADE);
    for key in Initialization::SNIPPETS {
        inherited.add(&blocks, before, key);
    }
    for block in &blocks {
        let (dns, old) = (block.nested(Initialization::DNS), before.and_then(|it| it.dns.as_ref()));
        inherited.add(&dns, old, Dns::DOMAIN);
        inherited.add(&dns, old, Dns::SERVERS);
        let account = block.nested(Initialization::USER_ACCOUNT);
        let old = before.and_then(|it| it.user_account.as_ref());
        inherited.add(&account, old, UserAccount::USERNAME);
        inherited.add(&account, old, UserAccount::PASSWORD);
        inherited.add(&account, old, UserAccount::KEYS);
    }

    let vm = [config];
    inherited.add(&vm, prior, Vm::HOTPLUG);
    inherited.add(&vm, prior, Vm::KVM);
    inherited.add(&vm, prior, Vm::PROTECTION);
    inherited.add(&vm, prior, Vm::NETWORK_DEVICE);
    inherited.0.into_iter().for_each(|path| plan.set_unknown(path));
}

/// bpg's state has a VM's tags, cards and disks whether or not its HCL ever did, and its plan
/// keeps them while the HCL has none. So the switch must not, and must not pass over them in silence.
pub fn settle_leavings(plan: &mut Plan<Vm>, prior: &Vm, cx: &Context) {
    let warn = |what: &str, detail: &str| {
        cx.report(Diagnostic::warning(
            format!("{} has {what} that are not in its configuration", prior.label()),
            detail,
        ));
    };
    let has_cards = prior.clone.is_none() && !prior.network_device.is_empty();
    if has_cards && !plan.config().is_set(Vm::NETWORK_DEVICE) {
        warn(
            "network interfaces",
            "The interfaces are kept. To remove them, set `network_device = []`.",
        );
    }
    if !prior.disk.is_empty() && !plan.config().is_set(Vm::DISK) {
        warn(
            "disks",
            "The disks are kept. To detach some of them, add a `disk` block for each disk that \
             should stay.",
        );
    }
    let none = Vm::TAGS.default();
    if prior.tags.is_some() && prior.tags != none && !plan.config().is_set(Vm::TAGS) {
        let detail = "The next update of the VM removes the tags. To keep them, list them in \
             `tags`, or add `tags` to `ignore_changes`. To remove them now, set `tags \
             = []`.";
        warn("tags", detail);
        if plan.is_update() {
            plan.set(Vm::TAGS, &none);
        }
    }
}
