//! Credentials, catalog and quota of an OpenStack project.

use std::time::Duration;

use slipway_api::Error;
use slipway_input::Environment;
use slipway_openstack::{Collection, Object};
use slipway_openstack_server::{OpenStackSettings, Operation, advice, sentence};
use slipway_wait::Deadline;

use super::Report;

const LIMIT: Duration = Duration::from_secs(20);

/// What a project may have of one thing, by the name that `openstack quota set` has for it.
struct Quota {
    name: &'static str,
    used: i64,
    /// Negative if there is none.
    limit: i64,
}

type ReadQuotas = fn(Object) -> Vec<Quota>;

pub async fn examine(report: &mut Report) {
    let environment = Environment::of_process();
    if environment.text(&["OS_AUTH_URL", "OS_CLOUD"]).is_none() {
        return report.skipped("OpenStack", "OS_AUTH_URL or OS_CLOUD");
    }
    report.heading("OpenStack");
    let connection = match OpenStackSettings::default().connect(&environment) {
        Ok(connection) => connection,
        Err(error) => {
            let finding = "Cannot configure the OpenStack provider";
            return report.fault("settings", finding, &sentence(&error));
        }
    };
    let operation = || Operation::new(&connection, None, Deadline::new(LIMIT, Default::default()));
    let project = match operation().project().await {
        Ok(project) => project,
        Err(error) => return fault("credentials", &error, report),
    };
    report.ok("credentials", format!("project {} ({})", project.text("name"), project.id()));

    let mut quotas = Vec::new();
    let services: [(_, _, ReadQuotas); 4] = [
        ("Nova", Collection::COMPUTE_LIMITS.all(), compute_quotas),
        ("Neutron", Collection::NETWORK_QUOTAS.one(project.id()).join("details"), network_quotas),
        ("Cinder", Collection::VOLUME_LIMITS.all(), volume_quotas),
        ("Glance", Collection::IMAGES.all().filter("limit", 1), |_| Vec::new()),
    ];
    for (service, request, read) in services {
        match operation().call(request).await {
            Ok(reply) => {
                report.ok("catalog", format!("{service} answers"));
                quotas.extend(read(reply));
            }
            Err(error) => fault("catalog", &error, report),
        }
    }
    check_quotas(&quotas, project.id(), report);
}

fn fault(check: &str, error: &Error, report: &mut Report) {
    let usual = "Check OS_REGION_NAME and OS_INTERFACE against `openstack catalog list`.";
    report.fault(check, sentence(error), advice(error).unwrap_or(usual));
}

fn from_limits(reply: &Object, keys: &[(&'static str, &str, &str)]) -> Vec<Quota> {
    let limits = reply.child("limits").child("absolute");
    let quota = |&(name, used, limit): &(_, &str, &str)| {
        Some(Quota { name, used: limits.field(used), limit: limits[limit].as_i64()? })
    };
    keys.iter().filter_map(quota).collect()
}

fn compute_quotas(reply: Object) -> Vec<Quota> {
    let keys = [
        ("instances", "totalInstancesUsed", "maxTotalInstances"),
        ("cores", "totalCoresUsed", "maxTotalCores"),
        ("ram", "totalRAMUsed", "maxTotalRAMSize"),
    ];
    from_limits(&reply, &keys)
}

fn volume_quotas(reply: Object) -> Vec<Quota> {
    let keys = [
        ("volumes", "totalVolumesUsed", "maxTotalVolumes"),
        ("gigabytes", "totalGigabytesUsed", "maxTotalVolumeGigabytes"),
    ];
    from_limits(&reply, &keys)
}

fn network_quotas(reply: Object) -> Vec<Quota> {
    let keys = [
        ("ports", "port"),
        ("floating-ips", "floatingip"),
        ("secgroups", "security_group"),
        ("secgroup-rules", "security_group_rule"),
    ];
    let quota = |(name, key)| {
        let detail = reply.child("quota").child(key);
        Some(Quota { name, used: detail.field("used"), limit: detail["limit"].as_i64()? })
    };
    keys.into_iter().filter_map(quota).collect()
}

fn check_quotas(quotas: &[Quota], project: &str, report: &mut Report) {
    let mut free = Vec::new();
    for &Quota { name, used, limit } in quotas.iter().filter(|quota| quota.limit >= 0) {
        if used < limit {
            free.push(format!("{name} {}", limit - used));
            continue;
        }
        let fix = format!(
            "Delete resources that you do not need, or ask the cloud's operator to \
             run:\nopenstack quota set --{name} {} {project}",
            (used * 2).max(10)
        );
        report.fault("quota", format!("{name}: {used} of {limit} are used"), &fix);
    }
    if !free.is_empty() {
        report.ok("quota", format!("free: {}", free.join(", ")));
    }
}
