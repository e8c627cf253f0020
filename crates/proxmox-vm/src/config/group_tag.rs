//! The tag of a VM that its reboot group relies on. Of all that a config holds, only tags can be
//! read while the VM's node is down.

use std::fmt;

use slipway_proxmox::Config;

use super::keys::split_list;

const PREFIX: &str = "slipway-reboot";

/// `slipway-reboot.GROUP`, or `slipway-reboot-PORT.GROUP`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GroupTag {
    /// Escaped, since tags have few characters and no case.
    group: String,
    pub(crate) ready_port: Option<u16>,
}

impl GroupTag {
    pub fn new(group: &str, ready_port: Option<u16>) -> Self {
        let escape = |byte| match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.' => char::from(byte).to_string(),
            _ => format!("+{byte:02x}"),
        };
        Self { group: group.bytes().map(escape).collect(), ready_port }
    }

    pub fn parse(tag: &str) -> Option<Self> {
        let tag = tag.to_lowercase();
        let (port, group) = tag.strip_prefix(PREFIX)?.split_once('.')?;
        let ready_port = match port {
            "" => None,
            port => Some(port.strip_prefix('-')?.parse().ok()?),
        };
        Some(Self { group: group.to_owned(), ready_port })
    }

    /// The tag of this group, among a VM's tags.
    pub(crate) fn find(group: &str, tags: &str) -> Option<Self> {
        let escaped = Self::new(group, None).group;
        split_list(tags).filter_map(Self::parse).find(|tag| tag.group == escaped)
    }
}

impl fmt::Display for GroupTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.ready_port.map(|port| format!("-{port}")).unwrap_or_default();
        write!(f, "{PREFIX}{port}.{}", self.group)
    }
}

/// A VM's tags as two lists: the user's, and those of reboot groups.
pub fn split_group_tags(tags: &str) -> (String, String) {
    let (users, groups): (Vec<_>, Vec<_>) =
        split_list(tags).partition(|tag| GroupTag::parse(tag).is_none());
    (users.join(";"), groups.join(";"))
}

/// Leaves the user's tags in the config, and returns those of reboot groups.
pub fn take_group_tags(config: &mut Config) -> String {
    let (users, groups) = split_group_tags(config.get("tags").unwrap_or_default());
    config.set("tags", users);
    groups
}

/// The list of `users`' tags and `group`'s, spelled as in `current` if nothing changes.
pub(crate) fn merge_tags(current: &Config, users: &str, group: Option<&GroupTag>) -> String {
    let current = current.get("tags").unwrap_or_default();
    let group = group.map(GroupTag::to_string).unwrap_or_default();
    if split_group_tags(current) == (users.to_owned(), group.clone()) {
        return current.to_owned();
    }
    split_list(users).chain(split_list(&group)).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_makes_a_tag_that_no_other_group_has() {
        let tags = format!("web;{}", GroupTag::new("Lab 1.a", Some(22)));
        assert_eq!(tags, "web;slipway-reboot-22.+4cab+201.a");
        assert_eq!(GroupTag::find("Lab 1.a", &tags).unwrap().ready_port, Some(22));
        for other in ["lab 1.a", "+4cab+201.a", "Lab 1"] {
            assert_eq!(GroupTag::find(other, &tags), None);
        }
    }
}
