//! Reach, TLS, login, version, privileges and storage of a Proxmox cluster.

use std::collections::BTreeMap;

use slipway_api::{Error, Kind};
use slipway_input::Environment;
use slipway_proxmox::{ProxmoxClient, Storage};
use slipway_proxmox_vm::ProxmoxSettings;

use super::Report;

const OLDEST: (u32, u32) = (8, 4);
const TRUST: &str = "Copy /etc/pve/pve-root-ca.pem from a Proxmox node, and use an endpoint whose \
                     host name is in the node's certificate. Then run:\n\
                     export PROXMOX_VE_CA_CERTIFICATE=\"$(cat pve-root-ca.pem)\"";

/// Privileges, and the paths on or below which a grant of them is of use.
struct Need {
    privileges: &'static str,
    paths: &'static [&'static str],
    /// What needs them, unless every VM does.
    only_for: Option<&'static str>,
}

fn needs(major: u32) -> [Need; 10] {
    let need = |privileges, paths, only_for| Need { privileges, paths, only_for };
    let (vms, storages) = (&["/vms", "/pool"][..], &["/storage", "/pool"][..]);
    [
        need(
            "VM.Allocate VM.Audit VM.Clone VM.PowerMgmt VM.Config.CDROM VM.Config.CPU \
             VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory \
             VM.Config.Network VM.Config.Options",
            vms,
            None,
        ),
        need(if major < 9 { "VM.Monitor" } else { "VM.GuestAgent.Audit" }, vms, None),
        need("SDN.Use", &["/sdn"], None),
        need("Datastore.Audit Datastore.AllocateSpace", storages, None),
        need("VM.Migrate", vms, Some("migrations, and clones to another node")),
        need(
            "Datastore.AllocateTemplate Datastore.Allocate",
            storages,
            Some("images and inline user data"),
        ),
        need("Pool.Allocate Pool.Audit", &["/pool"], Some("pools")),
        need("Sys.AccessNetwork", &["/nodes"], Some("URL downloads by a Proxmox node")),
        need("Sys.Audit", &["/nodes"], Some("placing a pool's VMs by free memory")),
        // Proxmox lists `/mapping` only where it has a grant of its own.
        need("Mapping.Use", &["/"], Some("PCI mappings")),
    ]
}

pub async fn examine(report: &mut Report) {
    let (settings, environment) = (ProxmoxSettings::default(), Environment::of_process());
    if settings.endpoint(&environment).is_none() {
        return report.skipped("Proxmox", "PROXMOX_VE_ENDPOINT");
    }
    report.heading("Proxmox");
    let client = match settings.connect(&environment) {
        Ok(cluster) => cluster.client,
        Err(error) => return report.fault("settings", error.summary(), &error.to_string()),
    };
    let Some(major) = get_in(&client, report).await else { return };
    match client.privileges().await {
        Ok(held) => check_privileges(&held, client.credentials().name(), major, report),
        Err(error) => report.fault("privileges", error, ""),
    }
    if let Err(error) = check_quorum(&client, report).await {
        report.fault("quorum", error, "");
    }
    if let Err(error) = check_storages(&client, report).await {
        report.fault("storage", error, "");
    }
}

/// One request shows how far we get. Returns the server's major version.
async fn get_in(client: &ProxmoxClient, report: &mut Report) -> Option<u32> {
    let answer = client.version().await;
    let failure = answer.as_ref().err();
    if let Some(error) =
        failure.filter(|it| !matches!(it.kind, Kind::Untrusted | Kind::Unauthenticated))
    {
        report.fault(
            "connection",
            error,
            "Check that PROXMOX_VE_ENDPOINT has the form https://HOST:8006/, that the Proxmox \
             node is up, and that HTTPS_PROXY is correct if it is set.",
        );
        return None;
    }
    report.ok("connection", client.endpoint());
    match failure {
        Some(error) if error.kind == Kind::Untrusted => {
            report.fault("TLS", error, TRUST);
            return None;
        }
        _ if client.is_insecure() => report.warning("TLS", "the certificate is not checked", TRUST),
        _ => report.ok("TLS", "the certificate is trusted"),
    }
    let name = client.credentials().name();
    let version = match answer {
        Ok(version) => version,
        Err(error) => {
            let fix = format!(
                "Check that the secret is correct and has not expired. To create a new API token, \
                 run these commands on a Proxmox node (on Proxmox VE 8.4, replace \
                 VM.GuestAgent.Audit with VM.Monitor):\n{}\n\
                 pveum user add slipway@pve\n\
                 pveum acl modify / --users slipway@pve --roles Slipway\n\
                 pveum user token add slipway@pve terraform --privsep 0",
                role(9)
            );
            report.fault("credentials", format!("Proxmox rejected {name}: {error}"), &fix);
            return None;
        }
    };
    report.ok("credentials", name);

    let mut numbers = version.release.split('.').map(|number| number.parse().unwrap_or(0));
    let release = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    if release < OLDEST {
        report.fault(
            "version",
            format!("Proxmox VE {} is too old for Slipway", version.version),
            "Upgrade to Proxmox VE 8.4 or 9.",
        );
    } else {
        report.ok("version", version.version);
    }
    Some(release.0)
}

