use std::collections::BTreeMap;

const ALIASES: [(&str, &str); 5] = [
    ("tenant_id", "project_id"),
    ("tenant_name", "project_name"),
    ("auth_token", "token"),
    ("endpoint_type", "interface"),
    ("user_name", "username"),
];

/// The settings of one source, under the names of the `OS_` variables in lower case.
#[derive(Default)]
pub struct Layer(pub(super) BTreeMap<String, String>);

impl<K: AsRef<str>> FromIterator<(K, String)> for Layer {
    fn from_iter<I: IntoIterator<Item = (K, String)>>(settings: I) -> Self {
        let settings = settings.into_iter().filter(|(_, value)| !value.is_empty());
        let mut layer: BTreeMap<_, _> =
            settings.map(|(name, value)| (name.as_ref().to_owned(), value)).collect();
        for (alias, name) in ALIASES {
            if let Some(value) = layer.remove(alias) {
                layer.entry(name.to_owned()).or_insert(value);
            }
        }
        Self(layer)
    }
}

impl Layer {
    pub(super) fn from_variables<'a>(variables: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let setting = |(name, value): (&str, &str)| {
            let name = name.strip_prefix("OS_")?.to_lowercase();
            // An openrc file that was saved on Windows leaves this behind.
            Some((name, value.trim_end_matches('\r').to_owned()))
        };
        variables.filter_map(setting).collect()
    }
}

/// The strongest first.
pub(super) struct Layers(pub Vec<Layer>);

impl Layers {
    /// Of settings that stand for each other, the first that the strongest layer has. So a
    /// project's name that is written beats a project's ID in the environment.
    pub fn first<'n>(&self, names: &[&'n str]) -> Option<(&'n str, &str)> {
        self.0.iter().find_map(|layer| {
            names.iter().find_map(|name| Some((*name, layer.0.get(*name)?.as_str())))
        })
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.first(&[name]).map(|(_, value)| value.to_owned())
    }
}
