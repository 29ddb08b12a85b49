//! Cutting a model into files that each stand alone, and that fit together by name.

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};

use super::axes::AxisNames;
use super::names::{Namer, Renames};
use super::ports::PortTypes;
use super::reader::{IR_WITH_UNLISTED_INITIALIZERS, declaration};
use super::record::{Record, view};
use super::schema::{GraphView, ModelView, field};
use super::{Error, Result, types};
use crate::graph::{Dim, ElemType, Graph, Model, NodeId, NodeView, Shape, Source, Type, ValueId, ValueView};
use crate::stages::{Stage, is_constant};

/// Makes pieces of one model. Unlike a plain [extract](Model::extract), each has the types that ONNX's
/// checker requires, and a value has the same name in all of them.
#[derive(Debug)]
pub struct Splitter {
    model: Model,
    /// The fields of the model that every piece has.
    header: Bytes,
    /// The file's declarations of values whose kind the graph does not model, such as maps.
    opaque: HashMap<ValueId, Bytes>,
    /// The file's `value_info`, where inference does not contradict it. Only it has the types of some values.
    notes: HashMap<ValueId, Bytes>,
}

impl Splitter {
    /// Prepares `model`, whose types should be [inferred](crate::infer::infer).
    pub fn new(mut model: Model) -> Result<Self> {
        use field::model::IR_VERSION;
        let opaque = adopt_declarations(&mut model.graph)?;
        let notes = credible_notes(&model.graph)?;
        settle_names(&mut model);
        let old: ModelView<'_> = view(&model.header)?;
        let mut header = Record::without(&model.header, &[IR_VERSION])?;
        if let Some(version) = old.ir_version {
            header.int(IR_VERSION, version.max(IR_WITH_UNLISTED_INITIALIZERS));
        }
        Ok(Self { model, header: header.into_bytes(), opaque, notes })
    }

    /// The model, with the names and types that the pieces use. Ids are kept.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// A model of `nodes`, in running order, that yields `outputs`. An input keeps its default.
    pub fn piece(&self, nodes: &[NodeId], outputs: &[ValueId]) -> Result<Model> {
        let stage = Stage { nodes: nodes.to_vec(), outputs: outputs.to_vec(), ..Stage::default() };
        self.model_of(&stage, &mut AxisNames::new(self.model.graph()))
    }

    /// A [piece](Self::piece) for each of `stages`. A length that needs a new name has the same one in all.
    pub fn pieces(&self, stages: &[Stage]) -> impl Iterator<Item = Result<Model>> {
        let mut axes = AxisNames::new(self.model.graph());
        stages.iter().map(move |stage| self.model_of(stage, &mut axes))
    }

    fn model_of(&self, Stage { nodes, inputs, outputs, .. }: &Stage, axes: &mut AxisNames) -> Result<Model> {
        use field::graph::{INPUT, NAME, OUTPUT, VALUE_INFO};
        let whole = self.model.graph();
        let inputs: Vec<_> =
            inputs.iter().copied().filter(|&input| !is_constant(whole.value(input))).collect();
        let extract = self.model.extract_between(whole, &inputs, nodes, outputs);
        let mut piece = extract.model;
        let mut record = Record::new();
        record.text(NAME, if whole.name().is_empty() { "graph" } else { whole.name() });
        let mut port_types = PortTypes::new(&piece.graph);
        // The whole model's inputs keep the names of their axes.
        let is_given = |input: &ValueView<'_>| input.source() == Source::Input;
        for input in whole.value_views(&extract.inputs).filter(is_given) {
            port_types.reserve(input.ty());
        }
        let copies: Vec<_> = piece.graph.inputs().map(ValueId::from).collect();
        for (input, copy) in whole.value_views(&extract.inputs).zip(copies) {
            let ty =
                if is_given(&input) { input.ty().clone() } else { port_types.of(piece.graph.value(copy)) };
            let ty = axes.complete(input, &ty);
            port_types.reserve(&ty);
            record.nest(INPUT, self.declare(input, &ty)?);
            if let Some(default) = input.stored() {
                piece.graph.store(copy, default.clone());
            }
        }
        for (output, copy) in whole.value_views(outputs).zip(piece.graph.outputs()) {
            let ty = axes.complete(output, &port_types.of(copy));
            port_types.reserve(&ty);
            record.nest(OUTPUT, self.declare(output, &ty)?);
        }
        let ports: HashSet<_> = outputs.iter().collect();
        for value in whole.node_views(nodes).flat_map(NodeView::leaves).flat_map(NodeView::results) {
            if let Some(note) = self.notes.get(&value.id()).filter(|_| !ports.contains(&value.id())) {
                record.nest(VALUE_INFO, note_in_piece(note, value, &mut port_types)?);
            }
        }
        piece.graph.carried = record.into_bytes();
        piece.header = self.header.clone();
        Ok(piece)
    }

