//! From ONNX Runtime's graph to Subgraft's.

use std::ffi::{CStr, OsString};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};
use ort_sys::{OrtGraph, OrtNode, OrtOpAttr, OrtOpAttrType as Kind, OrtValue, OrtValueInfo};
use subgraft::adapter::{Loan, lent_tensor};
use subgraft::graph::{
    Attr, Attribute, Dim, GraphBuilder, Model, NewNode, NodeId, Op, Opsets, Shape, Tensor, Type, ValueId,
};

use crate::api::{Api, Result};

/// The domain of the nodes that are not on offer: control flow, and what another provider has taken.
pub(crate) const WITHHELD: &str = "withheld";

/// The kinds of attribute whose values can be read.
const SHOWN_KINDS: [Kind; 7] = [
    Kind::ORT_OP_ATTR_INT,
    Kind::ORT_OP_ATTR_INTS,
    Kind::ORT_OP_ATTR_FLOAT,
    Kind::ORT_OP_ATTR_FLOATS,
    Kind::ORT_OP_ATTR_STRING,
    Kind::ORT_OP_ATTR_STRINGS,
    Kind::ORT_OP_ATTR_TENSOR,
];

/// The link from a model to the graph that it was read from. It must not outlive that graph.
pub(crate) struct Import {
    api: Api,
    pub(crate) nodes: HashMap<NodeId, *const OrtNode>,
    /// A constant is fetched when a backend first reads it, which must not happen once the graph is gone.
    is_open: Arc<Mutex<bool>>,
}

struct Constant(Api, *const OrtValueInfo, Arc<Mutex<bool>>);

// SAFETY: it is only followed under the lock of `Import::is_open`.
unsafe impl Send for Constant {}
// SAFETY: as above.
unsafe impl Sync for Constant {}

impl Import {
    /// # Safety
    /// The graph must outlive the import.
    pub(crate) unsafe fn read(api: Api, graph: *const OrtGraph) -> Result<(Model, Self)> {
        let mut import = Self { api, nodes: HashMap::new(), is_open: Arc::new(Mutex::new(true)) };
        // SAFETY: every node and value belongs to the graph.
        unsafe {
            let mut builder = GraphBuilder::new(api.text(graph, api.Graph_GetName)?, opsets(api, graph)?);
            let mut seen = HashSet::new();
            let mut values = |builder: &mut GraphBuilder, import: &Self, infos: Vec<_>, is_result| {
                let value = |info| import.value(builder, &mut seen, info, is_result);
                infos.into_iter().map(value).collect::<Result<Vec<_>>>()
            };
            for node in api.list(graph, api.Graph_GetNumNodes, api.Graph_GetNodes)? {
                let mut reads = api.list(node, api.Node_GetNumInputs, api.Node_GetInputs)?;
                reads.extend(api.list(node, api.Node_GetNumImplicitInputs, api.Node_GetImplicitInputs)?);
                let inputs = values(&mut builder, &import, reads, false)?;
                let results = api.list(node, api.Node_GetNumOutputs, api.Node_GetOutputs)?;
                let outputs = values(&mut builder, &import, results, true)?;
                let (op, attributes) = operator(api, node)?;
                let new = NewNode::new(&op, &inputs, &outputs).named(api.text(node, api.Node_GetName)?);
                import.nodes.insert(builder.node(new.with(attributes)), node);
            }
            let outputs = api.list(graph, api.Graph_GetNumOutputs, api.Graph_GetOutputs)?;
            for output in values(&mut builder, &import, outputs, false)?.into_iter().flatten() {
                builder.output(output);
            }
            Ok((builder.finish()?.into(), import))
        }
    }

    /// Defines a value on first sight. Nodes come in a topological order, so one that is not first seen as
    /// a result is an input or a constant, and to a body so is what it captures.
    unsafe fn value(
        &self,
        builder: &mut GraphBuilder,
        seen: &mut HashSet<&str>,
        info: *const OrtValueInfo,
        is_result: bool,
    ) -> Result<Option<ValueId>> {
        let api = self.api;
        // SAFETY: the value belongs to the graph.
        unsafe {
            let name = value_name(api, info)?;
            if name.is_empty() || !seen.insert(name) {
                return Ok((!name.is_empty()).then(|| builder.value(name)));
            }
            let ty = value_type(api, info)?;
            if !is_result
                && api.get(|out| (api.ValueInfo_IsConstantInitializer)(info, out))?
                && let Some(dims) = ty.static_dims()
            {
                let tensor = lent_tensor(ty.elem(), &dims, Constant(api, info, self.is_open.clone()));
                return Ok(Some(builder.initializer(name, tensor)));
            }
            // ONNX Runtime 1.23 reports an unknown rank as it does a scalar.
            let ty = if ty.rank() == Some(0) { Type::Tensor(ty.elem(), Shape::Unranked) } else { ty };
            if !is_result {
                return Ok(Some(builder.input(name, ty)));
            }
            let value = builder.value(name);
            builder.declare(value, ty);
            Ok(Some(value))
        }
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        *self.is_open.lock().unwrap_or_else(PoisonError::into_inner) = false;
    }
}

