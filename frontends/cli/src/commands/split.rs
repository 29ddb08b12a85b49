//! `subgraft split`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use bytesize::ByteSize;
use clap::ArgGroup;
use subgraft::{Balance, Pipeline};
use subgraft_driver::Error;
use subgraft_driver::frontend::count;
use subgraft_driver::split::{Cut, Manifest, Split, StageEntry};

use crate::backend_args;
use crate::request_args::RequestArgs;
use crate::terminal::noted;

/// Enough to see a pattern, and few enough to read.
const MOST_LISTED: usize = 20;

const BACKEND_FLAGS: [&str; 10] = [
    "backend",
    "ops",
    "provider",
    "connected",
    "bridge",
    "min_nodes",
    "max_nodes",
    "option",
    "exclude",
    "pin",
];

#[derive(clap::Args)]
#[command(
    mut_group(backend_args::GROUP, |group| group.required(false)),
    group = ArgGroup::new("way").args(["backend", "ops", "provider", "stages", "max_bytes", "cut", "from", "to"]).multiple(true).required(true),
    group = ArgGroup::new("pipeline").args(["stages", "max_bytes", "balance"]).multiple(true).conflicts_with_all(BACKEND_FLAGS),
    group = ArgGroup::new("piece").args(["from", "to"]).multiple(true).conflicts_with_all(BACKEND_FLAGS).conflicts_with("pipeline"),
)]
pub(crate) struct Arguments {
    /// The ONNX model to split
    model: PathBuf,

    /// The folder for the stages and manifest.json. An earlier split there is replaced
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Cut into this many balanced pipeline stages, with no backend
    #[arg(long, value_name = "N")]
    stages: Option<NonZeroUsize>,

    /// Cut into pipeline stages with at most this much weight in each, such as 500MB or 2GiB
    #[arg(long, value_name = "SIZE")]
    max_bytes: Option<ByteSize>,

    /// What pipeline stages get equal shares of
    #[arg(long, value_name = "WHAT", value_parser = ["weights", "arithmetic"], default_value = "weights")]
    balance: String,

    /// End a stage at these values, with commas between. Repeatable, in running order
    #[arg(long, value_name = "VALUES", conflicts_with_all = BACKEND_FLAGS, conflicts_with_all = ["pipeline", "piece"])]
    cut: Vec<String>,

    /// Write only the piece that starts at these values [default: the model's inputs]
    #[arg(long, value_name = "VALUES")]
    from: Vec<String>,

    /// Write only the piece that ends at these values [default: the model's outputs]
    #[arg(long, value_name = "VALUES")]
    to: Vec<String>,

    #[command(flatten)]
    request: RequestArgs,
}

impl Arguments {
    fn cut(&self) -> Cut {
        if !self.request.request.backends.is_empty() {
            Cut::Partitions
        } else if !self.cut.is_empty() {
            Cut::At(self.cut.iter().map(|values| vec![values.clone()]).collect())
        } else if !self.from.is_empty() || !self.to.is_empty() {
            Cut::Between { inputs: self.from.clone(), outputs: self.to.clone() }
        } else {
            let max_bytes = self.max_bytes.map(|size| size.as_u64());
            let balance = if self.balance == "arithmetic" { Balance::Arithmetic } else { Balance::Weights };
            Cut::Pipeline(Pipeline { stages: self.stages, max_bytes, balance })
        }
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<String, Error> {
    let start = Instant::now();
    let Arguments { model, output, request, .. } = arguments;
    let Split { manifest, notes, .. } = request.load(model)?.split(arguments.cut(), output, Some(model))?;

    let (listed, rest) = manifest.stages.split_at(manifest.stages.len().min(MOST_LISTED));
    let width = listed.iter().map(|stage| stage.file.len()).max().unwrap_or(0);
    let mut lines: Vec<_> = listed.iter().map(|stage| describe(stage, &manifest, width)).collect();
    lines.extend((!rest.is_empty()).then(|| format!("and {} more", rest.len())));
    let (stages, path) = (count(manifest.stages.len(), "stage"), output.join(Manifest::FILE));
    lines.push(format!("wrote {stages} and {} in {:.1?}", path.display(), start.elapsed()));
    Ok(noted(lines, &notes))
}

fn describe(stage: &StageEntry, manifest: &Manifest, width: usize) -> String {
    let files = manifest.files.iter().filter(|(name, _)| name.starts_with(&stage.file));
    let size = ByteSize(files.map(|(_, file)| file.bytes).sum()).display().si().to_string();
    let (inputs, outputs) = (count(stage.inputs.len(), "input"), count(stage.outputs.len(), "output"));
    format!("{:width$} {size:>9}  {inputs}, {outputs}", stage.file)
}
