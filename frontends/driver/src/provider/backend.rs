//! A provider as a backend, with its real verdicts and its real kernels.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use subgraft::adapter::{InnerShapes, piece_for_provider};
use subgraft::graph::{Extract, NodeId, ValueId};
use subgraft::infer::infer;
use subgraft::runtime::{Input, Kernel, Output};
use subgraft::{Backend, FusedNode, HookError, Model, Options, Subgraph, SubgraphProperty};

use super::connection::has_contexts;
use super::protocol::{Layout, Question, Reply, Task};
use super::{Beliefs, Connection, Verdicts, working_nodes};
use crate::Error;
use crate::words::count;

pub(crate) struct ProviderBackend {
    beliefs: Beliefs,
    caveat: Option<String>,
    model: Model,
    next_key: AtomicU64,
}

impl ProviderBackend {
    /// Asks the provider about `model`, once.
    pub(crate) fn new(connection: Connection, model: &Model) -> Result<Self, Error> {
        let _span = tracing::info_span!("ask the provider").entered();
        let mut model = model.clone();
        model.inner_shapes = InnerShapes::AsRead;
        infer(&mut model);
        model.name_nodes();
        let mut beliefs = Beliefs::new(connection.into(), &model);
        if has_saved_kernels(&model) {
            return Ok(Self { beliefs, caveat: None, model, next_key: 0.into() });
        }
        let caveat = match beliefs.connection.assign(&model) {
            Ok(assignment) => {
                beliefs.verdicts = Verdicts::of(model.graph(), &assignment).into();
                let partitions = count(assignment.partitions.len(), "partition");
                beliefs
                    .connection
                    .compiles
                    .then(|| format!("by itself, it makes {partitions} of the original"))
            }
            Err(refusal) => {
                beliefs
                    .connection
                    .load_on_host(&model)
                    .map_err(|cause| Error::Unloadable(cause.to_string()))?;
                Some(format!(
                    "it does not compile this model, so each node was tried alone: {refusal}; try `fit`"
                ))
            }
        };
        Ok(Self { beliefs, caveat, model, next_key: 0.into() })
    }
}

impl Backend for ProviderBackend {
    fn name(&self) -> &str {
        &self.beliefs.connection.name
    }

    fn caveat(&self) -> Option<&str> {
        self.caveat.as_deref()
    }

    fn gives_only_verdicts(&self) -> bool {
        true
    }

    fn properties(&self, _: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        Ok(vec![Box::new(self.beliefs.clone())])
    }

    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        _: &FusedNode,
        options: &Options,
    ) -> Result<Option<Box<dyn Kernel>>, HookError> {
        let connection = self.beliefs.connection.clone();
        let working: HashSet<_> = working_nodes(subgraph.graph()).into_iter().map(NodeId::from).collect();
        let mut piece = piece_for_provider(&self.model, subgraph, |node| !working.contains(&node));
        piece.model.name_nodes();
        if options.will_save && connection.compiles {
            // With no input, all of it folds, and the provider gets nothing.
            if !piece.inputs.is_empty() && !has_contexts(&piece.model) {
                let Some(compiled) = connection.save(&piece.model)? else { return Ok(None) };
                piece.model = compiled;
            }
            return Ok(Some(Box::new(Saved(piece))));
        }
        let port_of: HashMap<_, _> = subgraph.inputs().map(ValueId::from).zip(0..).collect();
        let ports = piece.inputs.iter().map(|input| port_of.get(input).copied()).collect::<Option<_>>();
        let ports = ports.ok_or("one of its operands follows from a shape that is not known")?;
        let key = self.next_key.fetch_add(1, Ordering::Relaxed);
        connection.ask(&piece.model, Question::Keep(key))?;
        Ok(Some(Box::new(Remote { connection, model: piece.model, ports, key })))
    }

    fn check_compiled(&self, compiled: &Model) -> Result<(), HookError> {
        let connection = &self.beliefs.connection;
        if !connection.compiles || has_saved_kernels(compiled) {
            return Ok(());
        }
        let Err(cause) = connection.assign(compiled) else { return Ok(()) };
        if has_contexts(compiled) {
            return Err(format!("it cannot load the compiled model: {cause}").into());
        }
        Err(format!("it compiles none of its partitions: {cause}; try `fit` first").into())
    }
}

/// Such a model cannot be put to the provider whole: the kernels of other backends load only in Subgraft.
fn has_saved_kernels(model: &Model) -> bool {
    model.graph().nodes().any(|node| node.saved_kernel().is_some())
}

/// The provider's own compiled model of a partition.
struct Saved(Extract);

impl Kernel for Saved {
    fn run(&self, _: &[Input<'_>], _: &mut [Output<'_>]) -> Result<(), HookError> {
        Err("the partition was compiled only to be saved".into())
    }

    fn compiled_model(&self) -> Option<Extract> {
        Some(self.0.clone())
    }
}

/// A session in the provider's process.
struct Remote {
    connection: Arc<Connection>,
    model: Model,
    /// For each input of the model, its position among the kernel's operands. The others are constants.
    ports: Vec<usize>,
    key: u64,
}

impl Kernel for Remote {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        let arrays = self.ports.iter().map(|&port| inputs[port].array()).collect::<Result<Vec<_>, _>>()?;
        let (layouts, blobs) = Layout::pack(&arrays)?;
        let task = Task::Run { key: self.key, inputs: layouts, outputs: outputs.len() };
        let mut answer = self.connection.exchange(&task, &blobs)?;
        if let (Reply::NotKept, _) = answer {
            self.connection.ask(&self.model, Question::Keep(self.key))?;
            answer = self.connection.exchange(&task, &blobs)?;
        }
        let (Reply::Outputs(layouts), blobs) = answer else {
            return Err("the provider gave no results".into());
        };
        for ((output, layout), blob) in outputs.iter_mut().zip(layouts).zip(blobs) {
            layout.unpack(&blob, |elem, dims| output.write_bytes(elem, dims))?;
        }
        Ok(())
    }

    fn owns_weights(&self) -> bool {
        true
    }
}
