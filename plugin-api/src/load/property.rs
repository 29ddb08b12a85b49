//! A plugin's property.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use subgraft::adapter::{Snapshot, Snapshots, apply, every_hook};
use subgraft::graph::{Graph, NodeView};
use subgraft::{
    FusedNode, Grouping, Hook, HookError, InputWiring, LazyGraph, Limits, OutputWiring, Reason, Style,
    Subgraph, SubgraphProperty, Verdict,
};

use super::call::{self, Answer, Review};
use super::snapshot::Flattened;
use super::table::Held;
use super::{Plugin, selector};
use crate::abi::{SubgraftCall, SubgraftGraph, SubgraftProperty, SubgraftSubgraph};
use crate::codec::{Encoder, raw_id};

#[derive(Clone)]
pub(super) struct Property {
    pub(super) table: SubgraftProperty,
    pub(super) shared: Rc<Shared>,
}

/// What a property shares with its selectors.
pub(super) struct Shared {
    snapshots: RefCell<Snapshots<Flattened>>,
    scratch: RefCell<Encoder>,
    _state: Held,
    /// The first fault. Most hooks cannot return one, so they say no until one that can is called.
    fault: RefCell<Option<(Hook, String)>>,
    plugin: Arc<Plugin>,
}

/// Calls a hook of a property or a selector, which puts what it says in the answer. Gives nothing if the hook is
/// null, or if it or an earlier one has failed. The arguments are made only if it is called.
macro_rules! ask {
    ($this:ident.$hook:ident $arguments:tt) => {
        ask!($this.$hook $arguments, Answer::Nothing)
    };
    ($this:ident.$hook:ident($($argument:expr),*), $answer:expr) => {
        $this.table.$hook.and_then(|hook| {
            // SAFETY: the module's contract.
            let run = |call| unsafe { hook($this.table.state.data, call, $($argument),*) };
            $this.shared.ask(stringify!($hook), $answer, run)
        })
    };
}
pub(super) use ask;

thread_local! {
    /// The property that last created a node. Its backend compiles next, and has no other way to reach it.
    static CREATOR: RefCell<Weak<Shared>> = const { RefCell::new(Weak::new()) };
}

pub(super) fn boxed(table: SubgraftProperty, _state: Held, plugin: Arc<Plugin>) -> Box<dyn SubgraphProperty> {
    let snapshots = RefCell::new(Snapshots::new(plugin.clone()));
    let (scratch, fault) = Default::default();
    Box::new(Property { table, shared: Rc::new(Shared { snapshots, scratch, _state, fault, plugin }) })
}

/// A current snapshot of `graph`: that of the plugin's property, if it has one.
pub(super) fn snapshot_to_compile(graph: &Graph, plugin: &Arc<Plugin>) -> Flattened {
    let creator = CREATOR.with_borrow(Weak::upgrade).filter(|it| Arc::ptr_eq(&it.plugin, plugin));
    let known = creator.and_then(|creator| creator.snapshots.borrow().current(graph));
    known.unwrap_or_else(|| Flattened::take(graph, plugin, None))
}

impl Shared {
    /// The result of `hook`, unless it or an earlier one has failed.
    #[inline]
    pub(super) fn ask<R>(
        &self,
        name: Hook,
        answer: Answer<'_, '_>,
        hook: impl FnOnce(*mut SubgraftCall) -> R,
    ) -> Option<R> {
        if self.fault.borrow().is_some() {
            return None;
        }
        call::make(answer, hook).map_err(|fault| self.fail(name, fault)).ok()
    }

    pub(super) fn fail(&self, hook: Hook, fault: String) {
        self.fault.borrow_mut().get_or_insert((hook, fault));
    }

    /// Valid until another version of the graph is flattened.
    pub(super) fn scope(&self, graph: &Graph) -> *const SubgraftGraph {
        self.snapshots.borrow_mut().scope(graph).flat()
    }

    /// Valid until another subgraph is flattened.
    fn flatten(&self, subgraph: &Subgraph<'_>) -> SubgraftSubgraph {
        let mut scratch = self.scratch.borrow_mut();
        scratch.clear();
        scratch.subgraph(subgraph, self.scope(subgraph.graph()))
    }

    fn status(&self) -> Result<(), HookError> {
        self.fault.borrow().as_ref().map_or(Ok(()), |(hook, fault)| Err(self.plugin.blame(hook, fault)))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A weak pointer would keep its allocation until the thread ends.
        _ = CREATOR.try_with(RefCell::take);
    }
}

