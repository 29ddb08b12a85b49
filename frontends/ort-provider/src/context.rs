//! The `EPContext` nodes of a compiled model, as ONNX Runtime shows and takes them.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use hashbrown::HashSet;
use ort_sys::{OrtGraph, OrtNode, OrtOpAttr, OrtOpAttrType as Kind};
use subgraft::NodeView;
use subgraft::adapter::{ContextNode, KernelCodec};
use subgraft::format::{Access, Sources, onnx, write_atomically};
use subgraft::graph::{Attr, Attribute, ValueId};
use subgraft::runtime::Kernel;

use crate::api::{Api, Result};
use crate::import::attribute;
use crate::provider::NAME;

const DOMAIN: &CStr = c"com.microsoft";
const OPERATOR: &CStr = c"EPContext";

/// What the session's options say of compiled models.
pub(crate) struct Storage {
    /// Whether the session writes one.
    pub(crate) saves: bool,
    embeds: bool,
    /// Where the compiled model goes, or where one in memory came from.
    path: Option<PathBuf>,
}

/// A saved kernel, with the names of the values that its node reads and gives.
pub(crate) struct Context {
    inputs: Vec<CString>,
    outputs: Vec<CString>,
    blob: Bytes,
}

impl Storage {
    pub(crate) fn new(config: &BTreeMap<String, String>) -> Result<Self> {
        let flag = |key: &str| match config.get(key).map(String::as_str) {
            None | Some("0") => Ok(false),
            Some("1") => Ok(true),
            Some(other) => Err(format!("`{key}` must be 0 or 1, not {other:?}")),
        };
        Ok(Self {
            saves: flag("ep.context_enable")?,
            embeds: flag("ep.context_embed_mode")?,
            path: config.get("ep.context_file_path").filter(|path| !path.is_empty()).map(PathBuf::from),
        })
    }

    /// The saved kernel of a `node` of the model that was read from `source`.
    pub(crate) fn read(&self, source: Option<&Path>, node: NodeView<'_>) -> Result<Bytes> {
        let path = source.or(self.path.as_deref());
        onnx::read_kernel(node, path).map_err(|error| match path {
            Some(_) => error.into(),
            None => format!("{error}; set `ep.context_file_path` to the model's path").into(),
        })
    }

    /// Writes the kernels to one file beside the compiled model, unless they are embedded or there is no folder.
    /// Returns the attributes that say where each is.
    pub(crate) fn write(&self, source: Option<&Path>, contexts: &[Context]) -> Result<Vec<Vec<Attribute>>> {
        let model = self.path.clone().or_else(|| source.map(|source| sibling(source, "_ctx.onnx")));
        let Some(model) = model.filter(|_| !self.embeds) else {
            return Ok(contexts.iter().map(|context| onnx::embedded(context.blob.clone())).collect());
        };
        // An earlier model loses its kernels unless ONNX Runtime replaces it too. With the default path, 1.23
        // refuses only afterwards. It writes none for the ORT format, whose graphs look like those from memory.
        let may_replace = self.path.is_some() && source.is_some();
        if model.exists() && !may_replace {
            return Err(format!("`{}` exists already; remove it first", model.display()).into());
        }
        let file = sibling(&model, "_subgraft.bin");
        let location = file.file_name().unwrap_or_default().to_string_lossy();
        let mut places = Vec::new();
        let mut offset = 0;
        // Kernels hold the weights, so the file is no more readable than those that they came from.
        let access = match source.map(onnx::read) {
            Some(Ok(model)) => Sources::of(&model).access(),
            Some(Err(_)) => Access::OWNER,
            None => Access::ANYONE,
        };
        let written = write_atomically(&file, access, |out| {
            for Context { blob, .. } in contexts {
                out.write_all(blob)?;
                places.push(onnx::in_file(&location, offset, blob.len()));
                offset += blob.len();
            }
            Ok(())
        });
        written.map_err(|error| format!("cannot write `{}`: {error}", file.display()))?;
        Ok(places)
    }
}

/// `model` with `ending` in place of its extension.
fn sibling(model: &Path, ending: &str) -> PathBuf {
    let mut name = model.file_stem().unwrap_or_default().to_owned();
    name.push(ending);
    model.with_file_name(name)
}

