//! The commands. Each has a file, unless it is only a call of a library.

mod backends;
mod check_backend;
mod compile;
mod explain;
mod fit;
mod partition;
mod run;
mod split;
mod verify;

use clap::CommandFactory;
use subgraft_driver::{Error, program_notes};

use crate::terminal::noted;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Fuse the parts of a model that backends can take, and write the result
    #[command(after_help = "Example:\n  subgraft partition model.onnx --ops Conv,Relu -o out.onnx")]
    Partition(partition::Arguments),
    /// Compile the partitions of a model, and write it with their kernels in it
    #[command(after_help = "Example:\n  subgraft compile model.onnx --backend elementwise -o compiled.onnx")]
    Compile(compile::Arguments),
    /// Rewrite a model until a real execution provider takes as much of it as it can
    #[command(after_help = "Example:\n  subgraft fit model.onnx --provider qnn --option soc_model=60 \
                            --option htp_arch=73 --inputs in.npz -o fitted.onnx")]
    Fit(fit::Arguments),
    #[command(name = subgraft_driver::frontend::SERVE, hide = true)]
    ServeProvider,
    /// Say why nodes stay on the host, and what would give fewer partitions
    #[command(after_help = "Example:\n  subgraft explain model.onnx --backend coreml --html report.html")]
    Explain(explain::Arguments),
    /// Write partitions, pipeline stages or the parts between named values as models of their own
    #[command(after_help = "Examples:\n  subgraft split model.onnx --ops Conv,Relu -o stages\n  \
                            subgraft split model.onnx --stages 4 -o stages")]
    Split(split::Arguments),
    /// Print the instructions that run a partitioned model, and their memory plan
    #[command(after_help = "Example:\n  subgraft lower model.onnx --backend elementwise")]
    Lower(crate::run_args::LowerArgs),
    /// Run a partitioned model
    #[command(
        after_help = "Example:\n  subgraft run model.onnx --backend elementwise --inputs in.npz -o out.npz"
    )]
    Run(run::Arguments),
    /// Check each partition against ONNX Runtime, on the inputs that it gets in the original model
    #[command(after_help = "Example:\n  subgraft verify model.onnx --backend elementwise")]
    Verify(verify::Arguments),
    /// Test a backend on generated graphs, and shrink a failure to a minimal model
    #[command(after_help = "Example:\n  subgraft check-backend ./libadd_relu.so --graphs 1000")]
    CheckBackend(check_backend::Arguments),
    #[command(name = check_backend::CHILD, hide = true)]
    ServeChecks,
    /// List the built-in backends, and the ways to name others
    #[command(after_help = "Example:\n  subgraft backends")]
    Backends,
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Example:\n  source <(subgraft completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Runs the command, and gives the text for standard output.
    pub(crate) fn run(self) -> Result<String, Error> {
        match self {
            Self::Partition(arguments) => partition::run(arguments),
            Self::Compile(arguments) => compile::run(&arguments),
            Self::Fit(arguments) => fit::run(arguments),
            Self::ServeProvider => subgraft_driver::frontend::serve(),
            Self::Explain(arguments) => explain::run(&arguments),
            Self::Split(arguments) => split::run(&arguments),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Arguments::command(), "subgraft", &mut script);
                Ok(String::from_utf8_lossy(&script).trim_end().into())
            }
            Self::Lower(arguments) => {
                let program = arguments.job()?.0.lower()?;
                Ok(noted(vec![program.to_string().trim_end().into()], &program_notes(&program)))
            }
            Self::Run(arguments) => run::run(&arguments),
            Self::Verify(arguments) => verify::run(&arguments),
            Self::CheckBackend(arguments) => check_backend::run(arguments),
            Self::ServeChecks => subgraft_driver::conformance::serve(),
            Self::Backends => Ok(backends::run()),
        }
    }
}
