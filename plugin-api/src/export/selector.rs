//! A selector behind the C ABI.

use subgraft::SubgraphSelector;

use super::{hooks, node, state};
use crate::abi::*;
use crate::codec::{Few, raw_id};

pub(super) fn table(selector: Box<dyn SubgraphSelector>) -> SubgraftSelector {
    hooks!(SubgraftSelector { state: state(selector) }, |data, host, call| {
        let this = &mut *data.cast::<Box<dyn SubgraphSelector>>();

        fn select(graph: *const SubgraftGraph, seed: u32) -> bool {
            this.select(node(graph, seed))
        }

        fn select_input(graph: *const SubgraftGraph, member: u32, producer: u32) -> bool {
            this.select_input(node(graph, member), node(graph, producer))
        }

        fn select_output(graph: *const SubgraftGraph, member: u32, reader: u32) -> bool {
            this.select_output(node(graph, member), node(graph, reader))
        }

        fn filter(graph: *const SubgraftGraph, members: SubgraftList<u32>) {
            let mut kept = members.get().iter().map(|&member| node(graph, member)).collect();
            this.filter(&mut kept);
            kept.sort_unstable_by_key(|node| node.id());
            let is_removed = |raw: &u32| kept.binary_search_by_key(raw, |node| raw_id(node.id())).is_err();
            let removed: Few<_> = members.get().iter().copied().filter(is_removed).collect();
            (host.trim)(call, removed[..].into());
        }

        fn reset() {
            this.reset();
        }

        fn token() -> u64 {
            this.token()
        }
    })
}
