//! One session's provider: it claims groups in each graph, and then binds them to their fused nodes.

use std::ffi::{CStr, c_char};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hashbrown::HashMap;
use ort_sys::{OrtErrorCode, OrtGraph, OrtLogger, OrtNode, OrtStatusPtr};
use subgraft::adapter::explain;

use crate::abi::{CHANNELS_FIRST, FusionOptions, Handle, ProviderTable, VERSION};
use crate::api::{Api, Result, hand_over, slice, take_back};
use crate::claim::{Claimant, Group, Operand};
use crate::compute::Computation;
use crate::context::{self, Storage};
use crate::import::{Import, model_path, port_names};

pub(crate) const NAME: &CStr = c"SubgraftExecutionProvider";

#[repr(C)]
pub(crate) struct Provider {
    pub(crate) table: ProviderTable,
    pub(crate) api: Api,
    pub(crate) logger: *const OrtLogger,
    pub(crate) claimant: Claimant,
    pub(crate) storage: Storage,
    pub(crate) names_graphs_apart: bool,
    pub(crate) progress: Mutex<Progress>,
}

/// How far the session has come.
#[derive(Default)]
pub(crate) struct Progress {
    /// Until then, ONNX Runtime offers graphs only to learn which functions it need not inline.
    is_partitioning: bool,
    /// The cut of a compiled model is final, so only its `EPContext` nodes are claimed.
    model_is_compiled: bool,
    has_claimed: bool,
    claimed: Claimed,
}

/// The groups of the latest graph. ONNX Runtime compiles them before it offers another: all at once, or one by
/// one if the model is in the ORT format.
#[derive(Default)]
struct Claimed {
    groups: Vec<Option<Group>>,
    /// The group of each result, by its name.
    positions: HashMap<String, usize>,
}

impl Claimed {
    fn new(groups: Vec<Group>) -> Self {
        let mut positions = HashMap::new();
        for (position, group) in groups.iter().enumerate() {
            positions.extend(group.ports.iter().flatten().map(|port| (port.name.clone(), position)));
        }
        Self { groups: groups.into_iter().map(Some).collect(), positions }
    }
}

impl Provider {
    pub(crate) const TABLE: ProviderTable = ProviderTable {
        version: VERSION,
        name,
        capability,
        compile,
        release_computations,
        preferred_layout,
        optional: [None; 6],
        compatibility_info,
    };

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells `support` which groups of `graph` the provider takes.
    unsafe fn claim(&self, graph: *const OrtGraph, support: Handle) -> Result<()> {
        let api = self.api;
        let mut progress = self.progress();
        // SAFETY: the graph outlives the import, and owns the nodes.
        unsafe {
            let fuse = |nodes: &[*const OrtNode], drop_constants| {
                let options = FusionOptions { version: VERSION, drop_constants };
                api.check((api.for_providers().add_nodes_to_fuse)(
                    support,
                    nodes.as_ptr(),
                    nodes.len(),
                    &options,
                ))
            };
            let contexts = context::find(api, graph)?;
            progress.model_is_compiled |= !contexts.is_empty() || context::is_marked(api, graph)?;
            if progress.model_is_compiled {
                // An error here would only be logged, so the kernels are loaded later.
                return contexts.into_iter().try_for_each(|node| fuse(&[node], true));
            }

            // ONNX Runtime writes only the `EPContext` nodes of the main graph, and of one round.
            let claims_once = !self.names_graphs_apart || self.storage.saves;
            let is_body = !api.get(|out| (api.Graph_GetParentNode)(graph, out))?.is_null();
            if claims_once && (is_body || progress.has_claimed) {
                return Ok(());
            }
            let (model, import) = Import::read(api, graph)?;
            let originals = |nodes: &[_]| Vec::from_iter(nodes.iter().map(|node| import.nodes[node]));
            if !progress.is_partitioning {
                let forecast = self.claimant.forecast(model)?;
                return forecast.iter().try_for_each(|nodes| fuse(&originals(nodes), true));
            }

            let claim = self.claimant.claim(model, self.storage.saves)?;
            for (nodes, group) in claim.nodes.iter().zip(&claim.groups) {
                // The compiled model needs the constants that a kernel does not own.
                let reads_constants = group.operands.iter().any(|it| matches!(it, Operand::Constant(_)));
                fuse(&originals(nodes), !(self.storage.saves && reads_constants))?;
            }
            progress.has_claimed |= !claim.groups.is_empty();
            progress.claimed = Claimed::new(claim.groups);
            claim.warnings.iter().try_for_each(|warning| api.warn(self.logger, warning))
        }
    }

