//! The name that a file gets on a storage.

use slipway_images::Compression;
use slipway_proxmox::VolumeId;

/// The endings that Proxmox demands of each content type. A snippet may have any.
pub(super) const ENDINGS: &[(&str, &[&str])] = &[
    ("iso", &[".iso", ".img"]),
    ("import", &[".qcow2", ".raw", ".vmdk", ".ova"]),
    ("vztmpl", &[".tar.gz", ".tar.xz", ".tar.zst", ".tar.bz2"]),
];

/// The file's ID, with its name cleaned as the server would clean it.
pub(super) fn file_id(storage: &str, content: &str, name: &str) -> Result<VolumeId, String> {
    let endings = ENDINGS.iter().find(|(kind, _)| *kind == content).map(|(_, endings)| *endings);
    // The server never sees the name of a file that goes over SSH.
    let marks = if endings.is_some() { "_.-" } else { "_.-+=@~" };
    let clean = name.replace(|c: char| !c.is_ascii_alphanumeric() && !marks.contains(c), "_");
    if let Some(endings) =
        endings.filter(|endings| !endings.iter().any(|end| clean.to_lowercase().ends_with(end)))
    {
        let endings = slipway_plugin::describe(endings);
        return Err(format!(
            "The name of a file of type `{content}` must end in {endings}, and {name:?} does not. Set `file_name`."
        ));
    }
    if clean.trim_matches('.').is_empty() {
        return Err("The file has no name. Set `file_name`.".into());
    }
    Ok(VolumeId::file(storage, content, &clean))
}

/// A disk image is of no use to Proxmox while it is compressed. A container template is.
pub(super) fn compression_of<'a>(
    source_name: &'a str,
    content: &str,
) -> (Option<Compression>, &'a str) {
    match Compression::from_name(source_name).filter(|_| matches!(content, "iso" | "import")) {
        Some((compression, plain)) => (Some(compression), plain),
        None => (None, source_name),
    }
}
