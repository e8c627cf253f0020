//! Which changes are none, which replace a server, and which can be known to fail.

use slipway_api::{Kind, Result};
use slipway_openstack::Collection;
use slipway_openstack_server::lookup::{self, group_names};
use slipway_openstack_server::server::ServerStatus;
use slipway_plugin::{Context, Diagnostic, Intent, Key, Partial, Plan, Set};

use super::disks::BlockDevice;
use super::networks::Interface;
use super::read::NO_IMAGE;
use super::{Instance, user_data};
use crate::fields::{Wire, exclusive, is_filled, text};
use crate::managed::{edited, is_imported, reopen, was_imported};
use crate::operation::Op;
use crate::retired::has_succeeded;

/// The official provider's `image_name` once the image is gone.
const NAME_OF_LOST_IMAGE: &str = "Image not found";

type Text = Key<Instance, Option<String>>;

pub fn check(config: &Partial<'_, Instance>, cx: &Context) {
    exclusive!(config, cx, Instance::AVAILABILITY_ZONE, Instance::AVAILABILITY_ZONE_HINTS);
    exclusive!(config, cx, Instance::NETWORK, Instance::NETWORK_MODE);
    for interface in config.nested(Instance::NETWORK) {
        if ![Interface::UUID, Interface::NAME, Interface::PORT]
            .iter()
            .any(|key| interface.is_set(*key))
        {
            let detail = "A `network` block needs a `uuid`, a `name` or a `port`.";
            cx.report(Diagnostic::invalid(detail).at(interface.path(Interface::UUID)));
        }
    }
    let mut needs_newer_api = is_filled(config, Instance::HYPERVISOR_HOSTNAME);
    for device in config.nested(Instance::BLOCK_DEVICE) {
        needs_newer_api |= is_filled(&device, BlockDevice::MULTIATTACH)
            || is_filled(&device, BlockDevice::VOLUME_TYPE);
        if let Some(flaw) = device.known().and_then(|device| device.flaw()) {
            cx.report(Diagnostic::invalid(flaw).at(device.path(BlockDevice::SOURCE_TYPE)));
        }
    }
    if needs_newer_api && is_filled(config, Instance::PERSONALITY) {
        let detail = "Nova dropped `personality` before it gained `hypervisor_hostname`, `multiattach` and `volume_type`. Use `user_data`.";
        cx.report(Diagnostic::invalid(detail).at(Instance::PERSONALITY));
    }
    if config.get(Instance::SCHEDULER_HINTS).is_some_and(|hints| hints.0.len() > 1) {
        cx.report(Diagnostic::invalid("Put all hints in one block.").at(Instance::SCHEDULER_HINTS));
    }
}

