//! None of these asks a node.

use std::sync::LazyLock;
use std::time::Duration;

use slipway_membership::{NodeRole, Restore};
use slipway_talos_config::{Contract, MachineConfig, Secrets, Severity};

use super::job::Operation;
use super::transition::Transition;
use super::*;
use crate::distribution::FormerMember;
use crate::{ApplyMode, ConfigPreview, SpecField, TalosNotice, TalosSession};

static SECRETS: LazyLock<Secrets> = LazyLock::new(|| Secrets::generate(Contract::V1_6).unwrap());

fn installer(tag: &str) -> Option<String> {
    Some(format!("ghcr.io/siderolabs/installer:{tag}"))
}

fn spec() -> TalosNodeSpec {
    TalosNodeSpec {
        label: "cp1".into(),
        address: "127.0.0.1".parse().unwrap(),
        endpoint: None,
        role: NodeRole::ControlPlane,
        machine_id: None,
        control_planes: vec!["127.0.0.1".parse().unwrap()],
        control_plane_endpoints: Default::default(),
        cluster_name: "lab".into(),
        cluster_endpoint: "https://127.0.0.1:6443".into(),
        hostname: Some("cp1".into()),
        additional_sans: Vec::new(),
        install_disk: Some("/dev/vda".into()),
        install_image: installer("v1.12.6"),
        contract: None,
        kubernetes_version: "v1.33.4".parse().ok(),
        patches: Vec::new(),
        apply_mode: ApplyMode::Auto,
        max_unavailable: 1,
        drain_timeout: Duration::from_secs(300),
        snapshot_folder: None,
        has_secrets_in_state: true,
        restore_snapshot: None,
        inherited: Vec::new(),
        updates_manifests: true,
        may_rebuild: false,
        reboots_after_reset: true,
    }
}

fn with_kubernetes(version: &str) -> TalosNodeSpec {
    TalosNodeSpec { kubernetes_version: version.parse().ok(), ..spec() }
}

fn config_of(spec: &TalosNodeSpec) -> MachineConfig {
    spec.render(&SECRETS).unwrap().0
}

fn joined() -> PriorTalosNode {
    let state = TalosNodeState {
        status: Some(TalosNodeStatus::Joined),
        config_digest: Some(config_of(&spec()).digest()),
        node_name: Some("cp1".into()),
        machine_uuid: Some("uuid".into()),
        talos_version: Some("v1.12.6".into()),
        schematic: None,
        kubernetes_version: Some("v1.33.4".into()),
        etcd_member: Some(7),
        was_ready: true,
        keeps_marks: true,
    };
    let origin = TalosNodeOrigin::Applied { spec: spec().into(), secrets: None };
    PriorTalosNode { origin, state, has_joined: true }
}

fn summaries(notices: &[TalosNotice]) -> Vec<&str> {
    notices.iter().map(|notice| notice.summary.as_str()).collect()
}

fn transition(state: &TalosNodeState, to: &TalosNodeSpec) -> Result<Vec<TalosNotice>, TalosNotice> {
    let (old, new, mut notices) = (&config_of(&spec()), &config_of(to), Vec::new());
    let running = state.running_image(old.install_image());
    Transition { node: "cp1", state, running: running.as_ref(), old, is_active: false, new }
        .check(&mut notices)
        .map(|()| notices)
}

#[test]
fn a_bad_patch_keeps_its_number_after_a_skipped_one() {
    let patches = vec![None, Some("machine: {instal: {}}".into())];
    let error = TalosNodeSpec { patches, ..spec() }.render(&SECRETS).unwrap_err();
    assert_eq!(error.summary, "Invalid patch config_patches[1]");
    assert_eq!(error.field, Some(SpecField::Patch(1)));
}

