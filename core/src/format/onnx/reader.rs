//! From records to a model.

use std::sync::Arc;

use buffa::encoding::varint_len;
use bytes::Bytes;
use hashbrown::{HashMap, HashSet};

use super::external::{DataFolder, is_lfs_pointer};
use super::record::{Record, view};
use super::schema::field::model::{FUNCTIONS, GRAPH, TRAINING_INFO};
use super::schema::{self, FunctionView, GraphView, ModelView, OpsetView, TrainingView};
use super::tensor::{self, Holder};
use super::{Error, MAX_FILE_BYTES, MAX_NESTING, OVERLOAD_MARK, Result, flat, types};
use crate::graph::{Function, Functions, Graph, GraphBuilder, Model, NewNode, NodeId, Op, Opsets, Type};
use crate::infer::has_formula;

/// Before this IR version, every initializer is also listed as an input, and yet is a constant.
pub(super) const IR_WITH_UNLISTED_INITIALIZERS: i64 = 4;
/// Before this IR version, a model imports nothing, and follows the first operator set.
pub(super) const IR_WITH_OPSETS: i64 = 3;
/// The domains whose operators change from version to version, and which ONNX's tools know.
pub(super) const STANDARD_DOMAINS: [&str; 2] = ["", "ai.onnx.ml"];
/// The most bytes of attributes that are compared with those of other nodes. More are likely to be weights.
const MOST_SHARED_BYTES: usize = 256;

/// What a node does, as its record has it: the domain, name and overload of its operator, and its attributes.
type Operation<'f> = ([Option<&'f str>; 3], Vec<&'f [u8]>);

pub(super) struct Reader {
    pub(super) file: Bytes,
    pub(super) folder: DataFolder,
    ir_version: i64,
    /// The imports of the model or function being read.
    opsets: Opsets,
    depth: usize,
}

pub(super) fn read(file: Bytes, folder: DataFolder) -> Result<Model> {
    let malformed = |cause: &str| Error::Malformed(cause.into());
    match file.len() {
        0 => return Err(malformed("it is empty")),
        _ if is_lfs_pointer(&file) => return Err(Error::LfsPointer),
        length if length > MAX_FILE_BYTES => return Err(Error::TooLarge),
        _ => {}
    }
    let model: ModelView<'_> = view(&file)?;
    let graph = match model.graph[..] {
        [] => return Err(malformed("it holds no graph")),
        [graph] => file.slice_ref(graph),
        // Protobuf merges the pieces of a message, as if they were one.
        _ => {
            let mut merged = Record::without(&file, &[GRAPH])?;
            merged.bytes(GRAPH, &model.graph.concat().into());
            return read(merged.into_bytes(), folder);
        }
    };
    let ir_version = model.ir_version.ok_or_else(|| malformed("it states no IR version"))?;
    let opsets = match &model.opset_import[..] {
        [] if ir_version < IR_WITH_OPSETS => Opsets::standard(1),
        [] => return Err(malformed("it imports no operator set")),
        imports => opsets(imports),
    };
    let mut reader = Reader { file: file.clone(), folder, ir_version, opsets, depth: 0 };
    let mut builder = reader.graph(&graph, trained(&model.training_info)?)?;
    reader.keep_for_training(&model.training_info, &graph, &mut builder)?;
    let graph = builder.finish()?;
    let functions = model.functions.iter().map(|record| reader.function(record)).collect::<Result<_>>()?;
    let records = |records: &[&[u8]]| records.iter().map(|record| file.slice_ref(record)).collect();
    Ok(Model {
        data_files: reader.folder.into_files(),
        functions: Functions::new(functions, records(&model.functions)).into(),
        header: Record::without(&file, &[GRAPH, TRAINING_INFO, FUNCTIONS])?.into_bytes(),
        training: records(&model.training_info),
        ..graph.into()
    })
}

impl Reader {
    /// The result is boxed, since this recurses and a graph is large.
    pub(super) fn body(&mut self, record: &[u8]) -> Result<Box<Graph>> {
        if self.depth == MAX_NESTING {
            return Err(Error::TooDeep);
        }
        self.depth += 1;
        let body = self.graph(record, HashSet::new()).and_then(|builder| Ok(builder.finish_body()?.into()));
        self.depth -= 1;
        body
    }

    /// Opens the external data of a record that the graph does not model.
    pub(super) fn open_data(&mut self, holder: Holder, record: &[u8]) -> Result<()> {
        let mut open = |tensor: &Bytes| self.folder.file_of(&view(tensor)?).map(|_| Record::new());
        holder.map_tensors(0, &self.file.slice_ref(record), &mut open).map(drop)
    }

