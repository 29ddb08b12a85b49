//! A plugin's selector.

use std::rc::Rc;

use subgraft::graph::NodeView;
use subgraft::{Hook, SubgraphSelector};

use super::call::Answer;
use super::property::Shared;
use super::table::Owned;
use crate::abi::{SubgraftNeighbourHook, SubgraftSelector};
use crate::codec::{Few, raw_id};

struct Selector {
    table: Owned<SubgraftSelector>,
    property: Rc<Shared>,
}

/// Stands in for a selector that the plugin failed to make.
struct Missing;

pub(super) fn boxed(property: Rc<Shared>) -> Box<dyn SubgraphSelector> {
    let mut table = None;
    property.prompt("new_selector", property.table.new_selector, Answer::Selector(&mut table));
    let Some(table) = table else {
        property.fail("new_selector", "it did not call set_selector".into());
        return Box::new(Missing);
    };
    Box::new(Selector { table, property })
}

impl SubgraphSelector for Missing {
    fn select(&mut self, _: NodeView<'_>) -> bool {
        false
    }
}

impl Selector {
    fn offer(
        &self,
        name: Hook,
        hook: SubgraftNeighbourHook,
        member: NodeView<'_>,
        other: NodeView<'_>,
    ) -> bool {
        let Some(hook) = hook else { return false };
        let scope = self.property.scope(member.graph());
        let [member, other] = [member, other].map(|node| raw_id(node.id()));
        // SAFETY: the module's contract.
        let ask = |call| unsafe { hook(self.table.state.data, call, scope.flat(), member, other) };
        self.property.ask(name, Answer::Nothing, ask) == Some(true)
    }
}

impl SubgraphSelector for Selector {
    fn select(&mut self, seed: NodeView<'_>) -> bool {
        let Some(hook) = self.table.select else { return false };
        let scope = self.property.scope(seed.graph());
        // SAFETY: the module's contract.
        let ask = |call| unsafe { hook(self.table.state.data, call, scope.flat(), raw_id(seed.id())) };
        self.property.ask("select", Answer::Nothing, ask) == Some(true)
    }

    fn select_input(&mut self, member: NodeView<'_>, producer: NodeView<'_>) -> bool {
        self.offer("select_input", self.table.select_input, member, producer)
    }

    fn select_output(&mut self, member: NodeView<'_>, reader: NodeView<'_>) -> bool {
        self.offer("select_output", self.table.select_output, member, reader)
    }

    fn filter(&mut self, members: &mut Vec<NodeView<'_>>) {
        let Some(hook) = self.table.filter else { return };
        let Some(graph) = members.first().map(|node| node.graph()) else { return };
        let scope = self.property.scope(graph);
        let mut removed = None;
        let ids: Few<_> = members.iter().map(|node| raw_id(node.id())).collect();
        // SAFETY: the module's contract.
        let ask = |call| unsafe { hook(self.table.state.data, call, scope.flat(), ids[..].into()) };
        self.property.ask("filter", Answer::Filter(graph, &mut removed), ask);
        if let Some(mut removed) = removed {
            removed.sort_unstable();
            members.retain(|node| removed.binary_search(&node.id()).is_err());
        }
    }

    fn reset(&mut self) {
        if let Some(hook) = self.table.reset {
            // SAFETY: the module's contract.
            self.property.ask("reset", Answer::Nothing, |call| unsafe { hook(self.table.state.data, call) });
        }
    }

    fn token(&self) -> u64 {
        let Some(hook) = self.table.token else { return 0 };
        // SAFETY: the module's contract.
        let ask = |call| unsafe { hook(self.table.state.data, call) };
        self.property.ask("token", Answer::Nothing, ask).unwrap_or(0)
    }
}