fn role(major: u32) -> String {
    let all: Vec<_> = needs(major).iter().map(|need| need.privileges).collect();
    format!("pveum role add Slipway --privs \"{}\"", all.join(" "))
}

fn check_privileges(
    held: &BTreeMap<String, Vec<String>>,
    name: &str,
    major: u32,
    report: &mut Report,
) {
    let (mut lacking, mut optional) = (Vec::new(), Vec::new());
    for need in needs(major) {
        let is_held = |privilege: &&str| {
            let mut useful =
                held.iter().filter(|(path, _)| need.paths.iter().any(|top| path.starts_with(top)));
            useful.any(|(_, names)| names.iter().any(|name| name == privilege))
        };
        let missing: Vec<_> = need.privileges.split(' ').filter(|it| !is_held(it)).collect();
        match need.only_for.filter(|_| !missing.is_empty()) {
            Some(purpose) => optional.push(format!("{} (for {purpose})", missing.join(", "))),
            None => lacking.extend(missing),
        }
    }

    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let user = name.split('!').next().unwrap_or(name);
    let mut fix = format!(
        "Run these commands on a Proxmox node (if the role exists, use `role modify` instead of \
         `role add`):\n{}\npveum acl modify / --users {} --roles Slipway",
        role(major),
        quoted(user)
    );
    if user != name {
        fix += &format!("\npveum acl modify / --tokens {} --roles Slipway", quoted(name));
    }
    if !lacking.is_empty() {
        report.fault("privileges", format!("missing {}", lacking.join(", ")), &fix);
    } else if !optional.is_empty() {
        report.warning("privileges", format!("missing {}", optional.join("; ")), &fix);
    } else {
        report.ok("privileges", "enough for VMs, images and pools");
    }
}

/// Without `Sys.Audit`, only the number of nodes that are down tells.
async fn check_quorum(client: &ProxmoxClient, report: &mut Report) -> Result<(), Error> {
    let fix = "Run `pvecm status` on a Proxmox node, and bring nodes back until more than half of \
               them are up.";
    match client.is_quorate().await {
        Ok(true) => report.ok("quorum", "the Proxmox cluster has quorum"),
        Ok(false) => report.fault(
            "quorum",
            "the Proxmox cluster has no quorum, so it rejects all changes",
            fix,
        ),
        Err(error) if error.kind != Kind::Denied => return Err(error),
        Err(_) if client.resources().await?.may_lack_quorum() => {
            report.warning("quorum", "half of the nodes or more are down", fix)
        }
        Err(_) => report.ok("quorum", "most nodes are up"),
    }
    Ok(())
}

async fn check_storages(client: &ProxmoxClient, report: &mut Report) -> Result<(), Error> {
    let mut nodes = client.nodes().await?;
    nodes.sort_by(|a, b| a.node.cmp(&b.node));
    for node in nodes {
        let check = format!("storage on {}", node.node);
        match client.storages(&node.node, None).await {
            Ok(storages) => check_content(&check, &storages, report),
            Err(error) => {
                report.warning(&check, error, "Start the Proxmox node, or do not place VMs on it.")
            }
        }
    }
    Ok(())
}

fn check_content(check: &str, storages: &[Storage], report: &mut Report) {
    let active = || storages.iter().filter(|storage| storage.active);
    if active().next().is_none() {
        return report.fault(
            check,
            "no active storage is visible to these credentials",
            "Grant Datastore.Audit on /storage, and check the storages with `pvesm status`.",
        );
    }
    let mut found = Vec::new();
    for (content, purpose) in
        [("images", "VM disks"), ("iso", "ISOs and inline user data"), ("import", "disk images")]
    {
        let names: Vec<_> =
            active().filter(|it| it.allows(content)).map(|it| it.storage.as_str()).collect();
        if !names.is_empty() {
            found.push(format!("{content} on {}", names.join(", ")));
            continue;
        }
        let holds_files = |it: &&Storage| matches!(&*it.kind, "dir" | "nfs" | "cifs" | "btrfs");
        let fix = match active().find(holds_files) {
            Some(Storage { storage, content: others, .. }) => {
                format!("pvesm set {storage} --content {others},{content}")
            }
            None => format!("pvesm add dir slipway --path /var/lib/slipway --content {content}"),
        };
        let finding = format!(
            "no storage allows the content type `{content}`, which is needed for {purpose}"
        );
        match content {
            "images" => report.fault(check, finding, &fix),
            _ => report.warning(check, finding, &fix),
        }
    }
    if !found.is_empty() {
        report.ok(check, found.join("; "));
    }
}
