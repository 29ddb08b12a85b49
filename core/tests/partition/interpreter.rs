//! An oracle that runs a graph on expressions. Equal expressions get equal numbers, so two graphs whose
//! outputs get the same numbers compute the same thing, whatever the operators mean.

use std::collections::HashMap;

use subgraft::graph::{Function, Graph, NodeView, ValueId};

pub(crate) type Expr = usize;

/// What has been computed. Reading anything else panics.
type Env = HashMap<ValueId, Expr>;

#[derive(Default)]
pub(crate) struct Interpreter<'m> {
    /// What a model that was read from a file has in place of fused nodes.
    pub(crate) functions: &'m [Function],
    known: HashMap<(String, Vec<Option<Expr>>), Expr>,
}

impl Interpreter<'_> {
    pub(crate) fn outputs(&mut self, graph: &Graph) -> Vec<Expr> {
        let inputs = graph.inputs().map(|value| (value.id(), self.expr(value.name().into(), Vec::new())));
        let env = inputs.collect();
        self.graph(graph, env)
    }

    fn expr(&mut self, head: String, operands: Vec<Option<Expr>>) -> Expr {
        let next = self.known.len();
        *self.known.entry((head, operands)).or_insert(next)
    }

    fn graph(&mut self, graph: &Graph, mut env: Env) -> Vec<Expr> {
        for value in graph.initializers() {
            env.insert(value.id(), self.expr(format!("{:?}", value.stored().unwrap().bytes()), Vec::new()));
        }
        graph.nodes().for_each(|node| self.node(node, &mut env));
        graph.outputs().map(|value| env[&value.id()]).collect()
    }

    fn node(&mut self, node: NodeView<'_>, env: &mut Env) {
        if let Some(fusion) = node.fusion() {
            // Only the node's own operands and results cross the boundary, so a missing port shows.
            let mut inner: Env = node.reads().map(|value| (value.id(), env[&value.id()])).collect();
            fusion.members().for_each(|member| self.node(member, &mut inner));
            env.extend(node.results().filter_map(|value| Some((value.id(), *inner.get(&value.id())?))));
            return;
        }
        if let Some(Function { graph, .. }) = self.functions.iter().find(|function| function.op == *node.op())
        {
            let arguments =
                graph.inputs().zip(node.reads()).map(|(inner, outer)| (inner.id(), env[&outer.id()]));
            let results = self.graph(graph, arguments.collect());
            env.extend(node.outputs().zip(results).filter_map(|(slot, expr)| Some((slot?.id(), expr))));
            return;
        }
        let mut operands: Vec<_> = node.inputs().map(|slot| slot.map(|value| env[&value.id()])).collect();
        for body in node.bodies() {
            let captures = body.graph.captures().zip(body.captured());
            let outputs = self
                .graph(body.graph, captures.map(|(inner, outer)| (inner.id(), env[&outer.id()])).collect());
            operands.push(Some(self.expr(body.attribute.into(), outputs.into_iter().map(Some).collect())));
        }
        let contents = node.attr("value").and_then(|attr| attr.tensor()?.bytes());
        for (slot, value) in node.outputs().enumerate().filter_map(|(slot, value)| Some((slot, value?))) {
            let expr = match node.op().name() {
                "Copy" | "Identity" => operands[0].unwrap(),
                // The writer's guard, which reshapes a value to its own shape.
                "Reshape" if operands[1] == Some(self.expr("Shape 0 None".into(), vec![operands[0]])) => {
                    operands[0].unwrap()
                }
                op => self.expr(format!("{op} {slot} {contents:?}"), operands.clone()),
            };
            env.insert(value.id(), expr);
        }
    }
}
