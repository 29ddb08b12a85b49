//! `subgraft compile`

use std::path::PathBuf;
use std::time::Instant;

use subgraft_driver::frontend::{check_targets, write_onnx};
use subgraft_driver::{Error, WriteOptions};

use crate::run_args::LowerArgs;
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    shared: LowerArgs,

    /// Where to write the compiled model
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

pub(super) fn run(Arguments { shared, output }: &Arguments) -> Result<String, Error> {
    let start = Instant::now();
    terminal::stay_out_of([output]);
    let (job, _) = shared.job()?;
    // Unlike a partitioned model, a compiled one cannot stand in for its original.
    check_targets([output], shared.request.sources(&shared.model, &job.model))?;
    let compiled = job.compile()?;
    write_onnx(&compiled.model, output, &WriteOptions::default())?;
    let mut lines = compiled.summary;
    lines.push(format!("wrote {} in {:.1?}", output.display(), start.elapsed()));
    Ok(lines.join("\n"))
}
