//! Changing which values the nodes of a graph read and define.

use hashbrown::{HashMap, HashSet};

use super::view::CAPTURED;
use super::{Graph, NodeId, Source, Span, ValueId};

impl Graph {
    /// Makes `node` read `replace(value)` in place of each value, in its inputs and its captures.
    pub(crate) fn repoint(&mut self, node: NodeId, mut replace: impl FnMut(ValueId) -> ValueId) {
        let data = &mut self.nodes[node];
        for value in self.slots[data.bounds[0] as usize..data.bounds[2] as usize].iter_mut().flatten() {
            let new = replace(*value);
            data.edited |= new != *value;
            *value = new;
        }
        self.note_edit();
    }

    /// Repoints every node and every fused node's list of inputs.
    pub(crate) fn substitute(&mut self, replace: impl Fn(ValueId) -> ValueId) {
        self.nodes.ids().for_each(|node| self.repoint(node, &replace));
        for fusion in self.fusions.ids() {
            let inputs = &mut self.fusions[fusion].inputs;
            if self.ports[inputs.range()].iter().any(|&value| replace(value) != value) {
                let mut seen = HashSet::new();
                let replaced = self.ports[inputs.range()].iter().map(|&value| replace(value));
                let distinct: Vec<_> = replaced.filter(|&value| seen.insert(value)).collect();
                *inputs = Span::append(&mut self.ports, distinct);
            }
        }
    }

    /// Gives the members of `fused`, at any depth, a value of their own for each of its subgraph's outputs
    /// that another node has come to define.
    pub(crate) fn detach_outputs(&mut self, fused: NodeId) {
        let outputs = self.node(fused).fusion().into_iter().flat_map(|fusion| fusion.outputs());
        let taken = outputs.filter(|value| value.source() != Source::Node(fused));
        let taken: Vec<_> =
            taken.map(|value| (value.id, value.name().to_owned(), value.ty().clone())).collect();
        let own: HashMap<_, _> =
            taken.into_iter().map(|(value, name, ty)| (value, self.add_value(&name, ty))).collect();
        let mut waiting = Vec::from_iter((!own.is_empty()).then_some(fused));
        while let Some(node) = waiting.pop() {
            let replace = |value| own.get(&value).copied().unwrap_or(value);
            self.repoint(node, replace);
            let data = &mut self.nodes[node];
            for result in self.slots[data.bounds[2] as usize..data.bounds[3] as usize].iter_mut().flatten() {
                let Some(&value) = own.get(result) else { continue };
                (*result, data.edited) = (value, true);
                // Owners are met before their members, and the outermost is the producer.
                if self.sources[value] == Source::Capture {
                    self.sources[value] = Source::Node(node);
                }
            }
            if let Some(fusion) = data.fusion.map(|fusion| &self.fusions[fusion]) {
                for port in fusion.inputs.range().chain(fusion.outputs.range()) {
                    self.ports[port] = replace(self.ports[port]);
                }
                waiting.extend(&self.members[fusion.members.range()]);
            }
        }
    }

    /// Makes the bodies of `node` stop capturing the constants that they no longer use, and returns those.
    pub(crate) fn release_captures(&mut self, node: NodeId) -> Vec<ValueId> {
        let mut given = self.node(node).slots(CAPTURED).to_vec().into_iter();
        let (mut kept, mut released) = (Vec::new(), Vec::new());
        for body in self.bodies_mut(node) {
            for (capture, outer) in std::mem::take(&mut body.captures).into_iter().zip(&mut given) {
                if body.value(capture).is_unused_constant() {
                    released.extend(outer);
                } else {
                    body.captures.push(capture);
                    kept.push(outer);
                }
            }
        }
        if !released.is_empty() {
            let data = &mut self.nodes[node];
            let [_, captures, outputs, end] = data.bounds.map(|bound| bound as usize);
            self.slots[captures..][..kept.len()].copy_from_slice(&kept);
            self.slots.copy_within(outputs..end, captures + kept.len());
            data.bounds[2..].iter_mut().for_each(|bound| *bound -= released.len() as u32);
            data.edited = true;
            self.note_edit();
        }
        released
    }
}
