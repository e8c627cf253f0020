//! List and Read, over the few real files that a node has.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use tonic::Status;
use walkdir::{DirEntry, WalkDir};

use super::call::unknown;
use crate::Node;
use crate::proto::common::Data;
use crate::proto::machine::{FileInfo, ListRequest, ReadRequest, list_request};

const CHUNK: usize = 1 << 20;
/// Go's `fs.ModeDir`.
const MODE_DIR: u32 = 1 << 31;

pub(super) fn list(node: &Node, request: &ListRequest) -> Result<Vec<FileInfo>, Status> {
    let name = format!("/{}", request.root.trim_matches('/'));
    let root = locate(node, &name)
        .ok_or_else(|| Status::unknown(format!("lstat {name}: no such file or directory")))?;
    let depth = match usize::try_from(request.recursion_depth) {
        _ if !request.recurse => 1,
        Ok(depth @ 1..) => depth,
        _ => usize::MAX,
    };
    let is_wanted = |file: &FileInfo| {
        let kind =
            if file.is_dir { list_request::Type::Directory } else { list_request::Type::Regular };
        request.types.is_empty() || request.types.contains(&kind.into())
    };
    // A file that etcd removes during the walk is left out.
    let entries = WalkDir::new(&root).max_depth(depth).sort_by_file_name().into_iter().flatten();
    Ok(entries.filter_map(|entry| describe(&entry, &root, &name)).filter(is_wanted).collect())
}

fn describe(entry: &DirEntry, root: &Path, root_name: &str) -> Option<FileInfo> {
    let metadata = entry.metadata().ok()?;
    let relative = entry.path().strip_prefix(root).ok()?.to_str()?;
    let (name, relative_name) = match relative {
        "" if metadata.is_dir() => (root_name.to_owned(), "."),
        "" => (root_name.to_owned(), entry.file_name().to_str()?),
        _ => (format!("{}/{relative}", root_name.trim_end_matches('/')), relative),
    };
    Some(FileInfo {
        name,
        relative_name: relative_name.to_owned(),
        size: metadata.len().try_into().ok()?,
        mode: metadata.mode() & 0o777 | if metadata.is_dir() { MODE_DIR } else { 0 },
        modified: metadata.mtime(),
        is_dir: metadata.is_dir(),
        ..FileInfo::default()
    })
}

pub(super) fn read(node: &Node, request: &ReadRequest) -> Result<Vec<Data>, Status> {
    let name = &request.path;
    // Up to 1.9, STATE stays mounted.
    if name == "/system/state/config.yaml" && !node.read(|state| state.boot.release.is_from(10)) {
        let bytes = node.read(|state| state.disk.config.text.clone().into());
        return Ok(vec![Data { metadata: None, bytes }]);
    }
    let path = locate(node, name)
        .ok_or_else(|| Status::not_found(format!("stat {name}: no such file or directory")))?;
    if !path.is_file() {
        return Err(Status::unknown("path must be a regular file"));
    }
    let contents = fs::read(path).map_err(unknown)?;
    Ok(contents.chunks(CHUNK).map(|chunk| Data { metadata: None, bytes: chunk.to_vec() }).collect())
}

/// Resolves `..` as a kernel does at its root, so no path leads out to the host's files.
fn locate(node: &Node, name: &str) -> Option<PathBuf> {
    let mut inside = PathBuf::new();
    for component in Path::new(name).components() {
        match component {
            Component::Normal(part) => inside.push(part),
            Component::ParentDir => drop(inside.pop()),
            _ => {}
        }
    }
    let is_hidden = inside.starts_with("var") && !node.read(|state| state.boot.var_mounted);
    Some(node.path(inside.to_str()?)).filter(|path| !is_hidden && path.exists())
}
