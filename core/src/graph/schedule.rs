//! Putting nodes in running order.

use super::{Graph, GraphError, NodeId};

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    /// Not among the nodes to schedule, or scheduled already.
    Settled,
    Waiting,
    /// On the path that the search is following.
    Open,
}

impl Graph {
    /// Schedules exactly `nodes`. They keep their order, except that a node moves ahead of the first one
    /// that needs it.
    ///
    /// This is a depth-first search that lists nodes as it leaves them. On the benchmarks' graphs, petgraph's
    /// `DfsPostOrder` takes 3 to 4 times as long, and its `toposort` takes 7 to 11 times as long and reorders nodes.
    pub(crate) fn reschedule(&mut self, nodes: &[NodeId]) -> Result<(), GraphError> {
        let mut visits = self.node_table(Visit::Settled);
        nodes.iter().for_each(|&node| visits[node] = Visit::Waiting);
        let mut schedule = Vec::with_capacity(nodes.len());
        let mut path = Vec::new();
        for &root in nodes {
            if visits[root] == Visit::Settled {
                continue;
            }
            let mut node = root;
            let mut needs = self.node(root).predecessors();
            visits[root] = Visit::Open;
            loop {
                match needs.find(|need| visits[need.id] != Visit::Settled) {
                    Some(need) if visits[need.id] == Visit::Open => {
                        let open: Vec<_> = path.iter().map(|&(node, _)| node).chain([node]).collect();
                        return Err(self.cycle(&open, need.id));
                    }
                    Some(need) => {
                        visits[need.id] = Visit::Open;
                        path.push((node, needs));
                        (node, needs) = (need.id, need.predecessors());
                    }
                    None => {
                        visits[node] = Visit::Settled;
                        schedule.push(node);
                        let Some(waiting) = path.pop() else { break };
                        (node, needs) = waiting;
                    }
                }
            }
        }
        drop(path);
        self.set_schedule(schedule);
        Ok(())
    }

    /// Describes the cycle that closes where the last node of `path` needs `first`.
    fn cycle(&self, path: &[NodeId], first: NodeId) -> GraphError {
        const SHOWN: usize = 8;
        let others = path.iter().rev().take_while(|&&node| node != first);
        let describe = |&node: &NodeId| self.node(node).to_string();
        let mut steps: Vec<_> =
            [&first].into_iter().chain(others.clone()).take(SHOWN).map(describe).collect();
        if let hidden @ 1.. = (others.count() + 1).saturating_sub(SHOWN) {
            steps.push(format!("{hidden} more"));
        }
        steps.push(describe(&first));
        GraphError::Cycle(steps.join(" -> "))
    }
}
