//! The `initialization` block: Proxmox's cloud-init settings, and the drive that carries them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::{Ipv4Net, Ipv6Net};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use slipway_plugin::{Context, Diagnostic, Key, Model, Partial};
use slipway_proxmox_vm::config::{CDROM_SLOTS, Drive, FORMATS};
use slipway_proxmox_vm::edit::{CloudInitData, CloudInitDrive, SeedData};

use super::disk::file_id;
use crate::vm::link::Link;
use crate::vm::values::{EMPTY, Setting, SshKeys, Word, given, owned, public_keys, slot_on};

/// What Proxmox shows in place of any password.
pub const MASK: &str = "**********";

#[derive(Model, Clone, Default)]
pub(crate) struct Initialization {
    /// The storage of the cloud-init drive.
    #[tf(default = "local-lvm")]
    pub datastore_id: Option<Word>,
    /// The drive's slot: unless set, where the VM already has one, or else `ide2` if that is free.
    #[tf(optional, computed, check = drive_slot)]
    pub interface: Option<String>,
    /// The drive's image format.
    #[tf(optional, computed, one_of = FORMATS)]
    pub file_format: Option<Word>,
    /// The layout of the drive; empty for the one that suits the operating system.
    #[tf(default = "", one_of = &["", "nocloud", "configdrive2", "opennebula"])]
    pub r#type: Option<String>,
    /// Whether the first boot upgrades the guest's packages.
    #[tf(default = true)]
    pub upgrade: Option<bool>,
    /// Name resolution.
    #[tf(block)]
    pub dns: Option<Dns>,
    /// The addresses of the network device in the same position.
    #[tf(block, max_items = 32)]
    pub ip_config: Vec<IpConfig>,
    /// The first user.
    #[tf(block)]
    pub user_account: Option<UserAccount>,
    /// A snippet that replaces the generated user data.
    #[tf(default = "", check = file_id)]
    pub user_data_file_id: Option<Word>,
    /// A snippet of vendor data.
    #[tf(default = "", check = file_id)]
    pub vendor_data_file_id: Option<Word>,
    /// A snippet that replaces the generated network data.
    #[tf(default = "", check = file_id)]
    pub network_data_file_id: Option<Word>,
    /// A snippet that replaces the generated meta data.
    #[tf(default = "", check = file_id)]
    pub meta_data_file_id: Option<Word>,
    /// User data, given inline. It reaches the VM on an ISO that takes the drive's place. Anyone
    /// with `Datastore.Audit` or `Datastore.AllocateSpace` on that ISO's storage can read it, by
    /// mounting it in a VM of their own. An edit swaps the ISO and restarts nothing.
    #[tf(local)]
    pub user_data: Option<SecretString>,
    /// Network data, given inline, instead of what `ip_config` and `dns` would generate.
    #[tf(local)]
    pub network_data: Option<String>,
    /// Meta data, given inline, instead of the generated instance ID and host name.
    #[tf(local)]
    pub meta_data: Option<String>,
    /// The storage for the ISO of inline data.
    #[tf(unrecorded, default = "local")]
    pub iso_datastore_id: Option<Word>,
    /// The ISO of inline data; empty without one.
    #[tf(computed)]
    pub iso_file_id: Option<String>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct Dns {
    /// The search domain.
    #[tf(default = "")]
    pub domain: Option<String>,
    /// The name servers.
    #[tf(default = EMPTY, check = name_servers)]
    pub servers: Option<Vec<Word>>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct IpConfig {
    /// IPv4.
    #[tf(block)]
    pub ipv4: Option<Ipv4>,
    /// IPv6.
    #[tf(block)]
    pub ipv6: Option<Ipv6>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct Ipv4 {
    /// An address with its prefix length, such as `192.0.2.10/24`, or `dhcp`, or `manual` for none.
    #[tf(default = "", check = ipv4_address)]
    pub address: Option<Word>,
    /// The default gateway.
    #[tf(default = "", check = ipv4_gateway)]
    pub gateway: Option<Word>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct Ipv6 {
    /// An address with its prefix length, such as `2001:db8::10/64`, or `dhcp`, `auto` or `manual`.
    #[tf(default = "", check = ipv6_address)]
    pub address: Option<Word>,
    /// The default gateway.
    #[tf(default = "", check = ipv6_gateway)]
    pub gateway: Option<Word>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct UserAccount {
    /// The user's name; empty for the image's own user.
    #[tf(default = "")]
    pub username: Option<String>,
    /// The password, or its hash. Proxmox never shows it, so a change made by hand goes unseen.
    /// The state of a `proxmox_vm` holds it, unless you use `password_wo`, and after an import it
    /// is written along with the first other change. Under bpg's name the state holds a mask.
    #[tf(default = "", masked = MASK)]
    pub password: Option<SecretString>,
    /// The password or its hash, kept out of the plan and the state. It is written when
    /// `password_wo_version` changes. It needs Terraform or OpenTofu 1.11.
    #[tf(write_only, check = not_blank)]
    pub password_wo: Option<SecretString>,
    /// Any number. A new one writes `password_wo` again.
    #[tf(local)]
    pub password_wo_version: Option<i64>,
    /// The public keys that may log in.
    #[tf(default = EMPTY, check = public_keys)]
    pub keys: Option<SshKeys>,
}

fn parses_as<T: FromStr>(text: &str, or_words: &[&str], expected: &str) -> Result<(), String> {
    let is_valid = text.is_empty() || or_words.contains(&text) || text.parse::<T>().is_ok();
    if is_valid { Ok(()) } else { Err(format!("{text:?} is not {expected}.")) }
}

pub fn ipv4_address(text: Word) -> Result<(), String> {
    parses_as::<Ipv4Net>(
        &text,
        &["dhcp", "manual"],
        "an IPv4 address in CIDR form, such as \"192.0.2.10/24\", or \"dhcp\"",
    )
}

pub fn ipv6_address(text: Word) -> Result<(), String> {
    let expected =
        "an IPv6 address in CIDR form, such as \"2001:db8::10/64\", or \"dhcp\" or \"auto\"";
    parses_as::<Ipv6Net>(&text, &["dhcp", "auto", "manual"], expected)
}

pub fn ipv4_gateway(text: Word) -> Result<(), String> {
    parses_as::<Ipv4Addr>(&text, &[], "an IPv4 address without a prefix length")
}

pub fn ipv6_gateway(text: Word) -> Result<(), String> {
    parses_as::<Ipv6Addr>(&text, &[], "an IPv6 address without a prefix length")
}

pub fn not_blank(password: SecretString) -> Result<(), String> {
    match password.expose_secret() {
        "" => Err("It is empty. For no password, leave it out.".into()),
        _ => Ok(()),
    }
}

/// The rules between a password, its write-only form and that form's version.
pub fn validate_password<M: Model>(
    block: &Partial<'_, M>,
    [stored, write_only]: [Key<M, Option<SecretString>>; 2],
    version: Key<M, Option<i64>>,
    cx: &Context,
) {
    let name = write_only.name();
    let detail = if block.is_set(write_only) != block.is_set(version) {
        format!("Set both `{name}` and `{}`, or neither.", version.name())
    } else if block.is_set(write_only) && block.is_set(stored) {
        format!("Set either `{}` or `{name}`.", stored.name())
    } else {
        return;
    };
    cx.report(Diagnostic::invalid(detail).at(block.path(write_only)));
}

fn name_servers(servers: Vec<Word>) -> Result<(), String> {
    servers.iter().try_for_each(|server| parses_as::<IpAddr>(server, &[], "an IP address"))
}

fn drive_slot(slot: String) -> Result<(), String> {
    if slot.is_empty() { Ok(()) } else { slot_on(&slot, CDROM_SLOTS) }
}

impl Initialization {
    pub const SNIPPETS: [Key<Self, Option<Word>>; 4] = [
        Self::USER_DATA_FILE_ID,
        Self::VENDOR_DATA_FILE_ID,
        Self::NETWORK_DATA_FILE_ID,
        Self::META_DATA_FILE_ID,
    ];

    pub fn validate(block: &Partial<'_, Self>, cx: &Context) {
        let refuse = |path, detail: &str| cx.report(Diagnostic::invalid(detail).at(path));
        if block.is_set(Self::USER_DATA) && block.is_set(Self::USER_ACCOUNT) {
            let detail = "`user_data` replaces the generated user data, so put the account in it.";
            refuse(block.path(Self::USER_ACCOUNT), detail);
        }
        for account in block.nested(Self::USER_ACCOUNT) {
            let passwords = [UserAccount::PASSWORD, UserAccount::PASSWORD_WO];
            validate_password(&account, passwords, UserAccount::PASSWORD_WO_VERSION, cx);
            if account.is_set(UserAccount::PASSWORD_WO) && Self::may_be_inline(block) {
                let detail = "With inline data the password would go on an ISO, whose name in the \
                              state is a digest of it. Use `ip_config` and `dns`, or snippets.";
                refuse(account.path(UserAccount::PASSWORD_WO), detail);
            }
        }
        for key in Self::SNIPPETS.into_iter().filter(|key| given(&block.value(*key)).is_some()) {
            if Self::may_be_inline(block) {
                refuse(block.path(key), "Snippets and inline data cannot be mixed.");
            }
        }
        if Self::may_be_inline(block)
            && !matches!(given(&block.value(Self::TYPE)), None | Some("nocloud"))
        {
            refuse(block.path(Self::TYPE), "Inline data always has the `nocloud` layout.");
        }
        for ipv4 in block.nested(Self::IP_CONFIG).iter().flat_map(|ip| ip.nested(IpConfig::IPV4)) {
            let address = ipv4.value(Ipv4::ADDRESS);
            if address.as_deref() == Some("dhcp") && given(&ipv4.value(Ipv4::GATEWAY)).is_some() {
                let detail = "With DHCP, the gateway comes from the lease.";
                let warning = Diagnostic::warning("`gateway` has no effect", detail);
                cx.report(warning.at(ipv4.path(Ipv4::GATEWAY)));
            }
        }
    }

    pub fn may_be_inline(block: &Partial<'_, Self>) -> bool {
        block.is_set(Self::USER_DATA)
            || block.is_set(Self::NETWORK_DATA)
            || block.is_set(Self::META_DATA)
    }

    pub fn is_inline(&self) -> bool {
        self.user_data.is_some() || self.network_data.is_some() || self.meta_data.is_some()
    }

    pub fn password(&self) -> Option<&str> {
        self.user_account.as_ref()?.password.as_ref().map(ExposeSecret::expose_secret)
    }

    pub fn password_version(&self) -> Option<i64> {
        self.user_account.as_ref()?.password_wo_version
    }

    /// `cdrom` is the slot that the `cdrom` block wants.
    pub fn link(block: &mut Option<Self>, cdrom: Option<&str>, link: &mut Link) {
        let drive = Drive::with_cloud_init_data(&link.draft.config);
        if link.imports() && drive.is_some() {
            block.get_or_insert_default();
        }
        if link.reads() && drive.is_none() {
            *block = None;
        }
        let Some(this) = block else { return };
        match drive {
            Some((slot, drive)) if link.reads() => this.read_drive(slot, &drive),
            _ => {
                let slot = link.draft.place_cloud_init(&this.drive(), cdrom);
                link.claim(&slot);
            }
        }
        link.key(&mut this.r#type, "citype", "");
        link.key(&mut this.upgrade, "ciupgrade", true);
        link.properties("cicustom")
            .with(&mut this.user_data_file_id, "user", "")
            .with(&mut this.vendor_data_file_id, "vendor", "")
            .with(&mut this.network_data_file_id, "network", "")
            .with(&mut this.meta_data_file_id, "meta", "");
        link.settings(&mut this.dns, &["nameserver", "searchdomain"], Dns::link);
        link.settings(
            &mut this.user_account,
            &["ciuser", "cipassword", "sshkeys"],
            UserAccount::link,
        );
        IpConfig::link_all(&mut this.ip_config, link);
    }

    fn read_drive(&mut self, slot: String, drive: &Drive) {
        if self.interface.as_deref() != Some("") {
            self.interface = Some(slot);
        }
        let iso = if drive.is_cloud_init() { String::new() } else { drive.volume.to_string() };
        if drive.is_cloud_init() {
            self.datastore_id = Some(drive.volume.storage.as_str().into());
            self.file_format = Some(drive.format.as_str().into());
        }
        // Its name follows from its content, so another ISO does not hold the data in our state.
        if self.iso_file_id.as_ref().is_some_and(|ours| *ours != iso) {
            (self.user_data, self.network_data, self.meta_data) = (None, None, None);
        }
        self.iso_file_id = Some(iso);
    }

    fn drive(&self) -> CloudInitDrive {
        let data = match owned(&self.iso_file_id) {
            _ if self.is_inline() => CloudInitData::Seed(self.seed()),
            Some(file) => CloudInitData::KeptSeed(file),
            None => {
                let storage = self.datastore_id.clone().or(Self::DATASTORE_ID.default());
                CloudInitData::Generated {
                    storage: storage.unwrap_or_default().to_string(),
                    must_be_on_storage: given(&self.datastore_id).is_some(),
                    format: owned(&self.file_format),
                }
            }
        };
        CloudInitDrive { slot: owned(&self.interface), data }
    }

    fn seed(&self) -> SeedData {
        let generated = || format!("#cloud-config\n{}\n", self.cloud_config()).into();
        SeedData {
            storage: given(&self.iso_datastore_id).unwrap_or("local").to_owned(),
            user_data: self.user_data.clone().unwrap_or_else(generated),
            meta_data: self.meta_data.clone(),
            network_data: self.network_data.clone(),
        }
    }

    /// JSON is YAML too, and keeps the user's text from becoming structure.
    fn cloud_config(&self) -> Value {
        let mut user =
            json!({ "manage_etc_hosts": true, "package_upgrade": self.upgrade != Some(false) });
        let Some(account) = &self.user_account else { return user };
        if let Some(name) = given(&account.username) {
            user["user"] = json!({ "name": name });
        }
        if let Some(password) = given(&self.password()) {
            user["password"] = password.into();
            user["chpasswd"] = json!({ "expire": false });
        }
        if let Some(keys) = account.keys.as_ref().filter(|keys| !keys.0.is_empty()) {
            user["ssh_authorized_keys"] = keys.0.clone().into();
        }
        user
    }
}

impl Dns {
    fn link(&mut self, link: &mut Link) {
        link.key(&mut self.domain, "searchdomain", "");
        link.claim("nameserver");
        let current =
            link.draft.config.get("nameserver").and_then(Setting::parse).unwrap_or_default();
        link.sync(&mut self.servers, current, |link, servers| {
            link.draft.config.set("nameserver", servers.print().replace(';', " "));
        });
    }
}

impl UserAccount {
    fn link(&mut self, link: &mut Link) {
        link.key(&mut self.username, "ciuser", "");
        link.key(&mut self.keys, "sshkeys", SshKeys::default());
        link.claim("cipassword");
        if let Some(version) = self.password_wo_version {
            return self.link_write_only(version, link);
        }
        let known = self.password.as_ref().map(ExposeSecret::expose_secret);
        match (link.reads(), link.draft.config.has("cipassword"), known) {
            (true, false, _) => self.password = Some("".into()),
            (true, true, None | Some("")) => self.password = Some(MASK.into()),
            (true, ..) | (false, _, None | Some(MASK)) => {}
            (false, _, Some(password)) => link.draft.config.set("cipassword", password),
        }
    }

    fn link_write_only(&mut self, version: i64, link: &mut Link) {
        if link.reads() {
            self.password = Some("".into());
            // So that the next plan puts back a password that was removed by hand.
            self.password_wo_version.take_if(|_| !link.draft.config.has("cipassword"));
            return;
        }
        // Only an apply has the password. To a plan, the version says whether it changes.
        let password = self.password_wo.as_ref().map(|secret| secret.expose_secret().to_owned());
        link.draft.config.set("cipassword", password.unwrap_or(format!("{MASK}{version}")));
    }
}

impl IpConfig {
    fn link_all(blocks: &mut Vec<Self>, link: &mut Link) {
        if link.imports() {
            let last = (0..32).rfind(|index| link.draft.config.has(&format!("ipconfig{index}")));
            blocks.resize_with(last.map_or(0, |last| last + 1), Self::default);
        }
        for (index, block) in blocks.iter_mut().enumerate() {
            let key = format!("ipconfig{index}");
            if link.imports() {
                block.ipv4 = link.draft.config.property(&key, "ip").map(|_| Ipv4::default());
                block.ipv6 = link.draft.config.property(&key, "ip6").map(|_| Ipv6::default());
            }
            if link.displaces_inherited() && (block.ipv4.is_some() || block.ipv6.is_some()) {
                link.draft.config.remove(&key);
            }
            if let Some(Ipv4 { address, gateway }) = &mut block.ipv4 {
                link.properties(&key).with(address, "ip", "").with(gateway, "gw", "");
            }
            if let Some(Ipv6 { address, gateway }) = &mut block.ipv6 {
                link.properties(&key).with(address, "ip6", "").with(gateway, "gw6", "");
            }
        }
    }
}
