//! Writing a file that only its owner can read, that git ignores, and that has its name only once
//! it is whole.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use slipway_api::{Error, Kind, Result};
use tempfile::NamedTempFile;

/// Matches every file that we write. The folder may hold the user's own files too.
const IGNORED: &str = "*.snapshot*";

pub struct SnapshotDraft {
    folder: PathBuf,
    file: NamedTempFile,
}

impl SnapshotDraft {
    pub fn new(folder: &Path) -> Result<Self> {
        let file = make_folder(folder).and_then(|()| private_file(folder));
        Ok(Self { folder: folder.into(), file: file.map_err(|it| unwritable(folder, it))? })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|it| unwritable(&self.folder, it))
    }

    /// Names it `CLUSTER-TIME.snapshot` and then `suffix`, if `check` passes on what the disk has.
    pub fn keep(
        self,
        cluster: &str,
        suffix: &str,
        check: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<PathBuf> {
        let Self { folder, file } = self;
        file.as_file().sync_all().map_err(|it| unwritable(&folder, it))?;
        check(file.path()).map_err(|why| {
            Error::new(Kind::Unavailable, format!("the downloaded snapshot is damaged: {why}"))
        })?;
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        let name =
            format!("{cluster}-{time}").replace(|c: char| !c.is_alphanumeric() && c != '-', "");
        let path = folder.join(format!("{name}.snapshot{suffix}"));
        let kept = file.persist(&path).map_err(io::Error::from);
        kept.and_then(|_| std::path::absolute(path)).map_err(|it| unwritable(&folder, it))
    }
}

/// Saves what a restore needs beside a snapshot, under the snapshot's name and then `suffix`.
pub fn save_beside(snapshot: &Path, suffix: &str, text: &str) -> Result<()> {
    let folder = snapshot.parent().unwrap_or(snapshot);
    let mut path = snapshot.as_os_str().to_owned();
    path.push(suffix);
    let save = || {
        let mut file = private_file(folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(path)?.sync_all()
    };
    save().map_err(|it| unwritable(folder, it))
}

fn unwritable(folder: &Path, cause: io::Error) -> Error {
    Error::refused(format!("cannot save a snapshot in {}: {cause}", folder.display()))
}

fn make_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;

    let path = folder.join(".gitignore");
    let rules = fs::read_to_string(&path).unwrap_or_default();
    if rules.lines().any(|rule| rule == IGNORED) {
        return Ok(());
    }
    let mut file = fs::File::options().create(true).append(true).open(path)?;
    writeln!(file, "\n{IGNORED}")
}

fn private_file(folder: &Path) -> io::Result<NamedTempFile> {
    let file = NamedTempFile::with_suffix_in(".snapshot-draft", folder)?;
    // On Unix it is private as it is made.
    if cfg!(windows) {
        restrict_to_owner(file.path())?;
    }
    Ok(file)
}

/// On Windows: replaces the rights that a file has inherited from its folder. A rename keeps the new ones.
fn restrict_to_owner(path: &Path) -> io::Result<()> {
    // The SID of "Owner Rights", whose name depends on the system's language.
    let arguments = ["/inheritance:r", "/grant:r", "*S-1-3-4:F"];
    let output = Command::new("icacls").arg(path).args(arguments).output()?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!(
        "icacls could not restrict the file to its owner: {}",
        said.trim()
    )))
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn save(folder: &Path) -> PathBuf {
        let mut draft = SnapshotDraft::new(folder).unwrap();
        draft.append(b"data").unwrap();
        draft.keep("../my lab", "", |_| Ok(())).unwrap()
    }

    #[test]
    fn git_sees_the_users_files_and_no_snapshot_whether_or_not_the_folder_existed() {
        for rules in [None, Some(""), Some("notes.bak"), Some("*\n!*.tf\n!*.snapshot\n")] {
            let project = tempfile::tempdir().unwrap();
            let folder = project.path().join("snapshots");
            if let Some(rules) = rules {
                fs::create_dir(&folder).unwrap();
                fs::write(folder.join(".gitignore"), rules).unwrap();
            }
            let path = save(&folder);
            save_beside(&path, ".token", "secret").unwrap();
            let _unfinished = SnapshotDraft::new(&folder).unwrap();
            fs::write(folder.join("main.tf"), "").unwrap();

            let git = |arguments: &[&str]| {
                let ran = Command::new("git").current_dir(&project).args(arguments).output();
                String::from_utf8(ran.unwrap().stdout).unwrap()
            };
            git(&["init"]);
            let seen = git(&["status", "--porcelain", "--untracked-files=all"]);
            assert!(seen.contains("main.tf") && !seen.contains(".snapshot"), "{seen}");
        }
    }

    #[test]
    fn a_snapshot_and_its_keys_are_private_and_stay_in_their_folder() {
        let folder = tempfile::tempdir().unwrap();
        let path = save(folder.path());
        save_beside(&path, ".token", "secret").unwrap();
        assert_eq!(path.parent(), Some(folder.path()));
        for file in [path.clone(), path.with_extension("snapshot.token")] {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
        }
    }

    #[test]
    fn a_damaged_snapshot_leaves_no_file() {
        let folder = tempfile::tempdir().unwrap();
        let draft = SnapshotDraft::new(folder.path()).unwrap();
        let error =
            draft.keep("lab", "", |_| Err(io::Error::other("it is cut short"))).unwrap_err();
        assert!(error.is_transient() && error.message.ends_with("it is cut short"));
        let names = fs::read_dir(&folder).unwrap().map(|it| it.unwrap().file_name());
        assert_eq!(Vec::from_iter(names), [".gitignore"]);
    }
}
