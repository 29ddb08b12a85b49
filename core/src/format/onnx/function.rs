//! Writing functions: one for each partition, and those that were made in memory.

use std::collections::BTreeSet;
use std::mem;

use hashbrown::{HashMap, HashSet};

use super::names::{Renames, Scope};
use super::record::Record;
use super::schema::field::function::{
    ATTRIBUTE, ATTRIBUTE_PROTO, DOMAIN, INPUT, NAME, NODE, OPSET_IMPORT, OUTPUT, OVERLOAD,
};
use super::schema::field::model::FUNCTIONS;
use super::writer::{Writer, import, write_op};
use super::{Error, Result};
use crate::graph::{Attr, Function, Fusion, Graph, Model, NodeView, Op, ValueView, Views};

impl<'m> Writer<'m, '_> {
    /// Writes the function that `call` runs, and returns its operator. Values keep their names in it.
    pub(super) fn partition(
        &mut self,
        call: NodeView<'m>,
        fusion: Fusion<'m>,
        renames: &Renames,
    ) -> Result<Op> {
        let op = Op::new(call.op().domain(), &self.namer.partition());
        let mut record = Record::new();
        let mut bound = HashSet::new();
        for value in call.inputs().flatten() {
            // By name, since forwarding can bind two captures to one outer value.
            if bound.insert(renames.name(value)) {
                record.text(INPUT, renames.name(value));
            } else {
                record.text(INPUT, &self.namer.value(renames.name(value)));
            }
        }
        call.results().for_each(|value| record.text(OUTPUT, renames.name(value)));
        call.attributes().iter().for_each(|attribute| record.text(ATTRIBUTE, attribute.name()));
        self.define(&op, record, fusion.members(), call.inputs().flatten(), renames)?;
        Ok(op)
    }

    /// Writes `functions`, which have no records in `model`.
    pub(super) fn new_functions(&mut self, model: &'m Model, functions: &'m [Function]) -> Result<()> {
        // A function declares the attributes that it refers to, and those that any call gives it.
        let mut declared: HashMap<_, BTreeSet<_>> =
            functions.iter().map(|f| (&f.op, BTreeSet::new())).collect();
        if declared.is_empty() {
            return Ok(());
        }
        let bodies = model.functions().iter().map(|function| (Some(&function.op), &function.graph));
        for (owner, graph) in bodies.chain([(None, model.graph())]) {
            for node in graph.with_bodies().flat_map(Graph::all_nodes) {
                for attribute in node.attributes() {
                    declared.entry(node.op()).or_default().insert(attribute.name());
                    if let (Some(owner), Attr::Reference(name)) = (owner, attribute.value()) {
                        declared.entry(owner).or_default().insert(name);
                    }
                }
            }
        }
        functions.iter().try_for_each(|function| self.function(function, declared[&function.op].clone()))
    }

    fn function(&mut self, function: &'m Function, mut required: BTreeSet<&str>) -> Result<()> {
        let Function { op, graph, defaults } = function;
        if graph.initializers().len() > 0 {
            let what = format!("the initializers of function `{}`", op.to_string().escape_debug());
            return Err(Error::Inexpressible(what));
        }
        let renames = Renames::new(graph, &[], None, &mut self.namer);
        let mut record = Record::new();
        graph.inputs().for_each(|value| record.text(INPUT, renames.name(value)));
        graph.outputs().for_each(|value| record.text(OUTPUT, renames.name(value)));
        for default in defaults {
            required.remove(default.name());
            let default = self.attribute(default, &mut std::iter::empty(), &Scope::new(&renames, None))?;
            record.nest(ATTRIBUTE_PROTO, default);
        }
        required.into_iter().for_each(|name| record.text(ATTRIBUTE, name));
        self.imports.entry(op.domain()).or_insert(1);
        self.define(op, record, graph.nodes(), graph.inputs(), &renames)
    }

    /// Completes a function whose signature is in `record`, and adds it to the model.
    fn define(
        &mut self,
        op: &Op,
        mut record: Record,
        nodes: impl Views<NodeView<'m>>,
        inputs: impl Iterator<Item = ValueView<'m>>,
        renames: &Renames,
    ) -> Result<()> {
        write_op(&mut record, op, [NAME, DOMAIN, OVERLOAD]);
        let outer = mem::take(&mut self.imports);
        self.nodes(&mut record, NODE, nodes, inputs, Scope::of_function(renames))?;
        let own = mem::replace(&mut self.imports, outer);
        import(&mut record, OPSET_IMPORT, &own);
        // A runtime inlines functions, so the caller needs their imports too.
        for (domain, version) in own {
            self.imports.entry(domain).or_insert(version);
        }
        self.functions.nest(FUNCTIONS, record);
        Ok(())
    }
}
