//! ISOs and disk images: a mebibyte of nothing, with a label that the Proxmox simulator reads.

use std::io::{self, Read};

use axum::http::StatusCode;

use crate::refusal::Refusal;

const SIZE: usize = 1 << 20;
const LABEL_AT: usize = 512;

pub(crate) struct Image<'a> {
    platform: &'a str,
    is_qcow2: bool,
    compression: Option<&'a str>,
}

impl<'a> Image<'a> {
    /// Reads a name such as `nocloud-amd64-secureboot.raw.xz`.
    pub fn named(path: &'a str) -> Result<Self, Refusal> {
        let invalid = |what: &str, text: &str| {
            Err((
                StatusCode::BAD_REQUEST,
                format!("error parsing profile from path: invalid {what}: {text:?}"),
            ))
        };
        let (stem, suffix) = path.split_once('.').unwrap_or((path, ""));
        let (format, compression) =
            suffix.split_once('.').map_or((suffix, None), |(a, b)| (a, Some(b)));
        let is_boot_asset =
            ["kernel-", "cmdline-", "initramfs-"].iter().any(|it| stem.starts_with(it));
        match (format, compression) {
            ("iso", None) | ("raw" | "qcow2", None | Some("xz" | "zst" | "gz")) => {}
            ("vhd" | "ova" | "efi" | "tar", _) | (_, Some("tar.gz")) => {
                return Err(not_built(path));
            }
            _ if is_boot_asset => return Err(not_built(path)),
            _ => return invalid("profile path", path),
        }
        match stem.strip_suffix("-secureboot").unwrap_or(stem).rsplit_once('-') {
            Some((platform, "amd64" | "arm64" | "x86_64" | "i386")) => {
                Ok(Self { platform, is_qcow2: format == "qcow2", compression })
            }
            Some((_, architecture)) => invalid("architecture", architecture),
            None => invalid("platform-arch", stem),
        }
    }

    pub fn build(&self, id: &str, tag: &str) -> io::Result<Vec<u8>> {
        let mut bytes = if self.is_qcow2 { qcow2_header() } else { Vec::new() };
        bytes.resize(LABEL_AT, 0);
        bytes.extend(format!("slipway-lab image: talos-{tag}-{}-{id}\n", self.platform).bytes());
        bytes.resize(SIZE, 0);
        let plain = bytes.as_slice();
        let mut reader: Box<dyn Read> = match self.compression {
            None => Box::new(plain),
            Some("xz") => Box::new(liblzma::read::XzEncoder::new(plain, 0)),
            Some("zst") => Box::new(zstd::stream::read::Encoder::new(plain, 1)?),
            Some(_) => Box::new(flate2::read::GzEncoder::new(plain, flate2::Compression::fast())),
        };
        let mut packed = Vec::new();
        reader.read_to_end(&mut packed)?;
        Ok(packed)
    }
}

fn not_built(path: &str) -> Refusal {
    let why = format!("the lab builds only ISO, raw and qcow2 images, not {path:?}");
    (StatusCode::NOT_IMPLEMENTED, why)
}

/// The magic, version 2, no backing file, clusters of 8 KiB, and the size that a guest sees.
fn qcow2_header() -> Vec<u8> {
    let size = (SIZE as u64).to_be_bytes();
    [b"QFI\xfb", &2_u32.to_be_bytes()[..], &[0; 12], &13_u32.to_be_bytes(), &size].concat()
}
