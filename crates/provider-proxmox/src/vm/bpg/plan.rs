//! What a clone's new blocks inherit. The rest of what they leave unset has its default.

use slipway_plugin::{Field, Key, Model, Partial, Path, Plan};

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
