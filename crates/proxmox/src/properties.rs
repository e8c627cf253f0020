use std::collections::BTreeMap;
use std::fmt;

const NIC_KEYS_BESIDE_MODEL: &[&str] = &[
    "bridge",
    "firewall",
    "link_down",
    "macaddr",
    "model",
    "mtu",
    "queues",
    "rate",
    "tag",
    "trunks",
];

/// A property string, such as `local-lvm:vm-100-disk-0,size=4G`. What we do not know is kept.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Properties {
    /// The property that may be written without its name.
    main: &'static str,
    values: BTreeMap<String, String>,
}

impl Properties {
    /// Parses the value of the config key `key`, whose several spellings all come out alike.
    pub fn parse(key: &str, text: &str) -> Self {
        let device = key.trim_end_matches(|c: char| c.is_ascii_digit());
        let main = match device {
            "ide" | "sata" | "scsi" | "virtio" | "efidisk" | "tpmstate" | "unused" => "file",
            "agent" => "enabled",
            "amd-sev" | "machine" | "vga" => "type",
            "boot" => "legacy",
            "cpu" => "cputype",
            "hostpci" | "usb" => "host",
            "memory" => "current",
            "net" | "watchdog" => "model",
            "rng" => "source",
            "startup" => "order",
            "virtiofs" => "dirid",
            _ => "",
        };
        let mut values = BTreeMap::new();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            let (name, value) = match part.split_once('=') {
                // `virtio=MAC` is both the model and the address.
                Some((model, mac))
                    if device == "net"
                        && mac.split(':').map(str::len).eq([2; 6])
                        && !NIC_KEYS_BESIDE_MODEL.contains(&model) =>
                {
                    values.insert("model".to_owned(), model.to_owned());
                    ("macaddr", mac)
                }
                Some(("volume", volume)) if main == "file" => (main, volume),
                Some(pair) => pair,
                None => (main, part),
            };
            values.insert(name.to_owned(), value.to_owned());
        }
        Self { main, values }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// Each name with its value, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// # Panics
    /// If the value holds a comma: the format has no way to escape one, so callers refuse it first.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        let value = value.into();
        assert!(!value.contains(','), "a comma in the property `{name}`");
        self.values.insert(name.to_owned(), value);
    }

    pub fn remove(&mut self, name: &str) {
        self.values.remove(name);
    }

    /// The names whose values differ between the two.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let added = other.values.keys().filter(|name| !self.values.contains_key(*name));
        let names = self.values.keys().chain(added).map(String::as_str);
        names.filter(|name| self.get(name) != other.get(name))
    }
}

impl fmt::Display for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `startup` is parsed by a rule of its own, and reads best with its name.
        let bare = self.get(self.main).filter(|value| {
            !value.contains('=') && !value.trim().is_empty() && self.main != "order"
        });
        let named = (self.values.iter())
            .filter(|(name, _)| bare.is_none() || *name != self.main)
            .map(|(name, value)| format!("{name}={value}"));
        f.write_str(&bare.map(str::to_owned).into_iter().chain(named).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn spellings_of_one_meaning_are_equal() {
        for (key, one, other) in [
            (
                "net0",
                "virtio=BC:24:11:00:00:01,bridge=a",
                "bridge=a,model=virtio,macaddr=BC:24:11:00:00:01",
            ),
            ("agent", "1,type=isa", "type=isa,enabled=1"),
            ("scsi12", "volume=a:b,ssd=1", "a:b,ssd=1,"),
            ("boot", " ", ""),
        ] {
            assert_eq!(Properties::parse(key, one), Properties::parse(key, other), "{key}");
        }
    }

    #[test]
    fn an_edit_keeps_what_we_do_not_know() {
        let mut drive = Properties::parse("scsi0", "a:b,from_the_future=1,size=4G");
        drive.set("ssd", "1");
        assert_eq!(drive.to_string(), "a:b,from_the_future=1,size=4G,ssd=1");
    }

    #[test]
    fn a_main_value_cannot_pose_as_another_property() {
        let mut cpu = Properties::parse("cpu", "");
        cpu.set("cputype", "hidden=1");
        assert_eq!(cpu.to_string(), "cputype=hidden=1");
    }

    fn key() -> impl Strategy<Value = &'static str> {
        prop::sample::select(
            &["scsi3", "net0", "cpu", "agent", "startup", "boot", "ipconfig1", "é7", ""][..],
        )
    }

    fn text() -> impl Strategy<Value = String> {
        let part = "(file|volume|model|virtio|order|enabled|[a-c é]{0,2})(=([a-c=: é]{0,3}|02:00:00:00:00:01))?";
        prop_oneof![
            prop::collection::vec(part, 0..6).prop_map(|parts| parts.join(",")),
            any::<String>()
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_means_the_same_once_it_is_printed(key in key(), text in text()) {
            let parsed = Properties::parse(key, &text);
            prop_assert_eq!(Properties::parse(key, &parsed.to_string()), parsed);
        }

        #[test]
        fn a_value_that_is_set_changes_no_other(
            key in key(),
            text in text(),
            name in "file|model|cputype|order|bridge|macaddr",
            value in "[^,]{0,20}|[a= ]{0,4}|virtio=02:00:00:00:00:01",
        ) {
            let before = Properties::parse(key, &text);
            let mut edited = before.clone();
            edited.set(&name, &value);
            let after = Properties::parse(key, &edited.to_string());
            prop_assert_eq!(after.get(&name), Some(&*value));
            prop_assert!(before.differences(&after).all(|other| other == name));
        }
    }
}