#[test]
fn a_new_node_is_checked_before_its_secrets_exist() {
    let mut notices = Vec::new();
    let digest = spec().plan_create(Some(&SECRETS), None, &mut notices);
    assert_eq!((digest, &notices[..]), (Ok(joined().state.config_digest), &[][..]));

    let faulty = TalosNodeSpec { install_disk: None, hostname: Some("c p".into()), ..spec() };
    assert_eq!(faulty.plan_create(None, None, &mut notices), Ok(None));
    assert_eq!(summaries(&notices), ["Invalid machine config", "Check the machine config"]);
    assert_eq!(notices[0].severity, Severity::Error);
}

#[test]
fn a_patch_may_not_change_the_role() {
    let spec = TalosNodeSpec { patches: vec![Some("machine: {type: worker}".into())], ..spec() };
    let error = spec.plan_create(None, None, &mut Vec::new()).unwrap_err();
    assert_eq!(error.field, Some(SpecField::Patches));
}

#[test]
fn a_worker_may_not_be_planned_ahead_of_a_control_plane() {
    let session = TalosSession::default();
    let plan = |spec: TalosNodeSpec| spec.plan_create(None, Some(&session), &mut Vec::new());
    plan(spec()).unwrap();
    let worker =
        TalosNodeSpec { label: "w1".into(), role: NodeRole::Worker, ..with_kubernetes("v1.34.3") };
    assert_eq!(plan(worker).unwrap_err().summary, "Unsupported version skew");
}

#[test]
fn other_secrets_are_refused() {
    assert_eq!(spec().check_secrets(&SECRETS, &SECRETS), Ok(()));
    let other = Secrets::generate(Contract::V1_6).unwrap();
    let error = spec().check_secrets(&SECRETS, &other).unwrap_err();
    assert_eq!(error.summary, "This plan would change the keys of node cp1");
}

#[test]
fn an_imported_node_keeps_the_versions_that_are_left_open() {
    let live = config_of(&TalosNodeSpec { contract: Some(Contract::V1_14), ..spec() });
    let mut open = TalosNodeSpec { kubernetes_version: None, ..spec() };
    open.adopt_versions(&live, &SECRETS);
    assert_eq!(config_of(&open).digest(), live.digest());

    let mut pinned =
        TalosNodeSpec { contract: Some(Contract::V1_12), ..with_kubernetes("v1.34.3") };
    pinned.adopt_versions(&live, &SECRETS);
    assert_eq!(config_of(&pinned).digest(), config_of(&with_kubernetes("v1.34.3")).digest());
}

#[tokio::test]
async fn an_upgrade_by_hand_is_no_work_and_a_reset_is() {
    let node = TalosNode { session: &TalosSession::default(), spec: &spec(), secrets: &SECRETS };
    let (mut prior, mut notices) = (joined(), Vec::new());
    assert!(!node.plan_update(&prior, &mut notices).await.unwrap().has_work);
    assert_eq!(notices, []);

    prior.state.talos_version = Some("v1.13.0".into());
    assert!(!node.plan_update(&prior, &mut notices).await.unwrap().has_work);
    prior.state.status = Some(TalosNodeStatus::Maintenance);
    assert!(node.plan_update(&prior, &mut notices).await.unwrap().has_work);
    let expected = ["Node cp1 runs Talos v1.13.0", "Node cp1 is in maintenance mode"];
    assert_eq!(summaries(&notices), expected);
}

#[test]
fn kubernetes_moves_one_minor_release_on_from_the_last_healthy_one() {
    let mut state = joined().state;
    assert_eq!(transition(&state, &with_kubernetes("v1.34.3")), Ok(Vec::new()));
    for version in ["v1.32.9", "v1.35.0"] {
        let error = transition(&state, &with_kubernetes(version)).unwrap_err();
        assert_eq!(error.field, Some(SpecField::KubernetesVersion), "{version}");
    }
    state.kubernetes_version = Some("v1.32.9".into());
    assert_eq!(transition(&state, &with_kubernetes("v1.32.9")), Ok(Vec::new()));
}

