const PROTO_DIR: &str = "../../proto/talos";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={PROTO_DIR}");
    println!("cargo::rerun-if-changed=proto");
    let files = [
        "machine",
        "lifecycle",
        "events",
        "storage",
        "cosi",
        "resources",
        "diagnostics",
        "static_pods",
        "node",
    ];
    let descriptors =
        protox::compile(files.map(|name| format!("{name}.proto")), [PROTO_DIR, "proto"])?;
    // Only the messages: like Talos's apid, the lab routes a call before it decodes it.
    tonic_prost_build::configure()
        .build_client(false)
        .build_server(false)
        .include_file("talos.rs")
        .compile_fds(descriptors)?;
    Ok(())
}
