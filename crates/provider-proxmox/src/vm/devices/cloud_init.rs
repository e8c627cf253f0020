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
    /// The storage that holds the cloud-init drive. The default applies only at creation, or when
    /// you remove the argument. A change recreates the drive and restarts a running VM.
    #[tf(default = "local-lvm")]
    pub datastore_id: Option<Word>,
    /// The slot of the cloud-init drive. Defaults to the slot of the VM's existing cloud-init
    /// drive, or else to the first free one of `ide2`, `ide3`, `ide1` and `ide0`. A change
    /// recreates the drive and restarts a running VM.
    #[tf(optional, computed, check = drive_slot)]
    pub interface: Option<String>,
    /// The image format of the cloud-init drive. Defaults to the format that Proxmox chooses for
    /// the storage. A change recreates the drive and restarts a running VM.
    #[tf(optional, computed, one_of = FORMATS)]
    pub file_format: Option<Word>,
    /// The cloud-init data source format. Defaults to the format that Proxmox chooses for the
    /// guest's operating system. A change restarts a running VM.
    #[tf(default = "", one_of = &["", "nocloud", "configdrive2", "opennebula"])]
    pub r#type: Option<String>,
    /// Whether cloud-init upgrades the guest's packages on the first boot. With
    /// `proxmox_virtual_environment_vm`, a change made outside Terraform is not reset to the
    /// default. A change restarts a running VM.
    #[tf(default = true)]
    pub upgrade: Option<bool>,
    /// The guest's DNS settings. A change restarts a running VM.
    #[tf(block)]
    pub dns: Option<Dns>,
    /// The IP addresses of one network interface. The first `ip_config` block belongs to the first
    /// `network_device`, and so on. A change restarts a running VM.
    #[tf(block, max_items = 32)]
    pub ip_config: Vec<IpConfig>,
    /// The user account that cloud-init sets up. A change restarts a running VM.
    #[tf(block)]
    pub user_account: Option<UserAccount>,
    /// The ID of a snippet that replaces the user data that Proxmox generates, such as
    /// `local:snippets/user.yaml`. Unset by default. A change restarts a running VM.
    #[tf(default = "", check = file_id)]
    pub user_data_file_id: Option<Word>,
    /// The ID of a snippet with cloud-init vendor data. Unset by default. A change restarts a
    /// running VM.
    #[tf(default = "", check = file_id)]
    pub vendor_data_file_id: Option<Word>,
    /// The ID of a snippet that replaces the network data that Proxmox generates. Unset by default.
    /// A change restarts a running VM.
    #[tf(default = "", check = file_id)]
    pub network_data_file_id: Option<Word>,
    /// The ID of a snippet that replaces the meta data that Proxmox generates. Unset by default. A
    /// change restarts a running VM.
    #[tf(default = "", check = file_id)]
    pub meta_data_file_id: Option<Word>,
    /// Cloud-init user data, given inline. The provider uploads it on an ISO that replaces the
    /// cloud-init drive, so it needs no SSH. Anyone with `Datastore.Audit` or
    /// `Datastore.AllocateSpace` on the ISO's storage can read the data by mounting the ISO in
    /// another VM. A change swaps the ISO without a restart, but switching between inline and
    /// generated data restarts a running VM. New user data keeps the instance ID, so cloud-init
    /// does not repeat its first-boot setup with it.
    #[tf(local)]
    pub user_data: Option<SecretString>,
    /// Cloud-init network data, given inline. Without it, the network data is generated from
    /// `ip_config` and `dns`. A change swaps the ISO without a restart, but switching between
    /// inline and generated data restarts a running VM. The guest reads new network data only at
    /// its next boot. Unless `meta_data` is set, it then has a new instance ID, so cloud-init
    /// repeats its first-boot setup.
    #[tf(local)]
    pub network_data: Option<String>,
    /// Cloud-init meta data, given inline. Without it, an instance ID and a host name are
    /// generated. A change swaps the ISO without a restart, but switching between inline and
    /// generated data restarts a running VM.
    #[tf(local)]
    pub meta_data: Option<String>,
    /// The storage for the ISO that holds inline cloud-init data. It must allow the content type
    /// `iso`. A change uploads the ISO to the new storage without a restart.
    #[tf(unrecorded, default = "local")]
    pub iso_datastore_id: Option<Word>,
    /// The ID of the ISO that holds the inline cloud-init data. Empty if the VM has no inline data.
    #[tf(computed)]
    pub iso_file_id: Option<String>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct Dns {
    /// The DNS search domain. Unset by default.
    #[tf(default = "")]
    pub domain: Option<String>,
    /// The IP addresses of the DNS servers. Unset by default.
    #[tf(default = EMPTY, check = name_servers)]
    pub servers: Option<Vec<Word>>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct IpConfig {
    /// The IPv4 settings of the interface.
    #[tf(block)]
    pub ipv4: Option<Ipv4>,
    /// The IPv6 settings of the interface.
    #[tf(block)]
    pub ipv6: Option<Ipv6>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct Ipv4 {
    /// An IPv4 address with its prefix length, such as `192.0.2.10/24`. Use `dhcp` for DHCP, or
    /// `manual` for no address. Unset by default.
    #[tf(default = "", check = ipv4_address)]
    pub address: Option<Word>,
    /// The IPv4 address of the default gateway. Unset by default.
    #[tf(default = "", check = ipv4_gateway)]
    pub gateway: Option<Word>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct Ipv6 {
    /// An IPv6 address with its prefix length, such as `2001:db8::10/64`. Use `dhcp` for DHCPv6,
    /// `auto` for SLAAC, or `manual` for no address. Unset by default.
    #[tf(default = "", check = ipv6_address)]
    pub address: Option<Word>,
    /// The IPv6 address of the default gateway. Unset by default.
    #[tf(default = "", check = ipv6_gateway)]
    pub gateway: Option<Word>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct UserAccount {
    /// The name of the user. Defaults to the image's default user.
    #[tf(default = "")]
    pub username: Option<String>,
    /// The user's password, or its hash. Proxmox never returns the password, so the provider cannot
    /// detect a change made outside Terraform. `proxmox_vm` stores the password in the state (use
    /// `password_wo` to avoid that), and `proxmox_virtual_environment_vm` stores only asterisks.
    /// After an import, `proxmox_vm` writes the password together with the first other change.
    /// Unset by default.
    #[tf(default = "", masked = MASK)]
    pub password: Option<SecretString>,
    /// The user's password or its hash, as a write-only argument that stays out of the plan and the
    /// state. It needs Terraform or OpenTofu 1.11 or later. A change takes effect only when
    /// `password_wo_version` changes too.
    #[tf(write_only, check = not_blank)]
    pub password_wo: Option<SecretString>,
    /// Any number, required with `password_wo`. A change writes `password_wo` again and restarts a
    /// running VM.
    #[tf(local)]
    pub password_wo_version: Option<i64>,
    /// The OpenSSH public keys that may log in as the user. Unset by default.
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
        "" => Err("The password is empty. For no password, leave the argument out.".into()),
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
            let detail = "`user_data` replaces the user data that `user_account` would \
                 generate. Define the account in `user_data`, and remove \
                 `user_account`.";
            refuse(block.path(Self::USER_ACCOUNT), detail);
        }
        for account in block.nested(Self::USER_ACCOUNT) {
            let passwords = [UserAccount::PASSWORD, UserAccount::PASSWORD_WO];
            validate_password(&account, passwords, UserAccount::PASSWORD_WO_VERSION, cx);
            if account.is_set(UserAccount::PASSWORD_WO) && Self::may_be_inline(block) {
                let detail = "With inline data, the password would be written to an ISO whose \
                     name, which is in the state, is a hash of its content. Remove \
                     `password_wo`, or replace the inline data with `ip_config` and \
                     `dns` or with snippets.";
                refuse(account.path(UserAccount::PASSWORD_WO), detail);
            }
        }
        for key in Self::SNIPPETS.into_iter().filter(|key| given(&block.value(*key)).is_some()) {
            if Self::may_be_inline(block) {
                refuse(
                    block.path(key),
                    "A snippet cannot be combined with inline `user_data`, \
                     `network_data` or `meta_data`. Use only snippets or only \
                     inline data.",
                );
            }
        }
        if Self::may_be_inline(block)
            && !matches!(given(&block.value(Self::TYPE)), None | Some("nocloud"))
        {
            refuse(
                block.path(Self::TYPE),
                "Inline data always uses the `nocloud` format. Remove `type`, \
                 or set it to `nocloud`.",
            );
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
