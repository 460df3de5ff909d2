//! Compiles `proto/` in pure Rust, so that building needs no `protoc`, and lists the dashboard's files.

use std::{env, error::Error, fs, path::PathBuf};

const ASSETS: &str = "server/web/assets";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    println!("cargo:rerun-if-changed=server/store/migrations");
    println!("cargo:rerun-if-changed={ASSETS}");

    // Only a development build has the switch with which a test turns the fence off.
    println!("cargo:rustc-check-cfg=cfg(dev_build)");
    if env::var("PROFILE")? == "debug" {
        println!("cargo:rustc-cfg=dev_build");
    }

    let mut files = fs::read_dir("proto/drover/v1")?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<PathBuf>, std::io::Error>>()?;
    files.sort();

    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_source_info(true).include_imports(true).open_files(files)?;

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptor.bin"), compiler.encode_file_descriptor_set())?;

    fs::write(out.join("assets.rs"), asset_table()?)?;

    let mut messages = tonic_prost_build::Config::new();
    messages.enable_type_names();
    tonic_prost_build::configure().compile_fds_with_config(compiler.file_descriptor_set(), messages)?;
    Ok(())
}

/// Returns Rust for a slice that holds the name and the text of each file that the server sends to browsers.
fn asset_table() -> Result<String, Box<dyn Error>> {
    let mut rows = String::new();
    for entry in walkdir::WalkDir::new(ASSETS).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|kind| kind == "js" || kind == "css" || kind == "svg") {
            let (name, file) = (path.strip_prefix(ASSETS)?, std::path::absolute(&path)?);
            rows += &format!("({name:?}, include_str!({file:?})),\n");
        }
    }
    Ok(format!("&[{rows}]"))
}
