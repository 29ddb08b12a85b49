//! The pass over a graph: it applies each node's rule, and names the lengths that are left unknown.

use super::rule::{Dims, Rule};
use super::site::Site;
use super::{SMALL, ops};
use crate::graph::{
    Dim, ElemType, Element, Expr, Fact, Function, Functions, Graph, NodeId, Op, Tensor, Type, ValueId,
};

/// The nodes that calls and repeated visits to loop bodies may add to the work, beyond `FUEL_PER_NODE`.
const FUEL: usize = 1_000_000;
const FUEL_PER_NODE: usize = 16;

/// Names that exporters give to any dynamic axis, and which so do not mean that two axes are equal.
const PLACEHOLDERS: [&str; 5] = ["", "?", "*", "-1", "None"];

pub(super) struct Walk<'m> {
    functions: &'m Functions,
    /// The number of the next fresh symbol.
    pub(super) symbols: u32,
    pub(super) fuel: usize,
    pub(super) calls: Vec<&'m Op>,
}

#[derive(Clone, Copy)]
enum Step<'m> {
    Rule(Rule, i64),
    Call(&'m Function),
    Other,
}

impl<'m> Walk<'m> {
    pub(super) fn new(functions: &'m Functions, nodes: usize) -> Self {
        Self { functions, symbols: 0, fuel: FUEL + FUEL_PER_NODE * nodes, calls: Vec::new() }
    }

    pub(super) fn main(&mut self, graph: &mut Graph) {
        let declared = |dim: &Dim| match dim.expr() {
            Some(Expr::Named(name)) if PLACEHOLDERS.contains(&name.as_str()) => Dim::Unknown,
            _ if dim.any_symbol(&mut |symbol| symbol.name().is_none()) => Dim::Unknown,
            _ => dim.as_length(),
        };
        let inputs = graph.inputs().map(|input| match input.ty() {
            ty @ Type::Tensor(..) => ty.map_dims(&mut &declared).into(),
            // The items of a sequence may differ in a length although it has a name.
            ty => ty.only_fixed().into(),
        });
        let inputs = inputs.collect();
        self.graph(graph, inputs);
    }

    /// Infers `graph` from facts about its inputs. Those about its captures must be in place.
    pub(super) fn graph(&mut self, graph: &mut Graph, inputs: Vec<Fact>) {
        let mut inputs = inputs.into_iter();
        for input in graph.inputs().map(ValueId::from).collect::<Vec<_>>() {
            self.set(graph, input, inputs.next().unwrap_or_default());
        }
        for value in graph.initializers().map(ValueId::from).collect::<Vec<_>>() {
            read_constant(graph, value);
        }
        let steps: Vec<_> = graph.distinct_ops().map(|op| self.step(graph, op)).collect();
        for position in 0..graph.schedule().len() {
            let node = graph.schedule()[position];
            if graph.node(node).fusion().is_none() {
                self.node(graph, node, &steps);
                continue;
            }
            for leaf in graph.node(node).leaves().map(NodeId::from).collect::<Vec<_>>() {
                self.node(graph, leaf, &steps);
            }
        }
    }

    fn step(&self, graph: &Graph, op: &Op) -> Step<'m> {
        match (ops::rule(op).zip(graph.opsets().version(op.domain())), self.functions.get(op)) {
            (Some((rule, opset)), None) => Step::Rule(rule, opset),
            (None, Some(function)) => Step::Call(function),
            // Where a function hides a known operator, runtimes differ in which they run.
            _ => Step::Other,
        }
    }

    #[inline]
    fn node(&mut self, graph: &mut Graph, node: NodeId, steps: &[Step<'m>]) {
        let facts = match &steps[graph.op_position(node)] {
            _ if graph.node(node).has_bodies() => self.control(graph, node),
            Step::Rule(rule, opset) => return apply(graph, node, rule, *opset, |ty| self.name_lengths(ty)),
            Step::Call(function) => self.call(graph.node(node), function),
            Step::Other => None,
        };
        let mut facts = facts.into_iter().flatten();
        let slots = graph.node(node).outputs().len();
        for slot in 0..slots {
            let fact = facts.next().unwrap_or_default();
            if let Some(value) = graph.node(node).output(slot) {
                self.set(graph, value.id(), fact);
            }
        }
    }

    fn set(&mut self, graph: &mut Graph, value: ValueId, fact: Fact) {
        let ty = self.name_lengths(or_declared(fact.ty, graph.value(value).ty()));
        graph.set_fact(value, Fact { ty, ..fact });
    }

    /// Gives a tensor's unknown lengths fresh symbols. The items of a sequence may differ, and get none.
    #[inline]
    fn name_lengths(&mut self, ty: Type) -> Type {
        if ty.dims().is_none_or(|dims| dims.iter().all(|dim| dim.least() >= 0)) {
            return ty;
        }
        ty.map_dims(&mut |dim| match dim.as_length() {
            Dim::Unknown if self.symbols < u32::MAX => {
                self.symbols += 1;
                Dim::fresh(self.symbols - 1)
            }
            length => length,
        })
    }
}

#[inline]
pub(super) fn apply(
    graph: &mut Graph,
    node: NodeId,
    rule: &Rule,
    opset: i64,
    mut finish: impl FnMut(Type) -> Type,
) {
    let slots = graph.node(node).outputs().len();
    for output in 0..slots {
        let node = graph.node(node);
        let Some(value) = node.output(output) else { continue };
        let fact = rule.at(Site { node, opset, output });
        graph.set_fact(value.id(), Fact { ty: finish(or_declared(fact.ty, value.ty())), ..fact });
    }
}

/// Fills in from a declared type what cannot go stale: a runtime refuses a wrong kind or element type.
#[inline]
fn or_declared(inferred: Type, declared: &Type) -> Type {
    match inferred {
        Type::Unknown => declared.without_shape(),
        Type::Tensor(ElemType::Unknown, shape) => Type::Tensor(declared.elem(), shape),
        _ => inferred,
    }
}

/// Records the elements of `value`, if it is a small constant of integers.
pub(super) fn read_constant(graph: &mut Graph, value: ValueId) {
    // The type is at hand, while a look at each weight's tensor would miss the cache.
    if graph.value(value).ty().elem() != ElemType::F32
        && let Some(elements) = graph.value(value).constant().and_then(elements)
    {
        let ty = graph.value(value).ty().clone();
        graph.set_fact(value, Fact { ty, elements: Some(elements) });
    }
}

/// The elements of a small tensor of integers.
pub(super) fn elements(tensor: &Tensor) -> Option<Dims> {
    fn read<T: Element + Into<i64>>(tensor: &Tensor) -> Option<Dims> {
        let bytes = (tensor.element_count()? <= SMALL as u64).then(|| tensor.bytes())??;
        Some(T::decode(bytes).map(|element| Dim::Fixed(element.into())).collect())
    }
    match tensor.elem() {
        ElemType::I64 => read::<i64>(tensor),
        ElemType::I32 => read::<i32>(tensor),
        ElemType::Bool => read::<u8>(tensor),
        _ => None,
    }
}