pub async fn reinterpret(
    intent: &mut Intent<Instance>,
    op: Option<&Op<'_>>,
    cx: &Context,
) -> Result<()> {
    let prior = intent.prior().cloned();
    let recorded = prior.as_ref().map_or("", |it| &it.user_data);
    let has_new_k3s_script = intent.config().get(Instance::USER_DATA).is_some_and(|written| {
        user_data::installs_k3s(&written)
            && !recorded.is_empty()
            && user_data::fingerprint(&written) != recorded
    });
    // With `ignore_changes`, what is written is the fingerprint itself.
    if let Some(written) = intent.config().get(Instance::USER_DATA).filter(|it| it != recorded) {
        let is_unset = written.is_empty() && recorded != user_data::fingerprint("");
        intent.put(
            Instance::USER_DATA,
            &if is_unset { written } else { user_data::fingerprint(&written) },
        );
    }
    let Some(prior) = prior else { return Ok(()) };

    let config = intent.config();
    let is_first_boot_only = config.get(Instance::USER_DATA_REPLACE_ON_CHANGE) == Some(false);
    let zone = config.value(Instance::AVAILABILITY_ZONE).unwrap_or_default();
    let lacks_key = !config.is_set(Instance::KEY_PAIR);
    let spares_k3s_node =
        has_new_k3s_script && !config.is_set(Instance::USER_DATA_REPLACE_ON_CHANGE);
    if spares_k3s_node {
        let detail = "Its user data from k3s_cloud_init has changed, as it may with any release of Slipway, and a replacement would wipe the node. Use `-replace` on one server at a time. Set `user_data_replace_on_change` to false to end this warning, or to true to replace at every change.";
        let warning = Diagnostic::warning("The server keeps its old user data", detail);
        cx.report(warning.at(Instance::USER_DATA));
    }
    if is_first_boot_only || spares_k3s_node {
        intent.keep(Instance::USER_DATA);
    }
    if zone.split(':').next() == prior.availability_zone.as_deref() {
        intent.keep(Instance::AVAILABILITY_ZONE);
    }
    if lacks_key && was_imported(cx) {
        intent.keep(Instance::KEY_PAIR);
    }
    let status = prior.status();
    let power = intent.config().get(Instance::POWER_STATE);
    let wants_shelved =
        power.is_some_and(|it| ServerStatus::named(&it) == ServerStatus::ShelvedOffloaded);
    if !status.is_workable() || wants_shelved && status == ServerStatus::Shelved {
        intent.keep(Instance::POWER_STATE);
    }
    keep_same_interfaces(intent, &prior, cx);
    // The image of a server that boots from a volume is the `block_device`'s business.
    if text(&prior.image_id) == NO_IMAGE
        && prior.block_device.iter().any(BlockDevice::is_boot_volume)
    {
        intent.keep(Instance::IMAGE_ID);
        intent.keep(Instance::IMAGE_NAME);
    }
    if ["", NAME_OF_LOST_IMAGE].contains(&text(&prior.image_name)) {
        intent.keep(Instance::IMAGE_NAME);
    }
    let Some(op) = op else { return Ok(()) };
    keep_same_image(intent, &prior, op).await?;
    keep_same_flavor(intent, &prior, op).await?;
    keep_same_groups(intent, &prior, op).await
}

/// Nova does not tell an import the order of the interfaces.
fn keep_same_interfaces(intent: &mut Intent<Instance>, prior: &Instance, cx: &Context) {
    let Some(written) =
        intent.config().get(Instance::NETWORK).filter(|it| it.len() == prior.network.len())
    else {
        return;
    };
    let mut kept = prior.network.clone();
    let mut unmatched: Vec<_> = kept.iter_mut().collect();
    for interface in &written {
        let candidates = if was_imported(cx) { unmatched.len() } else { 1 };
        let Some(at) = unmatched.iter().take(candidates).position(|it| interface.describes(it))
        else {
            return;
        };
        unmatched.remove(at).access_network = interface.access_network;
    }
    intent.put(Instance::NETWORK, &kept);
}

/// An ID and a name that are both written must change together.
fn refuse_half_edit(intent: &Intent<Instance>, id: Text, name: Text, cx: &Context) {
    if intent.config().value(id).is_some() && intent.config().value(name).is_some() {
        let detail = format!(
            "`{}` has changed, but `{}` has not. Write only one of them.",
            name.name(),
            id.name()
        );
        cx.report(Diagnostic::invalid(detail).at(name));
    }
}

async fn keep_same_image(
    intent: &mut Intent<Instance>,
    prior: &Instance,
    op: &Op<'_>,
) -> Result<()> {
    let (of, name) = (Collection::IMAGES, text(&prior.image_name));
    let mut successor = None;
    if let Some(id) = edited(intent, Instance::IMAGE_ID, &prior.image_id) {
        if has_succeeded(of, text(&prior.image_id), &id, name, op).await? {
            intent.keep(Instance::IMAGE_ID);
            successor = Some(id);
        }
    } else if let Some(name) = edited(intent, Instance::IMAGE_NAME, &prior.image_name) {
        match lookup::image_id(&name, op).await {
            Ok(id) if id == text(&prior.image_id) => intent.keep(Instance::IMAGE_NAME),
            // The same apply may be about to make it.
            Err(error) if error.kind != Kind::Missing => return Err(error),
            _ => refuse_half_edit(intent, Instance::IMAGE_ID, Instance::IMAGE_NAME, op.cx),
        }
    }

    let Some(mut devices) = intent.config().get(Instance::BLOCK_DEVICE) else { return Ok(()) };
    let mut pairs = devices.iter_mut().zip(&prior.block_device);
    if let Some((new, old)) = pairs.find(|(new, old)| new.is_boot_image() && old.is_boot_image())
        && (successor.as_ref() == Some(&new.uuid)
            || has_succeeded(of, &old.uuid, &new.uuid, name, op).await?)
    {
        new.uuid.clone_from(&old.uuid);
        intent.put(Instance::BLOCK_DEVICE, &devices);
    }
    Ok(())
}

