//! Running instructions.
//!
//! A kernel borrows its outputs for writing and its inputs for reading, and both may lie in the same arena or
//! list of slots. A [`Lender`] cuts the outputs out first, and the inputs are found in what is left.

use std::time::{Duration, Instant};

use bumpalo::Bump;

use super::executable::{Location, Memory};
use super::lender::{Gap, Lender};
use super::{
    Access, Allocation, Array, ArrayView, BufferId, Executable, Input, Instruction, Opaque, Output, RunError,
    Storage,
};
use crate::graph::{ElemType, Table, Type};

/// The memory for runs of an [`Executable`]. After the first run, further ones of no greater size allocate
/// nothing, unless a kernel does.
pub struct Runner<'e> {
    executable: &'e Executable,
    /// The activations of static size.
    arena: Storage,
    /// The other activations.
    slots: Vec<Array>,
    /// For each buffer, the value of a backend's own that it holds in place of a tensor.
    private: Table<BufferId, Option<Opaque>>,
    /// Holds the lists of one instruction's operands. It has room for the longest, and so never grows.
    scratch: Bump,
    times: Option<Vec<Duration>>,
    has_run: bool,
}

/// All memory, while one instruction runs.
struct Memories<'a> {
    executable: &'a Executable,
    arena: Lender<'a, u8>,
    slots: Lender<'a, Array>,
    /// The model's inputs, as the caller gave them.
    given: &'a [Option<ArrayView<'a>>],
}

/// The most bytes of [`Runner::scratch`] that one operand takes: its entry, and a gap in either lender.
const OPERAND_BYTES: usize = size_of::<Input<'_>>() + size_of::<Output<'_>>() + 2 * size_of::<Gap<'_, u8>>();

impl<'e> Runner<'e> {
    pub(super) fn new(executable: &'e Executable) -> Result<Self, RunError> {
        let program = &executable.program;
        let operand_counts = program.calls.iter().map(|call| call.inputs.len() + call.outputs.len());
        // A copy has two.
        let most_operands = operand_counts.fold(2, usize::max);
        Ok(Self {
            executable,
            arena: Storage::new(Allocation::Eager(program.memory.arena_bytes()))?,
            slots: vec![Array::default(); program.memory.slots],
            private: program.code.buffers.ids().map(|_| None).collect(),
            scratch: Bump::with_capacity(most_operands * OPERAND_BYTES),
            times: None,
            has_run: false,
        })
    }

    /// Makes later runs time each call.
    pub fn profile(&mut self) {
        self.times = Some(vec![Duration::ZERO; self.executable.kernels.len()]);
    }

    /// How long each of the program's calls took in the last run, if it was profiled.
    pub fn times(&self) -> &[Duration] {
        self.times.as_deref().unwrap_or_default()
    }

    /// Runs on the model's inputs, in order. One that has a default may be none.
    pub fn run(&mut self, inputs: &[Option<ArrayView<'_>>]) -> Result<(), RunError> {
        self.has_run = false;
        self.check_inputs(inputs)?;
        for instruction in self.executable.program.instructions() {
            match instruction {
                Instruction::Allocate(id) | Instruction::Deallocate(id) => {
                    self.private[*id] = None;
                    if let Memory::Slot(slot) = self.executable.locations[*id].memory {
                        self.slots[slot].discard();
                    }
                }
                // Loading has given each view its location.
                Instruction::View { .. } => {}
                Instruction::Copy { to, from } => {
                    let reads = [Some((Access::In, *from))];
                    let writes = [(Access::Out, *to)];
                    self.lend(&reads, &writes, &[0], &[false], inputs, |from, to| {
                        to[0].copy_from(from[0].array()?)
                    })?;
                }
                Instruction::Call { call, inputs: reads, outputs } => {
                    self.call(*call, reads, outputs, inputs)?
                }
            }
        }
        self.has_run = true;
        Ok(())
    }

    /// An output of the last run, by its position in the model.
    pub fn output(&self, position: usize) -> Result<ArrayView<'_>, RunError> {
        let outputs = &self.executable.program.code.outputs;
        let id = outputs.get(position).filter(|_| self.has_run).ok_or(RunError::NeverWritten)?;
        let location = &self.executable.locations[*id];
        let whole = match location.memory {
            Memory::Arena => return Ok(location.window().within(self.arena.read().unwrap_or_default())),
            Memory::Slot(slot) => self.slots[slot].view()?,
            Memory::Constant(index) => self.executable.constants[index].view()?,
            Memory::Input(_) => unreachable!("an input that is an output has been copied"),
        };
        Ok(location.part_of(whole))
    }