    /// The initializers named in `variables` become inputs, so that nothing takes them for constants.
    fn graph(&mut self, record: &[u8], mut variables: HashSet<String>) -> Result<GraphBuilder> {
        let graph: GraphView<'_> = view(record)?;
        let name = String::from_utf8_lossy(graph.name.unwrap_or_default());
        let mut builder = GraphBuilder::new(&name, self.opsets.clone());
        builder.graph.carried = self.file.slice_ref(after_nodes(record, &graph.node).unwrap_or(record));

        let mut initializers = Vec::new();
        for record in graph.initializer.iter() {
            initializers.push(tensor::read(&self.file, record, &mut self.folder)?);
        }
        for record in graph.sparse_initializer.iter() {
            initializers.push(tensor::read_sparse(&self.file, record, &mut self.folder)?);
        }
        let mut constants = HashSet::new();
        if self.ir_version < IR_WITH_UNLISTED_INITIALIZERS {
            constants.extend(initializers.iter().map(|&(name, _)| name));
        }
        // Outputs go first: for one that is also an input or a constant, that is the better type.
        for record in graph.output.iter() {
            let (name, ty) = declaration(record)?;
            let value = builder.value(name);
            builder.declare(value, ty);
            builder.output(value);
        }
        for record in graph.input.iter() {
            let (name, ty) = declaration(record)?;
            if !constants.contains(name) {
                variables.remove(name);
                builder.input(name, ty);
            }
        }
        for (name, tensor) in initializers {
            if variables.remove(name) {
                builder.input(name, tensor.ty());
            }
            builder.initializer(name, tensor);
        }
        self.nodes(&graph.node, &mut builder)?;
        state_types(&mut builder.graph, &graph.output, &graph.value_info)?;
        Ok(builder)
    }

    fn nodes(&mut self, records: &[&[u8]], builder: &mut GraphBuilder) -> Result<()> {
        let mut slots = Vec::new();
        let mut marks = flat::Marks::default();
        // Layers repeat their operations, so each is decoded and stored once, for the first node that has it.
        let mut firsts = HashMap::<Operation<'_>, (Op, NodeId)>::new();
        for record in records {
            let node: schema::NodeView<'_> = view(record)?;
            let names = node.input.iter().chain(node.output.iter());
            slots.clear();
            slots.extend(names.map(|name| (!name.is_empty()).then(|| builder.value(name))));
            let (inputs, outputs) = slots.split_at(node.input.len());
            let name = node.name.unwrap_or("");
            let mut carried = self.file.slice_ref(record);
            // ONNX Runtime takes `ai.onnx` for the standard domain in a graph, but not in a function.
            if node.domain == Some("ai.onnx") {
                carried = Record::without(&carried, &[schema::field::node::DOMAIN])?.into_bytes();
            }
            let bytes: usize = node.attribute.iter().map(|record| record.len()).sum();
            let may_share = bytes <= MOST_SHARED_BYTES && matches!(outputs, [Some(_), ..]);
            let operation = ([node.domain, node.op_type, node.overload], Vec::from_iter(node.attribute));
            if may_share && let Some((op, first)) = firsts.get(&operation) {
                let id = builder.node(NewNode { op, name, inputs, outputs, attributes: Vec::new(), carried });
                builder.graph.share_attributes(id, *first);
                marks.read(&node.metadata_props, &mut builder.graph, id)?;
                continue;
            }
            let op = op(node.domain, node.op_type, node.overload);
            if self.opsets.version(op.domain()).is_none() && STANDARD_DOMAINS.contains(&op.domain()) {
                return Err(Error::NotImported(op.to_string()));
            }
            let attributes = self.attributes(&operation.1)?;
            let id = builder.node(NewNode { op: &op, name, inputs, outputs, attributes, carried });
            marks.read(&node.metadata_props, &mut builder.graph, id)?;
            self.embed_kernel(&mut builder.graph, id)?;
            let added = builder.graph.node(id);
            if may_share && !added.has_bodies() && !added.is_edited() {
                firsts.insert(operation, (op, id));
            }
        }
        Ok(())
    }

