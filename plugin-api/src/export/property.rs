//! A property behind the C ABI.

use std::ffi::c_void;

use subgraft::adapter::{self, InputWire, OutputWire};
use subgraft::{InputWiring, LazyGraph, OutputWiring, Reason, Style, SubgraphProperty, Verdict};

use super::{guard, mirror, selector, state, with_subgraph};
use crate::abi::*;
use crate::codec::{Encoder, id, raw_id};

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
    SubgraftProperty {
        header: SubgraftHeader::of::<SubgraftProperty>(),
        state: state(Exported { property, style, scratch, outputs, inputs }),
        pre_partition: Some(pre_partition),
        grouping: Some(grouping),
        limits: Some(limits),
        supports: Some(supports),
        lowering: Some(lowering),
        new_selector: Some(new_selector),
        review: Some(review),
        create_subgraph_node: Some(create_subgraph_node),
        connect_subgraph_outputs: Some(connect_subgraph_outputs),
        connect_subgraph_inputs: Some(connect_subgraph_inputs),
        post_partition: Some(post_partition),
    }
}

unsafe fn exported<'a>(this: *mut c_void) -> &'a mut Exported {
    &mut *this.cast()
}

unsafe fn refuse(host: &SubgraftHost, call: *mut SubgraftCall, reason: &Reason) {
    (host.refuse)(call, adapter::reason_text(reason).into());
}

unsafe extern "C" fn pre_partition(this: *mut c_void, call: *mut SubgraftCall, graph: *const SubgraftGraph) {
    guard(call, |_| exported(this).property.pre_partition(mirror(graph)))
}

unsafe extern "C" fn grouping(this: *mut c_void, call: *mut SubgraftCall) {
    guard(call, |host| {
        let this = exported(this);
        let grouping = this.property.grouping();
        (host.set_grouping)(call, &this.scratch.grouping(&grouping));
        this.style = grouping.style;
        Ok(())
    })
}

unsafe extern "C" fn limits(this: *mut c_void, call: *mut SubgraftCall) {
    guard(call, |host| {
        let this = exported(this);
        (host.set_limits)(call, &this.scratch.limits(&this.property.limits()));
        Ok(())
    })
}

unsafe extern "C" fn supports(
    this: *mut c_void,
    call: *mut SubgraftCall,
    graph: *const SubgraftGraph,
    node: u32,
) -> bool {
    guard(call, |host| {
        let answer = exported(this).property.supports(mirror(graph).node(id(node)));
        Ok(answer.map_err(|reason| refuse(host, call, &reason)).is_ok())
    })
}

unsafe extern "C" fn lowering(
    this: *mut c_void,
    call: *mut SubgraftCall,
    graph: *const SubgraftGraph,
    node: u32,
) {
    guard(call, |host| {
        if let Some(replacement) = exported(this).property.lowering(mirror(graph).node(id(node))) {
            (host.set_lowering)(call, format!("{replacement:#}").as_str().into());
        }
        Ok(())
    })
}

unsafe extern "C" fn new_selector(this: *mut c_void, call: *mut SubgraftCall) {
    guard(call, |host| {
        if let Style::Selector(make) = &exported(this).style {
            (host.set_selector)(call, &selector::table(make()));
        }
        Ok(())
    })
}

unsafe extern "C" fn review(this: *mut c_void, call: *mut SubgraftCall, subgraph: *const SubgraftSubgraph) {
    guard(call, |host| {
        let Exported { property, scratch, .. } = exported(this);
        scratch.clear();
        match with_subgraph(subgraph, |subgraph| property.review(subgraph)) {
            Verdict::Accept => {}
            Verdict::Refuse(reason) => refuse(host, call, &reason),
            Verdict::Trim(nodes, reason) => {
                (host.trim)(call, scratch.list(nodes.into_iter().map(raw_id)));
                refuse(host, call, &reason);
            }
            Verdict::Adjust(changes) => {
                let nodes = scratch.list(changes.iter().map(|&(node, _)| raw_id(node)));
                (host.adjust)(
                    call,
                    nodes,
                    scratch.attributes(changes.iter().map(|(_, attribute)| attribute)),
                );
            }
        }
        Ok(())
    })
}

unsafe extern "C" fn create_subgraph_node(
    this: *mut c_void,
    call: *mut SubgraftCall,
    subgraph: *const SubgraftSubgraph,
) {
    guard(call, |host| {
        let Exported { property, scratch, .. } = exported(this);
        scratch.clear();
        match with_subgraph(subgraph, |subgraph| property.create_subgraph_node(subgraph)) {
            Ok(node) => (host.set_node)(call, &scratch.fused_node(&node)),
            Err(reason) => refuse(host, call, &reason),
        }
        Ok(())
    })
}

unsafe extern "C" fn connect_subgraph_outputs(
    this: *mut c_void,
    call: *mut SubgraftCall,
    subgraph: *const SubgraftSubgraph,
) {
    guard(call, |host| {
        let Exported { property, outputs, .. } = exported(this);
        with_subgraph(subgraph, |subgraph| property.connect_subgraph_outputs(subgraph, outputs))?;
        for (value, wire) in adapter::drain_outputs(outputs) {
            match wire {
                OutputWire::Port(port) => (host.connect)(call, raw_id(value), port),
                OutputWire::Forward(outer) => (host.forward)(call, raw_id(value), raw_id(outer)),
            }
        }
        Ok(())
    })
}

unsafe extern "C" fn connect_subgraph_inputs(
    this: *mut c_void,
    call: *mut SubgraftCall,
    subgraph: *const SubgraftSubgraph,
) {
    guard(call, |host| {
        let Exported { property, scratch, inputs, .. } = exported(this);
        with_subgraph(subgraph, |subgraph| property.connect_subgraph_inputs(subgraph, inputs))?;
        for wire in adapter::drain_inputs(inputs) {
            match wire {
                InputWire::Value(value) => (host.push_input)(call, raw_id(value)),
                InputWire::Omitted => (host.push_input)(call, SUBGRAFT_NONE),
                InputWire::Constant(name, tensor) => {
                    (host.push_constant)(call, (&*name).into(), &scratch.tensor(&tensor))
                }
            }
        }
        Ok(())
    })
}

unsafe extern "C" fn post_partition(this: *mut c_void, call: *mut SubgraftCall) {
    guard(call, |host| {
        exported(this).property.post_partition(LazyGraph::new(&|| mirror((host.fetch_result)(call))))
    })
}