impl Loan for Constant {
    /// A copy, since a kernel may keep it and ONNX Runtime frees what only fused nodes read.
    fn bytes(self: Arc<Self>) -> Option<Bytes> {
        let Self(api, info, ref is_open) = *self;
        let _held_open =
            Some(is_open.lock().unwrap_or_else(PoisonError::into_inner)).filter(|open| **open)?;
        // SAFETY: the graph lives while the import is open, and keeps its constants alive.
        unsafe {
            let value = api.get(|out| (api.ValueInfo_GetInitializerValue)(info, out)).ok()?;
            copy(api, value)?.bytes().cloned()
        }
    }
}

/// The names of a node's inputs, and of its outputs.
///
/// # Safety
/// The node must outlive `'a`.
pub(crate) unsafe fn port_names<'a>(api: Api, node: *const OrtNode) -> Result<[Vec<&'a str>; 2]> {
    // SAFETY: the values belong to the node's graph.
    unsafe {
        let names = |count, fill| -> Result<Vec<_>> {
            api.list(node, count, fill)?.into_iter().map(|info| value_name(api, info)).collect()
        };
        Ok([
            names(api.Node_GetNumInputs, api.Node_GetInputs)?,
            names(api.Node_GetNumOutputs, api.Node_GetOutputs)?,
        ])
    }
}

/// The file that the model of `graph` was read from, if any.
///
/// # Safety
/// The graph must be alive.
pub(crate) unsafe fn model_path(api: Api, graph: *const OrtGraph) -> Result<Option<PathBuf>> {
    // SAFETY: the path belongs to the graph, and ends in a zero.
    let units: Vec<_> = unsafe {
        let start = api.get(|out| (api.Graph_GetModelPath)(graph, out))?;
        (0..).map(|index| *start.add(index)).take_while(|&unit| unit != 0).collect()
    };
    #[cfg(unix)]
    let path: OsString = std::os::unix::ffi::OsStringExt::from_vec(bytemuck::cast_vec(units));
    #[cfg(windows)]
    let path: OsString = std::os::windows::ffi::OsStringExt::from_wide(&units);
    Ok((!path.is_empty()).then(|| path.into()))
}

/// Empty for an omitted slot.
unsafe fn value_name<'a>(api: Api, info: *const OrtValueInfo) -> Result<&'a str> {
    // SAFETY: the caller keeps the value alive.
    if info.is_null() { Ok("") } else { unsafe { api.text(info, api.GetValueInfoName) } }
}

unsafe fn value_type(api: Api, info: *const OrtValueInfo) -> Result<Type> {
    // SAFETY: the caller keeps the value alive, and with it its type. `symbols` has room for the rank.
    unsafe {
        let ty = api.get(|out| (api.GetValueInfoTypeInfo)(info, out)).unwrap_or(null());
        let tensor =
            if ty.is_null() { null() } else { api.get(|out| (api.CastTypeInfoToTensorInfo)(ty, out))? };
        if tensor.is_null() {
            return Ok(Type::Unknown);
        }
        let (elem, dims) = api.layout(tensor)?;
        let mut symbols = vec![c"".as_ptr(); dims.len()];
        api.check((api.GetSymbolicDimensions)(tensor, symbols.as_mut_ptr(), symbols.len()))?;
        let dim = |(&len, symbol)| match CStr::from_ptr(symbol).to_str() {
            _ if len >= 0 => Dim::Fixed(len),
            Ok("") | Err(_) => Dim::Unknown,
            Ok(name) => Dim::named(name),
        };
        Ok(Type::tensor(elem, dims.iter().zip(symbols).map(dim)))
    }
}

