//! Turns the ONNX schema into borrowed views for the reader and field numbers for the writer.
#![cfg_attr(not(feature = "engine"), allow(dead_code, unused_imports))]

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;
use std::{env, fs};

const FOLDER: &str = "src/format/onnx";
const SCHEMA: &str = "schema.proto";

#[cfg(not(feature = "engine"))]
fn main() {}

#[cfg(feature = "engine")]
fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={FOLDER}/{SCHEMA}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut compiler = protox::Compiler::new([FOLDER])?;
    compiler.open_file(SCHEMA)?;

    let descriptors = out.join("schema.bin");
    fs::write(&descriptors, compiler.encode_file_descriptor_set())?;
    // The generator has Cargo watch this file. With today's date, it would make every build start over.
    fs::File::options().write(true).open(&descriptors)?.set_modified(UNIX_EPOCH)?;
    buffa_build::Config::new()
        .descriptor_set(descriptors)
        .files(&[SCHEMA])
        .preserve_unknown_fields(false)
        .generate_with_setters(false)
        .include_file("views.rs")
        .compile()?;

    let mut numbers = String::new();
    for message in compiler.descriptor_pool().all_messages() {
        writeln!(numbers, "pub mod r#{} {{", message.name().to_lowercase())?;
        for field in message.fields() {
            writeln!(numbers, "pub const {}: u32 = {};", field.name().to_uppercase(), field.number())?;
        }
        writeln!(numbers, "}}")?;
    }
    Ok(fs::write(out.join("fields.rs"), numbers)?)
}