    fn function(&mut self, record: &[u8]) -> Result<Function> {
        let function: FunctionView<'_> = view(record)?;
        let op = op(function.domain, function.name, function.overload);
        self.opsets = opsets(&function.opset_import);
        let mut builder = GraphBuilder::new(op.name(), self.opsets.clone());
        for name in function.input.iter() {
            builder.input(name, Type::Unknown);
        }
        self.nodes(&function.node, &mut builder)?;
        state_types(&mut builder.graph, &[], &function.value_info)?;
        for name in function.output.iter() {
            let value = builder.value(name);
            builder.output(value);
        }
        let graph = builder.finish().map_err(|cause| Error::Function { op: op.to_string(), cause })?;
        Ok(Function { op, graph, defaults: self.attributes(&function.attribute_proto)? })
    }

    /// A training step continues the main graph, and may read any of its values. Those become outputs of
    /// the graph, so that no partition hides them. The writer leaves them out again.
    fn keep_for_training(
        &mut self,
        records: &[&[u8]],
        main: &[u8],
        builder: &mut GraphBuilder,
    ) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let main: GraphView<'_> = view(main)?;
        let names =
            main.output.iter().chain(main.input.iter()).map(|record| Ok(declaration(record)?.0.into()));
        let mut kept = names.collect::<Result<HashSet<String>>>()?;
        for record in records {
            self.open_data(Holder::Training, record)?;
            let algorithm = self.body(view::<TrainingView<'_>>(record)?.algorithm.unwrap_or_default())?;
            for capture in algorithm.captures().filter(|capture| kept.insert(capture.name().into())) {
                let value = builder.value(capture.name());
                builder.output(value);
            }
        }
        Ok(())
    }
}

/// The rest of a graph's `record`, if that starts with all its `nodes`, as is usual. They carry their own
/// records, and the writer need not step over them again.
fn after_nodes<'f>(record: &'f [u8], nodes: &[&[u8]]) -> Option<&'f [u8]> {
    let with_tag_and_length = |node: &&[u8]| 1 + varint_len(node.len() as u64) + node.len();
    let rest = record.get(nodes.iter().map(with_tag_and_length).sum()..)?;
    (nodes.last()?.as_ptr_range().end == rest.as_ptr() && !rest.is_empty()).then_some(rest)
}

/// Keeps the types that the file states, if `graph` has an operator that inference does not know.
fn state_types(graph: &mut Graph, outputs: &[&[u8]], value_info: &[&[u8]]) -> Result<()> {
    let is_known = |op: &Op| has_formula(op) || matches!(op.standard(), Some("If" | "Loop" | "Scan"));
    if !graph.distinct_ops().all(is_known) {
        // Exporters give outputs the names of the inputs' lengths, whether or not they are equal.
        let outputs =
            outputs.iter().map(|it| declaration(it).map(|(name, ty)| (name.into(), ty.only_fixed())));
        let inner = value_info.iter().map(|it| declaration(it).map(|(name, ty)| (name.into(), ty)));
        graph.stated_types = Arc::new(outputs.chain(inner).collect::<Result<_>>()?);
    }
    Ok(())
}

/// The names of the initializers that training resets or updates.
fn trained(records: &[&[u8]]) -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    for record in records {
        let training: TrainingView<'_> = view(record)?;
        let bindings = training.initialization_binding.iter().chain(training.update_binding.iter());
        names.extend(bindings.filter_map(|binding| binding.key).map(String::from));
    }
    Ok(names)
}

pub(super) fn declaration(record: &[u8]) -> Result<(&str, Type)> {
    let value: schema::ValueView<'_> = view(record)?;
    Ok((value.name.unwrap_or(""), types::read(value.ty.as_option())))
}

fn op(domain: Option<&str>, name: Option<&str>, overload: Option<&str>) -> Op {
    let (domain, name) = (domain.unwrap_or(""), name.unwrap_or(""));
    match overload {
        None | Some("") => Op::new(domain, name),
        Some(overload) => Op::new(domain, &format!("{name}{OVERLOAD_MARK}{overload}")),
    }
}

/// Of several imports of one domain the last holds, as it does for ONNX's checker and ONNX Runtime.
pub(super) fn opsets(imports: &[OpsetView<'_>]) -> Opsets {
    let all: Opsets =
        imports.iter().map(|import| (import.domain.unwrap_or(""), import.version.unwrap_or(0))).collect();
    let mut seen = HashSet::new();
    let latest_first = Vec::from_iter(all.iter()).into_iter().rev();
    let kept: Vec<_> = latest_first.filter(|&(domain, _)| seen.insert(domain)).collect();
    kept.into_iter().rev().collect()
}