    fn call(
        &mut self,
        call: usize,
        reads: &[Option<(Access, BufferId)>],
        writes: &[(Access, BufferId)],
        given: &[Option<ArrayView<'_>>],
    ) -> Result<(), RunError> {
        let executable = self.executable;
        let start = self.times.is_some().then(Instant::now);
        let order = &executable.write_orders[call];
        let privacy = &executable.privacy[call];
        self.lend(reads, writes, order, privacy, given, |inputs, outputs| {
            executable.invoke(call, inputs, outputs)
        })?;
        self.check_lazy_results(call, writes)?;
        if let (Some(times), Some(start)) = (&mut self.times, start) {
            times[call] = start.elapsed();
        }
        Ok(())
    }

    /// Lends `work` the memory of the operands. `write_order` sorts the positions in `writes` by place in memory.
    fn lend(
        &mut self,
        reads: &[Option<(Access, BufferId)>],
        writes: &[(Access, BufferId)],
        write_order: &[usize],
        may_be_private: &[bool],
        given: &[Option<ArrayView<'_>>],
        work: impl FnOnce(&[Input<'_>], &mut [Output<'_>]) -> Result<(), RunError>,
    ) -> Result<(), RunError> {
        assert_eq!(write_order.len(), writes.len(), "each write has a turn");
        let Self { executable, arena, slots, private, scratch, .. } = self;
        scratch.reset();
        let arena = arena.write(executable.program.memory.arena_bytes())?;
        let mut memories = Memories {
            executable,
            arena: Lender::new(arena, writes.len(), scratch),
            slots: Lender::new(slots, writes.len(), scratch),
            given,
        };

        // Outputs are listed by port but cut out by place, so each port starts with a placeholder.
        let placeholder = |_| Output::planned(ElemType::Unknown, &[], &mut []);
        let outputs = scratch.alloc_slice_fill_with(writes.len(), placeholder);
        for &port in write_order {
            let (_, id) = writes[port];
            outputs[port] = memories.output(&executable.locations[id]).allowing_private(may_be_private[port]);
        }

        let inputs = scratch.alloc_slice_fill_copy(reads.len(), Input::Omitted);
        for (input, &read) in inputs.iter_mut().zip(reads) {
            let Some((access, id)) = read else { continue };
            let location = &executable.locations[id];
            *input = if let Some(value) = &private[id] {
                Input::Array(value.into())
            } else if access == Access::InOut {
                let output = writes.iter().position(|&write| write == (access, id));
                Input::InPlace {
                    output: output.expect("an in-out operand is written"),
                    dims: &location.window().dims,
                }
            } else {
                Input::Array(memories.read(location)?)
            };
        }
        let outcome = work(inputs, outputs);
        // The scratch memory drops nothing, so the values leave it after a failure too.
        for (output, &(_, id)) in outputs.iter_mut().zip(writes) {
            private[id] = output.take_private();
        }
        outcome
    }

    fn check_inputs(&self, inputs: &[Option<ArrayView<'_>>]) -> Result<(), RunError> {
        let declared = self.executable.program.partitioned.model().graph().inputs();
        for (position, input) in declared.enumerate() {
            let given = self.executable.input(position, inputs);
            let given = given.ok_or_else(|| RunError::MissingInput(input.to_string()))?;
            if !fits(given, input.ty()) {
                return Err(RunError::WrongInput { input: input.to_string(), given: given.ty().to_string() });
            }
        }
        Ok(())
    }

    /// Holds a backend's kernel to what is known of the results whose size was not planned.
    fn check_lazy_results(&self, call: usize, writes: &[(Access, BufferId)]) -> Result<(), RunError> {
        let program = &self.executable.program;
        let call = &program.calls[call];
        for &(_, id) in writes.iter().filter(|_| call.kernel.is_some()) {
            if let Memory::Slot(slot) = self.executable.locations[id].memory
                && let Ok(result) = self.slots[slot].view()
                && !fits(result, program.buffer(id).ty())
            {
                let source = format!("the result is {}, not {}", program.buffer(id).ty(), result.ty()).into();
                return Err(RunError::Kernel { call: call.name.clone(), source });
            }
        }
        Ok(())
    }
}

impl<'a> Memories<'a> {
    /// The buffer at `location`, which lies after all that have been taken so far.
    fn output(&mut self, location: &'a Location) -> Output<'a> {
        match location.memory {
            Memory::Arena => {
                let window = location.window();
                Output::planned(window.elem, &window.dims, self.arena.lend(window.bytes.clone()))
            }
            Memory::Slot(slot) => Output::from(&mut self.slots.lend(slot..slot + 1)[0]),
            Memory::Input(_) | Memory::Constant(_) => unreachable!("inputs and constants are never written"),
        }
    }

    fn read(&self, location: &'a Location) -> Result<ArrayView<'_>, RunError> {
        let whole = match location.memory {
            Memory::Arena => {
                let window = location.window();
                return Ok(window.view(self.arena.read(window.bytes.clone())));
            }
            Memory::Slot(slot) => self.slots.read(slot..slot + 1)[0].view()?,
            Memory::Constant(index) => self.executable.constants[index].view()?,
            Memory::Input(position) => {
                self.executable.input(position, self.given).ok_or(RunError::NeverWritten)?
            }
        };
        Ok(location.part_of(whole))
    }
}

fn fits(given: ArrayView<'_>, ty: &Type) -> bool {
    match ty {
        Type::Tensor(ElemType::String, _) | Type::Sequence(_) | Type::Opaque => given.opaque.is_some(),
        Type::Tensor(elem, _) => {
            let has_shape = ty.dims().is_none_or(|dims| {
                dims.len() == given.dims.len()
                    && dims.iter().zip(given.dims).all(|(dim, &len)| dim.fixed().is_none_or(|n| n == len))
            });
            given.opaque.is_none() && [given.elem, ElemType::Unknown].contains(elem) && has_shape
        }
        Type::Optional(item) => given.opaque.is_some() || fits(given, item),
        Type::Unknown => true,
    }
}
