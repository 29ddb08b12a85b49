//! Writes a synthetic graph as an ONNX file, for timing the whole command.
//!
//! `cargo run --release --example write_synthetic -- transformer 1000000 big.onnx`

use std::error::Error;

use subgraft::format::onnx;
use subgraft_tests::synthetic::Family;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let usage = format!("usage: write_synthetic {} NODES FILE", Family::ALL.map(Family::name).join("|"));
    let [name, nodes, path] = &arguments[..] else { return Err(usage.into()) };
    let family = Family::ALL.into_iter().find(|family| family.name() == *name).ok_or(usage)?;
    Ok(onnx::write(&family.graph(nodes.parse()?).into(), path)?)
}
