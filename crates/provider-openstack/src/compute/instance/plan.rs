//! Which changes are none, which replace a server, and which can be known to fail.

use slipway_api::{Kind, Result};
use slipway_openstack::Collection;
use slipway_openstack_server::lookup;
use slipway_openstack_server::server::ServerStatus;
use slipway_plugin::{Context, Diagnostic, Intent, Key, Partial, Plan, Set};

use super::disks::BlockDevice;
use super::hints::Hints;
use super::networks::{self, Interface};
use super::read::NO_IMAGE;
use super::{File, Instance, groups, user_data};
use crate::fields::{Map, exclusive, is_filled, report_extra_hints, text};
use crate::history::{awaits_record, is_imported, was_imported};
use crate::managed::{edited, reopen};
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
        let detail = "`personality` cannot be combined with `hypervisor_hostname`, `multiattach` \
                      or `volume_type`, because no version of Nova's API supports both. Write the \
                      files with `user_data` instead.";
        cx.report(Diagnostic::invalid(detail).at(Instance::PERSONALITY));
    }
    report_extra_hints(config, Instance::SCHEDULER_HINTS, cx);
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
    // The official provider takes the digest even of an empty text. HCL that is generated from an
    // import must plan no change, and is known by an argument that only we have.
    let config = intent.config();
    let suits_official_provider = !config.is_set(Instance::USER_DATA_REPLACE_ON_CHANGE);
    if (prior.is_none() || awaits_record(cx) && suits_official_provider)
        && config.is_set(Instance::USER_DATA)
        && config.get(Instance::USER_DATA).as_deref() == Some("")
    {
        intent.put(Instance::USER_DATA, &user_data::fingerprint(""));
    }
    let Some(prior) = prior else { return Ok(()) };

    let config = intent.config();
    let is_first_boot_only = config.get(Instance::USER_DATA_REPLACE_ON_CHANGE) == Some(false);
    let zone = config.value(Instance::AVAILABILITY_ZONE).unwrap_or_default();
    let lacks_key = !config.is_set(Instance::KEY_PAIR);
    let spares_k3s_node =
        has_new_k3s_script && !config.is_set(Instance::USER_DATA_REPLACE_ON_CHANGE);
    if spares_k3s_node {
        let detail = format!(
            "The user data of server {} comes from `k3s_cloud_init` and has changed, which can \
             happen with any release of Slipway. The server is not replaced, because that would \
             wipe the k3s node. To use the new user data, apply with `-replace`, one server at a \
             time. Set `user_data_replace_on_change` to false to silence this warning, or to true \
             to replace the server at every change.",
            prior.name
        );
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
        power.is_some_and(|it| ServerStatus::named(&it.0) == ServerStatus::ShelvedOffloaded);
    if !status.is_workable() || wants_shelved && status == ServerStatus::Shelved {
        intent.keep(Instance::POWER_STATE);
    }
    keep_same_interfaces(intent, &prior, cx);
    keep_same_files(intent, &prior, cx);
    keep_same_hints(intent, &prior);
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
    groups::keep_same(intent, &prior, op).await
}

/// Nova does not tell an import the order of the interfaces. Its first update records the written
/// one, since the official provider replaces a server whose state has another.
fn keep_same_interfaces(intent: &mut Intent<Instance>, prior: &Instance, cx: &Context) {
    let Some(written) =
        intent.config().get(Instance::NETWORK).filter(|it| it.len() == prior.network.len())
    else {
        return;
    };
    let mut kept = prior.network.clone();
    let mut unmatched: Vec<_> = kept.iter_mut().collect();
    let mut as_written = Vec::new();
    for interface in &written {
        let candidates = if was_imported(cx) { unmatched.len() } else { 1 };
        let Some(at) = unmatched.iter().take(candidates).position(|it| interface.describes(it))
        else {
            return;
        };
        let found = unmatched.remove(at);
        found.access_network = interface.access_network;
        as_written.push(found.clone());
    }
    intent.put(Instance::NETWORK, if awaits_record(cx) { &as_written } else { &kept });
}

/// The official provider compares only the paths, so its state may hold content from long ago.
fn keep_same_files(intent: &mut Intent<Instance>, prior: &Instance, cx: &Context) {
    let Some(written) = intent.config().get(Instance::PERSONALITY) else { return };
    let by_path = |files: &Set<File>| -> Map {
        files.0.iter().map(|it| (it.file.clone(), it.content.clone())).collect()
    };
    let (written, held) = (by_path(&written), by_path(&prior.personality));
    if written != held && written.keys().eq(held.keys()) {
        intent.keep(Instance::PERSONALITY);
        let detail = format!(
            "The content of `personality` has changed, but Nova writes those files only when it \
             creates a server. To write them to server {}, apply with `-replace`, which wipes its \
             disk.",
            prior.name
        );
        cx.report(
            Diagnostic::warning("The server keeps its old files", detail).at(Instance::PERSONALITY),
        );
    }
}

/// A block that holds no hint, as with `group = null`, is the same as none.
fn keep_same_hints(intent: &mut Intent<Instance>, prior: &Instance) {
    let is_blank = |hints: &Set<Hints>| hints.0.iter().all(|it| *it == Hints::default());
    let written = intent.config().get(Instance::SCHEDULER_HINTS);
    if written.is_some_and(|it| !it.0.is_empty() && is_blank(&it))
        && is_blank(&prior.scheduler_hints)
    {
        intent.keep(Instance::SCHEDULER_HINTS);
    }
}

/// An ID and a name that are both written must change together.
fn refuse_half_edit(intent: &Intent<Instance>, id: Text, name: Text, cx: &Context) {
    if intent.config().value(id).is_some() && intent.config().value(name).is_some() {
        let detail = format!(
            "`{}` has changed, but `{}` has not. Set only one of the two arguments.",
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

pub fn refine(plan: &mut Plan<Instance>, prior: &Instance, cx: &Context) {
    if plan.may_change(Instance::NETWORK) {
        if plan.planned().nested(Instance::NETWORK).len() != prior.network.len() {
            plan.replace(Instance::NETWORK);
        }
        let planned = plan.planned().get(Instance::NETWORK);
        match planned.filter(|it| awaits_record(cx) && networks::are_same(it, &prior.network)) {
            Some(interfaces) => {
                plan.change_in_place(Instance::NETWORK);
                let held = [&prior.access_ip_v4, &prior.access_ip_v6];
                let [v4, v6] = networks::access_addresses(&interfaces, held);
                plan.set(Instance::ACCESS_IP_V4, &v4);
                plan.set(Instance::ACCESS_IP_V6, &v6);
            }
            None => {
                plan.set_unknown(Instance::ACCESS_IP_V4);
                plan.set_unknown(Instance::ACCESS_IP_V6);
            }
        }
    }
    if plan.may_change(Instance::BLOCK_DEVICE) && !is_imported(cx) {
        plan.replace(Instance::BLOCK_DEVICE);
    } else if plan.may_change(Instance::BLOCK_DEVICE) && !prior.block_device.is_empty() {
        let detail = format!(
            "An import cannot read the `block_device` settings that server {} was created with. \
             Applying this plan records the blocks in the state as they are configured, and \
             changes no disk.",
            prior.name
        );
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
        let detail = "Nova stops a server to change its flavor, and may move it to another host. \
                      Servers that are resized in the same apply restart at the same time, unless \
                      you use `-parallelism=1` or order them with `depends_on`.";
        cx.report(Diagnostic::warning(
            format!("Applying this plan restarts server {}", prior.name),
            detail,
        ));
    }
}