impl Context {
    pub(crate) fn of(partition: NodeView<'_>, kernel: &dyn Kernel, codec: &KernelCodec<'_>) -> Result<Self> {
        let node = ContextNode::new(partition, kernel, codec)?.ok_or("its kernel cannot be saved")?;
        let known: HashSet<_> =
            partition.fusion().iter().flat_map(|it| it.inputs()).map(ValueId::from).collect();
        if node.inputs.iter().flatten().any(|value| !known.contains(value)) {
            return Err("its kernel reads a new constant, which a provider cannot add to a model".into());
        }
        let names = |values: &[Option<ValueId>]| -> Result<Vec<_>> {
            values.iter().flatten().map(|&id| Ok(CString::new(partition.graph().value(id).name())?)).collect()
        };
        Ok(Self { inputs: names(&node.inputs)?, outputs: names(&node.outputs)?, blob: node.blob })
    }

    /// A new node to stand for `fused`, with its kernel at `place`.
    ///
    /// # Safety
    /// The fused node must be alive.
    pub(crate) unsafe fn to_node(
        &self,
        api: Api,
        fused: *const OrtNode,
        place: Vec<Attribute>,
    ) -> Result<*mut OrtNode> {
        let pointers = |names: &[CString]| Vec::from_iter(names.iter().map(|name| name.as_ptr()));
        let inputs = pointers(&self.inputs);
        let outputs = pointers(&self.outputs);
        // SAFETY: the texts outlive the call, which copies them, and takes over the attributes.
        unsafe {
            // ONNX Runtime pairs the two nodes by name.
            let name = api.text(fused, api.Node_GetName)?;
            let c_name = CString::new(name)?;
            let attributes = ContextNode::attributes(name, place);
            let mut attributes = attributes.iter().map(|it| export(api, it)).collect::<Result<Vec<_>>>()?;
            api.get(|out| {
                ((*(api.GetModelEditorApi)()).CreateNode)(
                    OPERATOR.as_ptr(),
                    DOMAIN.as_ptr(),
                    c_name.as_ptr(),
                    inputs.as_ptr(),
                    inputs.len(),
                    outputs.as_ptr(),
                    outputs.len(),
                    attributes.as_mut_ptr(),
                    attributes.len(),
                    out,
                )
            })
        }
    }
}

fn export(api: Api, attribute: &Attribute) -> Result<*mut OrtOpAttr> {
    let name = CString::new(attribute.name())?;
    let (data, len, kind): (*const c_void, _, _) = match attribute.value() {
        Attr::Int(number) => (std::ptr::from_ref(number).cast(), 1, Kind::ORT_OP_ATTR_INT),
        Attr::String(bytes) => (bytes.as_ptr().cast(), bytes.len(), Kind::ORT_OP_ATTR_STRING),
        _ => unreachable!("a context has only integers and strings"),
    };
    let len = len.try_into().map_err(|_| "a kernel of over 2 GB needs `ep.context_embed_mode` 0")?;
    // SAFETY: the data has `len` elements of its kind, which are copied.
    unsafe { api.get(|out| (api.CreateOpAttr)(name.as_ptr(), data, len, kind, out)) }
}

/// The `EPContext` nodes of `graph` that Subgraft wrote. Their kernels are not read.
///
/// # Safety
/// The graph must be alive.
pub(crate) unsafe fn find(api: Api, graph: *const OrtGraph) -> Result<Vec<*const OrtNode>> {
    let mut found = Vec::new();
    // SAFETY: the nodes and their attributes belong to the graph.
    unsafe {
        for node in api.list(graph, api.Graph_GetNumNodes, api.Graph_GetNodes)? {
            if api.text(node, api.Node_GetOperatorType)?.as_bytes() != OPERATOR.to_bytes() {
                continue;
            }
            let source = api.get(|out| (api.Node_GetAttributeByName)(node, c"source".as_ptr(), out));
            let source = source.ok().filter(|it| !it.is_null()).and_then(|it| attribute(api, it));
            if source.is_some_and(|it| it.value().text() == NAME.to_str().ok()) {
                found.push(node);
            }
        }
    }
    Ok(found)
}

/// Whether the metadata says that the model is compiled. Bodies are offered before the main graph is seen.
///
/// # Safety
/// The graph must be alive.
pub(crate) unsafe fn is_marked(api: Api, graph: *const OrtGraph) -> Result<bool> {
    let key = CString::new(onnx::COMPILED_KEY)?;
    // SAFETY: the metadata and the value are copies, which are ours to release.
    unsafe {
        let allocator = api.get(|out| (api.GetAllocatorWithDefaultOptions)(out))?;
        let metadata = api.get(|out| (api.Graph_GetModelMetadata)(graph.cast_mut(), out))?;
        let value =
            api.get(|out| (api.ModelMetadataLookupCustomMetadataMap)(metadata, allocator, key.as_ptr(), out));
        (api.ReleaseModelMetadata)(metadata);
        let value: *mut c_char = value?;
        api.check((api.AllocatorFree)(allocator, value.cast()))?;
        Ok(!value.is_null())
    }
}
