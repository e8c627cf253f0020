//! Keeps the cloud-init password out of the state, which holds a mask as bpg's does. A salted
//! digest in private state shows when the configuration has another.

use std::num::NonZeroU32;

use aws_lc_rs::pbkdf2::{self, PBKDF2_HMAC_SHA256};
use secrecy::{ExposeSecret, SecretString};
use slipway_plugin::{Context, Intent, Partial, Plan};
use uuid::Uuid;

use super::Dialect;
use crate::vm::devices::cloud_init::{Initialization, MASK, UserAccount};
use crate::vm::model::Vm;

/// In private state: `SALT$HASH` of the password, or empty while a new one is to be written.
const DIGEST: &str = "password_digest";
/// Twice those of the hash that Proxmox itself keeps. Each plan pays them for each VM.
const ROUNDS: NonZeroU32 = NonZeroU32::new(10_000).unwrap();

fn digest(salt: &str, password: &SecretString) -> String {
    let (mut hash, secret) = ([0; 32], password.expose_secret().as_bytes());
    pbkdf2::derive(PBKDF2_HMAC_SHA256, ROUNDS, salt.as_bytes(), secret, &mut hash);
    format!("{salt}${}", hex::encode(hash))
}

/// It goes on after a move to `proxmox_vm`, which would otherwise plan a change.
fn is_masked(cx: &Context) -> bool {
    Dialect::of(cx) == Dialect::Bpg || cx.recall::<String>(DIGEST).is_some()
}

fn is_outdated(cx: &Context) -> bool {
    cx.recall::<String>(DIGEST).is_some_and(|digest| digest.is_empty())
}

fn stored(vm: &Vm) -> Option<&str> {
    vm.initialization.as_ref()?.password()
}

fn replace(vm: &mut Vm, password: SecretString) {
    if let Some(account) = vm.initialization.as_mut().and_then(|it| it.user_account.as_mut()) {
        account.password = Some(password);
    }
}

/// Inline data is written again from the plan, which must then hold the password.
fn account<'a>(vm: &Partial<'a, Vm>) -> Option<Partial<'a, UserAccount>> {
    let block = vm.nested(Vm::INITIALIZATION).pop();
    block
        .filter(|it| !Initialization::may_be_inline(it))?
        .nested(Initialization::USER_ACCOUNT)
        .pop()
}

fn is_real(password: &SecretString) -> bool {
    !matches!(password.expose_secret(), "" | MASK)
}

/// Plans the mask in place of the password, unless the state already holds that very password.
pub fn mask(intent: &mut Intent<Vm>, cx: &Context) {
    let Some(account) = account(&intent.config()).filter(|_| is_masked(cx)) else { return };
    let Some(password) = account.value(UserAccount::PASSWORD).filter(is_real) else { return };
    if intent.prior().and_then(stored) == Some(password.expose_secret()) {
        return;
    }
    let is_new = match cx.recall::<String>(DIGEST) {
        Some(known) => {
            known.split_once('$').is_some_and(|(salt, _)| digest(salt, &password) != known)
        }
        // Our last apply had no password, so the mask is that of a clone's source.
        None => {
            cx.is_recorded()
                && !cx.is_upstream_state()
                && intent.prior().and_then(stored) == Some(MASK)
        }
    };
    if is_new {
        cx.remember(DIGEST, &"");
    }
    intent.put_nested(&account.path(UserAccount::PASSWORD), &MASK.to_owned());
}

/// Makes a new password show in the plan, where one mask is like another.
pub fn show_change(plan: &mut Plan<Vm>, cx: &Context) {
    let is_mask = |account: &Partial<'_, UserAccount>| {
        account.value(UserAccount::PASSWORD).is_some_and(|it| it.expose_secret() == MASK)
    };
    if let Some(account) = account(&plan.config()).filter(|it| is_outdated(cx) && is_mask(it)) {
        plan.set_unknown(account.path(UserAccount::PASSWORD));
    }
}

/// The password that the configuration has behind a planned mask.
fn hidden(planned: &Vm, cx: &Context) -> Option<SecretString> {
    if !is_masked(cx) || !matches!(stored(planned), None | Some(MASK)) {
        return None;
    }
    cx.written(Vm::INITIALIZATION)??.user_account?.password.filter(is_real)
}

/// Puts the password into a plan that calls for writing it.
pub fn unmask(planned: &mut Vm, prior: Option<&mut Vm>, cx: &Context) {
    if let Some(password) = hidden(planned, cx) {
        put_if_due(planned, prior, password, cx);
    }
}

/// A mask that has no digest came from bpg or an import, and bpg never writes that one again.
fn put_if_due(planned: &mut Vm, prior: Option<&mut Vm>, password: SecretString, cx: &Context) {
    if let Some(prior) = prior.filter(|prior| stored(prior) == Some(MASK)) {
        if !is_outdated(cx) {
            return;
        }
        replace(prior, "an earlier password".into());
    }
    replace(planned, password);
}

/// Stands in for the password when a plan is reviewed.
pub fn unmask_for_review(planned: &mut Vm, prior: Option<&mut Vm>, cx: &Context) {
    if stored(planned) == Some(MASK) || (is_outdated(cx) && stored(planned).is_none()) {
        put_if_due(planned, prior, "a new password".into(), cx);
    }
}

/// After the plan has been applied.
pub fn remember(planned: &Vm, cx: &Context) {
    if let Some(password) = hidden(planned, cx)
        && cx.recall::<String>(DIGEST).is_none_or(|digest| digest.is_empty())
    {
        cx.remember(DIGEST, &digest(&Uuid::new_v4().simple().to_string(), &password));
    }
}
