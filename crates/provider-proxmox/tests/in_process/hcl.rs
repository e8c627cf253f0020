//! Pieces of configuration. The tests with real CLIs use them too.

/// `proxmox_vm.NAME`, which is named so and lies on `pve01`.
pub fn vm(name: &str, body: &str) -> String {
    format!(
        "resource \"proxmox_vm\" \"{name}\" {{\nname = \"{name}\"\nnode_name = \"pve01\"\n{body}\n}}\n"
    )
}

/// The same, as a clone of the template.
pub fn clone(name: &str, body: &str) -> String {
    vm(name, &format!("clone {{ vm_id = 9000 }}\n{body}"))
}

/// Nested blocks on one line, with `;` between arguments: `block("a.b", "x = 1; y = 2")`.
pub fn block(path: &str, arguments: &str) -> String {
    let nest = |inner, name| format!("{name} {{\n{inner}\n}}\n");
    path.rsplit('.').fold(arguments.replace("; ", "\n"), nest)
}

pub fn on_local(kind: &str, name: &str, arguments: &str) -> String {
    let arguments = format!(r#"node_name = "pve01"; datastore_id = "local"; {arguments}"#);
    block(&format!(r#"resource "proxmox_{kind}" "{name}""#), &arguments)
}

pub fn download(name: &str, content: &str, url: &str, more: &str) -> String {
    on_local(
        "download_file",
        name,
        &format!(r#"content_type = "{content}"; url = "{url}"; {more}"#),
    )
}
