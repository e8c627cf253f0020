use slipway_plugin::{
    Context, DataSource, Diagnostic, Function, Model, Parsed, Partial, Result, async_trait,
};
use slipway_talos::factory::ImageFactory;
use url::{Position, Url};

use super::platforms::{BOARDS, NAMES, Offer, PLATFORMS};
use super::requests::release;
use crate::provider::Talos;

/// Builds the URLs of a schematic's images in the Talos Image Factory. It sends no request.
///
/// If the factory's URL contains credentials, the download URLs contain them too, and are not
/// marked as sensitive.
#[derive(Model)]
pub(crate) struct FactoryUrls {
    /// The Talos release, such as `v1.12.6`.
    #[tf(check = is_version)]
    talos_version: String,
    /// The ID of the schematic, usually `id` of a `talos_image_factory_schematic`.
    #[tf(check = schematic_id)]
    schematic_id: String,
    /// The platform that the images are for. Use `nocloud` for Proxmox VE. Set either this or
    /// `sbc`.
    #[tf(one_of = &NAMES)]
    platform: Option<String>,
    /// The single-board computer that the image is for. Its image is always for `arm64`. Set either
    /// this or `platform`.
    #[tf(one_of = BOARDS)]
    sbc: Option<String>,
    /// The CPU architecture of the images.
    #[tf(default = "amd64", one_of = &["amd64", "arm64"])]
    architecture: String,
    /// The locations of the images. A kind of image that the platform does not have is null.
    #[tf(computed)]
    urls: Option<Urls>,
    /// Always an empty string.
    #[tf(computed)]
    id: Option<String>,
}

#[derive(Model, Default)]
pub(crate) struct Urls {
    /// The installer's container image, for `install_image`.
    installer: Option<String>,
    /// The installer's container image for Secure Boot.
    installer_secureboot: Option<String>,
    /// The URL of the ISO.
    iso: Option<String>,
    /// The URL of the ISO for Secure Boot.
    iso_secureboot: Option<String>,
    /// The URL of the disk image.
    disk_image: Option<String>,
    /// The URL of the disk image for Secure Boot.
    disk_image_secureboot: Option<String>,
    /// The URL of the iPXE script.
    pxe: Option<String>,
    /// The URL of the kernel, for the `metal` platform only.
    kernel: Option<String>,
    /// The URL of the kernel command line, for the `metal` platform only.
    kernel_command_line: Option<String>,
    /// The URL of the initramfs, for the `metal` platform only.
    initramfs: Option<String>,
    /// The URL of the signed unified kernel image (UKI), for the `metal` platform only.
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
                Diagnostic::warning("No image exists at these URLs", why).at(Self::TALOS_VERSION),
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

/// Returns the URLs of a schematic's images in an Image Factory, as the `talos_image_factory_urls`
/// data source does.
///
/// When a schematic changes, Terraform reads a data source that refers to it only during the apply.
/// This function's result is known during the plan, so the plan can check the upgrade and warn
/// about it.
#[derive(Model)]
pub(crate) struct UrlsFunction {
    /// The URL of the Image Factory, such as `https://factory.talos.dev`. It is an argument because
    /// a function cannot read the provider's settings.
    factory_url: Parsed<Url>,
    /// The ID of the schematic, usually `id` of a `talos_image_factory_schematic`.
    #[tf(check = schematic_id)]
    schematic_id: String,
    /// The Talos release, such as `v1.12.6`.
    #[tf(check = release)]
    talos_version: String,
    /// The platform that the images are for. Use `nocloud` for Proxmox VE.
    #[tf(one_of = &NAMES)]
    platform: String,
    /// The CPU architecture of the images.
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
