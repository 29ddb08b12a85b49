//! Bodies and calls.

use std::sync::Arc;

use super::site::position;
use super::walk::Walk;
use crate::graph::{
    Attr, Dim, ElemType, Expr, Fact, Function, Graph, NodeId, NodeView, Shape, Type, ValueId,
};

/// How deeply calls are followed.
const MAX_CALL_DEPTH: usize = 32;
/// How often a loop's body is visited before the shapes that it carries are given up.
const MAX_ROUNDS: usize = 4;

impl<'m> Walk<'m> {
    pub(super) fn call(&mut self, node: NodeView<'_>, function: &'m Function) -> Option<Vec<Fact>> {
        if self.calls.len() >= MAX_CALL_DEPTH || self.calls.contains(&&function.op) {
            return None;
        }
        let default = |name: &str| function.defaults.iter().find(|default| default.name() == name);
        let given = |name: &str| node.attr(name).or_else(|| Some(default(name)?.value()));
        self.spend(&function.graph, &given)?;
        let mut body = function.graph.clone();
        body.bind_attributes(&given);
        self.calls.push(&function.op);
        let results = self.scope(&mut body, inputs(node));
        self.calls.pop();
        Some(results)
    }

    pub(super) fn control(&mut self, graph: &mut Graph, node: NodeId) -> Option<Vec<Fact>> {
        let view = graph.node(node);
        let given = inputs(view);
        let names: Vec<_> = view.bodies().map(|body| body.attribute).collect();
        match (view.op().standard(), &names[..]) {
            (Some("If"), ["then_branch", "else_branch"]) => self.branches(graph, node, &given, [0, 1]),
            (Some("If"), ["else_branch", "then_branch"]) => self.branches(graph, node, &given, [1, 0]),
            (Some("Loop"), ["body"]) if given.len() >= 2 => self.repeat(graph, node, &given),
            (Some("Scan"), ["body"]) if let Some(scan) = Scan::of(view, &given) => {
                self.scan(graph, node, &given, scan)
            }
            (Some("SequenceMap"), ["body"]) => {
                let items = given.iter().map(|fact| fact.ty.innermost().clone().into()).collect();
                let results = self.scope(enter(graph, node).next()?, items);
                Some(results.into_iter().map(|result| Type::Sequence(Arc::new(result.ty)).into()).collect())
            }
            _ => {
                for body in enter(graph, node) {
                    self.graph(body, Vec::new());
                }
                None
            }
        }
    }

    /// The facts about a body's outputs, less the symbols that mean something only inside it.
    fn scope(&mut self, body: &mut Graph, inputs: Vec<Fact>) -> Vec<Fact> {
        let first = self.symbols;
        self.graph(body, inputs);
        let mut outside = |dim: &Dim| {
            let is_local =
                dim.any_symbol(&mut |symbol| matches!(symbol.expr(), Expr::Fresh(n) if *n >= first));
            if is_local { Dim::Unknown } else { dim.clone() }
        };
        body.outputs().map(|output| body.fact(output.id()).map_dims(&mut outside)).collect()
    }