    fn declare(&self, value: ValueView<'_>, ty: &Type) -> Result<Record> {
        match self.opaque.get(&value.id()) {
            Some(record) => Ok(Record::of(record)),
            // ONNX's checker also wants a rank, but runtimes do not, and some ranks change from run to run.
            None if ty.innermost().elem() != ElemType::Unknown => Ok(types::declare(value.name(), ty)),
            None => Err(Error::Untyped(value.to_string())),
        }
    }
}

/// A record of `value_info`, without the names that would make two lengths of a piece seem equal.
fn note_in_piece(note: &Bytes, value: ValueView<'_>, port_types: &mut PortTypes) -> Result<Record> {
    let (name, declared) = declaration(note)?;
    let ty = port_types.inner(&declared, value.ty());
    Ok(if ty == declared { Record::of(note) } else { types::declare(name, &ty) })
}

/// Completes types from the file, and returns the declarations that no type can stand for.
fn adopt_declarations(graph: &mut Graph) -> Result<HashMap<ValueId, Bytes>> {
    let carried = graph.carried.clone();
    let old: GraphView<'_> = view(&carried)?;
    if !carried.is_empty() {
        // Any further outputs are the values that training reads.
        graph.outputs_mut().truncate(old.output.len());
    }
    let vague = graph.all_values().filter(|value| !value.has_generated_name() && !value.ty().is_declarable());
    let vague: HashMap<_, _> = vague.map(|value| (value.name().to_owned(), value.id())).collect();
    let mut opaque = HashMap::new();
    for record in old.input.iter().chain(old.output.iter()).chain(old.value_info.iter()) {
        let (name, declared) = declaration(record)?;
        let Some(&value) = vague.get(name) else { continue };
        if *declared.innermost() == Type::Opaque {
            opaque.entry(value).or_insert_with(|| carried.slice_ref(record));
        } else {
            graph.set_type(value, complete(graph.value(value).ty(), &declared));
        }
    }
    Ok(opaque)
}

fn credible_notes(graph: &Graph) -> Result<HashMap<ValueId, Bytes>> {
    let old: GraphView<'_> = view(&graph.carried)?;
    let declarations =
        old.value_info.iter().map(|&record| declaration(record).map(|(name, ty)| (name, (ty, record))));
    let by_name = declarations.collect::<Result<HashMap<_, _>>>()?;
    let notes = graph.all_values().filter(|value| !value.has_generated_name()).filter_map(|value| {
        let (_, record) = by_name.get(value.name()).filter(|(ty, _)| !ty.contradicts(value.ty()))?;
        Some((value.id(), graph.carried.slice_ref(record)))
    });
    Ok(notes.collect())
}

/// Declared lengths are left out: they go stale, and a runtime holds a piece's inputs to them.
fn complete(known: &Type, declared: &Type) -> Type {
    match (known, declared.map_dims(&mut |_| Dim::Unknown)) {
        (Type::Tensor(elem, shape), Type::Tensor(other_elem, other_shape)) => Type::Tensor(
            if *elem == ElemType::Unknown { other_elem } else { *elem },
            if *shape == Shape::Unranked { other_shape } else { shape.clone() },
        ),
        (_, declared) if !known.is_declarable() && !known.contradicts(&declared) => declared,
        _ => known.clone(),
    }
}

/// The writer names generated values file by file, which would give one value several names.
fn settle_names(model: &mut Model) {
    let graph = model.graph();
    let renames = Renames::new(graph, &[], None, &mut Namer::new(model));
    let generated = graph.all_values().filter(|value| value.has_generated_name());
    let names: Vec<_> = generated.map(|value| (value.id(), renames.name(value).to_owned())).collect();
    for (value, name) in names {
        model.graph.set_name(value, &name);
    }
}