#[test]
fn a_new_installer_and_a_new_name_are_warned_of() {
    let state = joined().state;
    let to = |tag| TalosNodeSpec {
        install_image: installer(tag),
        hostname: Some("CP2.lab".into()),
        ..spec()
    };
    let notices = transition(&state, &to("v1.13.0")).unwrap();
    assert_eq!(
        summaries(&notices),
        [
            "Applying this plan reboots node cp1 to upgrade Talos",
            "Applying this plan renames node cp1 to cp2"
        ]
    );
    let error = transition(&state, &to("v1.14.0")).unwrap_err();
    assert_eq!(error.field, Some(SpecField::InstallImage));
}

#[test]
fn a_joined_warning_has_the_summary_of_its_most_harmful_effect() {
    let summary = |notices: &[&TalosNotice]| {
        TalosNotice::joined(notices.iter().copied().cloned()).unwrap().summary
    };
    let to = TalosNodeSpec {
        install_image: installer("v1.13.0"),
        hostname: Some("cp2".into()),
        ..spec()
    };
    let [reboot, rename]: [TalosNotice; 2] =
        transition(&joined().state, &to).unwrap().try_into().unwrap();
    let mild = TalosNotice::warning("Applying this plan reconfigures node cp1", "");
    let label = TalosNotice::will_be_marked("cp1", &["label a".into()], false);
    let taint = TalosNotice::will_be_marked("cp1", &["taint a".into()], true);
    let mut pinned = Vec::new();
    let (config, newer) = (config_of(&spec()), slipway_version::Version::new(34, 3));
    spec().check_pins(Some(newer), [&config, &config], &mut pinned).unwrap();
    let error = TalosNotice::invalid("");

    let rising = [&mild, &label, &pinned[0], &reboot, &taint, &rename, &error];
    for (index, worst) in rising.iter().enumerate() {
        assert_eq!(summary(&rising[..=index]), worst.summary);
    }
    assert!(taint.summary.ends_with("may evict its pods"));
}

#[tokio::test]
async fn a_preview_names_paths_and_never_values() {
    let patches = vec![Some("machine: {env: {TOKEN: hunter2}}".into())];
    let (old, new) = (&config_of(&spec()), &config_of(&TalosNodeSpec { patches, ..spec() }));
    let preview = |mode| ConfigPreview {
        node: "cp1",
        old,
        new,
        mode,
        follows_upgrade: false,
        connection: None,
    };
    let mut notices = Vec::new();
    assert_eq!(preview(ApplyMode::Staged).report(&mut notices).await, Ok(true));
    assert_eq!(
        summaries(&notices),
        ["Applying this plan stages a config on node cp1 for its next boot"]
    );
    assert!(notices[0].detail.contains("machine.env") && !notices[0].detail.contains("hunter2"));
    let error = preview(ApplyMode::NoReboot).report(&mut notices).await.unwrap_err();
    assert_eq!(error.summary, "Node cp1 needs a reboot for this change");
}

#[test]
fn only_a_snapshot_that_is_newly_named_for_a_control_plane_must_be_used() {
    let naming = |file: &str| TalosNodeSpec { restore_snapshot: Some(file.into()), ..spec() };
    let origin = TalosNodeOrigin::Applied { spec: naming("old").into(), secrets: None };
    let prior = PriorTalosNode { origin, ..joined() };
    let update = Operation::Update(&prior);
    assert_eq!(update.restore(&spec()), Restore::No);
    assert_eq!(update.restore(&naming("old")), Restore::IfEmpty);
    assert_eq!(update.restore(&naming("new")), Restore::Required);
    assert_eq!(Operation::Create.restore(&naming("old")), Restore::Required);
    let worker = TalosNodeSpec { role: NodeRole::Worker, ..naming("new") };
    assert_eq!(update.restore(&worker), Restore::No);
}

