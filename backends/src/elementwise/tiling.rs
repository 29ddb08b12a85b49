//! How a circuit is computed for one set of input shapes: which operations share a sweep, and where tensors live.

use hashbrown::HashMap;
use subgraft::HookError;
use subgraft::runtime::Input;

use super::circuit::Circuit;
use super::flow::{FIRST_INPUT, Flow, Operation, SCRATCH, TensorId, View, dims_of};
use super::sweep::{LINE, Sweep};

pub(super) struct Tiling {
    input_shapes: Vec<Vec<i64>>,
    /// The inputs that hold shapes or axes, each with the bytes that it had.
    input_integers: Vec<(usize, Vec<u8>)>,
    pub(super) output_shapes: Vec<Vec<i64>>,
    pub(super) literals: Vec<f32>,
    /// Boolean inputs, each with its offset in the scratch buffer.
    pub(super) masks: Vec<(usize, usize)>,
    /// How much of the scratch buffer holds tensors. Registers come after them.
    pub(super) temporaries_len: usize,
    /// In running order.
    pub(super) sweeps: Vec<Sweep>,
}

/// The operations of one sweep.
struct Batch {
    len: usize,
    /// That of its reductions.
    row_width: Option<usize>,
    /// The last comes first.
    operations: Vec<Operation>,
}

/// When a tensor must be ready. Batches are numbered from the last to run, so the greater deadline is the earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Deadline {
    batch: usize,
    /// Whether all of it is needed when that batch starts. If not, each tile can be computed as it is needed.
    is_before: bool,
}

impl Tiling {
    pub(super) fn new(circuit: &Circuit, inputs: &[Input<'_>]) -> Result<Self, HookError> {
        let mut flow = Flow::new(circuit, inputs)?;
        let batches = schedule(&mut flow, circuit);
        let temporaries_len = house(&mut flow, &batches)?;
        let sweep = |batch: &Batch| Sweep::new(batch.len, batch.row_width, &batch.operations, &flow.tensors);
        let contents = |&port: &usize| Ok((port, inputs[port].array()?.bytes().to_vec()));
        Ok(Self {
            input_shapes: inputs.iter().map(|input| dims_of(input).to_vec()).collect(),
            input_integers: circuit.integer_ports.iter().map(contents).collect::<Result<_, HookError>>()?,
            masks: flow
                .masks
                .iter()
                .filter_map(|&(port, mask)| Some((port, flow.tensors[mask].home?.1)))
                .collect(),
            sweeps: batches.iter().map(sweep).collect(),
            output_shapes: flow.output_shapes,
            literals: flow.literals,
            temporaries_len,
        })
    }

    pub(super) fn fits(&self, inputs: &[Input<'_>]) -> bool {
        let is_same =
            |(port, bytes): &(usize, Vec<u8>)| inputs[*port].array().is_ok_and(|it| it.bytes() == bytes);
        self.input_shapes.iter().zip(inputs).all(|(shape, input)| shape.iter().eq(dims_of(input)))
            && self.input_integers.iter().all(is_same)
    }
}

/// Puts each operation in the batch of its earliest reader if it can, and returns the batches in running order.
/// Going backward also leaves out whatever no output needs.
fn schedule(flow: &mut Flow, circuit: &Circuit) -> Vec<Batch> {
    let tensors = &flow.tensors;
    let buffer = |view: &View| tensors[view.tensor].home.map(|(buffer, _)| buffer);
    let first_output = FIRST_INPUT + circuit.input_count;
    let overwritten: HashMap<_, _> = circuit
        .in_place
        .iter()
        .map(|&(input, output)| (FIRST_INPUT + input, first_output + output))
        .collect();
    let mut output_writes = HashMap::<usize, (usize, View)>::new();
    let mut deadlines: Vec<Option<Deadline>> = vec![None; tensors.len()];
    let mut readers = HashMap::<View, usize>::new();
    let mut batches = Vec::<Batch>::new();
    for operation in flow.operations.drain(..).rev() {
        let Operation { operands, result, .. } = &operation;
        let mut deadline = deadlines[result.tensor];
        if deadline.is_none() && buffer(result).is_none() {
            continue;
        }
        // An input must be read before an output takes over its memory.
        for operand in operands {
            let write = buffer(operand).and_then(|input| output_writes.get(overwritten.get(&input)?));
            let due =
                write.map(|(batch, to)| Deadline { batch: *batch, is_before: to.layout != operand.layout });
            deadline = deadline.max(due);
        }

        // Failing its reader, it may join another reader of what it reads.
        let siblings =
            operands.iter().map(|view| Some(Deadline { batch: *readers.get(view)?, is_before: false }));
        let len = result.layout.len();
        let row_width = tensors[result.tensor].row_width;
        let is_open = |due: &Deadline| {
            let batch = &batches[due.batch];
            let widths_agree = batch.row_width.zip(row_width).is_none_or(|(its, ours)| its == ours);
            !due.is_before && Some(*due) >= deadline && batch.len == len && widths_agree
        };
        let open = [deadline].into_iter().chain(siblings).flatten().find(is_open);
        let batch = open.map_or(batches.len(), |due| due.batch);
        if open.is_none() {
            batches.push(Batch { len, row_width, operations: Vec::new() });
        }

        for operand in operands {
            let is_in_step = tensors[operand.tensor].written.as_ref() == Some(&operand.layout);
            let due = Deadline { batch, is_before: !is_in_step };
            readers.insert(operand.clone(), batch);
            deadlines[operand.tensor] = deadlines[operand.tensor].max(Some(due));
        }
        output_writes.extend(buffer(result).map(|output| (output, (batch, result.clone()))));
        batches[batch].row_width = batches[batch].row_width.or(row_width);
        batches[batch].operations.push(operation);
    }
    batches.reverse();
    batches
}

/// Gives a place in the scratch buffer to each tensor that outlives a batch, and returns the room that they take.
fn house(flow: &mut Flow, batches: &[Batch]) -> Result<usize, &'static str> {
    let mut last_batches = vec![0; flow.tensors.len()];
    for (index, batch) in batches.iter().enumerate() {
        for operand in batch.operations.iter().flat_map(|operation| &operation.operands) {
            last_batches[operand.tensor] = index;
        }
    }
    let mut end = 0usize;
    let mut vacant = HashMap::<usize, Vec<usize>>::new();
    let mut leaving = vec![Vec::new(); batches.len()];
    // Masks are written before the first batch.
    let masks = Vec::from_iter(flow.masks.iter().map(|&(_, mask)| mask));
    for (index, batch) in batches.iter().enumerate() {
        let results = batch.operations.iter().map(|operation| operation.result.tensor);
        let arrivals: &[TensorId] = if index == 0 { &masks } else { &[] };
        for id in results.chain(arrivals.iter().copied()) {
            let tensor = &mut flow.tensors[id];
            if tensor.home.is_some() || (tensor.written.is_some() && last_batches[id] == index) {
                continue;
            }
            let len = tensor.len.next_multiple_of(LINE);
            let offset = vacant.get_mut(&len).and_then(Vec::pop).unwrap_or(end);
            end = end.max(offset.checked_add(len).ok_or("its values are too large")?);
            tensor.home = Some((SCRATCH, offset));
            leaving[last_batches[id]].push((len, offset));
        }
        for &(len, offset) in &leaving[index] {
            vacant.entry(len).or_default().push(offset);
        }
    }
    Ok(end)
}
