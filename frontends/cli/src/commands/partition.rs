//! `subgraft partition`

use std::path::PathBuf;
use std::time::Instant;

use subgraft_driver::explain::Format;
use subgraft_driver::frontend::{check_targets, count, require_onnx, summary_lines};
use subgraft_driver::{Error, WriteOptions, write_model_with};

use crate::request_args::RequestArgs;
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The ONNX model, or MXNet symbol (.json), to partition
    model: PathBuf,

    /// Where to write the result, which may be MODEL itself
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Refer to external data that lies beside OUT already, and do not copy it. OUT then changes when that data does
    #[arg(long)]
    share_data: bool,

    /// Also write the report that `explain --json` prints
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,

    /// Write each partition as its own nodes, and not as a function, which few other tools read
    #[arg(long)]
    flat: bool,

    #[command(flatten)]
    request: RequestArgs,
}

pub(super) fn run(mut arguments: Arguments) -> Result<String, Error> {
    arguments.request.request.recut = true;
    let Arguments { model, request, output, share_data, report, flat } = &arguments;
    let start = Instant::now();
    terminal::stay_out_of([output].into_iter().chain(report));
    check_targets([output], request.files())?;
    let job = request.load(model)?;
    if *flat {
        require_onnx(&job.model, "--flat")?;
    }
    let mut caveats = job.caveats();
    let (mut partitioned, bridged) = match report {
        None => job.partition_with_hint()?,
        Some(path) => {
            check_targets([path], request.sources(model, &job.model).iter().chain([output]))?;
            let (partitioned, report) = job.explain()?;
            // The report goes first, so that a failure never follows the replacing of a model.
            Format::Json.write(&report, path)?;
            (partitioned, report.bridged_partitions)
        }
    };
    if let Some(bridged) = bridged.filter(|&bridged| bridged < partitioned.partitions().count()) {
        caveats.insert(0, format!("--bridge would give {}", count(bridged, "partition")));
    }
    if *flat {
        partitioned.flatten();
    }
    let options = WriteOptions { share_data: *share_data, ..WriteOptions::default() };
    write_model_with(&partitioned, output, &options)?;
    let mut lines = summary_lines(&partitioned, &caveats);
    // The process is about to end, which frees a large graph faster than its destructor does.
    std::mem::forget(partitioned);
    lines.push(format!("wrote {} in {:.1?}", output.display(), start.elapsed()));
    Ok(lines.join("\n"))
}
