//! The ID of an import, such as `lab:101,102,103@192.0.2.13`.

use slipway_cluster_proxmox::ImportedVm;
use slipway_plugin::{Diagnostic, Result};

const MOST_VMS: usize = 5000;

pub fn parse(
    text: &str,
    is_name: fn(String) -> Result<(), String>,
) -> Result<(String, Vec<ImportedVm>)> {
    let invalid = |why: String| {
        let error = Diagnostic::error("Invalid import ID", why);
        error.advise("Write it as `NAME:VMID,...`, such as `lab:101,102,103`.")
    };
    let text = slipway_input::text(text).trim().trim_end_matches(',');
    let (name, list) =
        text.split_once(':').ok_or_else(|| invalid("The ID has no colon.".into()))?;
    is_name(name.trim().into()).map_err(invalid)?;
    let mut vms = Vec::<ImportedVm>::new();
    for entry in list.split(',').map(str::trim) {
        let (id, address) = entry.split_once('@').map_or((entry, None), |(id, it)| (id, Some(it)));
        let vm = id.trim().parse().ok().zip(address.map(|it| it.trim().parse()).transpose().ok());
        let (id, address) =
            vm.ok_or_else(|| invalid(format!("{entry:?} is neither a VM ID nor `VMID@ADDRESS`.")))?;
        if vms.iter().any(|it| it.id == id) {
            return Err(invalid(format!("The ID lists VM {id} twice.")));
        }
        if vms.len() == MOST_VMS {
            return Err(invalid(format!("The ID lists more than {MOST_VMS} VMs.")));
        }
        vms.push(ImportedVm { id, address });
    }
    Ok((name.trim().into(), vms))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::is_name;

    fn read(text: &str) -> std::result::Result<String, String> {
        let (name, vms) = parse(text, is_name).map_err(|it| format!("{it:?}"))?;
        Ok(format!("{name} {:?}", Vec::from_iter(vms.iter().map(|it| (it.id, it.address)))))
    }

    #[test]
    fn an_id_is_read_as_people_type_it() {
        for text in ["lab:101,102@192.0.2.12", "\u{feff} lab : 101,\r\n\t102 @ 192.0.2.12,\n"] {
            assert_eq!(read(text).unwrap(), "lab [(101, None), (102, Some(192.0.2.12))]");
        }
    }

    #[test]
    fn a_wrong_one_names_its_fault() {
        let many = Vec::from_iter((100..=100 + MOST_VMS).map(|it| it.to_string())).join(",");
        for (text, cause) in [
            ("101,102", "no colon"),
            ("lab:", "neither a VM ID"),
            ("lab:pve01/101", "pve01/101"),
            ("lab:101@cp1", "101@cp1"),
            ("lab:101 102", "101 102"),
            ("lab:101,101@192.0.2.11", "VM 101 twice"),
            ("My Lab:101", "lower-case"),
            (&format!("lab:{many}"), "more than 5000"),
        ] {
            assert!(read(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
