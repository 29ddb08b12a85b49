//! Which groups of a graph the chosen backends take, each with its kernel.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashMap;
use subgraft::adapter::{KernelCodec, SavedKernel, compile, explain, passed_operands, rehearse};
use subgraft::graph::{ElemType, GraphBuilder, NodeId, Opsets, ValueId};
use subgraft::runtime::{Array, Kernel};
use subgraft::{Backend, Model, NodeView, ReasonKind, Settings, ValueView};
use subgraft_driver::BackendChoice;

use crate::api::Result;
use crate::context::Context;
use crate::guest::Guest;

/// The backends and settings that a session's provider options ask for.
pub(crate) struct Claimant {
    backends: Vec<Arc<dyn Backend>>,
    settings: Settings,
}

#[derive(Default)]
pub(crate) struct Claim {
    /// The nodes of each group.
    pub(crate) nodes: Vec<Vec<NodeId>>,
    pub(crate) groups: Vec<Group>,
    pub(crate) warnings: BTreeSet<String>,
}

/// A partition, with its operands and ports as its backend wired them.
pub(crate) struct Group {
    pub(crate) kernel: Arc<dyn Kernel>,
    pub(crate) operands: Vec<Operand>,
    pub(crate) ports: Vec<Option<Port>>,
    /// What stands for it in the compiled model, until that is written.
    pub(crate) context: Option<Context>,
}

/// What a kernel reads.
pub(crate) enum Operand {
    /// The value of ONNX Runtime's with this name.
    Value(String),
    Constant(Arc<Array>),
    Omitted,
}

pub(crate) struct Port {
    pub(crate) name: String,
    pub(crate) static_type: Option<(ElemType, Vec<i64>)>,
}

impl Claimant {
    pub(crate) fn new(mut options: BTreeMap<String, String>) -> Result<Self> {
        let names = options.remove("backends").unwrap_or_else(|| "elementwise".into());
        let takes_all = match options.remove("claim").as_deref() {
            None => None,
            Some("gainful") => Some(false),
            Some("all") => Some(true),
            Some(other) => Err(format!("the option `claim` must be `gainful` or `all`, not {other:?}"))?,
        };
        let mut settings = Settings::default();
        settings.options = options.into_iter().collect();
        // A provider can only claim the nodes that ONNX Runtime has, each for one group.
        settings.copies = false;

        // ONNX Runtime only logs a failed claim, so mistakes must show now, on a model with no nodes.
        let nothing = Model::from(GraphBuilder::new("", Opsets::default()).finish()?);
        let mut backends: Vec<Arc<dyn Backend>> = Vec::new();
        for name in std::env::split_paths(&names) {
            let backend = BackendChoice::Named(name).load(&nothing)?;
            let takes_all = takes_all.unwrap_or(!backend.yields_to_host());
            backends.push(Arc::new(Guest { backend, takes_all }));
        }
        rehearse(nothing, &backends, &settings)?;
        if let Some(key) = settings.options.unread().find(|&key| key != "threads") {
            return Err(format!("no backend reads the option {key:?}").into());
        }
        Ok(Self { backends, settings })
    }

    /// The nodes of each group that a plan for `model` has. Nothing is created or compiled.
    pub(crate) fn forecast(&self, model: Model) -> Result<Vec<Vec<NodeId>>> {
        Ok(rehearse(model, &self.backends, &self.settings)?.partitions().map(members).collect())
    }

    /// Compiles the groups of `model`. If it `saves`, only those whose kernels can be saved are taken.
    pub(crate) fn claim(&self, model: Model, saves: bool) -> Result<Claim> {
        let (partitioned, kernels) = compile(model, &self.backends, &self.settings)?;
        let codecs = if saves { self.codecs()? } else { Vec::new() };
        let mut claim = Claim::default();
        let mut constants = HashMap::new();
        for node in partitioned.model().graph().nodes() {
            let Some((kernel, fusion)) = kernels.of(node).zip(node.fusion()) else { continue };
            let save = |codec| Context::of(node, &**kernel, codec);
            let context = match codecs.get(fusion.backend()).map(save).transpose() {
                Ok(context) => context,
                Err(error) => {
                    let backend = &partitioned.backends()[fusion.backend()];
                    let warning = format!("a partition of `{backend}` stays with ONNX Runtime");
                    claim.warnings.insert(format!("{warning}: {}", explain(&error)));
                    continue;
                }
            };
            let operands = passed_operands(node, &**kernel).map(|slot| operand(slot, &mut constants));
            claim.nodes.push(members(node));
            claim.groups.push(Group {
                kernel: kernel.clone(),
                operands: operands.collect::<Result<_>>()?,
                ports: node.outputs().map(|slot| slot.map(port)).collect(),
                context,
            });
        }
        for refusal in partitioned.scopes().flat_map(|scope| scope.refusals()) {
            if refusal.reason.kind() == ReasonKind::Compile {
                let backend = &partitioned.backends()[refusal.backend];
                claim.warnings.insert(format!("`{backend}` gave a node up: {}", refusal.reason));
            }
        }
        Ok(claim)
    }

    /// The group of an `EPContext` node, whose saved kernel is `blob`.
    pub(crate) fn load(&self, node: NodeView<'_>, blob: &Bytes, codecs: &[KernelCodec<'_>]) -> Result<Group> {
        let saved = SavedKernel::open(blob)?;
        let name = saved.backend();
        let absent =
            || format!("it was compiled for the backend {name:?}; add that to the option `backends`");
        let backend = self.backends.iter().position(|backend| backend.name() == name).ok_or_else(absent)?;
        let layout = saved.layout(node.inputs().len(), node.outputs().len())?;
        let mut constants = HashMap::new();
        let operands = layout.operands.iter().map(|slot| slot.and_then(|input| node.input(input)));
        Ok(Group {
            kernel: codecs[backend].load(&saved)?.into(),
            operands: operands.map(|slot| operand(slot, &mut constants)).collect::<Result<_>>()?,
            ports: layout.ports.iter().map(|&slot| node.output(slot?).map(port)).collect(),
            context: None,
        })
    }

    /// One for each backend.
    pub(crate) fn codecs(&self) -> Result<Vec<KernelCodec<'_>>> {
        self.backends.iter().map(|backend| KernelCodec::new(&**backend, &self.settings.options)).collect()
    }
}

fn members(partition: NodeView<'_>) -> Vec<NodeId> {
    partition.leaves().map(NodeId::from).collect()
}

fn operand(slot: Option<ValueView<'_>>, constants: &mut HashMap<ValueId, Arc<Array>>) -> Result<Operand> {
    let Some(value) = slot else { return Ok(Operand::Omitted) };
    let Some(tensor) = value.constant() else { return Ok(Operand::Value(value.name().into())) };
    if !constants.contains_key(&value.id()) {
        constants.insert(value.id(), Arc::new(Array::from_tensor(tensor)?));
    }
    Ok(Operand::Constant(constants[&value.id()].clone()))
}

fn port(value: ValueView<'_>) -> Port {
    let dims = value.ty().static_dims();
    Port { name: value.name().into(), static_type: dims.map(|dims| (value.ty().elem(), dims)) }
}
