//! From a model to records.

use std::collections::BTreeMap;

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};

use super::names::{Namer, Renames, Scope, each_graph};
use super::placement::Placement;
use super::reader::{self, IR_WITH_OPSETS, IR_WITH_UNLISTED_INITIALIZERS};
use super::record::{Record, fields, view};
use super::schema::{self, ModelView, field};
use super::tensor::{self, Holder};
use super::{Error, MAX_NESTING, OVERLOAD_MARK, Result, types};
use crate::graph::{Graph, Model, NodeView, Op, Source, Type, ValueView, Views};

const IR_WITH_FUNCTIONS: i64 = 8;

pub(super) struct Writer<'m, 'p> {
    model: &'m Model,
    pub(super) placement: &'p mut Placement,
    pub(super) namer: Namer<'m>,
    ir_version: i64,
    /// The functions of the partitions met so far, as fields of the model.
    pub(super) functions: Record,
    /// The domains that the function being written uses, or else the model.
    pub(super) imports: BTreeMap<&'m str, i64>,
    depth: usize,
}

pub(super) fn write(model: &Model, placement: &mut Placement) -> Result<Record> {
    use field::model::{FUNCTIONS, GRAPH, IR_VERSION, OPSET_IMPORT, PRODUCER_NAME, TRAINING_INFO};
    if !model.is_onnx() {
        return Err(Error::Inexpressible("the operators of an MXNet symbol".into()));
    }
    let (graph, header) = (model.graph(), &model.header);
    let old: ModelView<'_> = view(header)?;
    let mut writer = Writer {
        model,
        placement,
        namer: Namer::new(model),
        ir_version: ir_version(model, old.ir_version),
        functions: Record::new(),
        imports: graph.opsets().iter().collect(),
        depth: 0,
    };
    let mut record = Record::new();
    record.int(IR_VERSION, writer.ir_version);
    record.append(Record::without(header, &[IR_VERSION])?);
    if header.is_empty() {
        record.text(PRODUCER_NAME, "subgraft");
    }
    let renames = Renames::new(graph, &[], None, &mut writer.namer);
    let main = writer.graph(graph, &renames, None)?;
    for training in &model.training {
        record.nest(TRAINING_INFO, writer.unmodelled(Holder::Training, training)?);
    }
    for function in &model.functions.records {
        record.nest(FUNCTIONS, writer.unmodelled(Holder::Function, function)?);
    }
    writer.new_functions(model, &model.functions()[model.functions.records.len()..])?;
    record.append(writer.functions);
    if writer.ir_version >= IR_WITH_OPSETS {
        let imported = reader::opsets(&old.opset_import);
        writer.imports.retain(|domain, _| imported.version(domain).is_none());
        import(&mut record, OPSET_IMPORT, &writer.imports);
    }
    // The graph goes last, so that a file cut short anywhere fails to parse.
    record.nest(GRAPH, main);
    Ok(record)
}

/// A model keeps its IR version unless it needs functions. A new one takes that of its operator set.
fn ir_version(model: &Model, old: Option<i64>) -> i64 {
    let Some(old) = old else {
        return match model.graph().opsets().version("").unwrap_or(0) {
            ..=22 => 10,
            23 => 11,
            24 => 12,
            25..=27 => 13,
            _ => 14,
        };
    };
    let mut has_calls = false;
    each_graph(model.graph(), &mut |graph| has_calls = has_calls || graph.nodes().any(is_call));
    if has_calls { old.max(IR_WITH_FUNCTIONS) } else { old }
}

fn is_call(node: NodeView<'_>) -> bool {
    node.fusion().is_some_and(|fusion| fusion.is_call())
}

pub(super) fn import(record: &mut Record, number: u32, imports: &BTreeMap<&str, i64>) {
    for (domain, &version) in imports {
        let mut opset = Record::new();
        opset.text(field::opset::DOMAIN, domain);
        opset.int(field::opset::VERSION, version);
        record.nest(number, opset);
    }
}

/// Writes `op` to the fields with the numbers of its name, domain and overload.
pub(super) fn write_op(record: &mut Record, op: &Op, [name, domain, overload]: [u32; 3]) {
    match op.name().split_once(OVERLOAD_MARK) {
        Some((base, suffix)) => {
            record.text(name, base);
            record.text(overload, suffix);
        }
        None => record.text(name, op.name()),
    }
    if !op.domain().is_empty() {
        record.text(domain, op.domain());
    }
}

