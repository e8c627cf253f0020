//! Learns the providers' names from their crates' folders.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=../../src/providers.rs");
    let folders = std::fs::read_dir("../../crates")?.flatten().map(|folder| folder.file_name());
    let mut names: Vec<_> = folders
        .filter_map(|name| Some(name.to_str()?.strip_prefix("provider-")?.to_owned()))
        .collect();
    names.sort();
    println!("cargo::rustc-env=PROVIDERS={}", names.join(" "));
    Ok(())
}
