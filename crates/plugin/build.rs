fn main() -> Result<(), Box<dyn std::error::Error>> {
    let files = ["../../proto/tfplugin6.proto", "../../proto/plugin_controller.proto"];
    for file in files {
        println!("cargo::rerun-if-changed={file}");
    }
    let descriptors = protox::compile(files, ["../../proto"])?;
    tonic_prost_build::configure().build_client(false).compile_fds(descriptors)?;
    Ok(())
}
