//! State that a `moved` block brings from a `proxmox_vm_qemu`.

use secrecy::{ExposeSecret, SecretString};
use slipway_plugin::{Diagnostic, Model, Parsed, Result, Stored};
use uuid::Uuid;

use super::devices::cloud_init::{Initialization, UserAccount};
use super::model::Vm;

/// What every release of Telmate's type stores alike.
#[derive(Model)]
struct Identity {
    /// `NODE/qemu/ID`.
    id: String,
    /// Unset in version 3 if `target_nodes` is used.
    target_node: Option<String>,
    /// Only in our own state.
    uuid: Option<Parsed<Uuid>>,
    /// The one thing that the server cannot tell.
    cipassword: Option<SecretString>,
    /// Only in our own state.
    cipassword_wo_version: Option<i64>,
}

/// State for `proxmox_vm` that only names the VM. The refresh after a move reads the rest.
pub fn as_vm(stored: &Stored<'_>) -> Result<Vm> {
    let Identity { id, target_node, uuid, cipassword, cipassword_wo_version } = stored.decode()?;
    let place =
        id.split_once("/qemu/").and_then(|(node, id)| Some((node, id.parse::<u32>().ok()?)));
    let (node, vm_id) = place.ok_or_else(|| {
        Diagnostic::error(
            "Unreadable state",
            format!("{id:?} is not an ID such as `pve01/qemu/100`."),
        )
    })?;
    let node = target_node.filter(|node| !node.is_empty()).unwrap_or(node.into());
    let account = UserAccount {
        password: cipassword.filter(|it| !it.expose_secret().is_empty()),
        password_wo_version: cipassword_wo_version,
        ..UserAccount::default()
    };
    let initialization = (account.password.is_some() || cipassword_wo_version.is_some())
        .then(|| Initialization { user_account: Some(account), ..Initialization::default() });
    let named = Vm::from_fields([Vm::NODE_NAME.encode(&node)])?;
    Ok(Vm { vm_id: Some(vm_id), id: Some(vm_id.to_string()), uuid, initialization, ..named })
}