unsafe fn opsets(api: Api, graph: *const OrtGraph) -> Result<Opsets> {
    // SAFETY: the caller keeps the graph alive, and both lists have the length that was asked for.
    unsafe {
        let count = api.get(|out| (api.Graph_GetNumOperatorSets)(graph, out))?;
        let (mut domains, mut versions) = (vec![null(); count], vec![0; count]);
        api.check((api.Graph_GetOperatorSets)(graph, domains.as_mut_ptr(), versions.as_mut_ptr(), count))?;
        let opset = |(domain, version)| Ok((CStr::from_ptr(domain).to_str()?, version));
        domains.into_iter().zip(versions).map(opset).collect()
    }
}

unsafe fn operator(api: Api, node: *const OrtNode) -> Result<(Op, Vec<Attribute>)> {
    // SAFETY: the caller keeps the node alive, and with it its attributes.
    unsafe {
        let name = api.text(node, api.Node_GetOperatorType)?;
        let listed = api.list(node, api.Node_GetNumAttributes, api.Node_GetAttributes)?;
        let attributes: Option<Vec<_>> = listed.into_iter().map(|it| attribute(api, it)).collect();
        Ok(match attributes {
            Some(mut attributes) if api.text(node, api.Node_GetEpName)?.is_empty() => {
                // They come out of a hash table.
                attributes.sort_by(|a, b| a.name().cmp(b.name()));
                (Op::new(api.text(node, api.Node_GetDomain)?, name), attributes)
            }
            _ => (Op::new(WITHHELD, name), Vec::new()),
        })
    }
}

/// None for a body, and for any other kind that ONNX Runtime does not show.
pub(crate) unsafe fn attribute(api: Api, attribute: *const OrtOpAttr) -> Option<Attribute> {
    // SAFETY: the caller keeps the attribute alive. Each kind is read as its own elements, and a tensor is
    // ours to release.
    unsafe {
        let code = api.get(|out: *mut i32| (api.OpAttr_GetType)(attribute, out.cast())).ok()?;
        let kind = SHOWN_KINDS.into_iter().find(|&kind| kind as i32 == code)?;
        let value = match kind {
            Kind::ORT_OP_ATTR_INT => Attr::Int(*elements(api, attribute, kind)?.first()?),
            Kind::ORT_OP_ATTR_FLOAT => Attr::Float(*elements(api, attribute, kind)?.first()?),
            Kind::ORT_OP_ATTR_INTS => Attr::Ints(elements(api, attribute, kind)?),
            Kind::ORT_OP_ATTR_FLOATS => Attr::Floats(elements(api, attribute, kind)?),
            Kind::ORT_OP_ATTR_STRING => Attr::String(elements::<u8>(api, attribute, kind)?.into()),
            Kind::ORT_OP_ATTR_STRINGS => {
                let joined = elements::<u8>(api, attribute, kind)?;
                let strings = joined.split_inclusive(|&byte| byte == 0);
                Attr::Strings(strings.map(|it| Bytes::copy_from_slice(&it[..it.len() - 1])).collect())
            }
            Kind::ORT_OP_ATTR_TENSOR => {
                let value = api.get(|out| (api.OpAttr_GetTensorAttributeAsOrtValue)(attribute, out)).ok()?;
                let tensor = copy(api, value);
                (api.ReleaseValue)(value);
                Attr::Tensor(tensor?)
            }
            Kind::ORT_OP_ATTR_GRAPH | Kind::ORT_OP_ATTR_UNDEFINED => return None,
        };
        Some(Attribute::new(api.text(attribute, api.OpAttr_GetName).ok()?, value))
    }
}

unsafe fn elements<T: Clone + Default>(api: Api, attribute: *const OrtOpAttr, kind: Kind) -> Option<Vec<T>> {
    // SAFETY: the caller names the attribute's own kind, whose elements are `T`.
    unsafe {
        // A call without room fails, and tells how many bytes there are.
        let mut size = 0;
        _ = api.check((api.ReadOpAttr)(attribute, kind, null_mut(), 0, &mut size));
        let mut elements = vec![T::default(); size.div_ceil(size_of::<T>())];
        api.check((api.ReadOpAttr)(attribute, kind, elements.as_mut_ptr().cast(), size, &mut size)).ok()?;
        Some(elements)
    }
}

unsafe fn copy(api: Api, value: *const OrtValue) -> Option<Tensor> {
    // SAFETY: the caller keeps the value alive.
    let (elem, dims, bytes) = (!value.is_null()).then(|| unsafe { api.tensor(value) })?.ok()?;
    Some(Tensor::from_bytes(elem, &dims, Bytes::copy_from_slice(bytes)))
}