    /// The group that was claimed for each of `fused_nodes`.
    unsafe fn claimed_groups(&self, fused_nodes: &[*const OrtNode]) -> Result<Vec<Group>> {
        let Claimed { groups, positions } = &mut self.progress().claimed;
        let take = |&node| {
            // SAFETY: the caller keeps the node alive.
            let [_, outputs] = unsafe { port_names(self.api, node) }?;
            let position = outputs.iter().find_map(|&name| positions.get(name));
            Ok(position.and_then(|&it| groups[it].take()).ok_or("a fused node was never claimed")?)
        };
        fused_nodes.iter().map(take).collect()
    }

    /// The groups of `graphs`, each of which is one `EPContext` node.
    unsafe fn loaded_groups(&self, graphs: &[*const OrtGraph]) -> Result<Vec<Group>> {
        if self.storage.saves {
            return Err("the model is compiled already; open it without `ep.context_enable`".into());
        }
        let codecs = self.claimant.codecs()?;
        let mut groups = Vec::new();
        for &graph in graphs {
            // SAFETY: the caller keeps the graph alive.
            let (model, _import) = unsafe { Import::read(self.api, graph) }?;
            // SAFETY: as above.
            let path = unsafe { model_path(self.api, graph) }?;
            let node = model.graph().nodes().next().ok_or("a fused node has no members")?;
            let blob = self.storage.read(path.as_deref(), node)?;
            let group = self.claimant.load(node, &blob, &codecs);
            groups.push(group.map_err(|error| format!("{node}: {}", explain(&error)))?);
        }
        Ok(groups)
    }
}

pub(crate) extern "system" fn name(_: Handle) -> *const c_char {
    NAME.as_ptr()
}

/// ONNX Runtime asks this before it partitions a graph, and not when it only looks for functions to inline.
unsafe extern "system" fn preferred_layout(this: Handle, layout: *mut i32) -> OrtStatusPtr {
    // SAFETY: ONNX Runtime passes the provider, and a place for the result.
    unsafe {
        (*this.cast::<Provider>()).progress().is_partitioning = true;
        *layout = CHANNELS_FIRST;
    }
    OrtStatusPtr::default()
}

unsafe extern "system" fn capability(this: Handle, graph: *const OrtGraph, support: Handle) -> OrtStatusPtr {
    // SAFETY: ONNX Runtime passes the provider, and a graph that outlives the call.
    unsafe {
        let provider = &*this.cast::<Provider>();
        provider.api.answer(|| provider.claim(graph, support))
    }
}

unsafe extern "system" fn compile(
    this: Handle,
    graphs: *const *const OrtGraph,
    fused_nodes: *const *const OrtNode,
    count: usize,
    computations: *mut Handle,
    context_nodes: *mut *mut OrtNode,
) -> OrtStatusPtr {
    // SAFETY: ONNX Runtime passes the provider, and arrays of `count` items. It releases what they are given,
    // even after a failure.
    unsafe {
        let provider = &*this.cast::<Provider>();
        let api = provider.api;
        let graphs = slice(graphs, count);
        let fused_nodes = slice(fused_nodes, count);
        let loads = provider.progress().model_is_compiled;
        let code = if loads { OrtErrorCode::ORT_INVALID_GRAPH } else { OrtErrorCode::ORT_EP_FAIL };
        api.answer_with(code, || {
            let mut groups =
                if loads { provider.loaded_groups(graphs)? } else { provider.claimed_groups(fused_nodes)? };
            let contexts = Vec::from_iter(groups.iter_mut().filter_map(|group| group.context.take()));
            if !contexts.is_empty() {
                let places = provider.storage.write(model_path(api, graphs[0])?.as_deref(), &contexts)?;
                for (index, (context, place)) in contexts.iter().zip(places).enumerate() {
                    *context_nodes.add(index) = context.to_node(api, fused_nodes[index], place)?;
                }
            }
            let first_owner = groups.iter().position(|group| group.kernel.owns_weights());
            for (index, group) in groups.into_iter().enumerate() {
                let [inputs, outputs] = port_names(api, fused_nodes[index])?;
                let mut computation = Computation::new(api, group, &inputs, &outputs)?;
                computation.trims_heap = first_owner == Some(index);
                *computations.add(index) = hand_over(computation);
            }
            Ok(())
        })
    }
}

/// ONNX Runtime notes this in the metadata of a compiled model, which [marks](context::is_marked) it.
extern "system" fn compatibility_info(_: Handle, _: *const OrtGraph) -> *const c_char {
    c"compiled".as_ptr()
}

unsafe extern "system" fn release_computations(_: Handle, computations: *mut Handle, count: usize) {
    // SAFETY: they come from `compile`.
    unsafe { slice(computations, count).iter().for_each(|&handle| take_back::<Computation>(handle)) }
}
