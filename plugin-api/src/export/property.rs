//! A property behind the C ABI.

use subgraft::adapter::{InputWire, OutputWire};
use subgraft::{InputWiring, LazyGraph, OutputWiring, Reason, Style, SubgraphProperty, Verdict};

use super::{hooks, mirror, node, selector, state, with_subgraph};
use crate::abi::*;
use crate::codec::{Encoder, raw_id};

struct Exported {
    property: Box<dyn SubgraphProperty>,
    /// From the last grouping, since it holds the maker of selectors.
    style: Style,
    scratch: Encoder,
    outputs: OutputWiring,
    inputs: InputWiring,
}

pub(super) fn table(property: Box<dyn SubgraphProperty>) -> SubgraftProperty {
    let (style, scratch, outputs, inputs) = Default::default();
    let state = state(Exported { property, style, scratch, outputs, inputs });
    hooks!(SubgraftProperty { state }, |data, host, call| {
        let this = &mut *data.cast::<Exported>();

        fn pre_partition(graph: *const SubgraftGraph) {
            this.property.pre_partition(mirror(graph))?;
        }

        fn grouping() {
            let grouping = this.property.grouping();
            (host.set_grouping)(call, &this.scratch.grouping(&grouping));
            this.style = grouping.style;
        }

        fn limits() {
            (host.set_limits)(call, &this.scratch.limits(&this.property.limits()));
        }

        fn supports(graph: *const SubgraftGraph, id: u32) -> bool {
            let answer = this.property.supports(node(graph, id));
            answer.inspect_err(|reason| refuse(host, call, reason)).is_ok()
        }

        fn lowering(graph: *const SubgraftGraph, id: u32) {
            if let Some(replacement) = this.property.lowering(node(graph, id)) {
                (host.set_lowering)(call, format!("{replacement:#}").as_str().into());
            }
        }

        fn new_selector() {
            if let Style::Selector(make) = &this.style {
                (host.set_selector)(call, &selector::table(make()));
            }
        }

        fn review(subgraph: *const SubgraftSubgraph) {
            this.scratch.clear();
            match with_subgraph(call, subgraph, |subgraph| this.property.review(subgraph)) {
                Verdict::Accept => {}
                Verdict::Refuse(reason) => refuse(host, call, &reason),
                Verdict::Trim(nodes, reason) => {
                    (host.trim)(call, this.scratch.list(nodes.into_iter().map(raw_id)));
                    refuse(host, call, &reason);
                }
                Verdict::Adjust(changes) => {
                    let nodes = this.scratch.list(changes.iter().map(|&(node, _)| raw_id(node)));
                    let attributes = this.scratch.attributes(changes.iter().map(|(_, attribute)| attribute));
                    (host.adjust)(call, nodes, attributes);
                }
            }
        }

        fn create_subgraph_node(subgraph: *const SubgraftSubgraph) {
            this.scratch.clear();
            match with_subgraph(call, subgraph, |subgraph| this.property.create_subgraph_node(subgraph)) {
                Ok(node) => (host.set_node)(call, &this.scratch.fused_node(&node)),
                Err(reason) => refuse(host, call, &reason),
            }
        }

        fn connect_subgraph_outputs(subgraph: *const SubgraftSubgraph) {
            with_subgraph(call, subgraph, |it| {
                this.property.connect_subgraph_outputs(it, &mut this.outputs)
            })?;
            for (value, wire) in this.outputs.wires.drain(..) {
                match wire {
                    OutputWire::Port(port) => (host.connect)(call, raw_id(value), port),
                    OutputWire::Forward(outer) => (host.forward)(call, raw_id(value), raw_id(outer)),
                }
            }
        }

        fn connect_subgraph_inputs(subgraph: *const SubgraftSubgraph) {
            with_subgraph(call, subgraph, |it| this.property.connect_subgraph_inputs(it, &mut this.inputs))?;
            for wire in this.inputs.wires.drain(..) {
                match wire {
                    InputWire::Value(value) => (host.push_input)(call, raw_id(value)),
                    InputWire::Omitted => (host.push_input)(call, SUBGRAFT_NONE),
                    InputWire::Constant(name, tensor) => {
                        (host.push_constant)(call, (&*name).into(), &this.scratch.tensor(&tensor))
                    }
                }
            }
        }

        fn post_partition() {
            this.property.post_partition(LazyGraph::new(&|| mirror((host.fetch_result)(call))))?;
        }
    })
}

unsafe fn refuse(host: &SubgraftHost, call: *mut SubgraftCall, reason: &Reason) {
    (host.refuse)(call, reason.detail.as_deref().into());
}
