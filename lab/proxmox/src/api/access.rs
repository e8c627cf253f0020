//! Ticket login, and the caller's own permissions.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::access::{Account, privileges_of};
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::model::now;

pub(super) async fn login(call: &Call) -> Result<Value> {
    call.refuse_unsimulated(&["otp", "tfa-challenge", "path"])?;
    let user = match call.get("realm") {
        Some(realm) if !call.text("username").contains('@') => {
            format!("{}@{realm}", call.text("username"))
        }
        _ => call.text("username").into(),
    };
    if let Some(reply) = issue_ticket(call, &user) {
        return Ok(reply);
    }
    call.server.sleep(3.0).await;
    Err(ApiError::new(401, "authentication failure\n"))
}

fn issue_ticket(call: &Call, user: &str) -> Option<Value> {
    let mut accounts = call.server.accounts.lock().unwrap();
    let password = call.text("password");
    let account = accounts.by_name.get(user).filter(|_| !user.contains('!'))?;
    let renewal = accounts.tickets.get(password).is_some_and(|owner| owner == user);
    if account.secret != password && !renewal {
        return None;
    }
    // Real signatures hold `+`, `/` and `=`, which trip up careless encoding; these always do.
    let signature = || format!("+/{}", &STANDARD.encode(rand::random::<[u8; 31]>())[2..]);
    let ticket = format!("PVE:{user}:{:08X}::{}", now(), signature());
    let csrf = format!("{:08X}:{}", now(), signature().trim_end_matches('='));
    let mut reply = json!({
        "username": user, "ticket": ticket, "CSRFPreventionToken": csrf, "cap": capabilities(call, account),
    });
    if account.has("/", "Sys.Audit") {
        reply["clustername"] = "lab".into();
    }
    if accounts.need_second_factor.contains(user) {
        reply["NeedTFA"] = 1.into();
    }
    accounts.tickets.insert(ticket, user.into());
    accounts.csrf_tokens.insert(csrf, user.into());
    Some(reply)
}

/// What the web interface may offer: the privileges that the user has anywhere in each area.
fn capabilities(call: &Call, account: &Account) -> Value {
    let areas: [(&str, &str, &[&str]); 7] = [
        ("vms", "/vms", &["VM.", "Permissions."]),
        ("access", "/access", &["User.", "Group.", "Permissions."]),
        ("storage", "/storage", &["Datastore.", "Permissions."]),
        ("nodes", "/nodes", &["Sys.", "Permissions."]),
        ("sdn", "/sdn", &["SDN.", "Permissions."]),
        ("mapping", "/mapping", &["Mapping.", "Permissions."]),
        ("dc", "/", &["Sys.Audit", "Sys.Modify", "SDN."]),
    ];
    let held = |root: &str, kinds: &[&str]| -> Value {
        let below = || account.granted_paths().filter(|path| root != "/" && path.starts_with(root));
        privileges_of(call.server.version)
            .filter(|name| kinds.iter().any(|kind| name.starts_with(kind)))
            .filter(|name| account.has(root, name) || below().any(|path| account.has(path, name)))
            .map(|name| (name, 1))
            .collect()
    };
    areas.into_iter().map(|(area, root, kinds)| (area, held(root, kinds))).collect()
}

pub(super) fn permissions(call: &Call) -> Result<Value> {
    if call.get("userid").is_some_and(|user| user != call.user.name) {
        return Err(ApiError::not_simulated("reading the permissions of others"));
    }
    let accounts: Vec<_> = call.server.accounts.lock().unwrap().by_name.values().cloned().collect();
    let granted = accounts.iter().flat_map(|account| account.granted_paths());
    let usual = ["/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms"];
    let paths = match call.get("path") {
        Some(path) => vec![path],
        None => usual.into_iter().chain(granted).collect(),
    };
    let mut reply = json!({});
    for path in paths {
        let held = privileges_of(call.server.version).filter(|name| call.has(path, name));
        let held: Value = held.map(|name| (name, 1)).collect();
        if held != json!({}) || call.get("path").is_some() {
            reply[path] = held;
        }
    }
    Ok(reply)
}