#[test]
fn a_known_machine_is_installed_again_only_if_a_refresh_saw_it_blank() {
    let mut prior = joined();
    assert!(Operation::Create.may_install());
    assert!(!Operation::Update(&prior).may_install());
    prior.state.status = Some(TalosNodeStatus::Maintenance);
    assert!(Operation::Update(&prior).may_install());
}

#[test]
fn manifests_follow_a_new_kubernetes_and_neither_a_new_talos_nor_an_import() {
    use crate::distribution::ManifestSync::{For, IfDue, Never};
    let (prior, newer) = (joined(), with_kubernetes("v1.34.3"));
    let sync = |spec: &TalosNodeSpec| Operation::Update(&prior).manifests(spec);
    assert!(sync(&newer) == For(slipway_version::Version::new(34, 3)));
    assert!(
        sync(&TalosNodeSpec { install_image: Some("other:v1.13.9".into()), ..spec() }) == IfDue
    );
    assert!(sync(&with_kubernetes("v1.33.4-fat")) == IfDue);
    assert!(sync(&TalosNodeSpec { updates_manifests: false, ..newer.clone() }) == Never);
    let imported = PriorTalosNode { origin: TalosNodeOrigin::Imported, ..prior };
    assert!(Operation::Update(&imported).manifests(&newer) == IfDue);
}

#[test]
fn a_former_member_is_known_by_its_id_or_else_by_its_name() {
    let of = |operation: Operation, role| operation.former_member(role, Some("cp1"));
    let (state, mut without_id) = (joined(), joined());
    without_id.state.etcd_member = None;
    assert!(matches!(
        of(Operation::Remove(&state), NodeRole::ControlPlane),
        Some(FormerMember::Id(7))
    ));
    let named = of(Operation::Remove(&without_id), NodeRole::ControlPlane);
    assert!(matches!(named, Some(FormerMember::Named(name)) if name == "cp1"));
    assert!(of(Operation::Remove(&state), NodeRole::Worker).is_none());
    assert!(of(Operation::Create, NodeRole::ControlPlane).is_none());
}

#[test]
fn statuses_keep_their_stored_names() {
    for name in ["joined", "maintenance", "not_joined", "unfinished"] {
        assert_eq!(name.parse::<TalosNodeStatus>().unwrap().to_string(), name);
    }
}

#[test]
fn a_flavour_is_the_kubelets_alone() {
    let config = config_of(&with_kubernetes("v1.34.3-fat"));
    let flavoured = config.images().into_iter().filter(|it| it.reference.ends_with("-fat"));
    let flavoured: Vec<_> = flavoured.map(|it| it.reference).collect();
    assert_eq!(flavoured, ["ghcr.io/siderolabs/kubelet:v1.34.3-fat"]);
}

#[test]
fn an_upgrade_refuses_an_old_digest_and_warns_of_an_old_tag() {
    let pinned = |version: &str, tag: &str, digit: &str| {
        let image = format!("kubelet:{tag}@sha256:{}", digit.repeat(64));
        let patches = vec![Some(format!("machine: {{kubelet: {{image: '{image}'}}}}"))];
        config_of(&TalosNodeSpec { patches, ..with_kubernetes(version) })
    };
    let check = |tag, digit| {
        let (old, mut notices) = (pinned("v1.33.4", "v1.33.4", "a"), Vec::new());
        let (new, version) =
            (pinned("v1.34.3", tag, digit), slipway_version::Version::of("1.34.3"));
        spec().check_pins(version, [&old, &new], &mut notices).map(|()| notices)
    };
    assert_eq!(check("v1.34.3", "b"), Ok(Vec::new()));
    assert!(
        check("v1.34.3", "a").unwrap_err().detail.contains("has the digest of kubelet:v1.33.4")
    );
    assert!(check("v1.33.4", "a").unwrap()[0].detail.contains("A patch sets kubelet:v1.33.4"));
}
