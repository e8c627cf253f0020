const PROTO_DIR: &str = "../../proto/talos";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={PROTO_DIR}");
    let sources = [
        "machine",
        "lifecycle",
        "events",
        "diagnostics",
        "storage",
        "cosi",
        "resources",
        "static_pods",
    ]
    .map(|name| format!("{name}.proto"));
    // `Connection` makes every call in one of two ways, so it needs no generated client.
    let messages_only = tonic_prost_build::configure().build_client(false).build_server(false);
    let with_serde = messages_only.type_attribute("DiskSpec", "#[derive(serde::Serialize)]");
    Ok(with_serde.include_file("talos.rs").compile_fds(protox::compile(sources, [PROTO_DIR])?)?)
}
