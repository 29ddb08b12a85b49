//! From a model to records.

use std::collections::BTreeMap;

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};

use super::flat::Flatness;
use super::names::{Namer, Renames, Scope};
use super::placement::Placement;
use super::ports::PortTypes;
use super::reader::{self, IR_WITH_OPSETS, IR_WITH_UNLISTED_INITIALIZERS, STANDARD_DOMAINS};
use super::record::{Record, fields, view};
use super::schema::{self, ModelView, field};
use super::tensor::{self, Holder};
use super::{Error, MAX_NESTING, OVERLOAD_MARK, Result, guards, types};
use crate::graph::{
    CONTEXT, Dim, ElemType, Graph, InnerShapes, Model, NodeView, Op, Shape, Source, Type, ValueView,
};

const IR_WITH_FUNCTIONS: i64 = 8;

pub(super) struct Writer<'m, 'p> {
    pub(super) model: &'m Model,
    pub(super) placement: &'p mut Placement,
    pub(super) namer: Namer<'m>,
    pub(super) flatness: Flatness<'m>,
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
    let guarded = guards::guarded(model);
    let model = guarded.as_ref().unwrap_or(model);
    let flatness = Flatness::of(model);
    let (graph, header) = (model.graph(), &model.header);
    let old: ModelView<'_> = view(header)?;
    let mut writer = Writer {
        model,
        placement,
        namer: Namer::new(model),
        flatness,
        ir_version: ir_version(model, flatness, old.ir_version),
        functions: Record::new(),
        imports: graph.opsets().iter().collect(),
        depth: 0,
    };
    let mut record = Record::new();
    record.int(IR_VERSION, writer.ir_version);
    // ONNX's checker and ONNX Runtime may disagree on which of two imports holds, so repeats are not kept.
    let imported = reader::opsets(&old.opset_import);
    let keeps_imports = imported.iter().count() == old.opset_import.len();
    let replaced: &[_] = if keeps_imports { &[IR_VERSION] } else { &[IR_VERSION, OPSET_IMPORT] };
    record.append(Record::without(header, replaced)?);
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
    if writer.ir_version >= IR_WITH_OPSETS || !keeps_imports {
        writer.imports.retain(|domain, _| !keeps_imports || imported.version(domain).is_none());
        import(&mut record, OPSET_IMPORT, &writer.imports);
    }
    // The graph goes last, so that a file cut short anywhere fails to parse.
    record.nest(GRAPH, main);
    Ok(record)
}

