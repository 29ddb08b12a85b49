//! Seeded inputs that suit a model.

use std::collections::HashMap;

use fastrand::Rng;
use half::{bf16, f16};
use subgraft::graph::{ElemType, Type, ValueId};
use subgraft::infer::{Sizes, infer};
use subgraft::runtime::{Array, Strings};
use subgraft::{Graph, HookError, Model, NodeView, ValueView};

use crate::files::require_onnx;
use crate::{Error, Named};

/// More than this in all is a slip in a size, and would only exhaust memory.
const MOST_GIB: u64 = 4;
/// The memory of one generated string.
const STRING_BYTES: u64 = 64;

/// Operators whose result holds elements of their first operand.
const CARRIERS: [&str; 9] =
    ["Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"];

/// What the elements of an input are drawn from.
#[derive(Clone, Copy)]
enum Pattern {
    /// Whole numbers from zero, below this.
    Below(u64),
    Ones,
    /// The position along the last axis, of this length.
    Positions(u64),
    Between(f64, f64),
}

/// An array for each input of `model` that has no default. Symbolic dimensions take their lengths from `sizes`.
pub fn generate_inputs(model: &Model, sizes: &Sizes, seed: u64) -> Result<Vec<Named>, Error> {
    require_onnx(model, "generating inputs")?;
    let mut model = model.clone();
    infer(&mut model);
    let inputs = || model.graph().inputs().filter(|input| input.stored().is_none());
    let bytes = |input: &ValueView<'_>| match tensor_type(*input).elem() {
        ElemType::String => sizes.elements(input.ty()).saturating_mul(STRING_BYTES),
        _ => sizes.bytes(input.ty()),
    };
    if inputs().map(|input| bytes(&input)).fold(0, u64::saturating_add) > MOST_GIB << 30
        && let Some(largest) = inputs().max_by_key(bytes)
    {
        let cause = format!("the inputs would take more than {MOST_GIB} GiB");
        return Err(Error::Generate(largest.to_string(), cause.into()));
    }
    let mut rng = Rng::with_seed(seed);
    let bounds = index_bounds(model.graph(), sizes);
    let named =
        |input: ValueView<'_>| match generate(input, bounds.get(&input.id()).copied(), sizes, &mut rng) {
            Ok(array) => Ok((input.name().into(), array)),
            Err(cause) => Err(Error::Generate(input.to_string(), cause)),
        };
    inputs().map(named).collect()
}

fn tensor_type(input: ValueView<'_>) -> &Type {
    if let Type::Optional(item) = input.ty() { item } else { input.ty() }
}

fn generate(
    input: ValueView<'_>,
    bound: Option<u64>,
    sizes: &Sizes,
    rng: &mut Rng,
) -> Result<Array, HookError> {
    let ty = tensor_type(input);
    let dims = ty.dims().ok_or("it is not a tensor of known rank")?;
    let dims = dims.iter().map(|dim| sizes.dim(dim).try_into()).collect::<Result<Vec<i64>, _>>()?;
    let count = sizes.elements(ty);
    let pattern = pattern(input, ty.elem(), &dims, bound);
    let numbers = (0..count).map(|position| match pattern {
        Pattern::Below(end) => rng.u64(..end.max(1)) as f64,
        Pattern::Ones => 1.0,
        Pattern::Positions(length) => (position % length) as f64,
        Pattern::Between(low, high) => low + (high - low) * rng.f64(),
    });
    if ty.elem() == ElemType::String {
        return Ok(Strings { dims, elements: numbers.map(|number| number.to_string()).collect() }.into());
    }
    let mut array = Array::default();
    let bytes = array.write(ty.elem(), &dims)?;
    match ty.elem() {
        ElemType::F32 => fill(bytes, numbers, |x| (x as f32).to_ne_bytes()),
        ElemType::F64 => fill(bytes, numbers, f64::to_ne_bytes),
        ElemType::F16 => fill(bytes, numbers, |x| f16::from_f64(x).to_ne_bytes()),
        ElemType::BF16 => fill(bytes, numbers, |x| bf16::from_f64(x).to_ne_bytes()),
        ElemType::Bool => fill(bytes, numbers, |x| [u8::from(x != 0.0)]),
        ElemType::U8 => fill(bytes, numbers, |x| [x as u8]),
        ElemType::I8 => fill(bytes, numbers, |x| (x as i8).to_ne_bytes()),
        ElemType::I16 | ElemType::U16 => fill(bytes, numbers, |x| (x as i16).to_ne_bytes()),
        ElemType::I32 | ElemType::U32 => fill(bytes, numbers, |x| (x as i32).to_ne_bytes()),
        ElemType::I64 | ElemType::U64 => fill(bytes, numbers, |x| (x as i64).to_ne_bytes()),
        elem => return Err(format!("there is no generator for {elem}").into()),
    }
    Ok(array)
}

