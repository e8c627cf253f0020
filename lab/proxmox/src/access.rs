//! Accounts, their secrets and their privileges.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::Version;
use crate::error::{ApiError, Result};

pub(crate) const ROOT: &str = "root@pam";

const PRIVILEGES: &str = "Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate \
    Datastore.Audit Group.Allocate Mapping.Audit Mapping.Modify Mapping.Use Permissions.Modify \
    Pool.Allocate Pool.Audit Realm.Allocate Realm.AllocateUser SDN.Allocate SDN.Audit SDN.Use \
    Sys.AccessNetwork Sys.Audit Sys.Console Sys.Incoming Sys.Modify Sys.PowerMgmt Sys.Syslog \
    User.Modify VM.Allocate VM.Audit VM.Backup VM.Clone VM.Config.CDROM VM.Config.CPU \
    VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network \
    VM.Config.Options VM.Console VM.Migrate VM.PowerMgmt VM.Snapshot VM.Snapshot.Rollback";
const ONLY_8: &str = "VM.Monitor";
const ONLY_9: &str = "VM.GuestAgent.Audit VM.GuestAgent.FileRead VM.GuestAgent.FileSystemMgmt \
    VM.GuestAgent.FileWrite VM.GuestAgent.Unrestricted VM.Replicate";

fn every_privilege() -> impl Iterator<Item = &'static str> {
    [PRIVILEGES, ONLY_8, ONLY_9].into_iter().flat_map(str::split_whitespace)
}

pub(crate) fn is_privilege(name: &str) -> bool {
    every_privilege().any(|known| known == name)
}

pub(crate) fn privileges_of(version: Version) -> impl Iterator<Item = &'static str> {
    let own = if version == Version::V9 { ONLY_9 } else { ONLY_8 };
    PRIVILEGES.split_whitespace().chain(own.split_whitespace())
}

/// Privileges on a path and all below it. A grant on a deeper path replaces those above, as on the server.
#[derive(Clone, Debug)]
pub struct Grant {
    path: String,
    privileges: BTreeSet<String>,
}

impl Grant {
    /// # Panics
    /// If Proxmox has no such privilege.
    pub fn new(path: &str, privileges: &[&str]) -> Self {
        assert!(privileges.iter().all(|name| is_privilege(name)), "unknown among {privileges:?}");
        let privileges = privileges.iter().map(|&name| name.into()).collect();
        Self { path: path.trim_end_matches('/').into(), privileges }
    }

    /// The Administrator role.
    pub fn all(path: &str) -> Self {
        Self::all_except(path, &[])
    }

    /// # Panics
    /// If Proxmox has no such privilege.
    pub fn all_except(path: &str, privileges: &[&str]) -> Self {
        let mut grant = Self::new(path, privileges);
        let rest = every_privilege().filter(|name| !privileges.contains(name));
        grant.privileges = rest.map(String::from).collect();
        grant
    }
}

/// A user, or an API token if the name has a `!`.
pub(crate) struct Account {
    pub name: String,
    pub secret: String,
    grants: Vec<Grant>,
}

impl Account {
    /// The name, without that of a token.
    pub fn user(&self) -> &str {
        self.name.split_once('!').map_or(&self.name, |(user, _)| user)
    }

    pub fn has(&self, path: &str, privilege: &str) -> bool {
        let covers = |grant: &&Grant| {
            path.strip_prefix(&grant.path)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let deepest = self.grants.iter().filter(covers).max_by_key(|grant| grant.path.len());
        deepest.is_some_and(|grant| grant.privileges.contains(privilege))
    }

    pub fn granted_paths(&self) -> impl Iterator<Item = &str> {
        self.grants.iter().map(|grant| if grant.path.is_empty() { "/" } else { &grant.path })
    }
}

/// What a request offers as proof.
#[derive(Default)]
pub(crate) struct Credentials {
    pub token: Option<String>,
    pub ticket: Option<String>,
    pub csrf: Option<String>,
}

#[derive(Default)]
pub(crate) struct Accounts {
    pub by_name: BTreeMap<String, Arc<Account>>,
    /// The user of each live ticket.
    pub tickets: BTreeMap<String, String>,
    /// The user of each CSRF token.
    pub csrf_tokens: BTreeMap<String, String>,
    /// Tickets of a login that still lacks its second factor.
    pub half_tickets: BTreeSet<String>,
    /// For each user who has a second factor, the codes that would be accepted now.
    pub unused_codes: BTreeMap<String, BTreeSet<String>>,
}

impl Accounts {
    /// Returns the new account's secret.
    pub fn add(&mut self, name: &str, grants: &[Grant]) -> String {
        let secret = uuid::Uuid::new_v4().to_string();
        let account = Account { name: name.into(), secret: secret.clone(), grants: grants.into() };
        self.by_name.insert(name.into(), Arc::new(account));
        secret
    }

    pub fn authenticate(&self, offered: &Credentials, needs_csrf: bool) -> Result<Arc<Account>> {
        let refused = || ApiError::new(401, "Authentication failed!");
        if let Some(token) = &offered.token {
            let (name, secret) = token.rsplit_once('=').ok_or_else(refused)?;
            let account =
                self.by_name.get(name).filter(|a| name.contains('!') && a.secret == secret);
            return account.cloned().ok_or_else(refused);
        }
        let ticket = offered.ticket.as_ref().ok_or_else(|| ApiError::new(401, "No ticket"))?;
        let user = self.tickets.get(ticket).ok_or_else(refused)?;
        if self.half_tickets.contains(ticket) {
            return Err(ApiError::new(401, "No ticket"));
        }
        let csrf_user = offered.csrf.as_ref().and_then(|token| self.csrf_tokens.get(token));
        if needs_csrf && csrf_user != Some(user) {
            return Err(ApiError::new(401, "Permission denied - invalid csrf token"));
        }
        Ok(self.by_name[user].clone())
    }
}
