//! Ticket login, users and their permissions.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::access::{Account, privileges_of};
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::model::now;

pub(super) async fn login(call: &Call) -> Result<Value> {
    call.refuse_unsimulated(&["tfa-challenge", "path"])?;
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
    let account = &accounts.by_name.get(user).filter(|_| !user.contains('!'))?.clone();
    let renewal = accounts.tickets.get(password).is_some_and(|owner| owner == user)
        && !accounts.half_tickets.contains(password);
    if account.secret != password && !renewal {
        return None;
    }
    let lacks_code = match (accounts.unused_codes.get_mut(user), call.get("otp")) {
        _ if renewal => false,
        (codes, None) => codes.is_some(),
        // It must say what kind of factor it is, and no code is accepted twice.
        (codes, Some(otp)) => codes?.take(otp.strip_prefix("totp:")?).map(|_| false)?,
    };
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
    if lacks_code {
        reply["NeedTFA"] = 1.into();
        accounts.half_tickets.insert(ticket.clone());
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

/// Users here are in no group, so without a privilege on all groups a user sees only itself, and a
/// token nobody.
pub(super) fn users(call: &Call) -> Value {
    let sees_all = call.require("/access/groups", &["User.Modify", "Sys.Audit"]).is_ok();
    let accounts = call.server.accounts.lock().unwrap();
    let users: BTreeSet<_> = accounts.by_name.values().map(|account| account.user()).collect();
    let entry = |user: &str| {
        let realm = user.rsplit('@').next();
        let mut entry = json!({ "userid": user, "enable": 1, "expire": 0, "realm-type": realm });
        if call.flag("full") {
            let prefix = format!("{user}!");
            let tokens = accounts.by_name.keys().filter_map(|name| name.strip_prefix(&prefix));
            let tokens: Vec<_> =
                tokens.map(|id| json!({ "tokenid": id, "expire": 0, "privsep": 1 })).collect();
            entry["groups"] = "".into();
            entry["tokens"] = json!(Some(tokens).filter(|tokens| !tokens.is_empty()));
        }
        entry
    };
    let visible = users.into_iter().filter(|user| sees_all || *user == call.user.name);
    visible.filter(|_| call.get("enabled") != Some("0")).map(entry).collect()
}

pub(super) fn permissions(call: &Call) -> Result<Value> {
    let asked = call.get("userid").unwrap_or(&call.user.name);
    if asked != call.user.name && asked.split('!').next() != Some(call.user.name.as_str()) {
        call.require("/access", &["Sys.Audit"])?;
    }
    let accounts: Vec<_> = call.server.accounts.lock().unwrap().by_name.values().cloned().collect();
    // A token never holds more than its user, so a user holds what its tokens do.
    let holders: Vec<_> = (accounts.iter())
        .filter(|account| account.name == asked || account.user() == asked)
        .map(|account| Call::new(&call.server, account.clone()))
        .collect();
    let granted = accounts.iter().flat_map(|account| account.granted_paths());
    let usual = ["/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms"];
    let paths = match call.get("path") {
        Some(path) => vec![path],
        None => usual.into_iter().chain(granted).collect(),
    };
    let mut reply = json!({});
    for path in paths {
        let held = privileges_of(call.server.version)
            .filter(|name| holders.iter().any(|holder| holder.has(path, name)));
        let held: Value = held.map(|name| (name, 1)).collect();
        if held != json!({}) || call.get("path").is_some() {
            reply[path] = held;
        }
    }
    Ok(reply)
}