impl<'m> Writer<'m, '_> {
    /// Copies a record of the model, changing only where its tensors keep their data.
    pub(super) fn unmodelled(&mut self, holder: Holder, record: &Bytes) -> Result<Record> {
        let files = &self.model.data_files;
        if files.is_empty() && !self.placement.moves_weights() {
            return Ok(Record::of(record));
        }
        holder.map_tensors(record, &mut |tensor| self.placement.place(tensor, None, files))
    }

    /// Writes a body, whose captures stand for the values `captured` of the scope `outer`.
    pub(super) fn body(
        &mut self,
        graph: &'m Graph,
        captured: impl Iterator<Item = ValueView<'m>>,
        outer: &Scope<'_>,
    ) -> Result<Record> {
        if self.depth == MAX_NESTING {
            return Err(Error::TooDeep);
        }
        let captures: Vec<_> = captured.map(|value| outer.renames.name(value)).collect();
        let renames = Renames::new(graph, &captures, Some(outer), &mut self.namer);
        self.depth += 1;
        let record = self.graph(graph, &renames, Some(outer));
        self.depth -= 1;
        record
    }

    fn graph(&mut self, graph: &'m Graph, renames: &Renames, outer: Option<&Scope<'_>>) -> Result<Record> {
        use field::graph::{INITIALIZER, NODE, SPARSE_INITIALIZER};
        let mut record = Record::new();
        let given = graph.inputs().chain(graph.initializers());
        self.nodes(&mut record, NODE, graph.nodes(), given, Scope::new(renames, outer))?;
        for value in graph.initializers() {
            if let Some(tensor) = value.stored() {
                let number = if tensor.origin().is_sparse { SPARSE_INITIALIZER } else { INITIALIZER };
                record.nest(number, tensor::write(tensor, Some(renames.name(value)), self.placement)?);
            }
        }
        self.declarations(&mut record, graph, renames)?;
        Ok(record)
    }

    /// Writes all of a graph but its nodes and initializers.
    fn declarations(&self, record: &mut Record, graph: &Graph, renames: &Renames) -> Result<()> {
        use field::graph::{INITIALIZER, INPUT, NAME, NODE, OUTPUT, QUANTIZATION_ANNOTATION};
        use field::graph::{SPARSE_INITIALIZER, VALUE_INFO};
        let carried = graph.carried();
        let lists_constants = self.ir_version < IR_WITH_UNLISTED_INITIALIZERS;
        let constants = graph.initializers().filter(|c| lists_constants && c.source() != Source::Input);
        let inputs = graph.inputs().chain(constants);
        let mut undeclared: HashMap<_, _> =
            inputs.clone().filter(|v| !v.has_generated_name()).map(|v| (v.name(), v)).collect();
        let mut declared = HashSet::new();
        let mut outputs = graph.outputs();
        let new_names = renames.by_old_name(graph);
        let bakes = !self.model.fixed_dims.is_empty();
        let values = bakes.then(|| graph.all_values().filter(|v| !v.has_generated_name()));
        let inferred: HashMap<_, _> = values.into_iter().flatten().map(|v| (v.name(), v.ty())).collect();
        for field in fields(carried) {
            let field = field?;
            let payload = field.payload.unwrap_or_default();
            let new_name = match field.number {
                NODE | INITIALIZER | SPARSE_INITIALIZER => continue,
                INPUT => {
                    let Some(input) = undeclared.remove(name_in(payload)?) else { continue };
                    declared.insert(input.id());
                    Some(renames.name(input))
                }
                OUTPUT => outputs.next().map(|output| renames.name(output)),
                VALUE_INFO | QUANTIZATION_ANNOTATION if !new_names.is_empty() => {
                    new_names.get(name_in(payload)?).copied()
                }
                _ => None,
            };
            let mut changed = None;
            if bakes && matches!(field.number, INPUT | OUTPUT | VALUE_INFO) {
                let (name, old) = reader::declaration(payload)?;
                let ty = types::bake(self.model, &old, inferred.get(name).unwrap_or(&&Type::Unknown));
                if ty != old {
                    let baked = Record::without(&carried.slice_ref(payload), &[field::value::TY])?;
                    changed.insert(baked).nest(field::value::TY, types::write(&ty));
                }
            }
            if let Some(name) = new_name
                && name != name_in(payload)?
            {
                let old = changed.map_or_else(|| carried.slice_ref(payload), Record::into_bytes);
                let mut renamed = Record::without(&old, &[field::named::NAME])?;
                renamed.text(field::named::NAME, name);
                changed = Some(renamed);
            }
            match changed {
                Some(changed) => record.nest(field.number, changed),
                None => record.copy(carried, field.encoded),
            }
        }
        let declare = |value| types::declare(renames.name(value), value.ty());
        // In a graph that was read, any further inputs are the initializers that training updates.
        inputs
            .filter(|input| !declared.contains(&input.id()))
            .filter(|input| carried.is_empty() || input.source() != Source::Input)
            .for_each(|input| record.nest(INPUT, declare(input)));
        // In a graph that was read, any further outputs are the values that training reads.
        if carried.is_empty() {
            outputs.for_each(|output| record.nest(OUTPUT, declare(output)));
            record.text(NAME, if graph.name().is_empty() { "graph" } else { graph.name() });
        }
        Ok(())
    }

    /// Writes `nodes` as the field `number` of a graph or function that starts with the values `given`.
    pub(super) fn nodes<'s>(
        &mut self,
        record: &mut Record,
        number: u32,
        nodes: impl Views<NodeView<'m>>,
        given: impl Iterator<Item = ValueView<'m>>,
        mut scope: Scope<'s>,
    ) -> Result<()>
    where
        'm: 's,
    {
        let has_bodies = nodes.clone().any(NodeView::has_bodies);
        if has_bodies {
            given.for_each(|value| scope.define(value));
            // ONNX Runtime checks names in an order of its own, which fusing and extracting change.
            if self.model.is_extract || nodes.clone().any(|node| node.fusion().is_some()) {
                nodes.clone().flat_map(NodeView::results).for_each(|value| scope.define(value));
            }
        }
        let mut domain = None;
        for node in nodes {
            if node.has_bodies() {
                node.results().for_each(|value| scope.forget(value));
            }
            if domain.replace(node.op().domain()) != domain {
                self.imports.entry(node.op().domain()).or_insert_with(|| node.opset().unwrap_or(1));
            }
            if node.carried().is_empty()
                || node.is_edited()
                || scope.renames.affect(node)
                || !node.attributes().iter().all(|attribute| self.keeps(attribute))
            {
                record.nest(number, self.node(node, &scope)?);
            } else {
                record.bytes(number, node.carried());
            }
            if has_bodies {
                node.results().for_each(|value| scope.define(value));
            }
        }
        Ok(())
    }

    fn node(&mut self, node: NodeView<'m>, scope: &Scope<'_>) -> Result<Record> {
        use field::node::{ATTRIBUTE, DOMAIN, INPUT, NAME, OP_TYPE, OUTPUT, OVERLOAD};
        let mut record = Record::without(node.carried(), &[INPUT, OUTPUT, ATTRIBUTE])?;
        let call = node.fusion().filter(|fusion| fusion.is_call());
        let slots = node.inputs().map(|slot| (INPUT, slot)).chain(node.outputs().map(|slot| (OUTPUT, slot)));
        for (number, slot) in slots.filter(|(_, slot)| slot.is_some() || call.is_none()) {
            record.text(number, slot.map_or("", |value| scope.renames.name(value)));
        }
        if let Some(fusion) = call {
            let op = self.partition(node, fusion, scope.renames)?;
            record.text(NAME, op.name());
            write_op(&mut record, &op, [OP_TYPE, DOMAIN, OVERLOAD]);
        } else if node.carried().is_empty() {
            if !node.name().is_empty() {
                record.text(NAME, node.name());
            }
            write_op(&mut record, node.op(), [OP_TYPE, DOMAIN, OVERLOAD]);
        }
        let mut bodies = node.bodies();
        for attribute in node.attributes() {
            record.nest(ATTRIBUTE, self.attribute(attribute, &mut bodies, scope)?);
        }
        Ok(record)
    }
}

fn name_in(record: &[u8]) -> Result<&str> {
    Ok(view::<schema::NamedView<'_>>(record)?.name.unwrap_or(""))
}