    /// Pays for one more visit to `graph`, if the limit on expansion allows it.
    fn spend<'a>(&mut self, graph: &Graph, given: &impl Fn(&str) -> Option<&'a Attr>) -> Option<()> {
        let length = |attr: &Attr| match attr {
            Attr::Reference(name) => given(name).map_or(1, Attr::items),
            value => value.items(),
        };
        let left = (self.fuel > 0).then(|| self.fuel.checked_sub(graph.bulk(&length)))?;
        self.fuel = left.unwrap_or(0);
        left.map(drop)
    }

    fn branches(
        &mut self,
        graph: &mut Graph,
        node: NodeId,
        given: &[Fact],
        order: [usize; 2],
    ) -> Option<Vec<Fact>> {
        let results: Vec<_> = enter(graph, node).map(|body| self.scope(body, Vec::new())).collect();
        let [then, otherwise] = order.map(|branch| &results[branch]);
        Some(match given.first()?.elements.as_deref() {
            Some([Dim::Fixed(0)]) => otherwise.clone(),
            Some([Dim::Fixed(_)]) => then.clone(),
            _ => then.iter().zip(otherwise).map(|(a, b)| a.ty.join(&b.ty).into()).collect(),
        })
    }

    /// Widens `carried` until it holds in every iteration. The body takes `before`, the carried values and
    /// `after`, and gives the carried values first. Returns its other outputs.
    fn settle(
        &mut self,
        body: &mut Graph,
        before: &[Type],
        carried: &mut [Type],
        after: &[Type],
    ) -> Vec<Fact> {
        for round in 1.. {
            let is_last = round >= MAX_ROUNDS || (round > 1 && self.spend(body, &|_| None).is_none());
            if is_last {
                for ty in carried.iter_mut() {
                    *ty = ty.without_shape();
                }
            }
            let inputs = before.iter().chain(&*carried).chain(after).cloned().map(Fact::from).collect();
            let mut results = self.scope(body, inputs).into_iter();
            let mut is_stable = true;
            for ty in carried.iter_mut() {
                let joined = ty.join(&results.next().unwrap_or_default().ty);
                is_stable &= joined == *ty;
                *ty = joined;
            }
            if is_stable || is_last {
                return results.collect();
            }
        }
        Vec::new()
    }

    fn repeat(&mut self, graph: &mut Graph, node: NodeId, given: &[Fact]) -> Option<Vec<Fact>> {
        let body = enter(graph, node).next()?;
        // Runtimes give the counter and the condition as scalars or as lists of one, as the body declares.
        let single = |slot: usize, elem| match body.inputs().nth(slot).and_then(|input| input.ty().rank()) {
            Some(rank @ 0..=1) => Type::tensor(elem, vec![1; rank]),
            _ => Type::Tensor(elem, Shape::Unranked),
        };
        let (counter, condition) = (single(0, ElemType::I64), single(1, ElemType::Bool));
        let mut carried: Vec<_> =
            [condition].into_iter().chain(given[2..].iter().map(|fact| fact.ty.clone())).collect();
        let collected = self.settle(body, &[counter], &mut carried, &[]);
        // With no iterations, a runtime gives 0 for each collected length that its own inference misses.
        let is_omitted = |slot| graph.node(node).input(slot).is_none();
        let is_positive = |fact: &Fact| matches!(fact.elements.as_deref(), Some([only]) if only.least() > 0);
        let runs_once = (0..2).all(|slot| is_omitted(slot) || is_positive(&given[slot]));
        let mut length = |dim: &Dim| if runs_once { dim.clone() } else { Dim::Unknown };
        let stacked = collected.iter().map(|item| stack(&item.ty.map_dims(&mut length), 0, &Dim::Unknown));
        Some(carried.into_iter().skip(1).chain(stacked).map(Fact::from).collect())
    }

    fn scan(&mut self, graph: &mut Graph, node: NodeId, given: &[Fact], scan: Scan) -> Option<Vec<Fact>> {
        let mut carried: Vec<_> =
            given[..given.len() - scan.items.len()].iter().map(|fact| fact.ty.clone()).collect();
        let collected = self.settle(enter(graph, node).next()?, &[], &mut carried, &scan.items);
        let axes = scan.output_axes.into_iter().chain(std::iter::repeat(0));
        let stacked = collected.iter().zip(axes).map(|(item, axis)| stack(&item.ty, axis, &scan.length));
        Some(carried.into_iter().chain(stacked).map(Fact::from).collect())
    }
}

/// What a `Scan` feeds its body.
struct Scan {
    items: Vec<Type>,
    length: Dim,
    output_axes: Vec<i64>,
}

impl Scan {
    fn of(node: NodeView<'_>, given: &[Fact]) -> Option<Self> {
        // Opset 8 has a batch axis and another order of inputs.
        node.opset().filter(|&opset| opset >= 9)?;
        let axes = |name| node.attr(name).map_or(Some(&[][..]), Attr::ints);
        let count = node.attr("num_scan_inputs")?.int()?.try_into().ok()?;
        let input_axes = axes("scan_input_axes")?.iter().copied().chain(std::iter::repeat(0));
        let mut length = Dim::Unknown;
        let items = given[given.len().checked_sub(count)?..].iter().zip(input_axes).map(|(fact, axis)| {
            let mut dims = fact.ty.dims().unwrap_or_default().to_vec();
            let Some(axis) = position(axis, dims.len()) else { return fact.ty.without_shape() };
            length = dims.remove(axis).min(length.clone());
            Type::tensor(fact.ty.elem(), dims)
        });
        Some(Self { items: items.collect(), length, output_axes: axes("scan_output_axes")?.to_vec() })
    }
}

fn inputs(node: NodeView<'_>) -> Vec<Fact> {
    node.inputs().map(|input| input.map(|input| node.graph().fact(input.id())).unwrap_or_default()).collect()
}

/// The bodies of `node`, each knowing what it captures.
fn enter(graph: &mut Graph, node: NodeId) -> impl Iterator<Item = &mut Graph> {
    let captured = graph.node(node).bodies().flat_map(|body| body.captured());
    let mut facts = captured.map(|value| graph.fact(value.id())).collect::<Vec<_>>().into_iter();
    for body in graph.bodies_mut(node) {
        let captures: Vec<_> = body.captures().map(ValueId::from).collect();
        for (capture, fact) in captures.into_iter().zip(&mut facts) {
            body.set_fact(capture, fact);
        }
    }
    graph.bodies_mut(node)
}

/// The type of `count` tensors of type `item`, joined along a new axis.
pub(super) fn stack(item: &Type, axis: i64, count: &Dim) -> Type {
    let stacked = item.dims().and_then(|dims| {
        let (before, after) = dims.split_at(position(axis, dims.len() + 1)?);
        Some(Type::tensor(item.elem(), before.iter().chain([count]).chain(after).cloned()))
    });
    stacked.unwrap_or(Type::Tensor(item.elem(), Shape::Unranked))
}
