//! clouds.yaml, secure.yaml and clouds-public.yaml.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use slipway_api::{Error, Kind, Result};
use slipway_input::Environment;

use super::layer::{Layer, Layers};

const LARGEST_FILE: u64 = 1 << 20;

#[derive(Deserialize, Default)]
struct Document {
    #[serde(alias = "public-clouds")]
    clouds: Option<BTreeMap<String, Option<Cloud>>>,
}

/// Every scalar is read as text, so that a password such as `007` keeps its spelling.
macro_rules! cloud {
    ($($setting:ident),*) => {
        #[derive(Deserialize, Default)]
        struct Cloud {
            auth: Option<BTreeMap<String, Option<String>>>,
            regions: Option<Vec<Region>>,
            $($setting: Option<String>),*
        }

        impl Cloud {
            fn settings(&self) -> Vec<(String, String)> {
                let own = [$((stringify!($setting), &self.$setting)),*].into_iter();
                let auth = self.auth.iter().flatten().map(|(name, value)| (name.as_str(), value));
                own.chain(auth).filter_map(|(name, value)| Some((name.into(), value.clone()?))).collect()
            }
        }
    };
}

cloud! {
    profile, auth_type, region_name, interface, endpoint_type, verify, insecure, cacert, cert, key,
    compute_endpoint_override, network_endpoint_override, image_endpoint_override,
    block_storage_endpoint_override, volume_endpoint_override
}

#[derive(Deserialize)]
#[serde(remote = "Self")]
struct Region {
    name: String,
    values: Option<Cloud>,
}

/// A region may be just its name. An untagged enum would turn each scalar in it into a number first.
impl<'de> Deserialize<'de> for Region {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EitherForm;
        impl<'de> Visitor<'de> for EitherForm {
            type Value = Region;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a region's name as text, or its `name` and `values`")
            }

            fn visit_str<E>(self, name: &str) -> Result<Region, E> {
                Ok(Region { name: name.into(), values: None })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Region, A::Error> {
                Region::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(EitherForm)
    }
}

/// `layers` holds what is written, and the environment.
pub(super) fn read(name: &str, layers: &Layers, environment: &Environment) -> Result<Layer> {
    let load = |stem, chosen: Option<String>| {
        load(chosen.map(PathBuf::from).or_else(|| find(stem, environment)))
    };
    let mut clouds = load("clouds", layers.get("client_config_file"))?;
    let mut secrets = load("secure", layers.get("client_secure_file"))?;
    let mut parts: Vec<_> =
        [clouds.remove(name), secrets.remove(name)].into_iter().flatten().collect();
    if parts.is_empty() {
        let known = clouds.into_keys().collect::<Vec<_>>().join(", ");
        return Err(Error::invalid(match (known.as_str(), layers.get("client_config_file")) {
            ("", Some(path)) => format!("cannot find the cloud {name:?}: {path} defines no clouds"),
            ("", None) => format!(
                "cannot find the cloud {name:?}: there is no clouds.yaml that defines a cloud in \
                 the working directory, ~/.config/openstack or /etc/openstack"
            ),
            _ => format!("cannot find the cloud {name:?} in clouds.yaml, which has {known}"),
        }));
    }
    if let Some(profile) = &parts[0].profile {
        let profile = load("clouds-public", None)?.remove(profile);
        parts.splice(0..0, profile);
    }

    // Of two settings with one name, the later wins.
    let mut settings: Vec<_> = parts.iter().flat_map(Cloud::settings).collect();
    let regions = parts.iter().rev().find_map(|part| part.regions.as_deref()).unwrap_or_default();
    let region = (layers.get("region_name"))
        .or_else(|| parts.iter().rev().find_map(|part| part.region_name.clone()))
        .or_else(|| Some(regions.first()?.name.clone()));
    if let Some(region) = region {
        let own = regions.iter().filter(|it| it.name == region);
        settings.extend(own.flat_map(|it| &it.values).flat_map(Cloud::settings));
        settings.push(("region_name".into(), region));
    }
    Ok(settings.into_iter().collect())
}

fn load(path: Option<PathBuf>) -> Result<BTreeMap<String, Cloud>> {
    let Some(path) = path else {
        return Ok(BTreeMap::new());
    };
    let bad = |error: Error| error.context(format!("cannot read {}", path.display()));
    let clouds = parse(&path).map_err(bad)?.clouds.unwrap_or_default();
    Ok(clouds.into_iter().map(|(name, cloud)| (name, cloud.unwrap_or_default())).collect())
}

fn find(stem: &str, environment: &Environment) -> Option<PathBuf> {
    let xdg = environment.path("XDG_CONFIG_HOME");
    let home = environment.home().map(|home| home.join(".config"));
    let shared = [xdg, home, Some("/etc".into())].into_iter().flatten();
    let folders = [PathBuf::new()].into_iter().chain(shared.map(|it| it.join("openstack")));
    folders
        .flat_map(|folder| ["yaml", "yml", "json"].map(|end| folder.join(format!("{stem}.{end}"))))
        .find(|path| path.is_file())
}

fn parse(path: &Path) -> Result<Document> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Error::from_cause(Kind::Invalid, cause))? as u64 > LARGEST_FILE {
        return Err(Error::invalid("the file is larger than 1 MiB"));
    }
    let text =
        slipway_input::decode(&bytes).map_err(|cause| Error::from_cause(Kind::Invalid, cause))?;
    // A snippet could show a password, and so could the parser's error if it were kept as a cause.
    let options = serde_saphyr::options! { with_snippet: false };
    let parsed = serde_saphyr::from_str_with_options(text, options);
    parsed.map(Option::unwrap_or_default).map_err(|cause| match text.contains('\u{a0}') {
        true => Error::invalid(format!(
            "{cause}; the file contains a no-break space (U+00A0), which YAML does not treat as a \
             space"
        )),
        false => Error::invalid(cause),
    })
}