/// A model keeps its IR version unless it needs functions, or declares a newer element type than it did.
/// A new one starts from that of its operator set.
fn ir_version(model: &Model, flatness: Flatness<'_>, old: Option<i64>) -> i64 {
    let main = model.graph();
    let mut version = old.unwrap_or_else(|| match main.opsets().version("").unwrap_or(0) {
        ..=22 => 10,
        23 => 11,
        24 => 12,
        25..=27 => 13,
        _ => 14,
    });
    if old.is_none() || model.is_extract {
        let ports = main.inputs().chain(main.outputs());
        version = ports.map(|port| types::ir_version(port.ty())).fold(version, i64::max);
    }
    for graph in main.with_bodies() {
        if version < IR_WITH_FUNCTIONS && graph.nodes().any(|node| flatness.is_call(node)) {
            version = IR_WITH_FUNCTIONS;
        }
        let added =
            graph.initializers().filter(|value| value.stored().is_some_and(|it| it.carried().is_empty()));
        version = added.map(|value| types::ir_version(value.ty())).fold(version, i64::max);
    }
    version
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
        if files.is_empty() && !self.placement.moves_weights {
            return Ok(Record::of(record));
        }
        holder.map_tensors(0, record, &mut |tensor| self.placement.place(tensor, None, files))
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
        for value in compiled_results(graph) {
            let declaration = types::declare(renames.name(value), &value.ty().only_fixed());
            record.nest(field::graph::VALUE_INFO, declaration);
        }
        let imports_others = graph.opsets().iter().any(|(domain, _)| !STANDARD_DOMAINS.contains(&domain));
        if self.model.inner_shapes == InnerShapes::All && outer.is_none() {
            let results = graph.nodes().filter(|node| !node.is_constant()).flat_map(NodeView::results);
            let shaped = results.filter(|value| value.ty().is_static() && !is_empty(value.ty()));
            self.declare_more(&mut record, graph, renames, shaped.map(|value| (value, value.ty().clone())))?;
        } else if imports_others || graph.distinct_ops().any(|op| op.standard().is_some() && is_foreign(op)) {
            // ONNX's inference excuses the readers of an operator that it does not know, but not those of a
            // function that holds one. So such a call's results get their element types.
            let calls =
                graph.nodes().filter(|&node| self.flatness.is_call(node) && holds_foreign_operator(node));
            let unranked = |value: ValueView<'m>| (value, Type::Tensor(value.ty().elem(), Shape::Unranked));
            self.declare_more(&mut record, graph, renames, calls.flat_map(NodeView::results).map(unranked))?;
        }
        Ok(record)
    }

    /// Declares those of `values` for which the file gives no type.
    fn declare_more(
        &self,
        record: &mut Record,
        graph: &Graph,
        renames: &Renames,
        values: impl Iterator<Item = (ValueView<'m>, Type)>,
    ) -> Result<()> {
        let old: schema::GraphView<'_> = view(&graph.carried)?;
        let declared = old.value_info.iter().map(|record| name_in(record)).collect::<Result<HashSet<_>>>()?;
        for (value, ty) in values {
            let can_declare = ty.elem() != ElemType::Unknown && types::ir_version(&ty) <= self.ir_version;
            if can_declare
                && !value.is_output()
                && (value.has_generated_name() || !declared.contains(value.name()))
            {
                record.nest(field::graph::VALUE_INFO, types::declare(renames.name(value), &ty));
            }
        }
        Ok(())
    }

    /// Writes all of a graph but its nodes and initializers.
    fn declarations(&self, record: &mut Record, graph: &Graph, renames: &Renames) -> Result<()> {
        use field::graph::{INITIALIZER, INPUT, NAME, NODE, OUTPUT, QUANTIZATION_ANNOTATION};
        use field::graph::{SPARSE_INITIALIZER, VALUE_INFO};
        let carried = &graph.carried;
        let lists_constants = self.ir_version < IR_WITH_UNLISTED_INITIALIZERS;
        let constants = graph.initializers().filter(|c| lists_constants && c.source() != Source::Input);
        let inputs = graph.inputs().chain(constants);
        let mut undeclared: HashMap<_, _> =
            inputs.clone().filter(|v| !v.has_generated_name()).map(|v| (v.name(), v)).collect();
        let mut declared = HashSet::new();
        let mut outputs = graph.outputs();
        let new_names = renames.by_old_name(graph);
        let bakes = self.model.fixed_dims.is_some() || self.model.inner_shapes == InnerShapes::All;
        let values = bakes.then(|| graph.all_values().filter(|v| !v.has_generated_name()));
        let inferred: HashMap<_, _> = values.into_iter().flatten().map(|v| (v.name(), v.ty())).collect();
        let declared_anew: HashSet<_> = compiled_results(graph).map(|value| renames.name(value)).collect();
        for field in fields(carried) {
            let field = field?;
            let payload = field.payload.unwrap_or_default();
            let new_name = match field.number {
                NODE | INITIALIZER | SPARSE_INITIALIZER => continue,
                VALUE_INFO if !declared_anew.is_empty() && declared_anew.contains(name_in(payload)?) => {
                    continue;
                }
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
                let may_change = match self.model.inner_shapes {
                    _ if field.number != VALUE_INFO => true,
                    InnerShapes::AsRead => false,
                    InnerShapes::Updated => true,
                    InnerShapes::All => !is_empty(&ty),
                };
                if may_change && ty != old {
                    let baked = Record::without(&carried.slice_ref(payload), &[field::value::TY])?;
                    changed.insert(baked).nest(field::value::TY, types::write(&ty));
                }
            }
            if let Some(name) = new_name
                && name != name_in(payload)?
            {
                let old = changed.map_or_else(|| carried.slice_ref(payload), Record::into_bytes);
                changed = Some(renamed(&old, name)?);
            }
            match changed {
                Some(changed) => record.nest(field.number, changed),
                None => record.copy(carried, field.encoded),
            }
        }
        let mut ports = (self.model.is_extract && carried.is_empty()).then(|| PortTypes::new(graph));
        let mut declare = |value| match &mut ports {
            Some(ports) => types::declare(renames.name(value), &ports.of(value)),
            None => types::declare(renames.name(value), value.ty()),
        };
        // In a graph that was read, any further inputs are the initializers that training updates.
        for input in inputs.filter(|input| !declared.contains(&input.id())) {
            if carried.is_empty() || input.source() != Source::Input {
                record.nest(INPUT, declare(input));
            }
        }
        // In a graph that was read, any further outputs are the values that training reads.
        if carried.is_empty() {
            outputs.for_each(|output| record.nest(OUTPUT, declare(output)));
            record.text(NAME, if graph.name().is_empty() { "graph" } else { graph.name() });
        }
        Ok(())
    }
}

/// The results of compiled partitions that are not written as they were read. Only `value_info` types them.
fn compiled_results(graph: &Graph) -> impl Iterator<Item = ValueView<'_>> {
    let has_any = graph.distinct_ops().any(|op| op == &CONTEXT);
    let nodes = has_any.then(|| graph.nodes()).into_iter().flatten();
    let is_undeclared =
        |node: &NodeView<'_>| graph.carried.is_empty() || node.carried().is_empty() || node.is_edited();
    let results = nodes.filter(|node| node.is_context()).filter(is_undeclared).flat_map(NodeView::results);
    results.filter(|value| value.ty().innermost().elem() != ElemType::Unknown)
}

fn is_empty(ty: &Type) -> bool {
    ty.lengths().contains(&Dim::Fixed(0))
}

/// A copy of a record that names a value, with another name.
pub(super) fn renamed(record: &Bytes, name: &str) -> Result<Record> {
    let mut copy = Record::without(record, &[field::named::NAME])?;
    copy.text(field::named::NAME, name);
    Ok(copy)
}

/// Whether `call` holds an operator that ONNX has no schema for.
fn holds_foreign_operator(call: NodeView<'_>) -> bool {
    let bodies = call.leaves().flat_map(NodeView::bodies).flat_map(|body| body.graph.with_bodies());
    call.leaves().map(NodeView::op).chain(bodies.flat_map(Graph::distinct_ops)).any(is_foreign)
}

/// Whether ONNX has no schema for `op`. Its checker still lets the former experimental operators pass.
fn is_foreign(op: &Op) -> bool {
    const EXPERIMENTAL: [&str; 6] =
        ["Affine", "Crop", "ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh"];
    let is_experimental = op.standard().is_some_and(|name| EXPERIMENTAL.contains(&name));
    is_experimental || !STANDARD_DOMAINS.contains(&op.domain())
}

pub(super) fn name_in(record: &[u8]) -> Result<&str> {
    Ok(view::<schema::NamedView<'_>>(record)?.name.unwrap_or(""))
}