async fn keep_same_flavor(
    intent: &mut Intent<Instance>,
    prior: &Instance,
    op: &Op<'_>,
) -> Result<()> {
    let (old, old_name) = (text(&prior.flavor_id), text(&prior.flavor_name));
    if let Some(id) = edited(intent, Instance::FLAVOR_ID, &prior.flavor_id) {
        if has_succeeded(Collection::FLAVORS, old, &id, old_name, op).await? {
            intent.keep(Instance::FLAVOR_ID);
        } else if intent.config().value(Instance::FLAVOR_NAME).is_some_and(|it| it == old_name) {
            refuse_half_edit(intent, Instance::FLAVOR_NAME, Instance::FLAVOR_ID, op.cx);
        }
    } else if let Some(name) = edited(intent, Instance::FLAVOR_NAME, &prior.flavor_name) {
        if old_name.is_empty() || lookup::flavor_id(&name, op).await? == old {
            intent.keep(Instance::FLAVOR_NAME);
        } else {
            refuse_half_edit(intent, Instance::FLAVOR_ID, Instance::FLAVOR_NAME, op.cx);
        }
    }
    Ok(())
}

async fn keep_same_groups(
    intent: &mut Intent<Instance>,
    prior: &Instance,
    op: &Op<'_>,
) -> Result<()> {
    let held = prior.security_groups.clone().unwrap_or_default();
    let written = intent
        .config()
        .value(Instance::SECURITY_GROUPS)
        .filter(|it| it.to_json() != held.to_json());
    if let Some(written) = written
        && Set(group_names(&written.0, op).await?).to_json()
            == Set(group_names(&held.0, op).await?).to_json()
    {
        intent.keep(Instance::SECURITY_GROUPS);
    }
    Ok(())
}

pub fn refine(plan: &mut Plan<Instance>, prior: &Instance, cx: &Context) {
    if plan.may_change(Instance::NETWORK) {
        if plan.planned().nested(Instance::NETWORK).len() != prior.network.len() {
            plan.replace(Instance::NETWORK);
        }
        plan.set_unknown(Instance::ACCESS_IP_V4);
        plan.set_unknown(Instance::ACCESS_IP_V6);
    }
    if plan.may_change(Instance::BLOCK_DEVICE) && !is_imported(cx) {
        plan.replace(Instance::BLOCK_DEVICE);
    } else if plan.may_change(Instance::BLOCK_DEVICE) && !prior.block_device.is_empty() {
        let detail = "An import cannot learn how a server's disks were asked for. This apply records the blocks as they are written, and changes no disk.";
        cx.report(
            Diagnostic::warning("`block_device` is only recorded", detail)
                .at(Instance::BLOCK_DEVICE),
        );
    }
    if plan.is_update()
        && (plan.may_change(Instance::FLAVOR_ID) || plan.may_change(Instance::FLAVOR_NAME))
    {
        reopen(plan, Instance::FLAVOR_ID);
        reopen(plan, Instance::FLAVOR_NAME);
        let detail = "Nova stops a server to resize it, and may move it. Servers that are resized in one apply restart together, unless `-parallelism=1` or `depends_on` orders them.";
        cx.report(Diagnostic::warning(format!("Server {} will restart", prior.name), detail));
    }
}
