//! The programs on a node, in the forms in which providers call them.

use std::mem::take;

use super::proxmox_tools;
use super::shell::Streams;
use crate::call::Call;
use crate::error::{ApiError, Result};

/// Returns the exit status.
pub(super) async fn run(
    root: &Call,
    name: &str,
    arguments: &[&str],
    umask: u32,
    streams: &mut Streams,
) -> Result<u32> {
    let number = |text: &str, radix| u32::from_str_radix(text, radix).map_err(ApiError::failed);
    let mut input = || take(&mut streams.input);
    match (name, arguments) {
        ("[", ["-z", text, "]"]) => return Ok((!text.is_empty()).into()),
        ("[", [left, "=", right, "]"]) => return Ok((left != right).into()),
        ("[", [left, "-eq", right, "]"]) => {
            return Ok((number(left, 10)? != number(right, 10)?).into());
        }
        ("[", [left, "-gt", right, "]"]) => {
            return Ok((number(left, 10)? <= number(right, 10)?).into());
        }
        ("id", ["-u"]) => streams.print("0"),
        ("echo", words) => streams.print(words.join(" ")),
        ("cat", []) => streams.output = input(),
        ("tee", [path]) => {
            streams.output = input();
            root.write_file(path, &streams.output, 0o666 & !umask)?;
        }
        ("wc", ["-c"]) => {
            let size = input().len();
            streams.print(size.to_string());
        }
        ("wc", ["-l"]) => {
            let count = input().iter().filter(|byte| **byte == b'\n').count();
            streams.print(count.to_string());
        }
        ("grep", [word]) if word.chars().all(char::is_alphanumeric) => {
            let text = String::from_utf8_lossy(&input()).into_owned();
            text.lines().filter(|line| line.contains(word)).for_each(|line| streams.print(line));
            return Ok(streams.output.is_empty().into());
        }
        ("cut", ["-d", separator, "-f", field]) => {
            let index = (number(field, 10)? as usize).wrapping_sub(1);
            for line in String::from_utf8_lossy(&input()).lines() {
                let part = line.split(separator).nth(index).unwrap_or_default();
                streams.print(if line.contains(separator) { part } else { line });
            }
        }
        ("chmod", [mode, path]) => root.set_mode(path, number(mode, 8)?)?,
        ("mv", [from, to]) => root.move_file(from, to)?,
        ("rm", ["-f", path]) => root.remove_file(path).unwrap_or_default(),
        ("pvesm", ["path", volid]) => {
            let (storage, name) = root.parse_volume(volid)?;
            streams.print(storage.path(&name));
        }
        ("qm", ["set", vmid, options @ ..]) => proxmox_tools::set(root, vmid, options).await?,
        ("qm", ["unlock", vmid]) => {
            proxmox_tools::set(root, vmid, &["--delete", "lock", "--skiplock", "1"]).await?
        }
        ("qm", ["disk", "import", vmid, path, storage, "-format" | "--format", format]) => {
            let call = root.about(&root.node, number(vmid, 10)?);
            proxmox_tools::import_disk(&call, path, storage, format, streams).await?;
        }
        _ => return Err(ApiError::not_simulated(format_args!("`{name} {}`", arguments.join(" ")))),
    }
    Ok(0)
}
