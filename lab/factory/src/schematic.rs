//! A schematic: read strictly, and written in the one form whose hash is its ID.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::catalog::Release;
use crate::extensions;
use crate::go_yaml::Node;

const FIRST_WITH_EMBEDDED_CONFIG: u32 = 12;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Schematic {
    owner: String,
    overlay: Overlay,
    customization: Customization,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Overlay {
    image: String,
    name: String,
    options: Map<String, Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Customization {
    embedded_machine_configuration: String,
    extra_kernel_args: Vec<String>,
    meta: Vec<Meta>,
    system_extensions: Extensions,
    bootloader: Option<Bootloader>,
    secureboot: SecureBoot,
    disk_image: DiskImage,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Meta {
    key: u8,
    value: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Extensions {
    official_extensions: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Bootloader {
    None,
    DualBoot,
    SdBoot,
    Grub,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SecureBoot {
    enroll_keys: String,
    include_well_known_certificates: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct DiskImage {
    sector_size: u64,
}

impl Schematic {
    pub fn unmarshal(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("EOF".into());
        }
        let schematic: Self = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
        if !schematic.owner.is_empty() {
            return Err("owner field is only supported in Enterprise edition".into());
        }
        Ok(schematic)
    }

    pub fn marshal(&self) -> String {
        let mut fields = Vec::new();
        if self.overlay != Overlay::default() {
            let Overlay { image, name, options } = self.overlay.clone();
            let mut overlay = vec![field("image", image), field("name", name)];
            overlay.extend((!options.is_empty()).then(|| field("options", options)));
            fields.push(("overlay".into(), Node::Map(overlay)));
        }
        fields.push(("customization".into(), self.customization.clone().into_node()));
        Node::Map(fields).to_string()
    }

    pub fn check_against(&self, release: &Release) -> Result<(), String> {
        let (tag, overlay) = (&release.tag, &self.overlay.name);
        let embeds = !self.customization.embedded_machine_configuration.is_empty();
        if embeds && release.minor < FIRST_WITH_EMBEDDED_CONFIG {
            return Err(format!(
                "embedding configuration is not supported for Talos version {tag}"
            ));
        }
        if !overlay.is_empty() && !release.has_overlays() {
            return Err(format!("overlay is not supported for Talos version {tag}"));
        }
        self.extensions(release)?;
        if !overlay.is_empty() && !release.overlays().iter().any(|it| it["name"] == *overlay) {
            return Err(unavailable("overlay", overlay, release));
        }
        Ok(())
    }

    /// The names that a node of the release reports.
    pub fn extensions(&self, release: &Release) -> Result<Vec<&'static str>, String> {
        let resolve = |name: &String| {
            extensions::resolve(name, (release.minor, release.patch))
                .ok_or_else(|| unavailable("extension", name, release))
        };
        self.customization.system_extensions.official_extensions.iter().map(resolve).collect()
    }
}

fn unavailable(kind: &str, name: &str, release: &Release) -> String {
    format!("official {kind} {name:?} is not available for Talos version {}", release.tag)
}

impl Customization {
    fn into_node(self) -> Node {
        let meta = |it: Meta| Node::Map(vec![field("key", it.key), field("value", it.value)]);
        let bootloader = match self.bootloader {
            None | Some(Bootloader::None) => "",
            Some(Bootloader::DualBoot) => "dual-boot",
            Some(Bootloader::SdBoot) => "sd-boot",
            Some(Bootloader::Grub) => "grub",
        };
        let extensions = [field("officialExtensions", self.system_extensions.official_extensions)];
        let secureboot = [
            field("enrollKeys", self.secureboot.enroll_keys),
            field("includeWellKnownCertificates", self.secureboot.include_well_known_certificates),
        ];
        omit_empty([
            field("embeddedMachineConfiguration", self.embedded_machine_configuration),
            field("extraKernelArgs", self.extra_kernel_args),
            ("meta".into(), Node::List(self.meta.into_iter().map(meta).collect())),
            ("systemExtensions".into(), omit_empty(extensions)),
            field("bootloader", bootloader),
            ("secureboot".into(), omit_empty(secureboot)),
            ("diskImage".into(), omit_empty([field("sectorSize", self.disk_image.sector_size)])),
        ])
    }
}

fn field(name: &str, value: impl Into<Value>) -> (String, Node) {
    (name.into(), value.into().into())
}

fn omit_empty<const N: usize>(fields: [(String, Node); N]) -> Node {
    Node::Map(fields.into_iter().filter(|(_, node)| !node.is_zero()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The IDs are those in the real factory's tests and in Talos's guides.
    #[test]
    fn ids_are_the_real_factorys() {
        for (start, text) in [
            ("376567988ad37013", "{}"),
            ("9cba8e32753f91a1", "customization: {extraKernelArgs: ['noapic', nolapic]}"),
            ("d308a2a5ee2277be", "customization: {meta: [{value: foo, key: 10}]}"),
            (
                "fa8e05f142a851d3",
                "customization: {secureboot: {includeWellKnownCertificates: true}}",
            ),
            ("92833e9ddd9bb9e1", "customization: {diskImage: {sectorSize: 4096}}"),
            ("ee21ef4a5ef808a9", "overlay: {name: rpi_generic, image: siderolabs/sbc-raspberrypi}"),
        ] {
            let stored = Schematic::unmarshal(text).unwrap().marshal();
            assert!(crate::catalog::sha256(&stored).starts_with(start), "{stored}");
        }
    }

    #[test]
    fn mistakes_are_refused() {
        for text in ["", "customisation: {}", "owner: a", "customization: {bootloader: lilo}"] {
            assert!(Schematic::unmarshal(text).is_err(), "{text}");
        }
    }
}
