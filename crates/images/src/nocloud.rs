use hadris_fs::{Content, Node, Tree};
use hadris_iso::{IsoId, IsoOptions};
use slipway_api::{Error, Kind, Result};

/// Joliet's limit.
const LONGEST_NAME: usize = 64;

/// Builds the CD-ROM that cloud-init's and Talos's NoCloud sources look for: ISO 9660, labelled
/// `cidata`, with the exact names in both Rock Ridge and Joliet. The same files give the same bytes.
pub fn nocloud_iso(files: &[(&str, &[u8])]) -> Result<Vec<u8>> {
    let mut tree = Tree::new();
    for &(name, content) in files {
        let refused = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("cannot put {name:?} in a NoCloud image: {cause}"))
        };
        let portable = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it));
        if !portable || name.len() > LONGEST_NAME {
            let rule = format!("a name has up to {LONGEST_NAME} letters, digits, '-', '_' or '.'");
            return Err(refused(&rule));
        }
        let file = Node::file(Content::bytes(content.to_vec()));
        tree.insert(name, file).map_err(|cause| refused(&cause))?;
    }
    let options =
        IsoOptions::default().with_id(IsoId::Volume, "cidata").with_joliet().with_rock_ridge();
    let mut image = Vec::new();
    hadris_iso::sync::write(&mut image, &tree, &options)
        .map_err(|cause| Error::new(Kind::Failed, &cause).with_cause(cause))?;
    Ok(image)
}
