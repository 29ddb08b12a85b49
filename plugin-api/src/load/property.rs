//! A plugin's property.

use std::cell::RefCell;
use std::ffi::c_void;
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
use super::table::Owned;
use super::{Plugin, selector};
use crate::abi::{SubgraftCall, SubgraftHook, SubgraftProperty, SubgraftSubgraphHook};
use crate::codec::{Encoder, raw_id};

/// What a property shares with its selectors.
pub(super) struct Shared {
    snapshots: RefCell<Snapshots<Flattened>>,
    pub(super) table: Owned<SubgraftProperty>,
    /// The first fault. Most hooks cannot return one, so they say no until one that can is called.
    fault: RefCell<Option<(Hook, String)>>,
    plugin: Arc<Plugin>,
}

struct Property {
    shared: Rc<Shared>,
    scratch: Encoder,
}

thread_local! {
    /// The property that last created a node. Its backend compiles next, and has no other way to reach it.
    static CREATOR: RefCell<Weak<Shared>> = const { RefCell::new(Weak::new()) };
}

pub(super) fn boxed(table: Owned<SubgraftProperty>, plugin: Arc<Plugin>) -> Box<dyn SubgraphProperty> {
    let snapshots = RefCell::new(Snapshots::new(plugin.clone()));
    let shared = Shared { snapshots, table, fault: RefCell::default(), plugin };
    Box::new(Property { shared: Rc::new(shared), scratch: Encoder::default() })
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

    /// Asks a hook of the property that is shown nothing, unless it is null.
    pub(super) fn prompt(&self, name: Hook, hook: SubgraftHook, answer: Answer<'_, '_>) {
        if let Some(hook) = hook {
            // SAFETY: the module's contract.
            self.ask(name, answer, |call| unsafe { hook(self.state(), call) });
        }
    }

    pub(super) fn fail(&self, hook: Hook, fault: String) {
        self.fault.borrow_mut().get_or_insert((hook, fault));
    }

    pub(super) fn scope(&self, graph: &Graph) -> Flattened {
        self.snapshots.borrow_mut().scope(graph)
    }

    fn state(&self) -> *mut c_void {
        self.table.state.data
    }

    fn status(&self) -> Result<(), HookError> {
        self.fault.borrow().as_ref().map_or(Ok(()), |(hook, fault)| Err(self.plugin.blame(hook, fault)))
    }
}

impl Property {
    /// Asks a hook that is shown a subgraph, unless it is null.
    fn show(
        &mut self,
        name: Hook,
        hook: SubgraftSubgraphHook,
        subgraph: &Subgraph<'_>,
        answer: Answer<'_, '_>,
    ) -> Result<(), HookError> {
        if let Some(hook) = hook {
            self.scratch.clear();
            let snapshot = self.shared.scope(subgraph.graph());
            let flat = self.scratch.subgraph(subgraph, snapshot.flat());
            // SAFETY: the module's contract.
            self.shared.ask(name, answer, |call| unsafe { hook(self.shared.state(), call, &flat) });
        }
        self.shared.status()
    }
}

impl Drop for Property {
    fn drop(&mut self) {
        // A weak pointer would keep its allocation until the thread ends.
        _ = CREATOR.try_with(RefCell::take);
    }
}

fn failed() -> Reason {
    Reason::new("the plugin has failed")
}

/// What a hook that is null does.
struct Defaults;

impl SubgraphProperty for Defaults {
    fn supports(&self, _: NodeView<'_>) -> Result<(), Reason> {
        Err(Reason::UNSUPPORTED_OPERATOR)
    }
}

#[apply(every_hook)]
impl SubgraphProperty for Property {
    fn pre_partition(&mut self, graph: &Graph) -> Result<(), HookError> {
        let shared = &self.shared;
        shared.snapshots.borrow_mut().forget();
        let snapshot = shared.scope(graph);
        if let Some(hook) = shared.table.pre_partition {
            // SAFETY: the module's contract.
            let show = |call| unsafe { hook(shared.state(), call, snapshot.flat()) };
            shared.ask("pre_partition", Answer::Nothing, show);
        }
        shared.status()
    }

    fn grouping(&self) -> Grouping {
        let style = || {
            self.shared.table.new_selector.ok_or("`new_selector` is NULL")?;
            let shared = self.shared.clone();
            Ok(Style::Selector(Box::new(move || selector::boxed(shared.clone()))))
        };
        let mut grouping = Grouping::merged();
        self.shared.prompt("grouping", self.shared.table.grouping, Answer::Grouping(&mut grouping, &style));
        grouping
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        self.shared.prompt("limits", self.shared.table.limits, Answer::Limits(&mut limits));
        limits
    }

    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        let Some(hook) = self.shared.table.supports else { return Defaults.supports(node) };
        let (snapshot, node) = self.shared.snapshots.borrow_mut().around(node);
        let mut reason = None;
        // SAFETY: the module's contract.
        let ask = |call| unsafe { hook(self.shared.state(), call, snapshot.flat(), raw_id(node)) };
        match (self.shared.ask("supports", Answer::Support(&mut reason), ask), reason) {
            (None, _) => Err(failed()),
            (Some(true), None) => Ok(()),
            (_, reason) => Err(reason.unwrap_or(Reason::UNSUPPORTED_OPERATOR)),
        }
    }

    fn lowering(&self, node: NodeView<'_>) -> Option<Graph> {
        let hook = self.shared.table.lowering?;
        let (snapshot, node) = self.shared.snapshots.borrow_mut().around(node);
        let mut replacement = None;
        // SAFETY: the module's contract.
        let ask = |call| unsafe { hook(self.shared.state(), call, snapshot.flat(), raw_id(node)) };
        self.shared.ask("lowering", Answer::Lowering(&mut replacement), ask).and(replacement)
    }

    fn review(&mut self, subgraph: &Subgraph<'_>) -> Verdict {
        let mut review = Review::default();
        let answer = Answer::Review(subgraph.graph(), &mut review);
        if self.show("review", self.shared.table.review, subgraph, answer).is_err() {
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
        let hook = self.shared.table.create_subgraph_node;
        let answer = Answer::Node(&mut reason, &mut node);
        self.show("create_subgraph_node", hook, subgraph, answer).map_err(|_| failed())?;
        reason.map_or(Ok(node), Err)
    }

    fn connect_subgraph_outputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut OutputWiring,
    ) -> Result<(), HookError> {
        match self.shared.table.connect_subgraph_outputs {
            None => Defaults.connect_subgraph_outputs(subgraph, wiring),
            hook => self.show(
                "connect_subgraph_outputs",
                hook,
                subgraph,
                Answer::Outputs(subgraph.graph(), wiring),
            ),
        }
    }

    fn connect_subgraph_inputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut InputWiring,
    ) -> Result<(), HookError> {
        match self.shared.table.connect_subgraph_inputs {
            None => Defaults.connect_subgraph_inputs(subgraph, wiring),
            hook => {
                self.show("connect_subgraph_inputs", hook, subgraph, Answer::Inputs(subgraph.graph(), wiring))
            }
        }
    }

    fn post_partition(&mut self, graph: LazyGraph<'_>) -> Result<(), HookError> {
        let shared = &self.shared;
        let fetch = || shared.scope(&graph).flat();
        shared.prompt("post_partition", shared.table.post_partition, Answer::Result(&fetch));
        shared.snapshots.borrow_mut().forget();
        shared.status()
    }

    fn deferred_failure(&self) -> Result<(), HookError> {
        self.shared.status()
    }
}