fn failed() -> Reason {
    Reason::new("the plugin has failed")
}

#[apply(every_hook)]
impl SubgraphProperty for Property {
    fn pre_partition(&mut self, graph: &Graph) -> Result<(), HookError> {
        self.shared.snapshots.borrow_mut().forget();
        // Even with no hook to show it to, this tells the scope from its bodies.
        let flat = self.shared.scope(graph);
        ask!(self.pre_partition(flat));
        self.shared.status()
    }

    fn grouping(&self) -> Grouping {
        let style = || {
            self.table.new_selector.ok_or("`new_selector` is NULL")?;
            let property = self.clone();
            Ok(Style::Selector(Box::new(move || selector::boxed(&property))))
        };
        let mut grouping = Grouping::merged();
        ask!(self.grouping(), Answer::Grouping(&mut grouping, &style));
        grouping
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        ask!(self.limits(), Answer::Limits(&mut limits));
        limits
    }

    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        let (snapshot, node) = self.shared.snapshots.borrow_mut().around(node);
        let mut reason = None;
        match (ask!(self.supports(snapshot.flat(), raw_id(node)), Answer::Support(&mut reason)), reason) {
            (None, _) => Err(failed()),
            (Some(true), None) => Ok(()),
            (_, reason) => Err(reason.unwrap_or(Reason::UNSUPPORTED_OPERATOR)),
        }
    }

    fn lowering(&self, node: NodeView<'_>) -> Option<Graph> {
        self.table.lowering?;
        let (snapshot, node) = self.shared.snapshots.borrow_mut().around(node);
        let mut replacement = None;
        ask!(self.lowering(snapshot.flat(), raw_id(node)), Answer::Lowering(&mut replacement))
            .and(replacement)
    }

    fn review(&mut self, subgraph: &Subgraph<'_>) -> Verdict {
        let mut review = Review::default();
        ask!(self.review(&self.shared.flatten(subgraph)), Answer::Review(subgraph, &mut review));
        if self.shared.status().is_err() {
            return Verdict::Refuse(failed());
        }
        match review {
            Review { trimmed: Some(nodes), reason, .. } => {
                Verdict::Trim(nodes, reason.unwrap_or_else(|| Reason::new("the backend gave it back")))
            }
            Review { reason: Some(reason), .. } => Verdict::Refuse(reason),
            Review { adjusted, .. } => adjusted.map_or(Verdict::Accept, Verdict::Adjust),
        }
    }

    fn create_subgraph_node(&mut self, subgraph: &Subgraph<'_>) -> Result<FusedNode, Reason> {
        // The backend may compile next, from the same snapshot.
        self.shared.scope(subgraph.graph());
        CREATOR.set(Rc::downgrade(&self.shared));

        let mut reason = None;
        let mut node = FusedNode::call();
        let answer = Answer::Node(subgraph, &mut reason, &mut node);
        ask!(self.create_subgraph_node(&self.shared.flatten(subgraph)), answer);
        self.shared.status().map_err(|_| failed())?;
        reason.map_or(Ok(node), Err)
    }

    fn connect_subgraph_outputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut OutputWiring,
    ) -> Result<(), HookError> {
        if self.table.connect_subgraph_outputs.is_none() {
            return ().connect_subgraph_outputs(subgraph, wiring);
        }
        let answer = Answer::Outputs(subgraph, wiring);
        ask!(self.connect_subgraph_outputs(&self.shared.flatten(subgraph)), answer);
        self.shared.status()
    }

    fn connect_subgraph_inputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut InputWiring,
    ) -> Result<(), HookError> {
        if self.table.connect_subgraph_inputs.is_none() {
            return ().connect_subgraph_inputs(subgraph, wiring);
        }
        let answer = Answer::Inputs(subgraph, wiring);
        ask!(self.connect_subgraph_inputs(&self.shared.flatten(subgraph)), answer);
        self.shared.status()
    }

    fn post_partition(&mut self, graph: LazyGraph<'_>) -> Result<(), HookError> {
        ask!(self.post_partition(), Answer::Result(&|| self.shared.scope(&graph)));
        self.shared.snapshots.borrow_mut().forget();
        self.shared.status()
    }

    fn deferred_failure(&self) -> Result<(), HookError> {
        self.shared.status()
    }
}
