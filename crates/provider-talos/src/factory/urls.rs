use slipway_plugin::{
    Context, DataSource, Diagnostic, Function, Model, Parsed, Partial, Result, async_trait,
};
use slipway_talos::factory::ImageFactory;
use url::{Position, Url};

use super::platforms::{BOARDS, NAMES, Offer, PLATFORMS};
use super::requests::release;
use crate::provider::Talos;

/// Where the Image Factory has the images of a schematic. It sends no request.
///
/// A login in the factory's URL is part of the download URLs, which are not marked as sensitive.
#[derive(Model)]
pub(crate) struct FactoryUrls {
    /// The release of Talos, such as `v1.12.6`.
    #[tf(check = is_version)]
    talos_version: String,
    /// The `id` of a `talos_image_factory_schematic`.
    #[tf(check = schematic_id)]
    schematic_id: String,
    /// The platform: `nocloud` for Proxmox. Set this or `sbc`.
    #[tf(one_of = &NAMES)]
    platform: Option<String>,
    /// The single-board computer, whose image is always for `arm64`.
    #[tf(one_of = BOARDS)]
    sbc: Option<String>,
    /// The processor's architecture.
    #[tf(default = "amd64", one_of = &["amd64", "arm64"])]
    architecture: String,
    /// What the platform lacks is null.
    #[tf(computed)]
    urls: Option<Urls>,
    /// Always empty.
    #[tf(computed)]
    id: Option<String>,
}

#[derive(Model, Default)]
pub(crate) struct Urls {
    /// The installer's image, for `install_image`.
    installer: Option<String>,
    /// The installer's image for Secure Boot.
    installer_secureboot: Option<String>,
    /// The ISO.
    iso: Option<String>,
    /// The ISO for Secure Boot.
    iso_secureboot: Option<String>,
    /// The disk image.
    disk_image: Option<String>,
    /// The disk image for Secure Boot.
    disk_image_secureboot: Option<String>,
    /// The iPXE script.
    pxe: Option<String>,
    /// The kernel, for `metal`.
    kernel: Option<String>,
    /// The kernel's command line, for `metal`.
    kernel_command_line: Option<String>,
    /// The initramfs, for `metal`.
    initramfs: Option<String>,
    /// The signed unified kernel image, for `metal`.
    uki: Option<String>,
}

/// siderolabs' provider builds URLs for a version that lacks its last numbers too.
fn is_version(version: String) -> Result<(), String> {
    let padded = [".0.0", ".0"].map(|zeros| release(format!("{version}{zeros}")));
    if padded.contains(&Ok(())) { Ok(()) } else { release(version) }
}

fn schematic_id(id: String) -> Result<(), String> {
    if id.len() == 64 && id.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')) {
        return Ok(());
    }
    Err(format!("{id:?} is not a schematic's ID, which is 64 hexadecimal digits in lower case."))
}

#[async_trait]
impl DataSource for FactoryUrls {
    type Provider = Talos;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        if let (Some(platform), Some(board)) = (config.get(Self::PLATFORM), config.get(Self::SBC))
            && platform.is_some() == board.is_some()
        {
            let error = Diagnostic::invalid("Set exactly one of `platform` and `sbc`.");
            cx.report(error.at(Self::PLATFORM));
        }
    }

    async fn read(self, talos: &Talos, cx: &Context) -> Result<Self> {
        if let Err(why) = release(self.talos_version.clone()) {
            cx.report(
                Diagnostic::warning("These URLs lead to no image", why).at(Self::TALOS_VERSION),
            );
        }
        Ok(Self { urls: Some(self.urls_at(&talos.factory)), id: Some(String::new()), ..self })
    }
}

impl FactoryUrls {
    fn urls_at(&self, factory: &ImageFactory) -> Urls {
        let (id, arch) = (self.schematic_id.as_str(), &self.architecture);
        let tag = format!("v{}", self.talos_version.trim_start_matches('v'));
        let scheme = factory.base.scheme();
        let host = &factory.base[Position::BeforeHost..Position::AfterPort];
        let installer = |kind: String| Some(format!("{host}/{kind}/{id}:{tag}"));
        let image = |file: String| Some(factory.url(&["image", id, &tag, &file]).into());

        let platform = PLATFORMS.iter().find(|(name, ..)| self.platform.as_deref() == Some(name));
        match platform {
            None => Urls {
                installer: installer("metal-installer".into()),
                disk_image: image("metal-arm64.raw.xz".into()),
                ..Urls::default()
            },
            Some(&(name, disk, offers)) => {
                let has = |offer| offers.contains(&offer);
                let (is_signed, is_metal) = (has(Offer::SecureBoot), name == "metal");
                let iso = has(Offer::Iso).then_some("iso");
                let plain = |suffix| image(format!("{name}-{arch}.{suffix}"));
                let signed = |suffix| image(format!("{name}-{arch}-secureboot.{suffix}"));
                let on_metal = |file| image(file).filter(|_| is_metal);
                Urls {
                    installer: installer(format!("{name}-installer")),
                    installer_secureboot: installer(format!("{name}-installer-secureboot"))
                        .filter(|_| is_signed),
                    iso: iso.and_then(plain),
                    iso_secureboot: iso.filter(|_| is_signed).and_then(signed),
                    disk_image: disk.and_then(plain),
                    disk_image_secureboot: disk.filter(|_| is_signed).and_then(signed),
                    pxe: has(Offer::Pxe)
                        .then(|| format!("{scheme}://pxe.{host}/pxe/{id}/{tag}/{name}-{arch}")),
                    kernel: on_metal(format!("kernel-{arch}")),
                    kernel_command_line: on_metal(format!("cmdline-metal-{arch}")),
                    initramfs: on_metal(format!("initramfs-{arch}.xz")),
                    uki: on_metal(format!("metal-{arch}-secureboot-uki.efi")),
                }
            }
        }
    }
}

/// Returns where an Image Factory has the images of a schematic, as `talos_image_factory_urls` does.
///
/// A data source that refers to a changing schematic is read only in the apply. This is known in
/// the plan, which can then check the upgrade and warn of it.
#[derive(Model)]
pub(crate) struct UrlsFunction {
    /// Such as `https://factory.talos.dev`. A function cannot read the provider's settings.
    factory_url: Parsed<Url>,
    /// The `id` of a `talos_image_factory_schematic`.
    #[tf(check = schematic_id)]
    schematic_id: String,
    /// The release of Talos, such as `v1.12.6`.
    #[tf(check = release)]
    talos_version: String,
    /// The platform: `nocloud` for Proxmox.
    #[tf(one_of = &NAMES)]
    platform: String,
    /// The processor's architecture.
    #[tf(one_of = &["amd64", "arm64"])]
    architecture: String,
}

impl Function for UrlsFunction {
    type Output = Urls;

    fn call(self) -> Result<Urls> {
        let Self { factory_url: Parsed(url), schematic_id, talos_version, architecture, .. } = self;
        let (platform, sbc, urls, id) = (Some(self.platform), None, None, None);
        let wanted =
            FactoryUrls { talos_version, schematic_id, platform, sbc, architecture, urls, id };
        Ok(wanted.urls_at(&ImageFactory::new(url).map_err(Diagnostic::invalid)?))
    }
}
