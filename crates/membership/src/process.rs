//! Names this process, so that the next one on this machine can tell that it has ended.

use std::fs;
use std::path::Path;

/// Such as `1234@BOOT/NAMESPACE`. After the `@` there is nothing on a system without `/proc`.
pub fn own_name() -> String {
    format!("{}@{}", std::process::id(), process_table().unwrap_or_default())
}

/// `false` for a process of another machine, which cannot be seen from here.
pub fn has_ended(name: &str) -> bool {
    name.split_once('@').is_some_and(|(id, table)| {
        let is_ours = process_table().is_some_and(|own| own == table);
        is_ours
            && id.parse::<u32>().is_ok()
            && fs::read_link(Path::new("/proc").join(id).join("ns/pid"))
                .is_err_and(|it| it.kind() == std::io::ErrorKind::NotFound)
    })
}

fn process_table() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{}/{}", boot.trim(), fs::read_link("/proc/self/ns/pid").ok()?.display()))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_of_this_machine_is_known_to_have_ended() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        let (id, table) = (child.id(), process_table().unwrap());
        assert!(has_ended(&format!("{id}@{table}")));
        for name in [own_name(), format!("{id}@another"), format!("{id}@"), "an operator".into()] {
            assert!(!has_ended(&name), "{name}");
        }
    }
}