fn fill<const N: usize>(bytes: &mut [u8], numbers: impl Iterator<Item = f64>, encode: fn(f64) -> [u8; N]) {
    bytes.as_chunks_mut().0.iter_mut().zip(numbers).for_each(|(element, number)| *element = encode(number));
}

fn pattern(input: ValueView<'_>, elem: ElemType, dims: &[i64], bound: Option<u64>) -> Pattern {
    use ElemType::{BF16, Bool, F16, F32, F64, I8, U8};
    let name = input.name().to_lowercase();
    match (elem, bound) {
        _ if name.contains("mask") => Pattern::Ones,
        (Bool, _) => Pattern::Below(2),
        (_, Some(length)) => Pattern::Below(length),
        // A lone number is often a rate or a scale, which must be positive.
        (F16 | BF16 | F32 | F64, _) if dims.iter().all(|&dim| dim == 1) => Pattern::Between(0.75, 1.25),
        (F16 | BF16 | F32 | F64, _) => Pattern::Between(-1.0, 1.0),
        (U8, _) => Pattern::Between(1.0, 256.0),
        (I8, _) => Pattern::Between(1.0, 128.0),
        _ if name.contains("position") => {
            Pattern::Positions(dims.last().map_or(1, |last| last.unsigned_abs()))
        }
        // These are valid as divisors and lengths.
        _ => Pattern::Between(1.0, 3.0),
    }
}

/// For each value whose elements become indices, the length of the shortest axis that they index.
fn index_bounds(graph: &Graph, sizes: &Sizes) -> HashMap<ValueId, u64> {
    let mut bounds = HashMap::new();
    for node in graph.nodes().rev() {
        let of_results = || node.results().filter_map(|result| bounds.get(&result.id()).copied()).min();
        let (slots, bound) = match node.op().name() {
            "Concat" => (0..node.inputs().len(), of_results()),
            op if CARRIERS.contains(&op) => (0..1, of_results()),
            _ => (1..2, indexed_length(node, sizes)),
        };
        let Some(bound) = bound else { continue };
        for operand in slots.filter_map(|slot| node.input(slot)) {
            let known = bounds.entry(operand.id()).or_insert(bound);
            *known = bound.min(*known);
        }
    }
    bounds
}

/// The length of the shortest axis that the second operand of `node` indexes, if it holds indices.
fn indexed_length(node: NodeView<'_>, sizes: &Sizes) -> Option<u64> {
    let dims = node.input(0).and_then(|data| data.ty().dims()).unwrap_or_default();
    let length = match node.op().name() {
        "Gather" | "GatherElements" | "ScatterElements" => {
            let axis = node.attr("axis").and_then(|axis| axis.int()).unwrap_or(0);
            axis.checked_rem_euclid(dims.len() as i64).map(|axis| sizes.dim(&dims[axis as usize]))
        }
        "GatherND" | "ScatterND" | "GatherBlockQuantized" => dims.iter().map(|dim| sizes.dim(dim)).min(),
        _ => return None,
    };
    Some(length.unwrap_or(1))
}
