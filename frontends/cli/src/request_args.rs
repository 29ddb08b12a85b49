//! The flags that every command that partitions takes.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{ArgMatches, Args, Command, FromArgMatches};
use subgraft::{Model, Rule, Settings};
use subgraft_driver::frontend::add_samples;
use subgraft_driver::{Error, Job, Named, Request, read_model};

use crate::backend_args::BackendFlags;
use crate::runtime_args::RuntimeArgs;
use crate::size_args::SizeArgs;
use crate::values;

/// Flatten this into a command's arguments.
pub(crate) struct RequestArgs {
    pub(crate) request: Request,
    pub(crate) runtime: RuntimeArgs,
    sizes: SizeArgs,
    /// The flags that load the backends and ONNX Runtime, with their values as typed.
    pub(crate) loading: Vec<(&'static str, String)>,
}

#[derive(Args)]
struct SharedFlags {
    #[command(flatten)]
    backends: BackendFlags,

    #[command(flatten)]
    sizes: SizeArgs,

    /// Bake the sizes from --dim and --inputs into the model. Otherwise they only guide planning
    #[arg(long)]
    fix_dims: bool,

    #[command(flatten)]
    runtime: RuntimeArgs,

    /// Make only partitions whose nodes are connected
    #[arg(long)]
    connected: bool,

    /// Rewrite operators where that gives fewer partitions, or offloads more arithmetic
    #[arg(long)]
    bridge: bool,

    /// Give up partitions with fewer nodes
    #[arg(long, value_name = "N")]
    min_nodes: Option<usize>,

    /// Cut partitions with more nodes
    #[arg(long, value_name = "N")]
    max_nodes: Option<NonZeroUsize>,

    /// Pass a setting to every backend. Repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::option)]
    option: Vec<(String, String)>,

    /// Keep nodes on the host: GLOB, op:OPERATOR or after:NODES. Repeatable
    #[arg(long, value_name = "NODES")]
    exclude: Vec<String>,

    /// Offer nodes to this backend alone. Repeatable; the last --pin or --exclude that matches holds
    #[arg(long, value_name = "NODES=BACKEND", value_parser = values::pin)]
    pin: Vec<Rule>,
}

impl RequestArgs {
    pub(crate) fn load(&self, path: &Path) -> Result<Job, Error> {
        Ok(self.load_with_inputs(path)?.0)
    }

    /// The job, and the inputs if any are given.
    pub(crate) fn load_with_inputs(&self, path: &Path) -> Result<(Job, Option<Vec<Named>>), Error> {
        let model = read_model(path)?;
        let inputs = self.sizes.inputs()?;
        let mut request = self.request.clone();
        add_samples(&mut request.settings.sizes, inputs.as_deref().unwrap_or_default())?;
        let is_static = model.graph().inputs().all(|input| input.ty().is_static());
        if request.fix_dims && request.settings.sizes.is_empty() && !is_static {
            let message = "--fix-dims needs sizes for this model, from --dim or --inputs".into();
            return Err(Error::Worded { message, is_usage: true });
        }
        Ok((request.prepare(model)?, inputs))
    }

    /// The files that these flags name. A partitioned model may replace its original, but none of these.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let backends = self.request.backend_files().map(PathBuf::from);
        backends.chain(self.sizes.files()).chain(self.runtime.library()).collect()
    }

    /// All files that are read for the `model` at `path`.
    pub(crate) fn sources(&self, path: &Path, model: &Model) -> Vec<PathBuf> {
        self.request.sources(path, model).map(PathBuf::from).chain(self.files()).collect()
    }
}

impl FromArgMatches for RequestArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = SharedFlags::from_arg_matches(matches)?;
        let positions = |flag| matches.indices_of(flag).into_iter().flatten();
        let exclusions =
            flags.exclude.iter().map(|nodes| Rule { nodes: nodes.as_str().into(), backend: None });
        let mut rules: Vec<_> =
            positions("exclude").zip(exclusions).chain(positions("pin").zip(flags.pin)).collect();
        rules.sort_by_key(|&(position, _)| position);

        let mut settings = Settings::default();
        settings.rules = rules.into_iter().map(|(_, rule)| rule).collect();
        settings.options = flags.option.into_iter().collect();
        settings.bridge = flags.bridge;
        settings.connected = flags.connected;
        settings.min_nodes = flags.min_nodes;
        settings.max_nodes = flags.max_nodes.map(usize::from);
        settings.sizes = flags.sizes.stated();
        let backends = flags.backends.choices(matches, &flags.runtime)?;
        let request = Request { backends, settings, fix_dims: flags.fix_dims, ..Request::default() };
        let mut loading = Vec::new();
        for flag in ["backend", "ops", "provider", "option", "onnxruntime"] {
            let values = matches.get_raw(flag).into_iter().flatten();
            loading.extend(values.map(|value| (flag, value.display().to_string())));
        }
        Ok(Self { request, sizes: flags.sizes, runtime: flags.runtime, loading })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|request| *self = request)
    }
}

impl Args for RequestArgs {
    fn augment_args(command: Command) -> Command {
        SharedFlags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        SharedFlags::augment_args_for_update(command)
    }
}
